"""Pure changes to a diagnosis's status."""

from collections.abc import Collection, Sequence

from elbowroom.analysis.finding import INTERFERENCE, SLOWDOWNS, Finding
from elbowroom.analysis.interference.explain import Subject
from elbowroom.api.diagnosis import (
    MAX_LISTED_IDS,
    MAX_LIVE_FINDINGS,
    MAX_SKIPPED_MOVES,
    DiagnosisPhase,
    DiagnosisStatus,
    FindingRecord,
    FindingState,
    PrinterColumns,
    SkippedMove,
)
from elbowroom.api.meta import kubernetes_time, with_condition
from elbowroom.scheduling.placement.rollout import RolloutDecision
from elbowroom.scheduling.remediation.outcomes import FAILED_AFTER_MOVE, last_eviction
from elbowroom.text import printable
from elbowroom.units import format_duration

LIVE_METRICS = "LiveMetrics"
NODE_STATISTICS = "NodeStatistics"
EVENT_LOG = "EventLog"
DRIVER_LOG = "DriverLog"
INTERFERED = "Interference"
PLACEMENT = "Placement"
MOVE = "Move"
NOT_JUDGED = "a check failed on this run's evidence, so findings may be missing; the controller's log has the error"

_LONGEST_FINDING = 500
_LONGEST_ADVICE = 350
_LONGEST_STAY = 160
_LONGEST_SUBJECT = 100
_WORTH_A_WRITE = 1.25
_DOUBT_SECONDS = 60


def changed(status: DiagnosisStatus, **fields: object) -> DiagnosisStatus:
    status = status.model_copy(update=fields)
    estimate = status.prediction.estimate if status.prediction else None
    findings = status.current_findings
    lost = findings[0].lost_seconds if findings and findings[0].fatal else sum(one.lost_seconds for one in findings)
    summary = PrinterColumns(
        predicted=format_duration(estimate.seconds) if estimate else None,
        actual=None if status.actual_seconds is None else format_duration(status.actual_seconds),
        cause=findings[0].reason if findings else None,
        lost=format_duration(lost) if findings else None,
    )
    return status.model_copy(update={"summary": summary})


def noting(
    status: DiagnosisStatus, type_: str, holds: bool | None, reason: str, message: str, now: float
) -> DiagnosisStatus:
    return changed(status, conditions=with_condition(status.conditions, type_, holds, reason, message, now))


def with_standing(
    status: DiagnosisStatus, standing: RolloutDecision, generation: int | None, now: float
) -> DiagnosisStatus:
    if not any(condition.type == PLACEMENT for condition in status.conditions):
        status = changed(status, cohort=standing.cohort, policy_generation=generation)
    elif standing.cohort != status.cohort:
        status = changed(status, cohort=None)
    return noting(status, PLACEMENT, standing.is_steered, standing.reason, standing.message, now)


def with_stays(status: DiagnosisStatus, stays: Sequence[tuple[str, str, str]], now: float) -> DiagnosisStatus:
    """Each is an executor, a reason and a message. One that still holds is never pushed out by another."""
    told = {(one.executor, one.reason): one for one in status.stays}
    current = {(printable(executor, 20), reason): message for executor, reason, message in stays[:MAX_SKIPPED_MOVES]}
    for (executor, reason), message in current.items():
        stay = SkippedMove(
            time=kubernetes_time(now), executor=executor, reason=reason, message=printable(message, _LONGEST_STAY)
        )
        told.setdefault((executor, reason), stay)
    dropped = [key for key in told if key not in current][: max(len(told) - MAX_SKIPPED_MOVES, 0)]
    return changed(status, stays=[stay for key, stay in told.items() if key not in dropped])


def with_findings(
    status: DiagnosisStatus, findings: Sequence[Finding], *, final: bool, going_on: Collection[Subject] = ()
) -> DiagnosisStatus:
    """Evidence ages out of memory, so a finding stays until a better one about the same thing replaces it."""
    known = {(record.reason, record.node): record for record in status.findings}
    for finding in findings:
        subject, new = (finding.reason, finding.node), record_of(finding)
        old = known.get(subject)
        begins_again = old and old.clearings == old.onsets and (subject in going_on or _is_withdrawn(old))
        known[subject] = _merged(old, new, replaces=final, begins_again=bool(begins_again)) if old else new

    def is_over(one: FindingRecord) -> bool:
        return final or not (one.state is FindingState.ONGOING or (one.reason, one.node) in going_on)

    kept = sorted(known.values(), key=lambda one: (_is_withdrawn(one), is_over(one), -one.lost_seconds))
    kept = kept[:MAX_LIVE_FINDINGS]
    return changed(status, findings=sorted(kept, key=lambda one: (_is_withdrawn(one), -one.lost_seconds)))


def is_live(finding: FindingRecord) -> bool:
    """Whether it is of a kind that is followed while the attempt runs."""
    return finding.reason in SLOWDOWNS


def at_the_end(status: DiagnosisStatus) -> DiagnosisStatus:
    over = {"state": FindingState.OVER}
    findings = [one.model_copy(update=over) if one.state is FindingState.ONGOING else one for one in status.findings]
    return changed(status, findings=findings)


def noting_failure_after_move(status: DiagnosisStatus, now: float) -> DiagnosisStatus:
    if status.phase is not DiagnosisPhase.FAILED or not (move := last_eviction(status.moves)):
        return status
    message = (
        f"The run failed after Elbowroom evicted executor {move.executor} at {move.time:%H:%M:%S} UTC, which may be "
        "the cause. This job's executors will not be moved again, unless this SparkDiagnosis is deleted."
    )
    return noting(status, MOVE, False, FAILED_AFTER_MOVE, message, now)


def noting_interference(status: DiagnosisStatus, doubt: str | None, now: float, *, final: bool) -> DiagnosisStatus:
    standing = (one for one in status.current_findings if final or one.state is FindingState.ONGOING)
    if finding := next((one for one in standing if one.reason in INTERFERENCE), None):
        return noting(status, INTERFERED, True, finding.reason, "see the findings", now)
    # Doubt comes and goes, and its figures change with each task. Neither is worth a write each time.
    said = next((one for one in status.conditions if (one.type, one.status) == (INTERFERED, "Unknown")), None)
    if said and not final and (doubt or now - said.last_transition_time.timestamp() < _DOUBT_SECONDS):
        return status
    if doubt:
        return noting(status, INTERFERED, None, "CannotTell", doubt, now)
    return noting(status, INTERFERED, False, "NoSign", "there is no sign of a neighbour slowing the executors", now)


def _is_withdrawn(finding: FindingRecord) -> bool:
    return finding.state is FindingState.WITHDRAWN


def _merged(old: FindingRecord, new: FindingRecord, *, replaces: bool, begins_again: bool) -> FindingRecord:
    """A message's first sentence tells the loss, and the rest the cause. Each comes from the better evidence."""
    if begins_again:
        return new.model_copy(update={"onsets": old.onsets + 1, "clearings": old.clearings})
    loss = new if replaces or new.lost_seconds > old.lost_seconds * _WORTH_A_WRITE else old
    old_cause, new_cause = (one.message.partition(". ")[2] for one in (old, new))
    blames_another = new.measured and old_cause.partition(" (")[0] != new_cause.partition(" (")[0]
    cause = new if blames_another or (loss is new and new.measured >= old.measured) else old
    message = ". ".join(filter(None, [loss.message.partition(". ")[0], new_cause if cause is new else old_cause]))
    told = {"message": printable(message, _LONGEST_FINDING), "neighbour": cause.neighbour, "measured": cause.measured}
    return loss.model_copy(update=told | {"state": old.state, "onsets": old.onsets, "clearings": old.clearings})


def record_of(finding: Finding) -> FindingRecord:
    return FindingRecord(
        reason=finding.reason,
        message=printable(finding.message, _LONGEST_FINDING),
        advice=printable(finding.advice, _LONGEST_ADVICE),
        lost_seconds=finding.lost_seconds,
        executors=[printable(executor, 20) for executor in finding.executors[:MAX_LISTED_IDS]],
        stages=finding.stages[:MAX_LISTED_IDS],
        node=finding.node,
        neighbour=finding.neighbour,
        confidence=finding.confidence,
        slowdown=finding.slowdown,
        measured=finding.measured,
        subject=finding.subject and printable(finding.subject, _LONGEST_SUBJECT),
    )
