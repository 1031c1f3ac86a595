"""The executors that a run lost against its will, each with the best evidence of why."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from elbowroom.analysis.failures.patterns import (
    UNEXPLAINED_KINDS,
    FailureCause,
    FailureKind,
    match_error,
    match_removal_reason,
)
from elbowroom.analysis.failures.pods import PodEvidence, PodLifecycle, termination_cause
from elbowroom.api.conf.properties import is_enabled
from elbowroom.spark.run import KILLED_BY_SPARK, Executor, Run, Task

_LAST_WORDS_SECONDS = 30
_CLOCK_SECONDS = 1  # Kubernetes keeps whole seconds.


class ExecutorLoss(Struct, frozen=True, kw_only=True):
    executor: str
    moment: float
    mishap: FailureCause
    pod: PodLifecycle | None = None


def executor_losses(run: Run | None, pods: PodEvidence) -> list[ExecutorLoss]:
    """Earliest first."""
    fates = {pod.executor: pod for pod in pods.executors if pod.executor}
    removed = {one.id: one for one in run.executors if one.removed is not None} if run else {}
    last_failures = {
        task.executor: task for task in (run.tasks if run else ()) if task.failure and match_error(task.failure.message)
    }
    is_dynamic = bool(run and is_enabled(run.settings, "spark.dynamicAllocation.enabled"))
    interrupted = {task.executor for task in (run.tasks if run else ()) if was_lost_with_executor(task)}
    losses = []
    for name in fates.keys() | removed.keys():
        pod, executor = fates.get(name), removed.get(name)
        moment = (executor and executor.removed) or (pod and pod.left) or 0
        clues = _from_pod(pod, pods), _from_log(executor), _last_words(last_failures.get(name), moment)
        was_let_go = executor and executor.removal_reason and not clues[1] and not (pod and pod.disruption)
        if was_let_go or not (clues[0] or clues[1]):
            continue
        mishap = min(filter(None, clues), key=lambda one: one.kind in UNEXPLAINED_KINDS)
        is_scale_down = is_dynamic and mishap.kind is FailureKind.DELETED and name not in interrupted
        is_our_move = name in pods.moved and mishap.kind in (FailureKind.DELETED, FailureKind.EVICTED)
        is_shutdown = mishap.kind in UNEXPLAINED_KINDS and run and moment > (run.failure_time or run.ended)
        if not (is_scale_down or is_our_move or is_shutdown):
            losses.append(ExecutorLoss(executor=name, moment=moment, mishap=mishap, pod=pod))
    return sorted(losses, key=lambda loss: (loss.moment, loss.executor))


def was_lost_with_executor(task: Task) -> bool:
    return task.output_lost or bool(task.failure and task.failure.kind == "ExecutorLostFailure")


def _from_pod(pod: PodLifecycle | None, pods: PodEvidence) -> FailureCause | None:
    """Executors exit with an error when their driver has gone."""
    mishap = termination_cause(pod) if pod else None
    outlived_driver = pod and pods.driver and pods.driver.left and (pod.left or 0) > pods.driver.left - _CLOCK_SECONDS
    return None if mishap and mishap.kind in UNEXPLAINED_KINDS and outlived_driver else mishap


def _from_log(executor: Executor | None) -> FailureCause | None:
    return match_removal_reason(executor.removal_reason) if executor and executor.removal_reason else None


def _last_words(task: Task | None, moment: float) -> FailureCause | None:
    """An executor may tell its driver that it is out of memory just before it goes."""
    if task and task.failure and abs(moment - task.finished) < _LAST_WORDS_SECONDS:
        mishap = match_error(task.failure.message)
        return mishap if mishap and mishap.kind is not FailureKind.PYTHON_CRASH else None
    return None


# MERGED: The task attempts whose work was thrown away, and whose fault that was.

_DYING_SECONDS = 5


def wasted_attempts(run: Run, losses: Sequence[ExecutorLoss]) -> tuple[dict[str, list[Task]], list[Task]]:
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


def _went_with(task: Task, loss: ExecutorLoss) -> bool:
    is_last = task.finished > loss.moment - _DYING_SECONDS
    return was_lost_with_executor(task) or bool(task.failure and (is_last or match_error(task.failure.message)))
