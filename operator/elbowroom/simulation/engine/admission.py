"""Admits, holds or denies each arriving application by the policy's rules, as the webhook and the controller do."""

from collections import Counter
from collections.abc import Callable
from itertools import accumulate

import numpy as np
from msgspec.structs import replace

from elbowroom.api.applications.application import Suspension
from elbowroom.api.diagnosis import RuntimePrediction
from elbowroom.api.policy import AdmissionAction, Mode
from elbowroom.scheduling.admission.decision import Assessment, decide_admission, match_rules, should_stay_held
from elbowroom.scheduling.admission.hold_queue import HeldApplication, due_for_release, held_application, release_order
from elbowroom.scheduling.admission.risk import risk_on_nodes
from elbowroom.scheduling.placement.snapshot import MAX_ARRIVALS, Workload
from elbowroom.simulation.engine.cluster import SimulatedCluster, SimulatedNode, pool_label
from elbowroom.simulation.engine.driver import SimulatedDriver
from elbowroom.simulation.engine.event_calendar import EventCalendar, PeriodicEvent
from elbowroom.simulation.engine.remediation import POLL_SECONDS
from elbowroom.simulation.engine.scheduler import PodPlacer
from elbowroom.simulation.options import QueueDiscipline

_SPARE_NODES = 4


def _tenant(attempt: SimulatedDriver) -> Workload:
    """Under dynamic allocation, a run is rated for the most executors that it held at once, not for its ceiling."""
    tenant, stays = attempt.subject.tenant, attempt.script.stays
    if not attempt.script.trace.environment.resilience.is_dynamic:
        return tenant
    changes = sorted([(stay.added, 1) for stay in stays] + [(stay.left, -1) for stay in stays])
    peak = max(accumulate(change for _, change in changes))
    return replace(tenant, sizing=replace(tenant.sizing, executors=max(peak, 1)))


class SimulatedAdmission:
    def __init__(self, clock: EventCalendar, pods: PodPlacer, admit: Callable[[SimulatedDriver], None]) -> None:
        self._clock = clock
        self._pods = pods
        self._admit = admit
        self._held: dict[
            int, tuple[HeldApplication, SimulatedDriver]
        ] = {}  # By the identity of its place in the queue.
        self._admitted: list[SimulatedDriver] = []
        self._releases: dict[str, float] = {}
        self._reviews = PeriodicEvent(clock, POLL_SECONDS, self._review)

    def arrive(self, attempt: SimulatedDriver) -> None:
        application, spec = attempt.subject.application, attempt.subject.policy.spec
        if not (spec.admission.rules and spec.mode is Mode.ENFORCE):  # Else it would only be warned of.
            self._let_in(attempt)
            return
        outlook, obstacle = self._outlook(attempt), application.suspension.hold_blocker
        objection = match_rules(application, outlook, spec)
        verdict = decide_admission(
            application, outlook, spec, objection, hold_blocker=obstacle, expected_wait=None, now=self._clock.now
        )
        if verdict.action is AdmissionAction.DENY:
            attempt.fate.is_denied = True
            attempt.on_end(attempt)
        elif verdict.held_until is None:
            self._let_in(attempt)
        else:
            held = replace(application, suspension=Suspension(is_suspended=True, held_until=verdict.held_until))
            place = held_application(held, spec.admission)
            self._held[id(place)] = place, attempt
            self._reviews.ask()

    def _review(self) -> None:
        now, queue = self._clock.now, [place for place, _ in self._held.values()]
        due = due_for_release(queue, max(self._releases.values(), default=0), now)
        outlooks: dict[object, bool] = {}  # Runs that are alike get the same answer.
        for place in [] if due else release_order(queue, self._releases, now):
            attempt = self._held[id(place)][1]
            subject, seen = attempt.subject, attempt.script.trace.environment
            alike = (
                _tenant(attempt).sizing,
                seen.pool,
                seen.deadline_seconds,
                subject.tenant.profile,
                subject.estimate,
                id(subject.policy),
            )
            if alike not in outlooks:
                outlooks[alike] = should_stay_held(place.application, self._outlook(attempt), subject.policy.spec)
            if not outlooks[alike]:
                due = [place]
                break
        for place in due:
            self._releases[place.application.namespace] = now
            self._let_in(self._held.pop(id(place))[1])
        if self._held:
            self._reviews.ask()

    def _let_in(self, attempt: SimulatedDriver) -> None:
        self._admitted.append(attempt)
        self._admit(attempt)

    def _outlook(self, attempt: SimulatedDriver) -> Assessment:
        self._admitted = [one for one in self._admitted if not one.fate.executors and one.fate.ended is None]
        subject, arriving = attempt.subject, [_tenant(one) for one in self._admitted[:MAX_ARRIVALS]]
        tenant = _tenant(attempt)
        members = self._likely_nodes(tenant, attempt.script.trace.environment.pool, arriving)
        seconds = subject.estimate.seconds if subject.estimate else None
        loads = {one.name: one.published() for one in members}
        risk = risk_on_nodes(tenant, [one.node for one in members], loads, arriving, seconds)
        return Assessment(prediction=RuntimePrediction(message="", estimate=subject.estimate), risk=risk)

    def _likely_nodes(self, tenant: Workload, pool: str, arriving: list[Workload]) -> list[SimulatedNode]:
        """The least requested, calm or not, as many as these applications could take. No other changes the rating."""
        fleet, sizing = self._pods.fleet, tenant.sizing
        most = sum(one.sizing.executors for one in (tenant, *arriving)) + _SPARE_NODES
        free = fleet.free_cpu / fleet.cpu + fleet.free_memory / fleet.memory
        order = np.argsort(-free - 2 * fleet.with_room(pool, sizing.cpu_request, sizing.memory_request), kind="stable")
        order = order[(fleet.having(pool_label(pool)) & fleet.is_present)[order]]
        is_short = np.zeros(len(fleet.members), bool)
        for need in tenant.profile.needs:
            is_short |= fleet.having(need.pressure_label)
        short, calm = order[is_short[order]], order[~is_short[order]]
        return [fleet.members[place] for place in sorted({*order[:most], *calm[:most], *short[:_SPARE_NODES]})]


# MERGED: The rivals in admission: queues that start an application only when the cluster has room for it.


class AdmissionQueue:
    def __init__(self, clock: EventCalendar, fleet: SimulatedCluster, order: QueueDiscipline) -> None:
        self._fleet = fleet
        self._order = order
        self._waiting: list[SimulatedDriver] = []
        self._started: list[SimulatedDriver] = []
        self._turns = PeriodicEvent(clock, 1, self._start_some)
        fleet.on_room.append(lambda: self._turns.ask() if self._waiting else None)

    def join(self, attempt: SimulatedDriver) -> None:
        self._waiting.append(attempt)
        self._start_some()

    def _start_some(self) -> None:
        """Nobody overtakes the one whose turn it is, or large applications would starve."""
        self._started = [one for one in self._started if one.fate.ended is None]
        while self._waiting and (self._has_room(head := self._head()) or not self._started):
            self._waiting.remove(head)
            self._started.append(head)
            head.submit()

    def _head(self) -> SimulatedDriver:
        if self._order is QueueDiscipline.SHORTEST_FIRST:
            return min(self._waiting, key=lambda one: one.subject.estimate.seconds if one.subject.estimate else np.inf)
        if self._order is QueueDiscipline.FAIR:
            cores: Counter[str] = Counter()
            for one in self._started:
                cores[one.script.trace.namespace] += _first_executors(one) * one.subject.tenant.sizing.cores
            return min(self._waiting, key=lambda one: cores[one.script.trace.namespace])
        return self._waiting[0]

    def _has_room(self, attempt: SimulatedDriver) -> bool:
        """Beside its driver, and the executors that others have been promised."""
        fleet, seen = self._fleet, attempt.script.trace.environment
        size = np.maximum([seen.sizing.cpu_request, seen.sizing.memory_request], 0.001)
        taken = np.array([seen.driver.cpu_request, seen.driver.memory_request]) + _first_executors(attempt) * size
        for other in self._started:
            if other.script.trace.environment.pool == seen.pool:
                sizing, missing = other.subject.tenant.sizing, max(_first_executors(other) - other.fate.executors, 0)
                taken += missing * np.array([sizing.cpu_request, sizing.memory_request])
        usable = fleet.having(pool_label(seen.pool)) & fleet.is_present
        slots = np.floor(np.minimum(fleet.free_cpu / size[0], fleet.free_memory / size[1]).clip(0) + 1e-6)[usable].sum()
        return bool(slots >= (taken / size).max() - 1e-6)


def _first_executors(attempt: SimulatedDriver) -> int:
    return sum(not seat.opens.tasks for seat in attempt.script.seats)
