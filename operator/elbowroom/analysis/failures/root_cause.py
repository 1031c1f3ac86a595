"""Why a run failed: not its last symptom, but what began it."""

from collections import Counter

from msgspec.structs import replace

from elbowroom.analysis.failures import patterns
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
from elbowroom.analysis.failures.patterns import UNEXPLAINED_KINDS, FailureCause, FailureKind
from elbowroom.analysis.failures.pods import AttemptOutcome, PodEvidence, termination_cause
from elbowroom.analysis.finding import Finding
from elbowroom.spark.run import Run
from elbowroom.units import format_duration

_OPERATORS_WORDS = {"Reason: OOMKilled": FailureKind.OOM_KILL, "driver pod not found": FailureKind.DELETED}
_ON_THE_DRIVER = (FailureKind.RESULT_SIZE, FailureKind.BROADCAST, FailureKind.BROADCAST_TIMEOUT)
_OWN = (
    FailureKind.HEAP,
    FailureKind.OOM_KILL,
    FailureKind.DISK_FULL,
    FailureKind.STORAGE_LIMIT,
)  # What befell one executor befalls its like.
_RECENT_SECONDS = 600
_LEAST_STUCK_SECONDS = 10
_FATAL_STUCK_SECONDS = 60  # A driver that ends sooner had a reason of its own.
_STRAIGHT_AFTER_SECONDS = 20


def root_cause(run: Run | None, pods: PodEvidence) -> Finding | None:
    """None unless the run failed, or was given up while it could not start."""
    if not (incident := fatal_incident(run, pods)):
        return None
    error = last_error(run, pods)
    seconds = max(pods.ended - pods.driver.created if pods.driver else 0, run.seconds if run else 0)
    ending = "was stopped" if pods.outcome is AttemptOutcome.STOPPED else "failed"
    where = f" in stage {incident.stages[0]}" if incident.stages else ""
    after = f" after {format_duration(seconds)}" if seconds else ""
    is_indirect = (
        incident.mishap.kind is not FailureKind.FETCH and incident.executors and patterns.is_fetch_failure(error.text)
    )
    outcome = f"The run {ending}{where}{after}{', for want of the shuffle data lost with it' if is_indirect else ''}."
    return to_finding(incident, outcome, seconds, run, pods)


def fatal_incident(run: Run | None, pods: PodEvidence) -> Incident | None:
    if pods.outcome is AttemptOutcome.STOPPED:
        return _long_unstarted(pods, _LEAST_STUCK_SECONDS)
    if not has_failed(run, pods):
        return None
    error = last_error(run, pods)
    incident = _of_driver(pods) or _of_error(error, run, pods) or _long_unstarted(pods, _FATAL_STUCK_SECONDS)
    return incident or _unexplained(error, run, pods)


def _long_unstarted(pods: PodEvidence, seconds: float) -> Incident | None:
    incident = startup_incident(pods)
    return incident if incident and incident.pod and pods.ended - incident.pod.created >= seconds else None


def _of_driver(pods: PodEvidence) -> Incident | None:
    """What was done to the driver, or kept it from being."""
    if pods.operator_error.startswith(("failed to ", "driver pod already exist")):
        return Incident(mishap=FailureCause(FailureKind.REJECTED, submission_error(pods.operator_error)))
    if not (driver := pods.driver):
        kinds = (kind for ending, kind in _OPERATORS_WORDS.items() if pods.operator_error.endswith(ending))
        return next((Incident(mishap=FailureCause(kind, pods.operator_error)) for kind in kinds), None)
    if (mishap := termination_cause(driver)) and mishap.kind not in UNEXPLAINED_KINDS:
        return Incident(mishap=mishap, pod=driver)
    if driver.started is None and (incident := startup_incident(pods)):
        return incident
    return Incident(mishap=FailureCause(FailureKind.DELETED), pod=driver) if driver.was_deleted else None


def _of_error(error: LastError, run: Run | None, pods: PodEvidence) -> Incident | None:
    mishap, losses = patterns.match_error(error.text), executor_losses(run, pods)
    raisers = [] if mishap and mishap.kind in _ON_THE_DRIVER else error.executors
    pod = next((one for one in pods.executors if one.executor in raisers), None) if raisers else pods.driver
    incident = Incident(mishap=FailureCause(FailureKind.UNKNOWN), executors=raisers, pod=pod, stages=error.stages)
    is_vague = not error.text or patterns.is_shutdown_error(error.text)
    if mishap and mishap.kind is not FailureKind.PYTHON_CRASH and not patterns.is_loss_symptom(error.text):
        return replace(incident, mishap=mishap)
    if is_vague or patterns.is_loss_symptom(error.text):
        return _behind_symptom(incident, error, losses, pods, is_vague)
    for loss in losses:  # An executor on its way out throws all sorts of things.
        is_dying = loss.executor in raisers and abs(error.moment - loss.moment) < _STRAIGHT_AFTER_SECONDS
        if is_dying and loss.mishap.kind not in UNEXPLAINED_KINDS:
            return replace(incident, mishap=loss.mishap, pod=loss.pod)
    if mishap:
        return replace(incident, mishap=_python_crash(mishap, error.executors, run, pods))
    return replace(incident, mishap=FailureCause(FailureKind.EXCEPTION, innermost_exception(error.text), error.place))


def _behind_symptom(
    incident: Incident, error: LastError, losses: list[ExecutorLoss], pods: PodEvidence, is_vague: bool
) -> Incident | None:
    if is_vague and (mishap := patterns.match_error(fatal_jvm_errors(pods.driver_log))):
        return Incident(mishap=mishap, pod=pods.driver)
    if "TaskResultLost" in error.text and not any(loss.executor in error.executors for loss in losses):
        return Incident(
            mishap=FailureCause(FailureKind.RESULT_LOST, "TaskResultLost"), pod=pods.driver, stages=error.stages
        )
    if blamed := _blamed(losses, error, is_vague):
        executors = [one.executor for one in blamed]
        return replace(incident, mishap=blamed[0].mishap, executors=executors, pod=blamed[0].pod)
    mishap = patterns.match_error(error.text) or _without_losses(error)
    return replace(incident, mishap=mishap) if mishap else None


def _python_crash(crash: FailureCause, executors: list[str], run: Run | None, pods: PodEvidence) -> FailureCause:
    """Without a container's limit to break, memory is no likelier a cause than any other."""
    if any(pod.executor in executors and pod.exit and pod.exit.reason == "OOMKilled" for pod in pods.executors):
        return FailureCause(FailureKind.OOM_KILL, f"{crash.evidence}, and the pod says OOMKilled")
    is_local = run and run.settings.get("spark.master", "").startswith(("local", "spark://"))
    return FailureCause(FailureKind.EXCEPTION, crash.evidence) if is_local else crash


def _blamed(losses: list[ExecutorLoss], error: LastError, is_vague: bool) -> list[ExecutorLoss]:
    """Of the executors that the error points to, or else of those lost shortly before it, the commonest fate."""
    before = [one for one in losses if one.moment <= error.moment + 60]
    recent = [one for one in before if one.moment > error.moment - _RECENT_SECONDS]
    if is_vague and len(recent) < 3:  # A run survives a few losses, unless it ends straight after.
        recent = [one for one in recent if 0 < error.moment - one.moment < _STRAIGHT_AFTER_SECONDS]
    suspects = [one for one in losses if one.executor in error.suspects] or recent
    if all(one.mishap.kind in UNEXPLAINED_KINDS for one in suspects):
        suspects = [one for one in recent if one.mishap.kind in _OWN] or suspects
    counts = Counter(one.mishap.kind for one in suspects)
    kind = max(counts, key=lambda kind: (kind not in UNEXPLAINED_KINDS, counts[kind]), default=None)
    return [one for one in suspects if one.mishap.kind is kind]


def _without_losses(error: LastError) -> FailureCause | None:
    if patterns.is_fetch_failure(error.text):
        return FailureCause(FailureKind.FETCH, innermost_exception(error.text))
    return (
        patterns.match_removal_reason(error.text.partition("Reason: ")[2])
        if "ExecutorLostFailure" in error.text
        else None
    )


def _unexplained(error: LastError, run: Run | None, pods: PodEvidence) -> Incident:
    if not pods.executors and (mishap := patterns.match_quota_error(pods.driver_log)):
        return Incident(mishap=mishap, pod=pods.driver)
    if run and run.stages and not (run.tasks or pods.driver or any(one.added for one in run.executors)):
        return Incident(mishap=FailureCause(FailureKind.NO_EXECUTORS, error.text))
    for pod in pods.executors:  # The kernel may kill only the Python worker, and the pod then ends as usual.
        if pod.executor and pod.exit and pod.exit.reason == "OOMKilled" and not pod.exit.code:
            return Incident(mishap=FailureCause(FailureKind.OOM_KILL, "OOMKilled"), executors=[pod.executor], pod=pod)
    if "SparkContext" in error.text and not pods.driver:
        return Incident(mishap=FailureCause(FailureKind.SHUT_DOWN, error.text))
    end = pods.driver.exit if pods.driver else None
    logged = error.text or last_logged_error(pods.driver_log)
    known = [f"exit code {end.code}" if end else pods.operator_error, logged and f"its last error was: {logged}"]
    return Incident(mishap=FailureCause(FailureKind.UNKNOWN, "; ".join(filter(None, known))), pod=pods.driver)
