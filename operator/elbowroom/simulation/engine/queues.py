"""The rivals in admission: queues that start an application only when the cluster has room for it."""

from collections import Counter

import numpy as np

from elbowroom.simulation.engine.attempt import Attempt
from elbowroom.simulation.engine.clock import Clock, Tick
from elbowroom.simulation.engine.fleet import Fleet, pool_label
from elbowroom.simulation.options import Queue


class Line:
    def __init__(self, clock: Clock, fleet: Fleet, order: Queue) -> None:
        self._fleet = fleet
        self._order = order
        self._waiting: list[Attempt] = []
        self._started: list[Attempt] = []
        self._turns = Tick(clock, 1, self._start_some)
        fleet.on_room.append(lambda: self._turns.ask() if self._waiting else None)

    def join(self, attempt: Attempt) -> None:
        self._waiting.append(attempt)
        self._start_some()

    def _start_some(self) -> None:
        """Nobody overtakes the one whose turn it is, or large applications would starve."""
        self._started = [one for one in self._started if one.fate.ended is None]
        while self._waiting and (self._has_room(head := self._head()) or not self._started):
            self._waiting.remove(head)
            self._started.append(head)
            head.submit()

    def _head(self) -> Attempt:
        if self._order is Queue.SHORTEST_FIRST:
            return min(self._waiting, key=lambda one: one.subject.estimate.seconds if one.subject.estimate else np.inf)
        if self._order is Queue.FAIR:
            cores: Counter[str] = Counter()
            for one in self._started:
                cores[one.script.trace.namespace] += _first_executors(one) * one.subject.tenant.sizing.cores
            return min(self._waiting, key=lambda one: cores[one.script.trace.namespace])
        return self._waiting[0]

    def _has_room(self, attempt: Attempt) -> bool:
        """Beside its driver, and the executors that others have been promised."""
        fleet, seen = self._fleet, attempt.script.trace.circumstances
        size = np.maximum([seen.sizing.cpu_request, seen.sizing.memory_request], 0.001)
        taken = np.array([seen.driver.cpu_request, seen.driver.memory_request]) + _first_executors(attempt) * size
        for other in self._started:
            if other.script.trace.circumstances.pool == seen.pool:
                sizing, missing = other.subject.tenant.sizing, max(_first_executors(other) - other.fate.executors, 0)
                taken += missing * np.array([sizing.cpu_request, sizing.memory_request])
        usable = fleet.having(pool_label(seen.pool)) & fleet.is_present
        slots = np.floor(np.minimum(fleet.free_cpu / size[0], fleet.free_memory / size[1]).clip(0) + 1e-6)[usable].sum()
        return bool(slots >= (taken / size).max() - 1e-6)


def _first_executors(attempt: Attempt) -> int:
    return sum(not seat.opens.tasks for seat in attempt.script.seats)
