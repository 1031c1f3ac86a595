"""Time lost to a heap that is too small, and notes on one that is nearly full or mostly unused."""

import re
from contextlib import suppress

import numpy as np

from elbowroom.analysis import advice as words
from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.analysis.breakdown.by_stage import stage_sum
from elbowroom.analysis.finding import Finding, Reason
from elbowroom.analysis.rules.case import Case
from elbowroom.analysis.rules.match import RuleMatch, worst_stage
from elbowroom.analysis.rules.partition_advice import repartition
from elbowroom.analysis.rules.shapes import column
from elbowroom.analysis.rules.spark_conf import heap_of
from elbowroom.analysis.tasks import TaskTable, TimeComponent
from elbowroom.api.conf.properties import sizing_of
from elbowroom.errors import InputError
from elbowroom.spark.run import Executor, Run
from elbowroom.text import counted
from elbowroom.units import GIB, MIB

_HIGH_GC_SHARE = 0.1
_USUAL_GC_SHARE = 0.03
_LEAST_GC_SECONDS = 1.2
_YOUNG_GC_SECONDS = 3  # What a JVM may spend while its heap grows to size.
_YOUNG_LIMIT = re.compile(r"-(Xmn|XX:MaxNewSize=)\d{1,6}[kKmM]")
# For encoding, compressing and merging, beside any wait for the disk.
_SPILLED_DISK_BYTES_A_SECOND = 50 * MIB
_SPILLED_MEMORY_BYTES_A_SECOND = 400 * MIB
_MOST_SPILL_SHARE = 0.5
_FULL_SHARE = 0.95
_UNUSED_SHARE = 0.5
_HEADROOM = 1.5
_LEAST_SAMPLED_SECONDS = 60  # Spark samples memory every ten seconds.


def gc_pressure(case: Case, among: Mask) -> RuleMatch | None:
    work = case.work
    gc = work.parts[TimeComponent.GC]
    share = stage_sum(work, gc * among) / np.maximum(stage_sum(work, work.seconds * among), 1e-9)
    tasks = among & (share >= _HIGH_GC_SHARE) & (gc > 0)
    paused = (tasks * gc / case.shapes.slots).sum()
    if paused < _LEAST_GC_SECONDS or (
        paused < _YOUNG_GC_SECONDS and gc[tasks].sum() < 2 * _HIGH_GC_SHARE * work.seconds[tasks].sum()
    ):
        return None
    removable = tasks * gc / np.maximum(work.seconds, 1e-9) * (1 - _USUAL_GC_SHARE / np.maximum(share, 1e-9))
    row = int(worst_stage(work, removable)[0])
    evidence = f"garbage collection took {share[row]:.0%} of the task time of {words.stage_of_task(work, row)}."
    heap, peak = heap_of(case.run), _fullest(case.run).peak_heap_bytes
    if heap and 0 < peak <= heap.size:
        evidence += f" The heap peaked at {words.format_bytes(peak)} of {words.format_bytes(heap.size)}."
    other = "cache less, or serialised" if work.stages[work.stage[row]].cached_rdds else "keep fewer objects alive"
    if heap and (limit := _YOUNG_LIMIT.search(case.run.settings.get(f"spark.{heap.role}.extraJavaOptions", ""))):
        advice = f"Remove {limit[0]} from spec.{heap.role}.javaOptions, so that the young generation can grow."
    elif heap and 0 < peak < _UNUSED_SHARE * heap.size and work.span >= _LEAST_SAMPLED_SECONDS:
        advice = "The heap has room, so create fewer objects for each row: prefer built-in functions to UDFs and RDDs."
    else:
        advice = f"{_more_heap(case.run)}, or {other}."
    return RuleMatch(reason=Reason.GC_PRESSURE, removable=removable, tasks=tasks, evidence=evidence, advice=advice)


def spill(case: Case, among: Mask) -> RuleMatch | None:
    work = case.work
    on_disk, in_memory = (column(work, name) * among for name in ("disk_spill_bytes", "memory_spill_bytes"))
    tasks = on_disk > 0
    if not tasks.any():
        return None
    removable = spill_share(work) * among
    rows = worst_stage(work, removable)
    row, count = int(rows[on_disk[rows].argmax()]), case.shapes.tasks[rows[0]]
    evidence = (
        f"{words.stage_of_task(work, row)} spilled {words.format_bytes(on_disk[rows].sum())} to disk "
        f"({words.format_bytes(in_memory[rows].sum())} in memory), in {tasks[rows].sum()} of {counted(round(count), 'task')}."
    )
    # What a task spilled, over the most that it held, is about how many times too large it was.
    held = work.tasks[row].peak_memory_bytes
    finer = float(np.clip(1 + in_memory[row] / held, 2, 16)) if held else 4
    partitions = words.partition_count(count * finer, case.shapes.slots[row])
    smaller = repartition(
        case.run, work.stages[work.stage[row]], work.tasks[row], partitions, work.read_bytes[rows].sum()
    )
    advice = f"{_forced_spill(case.run) or _more_heap(case.run)}, or make its tasks smaller. {smaller}"
    return RuleMatch(reason=Reason.SPILL, removable=removable, tasks=tasks, evidence=evidence, advice=advice)


def spill_share(work: TaskTable) -> Vector:
    """By task, an estimate. Spark does not time spills."""
    computing = np.maximum(
        column(work, "disk_spill_bytes") / _SPILLED_DISK_BYTES_A_SECOND,
        column(work, "memory_spill_bytes") / _SPILLED_MEMORY_BYTES_A_SECOND,
    )
    waiting = np.minimum(
        work.parts[TimeComponent.SPILL], 2 * computing
    )  # Or a slight spill would be blamed for every wait.
    share: Vector = np.minimum((computing + waiting) / np.maximum(work.seconds, 1e-9), _MOST_SPILL_SHARE)
    return share * (column(work, "disk_spill_bytes") > 0)


def memory_notes(case: Case) -> list[Finding]:
    """A peak includes garbage, so it overstates the need, and it is sampled, so it can miss a short one."""
    run, heap, fullest = case.run, heap_of(case.run), _fullest(case.run)
    if not (heap and 0 < fullest.peak_heap_bytes <= heap.size):
        return []
    peak = fullest.peak_heap_bytes
    used = f"executors' heaps peaked at {words.format_bytes(peak)} of {words.format_bytes(heap.size)} ({peak / heap.size:.0%})."
    if note := _full_pod(run):
        return [note]
    if peak >= _FULL_SHARE * heap.size:
        advice = (
            f"Before the input grows, raise spec.{heap.role}.memory to {words.memory_value(heap.size * _HEADROOM)}."
        )
        return [_note(Reason.MEMORY_NEARLY_FULL, fullest, used, advice)]
    is_spare = peak < _UNUSED_SHARE * heap.size and heap.size - max(peak * _HEADROOM, GIB) >= GIB
    is_seen_whole = run.complete and not run.failed and case.work.span >= _LEAST_SAMPLED_SECONDS
    if is_spare and is_seen_whole and not column(case.work, "disk_spill_bytes").any():
        # One run may have been a small one, so it justifies no more than halving the heap.
        less = words.memory_value(max(peak * _HEADROOM, heap.size / 2, GIB))
        advice = f"If this run was among the job's largest, lower spec.{heap.role}.memory to {less}."
        return [_note(Reason.UNUSED_MEMORY, fullest, used, advice)]
    return []


def _full_pod(run: Run) -> Finding | None:
    fullest = max(run.executors, key=lambda one: one.peak_resident_bytes)
    if kind := run.settings.get("spark.kubernetes.resource.type"):
        with suppress(InputError):
            sizing = sizing_of(run.settings, runs_on_jvm=kind == "java", spark_version=run.spark_version or "")
            peak, limit = fullest.peak_resident_bytes, sizing.memory_request
            if peak >= _FULL_SHARE * limit > 0:
                used = (
                    f"an executor's processes held {words.format_bytes(peak)} of its pod's {words.format_bytes(limit)}."
                )
                advice = f"Add {words.memory_value(limit / 4)} to spec.executor.memoryOverhead, before a pod is killed."
                return _note(Reason.MEMORY_NEARLY_FULL, fullest, used, advice)
    return None


def _note(reason: Reason, executor: Executor, message: str, advice: str) -> Finding:
    return Finding(reason=reason, executors=[executor.id], stages=[], lost_seconds=0, message=message, advice=advice)


def _fullest(run: Run) -> Executor:
    workers = [one for one in run.executors if one.id != "driver"] or run.executors
    return max(workers, key=lambda one: one.peak_heap_bytes, default=Executor(id=""))


def _more_heap(run: Run) -> str:
    if heap := heap_of(run):
        return (
            f"Raise spec.{heap.role}.memory from {words.format_bytes(heap.size)} to {words.memory_value(2 * heap.size)}"
        )
    return "Double spec.executor.memory"


def _forced_spill(run: Run) -> str | None:
    """More memory does not help where a setting makes tasks spill."""
    for name in (
        "spark.shuffle.spill.numElementsForceSpillThreshold",
        "spark.shuffle.spill.maxSizeInBytesForSpillThreshold",
    ):
        if name in run.settings:
            return f"Remove {name} from spec.sparkConf"
    with suppress(ValueError):
        if 0 < (fraction := float(run.settings.get("spark.memory.fraction", "0.6"))) < 0.5:
            return f"Raise spark.memory.fraction from {fraction:g} to Spark's default of 0.6"
    return None
