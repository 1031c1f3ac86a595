"""The event calendar, which holds the simulated time and runs pending events in order."""

import math
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from typing import Any, TypeVar

T = TypeVar("T")


class EventCalendar:
    """A priority queue of events. Events with equal times run in the order in which they were scheduled."""

    def __init__(self, now: float) -> None:
        self.now = now
        self._events: list[tuple[float, int, Callable[[Any], None], Any]] = []
        self._sequence = count()
        self._is_stopped = False

    def at(self, time: float, action: Callable[[T], None], argument: T) -> None:
        heappush(self._events, (time, next(self._sequence), action, argument))

    def after(self, seconds: float, action: Callable[[T], None], argument: T) -> None:
        self.at(self.now + seconds, action, argument)

    def stop(self) -> None:
        self._is_stopped = True

    def run(self) -> None:
        events = self._events
        while events and not self._is_stopped:
            time, _, action, argument = heappop(events)
            if time > self.now:
                self.now = time
            action(argument)


class PeriodicEvent:
    """An action that runs at the next multiple of its period, but only on request, so that idle time costs nothing."""

    def __init__(self, calendar: EventCalendar, period: float, action: Callable[[], None]) -> None:
        self._calendar = calendar
        self._period = period
        self._action = action
        self._is_scheduled = False

    def schedule(self) -> None:
        if not self._is_scheduled:
            self._is_scheduled = True
            self._calendar.at((math.floor(self._calendar.now / self._period) + 1) * self._period, self._fire, None)

    def _fire(self, _: None) -> None:
        self._is_scheduled = False
        self._action()
