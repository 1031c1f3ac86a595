"""What a diagnosis says on the application itself: one annotation, and Events."""

from elbowroom.api.diagnosis import (
    DiagnosisStatus,
    FindingRecord,
    FindingState,
    MovePhase,
    SparkDiagnosis,
    TimeBreakdown,
)
from elbowroom.controller.closing import REMINDER_SECONDS
from elbowroom.controller.record import EVENT_LOG, INTERFERED, LIVE_METRICS, MOVE, NOT_JUDGED, is_live
from elbowroom.kube.events import Notice
from elbowroom.scheduling.admission.mutation import wrap_annotation
from elbowroom.scheduling.remediation.outcomes import FAILED_AFTER_MOVE
from elbowroom.units import format_duration

MOST_ONSETS_TOLD = 5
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


def notices(status: DiagnosisStatus) -> list[Notice]:
    found = [
        notice
        for rank, finding in enumerate(status.findings)
        for notice in (_changes(finding) if is_live(finding) else [_once(finding, rank)])
    ]
    for number, move in enumerate(status.moves):
        if reason := _MOVE_EVENTS.get(move.phase):
            found.append(Notice(f"move/{number}", move.phase is not MovePhase.MOVED, reason, move.message))
        if move.helped is False:
            message = f"executor {move.replacement} is no better off on {move.replacement_node}; no more will be moved"
            found.append(Notice(f"move/{number}/outcome", True, "MoveDidNotHelp", message))
    told = (one for one in status.conditions if one.type == MOVE and one.reason in ("WouldMove", FAILED_AFTER_MOVE))
    return found + [Notice(one.reason, one.reason == FAILED_AFTER_MOVE, one.reason, one.message) for one in told]


def _once(finding: FindingRecord, rank: int) -> Notice:
    """Or, while the attempt is stuck, again before the last Event expires."""
    is_stuck = finding.state is FindingState.ONGOING
    key = f"stuck/{finding.lost_seconds // REMINDER_SECONDS:.0f}" if is_stuck else f"ended/{rank}"
    return Notice(f"{finding.reason}/{key}", True, finding.reason, f"{finding.message} {finding.advice}")


def _changes(finding: FindingRecord) -> list[Notice]:
    key, where = f"{finding.reason}/{finding.node}/{finding.onsets}", f" on {finding.node}" if finding.node else ""
    if finding.onsets > MOST_ONSETS_TOLD:
        return []
    if finding.state is FindingState.WITHDRAWN:
        message = f"later evidence did not bear out {finding.reason}{where}"
        return [Notice(f"{key}/withdrawn", False, "FindingWithdrawn", message)]
    cleared = Notice(f"{key}/cleared", False, "FindingCleared", f"{finding.reason}{where} no longer slows the run")
    began = Notice(key, True, finding.reason, f"{finding.message} {finding.advice}")
    return [began, *[cleared] * (finding.clearings == finding.onsets)]


def _without_findings(status: DiagnosisStatus) -> str:
    if NOT_JUDGED in status.notes:
        return "Not known."
    conditions = {condition.type: condition for condition in status.conditions}
    live, log = conditions.get(LIVE_METRICS), conditions.get(EVENT_LOG)
    if (interference := conditions.get(INTERFERED)) and interference.status == "Unknown":
        return f"Cannot tell: {interference.message}."
    if not status.phase.is_final:
        is_blind = live and live.status == "False"
        return f"Not known yet: {live.message}." if live and is_blind else "No findings so far."
    if any(condition and condition.status == "True" for condition in (live, log)):
        return "No findings."
    return f"Not known: {log.message if log else 'the attempt was not seen running'}."
