"""How often the controller polls drivers and kubelets."""

import asyncio
import time

from msgspec import Struct

from elbowroom.kube.driver import MAX_TASKS
from elbowroom.kube.retry import Backoff

# The most that are read in one poll interval, apart from those that need attention.
_DRIVERS_PER_POLL = 250
_STARTING_ATTEMPTS_PER_POLL = 200
SUMMARIES_PER_POLL = 1250
_CADVISOR_READS_PER_POLL = 60

_MAX_TOTAL_TASKS = 75_000  # Kept in memory, across all drivers. A slowdown keeps the tasks around its onset as well.
_MIN_TASKS_PER_DRIVER = 150

_MAX_LOADS = 8  # After a restart, every attempt loads its diagnosis and its profile at once.
_TURNS_AT_ONCE = 4  # A turn takes two steps of the event loop, and 50 routine polls may be due each second.
_MAX_DETECTIONS = 16  # The other attempts wait with their evidence still packed.
_MAX_LAG_SECONDS = 0.04  # A poll takes some 30 steps of the event loop, so at this lag it seems to take over a second.

GRACE_POLLS = 12  # A driver's UI is not up when its pod starts, and is gone before its pod ends.
MAX_PAUSE_POLLS = 12
SLOW_RESPONSE_SECONDS = 2.0
_PAUSE_PER_RESPONSE_SECOND = 4  # Keeps a slow driver busy with Elbowroom for at most a fifth of the time.


class PollBudget(Struct):
    """Bounds the work of one poll interval, by reading healthy attempts and nodes less often on a large cluster."""

    running: int = 0
    attempts: int = 0  # Running or not.

    def polls_per_attempt(self, *, is_running: bool) -> float:
        return max(self.running / _DRIVERS_PER_POLL if is_running else self.attempts / _STARTING_ATTEMPTS_PER_POLL, 1)

    def polls_per_cadvisor_read(self, nodes: int) -> float:
        return nodes / _CADVISOR_READS_PER_POLL

    @property
    def tasks_per_driver(self) -> int:
        return min(max(_MAX_TOTAL_TASKS // max(self.running, 1), _MIN_TASKS_PER_DRIVER), MAX_TASKS)


class PollQueue:
    """Starts routine polls in order, and no faster than the controller gets through them.

    A controller that is short of CPU then reads healthy drivers less often. If it began every poll that is due, each
    step of the event loop would take seconds, and watches and node statistics would expire.
    """

    def __init__(self) -> None:
        self.load_limiter = asyncio.Semaphore(_MAX_LOADS)
        self.reload_limiter = asyncio.Semaphore(_MAX_LOADS)  # After an error. A hung API server must not stop polls.
        self.detector_limiter = asyncio.Semaphore(_MAX_DETECTIONS)
        self._front = asyncio.Semaphore(_TURNS_AT_ONCE)
        self._lag = 0.0  # A moving average of how long one step of the event loop takes.

    @property
    def is_lagging(self) -> bool:
        return self._lag > _MAX_LAG_SECONDS

    async def wait_for_turn(self) -> None:
        """Waits behind earlier routine polls, and behind the attempts that await a load or the detector."""
        async with self._front, self.load_limiter, self.detector_limiter:
            began = time.monotonic()
            await asyncio.sleep(0)
            self._lag += (time.monotonic() - began - self._lag) / 10


class DriverThrottle:
    """Polls a slow or failing driver less often, because it may be overloaded."""

    def __init__(self, poll_seconds: float) -> None:
        self.next_call = 0.0
        self.is_slow = False
        self.is_failing = False  # For longer than a driver takes to start or stop.
        self._grace_seconds = GRACE_POLLS * poll_seconds
        self._backoff = Backoff(initial=poll_seconds, maximum=MAX_PAUSE_POLLS * poll_seconds)
        self._first_failure: float | None = None
        self._seconds = self._last_seconds = 0.0

    def record(self, started: float, ended: float, *, failed: bool, is_timed: bool = True) -> None:
        """A response is not timed while the controller lags, because the delay may be its own."""
        # A driver's first response is always slow, so it takes two in a row to count.
        if is_timed:
            self._seconds, self._last_seconds = min(ended - started, self._last_seconds), ended - started
        self._first_failure = (self._first_failure or started) if failed else None
        self.is_slow = self._seconds > SLOW_RESPONSE_SECONDS
        self.is_failing = ended - (self._first_failure or ended) >= self._grace_seconds
        pause = min(_PAUSE_PER_RESPONSE_SECOND * self._seconds, self._backoff.maximum) if self.is_slow else 0
        if self.is_failing:
            pause = max(pause, self._backoff.next_delay())
        else:
            self._backoff.reset()
        self.next_call = ended + pause
