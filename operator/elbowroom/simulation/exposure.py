"""The conditions that each recorded executor met, moment by moment, and so its work without them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Vector
from elbowroom.simulation.guesses import held_changes
from elbowroom.simulation.host import CALM, IDLE, Conditions, Host, Load, Use, use_of
from elbowroom.simulation.script import Places, Script
from elbowroom.simulation.seats import AT_ONCE_SECONDS
from elbowroom.simulation.timelines import Site

IDLE_SECONDS = 2.0  # A shorter pause between tasks frees nothing for a neighbour.


class _Visit(Struct, eq=False):
    script: Script
    executor: int
    own: Use = IDLE
    met: list[tuple[float, Conditions, float]] = []  # From when, and how much of that is a guess.
    had_room: bool = True  # On its node, when it was created, or from an autoscaler.


class Exposure(Struct, frozen=True):
    """Of one run. Its executors' lives are laid end to end on one axis, which is cut wherever conditions change."""

    cuts: Vector
    conditions: Places  # Between two cuts, as a row of the table that `exposures_of` gives.
    guessed: Vector  # From 0 to 1.
    shift: Vector  # By executor: from the run's seconds to the axis.
    had_room: list[bool]  # For each executor, and last for the driver.

    def total(self, rates: Vector, executors: Places, start: Vector, end: Vector) -> Vector:
        """The integral of a rate, which is given between cuts, over each of these stretches."""
        sums, shift = np.concatenate([[0], np.cumsum(np.diff(self.cuts) * rates)]), self.shift[executors]
        totals: Vector = np.interp(end + shift, self.cuts, sums) - np.interp(start + shift, self.cuts, sums)
        return totals

    def of_tasks(self, script: Script, rates: Vector) -> Vector:
        return self.total(rates, script.executor, script.start, script.end)


def exposures_of(scripts: Sequence[Script], sites: Sequence[Site]) -> tuple[list[Exposure], Vector]:
    """And a table of the distinct conditions."""
    visits = [[_Visit(script, executor) for executor in range(len(script.stays))] for script in scripts]
    by_node, drivers = defaultdict(list), defaultdict(list)
    for script, its in zip(scripts, visits, strict=True):
        drivers[script.trace.circumstances.driver_node].append(script)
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

    def __init__(self, site: Site, crowded_out: set[int]) -> None:
        """It adds to `crowded_out` the identity of each script whose driver found no room here."""
        self._crowded_out = crowded_out
        self._site = site
        self._host = Host(site.machine)
        self._present: list[_Visit] = []

    def run(self, visits: Sequence[_Visit], drivers: Sequence[Script]) -> None:
        events: list[tuple[float, Callable[[], None]]] = [
            (moment, partial(self._change, load)) for moment, load in held_changes(self._site)
        ]
        for script in drivers:
            origin, waited = script.origin, script.trace.circumstances.driver.waited
            events.append((origin + min(waited, AT_ONCE_SECONDS), partial(self._driver_created, script)))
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
                    self._host.load.is_guess or self._host.load.blur,
                )
                if not visit.met or visit.met[-1][1:] != met:
                    visit.met.append((moment - visit.script.origin, *met))

    def _life(self, visit: _Visit) -> Iterator[tuple[float, Callable[[], None]]]:
        script, stay, use = visit.script, visit.script.stays[visit.executor], use_of(visit.script.guest)
        own = script.executor == visit.executor
        starts = np.sort(np.append(script.start[own], stay.scheduled))
        ends = np.sort(np.append(script.end[own], stay.added))
        pauses = np.flatnonzero(starts[1:] - ends[:-1] > IDLE_SECONDS)
        yield stay.created, partial(self._created, visit)
        yield stay.scheduled, partial(self._executor, visit, 1)
        for start, end in zip(starts[[0, *pauses + 1]].tolist(), ends[[*pauses, -1]].tolist(), strict=True):
            yield start, partial(self._work, visit, use)
            yield end, partial(self._work, visit, IDLE)
        yield stay.left, partial(self._executor, visit, -1)

    def _change(self, load: Load) -> None:
        self._host.load = load

    def _driver_created(self, script: Script) -> None:
        driver = script.trace.circumstances.driver
        if not (self._site.machine.is_elastic or self._host.has_room(driver.cpu_request, driver.memory_request)):
            self._crowded_out.add(id(script))

    def _driver(self, script: Script, sign: int) -> None:
        driver = script.trace.circumstances.driver
        self._host.request(driver.cpu_request, driver.memory_request, sign)
        self._host.use(Use(driver.cpu, drivers=1), sign)

    def _created(self, visit: _Visit) -> None:
        guest = visit.script.guest
        visit.had_room = self._site.machine.is_elastic or self._host.has_room(guest.cpu_request, guest.memory_request)

    def _executor(self, visit: _Visit, sign: int) -> None:
        self._host.request(visit.script.guest.cpu_request, visit.script.guest.memory_request, sign)
        (self._present.append if sign > 0 else self._present.remove)(visit)

    def _work(self, visit: _Visit, use: Use) -> None:
        self._host.use(visit.own, -1)
        self._host.use(use, 1)
        visit.own = use


def _laid_out(script: Script, visits: Sequence[_Visit], rows: dict[Conditions, int], driver_had_room: bool) -> Exposure:
    """An executor whose node is not known is taken to have fared as the others did."""
    others = [visit.met[len(visit.met) // 2][1] for visit in visits if visit.met] or [CALM]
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
