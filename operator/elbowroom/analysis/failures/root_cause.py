"""Finds why a run failed: the failure that started it, and not its last symptom."""

from collections import Counter

from msgspec.structs import replace

from elbowroom.analysis.failures.driver_log import (
    fatal_jvm_errors,
    innermost_exception,
    last_logged_error,
    submission_error,
)
from elbowroom.analysis.failures.incident import Incident, to_finding
from elbowroom.analysis.failures.last_error import LastError, has_failed, last_error
from elbowroom.analysis.failures.live import startup_incident
from elbowroom.analysis.failures.losses import ExecutorLoss, executor_losses
from elbowroom.analysis.failures.patterns import (
    UNEXPLAINED_KINDS,
    FailureCause,
    FailureKind,
    is_fetch_failure,
    is_loss_symptom,
    is_shutdown_error,
    match_error,
    match_quota_error,
    match_removal_reason,
)
from elbowroom.analysis.failures.pods import AttemptOutcome, PodEvidence, termination_cause
from elbowroom.analysis.finding import Finding
from elbowroom.spark.run import Run
from elbowroom.units import format_duration

_OPERATOR_ERRORS = {"Reason: OOMKilled": FailureKind.OOM_KILL, "driver pod not found": FailureKind.DELETED}
_DRIVER_KINDS = (FailureKind.RESULT_SIZE, FailureKind.BROADCAST, FailureKind.BROADCAST_TIMEOUT)
_RESOURCE_KINDS = (
    FailureKind.HEAP,
    FailureKind.OOM_KILL,
    FailureKind.DISK_FULL,
    FailureKind.STORAGE_LIMIT,
)  # Other executors are likely to share these.
_RECENT_SECONDS = 600
_MIN_STUCK_SECONDS = 10
_FATAL_STUCK_SECONDS = 60  # A driver that ends sooner had a reason of its own.
_IMMEDIATE_SECONDS = 20


def root_cause(run: Run | None, pods: PodEvidence) -> Finding | None:
    """Returns why the run failed, or was stopped while it could not start. Returns None for any other run."""
    if not (incident := fatal_incident(run, pods)):
        return None
    error = last_error(run, pods)
    seconds = max(pods.ended - pods.driver.created if pods.driver else 0, run.seconds if run else 0)
    ending = "was stopped" if pods.outcome is AttemptOutcome.STOPPED else "failed"
    where = f" in stage {incident.stages[0]}" if incident.stages else ""
    # The pod lives longer than the application. A complete log's duration is the one shown everywhere else.
    duration = run.seconds if run and run.complete else seconds
    after = f" after {format_duration(duration)}" if duration else ""
    is_indirect = incident.cause.kind is not FailureKind.FETCH and incident.executors and is_fetch_failure(error.text)
    why = ", because it needed the shuffle data that was lost" if is_indirect else ""
    outcome = f"The run {ending}{where}{after}{why}."
    return to_finding(incident, outcome, seconds, run, pods)


def fatal_incident(run: Run | None, pods: PodEvidence) -> Incident | None:
    """Returns the root cause as typed facts, for code that acts on it."""
    if pods.outcome is AttemptOutcome.STOPPED:
        return _stuck_incident(pods, _MIN_STUCK_SECONDS)
    if not has_failed(run, pods):
        return None
    error = last_error(run, pods)
    incident = (
        _driver_incident(pods) or _error_incident(error, run, pods) or _stuck_incident(pods, _FATAL_STUCK_SECONDS)
    )
    return incident or _fallback_incident(error, run, pods)


def _stuck_incident(pods: PodEvidence, seconds: float) -> Incident | None:
    incident = startup_incident(pods)
    return incident if incident and incident.pod and pods.ended - incident.pod.created >= seconds else None


def _driver_incident(pods: PodEvidence) -> Incident | None:
    """Returns what ended the driver's pod from outside, or kept it from starting."""
    if pods.operator_error.startswith(("failed to ", "driver pod already exist")):
        return Incident(cause=FailureCause(FailureKind.REJECTED, submission_error(pods.operator_error)))
    if not (driver := pods.driver):
        kinds = (kind for ending, kind in _OPERATOR_ERRORS.items() if pods.operator_error.endswith(ending))
        return next((Incident(cause=FailureCause(kind, pods.operator_error)) for kind in kinds), None)
    if (cause := termination_cause(driver)) and cause.kind not in UNEXPLAINED_KINDS:
        return Incident(cause=cause, pod=driver)
    if driver.started is None and (incident := startup_incident(pods)):
        return incident
    return Incident(cause=FailureCause(FailureKind.DELETED), pod=driver) if driver.was_deleted else None


def _error_incident(error: LastError, run: Run | None, pods: PodEvidence) -> Incident | None:
    cause, losses = match_error(error.text), executor_losses(run, pods)
    raised_on = [] if cause and cause.kind in _DRIVER_KINDS else error.executors
    pod = next((pod for pod in pods.executors if pod.executor in raised_on), None) if raised_on else pods.driver
    incident = Incident(cause=FailureCause(FailureKind.UNKNOWN), executors=raised_on, pod=pod, stages=error.stages)
    is_vague = not error.text or error.is_exit_code_only or is_shutdown_error(error.text)
    if cause and cause.kind is not FailureKind.PYTHON_CRASH and not is_loss_symptom(error.text):
        return replace(incident, cause=cause)
    if is_vague or is_loss_symptom(error.text):
        return _incident_behind_symptom(incident, error, losses, pods, is_vague)
    for loss in losses:  # A dying executor throws all sorts of exceptions.
        is_dying = loss.executor in raised_on and abs(error.moment - loss.moment) < _IMMEDIATE_SECONDS
        if is_dying and loss.cause.kind not in UNEXPLAINED_KINDS:
            return replace(incident, cause=loss.cause, pod=loss.pod)
    if cause:
        return replace(incident, cause=_python_crash(cause, error.executors, run, pods))
    return replace(incident, cause=FailureCause(FailureKind.EXCEPTION, innermost_exception(error.text), error.place))


def _incident_behind_symptom(
    incident: Incident, error: LastError, losses: list[ExecutorLoss], pods: PodEvidence, is_vague: bool
) -> Incident | None:
    if is_vague and (cause := match_error(fatal_jvm_errors(pods.driver_log))):
        return Incident(cause=cause, pod=pods.driver)
    if "TaskResultLost" in error.text and not any(loss.executor in error.executors for loss in losses):
        return Incident(
            cause=FailureCause(FailureKind.RESULT_LOST, "TaskResultLost"), pod=pods.driver, stages=error.stages
        )
    if blamed := _blamed_losses(losses, error, is_vague):
        executors = [loss.executor for loss in blamed]
        return replace(incident, cause=blamed[0].cause, executors=executors, pod=blamed[0].pod)
    cause = match_error(error.text) or _cause_without_losses(error)
    return replace(incident, cause=cause) if cause else None


def _python_crash(crash: FailureCause, executors: list[str], run: Run | None, pods: PodEvidence) -> FailureCause:
    """Blames memory for a crashed Python worker only where there is a container limit to exceed."""
    if any(pod.executor in executors and pod.exit and pod.exit.reason == "OOMKilled" for pod in pods.executors):
        return FailureCause(FailureKind.OOM_KILL, f"{crash.evidence}, and the pod says OOMKilled")
    is_local = run and run.settings.get("spark.master", "").startswith(("local", "spark://"))
    return FailureCause(FailureKind.EXCEPTION, crash.evidence) if is_local else crash


def _blamed_losses(losses: list[ExecutorLoss], error: LastError, is_vague: bool) -> list[ExecutorLoss]:
    """Returns the losses of the commonest kind among those that the error names, or else those just before it."""
    before = [loss for loss in losses if loss.moment <= error.moment + 60]
    recent = [loss for loss in before if loss.moment > error.moment - _RECENT_SECONDS]
    if is_vague and len(recent) < 3:  # A run survives a few losses, unless it ends straight after.
        recent = [loss for loss in recent if 0 < error.moment - loss.moment < _IMMEDIATE_SECONDS]
    suspects = [loss for loss in losses if loss.executor in error.suspects] or recent
    if all(loss.cause.kind in UNEXPLAINED_KINDS for loss in suspects):
        suspects = [loss for loss in recent if loss.cause.kind in _RESOURCE_KINDS] or suspects
    counts = Counter(loss.cause.kind for loss in suspects)
    kind = max(counts, key=lambda kind: (kind not in UNEXPLAINED_KINDS, counts[kind]), default=None)
    return [loss for loss in suspects if loss.cause.kind is kind]


def _cause_without_losses(error: LastError) -> FailureCause | None:
    if is_fetch_failure(error.text):
        return FailureCause(FailureKind.FETCH, innermost_exception(error.text))
    return match_removal_reason(error.text.partition("Reason: ")[2]) if "ExecutorLostFailure" in error.text else None


def _fallback_incident(error: LastError, run: Run | None, pods: PodEvidence) -> Incident:
    if not pods.executors and (cause := match_quota_error(pods.driver_log)):
        return Incident(cause=cause, pod=pods.driver)
    if run and run.stages and not (run.tasks or pods.driver or any(executor.added for executor in run.executors)):
        return Incident(cause=FailureCause(FailureKind.NO_EXECUTORS, error.text))
    for pod in pods.executors:  # The kernel may kill only the Python worker, and the pod then ends as usual.
        if pod.executor and pod.exit and pod.exit.reason == "OOMKilled" and not pod.exit.code:
            return Incident(cause=FailureCause(FailureKind.OOM_KILL, "OOMKilled"), executors=[pod.executor], pod=pod)
    if "SparkContext" in error.text and not pods.driver:
        return Incident(cause=FailureCause(FailureKind.SHUT_DOWN, error.text))
    driver_exit = pods.driver.exit if pods.driver else None
    logged = error.text or last_logged_error(pods.driver_log)
    known = [
        f"exit code {driver_exit.code}" if driver_exit else pods.operator_error,
        logged and f"its last error was: {logged}",
    ]
    return Incident(cause=FailureCause(FailureKind.UNKNOWN, "; ".join(filter(None, known))), pod=pods.driver)
