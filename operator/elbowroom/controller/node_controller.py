"""Reconciles nodes: reads their kubelets, sets their pressure labels, and publishes their load for the webhook."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Collection, Set
from datetime import UTC, datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.core import Node, Pod, ResizeState
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.node_load import HEARTBEAT_SECONDS, LOAD_KEY, Bottleneck, ClusterLoad, NodeLoad
from elbowroom.api.policy import PlacementPolicy
from elbowroom.controller.node_usage import UsageCollector
from elbowroom.controller.polling import PollBudget
from elbowroom.controller.remedy_budget import RemedyBudget
from elbowroom.controller.workqueue import run_periodically
from elbowroom.kube.client import resource_path
from elbowroom.kube.clock import Clock
from elbowroom.kube.fetch import UnavailableError
from elbowroom.kube.informer import Informer
from elbowroom.kube.kubelet import KubeletClient
from elbowroom.kube.retry import report_error, suppress_errors
from elbowroom.kube.state import ClusterState
from elbowroom.scheduling.placement import bandwidth, pressure
from elbowroom.scheduling.placement.pressure import NodeReading
from elbowroom.scheduling.placement.steering import label_changes
from elbowroom.scheduling.remediation.outcomes import is_in_progress
from elbowroom.scheduling.thresholds import (
    PRESSURE_ON_UTILIZATION,
    REPORTED_PRESSURE_SECONDS,
    REPORTED_STALL,
    SUSTAINED_READINGS,
)
from elbowroom.simulation.recording import append_sample, measure_background, node_capacity, samples_since
from elbowroom.simulation.trace import BackgroundSample, NodeCapacity, RecordedNode

DELETED_NODE_SECONDS = 6 * 3600  # A run may outlast a node that it used.
HISTORY_SECONDS = 24 * 3600
MAX_CONCURRENT_REQUESTS = 50
LEARNED_CAPACITY_SECONDS = 6 * 3600  # How long a bandwidth that was learned from contention is trusted.

logger = logging.getLogger(__name__)


class _Expiring(Struct, frozen=True, gc=False):
    value: float
    expires: float


class _NodeState:
    """What is kept of one node between polls."""

    __slots__ = ("capacities", "error", "measured", "readings", "reports")

    def __init__(self) -> None:
        self.readings: list[NodeReading] = []
        self.error = ""  # Why its kubelet returned no statistics.
        self.measured: NodeLoad | None = None  # The load from the kubelet's statistics alone.
        self.capacities: dict[Bottleneck, _Expiring] = {}  # Learned bandwidths.
        self.reports: dict[Bottleneck, float] = {}  # Until when each resource that slowed an executor counts.


def _unexpired(entries: dict[Bottleneck, _Expiring], now: float) -> dict[Bottleneck, _Expiring]:
    return {resource: entry for resource, entry in entries.items() if now < entry.expires}


def _values(entries: dict[Bottleneck, _Expiring]) -> dict[Bottleneck, float]:
    return {resource: entry.value for resource, entry in entries.items()}


class NodeReconciler:
    """Reconciles all nodes together once per poll, because their load changes without any watch event."""

    def __init__(
        self,
        state: ClusterState,
        pods: Informer[Pod],
        kubelets: KubeletClient,
        usage: UsageCollector,
        remedy_budget: RemedyBudget,
        clock: Clock,
    ) -> None:
        self.loads: dict[str, NodeLoad] = {}
        self.pods_by_node: dict[str, list[Pod]] = {}
        self.pressure_since: dict[str, float] = {}  # For each node under pressure: when its latest pressure began.
        self._state = state
        self._pods = pods
        self._kubelets = kubelets
        self._usage = usage
        self._remedy_budget = remedy_budget
        self._clock = clock
        self._node_states: dict[str, _NodeState] = {}
        self.history = NodeLoadHistory()
        self._limiter = asyncio.Semaphore(MAX_CONCURRENT_REQUESTS)
        self._last_heartbeat = 0.0

    async def run(self, poll_seconds: float, budget: PollBudget) -> None:
        def interval() -> float:
            return poll_seconds * budget.polls_per_summary(len(self.loads))

        await run_periodically("node", self.reconcile, self._clock, interval)

    def record_contention(self, node: str, bottleneck: Bottleneck, now: float) -> None:
        """Puts a node that is slowing an executor under pressure, and learns the capacity of a saturated disk or link.

        If the node's statistics already show the pressure, they also decide its effect on other jobs, and when it ends.
        """
        node_state = self._node_states.setdefault(node, _NodeState())
        if not (node_state.measured and bottleneck in node_state.measured.pressured_resources):
            node_state.reports[bottleneck] = now + REPORTED_PRESSURE_SECONDS
        if bottleneck in bandwidth.METERS and (usage := self._usage.by_node.get(node)):
            executors = (
                pod for pod in self.pods_by_node.get(node, ()) if names.SPARK_EXECUTOR_ID in pod.metadata.labels
            )
            rates = (bandwidth.saturation_rate(usage, bottleneck, pod.full_name, now) for pod in executors)
            known = _values(node_state.capacities).get(bottleneck, 0)
            if (rate := next(filter(None, rates), None)) and rate >= PRESSURE_ON_UTILIZATION * known:
                node_state.capacities[bottleneck] = _Expiring(max(rate, known), now + LEARNED_CAPACITY_SECONDS)

    @property
    def silent_count(self) -> int:
        return (
            sum(bool(node_state.error) for node_state in self._node_states.values()) if self._kubelets.is_enabled else 0
        )

    def cores_used_by(self, pod: Pod) -> float | None:
        node_state = self._node_states.get(pod.spec.node_name)
        readings = pressure.fresh_readings(node_state.readings, self._clock.now()) if node_state else []
        return readings[-1].pods.get(pod.full_name) if readings else None

    async def reconcile(self) -> None:
        nodes = {node.metadata.name: node for node in self._state.nodes.values()}
        self._node_states = {name: self._node_states.get(name) or _NodeState() for name in nodes}
        await asyncio.gather(*map(self._read, nodes.values()))
        pods: dict[str, list[Pod]] = defaultdict(list)
        for pod in self._pods.values():
            pods[pod.spec.node_name].append(pod)
        self.pods_by_node = self._usage.pods_by_node = pods
        now = self._clock.now()
        before, self.loads = self.loads, {}
        moving = {move.node for move in self._remedy_budget.moves(now) if is_in_progress(move, now)}
        for name, node in nodes.items():
            with suppress_errors("node", f"compute the load of node {name}"):
                self.loads[name] = self._load(node, pods[name], now, is_moving=name in moving)
        self.pressure_since = {
            name: now if _has_new_pressure(before.get(name), load) else self.pressure_since.get(name, 0)
            for name, load in self.loads.items()
            if load.pressured_resources
        }
        for name in self.loads.keys() & moving:
            self.loads[name] = pressure.with_labelled_pressure(self.loads[name], nodes[name])
        self.history.retain(nodes.keys(), now)
        policies = () if self._state.is_paused else self._state.policies.values()
        placements = [policy.spec.placement for policy in policies if policy.is_steering]
        measured = {name for name, load in self.loads.items() if load.usage_by_resource}
        await asyncio.gather(*(self._label(nodes[name], placements, measured) for name in self.loads))
        await self._publish(self._clock.now())

    async def _read(self, node: Node) -> None:
        node_state = self._node_states[node.metadata.name]
        try:
            async with self._limiter:
                reading = await self._kubelets.read_summary(node)
        except UnavailableError as error:
            if node_state.error != str(error):
                logger.warning("The kubelet on %s returned no statistics: %s", node.metadata.name, error)
            node_state.error = str(error)
            return
        except Exception as error:
            report_error("node", f"read the kubelet on {node.metadata.name}", error)
            return
        node_state.error = ""
        if not node_state.readings or node_state.readings[-1].time != reading.time:
            node_state.readings = [*node_state.readings, reading][-SUSTAINED_READINGS:]

    def _load(self, node: Node, pods: list[Pod], now: float, *, is_moving: bool) -> NodeLoad:
        name = node.metadata.name
        node_state, usage = self._node_states[name], self._usage.by_node.get(name)
        if not is_moving:
            node_state.reports = {resource: until for resource, until in node_state.reports.items() if now < until}
        node_state.capacities = _unexpired(node_state.capacities, now)
        for resource, capacity in node_state.capacities.items():
            rate = bandwidth.node_throughput(usage, resource, {pod.full_name for pod in pods}, now) if usage else 0
            node_state.capacities[resource] = _Expiring(max(capacity.value, rate), capacity.expires)
        learned = _values(node_state.capacities)
        machine = node_capacity(node, learned)
        self.history.record(name, machine, measure_background(machine, pods, node_state.readings, usage, now))

        # Overload is one reason for a kubelet to fall silent, so its last readings are not trusted.
        readings = [] if node_state.error else node_state.readings
        if machine.disk or machine.network or any(map(pressure.may_have_saturated_disk, readings)):
            self._usage.request(name, for_bandwidth=True)
        elif readings and pressure.may_have_hidden_memory(node, readings[-1]):
            self._usage.request(name)
        node_state.measured = pressure.node_load(node, pods, readings, usage, learned, now, node_state.measured)
        load = pressure.with_reported_pressure(node_state.measured, dict.fromkeys(node_state.reports, REPORTED_STALL))
        return replace(load, has_reserve=True) if load.usage_by_resource and any(map(self.is_reserve, pods)) else load

    def is_reserve(self, pod: Pod) -> bool:
        is_ours = names.CPU_RESERVE in pod.metadata.labels and pod.metadata.namespace == self._state.own_namespace
        return is_ours and pod.status.resize_state is not ResizeState.UNSUPPORTED

    async def _label(self, node: Node, placements: Collection[PlacementPolicy], measured: Collection[str]) -> None:
        """Sets the node's labels, or removes them if no policy steers. A node whose kubelet is silent keeps its
        pressure labels, and executors are not spread onto it."""
        name = node.metadata.name
        is_silent = bool(measured) and name not in measured
        pressured = self.loads[name].pressured_resources | (pressure.labelled_pressure(node) if is_silent else set())
        pressured = pressured if placements else frozenset()
        spreads = set() if is_silent else {placement.spread for placement in placements}
        places_at_random = any(placement.random_percent for placement in placements)
        if labels := label_changes(node, pressured, spreads, places_at_random=places_at_random):
            with suppress_errors("node", f"label node {name}"):
                async with self._limiter:
                    await self._state.cluster.merge(
                        resource_path(names.NODE, name=name), {"metadata": {"labels": labels}}
                    )
                logger.info("Labelled node %s with pressure on: %s", name, ", ".join(sorted(pressured)) or "nothing")

    async def _publish(self, now: float) -> None:
        if self._state.stale():
            return  # Letting the heartbeat expire tells the webhook not to trust the loads.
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


def _has_new_pressure(before: NodeLoad | None, after: NodeLoad) -> bool:
    return bool(before and after.pressured_resources - before.pressured_resources)


class _History(Struct):
    machine: NodeCapacity
    background: list[BackgroundSample]
    last_recorded: int


class NodeLoadHistory:
    """Each node's recent load, kept in memory for the traces of runs that end."""

    def __init__(self) -> None:
        self._histories: dict[str, _History] = {}

    def record(self, node: str, machine: NodeCapacity, background: BackgroundSample) -> None:
        earlier = self._histories[node].background if node in self._histories else []
        if len(earlier) > 1 and earlier[1].since < background.since - HISTORY_SECONDS:
            earlier = earlier[1:]
        self._histories[node] = _History(machine, append_sample(earlier, background), background.since)

    def retain(self, nodes: Set[str], now: float) -> None:
        """Ends the history of every node that is not in `nodes`, and forgets it after a while."""
        for node in self._histories.keys() - nodes:
            history = self._histories[node]
            history.background = append_sample(history.background, BackgroundSample(int(now)))
            if now - history.last_recorded > DELETED_NODE_SECONDS:
                del self._histories[node]

    def recorded_node(self, node: str, start: int, origin: int) -> RecordedNode | None:
        if not (history := self._histories.get(node)):
            return None
        return RecordedNode(
            name=node, machine=history.machine, background=samples_since(history.background, start, origin)
        )
