"""The density data set: one queue of mixed jobs under three set-ups, and the format of its recordings."""

from enum import StrEnum
from pathlib import Path
from random import Random
from typing import Literal

from msgspec import Struct

from benchmarks.recording import ALL_RECORDS, read_records

RECORDS = ALL_RECORDS / "density"
REPEATS = 3
TASKS = 120  # Of about a second each.
RESERVE = "250m"
_ROWS_PER_CPU_SECOND = 16_500


class Setup(StrEnum):
    FULL = "full"  # Requests equal cores, and Elbowroom only observes.
    HALVED = "halved"
    ELBOWROOM = "elbowroom"  # Requests equal cores in the spec, and Elbowroom right-sizes them.


class JobKind(Struct, frozen=True):
    name: str
    cpu_use: float  # Of its executor's core.
    is_spark_3: bool

    @property
    def rows(self) -> int:
        return round(self.cpu_use * _ROWS_PER_CPU_SECOND)

    @property
    def wait_milliseconds(self) -> int:
        return round(1000 * (1 - self.cpu_use))


# In twelve public logs of batch jobs, tasks' CPU time is 1, 3, 4, 6, 6, 21, 45, 46, 53, 55, 56 and 72% of the
# executors' core time. These are the medians of each quarter.
KINDS = (
    JobKind("idle", 0.03, False),
    JobKind("waiting", 0.06, True),
    JobKind("mixed", 0.46, False),
    JobKind("busy", 0.56, True),
)


class Job(Struct, kw_only=True):
    kind: JobKind
    state: str  # The SparkApplication's final state.
    result: str  # The line that its driver printed.
    cpu_request: float  # Its executor's lowest.
    scheduled: float
    ended: float  # When its last task ended.
    task_seconds: float
    cpu_seconds: float
    resizes: int
    moves: int

    @property
    def seconds(self) -> float:
        """How long it ran, from when its executor was scheduled."""
        return self.ended - self.scheduled


class Trial(Struct, kw_only=True):
    setup: Setup
    released: float  # When the node was opened to the queue.
    jobs: list[Job]
    stolen: float  # CPU steal, as a fraction of the time of the core that lost the most.

    @property
    def jobs_per_hour(self) -> float:
        return 3600 * len(self.jobs) / (max(job.ended for job in self.jobs) - self.released)


class Recording(Struct, kw_only=True):
    version: Literal[1] = 1
    repeat: int
    trials: list[Trial]  # In the order in which they ran.

    def trial(self, setup: Setup) -> Trial:
        return next(trial for trial in self.trials if trial.setup is setup)


def queue(repeat: int) -> list[JobKind]:
    """Two jobs of each kind, in an order that all set-ups of one repeat share."""
    return Random(repeat).sample(KINDS * 2, 2 * len(KINDS))


def setups(repeat: int) -> list[Setup]:
    """Each set-up takes each place in the order once."""
    order = list(Setup)
    return order[repeat - 1 :] + order[: repeat - 1]


def load_recordings(folder: Path = RECORDS) -> list[Recording]:
    return read_records(folder, Recording)
