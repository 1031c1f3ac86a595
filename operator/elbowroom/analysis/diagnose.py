"""The one entry point that explains an ended run. The CLI and the controller both call it."""

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.advice import manifest_fields
from elbowroom.analysis.comparison.usual import JobBaseline, slower_than_usual
from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.analysis.failures.recovered import recovered_failures
from elbowroom.analysis.failures.root_cause import root_cause
from elbowroom.analysis.finding import MAX_LISTED, Diagnosis, Finding, Reason, reporting_threshold
from elbowroom.analysis.interference.detector import Detector, load_detector
from elbowroom.analysis.interference.findings import interference_findings
from elbowroom.analysis.interference.slowdowns import SlowdownInterval, find_slowdowns
from elbowroom.analysis.rules.context import RuleContext, explained_stages
from elbowroom.analysis.rules.memory import memory_notes
from elbowroom.analysis.rules.metrics import metric_findings
from elbowroom.analysis.rules.partitions import huge_partition_notes
from elbowroom.analysis.rules.plans.findings import plan_findings
from elbowroom.analysis.rules.settings import with_settings
from elbowroom.analysis.spark_conf import is_interactive_or_streaming
from elbowroom.analysis.tasks import TaskTable, task_table_if_any
from elbowroom.api.diagnosis import MAX_FINDINGS
from elbowroom.spark.run import Run

_MAX_SYMPTOM_RATIO = 5  # A finding that costs this many times its supposed cause is not a mere symptom of it.
# A note is left out where a finding already covers its topic.
_MEMORY_REASONS = (Reason.OUT_OF_MEMORY, Reason.GC_PRESSURE, Reason.SPILL, Reason.LARGE_BROADCAST)
_SIZE_REASONS = (Reason.OUT_OF_MEMORY, Reason.LARGE_PARTITIONS, Reason.DATA_SKEW, Reason.SPILL)


class Evidence(Struct, frozen=True, kw_only=True):
    """What is known about a run beside its event log. All of it is optional."""

    pods: PodEvidence = PodEvidence()
    baseline: JobBaseline = JobBaseline()
    # The controller runs the detector itself, with node statistics. If this is None, it runs on the log alone.
    interference: Diagnosis | None = None
    detector: Detector | None = None  # The default is `load_detector()`.
    table: TaskTable | None = None  # The run's task table, if the caller has built it already.


_LOG_ONLY = Evidence()


def diagnose(run: Run | None, evidence: Evidence = _LOG_ONLY) -> Diagnosis:
    """Returns why a run failed, if it did, and then what slowed it.

    `run` is None if there is no event log. The evidence may then have the task table of a live run.
    """
    # 1. Interference, which has its own reporting threshold. The detector frees its memory before the table is built.
    slowdowns = _slowdowns(run, evidence) if run and not evidence.interference else []
    table, kind = evidence.table or task_table_if_any(run), evidence.pods.application_kind
    threshold, fields = reporting_threshold(table.span if table else 0), manifest_fields(run, kind)
    interference = evidence.interference or Diagnosis([])
    if run and not evidence.interference:
        interference = interference_findings(run, slowdowns, table=table, application_kind=kind)
    findings = list(interference.findings)

    # 2. Failures. If the pods were not observed, a contended executor that left gracefully is taken to have been moved.
    pods = evidence.pods
    if not pods.driver:
        pods = replace(pods, moved=pods.moved.union(*(finding.executors for finding in findings)))
    cause = root_cause(run, pods)
    fatal = [cause] if cause else []
    findings += [found for found in recovered_failures(run, pods, table, cause) if found.lost_seconds >= threshold]

    # 3. Rules on SQL plans and task metrics, for what the above leave unexplained.
    notes: list[Finding] = []
    if table:
        context = RuleContext(table, fields, interference.task_losses.values())
        from_rules, notes = _apply_rules(context, [*fatal, *findings], threshold)
        findings += from_rules

    # 4. The job's earlier runs, for what is still unexplained.
    timed = run or (table.run if table else None)
    if timed and evidence.baseline.earlier and not is_interactive_or_streaming(timed):
        findings += filter(None, [slower_than_usual(timed, evidence.baseline, findings, fields)])

    ranked = [*fatal, *sorted(findings, key=lambda finding: -finding.lost_seconds)][:MAX_FINDINGS]
    ranked = [replace(finding, stages=finding.stages[:MAX_LISTED]) for finding in ranked]
    return Diagnosis(ranked, interference.inconclusive, notes, root_cause=bool(cause))


def diagnose_interference(run: Run, evidence: Evidence = _LOG_ONLY) -> Diagnosis:
    """Returns only the slowdowns that the event log shows."""
    slowdowns = _slowdowns(run, evidence)
    table = evidence.table or (task_table_if_any(run) if slowdowns else None)
    return interference_findings(run, slowdowns, table=table, application_kind=evidence.pods.application_kind)


def _slowdowns(run: Run, evidence: Evidence) -> list[SlowdownInterval]:
    return find_slowdowns(run, evidence.detector or load_detector(), {}, evidence.baseline.stages)


def _apply_rules(context: RuleContext, known: list[Finding], threshold: float) -> tuple[list[Finding], list[Finding]]:
    """Returns the rules' findings and their notes."""
    from_plans = [finding for finding in plan_findings(context) if finding.lost_seconds >= threshold]
    from_metrics = metric_findings(context, [*known, *from_plans], threshold)
    findings = [
        *(finding for finding in from_plans if not _is_symptom(finding, [*from_plans, *from_metrics])),
        *from_metrics,
    ]
    reasons = {finding.reason for finding in (*known, *findings)}
    notes = memory_notes(context) if reasons.isdisjoint(_MEMORY_REASONS) else []
    notes += huge_partition_notes(context) if reasons.isdisjoint(_SIZE_REASONS) else []
    advised = with_settings(context, [*findings, *notes], known)
    return advised[: len(findings)], advised[len(findings) :]


def _is_symptom(finding: Finding, others: list[Finding]) -> bool:
    causes = [other for other in others if explained_stages(finding.reason, [other]).intersection(finding.stages)]
    return any(finding.lost_seconds < _MAX_SYMPTOM_RATIO * cause.lost_seconds for cause in causes)
