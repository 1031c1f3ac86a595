"""Publishes the node summary. A write holds the nodes whose load has changed, and few others."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime

import msgspec

from elbowroom.api import names
from elbowroom.api.node_load import (
    HEARTBEAT_SECONDS,
    LOAD_KEY,
    SHARD_LABEL,
    SHARD_NAMES,
    LoadShard,
    NodeLoad,
    merge_shards,
    oldest_first,
)
from elbowroom.kube.client import resource_path
from elbowroom.kube.state import ClusterState
from elbowroom.scheduling.placement.pressure import has_changed_significantly

MAX_CHANGES_PER_SHARD = 500  # An entry takes 200 to 1,500 bytes, and a ConfigMap holds 1 MiB.
MAX_CARRIED_NODES = 40  # A new shard is started rather than rewrite more unchanged nodes than this.


def shards_to_write(
    published: Iterable[LoadShard], loads: Mapping[str, NodeLoad], nodes: Collection[str]
) -> Iterator[LoadShard]:
    """The writes that bring the summary up to date, in order. Any first few of them leave it whole.

    Those of `nodes` that are not in `loads` keep their published load. If `published` lacks a recent write, the next
    call repairs the result.
    """
    shards = {shard.name: shard for shard in published}
    latest = merge_shards(shards.values())
    changed = [node for node in loads if node not in latest or has_changed_significantly(latest[node], loads[node])]
    while changed or not shards:
        written, changed = changed[:MAX_CHANGES_PER_SHARD], changed[MAX_CHANGES_PER_SHARD:]
        latest |= {node: loads[node] for node in written}
        name, carried = _cheapest_shard(shards.values(), set(nodes).difference(written))
        sequence = max((shard.sequence for shard in shards.values()), default=0) + 1
        entries = {node: latest[node] for node in (*carried, *written)}
        shards[name] = LoadShard(name=name, sequence=sequence, nodes=entries)
        yield shards[name]


def _cheapest_shard(shards: Iterable[LoadShard], unwritten: set[str]) -> tuple[str, list[str]]:
    """The shard to overwrite, and the nodes that it must keep because no later shard lists them."""
    carried: dict[str, list[str]] = {}
    for shard in reversed(oldest_first(shards)):
        carried[shard.name] = [node for node in shard.nodes if node in unwritten]
        unwritten.difference_update(shard.nodes)
    existing = [name for name in SHARD_NAMES if name in carried]
    if all(len(carried[name]) > MAX_CARRIED_NODES for name in existing):
        existing = list(SHARD_NAMES)
    name = min(existing, key=lambda name: len(carried.get(name, ())))
    return name, carried.get(name, [])


class SummaryPublisher:
    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._last_heartbeat = 0.0

    async def publish(self, loads: Mapping[str, NodeLoad], nodes: Collection[str], now: float) -> None:
        """Letting the heartbeat expire tells the webhook not to trust the loads. It is renewed only while the caches
        are current, and once most nodes have been read."""
        if self._state.stale():
            return
        for shard in shards_to_write(self._state.load_shards.values(), loads, nodes):
            metadata = {"name": shard.name, "labels": {SHARD_LABEL: "true"}}
            await self._apply(names.CONFIG_MAP, metadata, data={LOAD_KEY: msgspec.json.encode(shard).decode()})
        if now - self._last_heartbeat >= HEARTBEAT_SECONDS and 2 * len(loads) >= len(nodes):
            renewed = datetime.fromtimestamp(now, UTC).isoformat(timespec="microseconds")
            await self._apply(names.LEASE, {"name": names.NODE_LOAD}, spec={"renewTime": renewed})
            self._last_heartbeat = now

    async def _apply(self, kind: names.ResourceKind, metadata: Mapping[str, object], **fields: object) -> None:
        body = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, **fields}
        await self._state.cluster.apply(resource_path(kind, self._state.own_namespace, str(metadata["name"])), body)
