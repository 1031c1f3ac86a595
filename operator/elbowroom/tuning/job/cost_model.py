"""One run in outline, and how long it would take under other settings or on other input."""

import numpy as np

from elbowroom.api.conf.parameters import Parameter, total_cores
from elbowroom.api.cost_model import CORE_FACTORS, CostModel, JoinCost, StageCost, TaskCountSource
from elbowroom.prediction.numbers import Vector
from elbowroom.tuning.job.search_space import Grid, grid_cores, grid_of

# Spark's defaults, in MiB.
OPEN_COST = 4
COALESCED_SIZE = 64
_RESERVED_HEAP = 300
_EXECUTION_SHARE = 0.6

_USUAL_SPILL_SHARE = 0.25


def log_runtime_estimates(sketch: CostModel, grid: Grid, size: Vector | float = 1) -> tuple[Vector, Vector]:
    """The logarithm of the runtime by the stages, and by the runtime model with what the stages add for the settings
    that it knows nothing of. `size` is a multiple of the run's input."""
    by_stages = np.log(_seconds(sketch, grid, size))
    same_but_cores = grid_of([sketch.setting]) | {knob: grid[knob] for knob in (Parameter.EXECUTORS, Parameter.CORES)}
    same_but_cores[Parameter.MEMORY] = (
        sketch.setting[Parameter.MEMORY] * grid[Parameter.CORES] / sketch.setting[Parameter.CORES]
    )
    by_size = np.log(_seconds(sketch, same_but_cores, size) / _seconds(sketch, same_but_cores, 1))
    return by_stages, by_stages + _disagreement(sketch, slot_counts(sketch, grid)) + sketch.growth * np.log(
        size
    ) - by_size


def _disagreement(sketch: CostModel, slots: Vector) -> Vector:
    """Of the runtime model with the stages. This is what is interpolated, since a runtime falls in steps."""
    known = np.maximum(np.rint(sketch.slots * np.array(CORE_FACTORS)), 1)
    slots_each = (
        sketch.setting[Parameter.CORES] if sketch.is_rationed else sketch.slots / sketch.setting[Parameter.EXECUTORS]
    )
    grid = grid_of([sketch.setting] * len(known)) | {Parameter.EXECUTORS: (known + 1e-6) / slots_each}
    gaps = sketch.by_cores - np.log(_seconds(sketch, grid, 1) / sketch.seconds)
    found: Vector = np.interp(np.log(slots), np.log(known), gaps)
    return found


def slot_counts(sketch: CostModel, grid: Grid) -> Vector:
    if sketch.is_rationed:
        return np.minimum(grid_cores(grid), sketch.slots)
    return np.maximum(sketch.slots * grid_cores(grid) // total_cores(sketch.setting), 1)


def task_counts(sketch: CostModel, stage: StageCost, grid: Grid, size: Vector | float = 1) -> Vector:
    """Spark's rule gives the change, and the run gives the level."""
    ratio = planned_tasks(stage, grid, slot_counts(sketch, grid), size)
    ratio = ratio / planned_tasks(stage, grid_of([sketch.setting]), np.array([sketch.slots], float))
    return np.maximum(np.rint(stage.tasks * ratio), 1)


def planned_tasks(stage: StageCost, grid: Grid, slots: Vector, size: Vector | float = 1) -> Vector:
    planned: Vector = np.ones(len(slots))
    if stage.feed is TaskCountSource.SHUFFLE:
        planned = planned * grid[Parameter.PARTITIONS]
    elif stage.feed is TaskCountSource.COALESCED:
        target = np.clip(stage.read * size / slots, 1, COALESCED_SIZE)
        planned = np.clip(np.ceil(stage.read * size / target), 1, grid[Parameter.PARTITIONS])
    elif stage.feed is TaskCountSource.FILES:
        files, each = stage.files * size, stage.read / stage.files
        split = np.minimum(grid[Parameter.SPLIT], np.maximum(files * (each + OPEN_COST) / slots, OPEN_COST))
        whole, rest = np.divmod(each, split)
        planned = np.maximum(files * whole + np.ceil(files / ((split - rest) // (rest + OPEN_COST) + 1)), 1)
    return planned


def changes_join_plan(sketch: CostModel, join: JoinCost, grid: Grid) -> Vector:
    """1 where it would be planned the other way."""
    is_broadcast = grid[Parameter.BROADCAST] > join.size
    return np.asarray(is_broadcast != (sketch.setting[Parameter.BROADCAST] > join.size), float)


def execution_memory(grid: Grid) -> Vector:
    """Of one task, while all cores are busy."""
    each: Vector = np.maximum(grid[Parameter.MEMORY] - _RESERVED_HEAP, 1) * _EXECUTION_SHARE / grid[Parameter.CORES]
    return each


def _seconds(sketch: CostModel, grid: Grid, size: Vector | float) -> Vector:
    as_run, total = grid_of([sketch.setting]), np.full(len(grid[Parameter.CORES]), sketch.seconds)
    for stage in sketch.stages:
        total += stage.seconds * (_stage_seconds(sketch, stage, grid, size) / _stage_seconds(sketch, stage, as_run) - 1)
    change = sum(join.change * changes_join_plan(sketch, join, grid) for join in sketch.joins) / sketch.seconds
    seconds: Vector = np.maximum(total * np.maximum(1 + change, 0.3), 0.001)
    return seconds


def _stage_seconds(sketch: CostModel, stage: StageCost, grid: Grid, size: Vector | float = 1) -> Vector:
    as_run, slots, tasks = grid_of([sketch.setting]), slot_counts(sketch, grid), task_counts(sketch, stage, grid, size)
    busy = np.minimum(tasks, np.ceil(stage.pieces * size)) if stage.pieces else tasks
    spills = (stage.held * size / busy > execution_memory(grid)).astype(float)
    spilled = stage.held / min(stage.tasks, stage.pieces or stage.tasks) > execution_memory(as_run)
    crowding = np.sqrt(execution_memory(as_run) / execution_memory(grid))
    blocks = tasks / stage.tasks * grid[Parameter.PARTITIONS] / sketch.setting[Parameter.PARTITIONS] / size
    extra = (stage.spill or _USUAL_SPILL_SHARE) * (spills - spilled) + stage.gc * (crowding - 1)
    work = stage.work * size * np.maximum(1 + extra + stage.blocks * (blocks - 1), 0.2)
    each = work / busy + stage.start
    skew = stage.skew * size * (stage.tasks / tasks if stage.feed is TaskCountSource.FILES else 1)
    in_waves, in_company = np.ceil(busy / slots) * each, stage.company * (work + tasks * stage.start) / slots
    longest: Vector = np.maximum(np.maximum(in_waves, each + skew), in_company)
    return stage.cold + longest
