"""Evaluates a job's cost model: how long one of its runs would take with other settings, or on another input.

The model outlines the run's longest stages and its joins, and `cost_model_fit` builds it. Throughout, `size` is a
multiple of that run's input.
"""

import numpy as np

from elbowroom.analysis.arrays import Vector
from elbowroom.api.conf.parameters import Parameter, total_cores
from elbowroom.api.cost_model import CORE_FACTORS, CostModel, JoinCost, StageCost, TaskCountSource
from elbowroom.tuning.job.search_space import Grid, grid_cores, grid_of, row_count

SHUFFLE_SOURCES = (TaskCountSource.SHUFFLE, TaskCountSource.COALESCED)

# These are Spark's defaults. Sizes are in MiB.
_OPEN_COST = 4
COALESCED_SIZE = 64
_RESERVED_HEAP = 300
_MEMORY_FRACTION = 0.6

_DEFAULT_SPILL_SHARE = 0.25  # Spilling is assumed to add this share to the work of a stage that has not spilled yet.


def log_runtime_estimates(model: CostModel, grid: Grid, size: Vector | float = 1) -> tuple[Vector, Vector]:
    """Returns two estimates of the log runtime, whose difference shows how uncertain they are.

    The first replays the stages. The second takes the effect of cores and input size from the runtime model, and only
    that of the other parameters from the stages.
    """
    by_stages = np.log(_seconds(model, grid, size))
    resized = grid_of([model.setting]) | {
        parameter: grid[parameter] for parameter in (Parameter.EXECUTORS, Parameter.CORES)
    }
    resized[Parameter.MEMORY] = model.setting[Parameter.MEMORY] * grid[Parameter.CORES] / model.setting[Parameter.CORES]
    by_size = np.log(_seconds(model, resized, size) / _seconds(model, resized, 1))
    correction = _runtime_model_correction(model, _slot_counts(model, grid))
    return by_stages, by_stages + correction + model.growth * np.log(size) - by_size


def _runtime_model_correction(model: CostModel, slots: Vector) -> Vector:
    """Returns the runtime model's estimate less the stages'. That is smooth enough to interpolate; a runtime is not."""
    sampled_slots = np.maximum(np.rint(model.slots * np.array(CORE_FACTORS)), 1)
    slots_each = (
        model.setting[Parameter.CORES] if model.is_rationed else model.slots / model.setting[Parameter.EXECUTORS]
    )
    grid = grid_of([model.setting] * len(sampled_slots)) | {Parameter.EXECUTORS: (sampled_slots + 1e-6) / slots_each}
    differences = model.by_cores - np.log(_seconds(model, grid, 1) / model.seconds)
    correction: Vector = np.interp(np.log(slots), np.log(sampled_slots), differences)
    return correction


def _slot_counts(model: CostModel, grid: Grid) -> Vector:
    """Returns the task slots that the job would get. One that was denied executors gets no more than it had."""
    if model.is_rationed:
        return np.minimum(grid_cores(grid), model.slots)
    return np.maximum(model.slots * grid_cores(grid) // total_cores(model.setting), 1)


def task_counts(model: CostModel, stage: StageCost, grid: Grid, size: Vector | float = 1) -> Vector:
    """Returns a stage's task count: the observed one, scaled by the change that Spark's planning rule gives."""
    ratio = _planned_tasks(stage, grid, _slot_counts(model, grid), size)
    ratio = ratio / _planned_tasks(stage, grid_of([model.setting]), np.array([model.slots], float))
    return np.maximum(np.rint(stage.tasks * ratio), 1)


def _planned_tasks(stage: StageCost, grid: Grid, slots: Vector, size: Vector | float = 1) -> Vector:
    planned: Vector = np.ones(len(slots))
    if stage.feed is TaskCountSource.SHUFFLE:
        planned = planned * grid[Parameter.PARTITIONS]
    elif stage.feed is TaskCountSource.COALESCED:
        target = np.clip(stage.read * size / slots, 1, COALESCED_SIZE)
        planned = np.clip(np.ceil(stage.read * size / target), 1, grid[Parameter.PARTITIONS])
    elif stage.feed is TaskCountSource.FILES:
        files, file_size = stage.files * size, stage.read / stage.files
        split = np.minimum(grid[Parameter.SPLIT], np.maximum(files * (file_size + _OPEN_COST) / slots, _OPEN_COST))
        full_splits, remainder = np.divmod(file_size, split)
        planned = np.maximum(
            files * full_splits + np.ceil(files / ((split - remainder) // (remainder + _OPEN_COST) + 1)), 1
        )
    return planned


def changes_join_plan(model: CostModel, join: JoinCost, grid: Grid) -> Vector:
    """Returns 1 where the broadcast threshold would make Spark plan the join the other way, and otherwise 0."""
    is_broadcast = grid[Parameter.BROADCAST] > join.size
    return np.asarray(is_broadcast != (model.setting[Parameter.BROADCAST] > join.size), float)


def execution_memory(grid: Grid) -> Vector:
    """Returns the execution memory of one task while all cores are busy, in MiB."""
    per_task: Vector = np.maximum(grid[Parameter.MEMORY] - _RESERVED_HEAP, 1) * _MEMORY_FRACTION / grid[Parameter.CORES]
    return per_task


def _seconds(model: CostModel, grid: Grid, size: Vector | float) -> Vector:
    as_run, total = grid_of([model.setting]), np.full(row_count(grid), model.seconds)
    for stage in model.stages:
        total += stage.seconds * (_stage_seconds(model, stage, grid, size) / _stage_seconds(model, stage, as_run) - 1)
    change = sum(join.change * changes_join_plan(model, join, grid) for join in model.joins) / model.seconds
    seconds: Vector = np.maximum(total * np.maximum(1 + change, 0.3), 0.001)
    return seconds


def _stage_seconds(model: CostModel, stage: StageCost, grid: Grid, size: Vector | float = 1) -> Vector:
    as_run, slots, tasks = grid_of([model.setting]), _slot_counts(model, grid), task_counts(model, stage, grid, size)
    busy_tasks = np.minimum(tasks, np.ceil(stage.pieces * size)) if stage.pieces else tasks
    spills = (stage.held * size / busy_tasks > execution_memory(grid)).astype(float)
    spilled = stage.held / min(stage.tasks, stage.pieces or stage.tasks) > execution_memory(as_run)
    gc_factor = np.sqrt(execution_memory(as_run) / execution_memory(grid))
    blocks = tasks / stage.tasks * grid[Parameter.PARTITIONS] / model.setting[Parameter.PARTITIONS] / size
    extra_share = (stage.spill or _DEFAULT_SPILL_SHARE) * (spills - spilled) + stage.gc * (gc_factor - 1)
    work = stage.work * size * np.maximum(1 + extra_share + stage.blocks * (blocks - 1), 0.2)
    task_seconds = work / busy_tasks + stage.start
    skew = stage.skew * size * (stage.tasks / tasks if stage.feed is TaskCountSource.FILES else 1)
    in_waves = np.ceil(busy_tasks / slots) * task_seconds
    with_other_stages = stage.company * (work + tasks * stage.start) / slots
    longest: Vector = np.maximum(np.maximum(in_waves, task_seconds + skew), with_other_stages)
    return stage.cold + longest
