"""The recordings: each run's tasks, where its executors ran, its nodes' load, and what was done to it and when."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from benchmarks.placement.plan import Arm, Scene
from benchmarks.storage import ALL_RECORDS, read_records
from elbowroom.scheduling.placement.pressure import NodeReading
from elbowroom.spark.run import Run

RECORDS = ALL_RECORDS / "placement"


class Job(Struct, kw_only=True):
    uid: str = ""  # The SparkApplication's, from which random placements are drawn.
    tasks: int
    applied: float
    state: str  # The SparkApplication's last.
    result: str  # The line that its driver printed.
    nodes: dict[str, str]  # By executor.
    diagnosis: dict[str, Any]  # The SparkDiagnosis's status.
    run: Run

    @property
    def seconds(self) -> float:
        return self.run.ended - self.applied

    @property
    def start_up(self) -> float:
        """Seconds from `apply` to its first task."""
        return min(task.launched for task in self.run.tasks) - self.applied


class Arrival(Struct):
    pod: str
    node: str
    time: float


class Trial(Struct, kw_only=True):
    scene: Scene
    arm: Arm
    jobs: list[Job]
    neighbours: list[Arrival]
    readings: dict[str, list[NodeReading]]  # By node.
    baseline_evictions: list[float]  # In other arms, when it would have.
    stolen: float  # The share of the busiest core's time that the hypervisor gave to other machines.

    @property
    def seconds(self) -> float:
        return sum(job.seconds for job in self.jobs)


class Recording(Struct, kw_only=True):
    version: Literal[1] = 1
    name: str
    repeat: int
    trials: list[Trial]  # In the order in which they ran.


def load_all(folder: Path = RECORDS) -> list[Recording]:
    return read_records(folder, Recording)
