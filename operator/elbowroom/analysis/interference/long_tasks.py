"""Stands in for tasks that have not ended, with slices of what the kubelet saw their executor's pod use."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from msgspec.structs import replace

from elbowroom.analysis.interference.surroundings import Surroundings
from elbowroom.analysis.interference.usage import Meter
from elbowroom.analysis.interference.windows import SLICE
from elbowroom.spark.run import Run, RunningTask, Task

SILENT_SECONDS = 15.0


def with_long_tasks(
    run: Run,
    running: Sequence[RunningTask],
    surroundings: Mapping[str, Surroundings],
    seen_running: float,
    silent_seconds: float = SILENT_SECONDS,
) -> Run:
    """For the executors that have ended no task for a while. Of the others, ended tasks say more."""
    by_executor: dict[str, list[RunningTask]] = defaultdict(list)
    for task in running:
        by_executor[task.executor].append(task)
    last_ends = {task.executor: task.finished for task in sorted(run.tasks, key=lambda task: task.finished)}
    slices: list[Task] = []
    for executor, tasks in by_executor.items():
        since = max(last_ends.get(executor, 0), *(task.launched for task in tasks))
        theirs = [one for one in _slices(tasks, surroundings.get(executor), since) if one.finished <= seen_running]
        slices += theirs if theirs and theirs[-1].finished - since >= silent_seconds else []
    return replace(run, tasks=[*run.tasks, *slices])


def _slices(tasks: list[RunningTask], around: Surroundings | None, since: float) -> Iterator[Task]:
    """One for each task between each two readings."""
    if not (around and around.usage and (cpu := around.usage.users.get(around.user, {}).get(Meter.CPU))):
        return
    for (began, before), (ended, after) in pairwise(zip(cpu.times, cpu.values, strict=True)):
        for task in tasks if began >= since else []:
            seconds, used = ended - began, max((after - before) / len(tasks), 0.001)
            yield Task(
                SLICE, task.stage, task.executor, began, ended, run_seconds=seconds, cpu_seconds=min(used, seconds)
            )
