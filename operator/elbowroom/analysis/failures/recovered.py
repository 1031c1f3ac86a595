"""Time lost waiting for capacity, to lost executors and nodes, and to tasks that failed and ran again."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from elbowroom.analysis.failures.delays import (
    REGISTRATION_SECONDS,
    Gap,
    missing_executor_cost,
    rerun_cost,
    waiting_for_capacity,
)
from elbowroom.analysis.failures.driver_log import innermost_exception
from elbowroom.analysis.failures.incident import Incident, to_finding
from elbowroom.analysis.failures.last_error import has_failed, last_error
from elbowroom.analysis.failures.losses import ExecutorLoss, executor_losses, wasted_attempts
from elbowroom.analysis.failures.patterns import FailureCause, FailureKind, match_error
from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.analysis.finding import Finding, Reason
from elbowroom.analysis.tasks import TaskTable
from elbowroom.spark.run import Run, Task
from elbowroom.text import counted
from elbowroom.units import format_duration

_LEAST_FOR_ONE_SECONDS = 5  # A job may well try something, and catch its failure.
_CANNOT_START = (Reason.UNSCHEDULABLE, Reason.IMAGE_PULL_FAILURE, Reason.START_FAILURE)


def recovered_failures(
    run: Run | None, pods: PodEvidence, table: TaskTable | None, cause: Finding | None
) -> list[Finding]:
    """What ended a run is left to its root cause."""
    losses = executor_losses(run, pods)
    by_executor, failed = wasted_attempts(run, losses) if run else ({}, [])
    if has_failed(run, pods):
        fatal = last_error(run, pods).stages
        failed = [task for task in failed if task.stage not in fatal]
    found = [
        *_of_losses(losses, by_executor, run, pods, table),
        *(_of_failures(failed, run, pods, table) if run else ()),
    ]
    found += filter(None, [waiting_for_capacity(run, pods, table)])
    if cause:
        told = Reason.WAITING_FOR_CAPACITY if cause.reason in _CANNOT_START else cause.reason
        found = [one for one in found if one.reason is not told]
    return [one for one in found if one.lost_seconds > 0]


def _of_losses(
    losses: Sequence[ExecutorLoss],
    wasted: dict[str, list[Task]],
    run: Run | None,
    pods: PodEvidence,
    table: TaskTable | None,
) -> Iterator[Finding]:
    gaps = _until_replaced(losses, run, pods)
    by_kind: dict[FailureKind, list[ExecutorLoss]] = defaultdict(list)
    for loss in losses:
        by_kind[loss.mishap.kind].append(loss)
    for alike in by_kind.values():
        executors = [loss.executor for loss in alike]
        tasks = [task for executor in executors for task in wasted.get(executor, ())]
        lost = missing_executor_cost([gaps[one] for one in executors], table, pods) + rerun_cost(table, tasks)
        cost = f"about {format_duration(lost)}"
        if tasks:
            outcome = f"Running {counted(len(tasks), 'task')} again, and any wait for a replacement, cost {cost}."
        else:
            uncounted = "" if run else " Without an event log, the work done again is not counted."
            outcome = f"The wait for a replacement cost {cost}.{uncounted}"
        incident = Incident(mishap=alike[0].mishap, executors=executors, pod=alike[0].pod, stages=_stages(tasks))
        yield to_finding(incident, outcome, lost, run, pods)


def _until_replaced(losses: Sequence[ExecutorLoss], run: Run | None, pods: PodEvidence) -> dict[str, Gap]:
    """Each executor that came later replaces the earliest loss that is still open."""
    arrivals = [one.added for one in run.executors] if run else [pod.started for pod in pods.executors]
    later = iter(sorted(filter(None, arrivals)))
    end, unready = (run.ended, 0) if run else (pods.ended, REGISTRATION_SECONDS)
    return {
        one.executor: (one.moment, min(next((at for at in later if at >= one.moment), end) + unready, end))
        for one in losses
    }


def _of_failures(failed: Sequence[Task], run: Run, pods: PodEvidence, table: TaskTable | None) -> Iterator[Finding]:
    by_kind: dict[FailureKind, list[tuple[Task, FailureCause]]] = defaultdict(list)
    for task in failed:
        mishap = _mishap_of(task)
        by_kind[mishap.kind].append((task, mishap))
    for alike in by_kind.values():
        tasks, own = [task for task, _ in alike], [(task, mishap) for task, mishap in alike if task.failure]
        if not own:  # The fetches that failed are the root cause's.
            continue
        commonest = Counter((mishap.evidence[:40], mishap.place) for _, mishap in own).most_common(1)[0][0]
        mishap = next(one for _, one in own if (one.evidence[:40], one.place) == commonest)
        lost, stages = rerun_cost(table, tasks), _stages(tasks)
        if len(own) == 1 and lost < _LEAST_FOR_ONE_SECONDS:
            continue
        attempts = sum(task.stage in stages for task in run.tasks)
        outcome = f"{len(own)} of {counted(attempts, 'task attempt')} failed, which cost about {format_duration(lost)}."
        incident = Incident(mishap=mishap, executors=sorted({task.executor for task, _ in own}), stages=stages)
        yield to_finding(incident, outcome, lost, run, pods)


def _mishap_of(task: Task) -> FailureCause:
    failure = task.failure
    if not failure or failure.kind == "FetchFailed":
        return FailureCause(FailureKind.FETCH, innermost_exception(failure.message) if failure else "")
    mishap = match_error(failure.message)
    if mishap and mishap.kind is not FailureKind.PYTHON_CRASH:
        return replace(mishap, place=failure.place)
    return FailureCause(FailureKind.RETRIED, innermost_exception(failure.message) or failure.kind, failure.place)


def _stages(tasks: Sequence[Task]) -> list[int]:
    return sorted({task.stage for task in tasks})
