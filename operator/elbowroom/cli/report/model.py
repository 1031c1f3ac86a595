"""What a report says about a run: its verdict, its findings, and the executors that left before it ended.

The event log's diagnosis is merged with the SparkDiagnosis, if one is given.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.failures.catalogue import FailureKind, match_removal_reason
from elbowroom.analysis.failures.pods import AttemptOutcome, PodEvidence
from elbowroom.analysis.failures.root_cause import root_cause
from elbowroom.analysis.finding import SLOWDOWNS, Diagnosis, Finding, Reason, SlowdownPeriod
from elbowroom.analysis.interference.detector import Detector
from elbowroom.analysis.interference.slowdowns import SlowdownInterval, find_slowdowns
from elbowroom.api.diagnosis import DiagnosisPhase, DiagnosisStatus, FindingRecord, Move, MovePhase, SkippedMove
from elbowroom.api.reasons import DiagnosisCondition
from elbowroom.cli.report.formatting import percentage, precise_duration, title_of
from elbowroom.prediction.baseline import diagnose_logs
from elbowroom.scheduling.thresholds import REPLACEMENT_TIMEOUT_SECONDS
from elbowroom.spark.redaction.redact import redact_text
from elbowroom.spark.redaction.secrets import Secrets, secrets_of_run
from elbowroom.spark.run import Executor, Run
from elbowroom.text import capitalised, counted
from elbowroom.units import format_duration

_OUTCOMES = {DiagnosisPhase.COMPLETED: AttemptOutcome.COMPLETED, DiagnosisPhase.FAILED: AttemptOutcome.FAILED}
_EXECUTOR_LOSSES = (
    Reason.OUT_OF_MEMORY,
    Reason.EVICTED,
    Reason.SPOT_INTERRUPTION,
    Reason.NODE_CONSOLIDATION,
    Reason.NODE_LOST,
    Reason.EXECUTOR_LOST,
)

_MOVE_LABELS = {MovePhase.MOVED: "Moved", MovePhase.FAILED: "Move failed", MovePhase.REFUSED: "Move refused"}


class ReportFinding(Struct, frozen=True, kw_only=True, rename="camel"):
    """A finding from the event log or from the SparkDiagnosis."""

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
    """A time in which an executor ran slowly, which the timeline shades."""

    period: SlowdownPeriod | SlowdownInterval
    cause: ReportFinding | None  # None if the evidence is inconclusive.


class RunReport(Struct, frozen=True, kw_only=True):
    run: Run
    status: DiagnosisStatus | None  # From the SparkDiagnosis, if one was given.
    findings: list[ReportFinding]  # A failure's root cause first, and then the costliest.
    notes: list[ReportFinding]  # Findings that cost no time.
    intervals: list[ShadedInterval]
    inconclusive: str | None
    secrets: Secrets

    def redact(self, error: str | None) -> str:
        """Makes an error or a removal reason from the log safe to show."""
        return redact_text(error or "", self.secrets)


class Verdict(Struct, frozen=True, kw_only=True):
    """The report's first lines: what happened, why, what it cost and what to change."""

    tone: Literal["failed", "slowed", "unknown", "healthy"]
    headline: str
    cause: str
    cost: str | None = None
    advice: str | None = None


class Departure(Struct, frozen=True, kw_only=True):
    time: float
    executor: str
    kind: str  # A label for a move, "Replaced" or "Removed".
    text: str
    replacement: str | None = None


def build_report(
    run: Run, detector: Detector, earlier: Iterable[Run] = (), status: DiagnosisStatus | None = None
) -> RunReport:
    diagnosis = diagnose_logs(run, detector, earlier)
    failed = diagnosis.root_cause
    # The cluster knows the outcome better: a killed driver's log just stops, and a program may catch a job's failure.
    if status and (outcome := _OUTCOMES.get(status.phase)) and failed != (outcome is AttemptOutcome.FAILED):
        cause = root_cause(run, PodEvidence(outcome=outcome))
        findings = [cause, *diagnosis.findings] if cause else diagnosis.findings[1:]
        diagnosis, failed = replace(diagnosis, findings=findings), not failed
    slowdowns = find_slowdowns(run, detector, {}, {}) if status or diagnosis.inconclusive else []
    return merge_diagnoses(replace(run, failed=failed), diagnosis, slowdowns, status)


def merge_diagnoses(
    run: Run, diagnosis: Diagnosis, slowdowns: Sequence[SlowdownInterval] = (), status: DiagnosisStatus | None = None
) -> RunReport:
    """Merges the log's diagnosis with the cluster's. `slowdowns` also has those with no known cause."""
    secrets = secrets_of_run(run)
    findings = [_report_finding(finding, secrets) for finding in diagnosis.findings]
    if status:
        recorded = [_report_finding(finding, secrets) for finding in status.current_findings]
        findings = _merge_findings(run, findings, recorded, status)
    inconclusive = None if status and _checked_interference(status) else diagnosis.inconclusive
    causes = [finding for finding in findings if finding.reason in SLOWDOWNS]
    intervals = _explained_intervals(diagnosis.findings, slowdowns, causes)
    if inconclusive:
        explained = [interval.period for interval in intervals]
        intervals += [ShadedInterval(slow, None) for slow in slowdowns if not slow.reason and slow not in explained]
    return RunReport(
        run=run,
        status=status,
        findings=findings,
        notes=[_report_finding(note, secrets) for note in diagnosis.notes],
        intervals=intervals,
        inconclusive=inconclusive,
        secrets=secrets,
    )


def verdict_of(report: RunReport) -> Verdict:
    run, runtime = report.run, format_duration(report.run.seconds)
    first = report.findings[0] if report.findings else None
    if run.failed:
        return Verdict(
            tone="failed",
            headline=f"Failed after {runtime}." + (f" {title_of(first.reason)}." if first else ""),
            cause=capitalised(first.message) if first else "The event log does not show why.",
            cost=f"The whole runtime, {runtime}.",
            advice=first.advice if first else None,
        )
    is_stopped = report.status and report.status.phase is DiagnosisPhase.STOPPED
    outcome = f"{'Stopped after' if is_stopped else 'Finished in' if run.complete else 'Unfinished after'} {runtime}."
    if first:
        lost, others = format_duration(first.lost_seconds), len(report.findings) - 1
        cost = f"About {lost}, {percentage(first.lost_seconds, run.seconds)} of the runtime."
        return Verdict(
            tone="slowed",
            headline=f"{outcome} {title_of(first.reason)} cost about {lost}.",
            cause=capitalised(first.message),
            cost=f"{cost} See also {counted(others, 'smaller finding')} below." if others else cost,
            advice=first.advice,
        )
    if report.inconclusive:
        cause = f"There are no findings, but it is not known whether other pods slowed the run: {report.inconclusive}."
        return Verdict(tone="unknown", headline=f"{outcome} The diagnosis is inconclusive.", cause=cause)
    if not run.tasks:
        return Verdict(tone="unknown", headline=f"{outcome} No task finished.", cause="There are no task metrics.")
    return Verdict(
        tone="healthy" if run.complete and not is_stopped else "unknown",
        headline=f"{outcome} No significant problems found{'' if run.complete else ' so far'}.",
        cause="Elbowroom checked for failures, interference, skew, spill, inefficient query plans and more.",
    )


def departures_of(report: RunReport) -> list[Departure]:
    """Elbowroom's moves and other executor losses, in order of time. Executors that Spark released are left out."""
    run, moves = report.run, report.status.moves if report.status else []
    executors = {executor.id: executor for executor in run.executors}
    departures = [_from_move(move, executors.get(move.executor)) for move in moves]
    moved = {move.executor for move in moves if move.phase is not MovePhase.REFUSED}
    replacements = {move.replacement for move in moves}
    unpaired = (executor for executor in run.executors if executor.id not in replacements)
    arrivals = deque(sorted((executor.added, executor.id) for executor in unpaired if executor.added))
    last_task = max((task.finished for task in run.tasks), default=run.ended)
    for removed, name in sorted((executor.removed, executor.id) for executor in run.executors if executor.removed):
        reason = executors[name].removal_reason or ""
        is_shutdown = removed > last_task and run.complete and not run.failed
        if name in moved or is_shutdown or not (failure := match_removal_reason(reason)):
            continue
        while arrivals and arrivals[0][0] < removed:
            arrivals.popleft()
        text = f"Spark's reason: {report.redact(reason)}" if reason else "Spark gave no reason."
        if failure.kind == FailureKind.DELETED and arrivals and arrivals[0][0] <= removed + REPLACEMENT_TIMEOUT_SECONDS:
            added, replacement = arrivals.popleft()
            delay = precise_duration(added - removed)
            text = f"Executor {replacement} arrived {delay} later. The log does not show who removed the pod. {text}"
            departures.append(
                Departure(time=removed, executor=name, kind="Replaced", text=text, replacement=replacement)
            )
        else:
            departures.append(Departure(time=removed, executor=name, kind="Removed", text=text))
    return sorted(departures, key=lambda departure: departure.time)


def last_skipped_move(report: RunReport) -> SkippedMove | None:
    """The latest decision not to move an executor that was never moved afterwards."""
    if not report.status:
        return None
    moved = {move.executor for move in report.status.moves}
    return next((skipped for skipped in reversed(report.status.stays) if skipped.executor not in moved), None)


def nodes_of(report: RunReport) -> dict[str, str]:
    """Maps executors to their nodes, as far as the SparkDiagnosis records them."""
    nodes = {executor: finding.node for finding in report.findings if finding.node for executor in finding.executors}
    for move in report.status.moves if report.status else []:
        nodes[move.executor] = move.node
        if move.replacement and move.replacement_node:
            nodes[move.replacement] = move.replacement_node
    return nodes


def _report_finding(finding: Finding | FindingRecord, secrets: Secrets) -> ReportFinding:
    return ReportFinding(
        reason=str(finding.reason),
        lost_seconds=finding.lost_seconds,
        message=secrets.masked(finding.message),
        advice=secrets.masked(finding.advice),
        executors=finding.executors,
        stages=finding.stages,
        node=finding.node,
        neighbour=finding.neighbour,
        confidence=finding.confidence,
        from_cluster=isinstance(finding, FindingRecord),
    )


def _merge_findings(
    run: Run, from_log: list[ReportFinding], recorded: list[ReportFinding], status: DiagnosisStatus
) -> list[ReportFinding]:
    """Merges two ranked lists. Where both describe the same problem, the controller's wins, as it had more evidence."""
    moved = {move.executor for move in status.moves if move.phase is not MovePhase.REFUSED}
    recorded_cause = recorded[:1] if recorded and status.current_findings[0].fatal else []
    log_cause = from_log[:1] if run.failed else []
    kept = [
        finding
        for finding in from_log[len(log_cause) :]
        if not any(_is_same_problem(finding, other) for other in recorded)
        and not (finding.reason in SLOWDOWNS and _checked_interference(status))
        and not (finding.reason in _EXECUTOR_LOSSES and finding.executors and moved.issuperset(finding.executors))
    ]
    rest = sorted([*recorded[len(recorded_cause) :], *kept], key=lambda finding: -finding.lost_seconds)
    return [*(recorded_cause or log_cause), *rest]


def _is_same_problem(a: ReportFinding, b: ReportFinding) -> bool:
    are_related = any(a.reason in family and b.reason in family for family in (SLOWDOWNS, _EXECUTOR_LOSSES))
    return a.reason == b.reason or (are_related and not set(a.executors).isdisjoint(b.executors))


def _checked_interference(status: DiagnosisStatus) -> bool:
    """Whether the controller decided about interference with node statistics, which an event log lacks."""
    conditions = {condition.type: condition.status for condition in status.conditions}
    has_statistics = conditions.get(DiagnosisCondition.NODE_STATISTICS) == "True"
    return has_statistics and conditions.get(DiagnosisCondition.INTERFERENCE) in ("True", "False")


def _explained_intervals(
    from_log: list[Finding], slowdowns: Sequence[SlowdownInterval], causes: list[ReportFinding]
) -> list[ShadedInterval]:
    """Pairs causes with times from the log. A SparkDiagnosis has no times, and may omit some executors."""
    by_reason = {cause.reason: cause for cause in reversed(causes)}
    by_executor = {name: cause for cause in reversed(causes) if cause.from_cluster for name in cause.executors}
    intervals = [
        ShadedInterval(period, cause)
        for finding in from_log
        for period in finding.periods
        if (cause := by_executor.get(period.executor) or by_reason.get(finding.reason))
    ]
    # If only the cluster knows the cause, it goes to the executor's costliest slowdown. The others may be its warm-up.
    costliest = {slow.executor: slow for slow in sorted(slowdowns, key=lambda slow: slow.lost_task_seconds)}
    unshaded = (by_executor.keys() & costliest.keys()) - {interval.period.executor for interval in intervals}
    return intervals + [ShadedInterval(costliest[name], by_executor[name]) for name in sorted(unshaded)]


def _from_move(move: Move, executor: Executor | None) -> Departure:
    removed = executor.removed if executor and move.phase is not MovePhase.REFUSED else None
    return Departure(
        time=removed or move.time.timestamp(),
        executor=move.executor,
        kind=_MOVE_LABELS.get(move.phase, "Move started"),
        text=f"By Elbowroom. {capitalised(move.message).removesuffix('.')}. {move.effect}".rstrip(),
        replacement=move.replacement,
    )
