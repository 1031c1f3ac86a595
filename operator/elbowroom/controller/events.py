"""Events on an application."""

import hashlib
import logging

from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.diagnosis import (
    DiagnosisStatus,
    FindingRecord,
    FindingState,
    MovePhase,
    SparkDiagnosis,
    TimeBreakdown,
)
from elbowroom.api.meta import kubernetes_time
from elbowroom.controller.diagnosis_status import (
    ANALYSIS_FAILED_NOTE,
    EVENT_LOG,
    INTERFERENCE_CONDITION,
    LIVE_METRICS,
    MOVE,
    REMINDER_SECONDS,
    is_live,
)
from elbowroom.kube.client import TRANSIENT_ERRORS, ApiError, KubeClient, resource_path
from elbowroom.kube.state import ClusterState
from elbowroom.scheduling.admission.mutation import wrap_annotation
from elbowroom.scheduling.contention import contention_annotations
from elbowroom.scheduling.remediation.outcomes import FAILED_AFTER_MOVE
from elbowroom.text import printable
from elbowroom.units import format_duration

LONGEST_MESSAGE = 1000


class EventSpec(Struct, frozen=True):
    key: str  # Within one diagnosis, what it is about.
    is_warning: bool
    reason: str
    message: str


async def post_event(
    cluster: KubeClient, application: Application, diagnosis: str, notice: EventSpec, now: float
) -> None:
    """Its name follows from what it is about, so a restarted controller does not say it twice."""
    time = kubernetes_time(now).isoformat()
    event = {
        "metadata": {"name": f"{diagnosis}.{hashlib.sha256(notice.key.encode()).hexdigest()[:12]}"},
        "involvedObject": {
            "apiVersion": application.kind.api_version,
            "kind": application.kind.kind,
            "namespace": application.namespace,
            "name": application.name,
            "uid": application.uid,
        },
        "type": "Warning" if notice.is_warning else "Normal",
        "reason": notice.reason,
        "message": printable(notice.message, LONGEST_MESSAGE),
        "source": {"component": "elbowroom"},
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    }
    try:
        await cluster.create(resource_path(names.EVENT, application.namespace), event)
    except ApiError as error:
        if error.status != 409:
            raise


# MERGED: What a diagnosis says on the application itself: one annotation, and Events.

MAX_REPORTED_ONSETS = 5
_MOVE_EVENTS = {MovePhase.MOVED: "ExecutorMoved", MovePhase.FAILED: "MoveFailed", MovePhase.REFUSED: "MoveRefused"}


def annotation_text(diagnosis: SparkDiagnosis) -> str:
    status, findings = diagnosis.status, diagnosis.status.current_findings
    lines = [line for one in findings for line in (f"{one.reason}: {one.message}", one.advice)]
    lines = lines or [_without_findings(status)]
    for move in status.moves:
        if move.phase is MovePhase.MOVED:
            moved = f"Moved executor {move.executor} to {move.replacement_node} at {move.time:%H:%M:%S} UTC."
            lines.append(f"{moved} {move.effect}".strip())
    lines += [condition.message for condition in status.conditions if condition.reason == FAILED_AFTER_MOVE]
    if status.actual_seconds is not None:
        against = f", against {status.summary.predicted} predicted" if status.summary.predicted else ""
        lines.append(f"Took {format_duration(status.actual_seconds)}{against}.")
    if status.time:
        lines.append(time_line(status.time))
    lines += [f"Note: {note}" for note in status.notes]
    if (advised := status.recommendation) and advised.changes:
        lines.append(f"Tuning: {advised.message}")
    metadata = diagnosis.metadata
    return (
        f"{wrap_annotation(*lines)}\nDetails: kubectl describe sparkdiagnosis -n {metadata.namespace} {metadata.name}"
    )


def time_line(time: TimeBreakdown) -> str:
    parts = {
        "in tasks": time.tasks,
        "waiting for executors": time.waiting_for_executors,
        "scheduling": time.scheduling,
        "on the driver alone": time.driver_only,
    }
    spent = ", ".join(f"{format_duration(seconds)} {part}" for part, seconds in parts.items() if round(seconds))
    line = f"Time: {spent or 'under a second'}."
    for stage in time.stages[:1]:
        bound = f", bound by {stage.bottleneck.replace('cpu', 'CPU')}" if stage.bottleneck else ""
        line += f" Longest stage: {stage.id} ({format_duration(stage.seconds)}{bound})."
    return line


def events_for(status: DiagnosisStatus) -> list[EventSpec]:
    found = [
        notice
        for rank, finding in enumerate(status.findings)
        for notice in (_changes(finding) if is_live(finding) else [_once(finding, rank)])
    ]
    for number, move in enumerate(status.moves):
        if reason := _MOVE_EVENTS.get(move.phase):
            found.append(EventSpec(f"move/{number}", move.phase is not MovePhase.MOVED, reason, move.message))
        if move.helped is False:
            message = f"executor {move.replacement} is no better off on {move.replacement_node}; no more will be moved"
            found.append(EventSpec(f"move/{number}/outcome", True, "MoveDidNotHelp", message))
    told = (one for one in status.conditions if one.type == MOVE and one.reason in ("WouldMove", FAILED_AFTER_MOVE))
    return found + [EventSpec(one.reason, one.reason == FAILED_AFTER_MOVE, one.reason, one.message) for one in told]


def _once(finding: FindingRecord, rank: int) -> EventSpec:
    """Or, while the attempt is stuck, again before the last Event expires."""
    is_stuck = finding.state is FindingState.ONGOING
    key = f"stuck/{finding.lost_seconds // REMINDER_SECONDS:.0f}" if is_stuck else f"ended/{rank}"
    return EventSpec(f"{finding.reason}/{key}", True, finding.reason, f"{finding.message} {finding.advice}")


def _changes(finding: FindingRecord) -> list[EventSpec]:
    key, where = f"{finding.reason}/{finding.node}/{finding.onsets}", f" on {finding.node}" if finding.node else ""
    if finding.onsets > MAX_REPORTED_ONSETS:
        return []
    if finding.state is FindingState.WITHDRAWN:
        message = f"later evidence did not bear out {finding.reason}{where}"
        return [EventSpec(f"{key}/withdrawn", False, "FindingWithdrawn", message)]
    cleared = EventSpec(f"{key}/cleared", False, "FindingCleared", f"{finding.reason}{where} no longer slows the run")
    began = EventSpec(key, True, finding.reason, f"{finding.message} {finding.advice}")
    return [began, *[cleared] * (finding.clearings == finding.onsets)]


def _without_findings(status: DiagnosisStatus) -> str:
    if ANALYSIS_FAILED_NOTE in status.notes:
        return "Not known."
    conditions = {condition.type: condition for condition in status.conditions}
    live, log = conditions.get(LIVE_METRICS), conditions.get(EVENT_LOG)
    if (interference := conditions.get(INTERFERENCE_CONDITION)) and interference.status == "Unknown":
        return f"Cannot tell: {interference.message}."
    if not status.phase.is_final:
        is_blind = live and live.status == "False"
        return f"Not known yet: {live.message}." if live and is_blind else "No findings so far."
    if any(condition and condition.status == "True" for condition in (live, log)):
        return "No findings."
    return f"Not known: {log.message if log else 'the attempt was not seen running'}."


# MERGED: Puts a diagnosis on its application, as Events and an annotation.

PATIENCE_TRIES = 7

logger = logging.getLogger(__name__)


class DiagnosisPublisher:
    """A quota or another webhook may refuse these writes for good, so it backs off, and never raises."""

    def __init__(self, state: ClusterState, poll_seconds: float) -> None:
        self._state = state
        self._cluster = state.cluster
        self._poll_seconds = poll_seconds
        self._said: set[str] = set()
        self._failures = 0
        self._next_try = 0.0

    @property
    def is_hopeless(self) -> bool:
        return self._failures >= PATIENCE_TRIES

    def start_over(self) -> None:
        self._failures, self._next_try = 0, 0.0

    async def announce(
        self, application: Application, diagnosis: SparkDiagnosis, now: float, *, is_current: bool
    ) -> bool:
        """True once everything has been said. An application that has left this attempt behind gets only Events."""
        if now < self._next_try:
            return False
        is_done = True
        for write in (self._post_events, self._annotate) if is_current else (self._post_events,):
            try:
                await write(application, diagnosis, now)
            except TRANSIENT_ERRORS as error:
                logger.warning("writing to %s/%s: %r", application.namespace, application.name, error)
                is_done = False
        if is_done:
            self.start_over()
        else:
            self._next_try = now + self._poll_seconds * (2 ** min(self._failures, PATIENCE_TRIES) - 1)
            self._failures += 1
        return is_done

    async def _post_events(self, application: Application, diagnosis: SparkDiagnosis, now: float) -> None:
        for notice in events_for(diagnosis.status):
            if notice.key not in self._said:
                await post_event(self._cluster, application, diagnosis.metadata.name, notice, now)
                self._said.add(notice.key)

    async def _annotate(self, application: Application, diagnosis: SparkDiagnosis, _: float) -> None:
        reasons = [finding.reason for finding in diagnosis.status.current_findings]
        wanted = {names.DIAGNOSIS: annotation_text(diagnosis), **contention_annotations(reasons)}
        may_write = application.state.is_safe_to_annotate and not self._state.is_paused
        if may_write and any(application.annotations.get(name) != text for name, text in wanted.items()):
            # The version makes this fail if the state has changed since we saw it.
            metadata = {"resourceVersion": application.resource_version, "annotations": wanted}
            path = resource_path(application.kind, application.namespace, application.name)
            await self._cluster.merge(path, {"metadata": metadata})
