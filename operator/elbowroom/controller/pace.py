"""How seldom calm things are looked at, so that the work of a poll stays bounded however large the cluster is.

Whatever shows signs of trouble is looked at in every poll.
"""

from msgspec import Struct

from elbowroom.kube.driver import KEPT_TASKS

# In one poll.
_DRIVERS = 100
_WAITING_ATTEMPTS = 200
_SUMMARIES = 500
_COUNTERS = 60

_KEPT_TASKS_IN_ALL = 100_000
_FEWEST_KEPT_TASKS = 200


class Pace(Struct):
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
        return min(max(_KEPT_TASKS_IN_ALL // max(self.running, 1), _FEWEST_KEPT_TASKS), KEPT_TASKS)
