"""Rules for stages with far too many tasks or too few, and the advice on how to change their number."""

import math
import re

import numpy as np

from elbowroom.analysis.advice import format_bytes, format_seconds, format_stage, size_value
from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.analysis.finding import ALWAYS_REPORTED_SECONDS, Finding, Reason
from elbowroom.analysis.rules.context import RuleContext, RuleMatch
from elbowroom.analysis.spark_conf import PartitionSource, SqlConf, partition_source, sql_conf
from elbowroom.analysis.stages import has_operator
from elbowroom.analysis.tasks import TaskTable, TimeComponent
from elbowroom.text import counted
from elbowroom.units import GIB, MIB

ADAPTIVE = "spark.sql.adaptive"
_SHUFFLE_PARTITIONS = "spark.sql.shuffle.partitions"

# Tiny tasks.
_TINY_SECONDS = 0.5
_MIN_TINY_TASKS = 1000  # In the run, or half as many in one stage. Spark's default of 200 is not worth reporting.
_MIN_WAVES = 10
_MIN_OVERHEAD_SHARE = 0.3
_NEARLY_EMPTY_BYTES = 64 * 1024
_SETUP_SECONDS = 0.01  # Within a task's run time, for opening its reader and writer.
_WORKER_HANDOFF_SECONDS = 0.1  # For handing a task to a Python worker.

# Partition sizes.
_MIN_SPLIT_BYTES = 4 * MIB
_TARGET_BYTES = 128 * MIB
_LARGE_BYTES = GIB
_HUGE_BYTES = 5 * GIB

# Idle cores.
_MAX_UTILIZATION = 0.6
_MIN_IDLE_SHARE = 0.15  # Of the time in which tasks ran. Nearly every job has a narrow stage or two.
_COLD_START_SECONDS = 2  # Loading and compiling a new kind of stage, which each added task would do too.
_WORKER_START_SECONDS = 3  # The same, for Python.
# To sample data or infer its schema, Spark reads as few partitions as it can.
_SAMPLING = re.compile(r"(take|head|first|isEmpty|show|showString|parquet|csv|json|orc|load|table|runJob) at ")


def tiny_tasks(context: RuleContext, among: Mask) -> RuleMatch | None:
    table, parts = context.table, context.table.parts
    among = among & table.succeeded
    median = table.stage_median(table.seconds, among)
    handoff = np.minimum(parts[TimeComponent.OTHER_PROCESS], _WORKER_HANDOFF_SECONDS)
    fixed = parts[TimeComponent.LAUNCH] + _SETUP_SECONDS + handoff
    # A task that read next to nothing from a shuffle may still have worked, so only half of its time is overhead.
    is_nearly_empty = (table.column("shuffle_read_bytes") > 0) & (table.read_bytes < _NEARLY_EMPTY_BYTES)
    overhead = np.minimum(np.maximum(fixed, is_nearly_empty * table.seconds / 2), table.seconds) * among
    share = table.stage_sum(overhead) / np.maximum(table.stage_sum(table.seconds * among), 1e-9)
    is_many = table.stage_sum(among) >= _MIN_WAVES * table.stage_slots
    tasks = among & is_many & (median < _TINY_SECONDS) & (share >= _MIN_OVERHEAD_SHARE)
    if max(tasks.sum(), 2 * table.stage_sum(tasks).max()) < _MIN_TINY_TASKS:
        return None
    removable = tasks * overhead / np.maximum(table.seconds, 1e-9) * (1 - 2 * table.stage_slots / table.stage_tasks)
    rows = context.worst_stage(removable)
    row = int(rows[table.read_bytes[rows].argmax()])
    evidence = (
        f"{format_stage(table.stage_of(row))} ran {table.stage_tasks[row]:,.0f} tasks with a median of "
        f"{format_seconds(median[row])}, and starting them took {share[row]:.0%} of their time."
    )
    count = min(_stage_bytes(table, row) / _TARGET_BYTES, table.stage_tasks[row] / 4)
    advice = repartition_advice(context, row, count)
    return RuleMatch(reason=Reason.TINY_TASKS, removable=removable, tasks=tasks, evidence=evidence, advice=advice)


def large_partitions(context: RuleContext, among: Mask) -> RuleMatch | None:
    """Large partitions cost time when the last tasks leave cores idle. Their cost in memory is reported as Spill."""
    table = context.table
    median = table.stage_median(table.read_bytes, table.succeeded)
    removable = _splittable_share(table, among & (median >= _LARGE_BYTES))
    if not removable.any():
        return None
    rows = context.worst_stage(removable)
    row = int(rows[table.read_bytes[rows].argmax()])
    evidence = (
        f"{format_stage(table.stage_of(row))} had {counted(round(table.stage_tasks[row]), 'task')} of up to "
        f"{format_bytes(table.read_bytes[row])}, so the cores were idle for {1 - table.stage_utilization[row]:.0%} of "
        "that stage."
    )
    advice = repartition_advice(context, row, _stage_bytes(table, row) / _TARGET_BYTES)
    return RuleMatch(
        reason=Reason.LARGE_PARTITIONS, removable=removable, tasks=removable > 0, evidence=evidence, advice=advice
    )


def huge_partition_notes(context: RuleContext) -> list[Finding]:
    table = context.table
    if table.read_bytes[row := int(table.read_bytes.argmax())] < _HUGE_BYTES:
        return []
    note = Finding(
        reason=Reason.LARGE_PARTITIONS,
        executors=[table.tasks[row].executor],
        stages=[table.tasks[row].stage],
        lost_seconds=0,
        message=f"A task of {format_stage(table.stage_of(row))} read {format_bytes(table.read_bytes[row])}, and would "
        f"take {format_seconds(table.seconds[row])} to run again if its executor were lost.",
        advice=repartition_advice(context, row, _stage_bytes(table, row) / _TARGET_BYTES),
    )
    return [note]


def few_partitions(context: RuleContext, among: Mask) -> RuleMatch | None:
    table = context.table
    is_sampling = np.array([bool(_SAMPLING.match(stage.name)) and not stage.parents for stage in table.stages])
    is_sample = is_sampling[table.stage] & (table.column("output_bytes", "shuffle_write_bytes") == 0)
    is_narrow = (table.stage_tasks < np.rint(table.stage_slots)) & (table.stage_utilization <= _MAX_UTILIZATION)
    removable = _splittable_share(table, among & is_narrow & ~(is_sample & (table.stage_tasks == 1)))
    threshold = min(_MIN_IDLE_SHARE * table.span, ALWAYS_REPORTED_SECONDS)
    if not removable.any() or context.replay.saved(table.seconds * (1 - removable)) < threshold:
        return None
    rows = context.worst_stage(removable)
    row = int(rows[table.seconds[rows].argmax()])
    evidence = (
        f"{format_stage(table.stage_of(row))} ran {counted(round(table.stage_tasks[row]), 'task')} for "
        f"{format_seconds(table.stage_seconds[row])} where {table.stage_slots[row]:.0f} could run at once, so "
        f"the cores were idle for {1 - table.stage_utilization[row]:.0%} of that stage."
    )
    advice = repartition_advice(context, row, 0)
    if table.stage_tasks[row] == 1 and has_operator(table.stage_of(row), "Window"):
        advice = f"Give the window a partitionBy: without one, all rows go to one task. Otherwise: {advice}"
    return RuleMatch(
        reason=Reason.IDLE_CORES, removable=removable, tasks=removable > 0, evidence=evidence, advice=advice
    )


def repartition_advice(context: RuleContext, row: int, at_least: float) -> str:
    """Says how to give the stage of a task at least this many partitions."""
    table, stage = context.table, context.table.stage_of(row)
    count = partition_count(at_least, table.stage_slots[row])
    size, conf = _stage_bytes(table, row) / count, sql_conf(context.run, stage)
    source, is_fewer = partition_source(stage, table.tasks[row]), count < stage.task_count
    if has_operator(stage, "CoalescedRDD") and not has_operator(stage, "ShuffledRDD") and not is_fewer:
        return f"Replace coalesce with repartition({count}): coalesce also narrows earlier steps."
    if source is PartitionSource.SQL_SHUFFLE:
        # Adaptive execution only merges the partitions that it is given.
        if has_operator(stage, "AQEShuffleRead") and stage.task_count <= count <= conf.size(_SHUFFLE_PARTITIONS, 200):
            name = "coalescePartitions.minPartitionSize" if size < MIB else "advisoryPartitionSizeInBytes"
            settings = {f"{ADAPTIVE}.{name}": size_value(size)}
        else:
            can_merge = is_fewer and conf.version >= (3, 0) and not conf.is_adaptive
            settings = {_SHUFFLE_PARTITIONS: str(count)} | ({f"{ADAPTIVE}.enabled": "true"} if can_merge else {})
        return f"Set {format_settings(context, conf, settings)}, or call repartition({count}) before it."
    if source is PartitionSource.SQL_FILES and size >= _MIN_SPLIT_BYTES:
        gzip = "" if is_fewer else f" Gzip files cannot be split, so call repartition({count}) after reading those."
        return f"Set {format_settings(context, conf, {'spark.sql.files.maxPartitionBytes': size_value(size)})}.{gzip}"
    call = f"{'coalesce' if is_fewer else 'repartition'}({count})"
    return {
        PartitionSource.RDD_SHUFFLE: f"Pass numPartitions={count} to the shuffle, or set "
        f"spark.default.parallelism={count}.",
        PartitionSource.JDBC: f"Read the table with numPartitions={count}, partitionColumn, lowerBound and upperBound.",
        PartitionSource.SQL_FILES: f"Call {call} straight after reading.",
        PartitionSource.CODE: f"Create its data with {count} partitions, or call {call} on it first.",
    }[source]


def partition_count(at_least: float, slots: float) -> int:
    """Rounds a number of partitions up to whole waves, and to at least two of them."""
    return round(slots) * max(math.ceil(at_least / round(slots)), 2)


def format_settings(context: RuleContext, conf: SqlConf, settings: dict[str, str]) -> str:
    """Lists settings and where to make them. What the job's code sets overrides its configuration."""
    where = "the code" if conf.set_in_code & settings.keys() else context.fields.spark_conf
    return f"{', '.join(f'{name}={value}' for name, value in settings.items())} in {where}"


def _splittable_share(table: TaskTable, among: Mask) -> Vector:
    """Returns the share by which each task's stage would shrink if its work filled the idle slots."""
    among = among & table.in_complete_stage
    running = np.maximum(table.stage_median(table.seconds - table.parts[TimeComponent.LAUNCH], among), 1e-9)
    in_worker = table.stage_median(table.parts[TimeComponent.OTHER_PROCESS], among)
    firsts: dict[tuple[str, ...], int] = {}
    is_repeat = np.array([firsts.setdefault(stage.operators, at) != at for at, stage in enumerate(table.stages)])
    cold_start = _COLD_START_SECONDS + np.minimum(in_worker, _WORKER_START_SECONDS)
    fixed = np.where(is_repeat[table.stage], _TINY_SECONDS, cold_start)
    share: Vector = among * (1 - table.stage_utilization) * (running - fixed).clip(min=0) / running
    return share


def _stage_bytes(table: TaskTable, row: int) -> float:
    return float(table.read_bytes[table.rows[table.stage[row]]].sum())
