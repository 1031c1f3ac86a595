"""Reconciles nodes: reads their kubelets, sets their pressure labels, and publishes their load for the webhook."""

import asyncio
import heapq
import logging
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.core import Node, Pod, ResizeState
from elbowroom.api.node_load import Bottleneck, NodeLoad
from elbowroom.controller.node_history import NodeLoadHistory
from elbowroom.controller.node_summary import SummaryPublisher
from elbowroom.controller.node_usage import UsageCollector
from elbowroom.controller.polling import SUMMARIES_PER_POLL
from elbowroom.controller.remedy_budget import RemedyBudget
from elbowroom.kube.client import resource_path
from elbowroom.kube.clock import Clock
from elbowroom.kube.fetch import UnavailableError
from elbowroom.kube.kubelet import KubeletClient
from elbowroom.kube.pods import PodInformer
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
from elbowroom.simulation.recording import measure_background, node_capacity

MAX_CONCURRENT_READS = 64
MAX_CONCURRENT_SILENT_READS = 16  # Of the kubelets that failed last time.
_SLOW_READ_SECONDS = 2  # A slower read stops counting against these limits, so that a lost zone cannot fill them.
MAX_CONCURRENT_PATCHES = 16
LEARNED_CAPACITY_SECONDS = 6 * 3600  # How long a bandwidth that was learned from contention is trusted.

logger = logging.getLogger(__name__)


class _Expiring(Struct, frozen=True, gc=False):
    value: float
    expires: float


class _NodeState:
    """What is kept of one node between polls."""

    __slots__ = ("capacities", "error", "measured", "read_at", "readings", "reports")

    def __init__(self) -> None:
        self.readings: list[NodeReading] = []
        self.read_at = 0.0  # When the last read ended, or 0 before the first.
        self.error = ""  # Why its kubelet returned no statistics.
        self.measured: NodeLoad | None = None  # The load from the kubelet's statistics alone.
        self.capacities: dict[Bottleneck, _Expiring] = {}  # Learned bandwidths.
        self.reports: dict[Bottleneck, float] = {}  # Until when each resource that slowed an executor counts.


def _unexpired(entries: dict[Bottleneck, _Expiring], now: float) -> dict[Bottleneck, _Expiring]:
    return {resource: entry for resource, entry in entries.items() if now < entry.expires}


def _values(entries: dict[Bottleneck, _Expiring]) -> dict[Bottleneck, float]:
    return {resource: entry.value for resource, entry in entries.items()}


class NodeReconciler:
    """Reconciles nodes once per poll, because their load changes without any watch event.

    A large cluster's kubelets are read in turn, and a node's load is computed in its turn and when its pods change.
    A poll waits neither for slow kubelets nor for a long queue of label patches.
    """

    def __init__(
        self,
        state: ClusterState,
        pods: PodInformer,
        kubelets: KubeletClient,
        usage: UsageCollector,
        remedy_budget: RemedyBudget,
        poll_seconds: float,
        clock: Clock,
    ) -> None:
        self.loads: dict[str, NodeLoad] = {}
        # For each node that is under pressure, or will be after one more high reading: when the latest of those began.
        self.pressure_since: dict[str, float] = {}
        self.history = NodeLoadHistory()
        self._state = state
        self._pods = pods
        self._kubelets = kubelets
        self._usage = usage
        self._remedy_budget = remedy_budget
        self._poll_seconds = poll_seconds
        self._clock = clock
        self._summary = SummaryPublisher(state)
        self._node_states: dict[str, _NodeState] = {}
        self._changed: set[str] = set()
        self._reads: dict[str, asyncio.Task[None]] = {}  # These two hold the requests in progress, by node.
        self._patches: dict[str, asyncio.Task[None]] = {}
        self._read_limiter = asyncio.Semaphore(MAX_CONCURRENT_READS)
        self._silent_read_limiter = asyncio.Semaphore(MAX_CONCURRENT_SILENT_READS)
        self._patch_limiter = asyncio.Semaphore(MAX_CONCURRENT_PATCHES)
        pods.add_listener(self._on_pod)

    async def run(self) -> None:
        try:
            while True:
                next_poll = self._clock.now() + self._poll_seconds
                with suppress_errors("node", "reconcile the nodes"):
                    await self.reconcile()
                await self._clock.sleep(max(next_poll - self._clock.now(), self._poll_seconds / 5))
        finally:
            for request in (*self._reads.values(), *self._patches.values()):
                request.cancel()

    def record_contention(self, node: str, bottleneck: Bottleneck, now: float) -> None:
        """Puts a node that is slowing an executor under pressure, and learns the capacity of a saturated disk or link.

        If the node's statistics already show the pressure, they also decide its effect on other jobs, and when it ends.
        """
        node_state = self._node_states.setdefault(node, _NodeState())
        self._changed.add(node)
        if not (node_state.measured and bottleneck in node_state.measured.pressured_resources):
            node_state.reports[bottleneck] = now + REPORTED_PRESSURE_SECONDS
        if bottleneck in bandwidth.METERS and (usage := self._usage.of_node(node)):
            executors = (
                pod for pod in self._pods.by_node.get(node, ()) if names.SPARK_EXECUTOR_ID in pod.metadata.labels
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
        for name in self._due_nodes():
            self._reads[name] = asyncio.create_task(self._read(nodes[name], self._node_states[name]))
        await self._wait_for(self._reads)

        now = self._clock.now()
        self.loads = {name: load for name, load in self.loads.items() if name in nodes}
        self.pressure_since = {name: since for name, since in self.pressure_since.items() if name in nodes}
        self.history.retain(nodes.keys(), now)
        moving = {move.node for move in self._remedy_budget.moves(now) if is_in_progress(move, now)}
        expired = (name for name in self._reads if self._has_expired(name, now))
        outdated = self._changed.union(moving, expired)
        changed = [name for name in nodes.keys() & outdated if self._node_states[name].read_at]
        self._changed = set()
        for name in changed:
            with suppress_errors("node", f"compute the load of node {name}"):
                self._update(self._state.nodes.get(name) or nodes[name], now, is_moving=name in moving)

        expects_statistics = len(self.loads) < len(nodes) or any(load.usage_by_resource for load in self.loads.values())
        for name in self.loads.keys() & changed - self._patches.keys():
            if self._label_changes(name, expects_statistics):
                self._patches[name] = asyncio.create_task(self._label(name, expects_statistics))
        await self._summary.publish(self.loads, nodes.keys(), now)
        await self._wait_for(self._patches)

    def _on_pod(self, pod: Pod, is_deleted: bool) -> None:
        if pod.spec.node_name in self.loads:  # A standby has no loads, and must not collect names for ever.
            self._changed.add(pod.spec.node_name)

    def _has_expired(self, name: str, now: float) -> bool:
        """Whether the node's load rests on a reading that has expired while the next read is in progress."""
        load = self.loads.get(name)
        return bool(
            load and load.usage_by_resource and not pressure.fresh_readings(self._node_states[name].readings, now)
        )

    def _due_nodes(self) -> set[str]:
        """The nodes that are new or about to come under pressure, and those that have waited longest."""
        idle = {name: node_state.read_at for name, node_state in self._node_states.items() if name not in self._reads}
        due = {name for name, read_at in idle.items() if not read_at}
        due.update(heapq.nsmallest(SUMMARIES_PER_POLL, idle, key=idle.__getitem__))
        imminent = (name for name in self.pressure_since if not self.loads[name].pressured_resources)
        return due | (idle.keys() & imminent)

    async def _wait_for(self, requests: Mapping[str, asyncio.Task[None]]) -> None:
        """The requests that take longer go on, and a later poll uses their results."""
        if requests:
            await asyncio.wait(requests.values(), timeout=self._poll_seconds / 2)

    async def _read(self, node: Node, node_state: _NodeState) -> None:
        name = node.metadata.name
        try:
            async with self._silent_read_limiter if node_state.error else self._read_limiter:
                request = asyncio.create_task(self._kubelets.read_summary(node))
                await asyncio.wait([request], timeout=_SLOW_READ_SECONDS)
            reading = await request
        except UnavailableError as error:
            if node_state.error != str(error):
                logger.warning("The kubelet on %s returned no statistics: %s", name, error)
            node_state.error = str(error)
        except Exception as error:
            report_error("node", f"read the kubelet on {name}", error)
        else:
            node_state.error = ""
            if not node_state.readings or node_state.readings[-1].time != reading.time:
                node_state.readings = [*node_state.readings, reading][-SUSTAINED_READINGS:]
        node_state.read_at = self._clock.now()
        self._changed.add(name)
        del self._reads[name]

    def _update(self, node: Node, now: float, *, is_moving: bool) -> None:
        name = node.metadata.name
        before = self.loads.pop(name, None)
        since = self.pressure_since.pop(name, 0)
        load = self._load(node, self._pods.by_node.get(name, ()), now, is_moving=is_moving)
        if pressure.with_imminent_pressure(load).pressured_resources:
            self.pressure_since[name] = now if before and _has_new_pressure(before, load) else since
        self.loads[name] = pressure.with_labelled_pressure(load, node) if is_moving else load

    def _load(self, node: Node, pods: Sequence[Pod], now: float, *, is_moving: bool) -> NodeLoad:
        name = node.metadata.name
        node_state, usage = self._node_states[name], self._usage.of_node(name)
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

    def _label_changes(self, name: str, expects_statistics: bool) -> Mapping[str, str | None]:
        """Labels are removed if no policy steers. A node whose kubelet is silent keeps its pressure labels, and
        executors are not spread onto it. If only the controller's own read is late, the labels stay as they are."""
        node, load = self._state.nodes.get(name), self.loads.get(name)
        if not (node and load):
            return {}
        policies = () if self._state.is_paused else self._state.policies.values()
        placements = [policy.spec.placement for policy in policies if policy.is_steering]
        is_silent = expects_statistics and not load.usage_by_resource
        if is_silent and placements and name in self._reads and not self._node_states[name].error:
            return {}
        pressured = load.pressured_resources | (pressure.labelled_pressure(node) if is_silent else set())
        spreads = set() if is_silent else {placement.spread for placement in placements}
        places_at_random = any(placement.random_percent for placement in placements)
        return label_changes(node, pressured if placements else frozenset(), spreads, places_at_random=places_at_random)

    async def _label(self, name: str, expects_statistics: bool) -> None:
        with suppress_errors("node", f"label node {name}"):
            async with self._patch_limiter:
                if labels := self._label_changes(name, expects_statistics):  # It may have waited long.
                    path = resource_path(names.NODE, name=name)
                    await self._state.cluster.merge(path, {"metadata": {"labels": labels}})
                    logger.info("Changed the labels of node %s: %s", name, labels)
        del self._patches[name]


def _has_new_pressure(before: NodeLoad, after: NodeLoad) -> bool:
    """Whether pressure on some resource has become imminent, or has begun."""
    imminent_before, imminent_after = map(pressure.with_imminent_pressure, (before, after))
    has_begun = after.pressured_resources - before.pressured_resources
    return bool(has_begun or imminent_after.pressured_resources - imminent_before.pressured_resources)
