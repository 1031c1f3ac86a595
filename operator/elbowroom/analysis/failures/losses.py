"""The executors that a run lost, each with the best evidence of why, and the task attempts that were wasted."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from elbowroom.analysis.cores import has_dynamic_allocation
from elbowroom.analysis.failures.catalogue import (
    FailureCause,
    FailureKind,
    match_removal_reason,
    match_shortage,
)
from elbowroom.analysis.failures.pods import PodEvidence, PodLifecycle, termination_cause
from elbowroom.spark.run import KILLED_BY_SPARK, Executor, Run, Task

_FINAL_ERROR_SECONDS = 30
_CLOCK_RESOLUTION_SECONDS = 1  # Kubernetes keeps whole seconds.
_LOSS_WINDOW_SECONDS = 5
_KILLS_ON_OOM = re.compile(r"OnOutOfMemoryError=\W{0,2}kill -(?:9|KILL)")


class ExecutorLoss(Struct, frozen=True, kw_only=True):
    executor: str
    moment: float
    cause: FailureCause
    pod: PodLifecycle | None = None


def executor_losses(run: Run | None, pods: PodEvidence) -> list[ExecutorLoss]:
    """Returns the losses, earliest first. Scale-downs, Elbowroom's own moves and the shutdown are not losses."""
    lifecycles = {pod.executor: pod for pod in pods.executors if pod.executor}
    removed = {executor.id: executor for executor in run.executors if executor.removed is not None} if run else {}
    last_failures = {
        task.executor: task
        for task in (run.tasks if run else ())
        if task.failure and match_shortage(task.failure.message)
    }
    is_dynamic = bool(run and has_dynamic_allocation(run))
    interrupted = {task.executor for task in (run.tasks if run else ()) if was_lost_with_executor(task)}
    losses = []
    for name in lifecycles.keys() | removed.keys():
        pod, executor = lifecycles.get(name), removed.get(name)
        moment = (executor and executor.removed) or (pod and pod.left) or 0
        causes = _from_pod(pod, pods), _from_log(executor), _from_final_error(last_failures.get(name), moment)
        was_released = executor and executor.removal_reason and not causes[1] and not (pod and pod.disruption)
        if was_released or not (causes[0] or causes[1]):
            continue
        cause = min(filter(None, causes), key=lambda cause: cause.entry.is_symptom)
        if cause.kind == FailureKind.KILLED and _was_killed_for_heap(cause, run, pods):
            cause = FailureCause(
                FailureKind.HEAP, f"most likely the OnOutOfMemoryError option killed it ({cause.evidence})"
            )
        is_scale_down = is_dynamic and cause.kind == FailureKind.DELETED and name not in interrupted
        is_our_move = name in pods.moved and cause.kind in (FailureKind.DELETED, FailureKind.EVICTED)
        is_shutdown = cause.entry.is_symptom and run and moment > (run.failure_time or run.ended)
        if not (is_scale_down or is_our_move or is_shutdown):
            losses.append(ExecutorLoss(executor=name, moment=moment, cause=cause, pod=pod))
    return sorted(losses, key=lambda loss: (loss.moment, loss.executor))


def wasted_attempts(run: Run, losses: Sequence[ExecutorLoss]) -> tuple[dict[str, list[Task]], list[Task]]:
    """Returns the wasted attempts by lost executor, and then the rest.

    The rest includes what ran again for a fetch failure that no loss explains.
    """
    lost, moments = {loss.executor: loss for loss in losses}, [loss.moment for loss in losses]
    removed = {executor.id for executor in run.executors if executor.removed}
    first_removal = min((executor.removed for executor in run.executors if executor.removed), default=run.ended)
    retried_stages = {task.stage for task in run.tasks if task.stage_attempt}
    by_executor: dict[str, list[Task]] = defaultdict(list)
    rest, unexplained_fetches = [], False
    for task in run.tasks:
        failure, loss = task.failure, lost.get(task.executor)
        if failure and failure.kind == "FetchFailed":
            # Spark names no source when it already knows that the data has gone.
            latest = bisect_right(moments, task.finished + _LOSS_WINDOW_SECONDS)
            source = failure.source_executor or (losses[latest - 1].executor if latest else None)
            if source in lost:
                by_executor[source].append(task)
            elif not (source in removed if source else task.finished > first_removal):
                rest.append(task)
                unexplained_fetches = True
        elif loss and (_was_lost_in(task, loss) or (task.stage in retried_stages and task.shuffle_write_bytes)):
            by_executor[task.executor].append(task)
        elif failure and failure.kind not in KILLED_BY_SPARK and not was_lost_with_executor(task):
            rest.append(task)
    if unexplained_fetches and not losses:
        rest += [task for task in run.tasks if task.succeeded and task.stage_attempt and task.shuffle_write_bytes]
    return by_executor, rest


def was_lost_with_executor(task: Task) -> bool:
    return task.output_lost or bool(task.failure and task.failure.kind == "ExecutorLostFailure")


def _from_pod(pod: PodLifecycle | None, pods: PodEvidence) -> FailureCause | None:
    """Ignores an unexplained exit after the driver's, because executors exit with an error when it has gone."""
    cause = termination_cause(pod) if pod else None
    outlived_driver = (
        pod and pods.driver and pods.driver.left and (pod.left or 0) > pods.driver.left - _CLOCK_RESOLUTION_SECONDS
    )
    return None if cause and cause.entry.is_symptom and outlived_driver else cause


def _was_killed_for_heap(kill: FailureCause, run: Run | None, pods: PodEvidence) -> bool:
    """Whether the JVM's own options explain a SIGKILL. The kernel's would have been reported as OOMKilled."""
    settings = run.settings if run else pods.settings
    options = (settings.get(f"spark.executor.{kind}JavaOptions", "") for kind in ("default", "extra"))
    return "137" in kill.evidence and any(_KILLS_ON_OOM.search(text) for text in options)


def _from_log(executor: Executor | None) -> FailureCause | None:
    return match_removal_reason(executor.removal_reason) if executor and executor.removal_reason else None


def _from_final_error(task: Task | None, moment: float) -> FailureCause | None:
    """An executor may report that it is out of memory just before it is lost."""
    if task and task.failure and abs(moment - task.finished) < _FINAL_ERROR_SECONDS:
        cause = match_shortage(task.failure.message)
        return cause if cause and cause.kind != FailureKind.PYTHON_CRASH else None
    return None


def _was_lost_in(task: Task, loss: ExecutorLoss) -> bool:
    is_last = task.finished > loss.moment - _LOSS_WINDOW_SECONDS
    return was_lost_with_executor(task) or bool(task.failure and (is_last or match_shortage(task.failure.message)))
