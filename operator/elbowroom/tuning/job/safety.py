"""The invariants that every proposed setting must keep, so that tuning does not make a job fail.

Trials, trims, best settings and advised defaults pass `is_safe`, and repairs pass `is_safe_repair`. A policy's
defaults pass `safe_defaults`, and then `meets_requirements`, because admission has only a summary of the trials.
"""

import math

import numpy as np

from elbowroom.analysis.arrays import Mask
from elbowroom.api.conf.parameters import (
    MEMORY_PARAMETERS,
    OVERHEAD_OF,
    Configuration,
    ManifestConf,
    Parameter,
    to_spark_conf,
    total_cores,
)
from elbowroom.api.cost_model import TaskCountSource
from elbowroom.api.tuning import JobRequirements, MemoryShortage, Trial, TuningState
from elbowroom.prediction.numbers import Mask
from elbowroom.tuning.job.cost_model import task_counts
from elbowroom.tuning.job.memory import (
    HEADROOM,
    min_heap,
    min_overhead,
    proven_trials,
    repeats_shortage,
    required_heap,
    required_overhead,
)
from elbowroom.tuning.job.search_space import Grid, grid_cores, grid_of

MAX_STEP = 4  # One step changes the cores, or enlarges the partitions or splits, by at most this factor.

_LARGEST_TASK = 256  # MiB, unless the job's own are larger.
_DRIVERS_SHARE = 1 / 8  # Of its heap, that a broadcast may take.
_TASK_COUNTS = (Parameter.PARTITIONS, Parameter.SPLIT, Parameter.BROADCAST)  # These decide how many tasks a stage has.


def is_safe(tuning: TuningState, grid: Grid) -> Mask:
    """For each setting, whether it may be proposed. The manifest's own always may."""
    is_allowed = _equals(grid, tuning.written)
    if not (proven := proven_trials(tuning)):
        return is_allowed
    has_succeeded = np.any([_equals(grid, trial.setting) for trial in proven], axis=0)
    is_near = np.any([_is_one_step_from(tuning, trial.setting, grid) for trial in proven], axis=0)
    has_memory = (grid[Parameter.MEMORY] >= min_heap(tuning, grid)) & (
        grid[Parameter.OVERHEAD] >= min_overhead(tuning, grid)
    )
    is_worth_a_trial = is_near & has_memory & _has_sound_tasks(tuning, grid) & ~repeats_shortage(grid, tuning.trials)
    is_allowed |= _can_start(tuning, grid) & (is_worth_a_trial | (has_succeeded & _clears_peaks(tuning, grid)))
    return is_allowed


def is_safe_repair(tuning: TuningState, failed: Trial, setting: Configuration) -> bool:
    """Whether a repair takes nothing from the run that failed or from the manifest, and can start."""
    if tuning.barrier_cores and any(setting[knob] != failed.setting[knob] for knob in _TASK_COUNTS):
        return False
    keeps_memory = all(setting[knob] >= tuning.written[knob] for knob in MEMORY_PARAMETERS)
    return keeps_memory and reduces_nothing(setting, failed.setting) and bool(_can_start(tuning, grid_of([setting]))[0])


def reduces_nothing(setting: Configuration, before: Configuration) -> bool:
    """Whether a setting lowers no memory, removes no task slot, and gives no executor more or larger tasks."""
    not_lower = (*MEMORY_PARAMETERS, Parameter.EXECUTORS, Parameter.PARTITIONS)
    not_higher = (Parameter.CORES, Parameter.SPLIT, Parameter.BROADCAST)
    return (
        all(setting[knob] >= before[knob] for knob in not_lower)
        and all(setting[knob] <= before[knob] for knob in not_higher)
        and total_cores(setting) >= total_cores(before)
    )


def safe_defaults(defaults: Configuration, asked: ManifestConf) -> Configuration:
    """The defaults that the application's manifest alone does not rule out. Raises InputError."""
    kept = dict(defaults)
    if kept.get(Parameter.MEMORY, math.inf) < asked.initial_heap:
        del kept[Parameter.MEMORY]
    heaps = {knob: size for knob, size in kept.items() if knob in OVERHEAD_OF}
    implied = asked.configuration_of(asked.authored | to_spark_conf(heaps))
    is_ruled_out = {knob: kept.get(knob, 0) < implied[knob] for knob in OVERHEAD_OF.values()}
    is_ruled_out[Parameter.BROADCAST] = kept.get(Parameter.BROADCAST, 0) > _max_broadcast(implied)
    is_ruled_out[Parameter.CORES] = (
        asked.extra_memory > 0
    )  # More tasks would share the same off-heap or PySpark memory.
    return {knob: value for knob, value in kept.items() if not is_ruled_out.get(knob)}


def requirements_of(tuning: TuningState) -> JobRequirements:
    """What the trials show that the job needs, with its manifest's cores and with twice as many."""
    cores = tuning.written[Parameter.CORES]
    grid = grid_of([tuning.written, tuning.written | {Parameter.CORES: 2 * cores}])
    heap, overhead = required_heap(tuning, grid), required_overhead(tuning, grid)
    for trial in tuning.trials:
        per_task = grid[Parameter.CORES] / trial.setting[Parameter.CORES]
        if trial.shortage is MemoryShortage.HEAP:
            heap = np.maximum(heap, HEADROOM * trial.setting[Parameter.MEMORY] * per_task)
        elif trial.shortage is MemoryShortage.OVERHEAD:
            overhead = np.maximum(overhead, HEADROOM * trial.setting[Parameter.OVERHEAD] * per_task)
    return JobRequirements(
        heap=math.ceil(heap[0]),
        heap_per_core=max(int((heap[1] - heap[0]) / cores), 0),
        overhead=math.ceil(overhead[0]),
        overhead_per_core=max(int((overhead[1] - overhead[0]) / cores), 0),
        barrier_cores=tuning.barrier_cores or 0,
    )


def meets_requirements(setting: Configuration, requirements: JobRequirements, before: Configuration) -> bool:
    """Whether a job that last ran with `before` has what it needs, or at least no less of it than it had."""
    added = max(setting[Parameter.CORES] - before[Parameter.CORES], 0)
    heap = min(requirements.heap, before[Parameter.MEMORY]) + added * requirements.heap_per_core
    overhead = min(requirements.overhead, before[Parameter.OVERHEAD]) + added * requirements.overhead_per_core
    if requirements.barrier_cores and any(setting[knob] != before[knob] for knob in _TASK_COUNTS):
        return False
    has_slots = total_cores(setting) >= min(requirements.barrier_cores, total_cores(before))
    return has_slots and setting[Parameter.MEMORY] >= heap and setting[Parameter.OVERHEAD] >= overhead


def _equals(grid: Grid, setting: Configuration, knobs: tuple[Parameter, ...] = tuple(Parameter)) -> Mask:
    is_equal: Mask = np.all([grid[knob] == setting[knob] for knob in knobs], axis=0)
    return is_equal


def _max_broadcast(setting: Configuration) -> float:
    return max(setting[Parameter.BROADCAST], _DRIVERS_SHARE * setting[Parameter.DRIVER_MEMORY])


def _can_start(tuning: TuningState, grid: Grid) -> Mask:
    """Whether the pods fit a node, barrier stages have their slots, and the manifest's own minimums are kept."""
    written, aim = tuning.written, tuning.aim
    largest_pod = max(
        (aim.node_memory or math.inf) - tuning.extra_memory, written[Parameter.MEMORY] + written[Parameter.OVERHEAD]
    )
    conditions = [
        grid[Parameter.MEMORY] + grid[Parameter.OVERHEAD] <= largest_pod,
        grid[Parameter.CORES] <= max(aim.node_cores or math.inf, written[Parameter.CORES]),
        grid_cores(grid) >= (tuning.barrier_cores or 0),
        grid[Parameter.MEMORY] >= tuning.initial_heap,
        grid[Parameter.OVERHEAD] >= min(tuning.min_overhead, written[Parameter.OVERHEAD]),
        grid[Parameter.DRIVER_MEMORY] >= written[Parameter.DRIVER_MEMORY],
        grid[Parameter.DRIVER_OVERHEAD] >= written[Parameter.DRIVER_OVERHEAD],
    ]
    can_start: Mask = np.all(conditions, axis=0)
    return can_start


def _is_one_step_from(tuning: TuningState, proven: Configuration, grid: Grid) -> Mask:
    """Whether all but the memory is within one step of a setting that has succeeded."""
    conditions = [
        grid_cores(grid) >= total_cores(proven) / MAX_STEP,
        grid_cores(grid) <= total_cores(proven) * MAX_STEP,
        grid[Parameter.PARTITIONS] >= proven[Parameter.PARTITIONS] / MAX_STEP,
        grid[Parameter.SPLIT] <= proven[Parameter.SPLIT] * MAX_STEP,
        grid[Parameter.BROADCAST] <= _max_broadcast(proven),
    ]
    if tuning.barrier_cores != 0:  # A barrier stage with more tasks than before could outgrow its slots.
        conditions.append(_equals(grid, proven, _TASK_COUNTS))
    if tuning.barrier_cores is None:
        conditions.append(grid_cores(grid) >= total_cores(proven))
    if tuning.extra_memory:  # An executor's tasks share its off-heap and PySpark memory, which are not tuned.
        conditions.append(grid[Parameter.CORES] <= proven[Parameter.CORES])
    is_near: Mask = np.all(conditions, axis=0)
    return is_near


def _clears_peaks(tuning: TuningState, grid: Grid) -> Mask:
    """Whether a setting that has succeeded would also have held the other runs, which may have been larger."""
    is_clear: Mask = np.ones(len(grid[Parameter.CORES]), bool)
    for trial in tuning.trials:
        for knob, peak in ((Parameter.MEMORY, trial.peak_heap), (Parameter.OVERHEAD, trial.peak_overhead)):
            needed = min(HEADROOM * (peak or 0), trial.setting[knob])
            is_clear &= (grid[knob] >= needed) | (grid[knob] == tuning.written[knob])
    return is_clear


def _has_sound_tasks(tuning: TuningState, grid: Grid) -> Mask:
    """Whether no task or new broadcast grows too large on the largest input, and each core keeps a partition."""
    if not (sketch := tuning.sketch):
        return np.zeros(len(grid[Parameter.CORES]), bool)
    size = max(1, *(trial.volume.ratio_to(tuning.sketch_volume) for trial in tuning.trials))
    as_run = grid_of([sketch.setting])
    is_sound: Mask = grid[Parameter.PARTITIONS] >= np.minimum(grid_cores(grid), as_run[Parameter.PARTITIONS])
    for stage in sketch.stages:
        if stage.feed in (TaskCountSource.SHUFFLE, TaskCountSource.COALESCED):
            now, then = (size * stage.read / task_counts(sketch, stage, one, size) for one in (grid, as_run))
            is_sound &= now <= np.maximum(then, _LARGEST_TASK)
    for join in sketch.joins:
        is_new = (grid[Parameter.BROADCAST] > join.size) & (as_run[Parameter.BROADCAST] <= join.size)
        is_sound &= ~is_new | (size * join.memory <= _DRIVERS_SHARE * grid[Parameter.DRIVER_MEMORY])
    return is_sound
