"""Summarises a run into the small record that its job's history keeps: its size, its resource demand and its steps.

The stages are reduced to a few steps that can be matched across runs. Stage ids change with adaptive execution and
iteration counts, so a step is identified by what it does.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean, median, quantiles

import numpy as np

from elbowroom.analysis.cores import CoreCapacity, core_capacity, count_setting, has_dynamic_allocation
from elbowroom.analysis.finding import INTERFERENCE, MAX_LISTED, FindingLike
from elbowroom.analysis.interference.usage import NodeEvidence, UsageMetric
from elbowroom.analysis.stages import ParallelGroup, parallel_groups, stage_signature
from elbowroom.api.conf.properties import MAX_EXECUTORS, memory_setting
from elbowroom.api.profile import Partitioning, ResourceDemand, RunOutcome, RunRecord, StepRecord, StepSource
from elbowroom.api.run_source import RunSource
from elbowroom.api.runtime_model import AllocationLimit, RuntimeEstimate
from elbowroom.prediction.numbers import rounded
from elbowroom.spark.run import Run, Task
from elbowroom.text import printable
from elbowroom.units import MIB

_PYTHON_OPERATOR = re.compile("Python|Pandas|InArrow")

# Spark asks for more executors after a second of backlog. If none has come in this time, the cluster had none to give.
_EXECUTOR_START_SECONDS = 60
_MAX_LOST_SHARE = 0.9
MAX_NAMED_STEPS = 6  # Shorter steps are merged by their source.
_MIN_ADAPTIVE_PARTITION_BYTES = 2**20  # Spark's default.
_MAX_SPLIT_BYTES = 2 * 128 * 2**20  # Twice Spark's default. Larger tasks read files that cannot be split.
_MAX_TASKS_PER_CORE = 3  # Spark's tuning guide advises a parallelism of two or three tasks for each core.
_RESERVED_HEAP_BYTES = 300 * MIB  # Spark keeps this much of the heap for itself.


def summarize(
    run: Run,
    *,
    input_size: float | None,
    contended: bool = False,
    findings: Sequence[FindingLike] = (),
    predicted: RuntimeEstimate | None = None,
    disk_rate: float = 0,
) -> RunRecord:
    """A contended run is learned from if its `findings` say what the interference cost."""
    outcome = _outcome(run, contended)
    capacity, groups = core_capacity(run), parallel_groups(run)
    lost = _lost_seconds(groups, findings if outcome is RunOutcome.CONTENDED else ())
    source_readers = [
        task
        for group, source in zip(groups, _step_sources(groups), strict=True)
        if source is not StepSource.CACHE
        for task in group.tasks
        if not task.output_lost
    ]
    input_bytes = sum(task.input_bytes for task in source_readers)
    return RunRecord(
        id=short_id(run),
        started=round(run.started, 3),
        seconds=round(max(0, run.seconds), 3),
        predicted=predicted,
        outcome=outcome,
        source=None if run.source is RunSource.EVENT_LOG else run.source,
        lost_seconds=round(sum(lost), 3) if any(lost) else None,
        cores=capacity.cores,
        allocation_limit=_allocation_limit(run, capacity, groups),
        task_cores=capacity.task_cores,
        declared_size=input_size,
        input_bytes=input_bytes,
        input_records=sum(task.input_records for task in source_readers),
        task_seconds=rounded(sum(task.finished - task.launched for group in groups for task in group.tasks)),
        cache_bytes_per_core=rounded(_cache_bytes(run) / capacity.executor_cores),
        shuffle_partitions=_shuffle_partitions(run),
        demand=demand_of(run, input_bytes, disk_rate),
        steps=_steps(run, groups, capacity, lost) if outcome is RunOutcome.CLEAN or any(lost) else [],
    )


def demand_of(run: Run, input_bytes: int, disk_rate: float = 0) -> ResourceDemand | None:
    """Returns the rates of one running task and the peak memory of one executor, or None if no task ran.

    `disk_rate` is from `measured_disk_rate`. Spark's own figures cover only shuffles and spills.
    """
    task_seconds = sum(task.run_seconds for task in run.tasks)
    if task_seconds <= 0:
        return None
    python_stages = {stage.id for stage in run.stages if any(map(_PYTHON_OPERATOR.search, stage.operators))}
    has_cpu_times = any(task.cpu_seconds is not None for task in run.tasks)
    cpu = sum(_cpu_seconds(task, task.stage in python_stages) for task in run.tasks)
    disk = sum(task.shuffle_write_bytes + task.shuffle_read_bytes + 2 * task.disk_spill_bytes for task in run.tasks)
    network = input_bytes + sum(task.shuffle_remote_bytes + task.output_bytes for task in run.tasks)
    peaks = [max(executor.peak_heap_bytes, executor.peak_resident_bytes) for executor in run.task_executors]
    return ResourceDemand(
        cpu_cores=round(cpu / task_seconds, 3) if has_cpu_times else None,
        memory_bytes=max(peaks, default=0) or None,
        disk_bytes_per_second=rounded(max(disk / task_seconds, disk_rate)),
        network_bytes_per_second=rounded(network / task_seconds),
    )


def measured_disk_rate(run: Run, nodes: Mapping[str, NodeEvidence]) -> float:
    """Returns the bytes per second that one running task moved to and from its node's disks, by the kubelets' counters.

    `nodes` is keyed by executor. The result is 0 if no counter covers a task.
    """
    spans = defaultdict(list)
    for task in run.tasks:
        spans[task.executor].append((task.launched, task.finished))
    moved = task_seconds = 0.0
    for executor, placed in nodes.items():
        series = placed.usage.users.get(placed.user, {}).get(UsageMetric.DISK) if placed.usage else None
        if series and executor in spans:
            covered = np.clip(spans[executor], series.times[0], series.times[-1])
            first, last = np.interp([covered.min(), covered.max()], series.times, series.values)
            moved, task_seconds = moved + last - first, task_seconds + np.diff(covered).sum()
    return float(moved / task_seconds) if task_seconds > 0 else 0


def typical_demand(demands: Sequence[ResourceDemand]) -> ResourceDemand | None:
    """Returns the median rates and the highest memory, because it is the peak that has to fit."""
    if not demands:
        return None
    cpu = [demand.cpu_cores for demand in demands if demand.cpu_cores is not None]
    return ResourceDemand(
        cpu_cores=rounded(median(cpu)) if cpu else None,
        memory_bytes=max(demand.memory_bytes or 0 for demand in demands) or None,
        disk_bytes_per_second=rounded(median(demand.disk_bytes_per_second for demand in demands)),
        network_bytes_per_second=rounded(median(demand.network_bytes_per_second for demand in demands)),
    )


def short_id(run: Run) -> str:
    return printable(run.id, 80)


def merge_steps(steps: Iterable[StepRecord], keep: Callable[[str], bool]) -> list[StepRecord]:
    """Merges steps with the same key. Those whose key is not kept merge by source."""
    by_key = defaultdict(list)
    for step in steps:
        by_key[step.key if keep(step.key) else "", step.source].append(step)
    return [_merged(key, same) for (key, _), same in by_key.items()]


def _cpu_seconds(task: Task, in_python: bool) -> float:
    if in_python:  # Spark does not time Python workers, so all time that is not a known wait counts.
        return max(0, task.run_seconds - task.fetch_wait_seconds - task.shuffle_write_seconds)
    return task.cpu_seconds or 0


def _outcome(run: Run, contended: bool) -> RunOutcome:
    if run.failed:
        return RunOutcome.FAILED
    if not run.complete or run.compacted or run.seconds < 0.001:
        return RunOutcome.INCOMPLETE
    return RunOutcome.CONTENDED if contended else RunOutcome.CLEAN


def _allocation_limit(run: Run, capacity: CoreCapacity, groups: Sequence[ParallelGroup]) -> AllocationLimit | None:
    """Returns what limited the run's executors, or None if it had no dynamic allocation."""
    if not has_dynamic_allocation(run):
        return None
    if (ceiling := count_setting(run, MAX_EXECUTORS)) and capacity.cores >= ceiling * capacity.executor_cores:
        return AllocationLimit.MAX_EXECUTORS
    backlogs = (
        capacity.seconds_at_peak(group.started, max(task.launched for task in group.tasks))
        for group in groups
        if group.tasks and group.task_count > capacity.slots
    )
    return AllocationLimit.CLUSTER if max(backlogs, default=0) >= _EXECUTOR_START_SECONDS else AllocationLimit.TASKS


def _lost_seconds(groups: Sequence[ParallelGroup], findings: Sequence[FindingLike]) -> list[float]:
    """Divides each interference finding's cost among the groups of its stages, by their length."""
    lengths, lost = np.array([group.seconds for group in groups]), np.zeros(len(groups))
    for finding in findings:
        if finding.reason in INTERFERENCE and lengths.sum():
            slowed = lengths * [any(stage.id in finding.stages for stage in group.stages) for group in groups]
            is_listed = len(finding.stages) < MAX_LISTED and slowed.sum() > finding.lost_seconds
            shares = slowed if is_listed else lengths
            lost += finding.lost_seconds * shares / shares.sum()
    return list(map(float, np.minimum(lost, _MAX_LOST_SHARE * lengths)))


def _steps(
    run: Run, groups: Sequence[ParallelGroup], capacity: CoreCapacity, lost: Sequence[float]
) -> list[StepRecord]:
    sources = _step_sources(groups)
    scans = {group.task_count for group, source in zip(groups, sources, strict=True) if source is StepSource.INPUT}
    steps = merge_steps(
        (
            _step(group, source, _partitioning(run, group, source, scans, capacity), capacity, seconds)
            for group, source, seconds in zip(groups, sources, lost, strict=True)
        ),
        keep=lambda _: True,
    )
    longest = {step.key for step in sorted(steps, key=lambda step: -step.seconds)[:MAX_NAMED_STEPS]}
    return merge_steps(steps, keep=lambda key: key in longest)


def _step_sources(groups: Sequence[ParallelGroup]) -> list[StepSource]:
    cached: set[int] = set()
    sources = []
    for group in groups:
        reading = {task.stage for task in group.tasks if task.input_bytes}
        readers = [stage for stage in group.stages if stage.id in reading]
        if any(cached.isdisjoint(stage.cached_rdds) for stage in readers):
            sources.append(StepSource.INPUT)
        elif readers:  # Spark counts cached blocks as input.
            sources.append(StepSource.CACHE)
        elif any(stage.parents for stage in group.stages) or any(task.shuffle_read_bytes for task in group.tasks):
            sources.append(StepSource.SHUFFLE)
        else:
            sources.append(StepSource.GENERATED)
        cached.update(rdd for stage in group.stages for rdd in stage.cached_rdds)
    return sources


def _step(
    group: ParallelGroup, source: StepSource, split: Partitioning, capacity: CoreCapacity, contended_seconds: float
) -> StepRecord:
    first, later = _split_first_wave(group.tasks)
    warm_up = max(0, median(map(_seconds, first)) - median(map(_seconds, later))) if later else None
    times = [max(0, _seconds(task) - (warm_up or 0)) for task in first] + [_seconds(task) for task in later]
    typical = max(median(times or [0]), 0.001)
    quartiles = quantiles(times, method="inclusive") if len(times) > 1 else [0, 0, 0]
    last_launch = max((task.launched for task in group.tasks), default=group.started)
    lost = capacity.seconds_lost(group.started, min(last_launch, group.ended), group.task_count)
    read = sum(task.input_bytes + task.shuffle_read_bytes for task in group.tasks)
    return StepRecord(
        key=_key(group, source),
        source=source,
        split=split,
        cached_table=any("InMemoryTableScan" in stage.operators for stage in group.stages),
        repeats=1,
        seconds=max(0, group.seconds - lost - contended_seconds),
        tasks=group.task_count,
        read=sum(task.input_records for task in group.tasks) if source is StepSource.GENERATED else read,
        warm_up=warm_up,
        overhead=min(
            typical / 2, median([max(0, _seconds(task) - task.run_seconds) for task in later or first] or [0])
        ),
        spread=(quartiles[2] - quartiles[0]) / 1.349 / typical,  # A normal's quartiles are 1.349 deviations apart.
        skew=max(times) / fmean(times) if any(times) else 1,
    )


def _key(group: ParallelGroup, source: StepSource) -> str:
    writers = {task.stage for task in group.tasks if task.shuffle_write_bytes}
    signatures = sorted({f"{stage_signature(stage)} {stage.id in writers}" for stage in group.stages})
    return hashlib.blake2s(f"{source} {signatures}".encode(errors="replace"), digest_size=4).hexdigest()


def _partitioning(
    run: Run, group: ParallelGroup, source: StepSource, scans: set[int], capacity: CoreCapacity
) -> Partitioning:
    tasks = group.task_count
    parallelism = count_setting(run, "spark.default.parallelism")
    if source is StepSource.INPUT:
        read = sum(task.input_bytes for task in group.tasks)
        return Partitioning.INPUT if read <= tasks * _MAX_SPLIT_BYTES else Partitioning.FIXED
    if source is StepSource.GENERATED:
        return Partitioning.CORES if tasks == (parallelism or capacity.cores) else Partitioning.INPUT
    if source is StepSource.CACHE and tasks in scans:
        return Partitioning.INPUT
    operators = {operator for stage in group.stages for operator in stage.operators}
    # The REST API names no operators, but only adaptive execution leaves a SQL shuffle fewer partitions than it is set.
    is_coalesced = run.source is RunSource.REST_API and "WholeStageCodegen" in operators
    if operators & {"AQEShuffleRead", "CustomShuffleReader"} or (is_coalesced and tasks < _shuffle_partitions(run)):
        read = sum(task.shuffle_read_bytes for task in group.tasks)
        return Partitioning.ADAPTIVE if read >= tasks * _MIN_ADAPTIVE_PARTITION_BYTES else Partitioning.FIXED
    if parallelism and _is_near(parallelism, capacity.cores) and _is_near(tasks, parallelism):
        return Partitioning.CORES
    # Like a cache, an RDD shuffle inherits the partitions of its input.
    return Partitioning.INPUT if tasks in scans and tasks > 1 else Partitioning.FIXED


def _is_near(count: int, other: int) -> bool:
    return max(count, other) <= _MAX_TASKS_PER_CORE * min(count, other)


def _split_first_wave(tasks: Sequence[Task]) -> tuple[list[Task], list[Task]]:
    """Splits tasks into first and later waves.

    An executor's first wave is what it launched before any of its tasks was half done.
    """
    halfway: dict[str, float] = {}
    for task in tasks:
        middle = (task.launched + task.finished) / 2
        halfway[task.executor] = min(middle, halfway.get(task.executor, middle))
    first = [task for task in tasks if task.launched <= halfway[task.executor]]
    later = [task for task in tasks if task.launched > halfway[task.executor]]
    return (first, later) if first else (later, [])


def _seconds(task: Task) -> float:
    return max(0, task.finished - task.launched)


def _merged(key: str, steps: Sequence[StepRecord]) -> StepRecord:
    repeats = sum(step.repeats for step in steps)
    by_count = [step.repeats for step in steps]
    by_time = [step.seconds + 0.001 for step in steps]
    longest = max(steps, key=lambda step: step.seconds)
    warmed = [step for step in steps if step.warm_up is not None]
    return StepRecord(
        key=key,
        source=steps[0].source,
        split=longest.split,
        cached_table=longest.cached_table,
        repeats=repeats,
        seconds=round(sum(step.seconds for step in steps), 3),
        tasks=rounded(fmean([step.tasks for step in steps], by_time)),
        read=rounded(fmean([step.read for step in steps], by_count)),
        warm_up=round(sum((step.warm_up or 0) * step.repeats for step in warmed) / repeats, 3) if warmed else None,
        overhead=round(fmean([step.overhead for step in steps], by_count), 3),
        spread=round(fmean([step.spread for step in steps], by_time), 2),
        skew=round(fmean([step.skew for step in steps], by_time), 1),
    )


def _shuffle_partitions(run: Run) -> int:
    """Returns the count that adaptive execution starts from, which is also the most that it leaves."""
    initial = count_setting(run, "spark.sql.adaptive.coalescePartitions.initialPartitionNum")
    return initial or count_setting(run, "spark.sql.shuffle.partitions") or 200


def _cache_bytes(run: Run) -> float:
    """Returns the memory in which one executor can cache data."""
    is_local = all(executor.id == "driver" for executor in run.executors)
    heap = memory_setting(run.settings, "spark.driver.memory" if is_local else "spark.executor.memory", 1024 * MIB)
    try:
        fraction = float(run.settings.get("spark.memory.fraction", ""))
    except ValueError:
        fraction = 0
    return max(heap - _RESERVED_HEAP_BYTES, MIB) * (fraction if 0 < fraction <= 1 else 0.6)
