"""Findings for an attempt that is still running: its pods cannot start, or it is losing executors."""

from datetime import UTC, datetime

from elbowroom.analysis.failures.catalogue import FailureKind, match_refusal
from elbowroom.analysis.failures.driver_log import since_executors_changed, since_last_job
from elbowroom.analysis.failures.incident import Incident, to_finding
from elbowroom.analysis.failures.losses import executor_losses
from elbowroom.analysis.failures.pods import PodEvidence, start_failure
from elbowroom.analysis.finding import Finding

_CRASH_LOOP_EXECUTORS = 3


def stuck_pods(pods: PodEvidence, grace_seconds: float) -> Finding | None:
    """Returns a finding while no pod can start. An autoscaler or a registry gets `grace_seconds` to fix that."""
    incident = startup_incident(pods)
    if not (incident and incident.pod) or incident.pod.left:
        return None
    since = max([incident.pod.created, *(pod.left or 0 for pod in pods.executors if pod.started)])
    if pods.until - since < grace_seconds:
        return None
    outcome = f"Nothing has run since {datetime.fromtimestamp(since, UTC):%H:%M:%S} UTC."
    if incident.cause.kind == FailureKind.UNSCHEDULABLE:
        outcome += " If an autoscaler is adding a node, this will resolve itself."
    return to_finding(incident, outcome, pods.until - since, None, pods)


def refused_executors(pods: PodEvidence) -> Finding | None:
    """Returns a finding while the API server lets a driver have only some of its executors."""
    present, recent = sum(pod.left is None for pod in pods.executors), since_executors_changed(pods.driver_log)
    if not (pods.driver and 0 < present < pods.wanted_executors and (cause := match_refusal(recent))):
        return None
    waited = pods.until - max([pod.left or pod.created for pod in pods.executors])
    outcome = f"The run has only {present} of its {pods.wanted_executors} executors."
    lost = waited * (1 - present / pods.wanted_executors)
    return to_finding(Incident(cause=cause, pod=pods.driver), outcome, lost, None, pods)


def losing_executors(pods: PodEvidence) -> Finding | None:
    """Returns a finding for the latest explained kind of loss, or else for a crash loop. It has no cost yet."""
    all_losses = executor_losses(None, pods)
    crashes = [loss for loss in all_losses if loss.cause.kind == FailureKind.CRASHED]
    explained = [loss for loss in all_losses if not loss.cause.entry.is_symptom]
    if not (losses := explained or (crashes if len(crashes) >= _CRASH_LOOP_EXECUTORS else [])):
        return None
    same_kind = [loss for loss in losses if loss.cause.kind == losses[-1].cause.kind]
    incident = Incident(cause=same_kind[0].cause, executors=[loss.executor for loss in same_kind], pod=same_kind[0].pod)
    return to_finding(incident, "The cost is reported when the run ends.", 0, None, pods)


def startup_incident(pods: PodEvidence) -> Incident | None:
    """Returns why the driver, or every one of the executors, has not started."""
    if pods.driver and (cause := start_failure(pods.driver, pods.until)):
        return Incident(cause=cause, pod=pods.driver)
    # Spark deletes its pods as it stops, a moment before the driver ends.
    present = [pod for pod in pods.executors if pod.left is None or (pods.outcome and pod.left > pods.ended - 10)]
    recent = since_executors_changed(since_last_job(pods.driver_log)) if pods.executors else pods.driver_log
    if not present and pods.driver and (cause := match_refusal(recent)):
        return Incident(cause=cause, pod=pods.driver)
    waiting = [(pod, cause) for pod in present if (cause := start_failure(pod, pods.until))]
    if not waiting or any(pod.started for pod in present):
        return None
    return Incident(cause=waiting[0][1], executors=[pod.executor or "" for pod, _ in waiting], pod=waiting[0][0])
