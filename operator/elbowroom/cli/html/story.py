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
from elbowroom.prediction.baseline import diagnose_logs
from elbowroom.spark.redaction.redact import redact_text
from elbowroom.spark.redaction.secrets import Secrets, secrets_of_run
from elbowroom.spark.run import Run

_OUTCOMES = {DiagnosisPhase.COMPLETED: AttemptOutcome.COMPLETED, DiagnosisPhase.FAILED: AttemptOutcome.FAILED}
_LOSSES = (
    Reason.OUT_OF_MEMORY,
    Reason.EVICTED,
    Reason.SPOT_INTERRUPTION,
    Reason.NODE_CONSOLIDATION,
    Reason.NODE_LOST,
    Reason.EXECUTOR_LOST,
)


class Entry(Struct, frozen=True, kw_only=True, rename="camel"):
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


class Spell(Struct, frozen=True):
    period: SlowdownPeriod | SlowdownInterval
    cause: Entry | None  # None where the evidence cannot tell.


class Story(Struct, frozen=True, kw_only=True):
    run: Run
    status: DiagnosisStatus | None  # The SparkDiagnosis's, if one was given.
    findings: list[Entry]  # A failure's cause first, then the costliest.
    notes: list[Entry]  # They cost no time.
    spells: list[Spell]
    inconclusive: str | None
    secrets: Secrets

    def quoted(self, error: str | None) -> str:
        """Returns an error or a removal reason from the log as it may be shown."""
        return redact_text(error or "", self.secrets)


def examine(run: Run, detector: Detector, earlier: Iterable[Run] = (), status: DiagnosisStatus | None = None) -> Story:
    diagnosis, failed = diagnose_logs(run, detector, earlier), has_failed(run, PodEvidence())
    # A killed driver's log just stops, and a program may catch its last job's failure.
    if status and (outcome := _OUTCOMES.get(status.phase)) and failed != (outcome is AttemptOutcome.FAILED):
        cause = root_cause(run, PodEvidence(outcome=outcome))
        findings = [cause, *diagnosis.findings] if cause else diagnosis.findings[1:]
        diagnosis, failed = replace(diagnosis, findings=findings), not failed
    slowed = find_slowdowns(run, detector, {}, {}) if status or diagnosis.inconclusive else []
    return story_of(replace(run, failed=failed), diagnosis, slowed, status)


def story_of(
    run: Run, diagnosis: Diagnosis, slowed: Sequence[SlowdownInterval] = (), status: DiagnosisStatus | None = None
) -> Story:
    """`slowed` are all the spells that the log shows, also those for which it names no cause."""
    secrets = secrets_of_run(run)
    masked = secrets.masked
    from_log = [_entry(one, masked) for one in diagnosis.findings]
    recorded = [_entry(one, masked) for one in status.current_findings] if status else []
    findings = _merged(run, from_log, recorded, status) if status else from_log
    inconclusive = None if status and _judged_neighbours(status) else diagnosis.inconclusive
    spells = _spells(diagnosis.findings, slowed, [one for one in findings if one.reason in SLOWDOWNS])
    drawn = [spell.period for spell in spells]
    return Story(
        run=run,
        status=status,
        findings=findings,
        notes=[_entry(one, masked) for one in diagnosis.notes],
        spells=spells + [Spell(one, None) for one in slowed if inconclusive and not one.reason and one not in drawn],
        inconclusive=inconclusive,
        secrets=secrets,
    )


def _spells(from_log: list[Finding], slowed: Sequence[SlowdownInterval], causes: list[Entry]) -> list[Spell]:
    """A SparkDiagnosis has no periods, and lists only a finding's first executors. The log supplies the times."""
    by_reason = {one.reason: one for one in reversed(causes)}
    by_executor = {name: one for one in reversed(causes) if one.from_cluster for name in one.executors}
    spells = [
        Spell(period, cause)
        for finding in from_log
        for period in finding.periods
        if (cause := by_executor.get(period.executor) or by_reason.get(finding.reason))
    ]
    # Where the log alone found no cause, an executor's costliest spell is taken for it. Others may be its warm-up.
    costliest = {one.executor: one for one in sorted(slowed, key=lambda one: one.lost_task_seconds)}
    undrawn = (by_executor.keys() & costliest.keys()) - {spell.period.executor for spell in spells}
    return spells + [Spell(costliest[name], by_executor[name]) for name in sorted(undrawn)]


def _judged_neighbours(status: DiagnosisStatus) -> bool:
    """With node statistics, which a log lacks."""
    conditions = {one.type: one.status for one in status.conditions}
    return conditions.get("NodeStatistics") == "True" and conditions.get("Interference") in ("True", "False")


def _merged(run: Run, from_log: list[Entry], recorded: list[Entry], status: DiagnosisStatus) -> list[Entry]:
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


def _is_same(one: Entry, other: Entry) -> bool:
    are_akin = any(one.reason in family and other.reason in family for family in (SLOWDOWNS, _LOSSES))
    return one.reason == other.reason or (are_akin and not set(one.executors).isdisjoint(other.executors))


def _entry(finding: Finding | FindingRecord, masked: Callable[[str], str]) -> Entry:
    return Entry(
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
