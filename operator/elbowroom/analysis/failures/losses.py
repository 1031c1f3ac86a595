"""The executors that a run lost against its will, each with the best evidence of why."""

from msgspec import Struct

from elbowroom.analysis.failures.mishaps import VAGUE, Kind, Mishap
from elbowroom.analysis.failures.pod_mishaps import why_it_left
from elbowroom.analysis.failures.pods import PodFate, PodStory
from elbowroom.analysis.failures.wording import in_error, in_loss
from elbowroom.api.conf.properties import is_enabled
from elbowroom.spark.run import Executor, Run, Task

_LAST_WORDS_SECONDS = 30
_CLOCK_SECONDS = 1  # Kubernetes keeps whole seconds.


class Loss(Struct, frozen=True, kw_only=True):
    executor: str
    moment: float
    mishap: Mishap
    pod: PodFate | None = None


def losses_of(run: Run | None, pods: PodStory) -> list[Loss]:
    """Earliest first."""
    fates = {pod.executor: pod for pod in pods.executors if pod.executor}
    removed = {one.id: one for one in run.executors if one.removed is not None} if run else {}
    last_failures = {
        task.executor: task for task in (run.tasks if run else ()) if task.failure and in_error(task.failure.message)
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
        mishap = min(filter(None, clues), key=lambda one: one.kind in VAGUE)
        is_scale_down = is_dynamic and mishap.kind is Kind.DELETED and name not in interrupted
        is_our_move = name in pods.moved and mishap.kind in (Kind.DELETED, Kind.EVICTED)
        is_shutdown = mishap.kind in VAGUE and run and moment > (run.failure_time or run.ended)
        if not (is_scale_down or is_our_move or is_shutdown):
            losses.append(Loss(executor=name, moment=moment, mishap=mishap, pod=pod))
    return sorted(losses, key=lambda loss: (loss.moment, loss.executor))


def was_lost_with_executor(task: Task) -> bool:
    return task.output_lost or bool(task.failure and task.failure.kind == "ExecutorLostFailure")


def _from_pod(pod: PodFate | None, pods: PodStory) -> Mishap | None:
    """Executors exit with an error when their driver has gone."""
    mishap = why_it_left(pod) if pod else None
    outlived_driver = pod and pods.driver and pods.driver.left and (pod.left or 0) > pods.driver.left - _CLOCK_SECONDS
    return None if mishap and mishap.kind in VAGUE and outlived_driver else mishap


def _from_log(executor: Executor | None) -> Mishap | None:
    return in_loss(executor.removal_reason) if executor and executor.removal_reason else None


def _last_words(task: Task | None, moment: float) -> Mishap | None:
    """An executor may tell its driver that it is out of memory just before it goes."""
    if task and task.failure and abs(moment - task.finished) < _LAST_WORDS_SECONDS:
        mishap = in_error(task.failure.message)
        return mishap if mishap and mishap.kind is not Kind.PYTHON_CRASH else None
    return None
