"""Stages cut into far too many tasks, or too few."""

import re

import numpy as np

from elbowroom.analysis import advice as words
from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.analysis.breakdown.by_stage import stage_median, stage_sum
from elbowroom.analysis.finding import ALWAYS_REPORTED_SECONDS, Finding, Reason
from elbowroom.analysis.rules.case import Case
from elbowroom.analysis.rules.match import RuleMatch, worst_stage
from elbowroom.analysis.rules.partition_advice import repartition
from elbowroom.analysis.rules.shapes import column
from elbowroom.analysis.rules.spark_conf import has_operator
from elbowroom.analysis.tasks import TimeComponent
from elbowroom.text import counted
from elbowroom.units import GIB, MIB

_TINY_SECONDS = 0.5
_LEAST_TINY_TASKS = 1000  # In the run, or half as many in a stage. Spark's default of 200 is not worth a word.
_NEXT_TO_NOTHING_BYTES = 64 * 1024
_LEAST_WAVES = 10
_LEAST_OVERHEAD_SHARE = 0.3
_SET_UP_SECONDS = 0.01  # Within a task's run time: opening its reader and writer.
_WORKER_SECONDS = 0.1  # Handing it to a Python worker.
_GOOD_BYTES = 128 * MIB
_LARGE_BYTES = GIB
_HUGE_BYTES = 5 * GIB
_MOST_BUSY_SHARE = 0.6
_COLD_SECONDS = 2  # Loading and compiling a new kind of stage, which each added task would do too.
_WORKER_START_SECONDS = 3  # More of the same, for Python.
_LEAST_IDLE_SHARE = 0.15  # Of the time in which tasks ran. Nearly every job has a narrow stage or two.
_PEEK = re.compile(r"(take|head|first|isEmpty|show|showString|parquet|csv|json|orc|load|table|runJob) at ")


def tiny_tasks(case: Case, among: Mask) -> RuleMatch | None:
    work, shapes, parts = case.work, case.shapes, case.work.parts
    among = among & shapes.succeeded
    median = stage_median(work, work.seconds, among)
    fixed = (
        parts[TimeComponent.LAUNCH] + _SET_UP_SECONDS + np.minimum(parts[TimeComponent.OTHER_PROCESS], _WORKER_SECONDS)
    )
    # The rest of a task that read next to nothing from a shuffle may be work, so half of it is counted.
    is_starved = (column(work, "shuffle_read_bytes") > 0) & (work.read_bytes < _NEXT_TO_NOTHING_BYTES)
    overhead = np.minimum(np.maximum(fixed, is_starved * work.seconds / 2), work.seconds) * among
    total = stage_sum(work, work.seconds * among)
    share = stage_sum(work, overhead) / np.maximum(total, 1e-9)
    is_many = stage_sum(work, among) >= _LEAST_WAVES * shapes.slots
    tasks = among & is_many & (median < _TINY_SECONDS) & (share >= _LEAST_OVERHEAD_SHARE)
    if max(tasks.sum(), 2 * stage_sum(work, tasks).max()) < _LEAST_TINY_TASKS:
        return None
    removable = tasks * overhead / np.maximum(work.seconds, 1e-9) * (1 - 2 * shapes.slots / shapes.tasks)
    rows = worst_stage(work, removable)
    row = int(rows[work.read_bytes[rows].argmax()])
    evidence = (
        f"{words.stage_of_task(work, row)} ran {shapes.tasks[row]:,.0f} tasks with a median of "
        f"{words.format_seconds(median[row])}, and starting them took {share[row]:.0%} of their time."
    )
    advice = _repartition(case, row, min(work.read_bytes[rows].sum() / _GOOD_BYTES, shapes.tasks[row] / 4))
    return RuleMatch(reason=Reason.TINY_TASKS, removable=removable, tasks=tasks, evidence=evidence, advice=advice)


def large_partitions(case: Case, among: Mask) -> RuleMatch | None:
    """Size costs time when the last tasks leave cores idle. What it costs in memory is told as spill."""
    work, shapes = case.work, case.shapes
    median = stage_median(work, work.read_bytes, shapes.succeeded)
    removable = _splittable(case, among & (median >= _LARGE_BYTES))
    if not removable.any():
        return None
    rows = worst_stage(work, removable)
    row = int(rows[work.read_bytes[rows].argmax()])
    evidence = (
        f"{words.stage_of_task(work, row)} had {counted(round(shapes.tasks[row]), 'task')} of up to "
        f"{words.format_bytes(work.read_bytes[row])}, which left {1 - shapes.busy_share[row]:.0%} of the cores' time idle."
    )
    advice = _repartition(case, row, work.read_bytes[rows].sum() / _GOOD_BYTES)
    return RuleMatch(
        reason=Reason.LARGE_PARTITIONS, removable=removable, tasks=removable > 0, evidence=evidence, advice=advice
    )


def huge_partition_notes(case: Case) -> list[Finding]:
    work = case.work
    if work.read_bytes[row := int(work.read_bytes.argmax())] < _HUGE_BYTES:
        return []
    note = Finding(
        reason=Reason.LARGE_PARTITIONS,
        executors=[work.tasks[row].executor],
        stages=[work.tasks[row].stage],
        lost_seconds=0,
        message=f"a task of {words.stage_of_task(work, row)} read {words.format_bytes(work.read_bytes[row])}, and would take "
        f"{words.format_seconds(work.seconds[row])} to run again if its executor were lost.",
        advice=_repartition(case, row, work.read_bytes[work.rows[work.stage[row]]].sum() / _GOOD_BYTES),
    )
    return [note]


def few_partitions(case: Case, among: Mask) -> RuleMatch | None:
    work, shapes = case.work, case.shapes
    # To peek at data or learn its schema, Spark reads as few partitions as it can.
    is_peek = np.array([bool(_PEEK.match(one.name)) and not one.parents for one in work.stages])[work.stage]
    is_peek &= column(work, "output_bytes", "shuffle_write_bytes") == 0
    is_narrow = (shapes.tasks < np.rint(shapes.slots)) & (shapes.busy_share <= _MOST_BUSY_SHARE)
    removable = _splittable(case, among & is_narrow & ~(is_peek & (shapes.tasks == 1)))
    least = min(_LEAST_IDLE_SHARE * work.span, ALWAYS_REPORTED_SECONDS)
    if not removable.any() or case.saved(work.seconds * (1 - removable)) < least:
        return None
    rows = worst_stage(work, removable)
    row = int(rows[work.seconds[rows].argmax()])
    evidence = (
        f"{words.stage_of_task(work, row)} ran {counted(round(shapes.tasks[row]), 'task')} for "
        f"{words.format_seconds(shapes.seconds[row])} where {shapes.slots[row]:.0f} could run at once, so "
        f"{1 - shapes.busy_share[row]:.0%} of the cores' time was idle."
    )
    advice = _repartition(case, row, 0)
    if shapes.tasks[row] == 1 and has_operator(work.stages[work.stage[row]], "Window"):
        advice = f"Give the window a partitionBy: without one, all rows go to one task. Otherwise: {advice}"
    return RuleMatch(
        reason=Reason.IDLE_CORES, removable=removable, tasks=removable > 0, evidence=evidence, advice=advice
    )


def _splittable(case: Case, among: Mask) -> Vector:
    """The share by which a stage would shrink if its work filled the idle slots."""
    work, shapes = case.work, case.shapes
    among = among & shapes.in_whole_stage
    running = np.maximum(stage_median(work, work.seconds - work.parts[TimeComponent.LAUNCH], among), 1e-9)
    in_worker = stage_median(work, work.parts[TimeComponent.OTHER_PROCESS], among)
    firsts: dict[tuple[str, ...], int] = {}
    is_repeat = np.array([firsts.setdefault(one.operators, at) != at for at, one in enumerate(work.stages)])[work.stage]
    fixed = np.where(is_repeat, _TINY_SECONDS, _COLD_SECONDS + np.minimum(in_worker, _WORKER_START_SECONDS))
    removable: Vector = among * (1 - shapes.busy_share) * (running - fixed).clip(min=0) / running
    return removable


def _repartition(case: Case, row: int, least: float) -> str:
    work, number = case.work, case.work.stage[row]
    count = words.partition_count(least, case.shapes.slots[row])
    return repartition(case.run, work.stages[number], work.tasks[row], count, work.read_bytes[work.rows[number]].sum())
