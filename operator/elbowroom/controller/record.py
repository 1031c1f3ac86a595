"""Pure changes to a diagnosis's status."""

from collections.abc import Sequence

from elbowroom.api.diagnosis import MOST_FINDINGS, MOST_LISTED, DiagnosisStatus, FindingRecord, Summary
from elbowroom.api.resource import with_condition
from elbowroom.diagnose.findings import Finding
from elbowroom.text import printable
from elbowroom.units import format_duration

LIVE_METRICS = "LiveMetrics"
NODE_STATISTICS = "NodeStatistics"
EVENT_LOG = "EventLog"
MOVE = "Move"

_LONGEST_FINDING = 600
_WORTH_A_WRITE = 1.25


def changed(status: DiagnosisStatus, **fields: object) -> DiagnosisStatus:
    status = status.model_copy(update=fields)
    estimate = status.prediction.estimate if status.prediction else None
    lost = sum(finding.lost_seconds for finding in status.findings)
    summary = Summary(
        predicted=format_duration(estimate.seconds) if estimate else None,
        actual=None if status.actual_seconds is None else format_duration(status.actual_seconds),
        cause=status.findings[0].reason if status.findings else None,
        lost=format_duration(lost) if status.findings else None,
    )
    return status.model_copy(update={"summary": summary})


def noting(status: DiagnosisStatus, type_: str, holds: bool, reason: str, message: str, now: float) -> DiagnosisStatus:
    return changed(status, conditions=with_condition(status.conditions, type_, holds, reason, message, now))


def with_findings(status: DiagnosisStatus, findings: Sequence[Finding], *, final: bool) -> DiagnosisStatus:
    """Evidence ages out of memory, so a finding stays until a better one about the same thing replaces it."""
    known = {(record.reason, record.node): record for record in status.findings}
    for finding in findings:
        old = known.get((finding.reason, finding.node))
        if old is None or _is_better(finding, old, final):
            known[finding.reason, finding.node] = _record(finding)
    return changed(status, findings=sorted(known.values(), key=lambda record: -record.lost_seconds)[:MOST_FINDINGS])


def _is_better(new: Finding, old: FindingRecord, final: bool) -> bool:
    if bool(new.neighbour) != bool(old.neighbour):
        return bool(new.neighbour)
    return final or new.lost_seconds > old.lost_seconds * _WORTH_A_WRITE


def _record(finding: Finding) -> FindingRecord:
    return FindingRecord(
        reason=finding.reason,
        message=printable(finding.message, _LONGEST_FINDING),
        advice=finding.advice,
        lost_seconds=finding.lost_seconds,
        executors=[printable(executor, 20) for executor in finding.executors[:MOST_LISTED]],
        stages=finding.stages[:MOST_LISTED],
        node=finding.node,
        neighbour=finding.neighbour,
    )
