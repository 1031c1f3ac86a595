"""Rules for stages with far too many tasks or too few."""

import re

import numpy as np

from elbowroom.analysis.advice import format_bytes, format_seconds, format_stage
from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.analysis.finding import ALWAYS_REPORTED_SECONDS, Finding, Reason
from elbowroom.analysis.rules.context import RuleContext, RuleMatch
from elbowroom.analysis.rules.repartitioning import TARGET_BYTES, Settings, repartition_advice, stage_bytes
from elbowroom.analysis.tasks import TaskTable, TimeComponent
from elbowroom.text import counted
from elbowroom.units import GIB

# Tiny tasks.
_TINY_SECONDS = 0.5
_MIN_TINY_TASKS = 1000  # In the run, or half as many in one stage. Spark's default of 200 is not worth reporting.
_MIN_WAVES = 10
_MIN_OVERHEAD_SHARE = 0.3
_NEARLY_EMPTY_BYTES = 64 * 1024
_SETUP_SECONDS = 0.01  # Within a task's run time, for opening its reader and writer.
_WORKER_HANDOFF_SECONDS = 0.1  # For handing a task to a Python worker.

# Partition sizes.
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
    removable = _costliest_kind(context, removable)
    rows = context.worst_stage(removable)
    row = int(rows[table.read_bytes[rows].argmax()])
    evidence = (
        f"{format_stage(table.stage_of(row))} ran {table.stage_tasks[row]:,.0f} tasks with a median of "
        f"{format_seconds(median[row])}, and starting them took {share[row]:.0%} of their time."
    )
    count = min(stage_bytes(table, row) / TARGET_BYTES, table.stage_tasks[row] / 4)
    return _match(Reason.TINY_TASKS, removable, evidence, *repartition_advice(context, row, count))


def large_partitions(context: RuleContext, among: Mask) -> RuleMatch | None:
    """Large partitions cost time when the last tasks leave cores idle. Their cost in memory is reported as Spill."""
    table = context.table
    median = table.stage_median(table.read_bytes, table.succeeded)
    is_large = among & (median >= _LARGE_BYTES) & ((table.stage_tasks > 1) | (table.stage_slots < 2))
    removable = _costliest_kind(context, _splittable_share(table, is_large))
    if not removable.any():
        return None
    rows = context.worst_stage(removable)
    row = int(rows[table.read_bytes[rows].argmax()])
    evidence = (
        f"{format_stage(table.stage_of(row))} had {counted(round(table.stage_tasks[row]), 'task')} of up to "
        f"{format_bytes(table.read_bytes[row])}, so the cores were idle for {1 - table.stage_utilization[row]:.0%} of "
        "that stage."
    )
    return _match(
        Reason.LARGE_PARTITIONS,
        removable,
        evidence,
        *repartition_advice(context, row, stage_bytes(table, row) / TARGET_BYTES),
    )


def huge_partition_notes(context: RuleContext) -> list[Finding]:
    table = context.table
    if table.read_bytes[row := int(table.read_bytes.argmax())] < _HUGE_BYTES:
        return []
    advice, settings = repartition_advice(context, row, stage_bytes(table, row) / TARGET_BYTES)
    note = Finding(
        reason=Reason.LARGE_PARTITIONS,
        executors=[table.tasks[row].executor],
        stages=[table.tasks[row].stage],
        lost_seconds=0,
        message=f"A task of {format_stage(table.stage_of(row))} read {format_bytes(table.read_bytes[row])}, and would "
        f"take {format_seconds(table.seconds[row])} to run again if its executor were lost.",
        advice=advice,
        settings=settings,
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
    rows = context.worst_stage(removable := _costliest_kind(context, removable))
    row = int(rows[table.seconds[rows].argmax()])
    evidence = (
        f"{format_stage(table.stage_of(row))} ran {counted(round(table.stage_tasks[row]), 'task')} for "
        f"{format_seconds(table.stage_seconds[row])} where {table.stage_slots[row]:.0f} could run at once, so "
        f"the cores were idle for {1 - table.stage_utilization[row]:.0%} of that stage."
    )
    return _match(Reason.IDLE_CORES, removable, evidence, *repartition_advice(context, row, 0))


def _match(reason: Reason, removable: Vector, evidence: str, advice: str, settings: Settings) -> RuleMatch:
    tasks = removable > 0
    return RuleMatch(
        reason=reason, removable=removable, tasks=tasks, evidence=evidence, advice=advice, settings=settings
    )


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


def _costliest_kind(context: RuleContext, removable: Vector) -> Vector:
    """Keeps the stages that lose most among those whose partitions have one source, so that one advice fits them."""
    sources = np.array([source.value for source in context.partition_sources])
    costliest = np.bincount(sources, context.stage_savings(removable)).argmax()
    kept: Vector = removable * (sources[context.table.stage] == costliest)
    return kept
