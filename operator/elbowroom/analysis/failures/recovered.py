"""Findings for what a run survived: lost executors, failed tasks that ran again, and waits for capacity."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from elbowroom.analysis.failures.catalogue import FailureCause, FailureKind, match_error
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
from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.analysis.finding import Finding, Reason
from elbowroom.analysis.tasks import TaskTable
from elbowroom.spark.run import Run, Task
from elbowroom.text import counted
from elbowroom.units import format_duration

_MIN_SINGLE_FAILURE_SECONDS = 5  # For a single failed attempt. A job may try something and catch its failure.
_CANNOT_START = (Reason.UNSCHEDULABLE, Reason.IMAGE_PULL_FAILURE, Reason.START_FAILURE)


def recovered_failures(
    run: Run | None, pods: PodEvidence, table: TaskTable | None, cause: Finding | None
) -> list[Finding]:
    """Returns the findings, without those that `cause`, the run's root cause, already reports."""
    losses = executor_losses(run, pods)
    by_executor, failed = wasted_attempts(run, losses) if run else ({}, [])
    if has_failed(run, pods):
        fatal = last_error(run, pods).stages
        failed = [task for task in failed if task.stage not in fatal]
    findings = [
        *_loss_findings(losses, by_executor, run, pods, table),
        *(_task_failure_findings(failed, run, pods, table) if run else ()),
    ]
    findings += filter(None, [waiting_for_capacity(run, pods, table)])
    if cause:
        reported = Reason.WAITING_FOR_CAPACITY if cause.reason in _CANNOT_START else cause.reason
        findings = [finding for finding in findings if finding.reason is not reported]
    return [finding for finding in findings if finding.lost_seconds > 0]


def _loss_findings(
    losses: Sequence[ExecutorLoss],
    wasted: dict[str, list[Task]],
    run: Run | None,
    pods: PodEvidence,
    table: TaskTable | None,
) -> Iterator[Finding]:
    gaps = _replacement_gaps(losses, run, pods)
    by_kind: dict[str, list[ExecutorLoss]] = defaultdict(list)
    for loss in losses:
        by_kind[loss.cause.kind].append(loss)
    for group in by_kind.values():
        executors = [loss.executor for loss in group]
        tasks = [task for executor in executors for task in wasted.get(executor, ())]
        lost = missing_executor_cost([gaps[name] for name in executors], table, pods) + rerun_cost(table, tasks)
        cost = f"about {format_duration(lost)}"
        if tasks:
            outcome = f"Running {counted(len(tasks), 'task')} again, and any wait for a replacement, cost {cost}."
        else:
            uncounted = "" if run else " Without an event log, the repeated work is not counted."
            outcome = f"The wait for a replacement cost {cost}.{uncounted}"
        incident = Incident(cause=group[0].cause, executors=executors, pod=group[0].pod, stages=_stages(tasks))
        yield to_finding(incident, outcome, lost, run, pods)


def _replacement_gaps(losses: Sequence[ExecutorLoss], run: Run | None, pods: PodEvidence) -> dict[str, Gap]:
    """Returns how long each lost executor went unreplaced. A new executor replaces the earliest open loss."""
    arrivals = [executor.added for executor in run.executors] if run else [pod.started for pod in pods.executors]
    later = iter(sorted(filter(None, arrivals)))
    end, registration = (run.ended, 0) if run else (pods.ended, REGISTRATION_SECONDS)
    return {
        loss.executor: (loss.moment, min(next((at for at in later if at >= loss.moment), end) + registration, end))
        for loss in losses
    }


def _task_failure_findings(
    failed: Sequence[Task], run: Run, pods: PodEvidence, table: TaskTable | None
) -> Iterator[Finding]:
    by_kind: dict[str, list[tuple[Task, FailureCause]]] = defaultdict(list)
    for task in failed:
        cause = _task_failure_cause(task)
        by_kind[cause.kind].append((task, cause))
    for group in by_kind.values():
        tasks, failures = [task for task, _ in group], [(task, cause) for task, cause in group if task.failure]
        if not failures:  # The fetches that failed are the root cause's.
            continue
        commonest = Counter((cause.evidence[:40], cause.place) for _, cause in failures).most_common(1)[0][0]
        cause = next(cause for _, cause in failures if (cause.evidence[:40], cause.place) == commonest)
        lost, stages = rerun_cost(table, tasks), _stages(tasks)
        if len(failures) == 1 and lost < _MIN_SINGLE_FAILURE_SECONDS:
            continue
        attempts = sum(task.stage in stages for task in run.tasks)
        outcome = (
            f"{len(failures)} of {counted(attempts, 'task attempt')} failed, which cost about {format_duration(lost)}."
        )
        incident = Incident(cause=cause, executors=sorted({task.executor for task, _ in failures}), stages=stages)
        yield to_finding(incident, outcome, lost, run, pods)


def _task_failure_cause(task: Task) -> FailureCause:
    failure = task.failure
    if not failure or failure.kind == "FetchFailed":
        return FailureCause(FailureKind.FETCH, innermost_exception(failure.message) if failure else "")
    cause = match_error(failure.message)
    if cause and cause.kind != FailureKind.PYTHON_CRASH and cause.entry.reason is not Reason.USER_EXCEPTION:
        return replace(cause, place=failure.place)
    return FailureCause(FailureKind.RETRIED, innermost_exception(failure.message) or failure.kind, failure.place)


def _stages(tasks: Sequence[Task]) -> list[int]:
    return sorted({task.stage for task in tasks})
