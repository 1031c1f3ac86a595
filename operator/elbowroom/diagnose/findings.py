"""What a diagnosis is made of."""

from enum import StrEnum

from msgspec import Struct


class Reason(StrEnum):
    CPU_CONTENTION = "CPUContention"
    CPU_LIMIT_THROTTLING = "CPULimitThrottling"


class Finding(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    reason: Reason
    executors: list[str]
    stages: list[int]
    lost_seconds: float
    message: str
    advice: str
    node: str | None = None
    neighbour: str | None = None  # `namespace/name`, where the policy lets it be named.
