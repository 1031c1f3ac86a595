from enum import StrEnum

from pydantic import Field

from elbowroom.api.conf.parameters import StoredConfiguration
from elbowroom.api.meta import Schema

MAX_MODELED_STAGES = 6
MAX_MODELED_JOINS = 3
CORE_FACTORS = (0.125, 0.25, 0.5, 1, 2, 4)


class TaskCountSource(StrEnum):
    """What sets a stage's number of tasks."""

    FILES = "Files"
    SHUFFLE = "Shuffle"
    COALESCED = "Coalesced"
    CODE = "Code"


class StageCost(Schema):
    """A stage, which also stands for lesser ones like it. Sizes are in MiB, and shares are of its work."""

    feed: TaskCountSource
    """What sets its number of tasks."""
    seconds: float = Field(ge=0)
    """Its part of the run's time."""
    tasks: int = Field(ge=1)
    """How many it had."""
    work: float = Field(gt=0)
    """Its tasks' seconds on their data."""
    start: float = Field(default=0, ge=0)
    """The seconds that each task takes whatever its size."""
    cold: float = Field(default=0, ge=0)
    """What the first task on each core takes on top."""
    skew: float = Field(default=0, ge=0)
    """The seconds by which its longest task exceeded the mean."""
    company: float = Field(default=1, ge=0)
    """The time of all tasks that ran during it, over that of its own."""
    read: float = Field(default=0, ge=0)
    """The size of its files, or of its shuffle."""
    files: int = Field(default=1, ge=1)
    """How many files."""
    pieces: int | None = Field(default=None, ge=1)
    """The most tasks that its files' format can keep busy."""
    held: float = Field(default=0, ge=0)
    """The execution memory that its tasks wanted, together."""
    spill: float = Field(default=0, ge=0, lt=1)
    """The share that went to spilling."""
    gc: float = Field(default=0, ge=0, lt=1)
    """The share that went to garbage collection."""
    blocks: float = Field(default=0, ge=0, lt=1)
    """The share that went to having so many shuffle blocks."""


class JoinCost(Schema):
    """A join that another threshold would plan the other way."""

    size: float = Field(ge=0)
    """Its smaller side as the planner sees it, in MiB."""
    memory: float = Field(ge=0)
    """That side in memory."""
    change: float
    """The seconds that the other plan would add."""


class CostModel(Schema):
    """One run in outline."""

    setting: StoredConfiguration
    """What it ran with."""
    seconds: float = Field(gt=0)
    """From application start to end."""
    slots: int = Field(ge=1)
    """The most tasks that it could run at once."""
    is_rationed: bool = False
    """It never got all the executors that it asked for."""
    caches: bool = False
    """It caches data, so fewer executors each hold more."""
    has_workers: bool = True
    """It runs Python or R worker processes beside its executors."""
    stages: list[StageCost] = Field(max_length=MAX_MODELED_STAGES)
    """The longest."""
    joins: list[JoinCost] = Field(default_factory=list, max_length=MAX_MODELED_JOINS)
    """Those that matter most."""
    by_cores: list[float] = Field(min_length=len(CORE_FACTORS), max_length=len(CORE_FACTORS))
    """From the runtime model: the logarithm of its change on 1/8, 1/4, 1/2, 1, 2 and 4 times the cores."""
    growth: float
    """From the runtime model: the power by which it grows with the input."""
