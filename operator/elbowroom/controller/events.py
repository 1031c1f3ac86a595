"""Shows a diagnosis on its SparkApplication or plain pod, as Events and annotations."""

import hashlib
from collections.abc import Mapping, Set

from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.diagnosis import (
    DiagnosisStatus,
    FindingRecord,
    FindingState,
    MovePhase,
    Resize,
    ResizeAction,
    ResizePhase,
    SparkDiagnosis,
    TimeBreakdown,
)
from elbowroom.api.features import Feature
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.reasons import DiagnosisCondition, EventReason, MoveReason
from elbowroom.api.run_source import RunSource
from elbowroom.controller.diagnosis_status import (
    ANALYSIS_FAILED_NOTE,
    REMINDER_SECONDS,
    find_condition,
    is_live,
)
from elbowroom.kube.client import ApiError, KubeClient, resource_path
from elbowroom.kube.retry import Backoff, suppress_errors
from elbowroom.kube.state import ClusterState
from elbowroom.scheduling.admission.mutation import wrap_annotation
from elbowroom.scheduling.contention import contention_annotations
from elbowroom.text import printable
from elbowroom.units import format_duration

MAX_MESSAGE_LENGTH = 1000
MAX_REPORTED_ONSETS = 5  # A neighbour that comes and goes all day must not flood the application with Events.
MAX_PUBLISH_FAILURES = 8
_MAX_ANNOTATED_RESIZES = 3
_MOVE_EVENTS = {
    MovePhase.MOVED: EventReason.EXECUTOR_MOVED,
    MovePhase.FAILED: EventReason.MOVE_FAILED,
    MovePhase.REFUSED: EventReason.MOVE_REFUSED,
}


class EventSpec(Struct, frozen=True):
    key: str  # Identifies the Event within one diagnosis.
    is_warning: bool
    reason: str
    message: str


class DiagnosisPublisher:
    """Writes a diagnosis to its application as Events and annotations.

    It retries with backoff and never raises, because a quota or another webhook may reject the writes permanently.
    """

    def __init__(self, state: ClusterState, poll_seconds: float, disabled: Set[Feature]) -> None:
        self._state = state
        self._annotates = Feature.ANNOTATIONS not in disabled
        self._posted: set[str] = set()  # Event keys.
        self._written: Mapping[str, str | None] = {}
        self._patched_version: str | None = None
        self._backoff = Backoff(initial=poll_seconds / 2, maximum=128 * poll_seconds)

    @property
    def has_given_up(self) -> bool:
        return self._backoff.failures >= MAX_PUBLISH_FAILURES

    def reset_backoff(self) -> None:
        self._backoff.reset()

    async def publish(
        self, application: Application, diagnosis: SparkDiagnosis, now: float, *, is_current: bool
    ) -> bool:
        """Returns whether everything is written. An application that has left this attempt behind gets only Events."""
        if not self._backoff.is_due(now):
            return False
        pending = [self._post_events, self._annotate] if is_current and self._annotates else [self._post_events]
        for write in pending.copy():
            with suppress_errors("publisher", f"write the diagnosis to {application.namespace}/{application.name}"):
                await write(application, diagnosis, now)
                pending.remove(write)
        if pending:
            self._backoff.postpone(now)
        else:
            self._backoff.reset()
        return not pending

    async def _post_events(self, application: Application, diagnosis: SparkDiagnosis, now: float) -> None:
        for event in events_for(diagnosis.status):
            if event.key not in self._posted:
                await post_event(self._state.cluster, application, diagnosis.metadata.name, event, now)
                self._posted.add(event.key)

    async def _annotate(self, application: Application, diagnosis: SparkDiagnosis, now: float) -> None:
        wanted: dict[str, str | None] = {
            names.DIAGNOSIS: annotation_text(diagnosis),
            names.DIAGNOSIS_NAME: diagnosis.metadata.name,
            **contention_annotations([finding.reason for finding in diagnosis.status.current_findings]),
        }
        if application.is_plain_pod and diagnosis.status.prediction:
            wanted[names.PREDICTED_RUNTIME] = wrap_annotation(diagnosis.status.prediction.message)
        elif application.preset:  # The driver pod's, which a retry may have changed since admission.
            wanted |= application.preset.annotations
        # A client-mode pod is not watched, and a busy watch may not have brought the last patch yet.
        is_behind = application.is_client_mode or application.resource_version == self._patched_version
        current = self._written if is_behind else application.annotations
        may_write = application.is_safe_to_annotate and not self._state.is_paused
        if may_write and any(current.get(name) != text for name, text in wanted.items()):
            # The resource version makes the patch fail if the application's state has changed since it was read.
            version = application.resource_version
            precondition = {"uid": application.uid} if application.is_plain_pod else {"resourceVersion": version}
            path = resource_path(application.kind, application.namespace, application.name)
            await self._state.cluster.merge(path, {"metadata": {**precondition, "annotations": wanted}})
            self._written, self._patched_version = wanted, version


def is_annotated_with(application: Application, diagnosis: str) -> bool:
    """Whether the application shows this diagnosis.

    An application that was annotated before an upgrade has the name only as the last word of its diagnosis annotation.
    """
    if not (text := application.annotations.get(names.DIAGNOSIS)):
        return False
    return application.annotations.get(names.DIAGNOSIS_NAME) == diagnosis or text.split()[-1:] == [diagnosis]


async def post_event(
    cluster: KubeClient, application: Application, name_prefix: str, event: EventSpec, now: float
) -> None:
    """Creates an Event. Its name is derived from its key, so a restarted controller does not post it twice."""
    time = kubernetes_time(now).isoformat()
    body = {
        "metadata": {"name": f"{name_prefix}.{hashlib.sha256(event.key.encode()).hexdigest()[:12]}"},
        "involvedObject": {
            "apiVersion": application.kind.api_version,
            "kind": application.kind.kind,
            "namespace": application.namespace,
            "name": application.name,
            "uid": application.uid,
        },
        "type": "Warning" if event.is_warning else "Normal",
        "reason": event.reason,
        "message": printable(event.message, MAX_MESSAGE_LENGTH),
        "source": {"component": "elbowroom"},
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    }
    try:
        await cluster.create(resource_path(names.EVENT, application.namespace), body)
    except ApiError as error:
        if error.status != 409:
            raise


def events_for(status: DiagnosisStatus) -> list[EventSpec]:
    """Every Event that a status calls for, whether or not it has been posted."""
    events = []
    for rank, finding in enumerate(status.findings):
        events += _slowdown_events(finding) if is_live(finding) else [_finding_event(finding, rank)]
    for resize in status.resizes:
        events += _resize_events(resize)
    if (
        condition := find_condition(status, DiagnosisCondition.RESIZE)
    ) and condition.reason == EventReason.WOULD_RESIZE:
        events.append(EventSpec(condition.reason, False, condition.reason, condition.message))
    for number, move in enumerate(status.moves):
        if reason := _MOVE_EVENTS.get(move.phase):
            events.append(EventSpec(f"move/{number}", move.phase is not MovePhase.MOVED, reason, move.message))
        if move.helped is False:
            message = (
                f"The move did not help: executor {move.replacement} is no faster on {move.replacement_node}. "
                "Elbowroom will move no more of this run's executors."
            )
            events.append(EventSpec(f"move/{number}/outcome", True, EventReason.MOVE_DID_NOT_HELP, message))
    condition = find_condition(status, DiagnosisCondition.MOVE)
    if condition and condition.reason in (MoveReason.WOULD_MOVE, MoveReason.FAILED_AFTER_MOVE):
        is_warning = condition.reason == MoveReason.FAILED_AFTER_MOVE
        events.append(EventSpec(condition.reason, is_warning, condition.reason, condition.message))
    return events


def _resize_events(resize: Resize) -> list[EventSpec]:
    key, is_cap = f"resize/{resize.executor}/{resize.time.timestamp():.0f}", resize.action is ResizeAction.CAP_NEIGHBOUR
    if resize.phase is ResizePhase.REQUESTED:
        return []
    if resize.phase is not ResizePhase.RESIZED:
        return [EventSpec(key, True, EventReason.RESIZE_FAILED, resize.message)]
    reason = EventReason.NEIGHBOUR_CAPPED if is_cap else EventReason.EXECUTOR_RESIZED
    events = [EventSpec(key, False, reason, resize.message)]
    if resize.was_ineffective:
        message = f"The resize did not help: executor {resize.executor} is no faster."
        events.append(EventSpec(f"{key}/outcome", True, EventReason.RESIZE_DID_NOT_HELP, message))
    if resize.restored:
        undone = "lifted the cap on the neighbour of" if is_cap else "gave back the extra CPU of"
        message = f"Elbowroom {undone} executor {resize.executor}."
        events.append(EventSpec(f"{key}/restored", False, EventReason.RESIZE_RESTORED, message))
    return events


def _finding_event(finding: FindingRecord, rank: int) -> EventSpec:
    """The Event of a finding that is not a slowdown. While an attempt is stuck, it is repeated before the last one
    expires."""
    is_stuck = finding.state is FindingState.ONGOING
    key = f"stuck/{finding.lost_seconds // REMINDER_SECONDS:.0f}" if is_stuck else f"ended/{rank}"
    return EventSpec(f"{finding.reason}/{key}", True, finding.reason, f"{finding.message} {finding.advice}")


def _slowdown_events(finding: FindingRecord) -> list[EventSpec]:
    key, where = f"{finding.reason}/{finding.node}/{finding.onsets}", f" on {finding.node}" if finding.node else ""
    if finding.onsets > MAX_REPORTED_ONSETS:
        return []
    if finding.state is FindingState.WITHDRAWN:
        message = f"Elbowroom withdrew {finding.reason}{where}, because later evidence did not confirm it."
        return [EventSpec(f"{key}/withdrawn", False, EventReason.FINDING_WITHDRAWN, message)]
    cleared = EventSpec(
        f"{key}/cleared", False, EventReason.FINDING_CLEARED, f"{finding.reason}{where} no longer slows the run."
    )
    began = EventSpec(key, True, finding.reason, f"{finding.message} {finding.advice}")
    return [began, *[cleared] * (finding.clearings == finding.onsets)]


def annotation_text(diagnosis: SparkDiagnosis) -> str:
    """The text of the diagnosis annotation."""
    status, findings = diagnosis.status, diagnosis.status.current_findings
    lines = [line for finding in findings for line in (f"{finding.reason}: {finding.message}", finding.advice)]
    lines = lines or [_without_findings(status)]
    resized = [resize for resize in status.resizes if resize.phase is ResizePhase.RESIZED]
    lines += [f"{resize.message}. {resize.effect}".strip() for resize in resized[-_MAX_ANNOTATED_RESIZES:]]
    for move in status.moves:
        if move.phase is MovePhase.MOVED:
            moved = f"Moved executor {move.executor} to {move.replacement_node} at {move.time:%H:%M:%S} UTC."
            lines.append(f"{moved} {move.effect}".strip())
    lines += [condition.message for condition in status.conditions if condition.reason == MoveReason.FAILED_AFTER_MOVE]
    if status.actual_seconds is not None:
        predicted = f" (predicted: {status.summary.predicted})" if status.summary.predicted else ""
        lines.append(f"Took {format_duration(status.actual_seconds)}{predicted}.")
    if status.time:
        lines.append(time_line(status.time))
    lines += [f"Note: {note}" for note in status.notes]
    if (recommendation := status.recommendation) and recommendation.changes:
        lines.append(f"Tuning: {recommendation.message}")
    metadata = diagnosis.metadata
    return (
        f"{wrap_annotation(*lines)}\nDetails: kubectl describe sparkdiagnosis -n {metadata.namespace} {metadata.name}"
    )


def time_line(time: TimeBreakdown) -> str:
    parts = {
        "with executors" if time.source is RunSource.PODS else "in tasks": time.tasks,
        "waiting for executors": time.waiting_for_executors,
        "scheduling": time.scheduling,
        "on the driver only": time.driver_only,
    }
    spent = ", ".join(f"{format_duration(seconds)} {part}" for part, seconds in parts.items() if round(seconds))
    line = f"Time: {spent or 'under a second'}."
    if time.core_utilization is not None:
        line += f" Core utilisation: {time.core_utilization:.0%}."
    for stage in time.stages[:1]:
        bound = f", bound by {stage.bottleneck.replace('cpu', 'CPU')}" if stage.bottleneck else ""
        line += f" Longest stage: {stage.id} ({format_duration(stage.seconds)}{bound})."
    return line


def _without_findings(status: DiagnosisStatus) -> str:
    if ANALYSIS_FAILED_NOTE in status.notes:
        return "Not known: the analysis failed."
    conditions = {condition.type: condition for condition in status.conditions}
    live, log = conditions.get(DiagnosisCondition.LIVE_METRICS), conditions.get(DiagnosisCondition.EVENT_LOG)
    if (interference := conditions.get(DiagnosisCondition.INTERFERENCE)) and interference.status == "Unknown":
        return f"Inconclusive: {interference.message}."
    if not status.phase.is_final:
        lacks_metrics = live and live.status == "False"
        return f"Not known yet: {live.message}." if live and lacks_metrics else "No problems found so far."
    if any(condition and condition.status == "True" for condition in (live, log)):
        return "No significant problems found."
    return f"Not known: {log.message if log else 'the controller never saw this attempt running'}."
