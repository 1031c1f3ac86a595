"""Gathers every finding about a run: a failure's cause first, then the costliest."""

from msgspec.structs import replace

from elbowroom.analysis.comparison.usual import slower_than_usual
from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.analysis.failures.recovered import recovered_failures
from elbowroom.analysis.failures.root_cause import root_cause
from elbowroom.analysis.finding import (
    MAX_FINDINGS,
    MAX_LISTED,
    Diagnosis,
    Finding,
    Reason,
    explained_stages,
    reporting_threshold,
)
from elbowroom.analysis.rules.case import Case
from elbowroom.analysis.rules.memory import memory_notes
from elbowroom.analysis.rules.metrics import metric_findings
from elbowroom.analysis.rules.partitions import huge_partition_notes
from elbowroom.analysis.rules.plans.findings import plan_findings
from elbowroom.analysis.rules.spark_conf import is_interactive_or_streaming
from elbowroom.analysis.tasks import task_table
from elbowroom.api.profile import JobHistory
from elbowroom.spark.run import Run

_MUCH_MORE = 5
_ABOUT_MEMORY = (Reason.OUT_OF_MEMORY, Reason.GC_PRESSURE, Reason.SPILL, Reason.LARGE_BROADCAST)
_ABOUT_SIZE = (Reason.OUT_OF_MEMORY, Reason.LARGE_PARTITIONS, Reason.DATA_SKEW, Reason.SPILL)


def ranked(
    run: Run | None,
    interference: Diagnosis,
    *,
    pods: PodEvidence | None = None,
    history: JobHistory | None = None,
    input_size: float | None = None,
) -> Diagnosis:
    """`run` is None where there is no event log. Interference comes with its own rule for what is worth telling."""
    # With no word of the pods, a contended executor that left gracefully was moved rather than lost.
    pods = pods or PodEvidence(moved=frozenset(name for one in interference.findings for name in one.executors))
    least = reporting_threshold(run)
    fatal = [cause] if (cause := root_cause(run, pods)) else []
    found = [*interference.findings, *(one for one in recovered_failures(run, pods) if one.lost_seconds >= least)]
    notes: list[Finding] = []
    if run and run.tasks:
        case = Case(task_table(run))
        from_plans = [one for one in plan_findings(case) if one.lost_seconds >= least]
        from_metrics = metric_findings(case, [*fatal, *found, *from_plans], least)
        found += [*(one for one in from_plans if not _is_symptom(one, from_metrics)), *from_metrics]
        if not any(one.reason in _ABOUT_MEMORY for one in (*fatal, *found)):
            notes += memory_notes(case)
        if not any(one.reason in _ABOUT_SIZE for one in (*fatal, *found)):
            notes += huge_partition_notes(case)
    if run and history and not is_interactive_or_streaming(run):
        found += filter(None, [slower_than_usual(run, history, found, input_size)])
    found.sort(key=lambda finding: -finding.lost_seconds)
    told = [replace(one, stages=one.stages[:MAX_LISTED]) for one in (*fatal, *found)[:MAX_FINDINGS]]
    return Diagnosis(told, interference.inconclusive, notes)


def _is_symptom(finding: Finding, others: list[Finding]) -> bool:
    """Unless it costs so much more that the cause cannot account for it."""
    causes = [one for one in others if explained_stages(finding.reason, [one]).intersection(finding.stages)]
    return any(finding.lost_seconds < _MUCH_MORE * one.lost_seconds for one in causes)
