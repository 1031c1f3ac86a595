"""Stands in for tasks that ran but were not recorded, because Spark dropped their events or no poll saw them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from statistics import fmean

import numpy as np
from msgspec.structs import replace

from elbowroom.api.conf.properties import cores_per_task
from elbowroom.spark.run import Run, Stage, Task

SECONDS = (
    *("run_seconds", "cpu_seconds", "deserialize_seconds"),
    *("gc_seconds", "fetch_wait_seconds", "shuffle_write_seconds"),
)
AMOUNTS = (
    *("input_bytes", "input_records", "output_bytes", "shuffle_read_bytes", "shuffle_read_records"),
    *("shuffle_remote_bytes", "shuffle_write_bytes", "memory_spill_bytes", "disk_spill_bytes"),
    *("shuffle_write_records", "output_records"),
)
_STRAGGLER_RATIO = 2
_MAX_IMPUTED_TASKS = 200_000


def impute_dropped_tasks(run: Run, reserve: Callable[[int], None]) -> None:
    """Adds an average task for each that a successful stage must have had. A busy driver drops events silently.

    `reserve` is first told how many, and may raise.
    """
    succeeded = defaultdict(list)
    for task in run.tasks:
        if task.succeeded:
            succeeded[task.stage].append(task)
    gaps = [
        (stage, missing)
        for stage in run.stages
        if stage.completed and stage.submitted and not (stage.failed or stage.attempt)
        if (missing := stage.task_count - len(succeeded[stage.id])) > 0
    ]
    run.missing_tasks = sum(missing for _, missing in gaps)
    if not (run.tasks and 0 < run.missing_tasks <= _MAX_IMPUTED_TASKS):
        return
    reserve(run.missing_tasks)
    ids = count(1 + max(task.id for task in run.tasks))
    for stage, _ in gaps:
        sample, began, ended = succeeded[stage.id], stage.submitted or 0, stage.completed or 0
        typical = Task(0, stage.id, "", 0, 0)
        seconds = math.inf
        if sample:
            means = {name: fmean(getattr(task, name) or 0 for task in sample) for name in (*SECONDS, *AMOUNTS)}
            typical = replace(typical, **means | {name: round(means[name]) for name in AMOUNTS})
            typical.cpu_seconds = None if sample[0].cpu_seconds is None else typical.cpu_seconds
            began, seconds = min(task.launched for task in sample), fmean(t.finished - t.launched for t in sample)
        slots = task_slots(run, began, ended)
        run.tasks += missing_tasks(replace(stage, submitted=began), sample, typical, seconds, slots, ids)


def missing_tasks(
    stage: Stage, sample: Sequence[Task], typical: Task, seconds: float, slots: Sequence[str], ids: Iterator[int]
) -> list[Task]:
    """Returns copies of `typical` for the stage's tasks that are not in the sample. Each takes at most `seconds`."""
    began = stage.submitted or 0
    ended, missing = max(stage.completed or began, began), stage.task_count - len(sample)
    seconds = min(seconds, (ended - began) / math.ceil(missing / len(slots)))
    launches = _launches(missing, seconds, sample, (began, ended), len(slots))
    indices = sorted(set(range(stage.task_count)) - {task.index for task in sample})
    typical = replace(typical, run_seconds=typical.run_seconds or seconds)
    return [
        replace(
            typical, id=next(ids), index=index, executor=slots[index % len(slots)], launched=at, finished=at + seconds
        )
        for index, at in zip(indices, launches, strict=False)
    ]


def task_slots(run: Run, began: float, ended: float) -> list[str]:
    """An executor's id for each task slot that there was in the interval."""
    present = [each for each in run.executors if (each.added or 0) <= ended and (each.removed or math.inf) >= began]
    task_cores = cores_per_task(run.settings)
    return [each.id for each in present or run.executors for _ in range(min(max(each.cores // task_cores, 1), 1000))]


def _launches(
    tasks: int, seconds: float, sample: Sequence[Task], stage: tuple[float, float], slots: int
) -> list[float]:
    """Spreads launches evenly over the slot time that the sample leaves free, unless a straggler ended the stage."""
    began, last = stage[0], stage[1] - seconds
    starts, ends = np.sort([task.launched for task in sample]), np.sort([task.finished for task in sample])
    edges = np.unique(np.clip([began, last, *starts, *ends], began, last))
    busy = np.searchsorted(starts, edges[:-1], "right") - np.searchsorted(ends, edges[:-1], "right")
    free = np.append(0, np.cumsum(np.diff(edges) * np.maximum(slots - busy, 1e-6)))
    spacing = free[-1] / max(tasks - 1, 1)
    if any(task.finished > last and task.finished - task.launched > _STRAGGLER_RATIO * seconds for task in sample):
        spacing = min(spacing, seconds)
    # A launch that falls on the start of a busy period belongs at its end.
    return list(map(float, np.interp(np.arange(tasks) * spacing + 0.001, free, edges)))
