"""The least executor memory that a job can be trusted with.

There are two floors. `required_heap` and `required_overhead` clear the peak of every run. `least_heap` and
`least_overhead` also stay within one step of a run that succeeded, because the next run may be larger than any so far.
"""

from collections.abc import Sequence

import numpy as np

from elbowroom.analysis.arrays import Mask
from elbowroom.api.conf.parameters import MIN_HEAP_MIB, MIN_OVERHEAD_MIB, Configuration, Parameter
from elbowroom.api.cost_model import CostModel, StageCost, TaskCountSource
from elbowroom.api.tuning import MemoryShortage, Trial, TuningState
from elbowroom.prediction.numbers import Mask, Vector
from elbowroom.tuning.job.cost_model import changes_join_plan, task_counts
from elbowroom.tuning.job.search_space import Grid, grid_of

HEADROOM = 1.2
MAX_MEMORY_CUT = 2  # One step divides a heap or an overhead by at most this much.

_CLEAR_OF_FAILURE = 1.4
_TOLERATED_GROWTH = 1.25  # Of the input, within the headroom.
_IDLE_HEAP = 300
_SMALL_TASK = 32  # MiB. Below it, a task's size says little of its memory.
_BROADCAST_COPIES = 2


def capacity_for(shortage: MemoryShortage, grid: Grid) -> Vector:
    """How much each setting has of what was short."""
    heap = grid[Parameter.MEMORY] / grid[Parameter.CORES]
    return {
        MemoryShortage.HEAP: heap,
        MemoryShortage.PARTITIONS: heap * grid[Parameter.PARTITIONS],
        MemoryShortage.OVERHEAD: grid[Parameter.OVERHEAD] / grid[Parameter.CORES],
        MemoryShortage.BROADCAST: grid[Parameter.DRIVER_MEMORY] / (grid[Parameter.BROADCAST] + 1),
        MemoryShortage.DRIVER_HEAP: grid[Parameter.DRIVER_MEMORY],
        MemoryShortage.DRIVER_OVERHEAD: grid[Parameter.DRIVER_OVERHEAD],
    }[shortage]


def repeats_shortage(grid: Grid, trials: Sequence[Trial]) -> Mask:
    """For each setting, whether one of the trials ran short with at least as much."""
    is_short: Mask = _zeros(grid) > 0
    for trial in trials:
        if trial.shortage:
            is_short |= capacity_for(trial.shortage, grid) <= capacity_for(trial.shortage, grid_of([trial.setting]))
    return is_short


def is_known_insufficient(setting: Configuration, trials: Sequence[Trial]) -> bool:
    return bool(repeats_shortage(grid_of([setting]), trials)[0])


def good_trials(trials: Sequence[Trial]) -> list[Trial]:
    """Those that succeeded, unless as much memory has proved too little since."""
    return [
        one for at, one in enumerate(trials) if one.is_good and not is_known_insufficient(one.setting, trials[at + 1 :])
    ]


def proven_trials(tuning: TuningState) -> list[Trial]:
    """The good trials that still count. An author who raises the memory overrules earlier runs that had less."""
    return [
        trial
        for trial in good_trials(tuning.trials)
        if trial.started >= tuning.own_since
        or all(trial.setting[knob] >= tuning.own[knob] for knob in (Parameter.MEMORY, Parameter.OVERHEAD))
    ]


def required_heap(tuning: TuningState, grid: Grid) -> Vector:
    """The heap that clears every measured peak. The grid's own heap is ignored."""
    needs, pressures = [_zeros(grid)], _pressures(tuning, grid)
    for trial in tuning.trials:
        if trial.peak_heap:
            pressure, added = pressures[trial.id], _broadcasts(trial, tuning.sketch, grid)
            needs.append(_heap_for(trial, trial.peak_heap, pressure, added))
    required: Vector = np.max(needs, axis=0)
    return required


def required_overhead(tuning: TuningState, grid: Grid) -> Vector:
    """The overhead that clears every measured peak, beside the heap that the grid has."""
    needs, pressures = [_zeros(grid)], _pressures(tuning, grid)
    for trial in tuning.trials:
        if trial.peak_overhead:
            pressure = pressures[trial.id] if _grows_with_tasks(tuning, trial) else _zeros(grid) + 1
            needs.append(_overhead_for(trial, trial.peak_overhead, pressure))
            # The kernel limits the whole pod, so what outgrew the overhead has lived in heap that was not in use.
            resident = HEADROOM * ((trial.peak_heap or 0) + trial.peak_overhead) - tuning.extra_memory
            needs.append(min(resident, _pod(trial)) - grid[Parameter.MEMORY])
    required: Vector = np.max(needs, axis=0)
    return required


def min_heap(tuning: TuningState, grid: Grid) -> Vector:
    """The least heap to propose. The grid's own heap is ignored. At least one trial is proven."""
    enough, steps, pressures = [], [], _pressures(tuning, grid)
    for trial in proven_trials(tuning):
        had, added = trial.setting[Parameter.MEMORY], _broadcasts(trial, tuning.sketch, grid)
        pressure = _growth(tuning, trial) * pressures[trial.id]
        enough.append(had * pressure + added)
        if peak := max(one.peak_heap or 0 for one in _good_runs_like(tuning, trial)):
            step = had * np.maximum(grid[Parameter.CORES] / trial.setting[Parameter.CORES], 1) / MAX_MEMORY_CUT
            steps.append(np.maximum(step, _heap_for(trial, peak, pressure, added)))
        else:
            steps.append(enough[-1])
    failed = np.minimum(_clear_of_failures(tuning, grid, Parameter.MEMORY), np.min(enough, axis=0))
    least: Vector = np.max([np.min(steps, axis=0), required_heap(tuning, grid), failed], axis=0)
    return np.maximum(least, max(MIN_HEAP_MIB, tuning.initial_heap))


def min_overhead(tuning: TuningState, grid: Grid) -> Vector:
    """The least overhead to propose, beside the heap that the grid has. At least one trial is proven."""
    enough, steps, pressures = [], [], _pressures(tuning, grid)
    usual = np.maximum(grid[Parameter.MEMORY] // 10, max(tuning.min_overhead, MIN_OVERHEAD_MIB))
    has_workers = not tuning.runs_on_jvm and (not tuning.sketch or tuning.sketch.has_workers)
    for trial in proven_trials(tuning):
        had, heap = trial.setting[Parameter.OVERHEAD], trial.setting[Parameter.MEMORY]
        pressure = _zeros(grid) + 1
        if _grows_with_tasks(tuning, trial):
            pressure = _growth(tuning, trial) * pressures[trial.id]
        enough.append(np.maximum(had * pressure, usual * (grid[Parameter.MEMORY] > heap)))
        if peak := max(one.peak_overhead or 0 for one in _good_runs_like(tuning, trial)):
            step = np.maximum(had / MAX_MEMORY_CUT, np.minimum(usual, enough[-1]))
            steps.append(np.maximum(step, _overhead_for(trial, peak, pressure)))
        else:  # Workers that were not measured may have used all of the pod's memory that the heap left free.
            steps.append(np.maximum(enough[-1], (_pod(trial) - grid[Parameter.MEMORY]) * has_workers))
    failed = np.minimum(_clear_of_failures(tuning, grid, Parameter.OVERHEAD), np.min(enough, axis=0))
    least: Vector = np.max([np.min(steps, axis=0), required_overhead(tuning, grid), failed], axis=0)
    return least


def round_up_memory(sizes: Vector) -> Vector:
    step = np.maximum(2 ** np.floor(np.log2(np.maximum(sizes, 1))) / 8, 128)
    rounded: Vector = np.ceil(sizes / step) * step
    return rounded


def _heap_for(trial: Trial, peak: int, pressure: Vector, added: Vector) -> Vector:
    """The peak with headroom. A heap that was nearly full is enough only while it has no more to hold."""
    needed = HEADROOM * (peak + max(peak - _IDLE_HEAP, 0) * (pressure - 1) + added)
    return np.where((pressure > 1) | (added > 0), needed, np.minimum(needed, trial.setting[Parameter.MEMORY]))


def _overhead_for(trial: Trial, peak: int, pressure: Vector) -> Vector:
    needed = HEADROOM * peak * pressure
    return np.where(pressure > 1, needed, np.minimum(needed, trial.setting[Parameter.OVERHEAD]))


def _grows_with_tasks(tuning: TuningState, trial: Trial) -> bool:
    """Whether more tasks need more overhead. They do not in a JVM job that Spark's default overhead has served."""
    usual = max(trial.setting[Parameter.MEMORY] // 10, MIN_OVERHEAD_MIB)
    has_native_work = not tuning.runs_on_jvm or bool(tuning.barrier_cores)  # Barrier stages run training libraries.
    return has_native_work or trial.setting[Parameter.OVERHEAD] > max(usual, tuning.own[Parameter.MEMORY] // 10)


def _good_runs_like(tuning: TuningState, trial: Trial) -> list[Trial]:
    return [one for one in tuning.trials if one.is_good and one.setting == trial.setting]


def _pod(trial: Trial) -> int:
    return trial.setting[Parameter.MEMORY] + trial.setting[Parameter.OVERHEAD]


def _clear_of_failures(tuning: TuningState, grid: Grid, knob: Parameter) -> Vector:
    """The heap or overhead that gives each task a margin over every run that ran short of it."""
    floors, per_unit = [_zeros(grid)], grid | {knob: _zeros(grid) + 1}
    kinds = (
        (MemoryShortage.OVERHEAD,) if knob is Parameter.OVERHEAD else (MemoryShortage.HEAP, MemoryShortage.PARTITIONS)
    )
    for trial in tuning.trials:
        if trial.shortage in kinds and trial.shortage:
            failed = capacity_for(trial.shortage, grid_of([trial.setting]))
            floors.append(
                np.maximum(_CLEAR_OF_FAILURE * failed / capacity_for(trial.shortage, per_unit), trial.setting[knob])
            )
    floor: Vector = np.max(floors, axis=0)
    return floor


def _growth(tuning: TuningState, trial: Trial) -> float:
    """How many times larger than this trial's the largest input was, and at least 1."""
    return max(max(one.volume.ratio_to(trial.volume) for one in tuning.trials) / _TOLERATED_GROWTH, 1)


def _pressures(tuning: TuningState, grid: Grid) -> dict[str, Vector]:
    """By trial id, how many times more an executor would hold than in that trial, and at least 1.

    It is not known in which stage the memory peaked, so the stage whose load grows most decides. Smaller tasks earn
    no credit, and every added core is taken to run a task.
    """
    sketch, then = tuning.sketch, grid_of([trial.setting for trial in tuning.trials])
    pressures = np.maximum(grid[Parameter.CORES] / then[Parameter.CORES][:, None], 1)
    if sketch:
        if sketch.caches:
            pressures = np.maximum(pressures, then[Parameter.EXECUTORS][:, None] / grid[Parameter.EXECUTORS])
        for stage in sketch.stages:
            (tasks, size), (tasks_then, size_then) = _load(sketch, stage, grid), _load(sketch, stage, then)
            growth = np.sqrt(np.maximum(size / size_then[:, None], 1))
            pressures = np.maximum(pressures, tasks / tasks_then[:, None] * growth)
    return {trial.id: pressure for trial, pressure in zip(tuning.trials, pressures, strict=True)}


def _load(sketch: CostModel, stage: StageCost, grid: Grid) -> tuple[Vector, Vector]:
    """A stage's tasks at once in one executor, and the size of each. Most of a task's data only streams through it."""
    tasks = task_counts(sketch, stage, grid)
    size = np.maximum(stage.read * (stage.feed is not TaskCountSource.CODE) / tasks, _SMALL_TASK)
    return np.minimum(grid[Parameter.CORES], np.ceil(tasks / grid[Parameter.EXECUTORS])), size


def _broadcasts(trial: Trial, sketch: CostModel | None, grid: Grid) -> Vector:
    """The heap that goes to broadcasts which the trial did not have."""
    added, then = _zeros(grid), grid_of([trial.setting])
    if not sketch:
        return added
    for join in sketch.joins:
        is_new = (changes_join_plan(sketch, join, grid) != changes_join_plan(sketch, join, then)) & (
            grid[Parameter.BROADCAST] > join.size
        )
        added += _BROADCAST_COPIES * join.memory * is_new
    return added


def _zeros(grid: Grid) -> Vector:
    return np.zeros(len(grid[Parameter.CORES]))
