"""Each node's load over time, in memory, for the traces of the runs that end."""

import asyncio
import logging
import time
from collections import defaultdict, deque
from collections.abc import Collection, Set
from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.core import Node, Pod
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.node_load import HEARTBEAT_SECONDS, LOAD_KEY, Bottleneck, ClusterLoad, NodeLoad
from elbowroom.api.policy import PlacementPolicy
from elbowroom.controller.eviction_budget import EvictionBudget
from elbowroom.controller.node_usage import UsageCollector
from elbowroom.controller.polling import PollBudget
from elbowroom.kube.client import TRANSIENT_ERRORS, resource_path
from elbowroom.kube.fetch import UnavailableError
from elbowroom.kube.informer import Informer
from elbowroom.kube.kubelet import KubeletClient
from elbowroom.kube.state import ClusterState
from elbowroom.scheduling.placement import pressure
from elbowroom.scheduling.placement.pressure import NodeReading
from elbowroom.scheduling.placement.steering import label_changes
from elbowroom.scheduling.remediation.outcomes import is_in_progress
from elbowroom.scheduling.thresholds import SUSTAINED_READINGS
from elbowroom.simulation.recording import append_sample, measure_background, node_capacity, samples_since
from elbowroom.simulation.trace import BackgroundSample, NodeCapacity, RecordedNode

DELETED_NODE_SECONDS = 6 * 3600  # A run may outlast a node that it used.
HISTORY_SECONDS = 24 * 3600


class _History(Struct):
    machine: NodeCapacity
    background: list[BackgroundSample]
    noted: int


class NodeLoadHistory:
    def __init__(self) -> None:
        self._histories: dict[str, _History] = {}

    def note(self, node: str, machine: NodeCapacity, background: BackgroundSample) -> None:
        earlier = self._histories[node].background if node in self._histories else []
        if len(earlier) > 1 and earlier[1].since < background.since - HISTORY_SECONDS:
            earlier = earlier[1:]
        self._histories[node] = _History(machine, append_sample(earlier, background), background.since)

    def forget_all_but(self, nodes: Set[str], now: float) -> None:
        for node in self._histories.keys() - nodes:
            history = self._histories[node]
            history.background = append_sample(history.background, BackgroundSample(int(now)))
            if now - history.noted > DELETED_NODE_SECONDS:
                del self._histories[node]

    def seen(self, node: str, start: int, origin: int) -> RecordedNode | None:
        if not (history := self._histories.get(node)):
            return None
        return RecordedNode(
            name=node, machine=history.machine, background=samples_since(history.background, start, origin)
        )


# MERGED: Reads every node's statistics, labels each by what it is short of, and publishes the summary for the webhook.

AT_ONCE = 50
LEARNED_SECONDS = 6 * 3600

logger = logging.getLogger(__name__)


class _Memory:
    """What is kept of one node between surveys."""

    def __init__(self) -> None:
        self.readings: deque[NodeReading] = deque(maxlen=SUSTAINED_READINGS)
        self.trouble = ""  # Why its kubelet gave no statistics.
        self.learned: dict[Bottleneck, float] = {}
        self.last_learned = 0.0


class NodeReconciler:
    def __init__(
        self,
        state: ClusterState,
        pods: Informer[Pod],
        kubelets: KubeletClient,
        usage: UsageCollector,
        ledger: EvictionBudget,
    ) -> None:
        self.loads: dict[str, NodeLoad] = {}
        self.pods_by_node: dict[str, list[Pod]] = {}
        self.pressed: dict[str, float] = {}  # When each node last became short of something.
        self._state = state
        self._pods = pods
        self._kubelets = kubelets
        self._usage = usage
        self._ledger = ledger
        self._memories: dict[str, _Memory] = {}
        self.chronicle = NodeLoadHistory()
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._last_heartbeat = 0.0

    async def run(self, interval: float, pace: PollBudget) -> None:
        while True:
            try:
                await self._survey()
            except (*TRANSIENT_ERRORS, ValueError) as error:
                logger.warning("publishing node load: %r", error)
            await asyncio.sleep(interval * pace.for_summaries(len(self.loads)))

    def note_contention(self, node: str, bottleneck: Bottleneck, now: float) -> None:
        """A disk or link that slows an executor is carrying all that it can."""
        memory, usage = self._memories.get(node), self._usage.by_node.get(node)
        if memory and usage and bottleneck in pressure.METERS:
            rate = pressure.throughput(usage, bottleneck, usage.users.keys() - {""}, now)
            if rate > 0:
                # A mean, since one odd reading must not set a capacity that is never reached again.
                memory.learned[bottleneck] = (rate + memory.learned.get(bottleneck, rate)) / 2
                memory.last_learned = now

    @property
    def silent_count(self) -> int:
        return sum(bool(memory.trouble) for memory in self._memories.values()) if self._kubelets.is_on else 0

    def cores_used_by(self, pod: Pod) -> float:
        memory = self._memories.get(pod.spec.node_name)
        return memory.readings[-1].pods.get(pod.full_name, 0) if memory and memory.readings else 0

    async def _survey(self) -> None:
        nodes = {node.metadata.name: node for node in self._state.nodes.values()}
        self._memories = {name: self._memories.get(name) or _Memory() for name in nodes}
        await asyncio.gather(*map(self._read, nodes.values()))
        pods: dict[str, list[Pod]] = defaultdict(list)
        for pod in self._pods.values():
            pods[pod.spec.node_name].append(pod)
        self.pods_by_node, now = pods, time.time()
        before, self.loads = self.loads, {name: self._load(node, pods[name], now) for name, node in nodes.items()}
        self.pressed = {
            name: now
            if name in before and load.pressured_resources - before[name].pressured_resources
            else self.pressed.get(name, 0)
            for name, load in self.loads.items()
            if load.pressured_resources
        }
        for name in nodes.keys() & {move.node for move in self._ledger.moves(now) if is_in_progress(move, now)}:
            self.loads[name] = pressure.with_labelled_pressure(self.loads[name], nodes[name])
        self.chronicle.forget_all_but(nodes.keys(), now)
        placements = [policy.spec.placement for policy in self._state.policies.values() if policy.spec.steers]
        measured = {name for name, load in self.loads.items() if load.usage_by_resource}
        await asyncio.gather(*(self._label(node, placements, measured) for node in nodes.values()))
        await self._publish(time.time())

    async def _read(self, node: Node) -> None:
        memory = self._memories[node.metadata.name]
        try:
            async with self._turns:
                reading = await self._kubelets.read(node)
        except UnavailableError as error:
            if memory.trouble != str(error):
                logger.warning("no statistics from the kubelet on %s: %s", node.metadata.name, error)
            memory.trouble = str(error)
            return
        memory.trouble = ""
        if not memory.readings or memory.readings[-1].time != reading.time:
            memory.readings.append(reading)

    def _load(self, node: Node, pods: list[Pod], now: float) -> NodeLoad:
        name = node.metadata.name
        memory = self._memories[name]
        if now - memory.last_learned > LEARNED_SECONDS:
            memory.learned.clear()
        if pressure.bandwidth_capacities(node, memory.learned):
            self._usage.want(name, for_rates=True)
        usage, machine = self._usage.by_node.get(name), node_capacity(node, memory.learned)
        self.chronicle.note(name, machine, measure_background(machine, pods, memory.readings, usage, now))
        readings = () if memory.trouble else memory.readings  # Overload is one reason for a kubelet to fall silent.
        return pressure.node_load(node, pods, readings, usage, memory.learned, now)

    async def _label(self, node: Node, placements: Collection[PlacementPolicy], measured: Collection[str]) -> None:
        """A node whose kubelet is silent keeps its pressure labels, and executors are not spread onto it."""
        name, is_paused = node.metadata.name, self._state.is_paused
        is_silent = bool(measured) and name not in measured
        short_of = pressure.labelled_pressure(node) if is_silent else self.loads[name].pressured_resources
        short_of, placements = (frozenset(), ()) if is_paused else (short_of, placements)
        spreads = set() if is_silent else {one.spread for one in placements}
        places_at_random = any(one.random_percent for one in placements)
        if labels := label_changes(node, short_of, spreads, places_at_random=places_at_random):
            try:
                async with self._turns:
                    await self._state.cluster.merge(
                        resource_path(names.NODE, name=name), {"metadata": {"labels": labels}}
                    )
                logger.info("%s is short of %s", name, ", ".join(sorted(short_of)) or "nothing")
            except TRANSIENT_ERRORS as error:
                logger.warning("labelling %s: %r", name, error)

    async def _publish(self, now: float) -> None:
        if self._state.stale():
            return  # We cannot vouch for what we know.
        old = self._state.published_loads()
        if (
            old is None
            or old.keys() != self.loads.keys()
            or any(pressure.has_changed_significantly(old[name], load) for name, load in self.loads.items())
        ):
            summary = msgspec.json.encode(ClusterLoad(changed=kubernetes_time(now), nodes=self.loads)).decode()
            await self._apply(names.CONFIG_MAP, data={LOAD_KEY: summary})
        if now - self._last_heartbeat >= HEARTBEAT_SECONDS:
            renewed = datetime.fromtimestamp(now, UTC).isoformat(timespec="microseconds")
            await self._apply(names.LEASE, spec={"renewTime": renewed})
            self._last_heartbeat = now

    async def _apply(self, kind: names.ResourceKind, **fields: object) -> None:
        body = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": names.NODE_LOAD}, **fields}
        await self._state.cluster.apply(resource_path(kind, self._state.own_namespace, names.NODE_LOAD), body)
