"""The summary of node load that the controller publishes for the webhook."""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from elbowroom.api.objects import Meta, View

LOAD_KEY = "load.json"
HEARTBEAT_SECONDS = 20
STALE_AFTER_SECONDS = 90


class NodeLoad(Struct, frozen=True, kw_only=True, rename="camel"):
    short_of_cpu: bool | None  # None without statistics from this node.
    free_cpu: float  # Not yet requested by any pod, as is the memory.
    free_memory: float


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
