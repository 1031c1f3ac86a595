"""The summary of node load that the controller publishes for the webhook."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

import msgspec
from msgspec import Struct

from elbowroom.analysis.finding import Reason
from elbowroom.api import names
from elbowroom.api.objects import Meta, View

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


CONTENDED = {
    Reason.CPU_CONTENTION: Bottleneck.CPU,
    Reason.MEMORY_CONTENTION: Bottleneck.MEMORY,
    Reason.DISK_CONTENTION: Bottleneck.DISK,
    Reason.NETWORK_CONTENTION: Bottleneck.NETWORK,
}


class Supply(Struct, frozen=True, omit_defaults=True):
    """In cores, bytes, or bytes a second."""

    capacity: float
    used: float
    short: bool = False


class NodeLoad(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    free_cpu: float  # Not yet requested by any pod, as is the memory.
    free_memory: float
    supplies: dict[Bottleneck, Supply] = {}  # Those that are measured. Empty without statistics from this node.
    hungry_cpu: float = 0  # Used by the pods that use more than they request.
    hungry_requests: float = 0  # What those request, which is their weight against a newcomer.
    applications: tuple[str, ...] = ()  # While it is short: those that use most of it, as `namespace/name`.

    @property
    def short_of(self) -> frozenset[Bottleneck]:
        return frozenset(name for name, supply in self.supplies.items() if supply.short)


class ClusterLoad(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    changed: datetime
    nodes: dict[str, NodeLoad]


class PublishedLoad(Struct, frozen=True):
    metadata: Meta
    load: ClusterLoad


class _ConfigMap(View):
    metadata: Meta
    data: dict[str, str] = {}


class _LeaseSpec(View):
    renew_time: datetime | None = None


class Heartbeat(View):
    """A Lease. The summary is written only when it changes; this says that it still holds."""

    metadata: Meta
    spec: _LeaseSpec

    def is_fresh(self, now: float) -> bool:
        return self.spec.renew_time is not None and now - self.spec.renew_time.timestamp() < STALE_AFTER_SECONDS


def decode_published_load(body: bytes) -> PublishedLoad:
    config_map = msgspec.json.decode(body, type=_ConfigMap)
    return PublishedLoad(config_map.metadata, msgspec.json.decode(config_map.data.get(LOAD_KEY, ""), type=ClusterLoad))
