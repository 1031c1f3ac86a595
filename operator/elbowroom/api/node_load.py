"""The summary of node load that the controller publishes for the webhook.

It is a set of ConfigMaps, its shards. A node's load is its entry in the latest shard that lists it, so one small write
publishes any nodes' changes.
"""

from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Literal

import msgspec
from msgspec import Struct, field

from elbowroom.api import names
from elbowroom.api.core import MetadataView, View

LOAD_KEY = "load.json"
SHARD_LABEL = f"{names.GROUP}/node-load"
# The chart's roles list these names.
SHARD_NAMES = (names.NODE_LOAD, *(f"{names.NODE_LOAD}-{number}" for number in range(1, 128)))
HEARTBEAT_SECONDS = 20
STALE_AFTER_SECONDS = 90


class Bottleneck(StrEnum):
    """A resource that a job depends on and that can be under pressure on a node."""

    CPU = "cpu"
    MEMORY = "memory"
    DISK = "disk"
    NETWORK = "network"

    @property
    def noun(self) -> str:
        return {"cpu": "CPU", "disk": "disk bandwidth", "network": "network bandwidth"}.get(self, self)

    @property
    def pressure_label(self) -> str:
        """The label that a node has while this resource is under pressure."""
        return f"{names.GROUP}/{self}-pressure"

    @property
    def room_label(self) -> str:
        """The label on the other nodes. Each has a different value, so that it can serve as a topology key."""
        return f"{names.GROUP}/{self}-room"

    @property
    def capacity_label(self) -> str:
        """The label in which an administrator states the node's disk or network bandwidth, in bytes per second."""
        return f"{names.GROUP}/{self}-capacity"


class ResourceUsage(Struct, frozen=True, omit_defaults=True):
    """A node's capacity and use of one resource, in cores, bytes or bytes per second."""

    capacity: float
    used: float
    is_under_pressure: bool = field(default=False, name="short")


class NodeLoad(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    free_cpu: float  # Allocatable CPU that no pod has requested.
    free_memory: float
    # Only measured resources are listed, so this is empty for a node without kubelet statistics.
    usage_by_resource: dict[Bottleneck, ResourceUsage] = field(default_factory=dict, name="supplies")
    # The CPU use of the pods that exceed their requests, and those requests, which are their weight against a new pod.
    bursting_cpu: float = field(default=0, name="hungryCpu")
    bursting_requests: float = field(default=0, name="hungryRequests")
    applications: tuple[str, ...] = ()  # The heaviest users of a resource under pressure, as `namespace/name`.
    # The resources that are seen to slow pods, however much of them is idle. Each has the share of time that a new task
    # would be stalled for reasons that `usage_by_resource` does not show.
    stalls: dict[Bottleneck, float] = {}
    has_reserve: bool = False  # A reserve pod can be resized here, and the statistics that a resize needs are read.

    @property
    def pressured_resources(self) -> frozenset[Bottleneck]:
        scarce = [name for name, usage in self.usage_by_resource.items() if usage.is_under_pressure]
        return frozenset([*scarce, *self.stalls])


class LoadShard(Struct, frozen=True, kw_only=True):
    version: Literal[2] = 2
    name: str  # Of its ConfigMap.
    sequence: int  # Higher in each later write, of any shard.
    nodes: dict[str, NodeLoad]


def oldest_first(shards: Iterable[LoadShard]) -> list[LoadShard]:
    return sorted(shards, key=lambda shard: (shard.sequence, shard.name))


def merge_shards(shards: Iterable[LoadShard]) -> dict[str, NodeLoad]:
    """Each node's latest load. Deleted nodes remain until their shards are rewritten."""
    loads: dict[str, NodeLoad] = {}
    for shard in oldest_first(shards):
        loads |= shard.nodes
    return loads


class _ConfigMap(View):
    data: dict[str, str] = {}


class _LeaseSpec(View):
    renew_time: datetime | None = None


class Heartbeat(View):
    """The Lease that shows that the summary is still current. Its shards are written only when the load changes."""

    metadata: MetadataView
    spec: _LeaseSpec

    def is_fresh(self, now: float) -> bool:
        return self.spec.renew_time is not None and now - self.spec.renew_time.timestamp() < STALE_AFTER_SECONDS


def decode_shard(config_map: bytes) -> LoadShard:
    return msgspec.json.decode(msgspec.json.decode(config_map, type=_ConfigMap).data.get(LOAD_KEY, ""), type=LoadShard)
