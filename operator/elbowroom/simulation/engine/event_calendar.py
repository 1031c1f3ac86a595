"""Calls what is due, in order."""

import math
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from typing import Any, TypeVar

T = TypeVar("T")


class EventCalendar:
    def __init__(self, now: float) -> None:
        self.now = now
        self._due: list[tuple[float, int, Callable[[Any], None], Any]] = []
        self._order = count()
        self._is_stopped = False

    def at(self, moment: float, action: Callable[[T], None], argument: T) -> None:
        heappush(self._due, (moment, next(self._order), action, argument))

    def after(self, seconds: float, action: Callable[[T], None], argument: T) -> None:
        self.at(self.now + seconds, action, argument)

    def stop(self) -> None:
        self._is_stopped = True

    def run(self) -> None:
        due = self._due
        while due and not self._is_stopped:
            moment, _, action, argument = heappop(due)
            if moment > self.now:
                self.now = moment
            action(argument)


class PeriodicEvent:
    """A periodic action that takes place only when it has been asked for."""

    def __init__(self, clock: EventCalendar, period: float, action: Callable[[], None]) -> None:
        self._clock = clock
        self._period = period
        self._action = action
        self._is_asked = False

    def ask(self) -> None:
        if not self._is_asked:
            self._is_asked = True
            self._clock.at((math.floor(self._clock.now / self._period) + 1) * self._period, self._fire, None)

    def _fire(self, _: None) -> None:
        self._is_asked = False
        self._action()
