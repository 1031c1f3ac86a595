"""Takes a new pod through the webhook's decision and the scheduler, and keeps it pending while no node has room."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.core import Node, SchedulingConstraints
from elbowroom.scheduling.placement.snapshot import NodeTable
from elbowroom.scheduling.placement.steering import executor_patch
from elbowroom.simulation.engine.clock import Clock, Tick
from elbowroom.simulation.engine.fleet import Fleet, Member, pool_label
from elbowroom.simulation.engine.scheduler import Placer, Request
from elbowroom.simulation.engine.subject import Subject, apply_patch, executor_pod
from elbowroom.simulation.engine.worker import Worker
from elbowroom.simulation.host import Use
from elbowroom.simulation.options import Scheduler
from elbowroom.simulation.scenario import Scenario
from elbowroom.simulation.script import Script
from elbowroom.simulation.seats import AT_ONCE_SECONDS, Seat

_MOST_UNSEEN_SEATS = 2000


class _Pending(Struct, eq=False):
    request: Request
    on_placed: Callable[[Member], None]
    worker: Worker | None = None


class Pods:
    def __init__(self, clock: Clock, fleet: Fleet, placer: Placer, scenario: Scenario, growth: int) -> None:
        """`growth` is how many more nodes there are than in the traces."""
        self.fleet = fleet
        self.placer = placer
        self.pending: list[_Pending] = []
        self._clock = clock
        self._scenario = scenario
        self._growth = growth
        self._is_autoscaled = cache(self._find_if_autoscaled)
        self._retry = Tick(clock, 1, self._try_all)
        fleet.on_room.append(lambda: self._retry.ask() if self.pending else None)

    def seats_for(self, script: Script) -> list[Seat]:
        """A larger cluster may also have room for the executors that a run asked for and never got."""
        seen, first = script.trace.circumstances, script.seats[0]
        wanted = seen.sizing.executors if self._growth > 0 and not seen.resilience.is_dynamic else 0
        missing = min(wanted - len(script.seats), _MOST_UNSEEN_SEATS)
        return [*[replace(first, closes=None, is_recorded=False)] * missing, *script.seats]

    def place_driver(self, script: Script, on_placed: Callable[[Member], None]) -> None:
        seen = script.trace.circumstances
        use = Use(seen.driver.cpu, drivers=1)

        def placed(member: Member) -> None:
            self.fleet.occupy(member, seen.driver.cpu_request, seen.driver.memory_request, use, 1)
            on_placed(member)

        request = Request(
            namespace=script.trace.namespace,
            pod=executor_pod(0),
            pool=None,
            cpu=seen.driver.cpu_request,
            memory=seen.driver.memory_request,
            recorded=self.fleet.by_name.get(seen.driver_node or ""),
            is_as_recorded=True,  # A trace does not say which other nodes a driver could use.
            had_room=seen.driver.waited <= AT_ONCE_SECONDS,
            gets_a_node=self._is_autoscaled(seen.pool),
        )
        self._try(_Pending(request, placed))

    def remove_driver(self, script: Script, member: Member) -> None:
        driver = script.trace.circumstances.driver
        self.fleet.occupy(member, driver.cpu_request, driver.memory_request, Use(driver.cpu, drivers=1), -1)

    def place_executor(self, script: Script, subject: Subject, worker: Worker, boot: Callable[[Worker], None]) -> None:
        seen, stay, pod = script.trace.circumstances, script.stays[worker.seat.executor], executor_pod(worker.number)
        is_first = worker.seat.is_recorded and not worker.is_replacement
        keeps_its_draw = is_first and stay.was_drawn and self._scenario.policies is None
        if subject.standing.is_steered and not keeps_its_draw:
            patch = executor_patch(
                pod,
                subject.application,
                subject.tenant.appetite,
                subject.policy.spec.placement,
                is_autoscaled=partial(self._is_autoscaled, seen.pool),
                with_room=partial(self._with_room, seen.pool, worker),
            )
            apply_patch(pod, patch)
        rival = self._scenario.scheduler
        is_same_scheduler = rival is None or (rival is Scheduler.SPREAD and not seen.scheduler)
        is_same_steering = subject.standing.is_steered >= seen.is_steered and not stay.was_drawn
        is_drawn = keeps_its_draw or names.PLACED_AT_RANDOM in pod["metadata"]["labels"]
        request = Request(
            namespace=script.trace.namespace,
            pod=pod,
            pool=seen.pool,
            cpu=worker.guest.cpu_request,
            memory=worker.guest.memory_request,
            recorded=self.fleet.by_name.get(stay.node or "") if is_first else None,
            is_as_recorded=is_same_scheduler and (is_same_steering or is_drawn),
            has_new_nodes=self._growth > 0,
            had_room=stay.scheduled - stay.created <= AT_ONCE_SECONDS,
            gets_a_node=self._is_autoscaled(seen.pool) or (is_first and not stay.node and self._growth >= 0),
        )

        def placed(member: Member) -> None:
            worker.scheduled, worker.spread_as = self._clock.now, request.spread_as
            worker.luck = 1 if member is request.recorded else worker.luck
            self._count(worker, member, 1)
            self.fleet.add(worker, member)
            boot(worker)

        self._try(_Pending(request, placed, worker))

    def remove_executor(self, worker: Worker) -> None:
        if worker.member:
            self._count(worker, worker.member, -1)
            self.fleet.remove(worker)

    def _count(self, worker: Worker, member: Member, change: int) -> None:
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

    def _with_room(self, pool: str, worker: Worker) -> list[Node]:
        fits = self.fleet.with_room(pool, worker.guest.cpu_request, worker.guest.memory_request)
        return [self.fleet.members[place].node for place in np.flatnonzero(fits).tolist()]

    def _find_if_autoscaled(self, pool: str) -> bool:
        constraints = SchedulingConstraints(node_selector={pool_label(pool): ""})
        return NodeTable(member.node for member in self.fleet.members).is_autoscaled(constraints)
