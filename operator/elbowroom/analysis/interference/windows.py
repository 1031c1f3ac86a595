"""Sums each executor's tasks into short windows, one stage at a time, and joins the slow windows into ranges.

The detector classifies the windows. A range has hysteresis: evidence must build up to open it, and drain to close it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.arrays import Indices, Mask, Vector, group_sum_before, task_column
from elbowroom.analysis.finding import sorted_executors
from elbowroom.analysis.interference.usage import NodeEvidence, UsageMetric
from elbowroom.api.conf.properties import cores_per_task
from elbowroom.spark.run import Run, RunningTask, Task

WINDOW_SECONDS = 1.0
MAX_WINDOWS = 20_000  # A larger run gets longer windows.
OVERLAP_SECONDS = 0.1  # Spark launches a task before it has marked the last one finished.
SLICE_ID = -1  # The id of a task that stands in for part of one that has not ended.
_TICK = 0.001  # Spark's clock.

SILENT_SECONDS = 15.0

# The evidence for a range is measured in seconds at full certainty.
_OPEN_LEVEL = 0.5
_MAX_LEVEL = 4.0
_MAX_PER_WINDOW = 5.0
_MIN_TASKS = 3  # Otherwise one odd task would count as a slowdown.
_LONG_TASK_SECONDS = 30.0


class Windows(Struct, frozen=True, kw_only=True):
    """A row for each window, by executor and then by time. Durations are summed over its tasks."""

    executor_ids: list[str]
    executor: Indices  # Into `executor_ids`.
    slots: Vector  # Tasks that the executor runs at once.
    stage: Indices
    began: Vector
    ended: Vector
    tasks: Vector
    is_slice: Mask
    busy: Vector  # Run time outside garbage collection.
    cpu: Vector
    gc: Vector
    fetch: Vector
    write: Vector
    input_bytes: Vector
    output_bytes: Vector
    shuffle_read_bytes: Vector
    shuffle_write_bytes: Vector
    start_drag: Vector  # The logarithm of the time to deserialise a task over the CPU time that this took.
    lag: Vector  # The logarithm of the time that a task and its result spent in transit.

    def __len__(self) -> int:
        return len(self.stage)

    @property
    def share(self) -> Vector:
        """The share of the run time that tasks spent on a CPU."""
        return self.cpu / self.busy

    @property
    def seconds(self) -> Vector:
        """The window's length in wall time."""
        return (self.busy + self.gc) / np.minimum(self.slots, self.tasks)


def task_windows(run: Run) -> Windows | None:
    """Returns a run's windows, or None if no task succeeded with a CPU time."""
    tasks = [task for task in run.tasks if task.succeeded and task.cpu_seconds and task.run_seconds > 0]
    if not tasks:
        return None
    executor_ids = sorted_executors(task.executor for task in tasks)
    numbers = {name: number for number, name in enumerate(executor_ids)}
    executor = np.fromiter((numbers[task.executor] for task in tasks), np.intp, len(tasks))
    stage, finished, run_time = (task_column(tasks, name) for name in ("stage", "finished", "run_seconds"))
    slots = _slots(run, executor_ids)
    order = np.lexsort((finished, stage, executor))
    length = np.maximum(WINDOW_SECONDS * slots[executor[order]], run_time.sum() / MAX_WINDOWS)
    firsts = _first_tasks(executor[order], stage[order], run_time[order] / length)
    ended = np.maximum.reduceat(finished[order], firsts)
    by_time = np.lexsort((ended, executor[order][firsts]))

    def total(values: Vector) -> Vector:
        return np.add.reduceat(np.maximum(values, 0)[order], firsts)[by_time]

    def summed(name: str) -> Vector:
        return total(task_column(tasks, name))

    launched, deserializing = task_column(tasks, "launched"), task_column(tasks, "deserialize_seconds")
    deserializing_cpu = task_column(tasks, "deserialize_cpu_seconds")
    count, cpu, gc = total(np.ones(len(tasks))), np.maximum(summed("cpu_seconds"), _TICK / 10), summed("gc_seconds")
    return Windows(
        executor_ids=executor_ids,
        executor=executor[order][firsts][by_time],
        slots=slots[executor[order][firsts][by_time]],
        stage=stage[order][firsts][by_time].astype(np.intp),
        began=np.minimum.reduceat(launched[order], firsts)[by_time],
        ended=ended[by_time],
        tasks=count,
        is_slice=total(np.array([task.id == SLICE_ID for task in tasks], float)) > 0,
        busy=np.maximum(total(run_time) - gc, cpu),
        cpu=cpu,
        gc=gc,
        fetch=summed("fetch_wait_seconds"),
        write=summed("shuffle_write_seconds"),
        input_bytes=summed("input_bytes"),
        output_bytes=summed("output_bytes"),
        shuffle_read_bytes=summed("shuffle_read_bytes"),
        shuffle_write_bytes=summed("shuffle_write_bytes"),
        start_drag=total(np.log((deserializing + _TICK) / (deserializing_cpu + _TICK))) / count,
        lag=total(np.log(np.maximum((finished - launched - run_time - deserializing) / _TICK, 1))) / count,
    )


def with_running_tasks(
    run: Run,
    running: Sequence[RunningTask],
    nodes: Mapping[str, NodeEvidence],
    seen_running: float,
    silent_seconds: float = SILENT_SECONDS,
) -> Run:
    """Adds stand-ins for long tasks that have not ended, from their pod's CPU usage as the kubelet saw it.

    Only executors that have ended no task for a while get them, because ended tasks say more.
    """
    by_executor: dict[str, list[RunningTask]] = defaultdict(list)
    for task in running:
        by_executor[task.executor].append(task)
    last_ends = {task.executor: task.finished for task in sorted(run.tasks, key=lambda task: task.finished)}
    slices: list[Task] = []
    for executor, tasks in by_executor.items():
        since = max(last_ends.get(executor, 0), *(task.launched for task in tasks))
        own_slices = [
            task_slice
            for task_slice in _slices(tasks, nodes.get(executor), since)
            if task_slice.finished <= seen_running
        ]
        slices += own_slices if own_slices and own_slices[-1].finished - since >= silent_seconds else []
    return replace(run, tasks=[*run.tasks, *slices])


class WindowRange(Struct, frozen=True):
    rows: Indices  # Windows of one executor, the first and the last of them slow.
    is_open: bool  # Too few healthy windows have followed to close it.


def find_ranges(windows: Windows, probabilities: Vector, threshold: float) -> Iterator[WindowRange]:
    """Yields the ranges. A window is evidence for or against one by its probability's distance from the threshold."""
    margin = np.where(
        probabilities > threshold,
        (probabilities - threshold) / (1 - threshold),
        (probabilities - threshold) / threshold,
    )
    evidence = margin * np.minimum(windows.seconds, _MAX_PER_WINDOW)
    for executor in np.unique(windows.executor[margin > 0]):
        rows = np.flatnonzero(windows.executor == executor)
        for first, last, is_open in _stretches(evidence[rows].tolist()):
            selected = rows[first : last + 1]
            is_long = windows.ended[selected[-1]] - windows.began[selected].min() >= _LONG_TASK_SECONDS
            # Tasks that ran side by side may all have waited for one thing, such as a broadcast.
            later = selected[windows.began[selected] > windows.ended[selected[0]] - OVERLAP_SECONDS]
            recurs = np.maximum(evidence[later], 0).sum() >= _OPEN_LEVEL / 2
            if is_long or (recurs and windows.tasks[selected].sum() >= _MIN_TASKS):
                yield WindowRange(selected, is_open)


def _slots(run: Run, executor_ids: list[str]) -> Vector:
    cores = {executor.id: executor.cores for executor in run.executors}
    task_cores = cores_per_task(run.settings)
    return np.array([max(cores.get(name, 1) // task_cores, 1) for name in executor_ids], float)


def _first_tasks(executor: Indices, stage: Vector, window_shares: Vector) -> Indices:
    is_new_group = np.append(True, (executor[1:] != executor[:-1]) | (stage[1:] != stage[:-1]))
    number = np.floor(group_sum_before(np.cumsum(is_new_group), window_shares))
    return np.flatnonzero(is_new_group | np.append(True, number[1:] != number[:-1]))


def _slices(tasks: list[RunningTask], node: NodeEvidence | None, since: float) -> Iterator[Task]:
    """Yields one slice for each task between each two samples."""
    if not (node and node.usage and (cpu := node.usage.users.get(node.user, {}).get(UsageMetric.CPU))):
        return
    for (began, before), (ended, after) in pairwise(zip(cpu.times, cpu.values, strict=True)):
        for task in tasks if began >= since else []:
            seconds, used = ended - began, max((after - before) / len(tasks), 0.001)
            yield Task(
                SLICE_ID, task.stage, task.executor, began, ended, run_seconds=seconds, cpu_seconds=min(used, seconds)
            )


def _stretches(evidence: list[float]) -> Iterator[tuple[int, int, bool]]:
    first = last = 0
    level, is_open = 0.0, False
    for row, weight in enumerate(evidence):
        first = first if level else row
        last = row if weight > 0 else last
        level = min(max(level + weight, 0), _MAX_LEVEL)
        if is_open and not level:
            is_open = False
            yield first, last, False
        elif not is_open and level >= _OPEN_LEVEL:
            level, is_open = _MAX_LEVEL, True
    if is_open:
        yield first, last, True
