"""Stands in for Kubernetes' scheduler. It reads a pod's preferences, and breaks ties as the chosen rival would."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.api import names
from elbowroom.api.core import Node, SchedulingConstraints, matches_requirement
from elbowroom.scheduling.json_patch import value_at
from elbowroom.scheduling.placement.snapshot import NodeTable
from elbowroom.scheduling.placement.steering import PREFERRED_AFFINITY_PATH, TOPOLOGY_SPREAD_PATH, executor_patch
from elbowroom.simulation.engine.application import ReplayedApplication, apply_patch, executor_pod
from elbowroom.simulation.engine.cluster import SimulatedCluster, SimulatedExecutor, SimulatedNode, pool_label
from elbowroom.simulation.engine.event_calendar import EventCalendar, PeriodicEvent
from elbowroom.simulation.node_model import Consumption
from elbowroom.simulation.options import ScoringStrategy
from elbowroom.simulation.replay_plan import IMMEDIATE_SCHEDULING_SECONDS, ExecutorRequest, ReplayPlan
from elbowroom.simulation.scenario import SimulationScenario

_PREFERENCE_WEIGHT = 2  # Of node affinity, and of spreading, against 1 for requests.
_TIE = 0.01  # Its scores are whole percents.
_STALE_SHARE = 0.1  # Of a node, by which a trace's requests may be off.


class PodRequest(Struct, frozen=True, kw_only=True):
    namespace: str
    pod: Mapping[str, Any]
    pool: str | None  # None is any node.
    cpu: float
    memory: float
    recorded: SimulatedNode | None = None
    is_as_recorded: bool = False  # Nothing that chose that node has changed, unless the pod now prefers others.
    has_new_nodes: bool = False
    had_room: bool = False  # It was placed there at once.
    gets_a_node: bool = False  # An autoscaler would make one, or it really ran on one that is not known.

    @property
    def spread_as(self) -> tuple[str, str] | None:
        bottleneck = self.pod["metadata"]["labels"].get(names.BOTTLENECK)
        return (self.namespace, bottleneck) if bottleneck else None


class KubeScheduler:
    def __init__(self, fleet: SimulatedCluster, rival: ScoringStrategy | None, random: np.random.Generator) -> None:
        self.spread_counts: dict[tuple[str, str], Vector] = defaultdict(lambda: np.zeros(len(fleet.members)))
        self._fleet = fleet
        self._rival = rival
        self._random = random

    def choose(self, request: PodRequest) -> SimulatedNode | None:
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
            case ScoringStrategy.BIN_PACKING:
                return 1 - (free_cpu + free_memory) / 2
            case ScoringStrategy.LOAD_AWARE:  # A reading lags, so what is requested counts a little too.
                return (free_cpu + free_memory) / 4 - fleet.busy
            case ScoringStrategy.RANDOM:
                return np.zeros(len(free_cpu))
        return (free_cpu + free_memory) / 2 - np.abs(free_cpu - free_memory) / 2

    def _made_for(self, request: PodRequest) -> Mask:
        """The nodes that stand for one that no trace saw: any that is not there now, or else even a full one."""
        fleet = self._fleet
        usable = fleet.having(pool_label(request.pool)) if request.pool is not None else np.ones(len(fleet.cpu), bool)
        absent = usable & ~fleet.is_present & (fleet.free_cpu >= request.cpu) & (fleet.free_memory >= request.memory)
        return absent if absent.any() else usable

    def _fitted_then(self, request: PodRequest, recorded: SimulatedNode) -> bool:
        return (
            request.is_as_recorded
            and request.had_room
            and recorded.free_cpu + _STALE_SHARE * recorded.machine.cpu >= request.cpu
            and recorded.free_memory + _STALE_SHARE * recorded.machine.allocatable_memory >= request.memory
        )

    def _affinity(self, request: PodRequest, places: np.ndarray) -> Vector:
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

    def _spreading(self, request: PodRequest, places: np.ndarray) -> Vector:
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


# MERGED: Takes a new pod through the webhook's decision and the scheduler, and keeps it pending while no node has room.

_MOST_UNSEEN_SEATS = 2000


class _Pending(Struct, eq=False):
    request: PodRequest
    on_placed: Callable[[SimulatedNode], None]
    worker: SimulatedExecutor | None = None


class PodPlacer:
    def __init__(
        self,
        clock: EventCalendar,
        fleet: SimulatedCluster,
        placer: KubeScheduler,
        scenario: SimulationScenario,
        growth: int,
    ) -> None:
        """`growth` is how many more nodes there are than in the traces."""
        self.fleet = fleet
        self.placer = placer
        self.pending: list[_Pending] = []
        self._clock = clock
        self._scenario = scenario
        self._growth = growth
        self._is_autoscaled = cache(self._find_if_autoscaled)
        self._retry = PeriodicEvent(clock, 1, self._try_all)
        fleet.on_room.append(lambda: self._retry.ask() if self.pending else None)

    def seats_for(self, script: ReplayPlan) -> list[ExecutorRequest]:
        """A larger cluster may also have room for the executors that a run asked for and never got."""
        seen, first = script.trace.environment, script.seats[0]
        wanted = seen.sizing.executors if self._growth > 0 and not seen.resilience.is_dynamic else 0
        missing = min(wanted - len(script.seats), _MOST_UNSEEN_SEATS)
        return [*[replace(first, closes=None, is_recorded=False)] * missing, *script.seats]

    def place_driver(self, script: ReplayPlan, on_placed: Callable[[SimulatedNode], None]) -> None:
        seen = script.trace.environment
        use = Consumption(seen.driver.cpu, drivers=1)

        def placed(member: SimulatedNode) -> None:
            self.fleet.occupy(member, seen.driver.cpu_request, seen.driver.memory_request, use, 1)
            on_placed(member)

        request = PodRequest(
            namespace=script.trace.namespace,
            pod=executor_pod(0),
            pool=None,
            cpu=seen.driver.cpu_request,
            memory=seen.driver.memory_request,
            recorded=self.fleet.by_name.get(seen.driver_node or ""),
            is_as_recorded=True,  # A trace does not say which other nodes a driver could use.
            had_room=seen.driver.waited <= IMMEDIATE_SCHEDULING_SECONDS,
            gets_a_node=self._is_autoscaled(seen.pool),
        )
        self._try(_Pending(request, placed))

    def remove_driver(self, script: ReplayPlan, member: SimulatedNode) -> None:
        driver = script.trace.environment.driver
        self.fleet.occupy(member, driver.cpu_request, driver.memory_request, Consumption(driver.cpu, drivers=1), -1)

    def place_executor(
        self,
        script: ReplayPlan,
        subject: ReplayedApplication,
        worker: SimulatedExecutor,
        boot: Callable[[SimulatedExecutor], None],
    ) -> None:
        seen, stay, pod = script.trace.environment, script.stays[worker.seat.executor], executor_pod(worker.number)
        is_first = worker.seat.is_recorded and not worker.is_replacement
        keeps_its_draw = is_first and stay.was_placed_at_random and self._scenario.policies is None
        if subject.rollout.is_steered and not keeps_its_draw:
            patch = executor_patch(
                pod,
                subject.application,
                subject.tenant.profile,
                subject.policy.spec.placement,
                is_autoscaled=partial(self._is_autoscaled, seen.pool),
                feasible_nodes=partial(self._with_room, seen.pool, worker),
            )
            apply_patch(pod, patch)
        rival = self._scenario.scheduler
        is_same_scheduler = rival is None or (rival is ScoringStrategy.SPREAD and not seen.scheduler)
        is_same_steering = subject.rollout.is_steered >= seen.is_steered and not stay.was_placed_at_random
        is_drawn = keeps_its_draw or names.PLACED_AT_RANDOM in pod["metadata"]["labels"]
        request = PodRequest(
            namespace=script.trace.namespace,
            pod=pod,
            pool=seen.pool,
            cpu=worker.guest.cpu_request,
            memory=worker.guest.memory_request,
            recorded=self.fleet.by_name.get(stay.node or "") if is_first else None,
            is_as_recorded=is_same_scheduler and (is_same_steering or is_drawn),
            has_new_nodes=self._growth > 0,
            had_room=stay.scheduled - stay.created <= IMMEDIATE_SCHEDULING_SECONDS,
            gets_a_node=self._is_autoscaled(seen.pool) or (is_first and not stay.node and self._growth >= 0),
        )

        def placed(member: SimulatedNode) -> None:
            worker.scheduled, worker.spread_as = self._clock.now, request.spread_as
            worker.luck = 1 if member is request.recorded else worker.luck
            self._count(worker, member, 1)
            self.fleet.add(worker, member)
            boot(worker)

        self._try(_Pending(request, placed, worker))

    def remove_executor(self, worker: SimulatedExecutor) -> None:
        if worker.member:
            self._count(worker, worker.member, -1)
            self.fleet.remove(worker)

    def _count(self, worker: SimulatedExecutor, member: SimulatedNode, change: int) -> None:
        if worker.spread_as:
            self.placer.spread_counts[worker.spread_as][member.place] += change

    def _try(self, pod: _Pending) -> bool:
        if member := self.placer.choose(pod.request):
            pod.on_placed(member)
        else:
            self.pending.append(pod)
        return member is not None

    def _try_all(self) -> None:
        waiting, self.pending, too_large = self.pending, [], set()
        for pod in (one for one in waiting if not (one.worker and one.worker.is_leaving)):
            shape = pod.request.pool, pod.request.cpu, pod.request.memory
            if shape in too_large:
                self.pending.append(pod)
            elif not self._try(pod):
                too_large.add(shape)

    def _with_room(self, pool: str, worker: SimulatedExecutor) -> list[Node]:
        fits = self.fleet.with_room(pool, worker.guest.cpu_request, worker.guest.memory_request)
        return [self.fleet.members[place].node for place in np.flatnonzero(fits).tolist()]

    def _find_if_autoscaled(self, pool: str) -> bool:
        constraints = SchedulingConstraints(node_selector={pool_label(pool): ""})
        return NodeTable(member.node for member in self.fleet.members).is_autoscaled(constraints)
