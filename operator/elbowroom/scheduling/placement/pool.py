"""The nodes and their loads as columns, so that an admission looks at a thousand nodes in a few array operations."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from elbowroom.api.core import Node, SchedulingConstraints, quantity
from elbowroom.api.node_load import Bottleneck, NodeLoad
from elbowroom.scheduling.placement.fit import is_in_elastic_pool, may_run_on

Mask = NDArray[np.bool_]

_MOST_REMEMBERED = 256
_BITS = {bottleneck: 1 << place for place, bottleneck in enumerate(Bottleneck)}


class Nodes:
    """What does not change with the load. In the order of their names."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._nodes = sorted(nodes, key=lambda node: node.metadata.name)
        self.names = [node.metadata.name for node in self._nodes]
        self.cpu = np.array([max(quantity(node.status.allocatable, "cpu"), 0.001) for node in self._nodes])
        self.memory = np.array([max(quantity(node.status.allocatable, "memory"), 1) for node in self._nodes])
        self._is_elastic = np.array([is_in_elastic_pool(node) for node in self._nodes], bool)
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


class Pool:
    def __init__(self, nodes: Nodes, loads: Mapping[str, NodeLoad]) -> None:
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

    def with_loads(self, changed: Mapping[int, NodeLoad]) -> "Pool":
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
