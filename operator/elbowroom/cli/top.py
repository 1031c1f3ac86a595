"""`elbowroom top`: what is running now, and which jobs lose the most time."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec
import typer
from msgspec import Struct

from elbowroom.api.diagnosis import DiagnosisPhase
from elbowroom.api.summaries import DiagnosisSummary
from elbowroom.cli.cluster import Session, Target, ask
from elbowroom.cli.options import AllNamespacesOption, ContextOption, KubeconfigOption, NamespaceOption, parse_since
from elbowroom.cli.output import OutputFormat, OutputOption, duration_cell, print_json, print_table
from elbowroom.text import counted, printable
from elbowroom.units import format_duration

# MERGED: What is running now, and which jobs have lost the most time.


class RunningApplication(Struct, frozen=True, kw_only=True, rename="camel"):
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


def running_applications(briefs: Iterable[DiagnosisSummary], now: float) -> list[RunningApplication]:
    """Worst first: by the time lost, then by the time past the prediction, then by age."""
    rows = [
        RunningApplication(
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

    def badness(row: RunningApplication) -> tuple[float, float, float]:
        overdue = max(0, row.elapsed_seconds - (row.predicted_seconds or row.elapsed_seconds))
        return row.lost_seconds, overdue, row.elapsed_seconds

    return sorted(rows, key=badness, reverse=True)


def job_losses(briefs: Iterable[DiagnosisSummary], since: float) -> list[JobLoss]:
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


def top(
    since: Annotated[
        str | None, typer.Option(help="Only attempts that ended since: an age like 24h, or a date.")
    ] = None,
    limit: Annotated[int, typer.Option(min=0, help="The most rows in each table, or 0 for all.")] = 20,
    namespace: NamespaceOption = None,
    all_namespaces: AllNamespacesOption = False,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """List what is running, and the jobs that lose the most time, worst first."""

    async def read(session: Session) -> tuple[list[DiagnosisSummary], str]:
        return await session.briefs(), session.where

    earliest = parse_since(since, time.time()) if since else 0
    briefs, where = ask(Target(namespace, all_namespaces, context, kubeconfig), read)
    running, jobs, most = running_applications(briefs, time.time()), job_losses(briefs, earliest), limit or None
    if output is OutputFormat.JSON:
        totals = {"diagnoses": len(briefs), "running": len(running), "jobs": len(jobs)}
        print_json(msgspec.to_builtins({"running": running[:most], "jobs": jobs[:most], "totals": totals}))
        return
    if not briefs:
        print(f"There are no diagnoses {where}.")
        return
    now_rows = [
        [
            *(one.namespace, one.application, one.phase, format_duration(one.elapsed_seconds)),
            *(duration_cell(one.predicted_seconds), one.risk, one.cause, duration_cell(one.lost_seconds)),
        ]
        for one in running
    ]
    job_rows = [
        [one.namespace, one.job, str(one.runs), str(one.failed), duration_cell(one.lost_seconds), one.cause, one.worst]
        for one in jobs
    ]
    now_headings = ["NAMESPACE", "RUNNING", "PHASE", "ELAPSED", "PREDICTED", "RISK", "CAUSE", "LOST"]
    _print_some(now_headings, now_rows, most, all_namespaces, f"Nothing is running {where}.")
    print()
    job_headings = ["NAMESPACE", "JOB", "RUNS", "FAILED", "LOST", "MAIN CAUSE", "WORST RUN"]
    _print_some(job_headings, job_rows, most, all_namespaces, "No attempt that has ended failed or lost time.")


def _print_some(
    headings: list[str], rows: Sequence[Sequence[str | None]], most: int | None, with_namespace: bool, if_none: str
) -> None:
    if not rows:
        print(if_none)
        return
    first = 0 if with_namespace else 1
    print_table(headings[first:], [[printable(cell or "-", 253) for cell in row[first:]] for row in rows[:most]])
    if rest := len(rows) - len(rows[:most]):
        print(f"And {counted(rest, 'more row')}, which --limit 0 lists.")
