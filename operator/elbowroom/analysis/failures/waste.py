"""The task attempts whose work was thrown away, and whose fault that was."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

from elbowroom.analysis.failures.losses import Loss, was_lost_with_executor
from elbowroom.analysis.failures.wording import in_error
from elbowroom.spark.run import KILLED_BY_SPARK, Run, Task

_DYING_SECONDS = 5


def waste_of(run: Run, losses: Sequence[Loss]) -> tuple[dict[str, list[Task]], list[Task]]:
    """By lost executor, and the rest. That includes what was run again for a fetch that failed by itself."""
    lost, moments = {loss.executor: loss for loss in losses}, [loss.moment for loss in losses]
    removed = {one.id for one in run.executors if one.removed}
    first_removal = min((one.removed for one in run.executors if one.removed), default=run.ended)
    redone = {task.stage for task in run.tasks if task.stage_attempt}
    by_executor: dict[str, list[Task]] = defaultdict(list)
    rest, unexplained_fetches = [], False
    for task in run.tasks:
        failure, loss = task.failure, lost.get(task.executor)
        if failure and failure.kind == "FetchFailed":
            # Spark names no source when it already knows that the data has gone.
            latest = bisect_right(moments, task.finished + _DYING_SECONDS)
            source = failure.source_executor or (losses[latest - 1].executor if latest else None)
            if source in lost:
                by_executor[source].append(task)
            elif not (source in removed if source else task.finished > first_removal):
                rest.append(task)
                unexplained_fetches = True
        elif loss and (_went_with(task, loss) or (task.stage in redone and task.shuffle_write_bytes)):
            by_executor[task.executor].append(task)
        elif failure and failure.kind not in KILLED_BY_SPARK and not was_lost_with_executor(task):
            rest.append(task)
    if unexplained_fetches and not losses:
        rest += [task for task in run.tasks if task.succeeded and task.stage_attempt and task.shuffle_write_bytes]
    return by_executor, rest


def _went_with(task: Task, loss: Loss) -> bool:
    is_last = task.finished > loss.moment - _DYING_SECONDS
    return was_lost_with_executor(task) or bool(task.failure and (is_last or in_error(task.failure.message)))
