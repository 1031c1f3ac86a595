"""The per-stage cost model of one run, from which the tuner estimates the runtime under other configurations."""

from enum import StrEnum

from pydantic import Field

from elbowroom.api.conf.parameters import StoredConfiguration
from elbowroom.api.meta import Schema

MAX_MODELED_STAGES = 6
MAX_MODELED_JOINS = 3
CORE_FACTORS = (0.125, 0.25, 0.5, 1, 2, 4)


class TaskCountSource(StrEnum):
    """What determines a stage's number of tasks."""

    FILES = "Files"
    SHUFFLE = "Shuffle"
    COALESCED = "Coalesced"
    CODE = "Code"


class StageCost(Schema):
    """The cost of one stage, which also represents smaller stages like it."""

    feed: TaskCountSource
    """What determines the stage's number of tasks."""
    seconds: float = Field(ge=0)
    """Seconds of the runtime that the stage accounts for."""
    tasks: int = Field(ge=1)
    """Number of tasks."""
    work: float = Field(gt=0)
    """Total seconds that the tasks spent on their data."""
    start: float = Field(default=0, ge=0)
    """Seconds that each task takes regardless of its size."""
    cold: float = Field(default=0, ge=0)
    """Additional seconds that the first task on each core takes."""
    skew: float = Field(default=0, ge=0)
    """Seconds by which the longest task exceeded the mean."""
    company: float = Field(default=1, ge=0)
    """Ratio of the duration of all tasks that ran during the stage to that of its own tasks."""
    read: float = Field(default=0, ge=0)
    """Size of the stage's input files or shuffle, in MiB."""
    files: int = Field(default=1, ge=1)
    """Number of input files."""
    pieces: int | None = Field(default=None, ge=1)
    """Maximum number of tasks that the files' format can be split into."""
    held: float = Field(default=0, ge=0)
    """Total execution memory that the tasks needed, in MiB."""
    spill: float = Field(default=0, ge=0, lt=1)
    """Fraction of the work that went to spilling."""
    gc: float = Field(default=0, ge=0, lt=1)
    """Fraction of the work that went to garbage collection."""
    blocks: float = Field(default=0, ge=0, lt=1)
    """Fraction of the work that is due to the number of shuffle blocks."""


class JoinCost(Schema):
    """A join that Spark would plan differently under another broadcast threshold."""

    size: float = Field(ge=0)
    """Size of the smaller side as the planner estimates it, in MiB."""
    memory: float = Field(ge=0)
    """Size of that side in memory, in MiB."""
    change: float
    """Seconds that the other plan would add to the runtime."""


class CostModel(Schema):
    """The costs of one run's main stages and joins."""

    setting: StoredConfiguration
    """Configuration that the run had. Sizes are in MiB."""
    seconds: float = Field(gt=0)
    """Runtime in seconds, from application start to end."""
    slots: int = Field(ge=1)
    """Peak number of task slots."""
    is_rationed: bool = False
    """Whether the run never got all the executors that it requested."""
    caches: bool = False
    """Whether the run caches data, so that with fewer executors each holds more."""
    has_workers: bool = True
    """Whether the executors run Python or R worker processes."""
    stages: list[StageCost] = Field(max_length=MAX_MODELED_STAGES)
    """The longest stages."""
    joins: list[JoinCost] = Field(default_factory=list, max_length=MAX_MODELED_JOINS)
    """The joins whose plan affects the runtime most."""
    by_cores: list[float] = Field(min_length=len(CORE_FACTORS), max_length=len(CORE_FACTORS))
    """Logarithm of the runtime's change with 1/8, 1/4, 1/2, 1, 2 and 4 times the cores, from the runtime model."""
    growth: float
    """Exponent with which the runtime grows with the input, from the runtime model."""
