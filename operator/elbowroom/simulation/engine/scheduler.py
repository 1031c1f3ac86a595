"""Stands in for Kubernetes' scheduler. It reads a pod's preferences, and breaks ties as the chosen rival would."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.api import names
from elbowroom.api.core import matches_requirement
from elbowroom.scheduling.json_patch import value_at
from elbowroom.scheduling.placement.steering import PREFERRED_AFFINITY_PATH, TOPOLOGY_SPREAD_PATH
from elbowroom.simulation.engine.fleet import Fleet, Member, pool_label
from elbowroom.simulation.options import Scheduler

_PREFERENCE_WEIGHT = 2  # Of node affinity, and of spreading, against 1 for requests.
_TIE = 0.01  # Its scores are whole percents.
_STALE_SHARE = 0.1  # Of a node, by which a trace's requests may be off.


class Request(Struct, frozen=True, kw_only=True):
    namespace: str
    pod: Mapping[str, Any]
    pool: str | None  # None is any node.
    cpu: float
    memory: float
    recorded: Member | None = None
    is_as_recorded: bool = False  # Nothing that chose that node has changed, unless the pod now prefers others.
    has_new_nodes: bool = False
    had_room: bool = False  # It was placed there at once.
    gets_a_node: bool = False  # An autoscaler would make one, or it really ran on one that is not known.

    @property
    def spread_as(self) -> tuple[str, str] | None:
        bottleneck = self.pod["metadata"]["labels"].get(names.BOTTLENECK)
        return (self.namespace, bottleneck) if bottleneck else None


class Placer:
    def __init__(self, fleet: Fleet, rival: Scheduler | None, random: np.random.Generator) -> None:
        self.spread_counts: dict[tuple[str, str], Vector] = defaultdict(lambda: np.zeros(len(fleet.members)))
        self._fleet = fleet
        self._rival = rival
        self._random = random

    def choose(self, request: Request) -> Member | None:
        fleet, recorded = self._fleet, request.recorded
        fits = fleet.with_room(request.pool, request.cpu, request.memory)
        if recorded and self._fitted_then(request, recorded):
            fits[recorded.place] = True
        if request.gets_a_node and not fits.any():
            fits = self._made_for(request)
        if not len(places := np.flatnonzero(fits)):
            return None
        wanted = _PREFERENCE_WEIGHT * (self._affinity(request, places) + self._spreading(request, places))
        own = places == (recorded.place if recorded else -1)
        # The real scheduler knew more than a trace does, so its choice stands wherever it still can.
        if request.is_as_recorded and not request.has_new_nodes and (wanted[own] >= wanted.max() - _TIE).any():
            return recorded
        scores = wanted + self._scores(request.cpu, request.memory)[places]
        best = scores >= scores.max() - _TIE
        if request.is_as_recorded and (best & own).any():
            return recorded
        return fleet.members[int(self._random.choice(places[best]))]

    def _scores(self, cpu: float, memory: float) -> Vector:
        """For every node, before any preference."""
        fleet = self._fleet
        free_cpu: Vector = (fleet.free_cpu - cpu) / fleet.cpu
        free_memory: Vector = (fleet.free_memory - memory) / fleet.memory
        match self._rival:
            case Scheduler.BIN_PACKING:
                return 1 - (free_cpu + free_memory) / 2
            case Scheduler.LOAD_AWARE:  # A reading lags, so what is requested counts a little too.
                return (free_cpu + free_memory) / 4 - fleet.busy
            case Scheduler.RANDOM:
                return np.zeros(len(free_cpu))
        return (free_cpu + free_memory) / 2 - np.abs(free_cpu - free_memory) / 2

    def _made_for(self, request: Request) -> Mask:
        """The nodes that stand for one that no trace saw: any that is not there now, or else even a full one."""
        fleet = self._fleet
        usable = fleet.having(pool_label(request.pool)) if request.pool is not None else np.ones(len(fleet.cpu), bool)
        absent = usable & ~fleet.is_present & (fleet.free_cpu >= request.cpu) & (fleet.free_memory >= request.memory)
        return absent if absent.any() else usable

    def _fitted_then(self, request: Request, recorded: Member) -> bool:
        return (
            request.is_as_recorded
            and request.had_room
            and recorded.free_cpu + _STALE_SHARE * recorded.machine.cpu >= request.cpu
            and recorded.free_memory + _STALE_SHARE * recorded.machine.allocatable_memory >= request.memory
        )

    def _affinity(self, request: Request, places: np.ndarray) -> Vector:
        scores = np.zeros(len(places))
        for term in value_at(request.pod, PREFERRED_AFFINITY_PATH) or []:
            tests = [self._passing(test)[places] for test in term["preference"]["matchExpressions"]]
            scores += term["weight"] * np.logical_and.reduce(tests)
        return scores / max(float(scores.max()), 1)

    def _passing(self, test: Mapping[str, Any]) -> Mask:
        if test["operator"] == "DoesNotExist":
            return ~self._fleet.having(test["key"])
        labels = (member.node.metadata.labels for member in self._fleet.members)
        return np.array(
            [matches_requirement(one, test["key"], test["operator"], test.get("values", [])) for one in labels]
        )

    def _spreading(self, request: Request, places: np.ndarray) -> Vector:
        """Each node has a value of its own for these labels. One that lacks any of them scores nothing."""
        keys = [one["topologyKey"] for one in value_at(request.pod, TOPOLOGY_SPREAD_PATH) or []]
        if not (keys and request.spread_as):
            return np.zeros(len(places))
        counts, is_keyed = self.spread_counts[request.spread_as][places], self._fleet.having(keys[0])[places]
        for key in keys[1:]:
            is_keyed &= self._fleet.having(key)[places]
        most, fewest = counts[is_keyed].max(initial=0), counts[is_keyed].min(initial=math.inf)
        scores: Vector = np.where(is_keyed, (most + fewest - counts) / most if most else 1, 0)
        return scores
