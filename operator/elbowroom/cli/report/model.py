"""What happened in a run: its log's diagnosis, corrected by what the controller saw in the cluster."""

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.failures.last_error import has_failed
from elbowroom.analysis.failures.pods import AttemptOutcome, PodEvidence
from elbowroom.analysis.failures.root_cause import root_cause
from elbowroom.analysis.finding import SLOWDOWNS, Diagnosis, Finding, Reason, SlowdownPeriod
from elbowroom.analysis.interference.detector import Detector
from elbowroom.analysis.interference.slowdowns import SlowdownInterval, find_slowdowns
from elbowroom.api.diagnosis import DiagnosisPhase, DiagnosisStatus, FindingRecord, MovePhase
from elbowroom.cli.report.formatting import capitalised, duration, share, title_of
from elbowroom.prediction.baseline import diagnose_logs
from elbowroom.spark.redaction.redact import redact_text
from elbowroom.spark.redaction.secrets import Secrets, secrets_of_run
from elbowroom.spark.run import Run
from elbowroom.text import counted
from elbowroom.units import format_duration

_OUTCOMES = {DiagnosisPhase.COMPLETED: AttemptOutcome.COMPLETED, DiagnosisPhase.FAILED: AttemptOutcome.FAILED}
_LOSSES = (
    Reason.OUT_OF_MEMORY,
    Reason.EVICTED,
    Reason.SPOT_INTERRUPTION,
    Reason.NODE_CONSOLIDATION,
    Reason.NODE_LOST,
    Reason.EXECUTOR_LOST,
)


class ReportFinding(Struct, frozen=True, kw_only=True, rename="camel"):
    """A finding from either source."""

    reason: str
    lost_seconds: float
    message: str
    advice: str
    executors: list[str]
    stages: list[int]
    node: str | None
    neighbour: str | None
    confidence: float | None
    from_cluster: bool


class ShadedInterval(Struct, frozen=True):
    period: SlowdownPeriod | SlowdownInterval
    cause: ReportFinding | None  # None where the evidence cannot tell.


class RunReport(Struct, frozen=True, kw_only=True):
    run: Run
    status: DiagnosisStatus | None  # The SparkDiagnosis's, if one was given.
    findings: list[ReportFinding]  # A failure's cause first, then the costliest.
    notes: list[ReportFinding]  # They cost no time.
    spells: list[ShadedInterval]
    inconclusive: str | None
    secrets: Secrets

    def quoted(self, error: str | None) -> str:
        """Returns an error or a removal reason from the log as it may be shown."""
        return redact_text(error or "", self.secrets)


def build_report(
    run: Run, detector: Detector, earlier: Iterable[Run] = (), status: DiagnosisStatus | None = None
) -> RunReport:
    diagnosis, failed = diagnose_logs(run, detector, earlier), has_failed(run, PodEvidence())
    # A killed driver's log just stops, and a program may catch its last job's failure.
    if status and (outcome := _OUTCOMES.get(status.phase)) and failed != (outcome is AttemptOutcome.FAILED):
        cause = root_cause(run, PodEvidence(outcome=outcome))
        findings = [cause, *diagnosis.findings] if cause else diagnosis.findings[1:]
        diagnosis, failed = replace(diagnosis, findings=findings), not failed
    slowed = find_slowdowns(run, detector, {}, {}) if status or diagnosis.inconclusive else []
    return merge_diagnoses(replace(run, failed=failed), diagnosis, slowed, status)


def merge_diagnoses(
    run: Run, diagnosis: Diagnosis, slowed: Sequence[SlowdownInterval] = (), status: DiagnosisStatus | None = None
) -> RunReport:
    """`slowed` are all the spells that the log shows, also those for which it names no cause."""
    secrets = secrets_of_run(run)
    masked = secrets.masked
    from_log = [_entry(one, masked) for one in diagnosis.findings]
    recorded = [_entry(one, masked) for one in status.current_findings] if status else []
    findings = _merged(run, from_log, recorded, status) if status else from_log
    inconclusive = None if status and _judged_neighbours(status) else diagnosis.inconclusive
    spells = _spells(diagnosis.findings, slowed, [one for one in findings if one.reason in SLOWDOWNS])
    drawn = [spell.period for spell in spells]
    return RunReport(
        run=run,
        status=status,
        findings=findings,
        notes=[_entry(one, masked) for one in diagnosis.notes],
        spells=spells
        + [ShadedInterval(one, None) for one in slowed if inconclusive and not one.reason and one not in drawn],
        inconclusive=inconclusive,
        secrets=secrets,
    )


def _spells(
    from_log: list[Finding], slowed: Sequence[SlowdownInterval], causes: list[ReportFinding]
) -> list[ShadedInterval]:
    """A SparkDiagnosis has no periods, and lists only a finding's first executors. The log supplies the times."""
    by_reason = {one.reason: one for one in reversed(causes)}
    by_executor = {name: one for one in reversed(causes) if one.from_cluster for name in one.executors}
    spells = [
        ShadedInterval(period, cause)
        for finding in from_log
        for period in finding.periods
        if (cause := by_executor.get(period.executor) or by_reason.get(finding.reason))
    ]
    # Where the log alone found no cause, an executor's costliest spell is taken for it. Others may be its warm-up.
    costliest = {one.executor: one for one in sorted(slowed, key=lambda one: one.lost_task_seconds)}
    undrawn = (by_executor.keys() & costliest.keys()) - {spell.period.executor for spell in spells}
    return spells + [ShadedInterval(costliest[name], by_executor[name]) for name in sorted(undrawn)]


def _judged_neighbours(status: DiagnosisStatus) -> bool:
    """With node statistics, which a log lacks."""
    conditions = {one.type: one.status for one in status.conditions}
    return conditions.get("NodeStatistics") == "True" and conditions.get("Interference") in ("True", "False")


def _merged(
    run: Run, from_log: list[ReportFinding], recorded: list[ReportFinding], status: DiagnosisStatus
) -> list[ReportFinding]:
    """The controller had more evidence, so it has the last word on whatever both tell of."""
    moved = {move.executor for move in status.moves if move.phase is not MovePhase.REFUSED}
    recorded_cause = recorded[:1] if recorded and status.current_findings[0].fatal else []
    log_cause = from_log[:1] if run.failed else []
    kept = [
        one
        for one in from_log[len(log_cause) :]
        if not any(_is_same(one, other) for other in recorded)
        and not (one.reason in SLOWDOWNS and _judged_neighbours(status))
        and not (one.reason in _LOSSES and one.executors and moved.issuperset(one.executors))
    ]
    rest = sorted([*recorded[len(recorded_cause) :], *kept], key=lambda one: -one.lost_seconds)
    return [*(recorded_cause or log_cause), *rest]


def _is_same(one: ReportFinding, other: ReportFinding) -> bool:
    are_akin = any(one.reason in family and other.reason in family for family in (SLOWDOWNS, _LOSSES))
    return one.reason == other.reason or (are_akin and not set(one.executors).isdisjoint(other.executors))


def _entry(finding: Finding | FindingRecord, masked: Callable[[str], str]) -> ReportFinding:
    return ReportFinding(
        reason=str(finding.reason),
        lost_seconds=finding.lost_seconds,
        message=masked(finding.message),
        advice=masked(finding.advice),
        executors=finding.executors,
        stages=finding.stages,
        node=finding.node,
        neighbour=finding.neighbour,
        confidence=finding.confidence,
        from_cluster=isinstance(finding, FindingRecord),
    )


# MERGED: The few lines that come first: what happened, why, what it cost and what to change.


class Verdict(Struct, frozen=True, kw_only=True):
    tone: str  # "failed", "slowed", "unknown" or "healthy".
    headline: str
    cause: str
    cost: str | None = None
    advice: str | None = None


def verdict_of(story: RunReport) -> Verdict:
    run, took = story.run, duration(story.run.seconds)
    first = story.findings[0] if story.findings else None
    if run.failed:
        return Verdict(
            tone="failed",
            headline=f"Failed after {took}" + (f". {title_of(first.reason)}." if first else "."),
            cause=capitalised(first.message) if first else "The log does not say why.",
            cost=f"The whole run, {took}.",
            advice=first.advice if first else None,
        )
    is_stopped = story.status and story.status.phase is DiagnosisPhase.STOPPED
    outcome = "Stopped after" if is_stopped else "Finished in" if run.complete else "Unfinished after"
    if first:
        lost, rest = format_duration(first.lost_seconds), len(story.findings) - 1
        cost = f"About {lost}, {share(first.lost_seconds, run.seconds)} of the run."
        return Verdict(
            tone="slowed",
            headline=f"{outcome} {took}. {title_of(first.reason)} cost about {lost}.",
            cause=capitalised(first.message),
            cost=f"{cost} {capitalised(counted(rest, 'smaller finding'))} below." if rest else cost,
            advice=first.advice,
        )
    if story.inconclusive:
        cause = (
            f"There are no findings, but Elbowroom cannot tell whether neighbours slowed the run: {story.inconclusive}."
        )
        return Verdict(tone="unknown", headline=f"{outcome} {took}. Inconclusive.", cause=cause)
    if not run.tasks:
        return Verdict(
            tone="unknown", headline=f"{outcome} {took}.", cause="No task ended, so there is little to judge."
        )
    return Verdict(
        tone="healthy" if run.complete and not is_stopped else "unknown",
        headline=f"{outcome} {took}. No findings{'' if run.complete else ' so far'}.",
        cause="Nothing that Elbowroom checks for cost this run time that matters.",
    )
