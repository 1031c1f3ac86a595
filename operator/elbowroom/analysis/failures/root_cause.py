"""Why a run failed: not its last symptom, but what began it."""

from collections import Counter

from msgspec.structs import replace

from elbowroom.analysis.failures import wording
from elbowroom.analysis.failures.last_error import LastError, has_failed, last_error
from elbowroom.analysis.failures.losses import Loss, losses_of
from elbowroom.analysis.failures.mishaps import VAGUE, Kind, Mishap
from elbowroom.analysis.failures.pod_mishaps import why_it_left
from elbowroom.analysis.failures.pods import Outcome, PodStory
from elbowroom.analysis.failures.so_far import unstarted
from elbowroom.analysis.failures.telling import Incident, tell
from elbowroom.analysis.failures.thrown import fatal_errors_in, innermost, last_error_in, refusal_in
from elbowroom.analysis.finding import Finding
from elbowroom.spark.run import Run
from elbowroom.units import format_duration

_OPERATORS_WORDS = {"Reason: OOMKilled": Kind.OOM_KILL, "driver pod not found": Kind.DELETED}
_ON_THE_DRIVER = (Kind.RESULT_SIZE, Kind.BROADCAST, Kind.BROADCAST_TIMEOUT)
_OWN = (Kind.HEAP, Kind.OOM_KILL, Kind.DISK_FULL, Kind.STORAGE_LIMIT)  # What befell one executor befalls its like.
_RECENT_SECONDS = 600
_LEAST_STUCK_SECONDS = 10
_FATAL_STUCK_SECONDS = 60  # A driver that ends sooner had a reason of its own.
_STRAIGHT_AFTER_SECONDS = 20


def root_cause(run: Run | None, pods: PodStory) -> Finding | None:
    """None unless the run failed, or was given up while it could not start."""
    if not (incident := fatal_incident(run, pods)):
        return None
    error = last_error(run, pods)
    seconds = max(pods.ended - pods.driver.created if pods.driver else 0, run.seconds if run else 0)
    ending = "was stopped" if pods.outcome is Outcome.STOPPED else "failed"
    where = f" in stage {incident.stages[0]}" if incident.stages else ""
    after = f" after {format_duration(seconds)}" if seconds else ""
    is_indirect = incident.mishap.kind is not Kind.FETCH and incident.executors and wording.is_fetch_failure(error.text)
    outcome = f"The run {ending}{where}{after}{', for want of the shuffle data lost with it' if is_indirect else ''}."
    return tell(incident, outcome, seconds, run, pods)


def fatal_incident(run: Run | None, pods: PodStory) -> Incident | None:
    if pods.outcome is Outcome.STOPPED:
        return _long_unstarted(pods, _LEAST_STUCK_SECONDS)
    if not has_failed(run, pods):
        return None
    error = last_error(run, pods)
    incident = _of_driver(pods) or _of_error(error, run, pods) or _long_unstarted(pods, _FATAL_STUCK_SECONDS)
    return incident or _unexplained(error, run, pods)


def _long_unstarted(pods: PodStory, seconds: float) -> Incident | None:
    incident = unstarted(pods)
    return incident if incident and incident.pod and pods.ended - incident.pod.created >= seconds else None


def _of_driver(pods: PodStory) -> Incident | None:
    """What was done to the driver, or kept it from being."""
    if pods.operator_error.startswith(("failed to ", "driver pod already exist")):
        return Incident(mishap=Mishap(Kind.REJECTED, refusal_in(pods.operator_error)))
    if not (driver := pods.driver):
        kinds = (kind for ending, kind in _OPERATORS_WORDS.items() if pods.operator_error.endswith(ending))
        return next((Incident(mishap=Mishap(kind, pods.operator_error)) for kind in kinds), None)
    if (mishap := why_it_left(driver)) and mishap.kind not in VAGUE:
        return Incident(mishap=mishap, pod=driver)
    if driver.started is None and (incident := unstarted(pods)):
        return incident
    return Incident(mishap=Mishap(Kind.DELETED), pod=driver) if driver.was_deleted else None


def _of_error(error: LastError, run: Run | None, pods: PodStory) -> Incident | None:
    mishap, losses = wording.in_error(error.text), losses_of(run, pods)
    raisers = [] if mishap and mishap.kind in _ON_THE_DRIVER else error.executors
    pod = next((one for one in pods.executors if one.executor in raisers), None) if raisers else pods.driver
    incident = Incident(mishap=Mishap(Kind.UNKNOWN), executors=raisers, pod=pod, stages=error.stages)
    is_vague = not error.text or wording.is_only_the_end(error.text)
    if mishap and mishap.kind is not Kind.PYTHON_CRASH and not wording.follows_a_loss(error.text):
        return replace(incident, mishap=mishap)
    if is_vague or wording.follows_a_loss(error.text):
        return _behind_symptom(incident, error, losses, pods, is_vague)
    for loss in losses:  # An executor on its way out throws all sorts of things.
        is_dying = loss.executor in raisers and abs(error.moment - loss.moment) < _STRAIGHT_AFTER_SECONDS
        if is_dying and loss.mishap.kind not in VAGUE:
            return replace(incident, mishap=loss.mishap, pod=loss.pod)
    if mishap:
        return replace(incident, mishap=_python_crash(mishap, error.executors, run, pods))
    return replace(incident, mishap=Mishap(Kind.EXCEPTION, innermost(error.text), error.place))


def _behind_symptom(
    incident: Incident, error: LastError, losses: list[Loss], pods: PodStory, is_vague: bool
) -> Incident | None:
    if is_vague and (mishap := wording.in_error(fatal_errors_in(pods.driver_log))):
        return Incident(mishap=mishap, pod=pods.driver)
    if "TaskResultLost" in error.text and not any(loss.executor in error.executors for loss in losses):
        return Incident(mishap=Mishap(Kind.RESULT_LOST, "TaskResultLost"), pod=pods.driver, stages=error.stages)
    if blamed := _blamed(losses, error, is_vague):
        executors = [one.executor for one in blamed]
        return replace(incident, mishap=blamed[0].mishap, executors=executors, pod=blamed[0].pod)
    mishap = wording.in_error(error.text) or _without_losses(error)
    return replace(incident, mishap=mishap) if mishap else None


def _python_crash(crash: Mishap, executors: list[str], run: Run | None, pods: PodStory) -> Mishap:
    """Without a container's limit to break, memory is no likelier a cause than any other."""
    if any(pod.executor in executors and pod.exit and pod.exit.reason == "OOMKilled" for pod in pods.executors):
        return Mishap(Kind.OOM_KILL, f"{crash.evidence}, and the pod says OOMKilled")
    is_local = run and run.settings.get("spark.master", "").startswith(("local", "spark://"))
    return Mishap(Kind.EXCEPTION, crash.evidence) if is_local else crash


def _blamed(losses: list[Loss], error: LastError, is_vague: bool) -> list[Loss]:
    """Of the executors that the error points to, or else of those lost shortly before it, the commonest fate."""
    before = [one for one in losses if one.moment <= error.moment + 60]
    recent = [one for one in before if one.moment > error.moment - _RECENT_SECONDS]
    if is_vague and len(recent) < 3:  # A run survives a few losses, unless it ends straight after.
        recent = [one for one in recent if 0 < error.moment - one.moment < _STRAIGHT_AFTER_SECONDS]
    suspects = [one for one in losses if one.executor in error.suspects] or recent
    if all(one.mishap.kind in VAGUE for one in suspects):
        suspects = [one for one in recent if one.mishap.kind in _OWN] or suspects
    counts = Counter(one.mishap.kind for one in suspects)
    kind = max(counts, key=lambda kind: (kind not in VAGUE, counts[kind]), default=None)
    return [one for one in suspects if one.mishap.kind is kind]


def _without_losses(error: LastError) -> Mishap | None:
    if wording.is_fetch_failure(error.text):
        return Mishap(Kind.FETCH, innermost(error.text))
    return wording.in_loss(error.text.partition("Reason: ")[2]) if "ExecutorLostFailure" in error.text else None


def _unexplained(error: LastError, run: Run | None, pods: PodStory) -> Incident:
    if not pods.executors and (mishap := wording.refused_by_quota(pods.driver_log)):
        return Incident(mishap=mishap, pod=pods.driver)
    if run and run.stages and not (run.tasks or pods.driver or any(one.added for one in run.executors)):
        return Incident(mishap=Mishap(Kind.NO_EXECUTORS, error.text))
    for pod in pods.executors:  # The kernel may kill only the Python worker, and the pod then ends as usual.
        if pod.executor and pod.exit and pod.exit.reason == "OOMKilled" and not pod.exit.code:
            return Incident(mishap=Mishap(Kind.OOM_KILL, "OOMKilled"), executors=[pod.executor], pod=pod)
    if "SparkContext" in error.text and not pods.driver:
        return Incident(mishap=Mishap(Kind.SHUT_DOWN, error.text))
    end = pods.driver.exit if pods.driver else None
    logged = error.text or last_error_in(pods.driver_log)
    known = [f"exit code {end.code}" if end else pods.operator_error, logged and f"its last error was: {logged}"]
    return Incident(mishap=Mishap(Kind.UNKNOWN, "; ".join(filter(None, known))), pod=pods.driver)
