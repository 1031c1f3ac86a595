"""How often the controller polls drivers and kubelets."""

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


class DriverThrottle:
    """Polls a slow or failing driver less often, because it may be overloaded."""

    def __init__(self, poll_seconds: float) -> None:
        self.next_call = 0.0
        self.is_slow = False
        self.is_failing = False  # For longer than a driver takes to start or stop.
        self._grace_seconds = GRACE_POLLS * poll_seconds
        self._backoff = Backoff(initial=poll_seconds, maximum=MAX_PAUSE_POLLS * poll_seconds)
        self._first_failure: float | None = None
        self._last_seconds = 0.0

    def record(self, started: float, ended: float, *, failed: bool) -> None:
        # A driver's first response is always slow, so it takes two in a row to count.
        seconds, self._last_seconds = min(ended - started, self._last_seconds), ended - started
        self._first_failure = (self._first_failure or started) if failed else None
        self.is_slow = seconds > SLOW_RESPONSE_SECONDS
        self.is_failing = ended - (self._first_failure or ended) >= self._grace_seconds
        pause = min(_PAUSE_PER_RESPONSE_SECOND * seconds, self._backoff.maximum) if self.is_slow else 0
        if self.is_failing:
            pause = max(pause, self._backoff.next_delay())
        else:
            self._backoff.reset()
        self.next_call = ended + pause
