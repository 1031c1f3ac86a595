"""Pure changes to a diagnosis's status for what befell its pods, and for its end."""

from collections.abc import Sequence

from elbowroom.analysis.breakdown.time import RunBreakdown
from elbowroom.analysis.finding import SLOWDOWNS, Finding, Reason
from elbowroom.api.diagnosis import (
    MAX_FINDINGS,
    MAX_STAGES,
    MAX_STATUS_BYTES,
    DiagnosisStatus,
    FindingState,
    StageTime,
    TimeBreakdown,
)
from elbowroom.controller import record
from elbowroom.simulation.bounds import within
from elbowroom.simulation.circumstances import Circumstances
from elbowroom.text import printable

_WORTH_A_WRITE = 1.5
_TRACE_FIELDS = 40  # Bytes, beside its data.
REMINDER_SECONDS = 1800  # Events last an hour.


def with_trouble(status: DiagnosisStatus, trouble: Finding | None) -> DiagnosisStatus:
    """Of a running attempt's pods. It stands only until they start, or the attempt ends and is judged whole."""
    old = next((one for one in status.findings if not record.is_live(one)), None)
    live = [one for one in status.findings if record.is_live(one)]
    if not trouble:
        return record.changed(status, findings=live)
    new = record.record_of(trouble)
    if old and (old.reason, old.executors) == (new.reason, new.executors):
        has_grown = new.lost_seconds > min(old.lost_seconds * _WORTH_A_WRITE, old.lost_seconds + REMINDER_SECONDS / 2)
        new = new if has_grown else old
    return record.changed(
        status, findings=[new.model_copy(update={"state": FindingState.ONGOING, "clearings": 0}), *live]
    )


def interference_in(status: DiagnosisStatus, from_log: Sequence[Finding]) -> list[Finding]:
    """With what was seen only while it ran."""
    told = {(one.reason, one.node) for one in from_log}
    live = (one for one in findings_in(status) if one.reason in SLOWDOWNS)
    return [*from_log, *(one for one in live if (one.reason, one.node) not in told)]


def findings_in(status: DiagnosisStatus) -> list[Finding]:
    fields, reasons = set(Finding.__struct_fields__) - {"reason"}, {str(reason): reason for reason in Reason}
    return [
        Finding(reason=reasons[one.reason], **one.model_dump(include=fields, by_alias=False))
        for one in status.current_findings
        if one.reason in reasons
    ]


def with_ranked(status: DiagnosisStatus, findings: Sequence[Finding], *, has_cause: bool) -> DiagnosisStatus:
    """Interference is in the status already. With `has_cause`, the first finding is why the run failed."""
    records = [record.record_of(one) for one in findings]
    fatal = [one.model_copy(update={"fatal": True}) for one in records[:has_cause]]
    others = [one for one in records[has_cause:] if not record.is_live(one)]
    others += filter(record.is_live, status.findings)
    others.sort(key=lambda one: (one.state is FindingState.WITHDRAWN, -one.lost_seconds))
    return record.changed(status, findings=[*fatal, *others][:MAX_FINDINGS])


def within_size(status: DiagnosisStatus) -> DiagnosisStatus:
    """Drops the cheapest findings. Error text can take several bytes to a character."""
    while _size(status) > MAX_STATUS_BYTES and len(status.findings) > 1:
        status = record.changed(status, findings=status.findings[:-1])
    if _size(status) > MAX_STATUS_BYTES:  # The profile has the recommendation too.
        usage = status.usage and status.usage.model_copy(update={"paces": {}})
        status = record.changed(status, usage=usage, recommendation=None)
    return status


def amended(old: DiagnosisStatus, new: DiagnosisStatus) -> DiagnosisStatus:
    """`new` is from the log alone, and lacks what the pods showed. The trace stays if there is still room."""
    reasons = {one.reason for one in new.findings}
    findings = [*new.findings, *(one for one in old.findings if one.reason not in reasons)]
    new = record.changed(new, findings=sorted(findings, key=lambda one: -one.lost_seconds))
    return new if _size(new) <= MAX_STATUS_BYTES else within_size(record.changed(new, trace=None))


def with_trace(status: DiagnosisStatus, circumstances: Circumstances) -> DiagnosisStatus:
    """In the room that the findings leave."""
    return record.changed(status, trace=within(circumstances, MAX_STATUS_BYTES - _size(status) - _TRACE_FIELDS))


def time_account(account: RunBreakdown) -> TimeBreakdown:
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
