"""Pure changes to a diagnosis's status."""

from collections.abc import Collection, Sequence

from elbowroom.analysis.breakdown.time import RunBreakdown
from elbowroom.analysis.finding import INTERFERENCE, SLOWDOWNS, Finding, Reason
from elbowroom.analysis.interference.findings import FindingKey
from elbowroom.api.diagnosis import (
    MAX_FINDINGS,
    MAX_LISTED_IDS,
    MAX_LIVE_FINDINGS,
    MAX_SKIPPED_MOVES,
    MAX_STAGES,
    MAX_STATUS_BYTES,
    DiagnosisPhase,
    DiagnosisStatus,
    FindingRecord,
    FindingState,
    PrinterColumns,
    SkippedMove,
    StageTime,
    TimeBreakdown,
)
from elbowroom.api.meta import kubernetes_time, with_condition
from elbowroom.scheduling.placement.rollout import RolloutDecision
from elbowroom.scheduling.remediation.outcomes import FAILED_AFTER_MOVE, last_eviction
from elbowroom.simulation.recording import pack_to_fit
from elbowroom.simulation.trace import RunEnvironment
from elbowroom.text import printable
from elbowroom.units import format_duration

LIVE_METRICS = "LiveMetrics"
NODE_STATISTICS = "NodeStatistics"
EVENT_LOG = "EventLog"
DRIVER_LOG = "DriverLog"
INTERFERENCE_CONDITION = "Interference"
PLACEMENT = "Placement"
MOVE = "Move"
ANALYSIS_FAILED_NOTE = (
    "a check failed on this run's evidence, so findings may be missing; the controller's log has the error"
)

_LONGEST_FINDING = 500
_LONGEST_ADVICE = 350
_LONGEST_STAY = 160
_LONGEST_SUBJECT = 100
_MIN_LOSS_GROWTH = 1.25
_DOUBT_SECONDS = 60


def update(status: DiagnosisStatus, **fields: object) -> DiagnosisStatus:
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


def set_condition(
    status: DiagnosisStatus, type_: str, holds: bool | None, reason: str, message: str, now: float
) -> DiagnosisStatus:
    return update(status, conditions=with_condition(status.conditions, type_, holds, reason, message, now))


def with_placement(
    status: DiagnosisStatus, standing: RolloutDecision, generation: int | None, now: float
) -> DiagnosisStatus:
    if not any(condition.type == PLACEMENT for condition in status.conditions):
        status = update(status, cohort=standing.cohort, policy_generation=generation)
    elif standing.cohort != status.cohort:
        status = update(status, cohort=None)
    return set_condition(status, PLACEMENT, standing.is_steered, standing.reason, standing.message, now)


def with_skipped_moves(status: DiagnosisStatus, stays: Sequence[tuple[str, str, str]], now: float) -> DiagnosisStatus:
    """Each is an executor, a reason and a message. One that still holds is never pushed out by another."""
    told = {(one.executor, one.reason): one for one in status.stays}
    current = {(printable(executor, 20), reason): message for executor, reason, message in stays[:MAX_SKIPPED_MOVES]}
    for (executor, reason), message in current.items():
        stay = SkippedMove(
            time=kubernetes_time(now), executor=executor, reason=reason, message=printable(message, _LONGEST_STAY)
        )
        told.setdefault((executor, reason), stay)
    dropped = [key for key in told if key not in current][: max(len(told) - MAX_SKIPPED_MOVES, 0)]
    return update(status, stays=[stay for key, stay in told.items() if key not in dropped])


def with_live_findings(
    status: DiagnosisStatus, findings: Sequence[Finding], *, final: bool, going_on: Collection[FindingKey] = ()
) -> DiagnosisStatus:
    """Evidence ages out of memory, so a finding stays until a better one about the same thing replaces it."""
    known = {(record.reason, record.node): record for record in status.findings}
    for finding in findings:
        subject, new = (finding.reason, finding.node), to_record(finding)
        old = known.get(subject)
        begins_again = old and old.clearings == old.onsets and (subject in going_on or _is_withdrawn(old))
        known[subject] = _merged(old, new, replaces=final, begins_again=bool(begins_again)) if old else new

    def is_over(one: FindingRecord) -> bool:
        return final or not (one.state is FindingState.ONGOING or (one.reason, one.node) in going_on)

    kept = sorted(known.values(), key=lambda one: (_is_withdrawn(one), is_over(one), -one.lost_seconds))
    kept = kept[:MAX_LIVE_FINDINGS]
    return update(status, findings=sorted(kept, key=lambda one: (_is_withdrawn(one), -one.lost_seconds)))


def is_live(finding: FindingRecord) -> bool:
    """Whether it is of a kind that is followed while the attempt runs."""
    return finding.reason in SLOWDOWNS


def close_findings(status: DiagnosisStatus) -> DiagnosisStatus:
    over = {"state": FindingState.OVER}
    findings = [one.model_copy(update=over) if one.state is FindingState.ONGOING else one for one in status.findings]
    return update(status, findings=findings)


def with_failure_after_move(status: DiagnosisStatus, now: float) -> DiagnosisStatus:
    if status.phase is not DiagnosisPhase.FAILED or not (move := last_eviction(status.moves)):
        return status
    message = (
        f"The run failed after Elbowroom evicted executor {move.executor} at {move.time:%H:%M:%S} UTC, which may be "
        "the cause. This job's executors will not be moved again, unless this SparkDiagnosis is deleted."
    )
    return set_condition(status, MOVE, False, FAILED_AFTER_MOVE, message, now)


def with_interference_condition(
    status: DiagnosisStatus, doubt: str | None, now: float, *, final: bool
) -> DiagnosisStatus:
    standing = (one for one in status.current_findings if final or one.state is FindingState.ONGOING)
    if finding := next((one for one in standing if one.reason in INTERFERENCE), None):
        return set_condition(status, INTERFERENCE_CONDITION, True, finding.reason, "see the findings", now)
    # Doubt comes and goes, and its figures change with each task. Neither is worth a write each time.
    said = next(
        (one for one in status.conditions if (one.type, one.status) == (INTERFERENCE_CONDITION, "Unknown")), None
    )
    if said and not final and (doubt or now - said.last_transition_time.timestamp() < _DOUBT_SECONDS):
        return status
    if doubt:
        return set_condition(status, INTERFERENCE_CONDITION, None, "CannotTell", doubt, now)
    return set_condition(
        status, INTERFERENCE_CONDITION, False, "NoSign", "there is no sign of a neighbour slowing the executors", now
    )


def _is_withdrawn(finding: FindingRecord) -> bool:
    return finding.state is FindingState.WITHDRAWN


def _merged(old: FindingRecord, new: FindingRecord, *, replaces: bool, begins_again: bool) -> FindingRecord:
    """A message's first sentence tells the loss, and the rest the cause. Each comes from the better evidence."""
    if begins_again:
        return new.model_copy(update={"onsets": old.onsets + 1, "clearings": old.clearings})
    loss = new if replaces or new.lost_seconds > old.lost_seconds * _MIN_LOSS_GROWTH else old
    old_cause, new_cause = (one.message.partition(". ")[2] for one in (old, new))
    blames_another = new.measured and old_cause.partition(" (")[0] != new_cause.partition(" (")[0]
    cause = new if blames_another or (loss is new and new.measured >= old.measured) else old
    message = ". ".join(filter(None, [loss.message.partition(". ")[0], new_cause if cause is new else old_cause]))
    told = {"message": printable(message, _LONGEST_FINDING), "neighbour": cause.neighbour, "measured": cause.measured}
    return loss.model_copy(update=told | {"state": old.state, "onsets": old.onsets, "clearings": old.clearings})


def to_record(finding: Finding) -> FindingRecord:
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


# MERGED: Pure changes to a diagnosis's status for what befell its pods, and for its end.

_MIN_WAIT_GROWTH = 1.5
_TRACE_FIELDS = 40  # Bytes, beside its data.
REMINDER_SECONDS = 1800  # Events last an hour.


def with_pod_problem(status: DiagnosisStatus, trouble: Finding | None) -> DiagnosisStatus:
    """Of a running attempt's pods. It stands only until they start, or the attempt ends and is judged whole."""
    old = next((one for one in status.findings if not is_live(one)), None)
    live = [one for one in status.findings if is_live(one)]
    if not trouble:
        return update(status, findings=live)
    new = to_record(trouble)
    if old and (old.reason, old.executors) == (new.reason, new.executors):
        has_grown = new.lost_seconds > min(old.lost_seconds * _MIN_WAIT_GROWTH, old.lost_seconds + REMINDER_SECONDS / 2)
        new = new if has_grown else old
    return update(status, findings=[new.model_copy(update={"state": FindingState.ONGOING, "clearings": 0}), *live])


def interference_in(status: DiagnosisStatus, from_log: Sequence[Finding]) -> list[Finding]:
    """With what was seen only while it ran."""
    told = {(one.reason, one.node) for one in from_log}
    live = (one for one in current_findings(status) if one.reason in SLOWDOWNS)
    return [*from_log, *(one for one in live if (one.reason, one.node) not in told)]


def current_findings(status: DiagnosisStatus) -> list[Finding]:
    fields, reasons = set(Finding.__struct_fields__) - {"reason"}, {str(reason): reason for reason in Reason}
    return [
        Finding(reason=reasons[one.reason], **one.model_dump(include=fields, by_alias=False))
        for one in status.current_findings
        if one.reason in reasons
    ]


def with_final_findings(status: DiagnosisStatus, findings: Sequence[Finding], *, has_cause: bool) -> DiagnosisStatus:
    """Interference is in the status already. With `has_cause`, the first finding is why the run failed."""
    records = [to_record(one) for one in findings]
    fatal = [one.model_copy(update={"fatal": True}) for one in records[:has_cause]]
    others = [one for one in records[has_cause:] if not is_live(one)]
    others += filter(is_live, status.findings)
    others.sort(key=lambda one: (one.state is FindingState.WITHDRAWN, -one.lost_seconds))
    return update(status, findings=[*fatal, *others][:MAX_FINDINGS])


def fit_to_size(status: DiagnosisStatus) -> DiagnosisStatus:
    """Drops the cheapest findings. Error text can take several bytes to a character."""
    while _size(status) > MAX_STATUS_BYTES and len(status.findings) > 1:
        status = update(status, findings=status.findings[:-1])
    if _size(status) > MAX_STATUS_BYTES:  # The profile has the recommendation too.
        usage = status.usage and status.usage.model_copy(update={"paces": {}})
        status = update(status, usage=usage, recommendation=None)
    return status


def merge_retried(old: DiagnosisStatus, new: DiagnosisStatus) -> DiagnosisStatus:
    """`new` is from the log alone, and lacks what the pods showed. The trace stays if there is still room."""
    reasons = {one.reason for one in new.findings}
    findings = [*new.findings, *(one for one in old.findings if one.reason not in reasons)]
    new = update(new, findings=sorted(findings, key=lambda one: -one.lost_seconds))
    return new if _size(new) <= MAX_STATUS_BYTES else fit_to_size(update(new, trace=None))


def with_trace(status: DiagnosisStatus, circumstances: RunEnvironment) -> DiagnosisStatus:
    """In the room that the findings leave."""
    return update(status, trace=pack_to_fit(circumstances, MAX_STATUS_BYTES - _size(status) - _TRACE_FIELDS))


def time_breakdown(account: RunBreakdown) -> TimeBreakdown:
    wall, longest = account.wall_seconds, sorted(account.stages, key=lambda stage: -stage.seconds)[:MAX_STAGES]
    return TimeBreakdown(
        tasks=wall.tasks,
        waiting_for_executors=wall.waiting_for_executors,
        scheduling=wall.scheduling,
        driver_only=wall.driver_only,
        stages=[
            StageTime(id=one.id, name=printable(one.name, 60), seconds=one.seconds, bottleneck=one.bottleneck)
            for one in longest
        ],
    )


def _size(status: DiagnosisStatus) -> int:
    text = status.model_dump_json(exclude_none=True)
    return len(text.encode()) + 5 * sum(map(text.count, "<>&"))  # The API server escapes these.
