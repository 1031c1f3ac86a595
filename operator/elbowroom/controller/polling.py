"""How seldom calm things are looked at, so that the work of a poll stays bounded however large the cluster is.

Whatever shows signs of trouble is looked at in every poll.
"""

from msgspec import Struct

from elbowroom.kube.driver import MAX_TASKS

# In one poll.
_DRIVERS = 100
_WAITING_ATTEMPTS = 200
_SUMMARIES = 500
_COUNTERS = 60

_KEPT_TASKS_IN_ALL = 100_000
_FEWEST_KEPT_TASKS = 200


class PollBudget(Struct):
    """The methods give a number of polls."""

    running: int = 0  # Attempts, like the next.
    followed: int = 0

    def for_attempt(self, *, is_running: bool) -> float:
        return max(self.running / _DRIVERS if is_running else self.followed / _WAITING_ATTEMPTS, 1)

    def for_summaries(self, nodes: int) -> float:
        return max(nodes / _SUMMARIES, 1)

    def for_counters(self, nodes: int) -> float:
        return nodes / _COUNTERS

    @property
    def kept_tasks(self) -> int:
        """Of each driver."""
        return min(max(_KEPT_TASKS_IN_ALL // max(self.running, 1), _FEWEST_KEPT_TASKS), MAX_TASKS)


# MERGED: How soon to call a driver again. One that is slow or broken is left alone more, since it may be overloaded.

GRACE_POLLS = 12  # A driver's UI is not up when its pod starts, and is gone before its pod ends.
MAX_PAUSE_POLLS = 12
SLOW_SECONDS = 2.0
_REST_FOR_EACH_SECOND = 4


class DriverThrottle:
    def __init__(self, poll_seconds: float) -> None:
        self.next_call = 0.0
        self.is_slow = False
        self.is_failing = False  # For longer than a driver takes to start or end.
        self._poll_seconds = poll_seconds
        self._first_failure: float | None = None
        self._last_seconds = 0.0

    def note(self, began: float, ended: float, *, failed: bool) -> None:
        # A driver's first answer is always slow, so it takes two in a row.
        seconds, self._last_seconds = min(ended - began, self._last_seconds), ended - began
        self._first_failure = (self._first_failure or began) if failed else None
        overdue = ended - (self._first_failure or ended) - GRACE_POLLS * self._poll_seconds
        self.is_slow, self.is_failing = seconds > SLOW_SECONDS, overdue >= 0
        pause = max(overdue, _REST_FOR_EACH_SECOND * seconds if self.is_slow else 0)
        self.next_call = ended + min(pause, MAX_PAUSE_POLLS * self._poll_seconds)
