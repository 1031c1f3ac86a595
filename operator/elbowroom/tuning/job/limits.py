"""What holds a job back that no setting mends."""

from collections.abc import Sequence

from elbowroom.analysis.breakdown.account import wall_time_of
from elbowroom.analysis.breakdown.work import Work
from elbowroom.analysis.failures.mishaps import Kind
from elbowroom.analysis.failures.telling import Incident
from elbowroom.analysis.finding import INTERFERENCE, Finding, Reason
from elbowroom.analysis.rules.knobs import waits_for_work
from elbowroom.api.tuning import MAX_LIMITATIONS, Limitation, LimitationReason
from elbowroom.units import format_duration

_LEAST_SHARE = 0.1
_DRIVERS_SHARE = 0.5
_LEAST_DRIVER_SECONDS = 30
_REASONS = {
    LimitationReason.SMALL_FILES: (Reason.SMALL_FILES,),
    LimitationReason.QUERY: (Reason.CROSS_JOIN, Reason.DATA_SKEW, Reason.MISSING_STATISTICS, Reason.USER_EXCEPTION),
    LimitationReason.BAD_NODE: (*INTERFERENCE, Reason.NODE_LOST),
    LimitationReason.QUOTA: (Reason.WAITING_FOR_CAPACITY, Reason.UNSCHEDULABLE),
}
_REMEDIES = {
    LimitationReason.SMALL_FILES: "the files need compacting",
    LimitationReason.QUERY: "the query or its data must change",
    LimitationReason.BAD_NODE: "that is its node's doing, and the run is discounted",
    LimitationReason.QUOTA: "a quota or a full cluster withholds executors, so it is given no more cores",
}


def limits_of(
    findings: Sequence[Finding], incident: Incident | None, work: Work | None, *, is_rationed: bool
) -> list[Limitation]:
    """`findings` are in their order of rank, and `incident` is what ended the run."""
    if work and waits_for_work(work.run):
        return [
            Limitation(
                reason=LimitationReason.STREAMING, message="A stream, shell or server has no runtime to shorten."
            )
        ]
    told: dict[LimitationReason, str] = {}
    if is_rationed or (incident and incident.mishap.kind is Kind.QUOTA):
        told[LimitationReason.QUOTA] = "It did not get all its executors"
    least = _LEAST_SHARE * work.run.seconds if work else 0
    for finding in findings:
        obstacle = next((one for one, reasons in _REASONS.items() if finding.reason in reasons), None)
        if obstacle and incident and finding is findings[0]:
            told.setdefault(obstacle, f"{finding.reason} ended the run")
        elif obstacle and finding.lost_seconds >= least:
            told.setdefault(obstacle, f"{finding.reason} cost {format_duration(finding.lost_seconds)}")
    if work and (alone := wall_time_of(work).driver_only) > max(
        _DRIVERS_SHARE * work.run.seconds, _LEAST_DRIVER_SECONDS
    ):
        told.setdefault(LimitationReason.QUERY, f"The driver worked alone for {format_duration(alone)}")
    limits = [
        Limitation(reason=one, message=f"{text}, which tuning cannot help: {_REMEDIES[one]}.")
        for one, text in told.items()
    ]
    return limits[:MAX_LIMITATIONS]
