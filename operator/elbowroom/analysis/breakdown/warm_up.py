"""A core's first tasks in a stage are slow, until the JVM has compiled the stage's code. Each added core pays again."""

import numpy as np

from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.analysis.breakdown.by_stage import stage_median, stage_place, stage_sum
from elbowroom.analysis.tasks import TaskTable

_LEAST_LATER_TASKS = 2
_PHASE_ENDS = (1, 2, 4, 8, 16)  # In waves. After the last, a core is taken to be warm.


def first_wave_warm_up(work: TaskTable, seconds: Vector) -> Vector:
    """By task: what it paid for being the first of its stage on its core, beyond what its size explains."""
    first = work.is_first_wave
    extra = _beyond(work, seconds, ~first)
    paid: Vector = np.minimum(extra, stage_median(work, extra, first)) * first
    return paid


def warm_up_seconds(work: TaskTable, seconds: Vector) -> Vector:
    """By task: how much of these seconds it would not have spent on a warm core."""
    extra, by_phase = _costs(work, seconds)
    paid: Vector = np.minimum(extra, _in_waves(by_phase, work.wave))
    return paid


def seconds_on_other_slots(work: TaskTable, seconds: Vector, slots: Vector, slot_factor: float) -> Vector:
    """Each task's time in the wave in which it would run. `slots` are those that it would find."""
    extra, by_phase = _costs(work, seconds)
    # Executors that came and went make the first wave wider than the slots.
    width = np.maximum(np.rint(stage_sum(work, work.is_first_wave) * slot_factor), slots)
    new_wave = stage_place(work, np.lexsort((work.wave, work.stage))) // width
    changed: Vector = seconds + np.maximum(_in_waves(by_phase, new_wave) - _in_waves(by_phase, work.wave), -extra)
    return changed


def _costs(work: TaskTable, seconds: Vector) -> tuple[Vector, Vector]:
    """By task: its seconds beyond a warm one's, and for each phase, what its stage's tasks paid then."""
    extra = _beyond(work, seconds, work.wave >= np.maximum(stage_median(work, work.wave, work.wave >= 0), 1))
    phase = np.searchsorted(_PHASE_ENDS, work.wave, side="right")
    costs = [stage_median(work, extra, phase == number) for number in range(len(_PHASE_ENDS))]
    return extra, np.minimum.accumulate([*costs, np.zeros(len(seconds))])  # Warmth is never lost.


def _in_waves(by_phase: Vector, waves: Vector) -> Vector:
    return by_phase[np.searchsorted(_PHASE_ENDS, waves, side="right"), np.arange(len(waves))]


def _beyond(work: TaskTable, seconds: Vector, warm: Mask) -> Vector:
    """Beyond what a warm task of its size takes. 0 in a stage with too few of those."""
    usual_size = stage_median(work, work.read_bytes, warm)
    larger = np.maximum(work.read_bytes / np.where(usual_size, usual_size, np.inf), 1)
    extra = np.maximum(seconds - stage_median(work, seconds, warm) * larger, 0)
    known: Vector = extra * (stage_sum(work, warm) >= _LEAST_LATER_TASKS)
    return known
