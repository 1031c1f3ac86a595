"""What is running now, and which jobs have lost the most time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from elbowroom.api.diagnosis import DiagnosisPhase
from elbowroom.api.summaries import DiagnosisSummary


class Underway(Struct, frozen=True, kw_only=True, rename="camel"):
    namespace: str
    application: str
    diagnosis: str
    phase: DiagnosisPhase
    elapsed_seconds: float
    predicted_seconds: float | None
    risk: str | None
    cause: str | None
    lost_seconds: float


class JobLoss(Struct, frozen=True, kw_only=True, rename="camel"):
    namespace: str
    job: str
    runs: int
    failed: int
    lost_seconds: float
    cause: str | None  # What cost most over all its runs.
    worst: str  # A diagnosis.


def underway(briefs: Iterable[DiagnosisSummary], now: float) -> list[Underway]:
    """Worst first: by the time lost, then by the time past the prediction, then by age."""
    rows = [
        Underway(
            namespace=one.metadata.namespace,
            application=one.spec.application,
            diagnosis=one.metadata.name,
            phase=one.status.phase,
            elapsed_seconds=max(0, round(now - one.began)),
            predicted_seconds=one.predicted_seconds,
            risk=one.status.risk.level if one.status.risk else None,
            cause=one.cause,
            lost_seconds=round(one.lost_seconds, 3),
        )
        for one in briefs
        if not one.status.phase.is_final
    ]

    def badness(row: Underway) -> tuple[float, float, float]:
        overdue = max(0, row.elapsed_seconds - (row.predicted_seconds or row.elapsed_seconds))
        return row.lost_seconds, overdue, row.elapsed_seconds

    return sorted(rows, key=badness, reverse=True)


def losses(briefs: Iterable[DiagnosisSummary], since: float) -> list[JobLoss]:
    """Of the attempts that have ended since then. Jobs that neither failed nor lost time are left out."""
    by_job: dict[tuple[str, str], list[DiagnosisSummary]] = defaultdict(list)
    for one in briefs:
        if one.status.phase.is_final and (one.status.ended.timestamp() if one.status.ended else one.began) >= since:
            by_job[one.metadata.namespace, one.spec.job].append(one)
    rows = (_loss(*key, runs) for key, runs in sorted(by_job.items()))
    return sorted(
        (row for row in rows if row.lost_seconds or row.failed), key=lambda row: (-row.lost_seconds, -row.failed)
    )


def _loss(namespace: str, job: str, runs: Sequence[DiagnosisSummary]) -> JobLoss:
    by_reason: dict[str, float] = defaultdict(float)
    for loss in (loss for run in runs for loss in run.losses):
        by_reason[loss.reason] += loss.lost_seconds
    worst = max(runs, key=lambda run: (run.lost_seconds, run.status.phase is DiagnosisPhase.FAILED, run.recency))
    return JobLoss(
        namespace=namespace,
        job=job,
        runs=len(runs),
        failed=sum(run.status.phase is DiagnosisPhase.FAILED for run in runs),
        lost_seconds=round(sum(by_reason.values()), 3),
        cause=max(by_reason, key=by_reason.__getitem__, default=None),
        worst=worst.metadata.name,
    )
