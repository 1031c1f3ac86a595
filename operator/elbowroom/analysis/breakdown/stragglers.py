"""Tasks that took much longer than the rest of their stage, and why."""

from enum import StrEnum

import numpy as np

from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.analysis.breakdown.by_stage import stage_median
from elbowroom.analysis.breakdown.warm_up import first_wave_warm_up
from elbowroom.analysis.tasks import TaskResource, TaskTable, TimeComponent

STRAGGLER_RATIO = 1.5  # Times the stage's median.
_LEAST_EXCESS_SECONDS = 0.1
_LEAST_SKEWED_BYTES = 64 * 1024  # Beside empty partitions, a few rows would count as skew.
_LEAST_SKEWED_RECORDS = 1000  # One key's rows compress well, so bytes may hide it.


class StragglerCause(StrEnum):
    DATA_SKEW = "dataSkew"
    WARM_UP = "warmUp"
    GC = "gc"
    LAUNCH = "launch"
    DISK = "disk"
    NETWORK = "network"
    WAITING = "waiting"
    UNKNOWN = "unknown"


def classify_stragglers(work: TaskTable) -> dict[StragglerCause, Vector]:
    """By cause and task: its seconds beyond its stage's median, or 0. Each straggler has one cause."""
    seconds, succeeded = work.seconds, np.array([task.succeeded for task in work.tasks])
    waits = {
        StragglerCause.WARM_UP: first_wave_warm_up(work, seconds),
        StragglerCause.GC: work.parts[TimeComponent.GC],
        StragglerCause.NETWORK: work.seconds_on(TaskResource.NETWORK),
        StragglerCause.DISK: work.seconds_on(TaskResource.DISK),
        StragglerCause.LAUNCH: work.parts[TimeComponent.LAUNCH],
        StragglerCause.WAITING: work.parts[TimeComponent.UNEXPLAINED] * work.has_cpu_times,
    }

    def is_ordinary(values: Vector) -> Mask:
        ordinary: Mask = values <= STRAGGLER_RATIO * stage_median(work, values, succeeded) + 1e-12
        return ordinary

    excess, is_skewed = seconds - stage_median(work, seconds, succeeded), np.zeros(len(seconds), bool)
    records = np.array([task.input_records + task.shuffle_read_records for task in work.tasks], float)
    for sizes, least in (work.read_bytes, _LEAST_SKEWED_BYTES), (records, _LEAST_SKEWED_RECORDS):
        is_skewed |= (sizes >= least) & ~is_ordinary(sizes) & is_ordinary(seconds / np.maximum(sizes, 1))
    in_turn = [
        (StragglerCause.DATA_SKEW, is_skewed),
        *((cause, is_ordinary(seconds - wait)) for cause, wait in waits.items()),
        (StragglerCause.WARM_UP, work.is_executors_first),
        (StragglerCause.UNKNOWN, succeeded),
    ]
    found = {cause: np.zeros(len(seconds)) for cause in StragglerCause}
    unsettled = succeeded & ~is_ordinary(seconds) & (excess >= _LEAST_EXCESS_SECONDS)
    for cause, holds in in_turn:
        found[cause] += excess * (unsettled & holds)
        unsettled &= ~holds
    return found


def without_skew(work: TaskTable, seconds: Vector) -> Vector:
    """What skewed tasks took beyond their stage's median is shared by all its tasks."""
    excess = classify_stragglers(work)[StragglerCause.DATA_SKEW] * seconds / np.maximum(work.seconds, 1e-9)
    shares = np.bincount(work.stage, excess) / np.bincount(work.stage)
    even: Vector = seconds - excess + shares[work.stage]
    return even
