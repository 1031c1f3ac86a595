"""The invariants that every proposed setting must keep, so that tuning does not make a job fail.

Trials, trims, best settings and advised defaults pass `is_safe`, and repairs pass `is_safe_repair`. A policy's
defaults pass `safe_defaults`, and then `meets_requirements`, because admission has only a summary of the trials.
"""

import math

import numpy as np

from elbowroom.analysis.interference.windows import Mask
from elbowroom.api.conf.asked import Asked
from elbowroom.api.conf.setting import (
    MEMORIES,
    OVERHEAD_OF,
    Grid,
    Knob,
    Setting,
    cores_in,
    grid_of,
    spark_settings,
    total_cores,
)
from elbowroom.tuning.job.memory import (
    HEADROOM,
    least_heap,
    least_overhead,
    proven_trials,
    ran_short,
    required_heap,
    required_overhead,
)
from elbowroom.tuning.job.sketch import Feed, tasks_of
from elbowroom.tuning.job.state import Requirements, Shortage, Trial, Tuning

MAX_STEP = 4  # One step changes the cores, or enlarges the partitions or splits, by at most this factor.

_LARGEST_TASK = 256  # MiB, unless the job's own are larger.
_DRIVERS_SHARE = 1 / 8  # Of its heap, that a broadcast may take.
_TASK_COUNTS = (Knob.PARTITIONS, Knob.SPLIT, Knob.BROADCAST)  # These decide how many tasks a stage has.


def is_safe(tuning: Tuning, grid: Grid) -> Mask:
    """For each setting, whether it may be proposed. The manifest's own always may."""
    is_allowed = _equals(grid, tuning.written)
    if not (proven := proven_trials(tuning)):
        return is_allowed
    has_succeeded = np.any([_equals(grid, trial.setting) for trial in proven], axis=0)
    is_near = np.any([_is_one_step_from(tuning, trial.setting, grid) for trial in proven], axis=0)
    has_memory = (grid[Knob.MEMORY] >= least_heap(tuning, grid)) & (grid[Knob.OVERHEAD] >= least_overhead(tuning, grid))
    is_worth_a_trial = is_near & has_memory & _has_sound_tasks(tuning, grid) & ~ran_short(grid, tuning.trials)
    is_allowed |= _can_start(tuning, grid) & (is_worth_a_trial | (has_succeeded & _clears_peaks(tuning, grid)))
    return is_allowed


def is_safe_repair(tuning: Tuning, failed: Trial, setting: Setting) -> bool:
    """Whether a repair takes nothing from the run that failed or from the manifest, and can start."""
    if tuning.barrier_cores and any(setting[knob] != failed.setting[knob] for knob in _TASK_COUNTS):
        return False
    keeps_memory = all(setting[knob] >= tuning.written[knob] for knob in MEMORIES)
    return keeps_memory and takes_nothing(setting, failed.setting) and bool(_can_start(tuning, grid_of([setting]))[0])


def takes_nothing(setting: Setting, before: Setting) -> bool:
    """Whether a setting lowers no memory, removes no task slot, and gives no executor more or larger tasks."""
    not_lower = (*MEMORIES, Knob.EXECUTORS, Knob.PARTITIONS)
    not_higher = (Knob.CORES, Knob.SPLIT, Knob.BROADCAST)
    return (
        all(setting[knob] >= before[knob] for knob in not_lower)
        and all(setting[knob] <= before[knob] for knob in not_higher)
        and total_cores(setting) >= total_cores(before)
    )


def safe_defaults(defaults: Setting, asked: Asked) -> Setting:
    """The defaults that the application's manifest alone does not rule out. Raises InputError."""
    kept = dict(defaults)
    if kept.get(Knob.MEMORY, math.inf) < asked.initial_heap:
        del kept[Knob.MEMORY]
    heaps = {knob: size for knob, size in kept.items() if knob in OVERHEAD_OF}
    implied = asked.setting_in(asked.authored | spark_settings(heaps))
    is_ruled_out = {knob: kept.get(knob, 0) < implied[knob] for knob in OVERHEAD_OF.values()}
    is_ruled_out[Knob.BROADCAST] = kept.get(Knob.BROADCAST, 0) > _max_broadcast(implied)
    is_ruled_out[Knob.CORES] = asked.extra_memory > 0  # More tasks would share the same off-heap or PySpark memory.
    return {knob: value for knob, value in kept.items() if not is_ruled_out.get(knob)}


def requirements_of(tuning: Tuning) -> Requirements:
    """What the trials show that the job needs, with its manifest's cores and with twice as many."""
    cores = tuning.written[Knob.CORES]
    grid = grid_of([tuning.written, tuning.written | {Knob.CORES: 2 * cores}])
    heap, overhead = required_heap(tuning, grid), required_overhead(tuning, grid)
    for trial in tuning.trials:
        per_task = grid[Knob.CORES] / trial.setting[Knob.CORES]
        if trial.shortage is Shortage.HEAP:
            heap = np.maximum(heap, HEADROOM * trial.setting[Knob.MEMORY] * per_task)
        elif trial.shortage is Shortage.OVERHEAD:
            overhead = np.maximum(overhead, HEADROOM * trial.setting[Knob.OVERHEAD] * per_task)
    return Requirements(
        heap=math.ceil(heap[0]),
        heap_per_core=max(int((heap[1] - heap[0]) / cores), 0),
        overhead=math.ceil(overhead[0]),
        overhead_per_core=max(int((overhead[1] - overhead[0]) / cores), 0),
        barrier_cores=tuning.barrier_cores or 0,
    )


def meets_requirements(setting: Setting, requirements: Requirements, before: Setting) -> bool:
    """Whether a job that last ran with `before` has what it needs, or at least no less of it than it had."""
    added = max(setting[Knob.CORES] - before[Knob.CORES], 0)
    heap = min(requirements.heap, before[Knob.MEMORY]) + added * requirements.heap_per_core
    overhead = min(requirements.overhead, before[Knob.OVERHEAD]) + added * requirements.overhead_per_core
    if requirements.barrier_cores and any(setting[knob] != before[knob] for knob in _TASK_COUNTS):
        return False
    has_slots = total_cores(setting) >= min(requirements.barrier_cores, total_cores(before))
    return has_slots and setting[Knob.MEMORY] >= heap and setting[Knob.OVERHEAD] >= overhead


def _equals(grid: Grid, setting: Setting, knobs: tuple[Knob, ...] = tuple(Knob)) -> Mask:
    is_equal: Mask = np.all([grid[knob] == setting[knob] for knob in knobs], axis=0)
    return is_equal


def _max_broadcast(setting: Setting) -> float:
    return max(setting[Knob.BROADCAST], _DRIVERS_SHARE * setting[Knob.DRIVER_MEMORY])


def _can_start(tuning: Tuning, grid: Grid) -> Mask:
    """Whether the pods fit a node, barrier stages have their slots, and the manifest's own minimums are kept."""
    written, aim = tuning.written, tuning.aim
    largest_pod = max(
        (aim.node_memory or math.inf) - tuning.extra_memory, written[Knob.MEMORY] + written[Knob.OVERHEAD]
    )
    conditions = [
        grid[Knob.MEMORY] + grid[Knob.OVERHEAD] <= largest_pod,
        grid[Knob.CORES] <= max(aim.node_cores or math.inf, written[Knob.CORES]),
        cores_in(grid) >= (tuning.barrier_cores or 0),
        grid[Knob.MEMORY] >= tuning.initial_heap,
        grid[Knob.OVERHEAD] >= min(tuning.min_overhead, written[Knob.OVERHEAD]),
        grid[Knob.DRIVER_MEMORY] >= written[Knob.DRIVER_MEMORY],
        grid[Knob.DRIVER_OVERHEAD] >= written[Knob.DRIVER_OVERHEAD],
    ]
    can_start: Mask = np.all(conditions, axis=0)
    return can_start


def _is_one_step_from(tuning: Tuning, proven: Setting, grid: Grid) -> Mask:
    """Whether all but the memory is within one step of a setting that has succeeded."""
    conditions = [
        cores_in(grid) >= total_cores(proven) / MAX_STEP,
        cores_in(grid) <= total_cores(proven) * MAX_STEP,
        grid[Knob.PARTITIONS] >= proven[Knob.PARTITIONS] / MAX_STEP,
        grid[Knob.SPLIT] <= proven[Knob.SPLIT] * MAX_STEP,
        grid[Knob.BROADCAST] <= _max_broadcast(proven),
    ]
    if tuning.barrier_cores != 0:  # A barrier stage with more tasks than before could outgrow its slots.
        conditions.append(_equals(grid, proven, _TASK_COUNTS))
    if tuning.barrier_cores is None:
        conditions.append(cores_in(grid) >= total_cores(proven))
    if tuning.extra_memory:  # An executor's tasks share its off-heap and PySpark memory, which are not tuned.
        conditions.append(grid[Knob.CORES] <= proven[Knob.CORES])
    is_near: Mask = np.all(conditions, axis=0)
    return is_near


def _clears_peaks(tuning: Tuning, grid: Grid) -> Mask:
    """Whether a setting that has succeeded would also have held the other runs, which may have been larger."""
    is_clear: Mask = np.ones(len(grid[Knob.CORES]), bool)
    for trial in tuning.trials:
        for knob, peak in ((Knob.MEMORY, trial.peak_heap), (Knob.OVERHEAD, trial.peak_overhead)):
            needed = min(HEADROOM * (peak or 0), trial.setting[knob])
            is_clear &= (grid[knob] >= needed) | (grid[knob] == tuning.written[knob])
    return is_clear


def _has_sound_tasks(tuning: Tuning, grid: Grid) -> Mask:
    """Whether no task or new broadcast grows too large on the largest input, and each core keeps a partition."""
    if not (sketch := tuning.sketch):
        return np.zeros(len(grid[Knob.CORES]), bool)
    size = max(1, *(trial.volume.over(tuning.sketch_volume) for trial in tuning.trials))
    as_run = grid_of([sketch.setting])
    is_sound: Mask = grid[Knob.PARTITIONS] >= np.minimum(cores_in(grid), as_run[Knob.PARTITIONS])
    for stage in sketch.stages:
        if stage.feed in (Feed.SHUFFLE, Feed.COALESCED):
            now, then = (size * stage.read / tasks_of(sketch, stage, one, size) for one in (grid, as_run))
            is_sound &= now <= np.maximum(then, _LARGEST_TASK)
    for join in sketch.joins:
        is_new = (grid[Knob.BROADCAST] > join.size) & (as_run[Knob.BROADCAST] <= join.size)
        is_sound &= ~is_new | (size * join.memory <= _DRIVERS_SHARE * grid[Knob.DRIVER_MEMORY])
    return is_sound
