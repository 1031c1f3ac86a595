"""Boils a run's stages down to a few steps that can be matched with those of other runs.

Stage numbers change with adaptive execution and iteration counts, so a step is known by what it does.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, median, quantiles

from elbowroom.analysis.summary.capacity import Capacity
from elbowroom.analysis.summary.groups import Group
from elbowroom.api.profile import Partitioning, StepRecord, StepSource
from elbowroom.prediction.numbers import rounded
from elbowroom.prediction.settings import count_setting
from elbowroom.spark.run import Run, Stage, Task

NAMED_STEPS = 6  # Lesser steps are pooled by their source.
_SMALLEST_ADAPTIVE_PARTITION = 2**20  # Spark's default.
_LARGEST_SPLIT = 2 * 128 * 2**20  # Twice Spark's default. Larger tasks read files that cannot be split.
_MOST_TASKS_PER_CORE = 3  # Spark's tuning guide advises a parallelism of two or three tasks for each core.


def steps_of(run: Run, groups: Sequence[Group], capacity: Capacity) -> list[StepRecord]:
    sources = sources_of(groups)
    scans = {group.task_count for group, source in zip(groups, sources, strict=True) if source is StepSource.INPUT}
    steps = pool(
        (
            _step(group, source, _split(run, group, source, scans, capacity), capacity)
            for group, source in zip(groups, sources, strict=True)
        ),
        keep=lambda _: True,
    )
    longest = {step.key for step in sorted(steps, key=lambda step: -step.seconds)[:NAMED_STEPS]}
    return pool(steps, keep=lambda key: key in longest)


def pool(steps: Iterable[StepRecord], keep: Callable[[str], bool]) -> list[StepRecord]:
    """Merges steps with the same key. Those whose key is not kept merge by source."""
    alike = defaultdict(list)
    for step in steps:
        alike[step.key if keep(step.key) else "", step.source].append(step)
    return [_merged(key, same) for (key, _), same in alike.items()]


def sources_of(groups: Sequence[Group]) -> list[StepSource]:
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


def _step(group: Group, source: StepSource, split: Partitioning, capacity: Capacity) -> StepRecord:
    first, later = _first_and_later(group.tasks)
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
        seconds=max(0, group.seconds - lost),
        tasks=group.task_count,
        read=sum(task.input_records for task in group.tasks) if source is StepSource.GENERATED else read,
        warm_up=warm_up,
        overhead=min(
            typical / 2, median([max(0, _seconds(task) - task.run_seconds) for task in later or first] or [0])
        ),
        spread=(quartiles[2] - quartiles[0]) / 1.349 / typical,  # A normal's quartiles are 1.349 deviations apart.
        skew=max(times) / fmean(times) if any(times) else 1,
    )


def _key(group: Group, source: StepSource) -> str:
    writers = {task.stage for task in group.tasks if task.shuffle_write_bytes}
    deeds = sorted({f"{deed_of(stage)} {stage.id in writers}" for stage in group.stages})
    return hashlib.blake2s(f"{source} {deeds}".encode(errors="replace"), digest_size=4).hexdigest()


def deed_of(stage: Stage) -> str:
    """Its action and operators, without the paths, line numbers, dates and plan ids that differ between runs."""
    words = {re.sub(r"\S*/\S*|\d+", "", text)[:40] for text in (stage.name.partition(" at ")[0], *stage.operators)}
    return ",".join(sorted(words))


def _split(run: Run, group: Group, source: StepSource, scans: set[int], capacity: Capacity) -> Partitioning:
    tasks = group.task_count
    parallelism = count_setting(run, "spark.default.parallelism")
    if source is StepSource.INPUT:
        read = sum(task.input_bytes for task in group.tasks)
        return Partitioning.INPUT if read <= tasks * _LARGEST_SPLIT else Partitioning.FIXED
    if source is StepSource.GENERATED:
        return Partitioning.CORES if tasks == (parallelism or capacity.cores) else Partitioning.INPUT
    if source is StepSource.CACHE and tasks in scans:
        return Partitioning.INPUT
    operators = {operator for stage in group.stages for operator in stage.operators}
    if operators & {"AQEShuffleRead", "CustomShuffleReader"}:
        read = sum(task.shuffle_read_bytes for task in group.tasks)
        return Partitioning.ADAPTIVE if read >= tasks * _SMALLEST_ADAPTIVE_PARTITION else Partitioning.FIXED
    if parallelism and _is_near(parallelism, capacity.cores) and _is_near(tasks, parallelism):
        return Partitioning.CORES
    # Like a cache, an RDD shuffle inherits the partitions of its input.
    return Partitioning.INPUT if tasks in scans and tasks > 1 else Partitioning.FIXED


def _is_near(count: int, other: int) -> bool:
    return max(count, other) <= _MOST_TASKS_PER_CORE * min(count, other)


def _first_and_later(tasks: Sequence[Task]) -> tuple[list[Task], list[Task]]:
    """An executor's first wave is what it launched before any of its tasks was half done."""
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
