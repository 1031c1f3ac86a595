"""How soon to call a driver again. One that is slow or broken is left alone more, since it may be overloaded."""

PATIENCE_POLLS = 12  # A driver's UI is not up when its pod starts, and is gone before its pod ends.
LONGEST_PAUSE_POLLS = 12
SLOW_SECONDS = 2.0
_REST_FOR_EACH_SECOND = 4


class Pacing:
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
        overdue = ended - (self._first_failure or ended) - PATIENCE_POLLS * self._poll_seconds
        self.is_slow, self.is_failing = seconds > SLOW_SECONDS, overdue >= 0
        pause = max(overdue, _REST_FOR_EACH_SECOND * seconds if self.is_slow else 0)
        self.next_call = ended + min(pause, LONGEST_PAUSE_POLLS * self._poll_seconds)
