"""What a diagnosis says on the application itself: one annotation, and Events."""

from elbowroom.api.diagnosis import DiagnosisStatus, FindingRecord, FindingState, Move, MovePhase, SparkDiagnosis
from elbowroom.controller.record import EVENT_LOG, INTERFERED, LIVE_METRICS, MOVE
from elbowroom.kube.events import Notice
from elbowroom.place.annotations import wrapped
from elbowroom.units import format_duration

MOST_ONSETS_TOLD = 5
_MOVE_EVENTS = {MovePhase.MOVED: "ExecutorMoved", MovePhase.FAILED: "MoveFailed", MovePhase.REFUSED: "MoveRefused"}


def annotation_text(diagnosis: SparkDiagnosis) -> str:
    status, findings = diagnosis.status, diagnosis.status.standing_findings
    lines = [f"{finding.reason}: {finding.message}" for finding in findings] or [_without_findings(status)]
    for move in status.moves:
        if move.phase is MovePhase.MOVED:
            moved = f"Moved executor {move.executor} to {move.replacement_node} at {move.time:%H:%M:%S} UTC."
            lines.append(f"{moved} {_effect(move)}".strip())
    if findings:
        lines.append(findings[0].advice)
    if status.actual_seconds is not None:
        against = f", against {status.summary.predicted} predicted" if status.summary.predicted else ""
        lines.append(f"Took {format_duration(status.actual_seconds)}{against}.")
    metadata = diagnosis.metadata
    return f"{wrapped(*lines)}\nDetails: kubectl describe sparkdiagnosis -n {metadata.namespace} {metadata.name}"


def notices(status: DiagnosisStatus) -> list[Notice]:
    found = [notice for finding in status.findings for notice in _changes(finding)]
    for number, move in enumerate(status.moves):
        if reason := _MOVE_EVENTS.get(move.phase):
            found.append(Notice(f"move/{number}", move.phase is not MovePhase.MOVED, reason, move.message))
        if move.helped is False:
            message = f"executor {move.replacement} is no better off on {move.replacement_node}; no more will be moved"
            found.append(Notice(f"move/{number}/outcome", True, "MoveDidNotHelp", message))
    would_move = (one for one in status.conditions if (one.type, one.reason) == (MOVE, "WouldMove"))
    return found + [Notice(one.reason, False, one.reason, one.message) for one in would_move]


def _effect(move: Move) -> str:
    if not move.helped:
        return "" if move.helped is None else "That did not help."
    return f"Tasks ran {move.speedup:.1f}x faster there." if move.speedup else "That ended the slowdown."


def _changes(finding: FindingRecord) -> list[Notice]:
    key, where = f"{finding.reason}/{finding.node}/{finding.onsets}", f" on {finding.node}" if finding.node else ""
    if finding.onsets > MOST_ONSETS_TOLD:
        return []
    if finding.state is FindingState.WITHDRAWN:
        message = f"later evidence did not bear out {finding.reason}{where}"
        return [Notice(f"{key}/withdrawn", False, "FindingWithdrawn", message)]
    cleared = Notice(f"{key}/cleared", False, "FindingCleared", f"{finding.reason}{where} no longer slows the run")
    return [Notice(key, True, finding.reason, finding.message), *[cleared] * (finding.clearings == finding.onsets)]


def _without_findings(status: DiagnosisStatus) -> str:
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
