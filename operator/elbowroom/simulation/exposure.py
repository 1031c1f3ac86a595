"""The conditions that each recorded executor met, moment by moment, and so its work without them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Vector
from elbowroom.simulation.imputation import forward_filled_changes
from elbowroom.simulation.node_model import (
    IDLE,
    NO_CONTENTION,
    BackgroundLoad,
    Conditions,
    Consumption,
    NodeModel,
    consumption_of,
)
from elbowroom.simulation.replay_plan import IMMEDIATE_SCHEDULING_SECONDS, Indices, ReplayPlan
from elbowroom.simulation.timelines import NodeTimeline

MIN_IDLE_SECONDS = 2.0  # A shorter pause between tasks frees nothing for a neighbour.


class _Visit(Struct, eq=False):
    script: ReplayPlan
    executor: int
    own: Consumption = IDLE
    met: list[tuple[float, Conditions, float]] = []  # From when, and how much of that is a guess.
    had_room: bool = True  # On its node, when it was created, or from an autoscaler.


class Exposure(Struct, frozen=True):
    """Of one run. Its executors' lives are laid end to end on one axis, which is cut wherever conditions change."""

    cuts: Vector
    conditions: Indices  # Between two cuts, as a row of the table that `exposures_of` gives.
    guessed: Vector  # From 0 to 1.
    shift: Vector  # By executor: from the run's seconds to the axis.
    had_room: list[bool]  # For each executor, and last for the driver.

    def total(self, rates: Vector, executors: Indices, start: Vector, end: Vector) -> Vector:
        """The integral of a rate, which is given between cuts, over each of these stretches."""
        sums, shift = np.concatenate([[0], np.cumsum(np.diff(self.cuts) * rates)]), self.shift[executors]
        totals: Vector = np.interp(end + shift, self.cuts, sums) - np.interp(start + shift, self.cuts, sums)
        return totals

    def of_tasks(self, script: ReplayPlan, rates: Vector) -> Vector:
        return self.total(rates, script.executor, script.start, script.end)


def compute_exposures(scripts: Sequence[ReplayPlan], sites: Sequence[NodeTimeline]) -> tuple[list[Exposure], Vector]:
    """And a table of the distinct conditions."""
    visits = [[_Visit(script, executor) for executor in range(len(script.stays))] for script in scripts]
    by_node, drivers = defaultdict(list), defaultdict(list)
    for script, its in zip(scripts, visits, strict=True):
        drivers[script.trace.environment.driver_node].append(script)
        for visit in its:
            by_node[script.stays[visit.executor].node].append(visit)
    crowded_out: set[int] = set()
    for site in sites:
        if by_node[site.name] or drivers[site.name]:
            _Sweep(site, crowded_out).run(by_node[site.name], drivers[site.name])
    rows: dict[Conditions, int] = {}
    exposures = [
        _laid_out(script, its, rows, id(script) not in crowded_out) for script, its in zip(scripts, visits, strict=True)
    ]
    return exposures, np.array(list(rows))


class _Sweep:
    """Goes through one node's recorded time."""

    def __init__(self, site: NodeTimeline, crowded_out: set[int]) -> None:
        """It adds to `crowded_out` the identity of each script whose driver found no room here."""
        self._crowded_out = crowded_out
        self._site = site
        self._host = NodeModel(site.machine)
        self._present: list[_Visit] = []

    def run(self, visits: Sequence[_Visit], drivers: Sequence[ReplayPlan]) -> None:
        events: list[tuple[float, Callable[[], None]]] = [
            (moment, partial(self._change, load)) for moment, load in forward_filled_changes(self._site)
        ]
        for script in drivers:
            origin, waited = script.origin, script.trace.environment.driver.waited
            events.append((origin + min(waited, IMMEDIATE_SCHEDULING_SECONDS), partial(self._driver_created, script)))
            events.append((origin + waited, partial(self._driver, script, 1)))
            events.append((origin + script.trace.ended, partial(self._driver, script, -1)))
        for visit in visits:
            events += [(visit.script.origin + moment, event) for moment, event in self._life(visit)]
        events.sort(key=lambda event: event[0])
        for (moment, event), (following, _) in zip(events, [*events[1:], (np.inf, None)], strict=True):
            event()
            for visit in self._present if following > moment else ():
                met = (
                    self._host.conditions(visit.script.guest, visit.own),
                    self._host.load.is_guess or self._host.load.deviation,
                )
                if not visit.met or visit.met[-1][1:] != met:
                    visit.met.append((moment - visit.script.origin, *met))

    def _life(self, visit: _Visit) -> Iterator[tuple[float, Callable[[], None]]]:
        script, stay, use = visit.script, visit.script.stays[visit.executor], consumption_of(visit.script.guest)
        own = script.executor == visit.executor
        starts = np.sort(np.append(script.start[own], stay.scheduled))
        ends = np.sort(np.append(script.end[own], stay.added))
        pauses = np.flatnonzero(starts[1:] - ends[:-1] > MIN_IDLE_SECONDS)
        yield stay.created, partial(self._created, visit)
        yield stay.scheduled, partial(self._executor, visit, 1)
        for start, end in zip(starts[[0, *pauses + 1]].tolist(), ends[[*pauses, -1]].tolist(), strict=True):
            yield start, partial(self._work, visit, use)
            yield end, partial(self._work, visit, IDLE)
        yield stay.left, partial(self._executor, visit, -1)

    def _change(self, load: BackgroundLoad) -> None:
        self._host.load = load

    def _driver_created(self, script: ReplayPlan) -> None:
        driver = script.trace.environment.driver
        if not (self._site.machine.is_elastic or self._host.has_room(driver.cpu_request, driver.memory_request)):
            self._crowded_out.add(id(script))

    def _driver(self, script: ReplayPlan, sign: int) -> None:
        driver = script.trace.environment.driver
        self._host.request(driver.cpu_request, driver.memory_request, sign)
        self._host.use(Consumption(driver.cpu, drivers=1), sign)

    def _created(self, visit: _Visit) -> None:
        guest = visit.script.guest
        visit.had_room = self._site.machine.is_elastic or self._host.has_room(guest.cpu_request, guest.memory_request)

    def _executor(self, visit: _Visit, sign: int) -> None:
        self._host.request(visit.script.guest.cpu_request, visit.script.guest.memory_request, sign)
        (self._present.append if sign > 0 else self._present.remove)(visit)

    def _work(self, visit: _Visit, use: Consumption) -> None:
        self._host.use(visit.own, -1)
        self._host.use(use, 1)
        visit.own = use


def _laid_out(
    script: ReplayPlan, visits: Sequence[_Visit], rows: dict[Conditions, int], driver_had_room: bool
) -> Exposure:
    """An executor whose node is not known is taken to have fared as the others did."""
    others = [visit.met[len(visit.met) // 2][1] for visit in visits if visit.met] or [NO_CONTENTION]
    usual = tuple(np.mean(others, axis=0).round(2).tolist())
    cuts, conditions, guesses, shifts, axis = [], [], [], [], 0.0
    first, last = float(script.start.min()), float(script.end.max())
    for visit, stay in zip(visits, script.stays, strict=True):
        start, end = min(stay.scheduled, first), max(stay.left, last)
        for at, (moment, met, guessed) in enumerate(visit.met or [(start, usual, 1)]):
            cuts.append(axis + (moment - start if at else 0))
            conditions.append(rows.setdefault(met, len(rows)))
            guesses.append(guessed)
        shifts.append(axis - start)
        axis += end - start + 1
    had_room = [*(visit.had_room for visit in visits), driver_had_room]
    return Exposure(np.array([*cuts, axis]), np.array(conditions), np.array(guesses, float), np.array(shifts), had_room)


# MERGED: A run's own work in one draw: its recorded times, with the slowdown that each executor met taken out.

_LEAST_WARM_TASKS = 5
_LONGEST_WARM_UP = 15


class ServiceTimes(Struct, frozen=True, kw_only=True):
    """In seconds on an empty node."""

    tasks: Vector
    when_warm: Vector  # Without what an executor's first tasks paid for a cold JVM.
    starts: Vector  # By recorded executor, like the next.
    warm_ups: Vector  # For each slot.
    # Waits for a node that the traces do not explain, such as for an autoscaler. The driver's is last.
    delays: Vector
    luck: float  # A factor for its tasks on any node but the recorded one.


def service_times(script: ReplayPlan, exposure: Exposure, rates: Vector, luck: float) -> ServiceTimes:
    """`rates` has, for each of the world's conditions, the work that gets done in a second."""
    rates = rates[exposure.conditions]
    tasks, slots = exposure.of_tasks(script, rates), [one.slots for one in script.trace.executors]
    created, scheduled, added = np.array([(one.created, one.scheduled, one.added) for one in script.stays]).T
    extra, waits = (
        _paid_when_cold(script, tasks),
        np.append(scheduled - created, script.trace.environment.driver.waited),
    )
    return ServiceTimes(
        tasks=tasks,
        when_warm=tasks - extra,
        starts=exposure.total(rates, np.arange(len(added)), scheduled, added),
        warm_ups=np.bincount(script.executor, extra, len(slots)) / slots,
        delays=waits * (np.array(exposure.had_room) | (waits <= IMMEDIATE_SCHEDULING_SECONDS)),
        luck=luck,
    )


def _paid_when_cold(script: ReplayPlan, seconds: Vector) -> Vector:
    extra = np.zeros(len(seconds))
    for stage in np.unique(script.stage[script.is_cold]):
        own = slice(*np.searchsorted(script.stage, (stage, stage + 1)))
        is_cold = script.is_cold[own]
        if len(warm := seconds[own][~is_cold]) >= _LEAST_WARM_TASKS:
            extra[own] = np.clip(seconds[own] - np.median(warm), 0, _LONGEST_WARM_UP) * is_cold
    return extra
