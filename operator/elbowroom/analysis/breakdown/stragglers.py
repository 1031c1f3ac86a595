"""Tasks that took much longer than the rest of their stage, and why. This module defines data skew."""

from enum import StrEnum
from functools import reduce

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.analysis.breakdown.warm_up import first_wave_warm_up
from elbowroom.analysis.spark_conf import sql_conf
from elbowroom.analysis.stages import has_operator
from elbowroom.analysis.tasks import TaskResource, TaskTable, TimeComponent
from elbowroom.units import MIB

STRAGGLER_RATIO = 1.5  # A straggler takes this many times its stage's median.
SKEW_RATIO = 2.5  # A skewed task has this many times its stage's median of data.
_MIN_EXCESS_SECONDS = 0.1
_MIN_SKEWED_SIZE = {"bytes": 16 * 1024, "records": 1000}  # Beside empty partitions, a few rows would count as skew.
# One key's rows compress well, and PySpark counts a batch as a record, so either unit may hide skew.
_SIZE_MEASURES = {
    ("read", "bytes"): ("input_bytes", "shuffle_read_bytes"),
    ("read", "records"): ("input_records", "shuffle_read_records"),
    ("wrote", "bytes"): ("output_bytes", "shuffle_write_bytes"),
    ("wrote", "records"): ("output_records", "shuffle_write_records"),
}


class StragglerCause(StrEnum):
    DATA_SKEW = "dataSkew"
    WARM_UP = "warmUp"
    GC = "gc"
    LAUNCH = "launch"
    DISK = "disk"
    NETWORK = "network"
    WAITING = "waiting"
    UNKNOWN = "unknown"


class TaskSize(Struct, frozen=True):
    """One measure of how much data each task handled."""

    verb: str  # "read" or "wrote".
    unit: str  # "bytes" or "records".
    amount: Vector
    median: Vector  # Of the task's stage.

    @property
    def ratio(self) -> Vector:
        return self.amount / np.maximum(self.median, _MIN_SKEWED_SIZE[self.unit] / SKEW_RATIO)


class Skew(Struct, frozen=True):
    is_skewed: Mask
    excess_seconds: Vector  # What a skewed task took beyond an ordinary one of its stage. 0 for the others.
    sizes: list[TaskSize]


def find_skew(table: TaskTable, among: Mask) -> Skew:
    """Finds the tasks that had far more data than the rest of their stage, and took much longer."""
    sizes = [
        TaskSize(verb, unit, amount := table.column(*fields), table.stage_median(amount, among))
        for (verb, unit), fields in _SIZE_MEASURES.items()
    ]
    ratio = reduce(np.maximum, (size.ratio for size in sizes))
    is_large = among & (ratio >= SKEW_RATIO) & (table.stage_sum(among) > 1) & ~_is_full_split(table)
    ordinary = _ordinary_seconds(table, among & ~is_large)
    # First tasks are slow whatever they read, so only what their size explains is counted.
    is_cold = table.is_executors_first | (table.is_first_wave & (table.parts[TimeComponent.OTHER_PROCESS] > 0))
    seconds = np.where(is_cold, np.minimum(table.seconds, ordinary * ratio), table.seconds)
    is_skewed = is_large & (seconds >= STRAGGLER_RATIO * ordinary)
    return Skew(is_skewed, is_skewed * (seconds - ordinary), sizes)


def classify_stragglers(table: TaskTable) -> dict[StragglerCause, Vector]:
    """Returns, for each cause, each straggler's seconds beyond its stage's median. A straggler has one cause."""
    seconds, succeeded = table.seconds, table.succeeded
    delays = {
        StragglerCause.WARM_UP: first_wave_warm_up(table, seconds),
        StragglerCause.GC: table.parts[TimeComponent.GC],
        StragglerCause.NETWORK: table.seconds_on(TaskResource.NETWORK),
        StragglerCause.DISK: table.seconds_on(TaskResource.DISK),
        StragglerCause.LAUNCH: table.parts[TimeComponent.LAUNCH],
        StragglerCause.WAITING: table.parts[TimeComponent.UNEXPLAINED] * table.has_cpu_times,
    }

    def is_ordinary(values: Vector) -> Mask:
        ordinary: Mask = values <= STRAGGLER_RATIO * table.stage_median(values, succeeded) + 1e-12
        return ordinary

    # The first that applies is the cause. A delay applies if the task would be ordinary without it.
    candidates = [
        (StragglerCause.DATA_SKEW, find_skew(table, succeeded).is_skewed),
        *((cause, is_ordinary(seconds - delay)) for cause, delay in delays.items()),
        (StragglerCause.WARM_UP, table.is_executors_first),
        (StragglerCause.UNKNOWN, succeeded),
    ]
    excess = seconds - table.stage_median(seconds, succeeded)
    unclassified = succeeded & ~is_ordinary(seconds) & (excess >= _MIN_EXCESS_SECONDS)
    found = {cause: np.zeros(len(seconds)) for cause in StragglerCause}
    for cause, applies in candidates:
        found[cause] += excess * (unclassified & applies)
        unclassified &= ~applies
    return found


def without_skew(table: TaskTable, seconds: Vector) -> Vector:
    """Returns `seconds` with the excess of skewed tasks shared among all the tasks of their stage."""
    excess = classify_stragglers(table)[StragglerCause.DATA_SKEW] * seconds / np.maximum(table.seconds, 1e-9)
    even: Vector = seconds - excess + table.stage_sum(excess) / table.stage_sum(np.ones(len(seconds)))
    return even


def _is_full_split(table: TaskTable) -> Mask:
    """Spark cuts files into splits of one size, and the remainders are smaller. That is not skew."""
    split = sql_conf(table.run, table.stages[0]).size("spark.sql.files.maxPartitionBytes", 128 * MIB)
    scans = [has_operator(stage, "FileScanRDD") or has_operator(stage, "HadoopRDD") for stage in table.stages]
    read = table.column("input_bytes")
    is_full: Mask = np.array(scans)[table.stage] & (read >= 0.75 * split) & (read <= 1.1 * split)
    return is_full


def _ordinary_seconds(table: TaskTable, is_small: Mask) -> Vector:
    """A stage's first tasks pay for its warm-up, so they are compared with each other where that is possible."""
    first = table.is_first_wave
    median = table.stage_median(table.seconds, is_small)
    return np.where(first, np.maximum(table.stage_median(table.seconds, is_small & first), median), median)
