"""Rules for time lost to a heap that is too small, and notes on one that is nearly full or mostly unused."""

import re
from contextlib import suppress

import numpy as np

from elbowroom.analysis.advice import format_bytes, format_stage, memory_value
from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.analysis.finding import Finding, Reason
from elbowroom.analysis.rules.context import RuleContext, RuleMatch
from elbowroom.analysis.rules.repartitioning import repartition_advice
from elbowroom.analysis.spark_conf import task_heap
from elbowroom.analysis.tasks import TaskTable, TimeComponent
from elbowroom.api.conf.properties import sizing_of
from elbowroom.errors import InputError
from elbowroom.spark.run import Executor, Run
from elbowroom.text import counted
from elbowroom.units import GIB, MIB

# Garbage collection. Shares are of task time.
_HIGH_GC_SHARE = 0.1
_NORMAL_GC_SHARE = 0.03
_MIN_GC_SECONDS = 1.2
_HEAP_GROWTH_GC_SECONDS = 3  # What a JVM may spend while its heap grows to size.
_YOUNG_GENERATION_LIMIT = re.compile(r"-(Xmn|XX:MaxNewSize=)\d{1,6}[kKmM]")

# Spills. The rates are for encoding, compressing and merging, without any wait for the disk.
_SPILL_DISK_BYTES_PER_SECOND = 50 * MIB
_SPILL_MEMORY_BYTES_PER_SECOND = 400 * MIB
_MAX_SPILL_SHARE = 0.5
_FORCED_SPILL_SETTINGS = (
    "spark.shuffle.spill.numElementsForceSpillThreshold",
    "spark.shuffle.spill.maxSizeInBytesForSpillThreshold",
)

# Peak memory. Shares are of the heap or of the pod's limit.
_FULL_SHARE = 0.95
_UNUSED_SHARE = 0.5
_HEADROOM = 1.5
_MIN_SAMPLED_SECONDS = 60  # Spark samples memory every ten seconds.


def gc_pressure(context: RuleContext, among: Mask) -> RuleMatch | None:
    table = context.table
    gc = table.parts[TimeComponent.GC]
    share = table.stage_sum(gc * among) / np.maximum(table.stage_sum(table.seconds * among), 1e-9)
    tasks = among & (share >= _HIGH_GC_SHARE) & (gc > 0)
    paused = (tasks * gc / table.stage_slots).sum()
    is_moderate = gc[tasks].sum() < 2 * _HIGH_GC_SHARE * table.seconds[tasks].sum()
    if paused < (_HEAP_GROWTH_GC_SECONDS if is_moderate else _MIN_GC_SECONDS):
        return None
    removable = tasks * gc / np.maximum(table.seconds, 1e-9) * (1 - _NORMAL_GC_SHARE / np.maximum(share, 1e-9))
    row = int(context.worst_stage(removable)[0])
    evidence = f"garbage collection took {share[row]:.0%} of the task time of {format_stage(table.stage_of(row))}."
    heap, peak = task_heap(context.run), _fullest_executor(context.run).peak_heap_bytes
    if heap and 0 < peak <= heap.size:
        evidence += f" The heap peaked at {format_bytes(peak)} of {format_bytes(heap.size)}."
    options = context.run.settings.get(f"spark.{heap.role}.extraJavaOptions", "") if heap else ""
    if heap and (limit := _YOUNG_GENERATION_LIMIT.search(options)):
        field = context.fields.of(heap.role).java_options
        advice = f"Remove {limit[0]} from {field}, so that the young generation can grow."
    elif heap and 0 < peak < _UNUSED_SHARE * heap.size and table.span >= _MIN_SAMPLED_SECONDS:
        advice = "The heap has room, so create fewer objects for each row: prefer built-in functions to UDFs and RDDs."
    else:
        other = (
            "cache less data or cache it serialised" if table.stage_of(row).cached_rdds else "keep fewer objects alive"
        )
        advice = f"{_more_heap(context)}, or {other}."
    return RuleMatch(reason=Reason.GC_PRESSURE, removable=removable, tasks=tasks, evidence=evidence, advice=advice)


def spill(context: RuleContext, among: Mask) -> RuleMatch | None:
    table = context.table
    on_disk = table.column("disk_spill_bytes") * among
    if not (tasks := on_disk > 0).any():
        return None
    in_memory, removable = table.column("memory_spill_bytes") * among, spill_share(table) * among
    rows = context.worst_stage(removable)
    row, count = int(rows[on_disk[rows].argmax()]), table.stage_tasks[rows[0]]
    evidence = (
        f"{format_stage(table.stage_of(row))} spilled {format_bytes(on_disk[rows].sum())} to disk "
        f"({format_bytes(in_memory[rows].sum())} in memory), in {tasks[rows].sum()} of {counted(round(count), 'task')}."
    )
    # What a task spilled, divided by the most that it held, is about how many times too large it was.
    peak = table.tasks[row].peak_memory_bytes
    factor = float(np.clip(1 + in_memory[row] / peak, 2, 16)) if peak else 4
    smaller, settings = repartition_advice(context, row, count * factor)
    advice = f"{_undo_forced_spill(context) or _more_heap(context)}."
    advice += f" Or make the stage's tasks smaller. {smaller}" if smaller else ""
    return RuleMatch(
        reason=Reason.SPILL, removable=removable, tasks=tasks, evidence=evidence, advice=advice, settings=settings
    )


def spill_share(table: TaskTable) -> Vector:
    """Estimates the share of each task's time that it spent spilling, which Spark does not time."""
    on_disk = table.column("disk_spill_bytes")
    computing = np.maximum(
        on_disk / _SPILL_DISK_BYTES_PER_SECOND, table.column("memory_spill_bytes") / _SPILL_MEMORY_BYTES_PER_SECOND
    )
    # Without this cap, a slight spill would be blamed for every wait.
    waiting = np.minimum(table.parts[TimeComponent.SPILL], 2 * computing)
    share: Vector = np.minimum((computing + waiting) / np.maximum(table.seconds, 1e-9), _MAX_SPILL_SHARE)
    return share * (on_disk > 0)


def memory_notes(context: RuleContext) -> list[Finding]:
    """Notes memory that was nearly full or mostly unused.

    A heap's peak includes garbage, so it overstates the need. It is also sampled, so it can miss a short spike.
    """
    run, heap, fullest = context.run, task_heap(context.run), _fullest_executor(context.run)
    if not (heap and 0 < fullest.peak_heap_bytes <= heap.size):
        return []
    if note := _full_pod_note(context):
        return [note]
    peak, field = fullest.peak_heap_bytes, context.fields.of(heap.role).memory
    used = f"Heap use peaked at {format_bytes(peak)}, {peak / heap.size:.0%} of the {format_bytes(heap.size)} heap."
    if peak >= _FULL_SHARE * heap.size:
        advice = f"Before the input grows, raise {field} to {memory_value(heap.size * _HEADROOM)}."
        return [_note(Reason.MEMORY_NEARLY_FULL, fullest, used, advice)]
    has_spare = peak < _UNUSED_SHARE * heap.size and heap.size - max(peak * _HEADROOM, GIB) >= GIB
    is_well_sampled = run.complete and not run.failed and context.table.span >= _MIN_SAMPLED_SECONDS
    if has_spare and is_well_sampled and not context.table.column("disk_spill_bytes").any():
        # One run may have been a small one, so it justifies no more than halving the heap.
        less = memory_value(max(peak * _HEADROOM, heap.size / 2, GIB))
        advice = f"If this run was among the job's largest, lower {field} to {less}."
        return [_note(Reason.UNUSED_MEMORY, fullest, used, advice)]
    return []


def _full_pod_note(context: RuleContext) -> Finding | None:
    run = context.run
    fullest = max(run.executors, key=lambda executor: executor.peak_resident_bytes)
    if language := run.settings.get("spark.kubernetes.resource.type"):
        with suppress(InputError):
            sizing = sizing_of(run.settings, runs_on_jvm=language == "java", spark_version=run.spark_version or "")
            peak, limit = fullest.peak_resident_bytes, sizing.memory_request
            if peak >= _FULL_SHARE * limit > 0:
                used = f"An executor's processes held {format_bytes(peak)} of its pod's {format_bytes(limit)}."
                field = context.fields.executor.memory_overhead
                advice = f"Add {memory_value(limit / 4)} to {field} before a pod is OOM-killed."
                return _note(Reason.MEMORY_NEARLY_FULL, fullest, used, advice)
    return None


def _note(reason: Reason, executor: Executor, message: str, advice: str) -> Finding:
    return Finding(reason=reason, executors=[executor.id], stages=[], lost_seconds=0, message=message, advice=advice)


def _fullest_executor(run: Run) -> Executor:
    return max(run.task_executors, key=lambda executor: executor.peak_heap_bytes, default=Executor(id=""))


def _more_heap(context: RuleContext) -> str:
    if heap := task_heap(context.run):
        field = context.fields.of(heap.role).memory
        return f"Raise {field} from {format_bytes(heap.size)} to {memory_value(2 * heap.size)}"
    return f"Double {context.fields.executor.memory}"


def _undo_forced_spill(context: RuleContext) -> str | None:
    """More memory does not help where a setting makes tasks spill."""
    settings = context.run.settings
    for name in _FORCED_SPILL_SETTINGS:
        if name in settings:
            return f"Remove {name} from {context.fields.spark_conf}"
    with suppress(ValueError):
        if 0 < (fraction := float(settings.get("spark.memory.fraction", "0.6"))) < 0.5:
            return f"Raise spark.memory.fraction from {fraction:g} to Spark's default of 0.6"
    return None
