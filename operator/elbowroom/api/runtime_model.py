from collections.abc import Sized
from enum import IntEnum, StrEnum
from typing import Self

from pydantic import Field, model_validator

from elbowroom.api.meta import Schema


class CostTerm(IntEnum):
    """The terms that a step's time is the sum of."""

    FIXED = 0  # Start-up, planning and the first wave's warm-up.
    PER_WAVE = 1  # Scheduling and starting tasks.
    PER_SLOT = 2  # Broadcasts and connections, which grow with the cluster.
    DATA = 3  # The work on the data, shared among the slots.
    TAIL = 4  # The wait for the slowest of many tasks.
    SERIAL = 5  # Work on the data that more cores do not speed up: a shared disk, network or driver.
    OVERFLOW = 6  # The extra work on the data that does not fit in memory.


_CHOLESKY_ENTRIES = len(CostTerm) * (len(CostTerm) + 1) // 2


class TaskCountRule(Schema):
    """A step has as many tasks as the largest of three rules gives."""

    least: float = 1
    """The count that it never goes below."""
    base: float = 0
    """Tasks that come on top of those that follow the input."""
    per_size: float = 0
    """Tasks for an input of the usual size."""
    per_slot: float = 0
    """Tasks for each slot."""
    most: float | None = None
    """The count that it never exceeds."""


class StepShape(Schema):
    """How a step's work is laid out on the slots."""

    tasks: TaskCountRule
    """Its task count."""
    growth: float = 1
    """Its data grows as the input size to this power."""
    spread: float = 0
    """The spread of its task times, as a share of their median."""
    skew: float = 1
    """Its longest task over the mean."""
    memory_limit: float | None = None
    """The data that fits in memory, for each slot if the step reads the cache and else for each task."""
    cached: bool = False
    """Whether it reads the cache."""


class ScalingCurve(Schema):
    """One step's fitted time."""

    shape: StepShape
    """How its work is laid out."""
    costs: list[float] = Field(min_length=len(CostTerm), max_length=len(CostTerm))
    """Seconds for each term: fixed, per wave, per slot, data, tail, serial and overflow."""
    doubt: list[float] = Field(min_length=_CHOLESKY_ENTRIES, max_length=_CHOLESKY_ENTRIES)
    """The lower triangle, row by row, of the Cholesky factor of the covariance of the costs' logarithms."""


class NoiseModel(Schema):
    """How much runs differ from the curves. Each is a standard deviation of the runtime's logarithm."""

    noise: float
    """Between like runs."""
    unseen_noise: float = 0
    """What a job of few runs may yet prove to have on top of that. It only widens the interval."""
    drift: float
    """Gained with each doubling of the input, the cores or the input per core."""
    aging: float
    """Gained with each run that passes."""


class RuntimeEstimate(Schema):
    """How long one run takes, from application start to end."""

    seconds: float
    """The median."""
    low: float
    """The lower end of a 90% interval, in seconds."""
    high: float
    """The upper end of a 90% interval, in seconds."""


class SizeUnit(StrEnum):
    """What a model's sizes count."""

    DECLARED = "Declared"
    BYTES = "Bytes"
    RECORDS = "Records"
    TASK_SECONDS = "TaskSeconds"


class AllocationLimit(StrEnum):
    """What kept a run under dynamic allocation from holding more executors."""

    MAX_EXECUTORS = "MaxExecutors"
    CLUSTER = "Cluster"  # Tasks waited, and still no more executors came.
    TASKS = "Tasks"  # It had no use for more, or not for long.


class StepModel(Schema):
    """One step of the job, or the time outside its stages."""

    curve: ScalingCurve
    """Its time for any input and cores."""
    ratios: list[float]
    """Its real time over the curve's, in each run. They count its repeats too."""


class RuntimeModel(Schema):
    """All that is needed to estimate a run. Its lists have an entry for each clean run, oldest first."""

    runs: int
    """The clean runs behind it."""
    size_unit: SizeUnit
    """The user's own unit once any run has stated a size, and until then what the logs offer."""
    usual_size: float
    """The input size that the trend of recent runs points to. It is assumed when a run states none."""
    size_doubt: float
    """The standard deviation of the logarithm of that size."""
    growth_doubt: float
    """The standard deviation of the power by which work grows with input, while only one size has been seen."""
    task_cores: int
    """Cores that one task takes."""
    shifted_at: float | None = None
    """When the runtime last changed for good, in seconds since the epoch. Earlier runs are not used."""
    sizes: list[float]
    """Each run's input, as a multiple of the usual size."""
    slots: list[int]
    """How many tasks each run could run at once."""
    trust: list[float]
    """Each run's weight: 1, or less for an outlier."""
    scatter: NoiseModel
    """How much runs differ from the curves."""
    slow_tail: float
    """The factor by which one run in ten has overrun."""
    steps: list[StepModel]
    """The parts whose sum is the runtime."""
    allocation_limit: AllocationLimit | None = None
    """What limited the latest run's executors, if it used dynamic allocation."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        """A model is read back from a resource that people can edit."""
        per_run: list[Sized] = [self.sizes, self.slots, self.trust, *(step.ratios for step in self.steps)]
        if not self.steps or not self.runs or any(len(values) != self.runs for values in per_run):
            raise ValueError("a model needs steps, and an entry for each of its runs in every list")
        if min(*self.sizes, *self.slots, *self.trust, self.usual_size, self.task_cores, self.scatter.noise) <= 0:
            raise ValueError("a model's sizes, cores, weights and noise must be above zero")
        return self
