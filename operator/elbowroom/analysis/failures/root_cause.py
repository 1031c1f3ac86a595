"""Finds why a run failed: the failure that started it, and not its last symptom."""

from collections import Counter

from msgspec.structs import replace

from elbowroom.analysis.failures.catalogue import (
    FailureCause,
    FailureKind,
    catalogue,
    is_fetch_failure,
    is_loss_symptom,
    is_shutdown_error,
    kind_of_trace,
    match_error,
    match_refusal,
    match_removal_reason,
    match_shortage,
)
from elbowroom.analysis.failures.driver_log import (
    fatal_jvm_errors,
    innermost_exception,
    last_lines,
    last_logged_error,
    submission_error,
    without_handled,
)
from elbowroom.analysis.failures.incident import Incident, to_finding
from elbowroom.analysis.failures.last_error import LastError, has_failed, last_error
from elbowroom.analysis.failures.live import startup_incident
from elbowroom.analysis.failures.losses import ExecutorLoss, executor_losses
from elbowroom.analysis.failures.pods import AttemptOutcome, PodEvidence, termination_cause
from elbowroom.analysis.finding import Finding, Reason
from elbowroom.spark.run import Run
from elbowroom.units import format_duration

_OPERATOR_ERRORS = {"Reason: OOMKilled": FailureKind.OOM_KILL, "driver pod not found": FailureKind.DELETED}
_FINAL_LINES = 300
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
    is_indirect = incident.cause.kind != FailureKind.FETCH and incident.executors and is_fetch_failure(error.text)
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
    incident = _driver_incident(pods) or _refusal_incident(run, pods) or _error_incident(error, run, pods)
    return incident or _stuck_incident(pods, _FATAL_STUCK_SECONDS) or _fallback_incident(error, run, pods)


def _refusal_incident(run: Run | None, pods: PodEvidence) -> Incident | None:
    """Recent versions of Spark count a refused pod as a failed executor, and stop after a few."""
    before, gave_up, _ = pods.driver_log.partition("Max number of executor failures")
    if gave_up and before.count("Failed to create executor pod") > len(executor_losses(run, pods)):
        cause = match_refusal(before)
        return Incident(cause=cause, pod=pods.driver) if cause else None
    return None


def _stuck_incident(pods: PodEvidence, seconds: float) -> Incident | None:
    incident = startup_incident(pods)
    return incident if incident and incident.pod and pods.ended - incident.pod.created >= seconds else None


def _driver_incident(pods: PodEvidence) -> Incident | None:
    """Returns what ended the driver's pod from outside, or kept it from starting."""
    if pods.operator_error.startswith(("failed to ", "driver pod already exist")):
        error = submission_error(pods.operator_error)
        known = match_error(error)
        kind = known.kind if known and known.entry.fits_submission else FailureKind.REJECTED
        return Incident(cause=FailureCause(kind, error), in_submission=True)
    if not (driver := pods.driver):
        kinds = (kind for ending, kind in _OPERATOR_ERRORS.items() if pods.operator_error.endswith(ending))
        return next((Incident(cause=FailureCause(kind, pods.operator_error)) for kind in kinds), None)
    if (cause := termination_cause(driver)) and not cause.entry.is_symptom:
        logged = match_error(last_lines(pods.driver_log, _FINAL_LINES))
        says_only_exit_code = not driver.disruption and cause.entry.reason is not Reason.OUT_OF_MEMORY
        return Incident(
            cause=logged if logged and logged.kind == cause.kind and says_only_exit_code else cause, pod=driver
        )
    if driver.exit and not driver.exit.code and pods.operator_error.endswith("driver pod not found"):
        return Incident(cause=FailureCause(FailureKind.END_MISSED), pod=driver)
    if driver.started is None and (incident := startup_incident(pods)):
        return incident
    return Incident(cause=FailureCause(FailureKind.DELETED), pod=driver) if driver.was_deleted else None


def _error_incident(error: LastError, run: Run | None, pods: PodEvidence) -> Incident | None:
    cause = match_error(without_handled(error.text)) or match_shortage(error.text)
    losses = executor_losses(run, pods)
    if not cause and (kind := kind_of_trace(error.trace)):
        cause = FailureCause(kind, innermost_exception(error.text))
    raised_on = [] if cause and cause.entry.is_drivers else error.executors
    pod = next((pod for pod in pods.executors if pod.executor in raised_on), None) if raised_on else pods.driver
    incident = Incident(cause=FailureCause(FailureKind.UNKNOWN), executors=raised_on, pod=pod, stages=error.stages)
    is_vague = not error.text or error.is_exit_code_only or is_shutdown_error(error.text)
    is_shortage = cause and match_shortage(error.text) and cause.kind != FailureKind.PYTHON_CRASH
    if cause and is_shortage and not is_loss_symptom(error.text):
        return replace(incident, cause=cause)
    if is_vague or is_loss_symptom(error.text):
        return _incident_behind_symptom(incident, error, losses, pods, is_vague)
    for loss in losses:  # A dying executor throws all sorts of exceptions.
        is_dying = loss.executor in raised_on and abs(error.moment - loss.moment) < _IMMEDIATE_SECONDS
        if is_dying and not loss.cause.entry.is_symptom:
            return replace(incident, cause=loss.cause, pod=loss.pod)
    if cause and cause.kind == FailureKind.PYTHON_CRASH:
        return replace(incident, cause=_python_crash(cause, error.executors, run, pods))
    cause = cause or FailureCause(FailureKind.EXCEPTION, innermost_exception(error.text))
    return replace(incident, cause=replace(cause, place=error.place))


def _incident_behind_symptom(
    incident: Incident, error: LastError, losses: list[ExecutorLoss], pods: PodEvidence, is_vague: bool
) -> Incident | None:
    if is_vague and (cause := match_shortage(fatal_jvm_errors(pods.driver_log))):
        return Incident(cause=cause, pod=pods.driver)
    if "TaskResultLost" in error.text and not any(loss.executor in error.executors for loss in losses):
        return Incident(
            cause=FailureCause(FailureKind.RESULT_LOST, "TaskResultLost"), pod=pods.driver, stages=error.stages
        )
    if blamed := _blamed_losses(losses, error, is_vague):
        executors = [loss.executor for loss in blamed]
        return replace(incident, cause=blamed[0].cause, executors=executors, pod=blamed[0].pod)
    cause = match_error(error.text)
    if "ExecutorLostFailure" in error.text:
        cause = match_removal_reason(error.text.partition("Reason: ")[2]) or cause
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
    if all(loss.cause.entry.is_symptom for loss in suspects):
        suspects = [loss for loss in recent if loss.cause.entry.is_shared] or suspects
    counts = Counter(loss.cause.kind for loss in suspects)
    kind = max(counts, key=lambda kind: (not catalogue()[kind].is_symptom, counts[kind]), default=None)
    return [loss for loss in suspects if loss.cause.kind == kind]


def _fallback_incident(error: LastError, run: Run | None, pods: PodEvidence) -> Incident:
    if not pods.executors and (cause := match_refusal(pods.driver_log)):
        return Incident(cause=cause, pod=pods.driver)
    if run and run.stages and not (run.tasks or pods.driver or any(executor.added for executor in run.executors)):
        return Incident(cause=FailureCause(FailureKind.NO_EXECUTORS, error.text))
    for pod in pods.executors:  # The kernel may kill only the Python worker, and the pod then ends as usual.
        if pod.executor and pod.exit and pod.exit.reason == "OOMKilled" and not pod.exit.code:
            return Incident(cause=FailureCause(FailureKind.OOM_KILL, "OOMKilled"), executors=[pod.executor], pod=pod)
    if "SparkContext" in error.text and not pods.driver:
        return Incident(cause=FailureCause(FailureKind.SHUT_DOWN, error.text))
    driver_exit = pods.driver.exit if pods.driver else None
    log = "" if driver_exit and driver_exit.code in (137, 143) else pods.driver_log
    final_lines = last_lines(log, _FINAL_LINES)
    # The job caught its exception and exited, or Spark never started.
    if cause := match_error(final_lines):
        return Incident(cause=cause, pod=pods.driver)
    logged = error.text or last_logged_error(pods.driver_log) or last_lines(final_lines, 1)
    known = [
        f"exit code {driver_exit.code}" if driver_exit else pods.operator_error,
        logged and f"its last error was: {logged}",
    ]
    return Incident(cause=FailureCause(FailureKind.UNKNOWN, "; ".join(filter(None, known))), pod=pods.driver)
