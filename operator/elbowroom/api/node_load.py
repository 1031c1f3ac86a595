"""The summary of node load that the controller publishes for the webhook."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

import msgspec
from msgspec import Struct, field

from elbowroom.api import names
from elbowroom.api.core import MetadataView, View

LOAD_KEY = "load.json"
HEARTBEAT_SECONDS = 20
STALE_AFTER_SECONDS = 90


class Bottleneck(StrEnum):
    """What a node can be short of, and a job can need."""

    CPU = "cpu"
    MEMORY = "memory"
    DISK = "disk"
    NETWORK = "network"

    @property
    def noun(self) -> str:
        return {"cpu": "CPU", "disk": "disk speed", "network": "network speed"}.get(self, self)

    @property
    def pressure_label(self) -> str:
        """On a node while it is short of this."""
        return f"{names.GROUP}/{self}-pressure"

    @property
    def room_label(self) -> str:
        """On the other nodes, with a value of each node's own, for executors to spread over."""
        return f"{names.GROUP}/{self}-room"

    @property
    def capacity_label(self) -> str:
        """Where an administrator says how many bytes a second the node's disk or link can carry."""
        return f"{names.GROUP}/{self}-capacity"


class ResourceUsage(Struct, frozen=True, omit_defaults=True):
    """In cores, bytes, or bytes a second."""

    capacity: float
    used: float
    is_under_pressure: bool = field(default=False, name="short")


class NodeLoad(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    free_cpu: float  # Not yet requested by any pod, as is the memory.
    free_memory: float
    usage_by_resource: dict[Bottleneck, ResourceUsage] = field(
        default_factory=dict, name="supplies"
    )  # Those that are measured. Empty without statistics from this node.
    bursting_cpu: float = field(default=0, name="hungryCpu")  # Used by the pods that use more than they request.
    bursting_requests: float = field(
        default=0, name="hungryRequests"
    )  # What those request, which is their weight against a newcomer.
    applications: tuple[str, ...] = ()  # While it is short: those that use most of it, as `namespace/name`.

    @property
    def pressured_resources(self) -> frozenset[Bottleneck]:
        return frozenset(name for name, supply in self.usage_by_resource.items() if supply.is_under_pressure)


class ClusterLoad(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    changed: datetime
    nodes: dict[str, NodeLoad]


class PublishedLoad(Struct, frozen=True):
    metadata: MetadataView
    load: ClusterLoad


class _ConfigMap(View):
    metadata: MetadataView
    data: dict[str, str] = {}


class _LeaseSpec(View):
    renew_time: datetime | None = None


class Heartbeat(View):
    """A Lease. The summary is written only when it changes; this says that it still holds."""

    metadata: MetadataView
    spec: _LeaseSpec

    def is_fresh(self, now: float) -> bool:
        return self.spec.renew_time is not None and now - self.spec.renew_time.timestamp() < STALE_AFTER_SECONDS


def decode_published_load(body: bytes) -> PublishedLoad:
    config_map = msgspec.json.decode(body, type=_ConfigMap)
    return PublishedLoad(config_map.metadata, msgspec.json.decode(config_map.data.get(LOAD_KEY, ""), type=ClusterLoad))
