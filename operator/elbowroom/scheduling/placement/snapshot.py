"""A snapshot of the nodes and their load, and a simulation of where kube-scheduler would put new executors.

The snapshot is held as columns, so that one admission examines a thousand nodes in a few array operations. Nodes are
identified by their index in the `NodeTable`.
"""

import copy
import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.api.conf.properties import ExecutorSizing
from elbowroom.api.core import Node, SchedulingConstraints, quantity
from elbowroom.api.node_load import Bottleneck, NodeLoad
from elbowroom.scheduling.contention import NodeAssignment, ResourceProfile, load_with
from elbowroom.scheduling.placement.node_fit import is_in_autoscaled_pool, may_run_on

# Simulating more executors or arriving applications than this slows admission without changing the risk.
MAX_SIMULATED_EXECUTORS = 2000
MAX_ARRIVALS = 20
_MAX_CACHED_CONSTRAINTS = 256
_RESOURCE_BITS = {resource: 1 << index for index, resource in enumerate(Bottleneck)}


class NodeTable:
    """The facts about the nodes that do not change with their load, sorted by node name."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._nodes = sorted(nodes, key=lambda node: node.metadata.name)
        self.names = [node.metadata.name for node in self._nodes]
        self.cpu = np.array([max(quantity(node.status.allocatable, "cpu"), 0.001) for node in self._nodes])
        self.memory = np.array([max(quantity(node.status.allocatable, "memory"), 1) for node in self._nodes])
        self._is_autoscaled = np.array([is_in_autoscaled_pool(node) for node in self._nodes], bool)
        self._eligible: dict[bytes, Mask] = {}

    def eligible(self, constraints: SchedulingConstraints) -> Mask:
        """Which nodes a pod's selectors, affinity and tolerations allow."""
        if (key := msgspec.json.encode(constraints.node_rules)) not in self._eligible:
            if len(self._eligible) >= _MAX_CACHED_CONSTRAINTS:
                self._eligible.clear()
            self._eligible[key] = np.array([may_run_on(node, constraints) for node in self._nodes], bool)
        return self._eligible[key]

    def is_autoscaled(self, constraints: SchedulingConstraints) -> bool:
        """Whether an autoscaler would add nodes for such a pod. A pod with no eligible node must be relying on one."""
        eligible = self.eligible(constraints)
        return not eligible.any() or bool(self._is_autoscaled[eligible].any())


class ClusterSnapshot:
    """The load of every node at one moment. A node without a published load has no room."""

    def __init__(self, nodes: NodeTable, loads: Mapping[str, NodeLoad]) -> None:
        self.nodes = nodes
        self.loads = [loads.get(name) or NodeLoad(free_cpu=0, free_memory=0) for name in nodes.names]
        self._columns: NDArray[Any] = np.array([_row(load) for load in self.loads], float).reshape(-1, 4).T

    @property
    def free_cpu(self) -> Vector:
        return np.asarray(self._columns[0])

    @property
    def free_memory(self) -> Vector:
        return np.asarray(self._columns[1])

    @property
    def is_measured(self) -> Mask:
        return np.asarray(self._columns[2] > 0)

    def is_under_pressure(self, resources: Iterable[Bottleneck]) -> Mask:
        """Which nodes are under pressure on any of these resources."""
        return np.asarray(self._columns[3].astype(int) & _bitmask(resources) > 0)

    def with_loads(self, changed: Mapping[int, NodeLoad]) -> "ClusterSnapshot":
        """A copy in which the nodes at these indices have new loads."""
        snapshot = copy.copy(self)
        snapshot.loads, snapshot._columns = list(self.loads), self._columns.copy()
        for node, load in changed.items():
            snapshot.loads[node], snapshot._columns[:, node] = load, _row(load)
        return snapshot


class Workload(Struct, frozen=True, kw_only=True):
    """An application's executors, as the scheduler and the contention model see them."""

    sizing: ExecutorSizing
    constraints: SchedulingConstraints
    profile: ResourceProfile
    is_steered: bool = False

    def capacity_in(self, snapshot: ClusterSnapshot) -> Vector:
        """How many of the executors fit on each node."""
        cpu, memory = max(self.sizing.cpu_request, 0.001), max(self.sizing.memory_request, 1)
        executors = np.floor(np.minimum(snapshot.free_cpu / cpu, snapshot.free_memory / memory) + 1e-6)
        return np.where(snapshot.nodes.eligible(self.constraints), np.maximum(executors, 0), 0)

    def assignment(self, executors: int) -> NodeAssignment:
        return NodeAssignment(
            profile=self.profile,
            tasks=executors * self.sizing.cores,
            cpu_request=executors * self.sizing.cpu_request,
            memory_request=executors * self.sizing.memory_request,
        )


class ProjectedLoad(Struct, frozen=True):
    """The snapshot once the applications that were just admitted have started, and the nodes that each will use."""

    snapshot: ClusterSnapshot
    arrival_nodes: list[set[int]] = []


def simulate_placement(workload: Workload, snapshot: ClusterSnapshot) -> Counter[int]:
    """How many executors each node would get. Executors that do not fit are left out.

    Each goes to the least allocated node in turn, and a steered one prefers nodes without pressure.
    """
    sizing, nodes, capacity = workload.sizing, snapshot.nodes, workload.capacity_in(snapshot)
    count, feasible = int(min(sizing.executors, MAX_SIMULATED_EXECUTORS, capacity.sum())), np.flatnonzero(capacity)
    is_avoided = snapshot.is_under_pressure(workload.profile.needs if workload.is_steered else ())

    # A node's score is how much of it is allocated, and each executor raises it by one step. Lower is better.
    cpu, memory = nodes.cpu[feasible], nodes.memory[feasible]
    steps = sizing.cpu_request / cpu + sizing.memory_request / memory
    scores = steps - snapshot.free_cpu[feasible] / cpu - snapshot.free_memory[feasible] / memory
    best = np.lexsort((scores, is_avoided[feasible]))[:count]  # No other node can get an executor.
    columns = is_avoided[feasible], scores, feasible, steps, capacity[feasible]
    heap = list(zip(*(column[best].tolist() for column in columns), strict=True))
    placed: Counter[int] = Counter()
    for _ in range(count):
        avoided, score, node, step, room = heapq.heappop(heap)
        placed[node] += 1
        if room > 1:
            heapq.heappush(heap, (avoided, score + step, node, step, room - 1))
    return placed


def project_arrivals(arriving: Sequence[Workload], snapshot: ClusterSnapshot) -> ProjectedLoad:
    """Adds the load of applications that are admitted but not yet running, in order."""
    arrival_nodes = []
    for workload in arriving:
        placed = simulate_placement(workload, snapshot)
        loads = {node: load_with(snapshot.loads[node], workload.assignment(count)) for node, count in placed.items()}
        snapshot = snapshot.with_loads(loads)
        arrival_nodes.append(set(placed))
    return ProjectedLoad(snapshot, arrival_nodes)


def _row(load: NodeLoad) -> tuple[float, float, bool, int]:
    pressured = _bitmask(load.stalls) if load.stalls else 0  # This is `pressured_resources`, without building a set.
    for resource, usage in load.usage_by_resource.items():
        if usage.is_under_pressure:
            pressured |= _RESOURCE_BITS[resource]
    return load.free_cpu, load.free_memory, bool(load.usage_by_resource), pressured


def _bitmask(resources: Iterable[Bottleneck]) -> int:
    return sum(_RESOURCE_BITS[resource] for resource in resources)
