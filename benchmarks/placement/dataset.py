"""What is recorded: batches of runs that are compared with each other, each batch in a seeded random order."""

from enum import StrEnum
from pathlib import Path
from random import Random
from typing import Any, Literal

from msgspec import Struct

from benchmarks.recording import ALL_RECORDS, read_records
from elbowroom.scheduling.placement.pressure import NodeReading
from elbowroom.spark.run import Run

REPEATS = 3


class Arm(StrEnum):
    UNDISTURBED = "undisturbed"  # No neighbour, and Elbowroom steers.
    DEFAULT = "default"  # Elbowroom only observes, here and in the next.
    EVICT_BUSIEST = "evict-busiest"
    ELBOWROOM = "elbowroom"
    BIN_PACKING = "bin-packing"  # This and the next two are for the simulator's benchmark.
    RANDOM = "random"
    HOLD = "hold"  # Elbowroom steers, and holds an application whose risk is High.


ARMS = (Arm.UNDISTURBED, Arm.DEFAULT, Arm.EVICT_BUSIEST, Arm.ELBOWROOM)


class Experiment(Struct, frozen=True, kw_only=True):
    name: str
    workload: str = "shuffle"  # A function of `job.py`.
    work: float  # Seconds of tasks when undisturbed.
    neighbour: str = ""  # "cpu", "network", "cpu everywhere", or "spark" for a second run of the same job.
    arrives: float | None = None  # After this much of the work. None is before the job.
    core_limit: str = ""
    core_request: str = "300m"
    executors: int = 1
    neighbour_seconds: int = 900
    service_request: str = "350m"  # Of the idle pod on the calm node, where the neighbour comes before the job.
    neighbour_node: str = ""  # For one that arrives mid-run. Empty is wherever the first executor is.


class Batch(Struct, frozen=True):
    name: str
    repeat: int
    trials: tuple[tuple[Experiment, Arm], ...]

    @property
    def file_stem(self) -> str:
        return f"{self.name}-{self.repeat}"


BEFORE = Experiment(name="before", work=45, neighbour="cpu")
MID_RUN = Experiment(name="mid-run", work=205, neighbour="cpu", arrives=15)
OTHERS = (
    Experiment(name="network", workload="remote", work=70, neighbour="network", arrives=12),
    Experiment(name="python", workload="python", work=80, neighbour="cpu", arrives=12),
    Experiment(name="two-jobs", work=100, neighbour="spark", arrives=1),
)
COMPARED = (BEFORE, MID_RUN, *OTHERS)
# All but the nearly finished one are long enough for a move to pay, were a neighbour the cause and a node calm.
NO_MOVE_NEEDED = (
    Experiment(name="skewed", workload="skewed", work=60),
    Experiment(name="self-throttled", work=45, core_limit="500m"),
    Experiment(name="nearly-finished", work=40, neighbour="cpu", arrives=26),
    Experiment(name="all-busy", work=60, neighbour="cpu everywhere", arrives=8),
)


def batches() -> list[Batch]:
    """The targets' batches come first."""
    compared = {scene.name: [(scene, arm) for arm in ARMS] for scene in COMPARED}
    trials = compared | {"quiet": [(scene, Arm.ELBOWROOM) for scene in NO_MOVE_NEEDED]}
    return [
        Batch(name, repeat, tuple(Random(f"{name} {repeat}").sample(trials[name], len(trials[name]))))
        for names in ((BEFORE.name, MID_RUN.name, "quiet"), [scene.name for scene in OTHERS])
        for repeat in range(1, REPEATS + 1)
        for name in names
    ]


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
    scene: Experiment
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


def load_recordings(folder: Path = RECORDS) -> list[Recording]:
    return read_records(folder, Recording)
