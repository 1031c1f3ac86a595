"""The nodes and their loads as columns, so that an admission looks at a thousand nodes in a few array operations."""

import copy
import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from elbowroom.api.conf.properties import ExecutorSizing
from elbowroom.api.core import Node, SchedulingConstraints, quantity
from elbowroom.api.node_load import Bottleneck, NodeLoad
from elbowroom.scheduling.contention import NodeAssignment, ResourceProfile, load_with
from elbowroom.scheduling.placement.node_fit import is_in_autoscaled_pool, may_run_on

Mask = NDArray[np.bool_]

_MOST_REMEMBERED = 256
_BITS = {bottleneck: 1 << place for place, bottleneck in enumerate(Bottleneck)}


class NodeTable:
    """What does not change with the load. In the order of their names."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._nodes = sorted(nodes, key=lambda node: node.metadata.name)
        self.names = [node.metadata.name for node in self._nodes]
        self.cpu = np.array([max(quantity(node.status.allocatable, "cpu"), 0.001) for node in self._nodes])
        self.memory = np.array([max(quantity(node.status.allocatable, "memory"), 1) for node in self._nodes])
        self._is_elastic = np.array([is_in_autoscaled_pool(node) for node in self._nodes], bool)
        self._usable: dict[bytes, Mask] = {}

    def usable(self, constraints: SchedulingConstraints) -> Mask:
        if (key := msgspec.json.encode(constraints.node_rules)) not in self._usable:
            if len(self._usable) >= _MOST_REMEMBERED:
                self._usable.clear()
            self._usable[key] = np.array([may_run_on(node, constraints) for node in self._nodes], bool)
        return self._usable[key]

    def is_autoscaled(self, constraints: SchedulingConstraints) -> bool:
        """Whether such a pod can have nodes made for it. With none that it could use, it must be counting on that."""
        usable = self.usable(constraints)
        return not usable.any() or bool(self._is_elastic[usable].any())


class ClusterSnapshot:
    def __init__(self, nodes: NodeTable, loads: Mapping[str, NodeLoad]) -> None:
        self.nodes = nodes
        self.loads = [loads.get(name) or NodeLoad(free_cpu=0, free_memory=0) for name in nodes.names]
        self._columns: NDArray[Any] = np.array([_row(load) for load in self.loads], float).reshape(-1, 4).T

    @property
    def free_cpu(self) -> NDArray[np.float64]:
        return np.asarray(self._columns[0])

    @property
    def free_memory(self) -> NDArray[np.float64]:
        return np.asarray(self._columns[1])

    @property
    def is_measured(self) -> Mask:
        return np.asarray(self._columns[2] > 0)

    def is_short_of(self, needs: Iterable[Bottleneck]) -> Mask:
        return np.asarray(self._columns[3].astype(int) & sum(_BITS[one] for one in needs) > 0)

    def with_loads(self, changed: Mapping[int, NodeLoad]) -> "ClusterSnapshot":
        """By each node's place."""
        later = copy.copy(self)
        later.loads, later._columns = list(self.loads), self._columns.copy()
        for place, load in changed.items():
            later.loads[place], later._columns[:, place] = load, _row(load)
        return later


def _row(load: NodeLoad) -> tuple[float, float, bool, int]:
    return (
        load.free_cpu,
        load.free_memory,
        bool(load.usage_by_resource),
        sum(_BITS[one] for one in load.pressured_resources),
    )


# MERGED: Where the scheduler would probably put an application's executors: on the least requested nodes, in turn.

# More add time to an admission, and no news.
MAX_SIMULATED_EXECUTORS = 2000
MAX_ARRIVALS = 20


class Workload(Struct, frozen=True, kw_only=True):
    sizing: ExecutorSizing
    constraints: SchedulingConstraints
    profile: ResourceProfile
    is_steered: bool = False

    def room(self, pool: ClusterSnapshot) -> NDArray[np.float64]:
        """How many of its executors each node could take."""
        cpu, memory = max(self.sizing.cpu_request, 0.001), max(self.sizing.memory_request, 1)
        most = np.floor(np.minimum(pool.free_cpu / cpu, pool.free_memory / memory) + 1e-6)
        return np.where(pool.nodes.usable(self.constraints), np.maximum(most, 0), 0)

    def guest(self, executors: int) -> NodeAssignment:
        return NodeAssignment(
            profile=self.profile,
            tasks=executors * self.sizing.cores,
            cpu_request=executors * self.sizing.cpu_request,
            memory_request=executors * self.sizing.memory_request,
        )


class ProjectedLoad(Struct, frozen=True):
    """The pool once the applications that are arriving have started, and the places of the nodes that each will use."""

    pool: ClusterSnapshot
    taken: list[set[int]] = []


def simulate_placement(tenant: Workload, pool: ClusterSnapshot) -> Counter[int]:
    """Executors by their node's place. Those that find no room are left out."""
    sizing, nodes, room = tenant.sizing, pool.nodes, tenant.room(pool)
    wanted, fitting = int(min(sizing.executors, MAX_SIMULATED_EXECUTORS, room.sum())), np.flatnonzero(room)
    is_avoided = pool.is_short_of(tenant.profile.needs if tenant.is_steered else ())

    def requested(at: Any, executors: int) -> Any:
        """Less is better. Of one node, or of many."""
        free_cpu = (pool.free_cpu[at] - executors * sizing.cpu_request) / nodes.cpu[at]
        return -(free_cpu + (pool.free_memory[at] - executors * sizing.memory_request) / nodes.memory[at])

    scores = requested(fitting, 1)
    best = np.lexsort((scores, is_avoided[fitting]))[:wanted]  # No other node can get one.
    queue = list(zip(is_avoided[fitting[best]].tolist(), scores[best].tolist(), fitting[best].tolist(), strict=True))
    placed: Counter[int] = Counter()
    for _ in range(wanted):
        avoided, _, at = heapq.heappop(queue)
        placed[at] += 1
        if placed[at] < room[at]:
            heapq.heappush(queue, (avoided, float(requested(at, placed[at] + 1)), at))
    return placed


def project_arrivals(arriving: Sequence[Workload], pool: ClusterSnapshot) -> ProjectedLoad:
    taken = []
    for tenant in arriving:
        placed = simulate_placement(tenant, pool)
        pool = pool.with_loads({at: load_with(pool.loads[at], tenant.guest(count)) for at, count in placed.items()})
        taken.append(set(placed))
    return ProjectedLoad(pool, taken)
