"""One run in outline, and how long it would take under other settings or on other input."""

from enum import StrEnum

import numpy as np
from pydantic import Field

from elbowroom.api.conf.setting import Grid, Knob, StoredSetting, cores_in, grid_of, total_cores
from elbowroom.api.schema import Schema
from elbowroom.prediction.numbers import Vector

MOST_STAGES = 6
MOST_JOINS = 3
CORE_FACTORS = (0.125, 0.25, 0.5, 1, 2, 4)

# Spark's defaults, in MiB.
OPEN_COST = 4
COALESCED_SIZE = 64
_RESERVED_HEAP = 300
_EXECUTION_SHARE = 0.6

_USUAL_SPILL_SHARE = 0.25


class Feed(StrEnum):
    """What sets a stage's number of tasks."""

    FILES = "Files"
    SHUFFLE = "Shuffle"
    COALESCED = "Coalesced"
    CODE = "Code"


class StageSketch(Schema):
    """A stage, which also stands for lesser ones like it. Sizes are in MiB, and shares are of its work."""

    feed: Feed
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


class JoinSketch(Schema):
    """A join that another threshold would plan the other way."""

    size: float = Field(ge=0)
    """Its smaller side as the planner sees it, in MiB."""
    memory: float = Field(ge=0)
    """That side in memory."""
    change: float
    """The seconds that the other plan would add."""


class Sketch(Schema):
    """One run in outline."""

    setting: StoredSetting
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
    stages: list[StageSketch] = Field(max_length=MOST_STAGES)
    """The longest."""
    joins: list[JoinSketch] = Field(default_factory=list, max_length=MOST_JOINS)
    """Those that matter most."""
    by_cores: list[float] = Field(min_length=len(CORE_FACTORS), max_length=len(CORE_FACTORS))
    """From the runtime model: the logarithm of its change on 1/8, 1/4, 1/2, 1, 2 and 4 times the cores."""
    growth: float
    """From the runtime model: the power by which it grows with the input."""


def views_of(sketch: Sketch, grid: Grid, size: Vector | float = 1) -> tuple[Vector, Vector]:
    """The logarithm of the runtime by the stages, and by the runtime model with what the stages add for the settings
    that it knows nothing of. `size` is a multiple of the run's input."""
    by_stages = np.log(_seconds(sketch, grid, size))
    same_but_cores = grid_of([sketch.setting]) | {knob: grid[knob] for knob in (Knob.EXECUTORS, Knob.CORES)}
    same_but_cores[Knob.MEMORY] = sketch.setting[Knob.MEMORY] * grid[Knob.CORES] / sketch.setting[Knob.CORES]
    by_size = np.log(_seconds(sketch, same_but_cores, size) / _seconds(sketch, same_but_cores, 1))
    return by_stages, by_stages + _disagreement(sketch, slots_in(sketch, grid)) + sketch.growth * np.log(size) - by_size


def _disagreement(sketch: Sketch, slots: Vector) -> Vector:
    """Of the runtime model with the stages. This is what is interpolated, since a runtime falls in steps."""
    known = np.maximum(np.rint(sketch.slots * np.array(CORE_FACTORS)), 1)
    slots_each = sketch.setting[Knob.CORES] if sketch.is_rationed else sketch.slots / sketch.setting[Knob.EXECUTORS]
    grid = grid_of([sketch.setting] * len(known)) | {Knob.EXECUTORS: (known + 1e-6) / slots_each}
    gaps = sketch.by_cores - np.log(_seconds(sketch, grid, 1) / sketch.seconds)
    found: Vector = np.interp(np.log(slots), np.log(known), gaps)
    return found


def slots_in(sketch: Sketch, grid: Grid) -> Vector:
    if sketch.is_rationed:
        return np.minimum(cores_in(grid), sketch.slots)
    return np.maximum(sketch.slots * cores_in(grid) // total_cores(sketch.setting), 1)


def tasks_of(sketch: Sketch, stage: StageSketch, grid: Grid, size: Vector | float = 1) -> Vector:
    """Spark's rule gives the change, and the run gives the level."""
    ratio = planned_tasks(stage, grid, slots_in(sketch, grid), size)
    ratio = ratio / planned_tasks(stage, grid_of([sketch.setting]), np.array([sketch.slots], float))
    return np.maximum(np.rint(stage.tasks * ratio), 1)


def planned_tasks(stage: StageSketch, grid: Grid, slots: Vector, size: Vector | float = 1) -> Vector:
    planned: Vector = np.ones(len(slots))
    if stage.feed is Feed.SHUFFLE:
        planned = planned * grid[Knob.PARTITIONS]
    elif stage.feed is Feed.COALESCED:
        target = np.clip(stage.read * size / slots, 1, COALESCED_SIZE)
        planned = np.clip(np.ceil(stage.read * size / target), 1, grid[Knob.PARTITIONS])
    elif stage.feed is Feed.FILES:
        files, each = stage.files * size, stage.read / stage.files
        split = np.minimum(grid[Knob.SPLIT], np.maximum(files * (each + OPEN_COST) / slots, OPEN_COST))
        whole, rest = np.divmod(each, split)
        planned = np.maximum(files * whole + np.ceil(files / ((split - rest) // (rest + OPEN_COST) + 1)), 1)
    return planned


def flips(sketch: Sketch, join: JoinSketch, grid: Grid) -> Vector:
    """1 where it would be planned the other way."""
    is_broadcast = grid[Knob.BROADCAST] > join.size
    return np.asarray(is_broadcast != (sketch.setting[Knob.BROADCAST] > join.size), float)


def execution_memory(grid: Grid) -> Vector:
    """Of one task, while all cores are busy."""
    each: Vector = np.maximum(grid[Knob.MEMORY] - _RESERVED_HEAP, 1) * _EXECUTION_SHARE / grid[Knob.CORES]
    return each


def _seconds(sketch: Sketch, grid: Grid, size: Vector | float) -> Vector:
    as_run, total = grid_of([sketch.setting]), np.full(len(grid[Knob.CORES]), sketch.seconds)
    for stage in sketch.stages:
        total += stage.seconds * (_stage_seconds(sketch, stage, grid, size) / _stage_seconds(sketch, stage, as_run) - 1)
    change = sum(join.change * flips(sketch, join, grid) for join in sketch.joins) / sketch.seconds
    seconds: Vector = np.maximum(total * np.maximum(1 + change, 0.3), 0.001)
    return seconds


def _stage_seconds(sketch: Sketch, stage: StageSketch, grid: Grid, size: Vector | float = 1) -> Vector:
    as_run, slots, tasks = grid_of([sketch.setting]), slots_in(sketch, grid), tasks_of(sketch, stage, grid, size)
    busy = np.minimum(tasks, np.ceil(stage.pieces * size)) if stage.pieces else tasks
    spills = (stage.held * size / busy > execution_memory(grid)).astype(float)
    spilled = stage.held / min(stage.tasks, stage.pieces or stage.tasks) > execution_memory(as_run)
    crowding = np.sqrt(execution_memory(as_run) / execution_memory(grid))
    blocks = tasks / stage.tasks * grid[Knob.PARTITIONS] / sketch.setting[Knob.PARTITIONS] / size
    extra = (stage.spill or _USUAL_SPILL_SHARE) * (spills - spilled) + stage.gc * (crowding - 1)
    work = stage.work * size * np.maximum(1 + extra + stage.blocks * (blocks - 1), 0.2)
    each = work / busy + stage.start
    skew = stage.skew * size * (stage.tasks / tasks if stage.feed is Feed.FILES else 1)
    in_waves, in_company = np.ceil(busy / slots) * each, stage.company * (work + tasks * stage.start) / slots
    longest: Vector = np.maximum(np.maximum(in_waves, each + skew), in_company)
    return stage.cold + longest
