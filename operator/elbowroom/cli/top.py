"""`elbowroom top`: lists the running and held applications, and the jobs that lose the most time."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec
import typer
from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.advice import RightSizingSavings
from elbowroom.api.applications.application import Application
from elbowroom.api.diagnosis import DiagnosisPhase
from elbowroom.api.summaries import DiagnosisSummary
from elbowroom.cli.cluster import KubectlOptions, Session, with_session
from elbowroom.cli.options import AllNamespacesOption, ContextOption, KubeconfigOption, NamespaceOption, parse_since
from elbowroom.cli.output import OutputFormat, OutputOption, duration_cell, print_json, print_notes, print_table
from elbowroom.text import counted, printable
from elbowroom.units import format_duration

_RUNNING_HEADERS = ["NAMESPACE", "APPLICATION", "PHASE", "ELAPSED", "PREDICTED", "RISK", "CAUSE", "TIME LOST"]
_HELD_HEADERS = ["NAMESPACE", "HELD APPLICATION", "WAITED", "STARTS WITHIN", "REASON"]
_JOB_HEADERS = ["NAMESPACE", "JOB", "RUNS", "FAILED", "TIME LOST", "MAIN CAUSE", "WORST RUN"]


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


class HeldRow(Struct, frozen=True, kw_only=True, rename="camel"):
    namespace: str
    application: str
    waited_seconds: float
    remaining_seconds: float | None  # At most.
    reason: str


class JobLoss(Struct, frozen=True, kw_only=True, rename="camel"):
    namespace: str
    job: str
    runs: int
    failed: int
    lost_seconds: float
    cause: str | None  # The reason that cost the most over all runs.
    worst: str  # The name of the worst run's diagnosis.


def top(
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only attempts that ended since this age (24h) or date.")
    ] = None,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="Maximum rows per table, or 0 for all.")] = 20,
    core_price: Annotated[
        float | None, typer.Option(min=0, metavar="PRICE", help="Price of one core-hour, for right-sizing's savings.")
    ] = None,
    namespace: NamespaceOption = None,
    all_namespaces: AllNamespacesOption = False,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Each table lists the worst first. Jobs that neither failed nor lost time are left out.

    Examples:
      elbowroom top -n spark
      elbowroom top -A --since 24h
    """

    async def gather(session: Session) -> tuple[list[DiagnosisSummary], list[Application], str]:
        return await session.list_diagnoses(), await session.list_applications(), session.scope

    earliest, max_rows, now = parse_since(since), limit or None, time.time()
    options = KubectlOptions(namespace, all_namespaces, context, kubeconfig)
    diagnoses, applications, scope = with_session(options, gather)
    running, jobs = running_applications(diagnoses, now), job_losses(diagnoses, earliest)
    held = held_applications(applications, now)
    statuses = (diagnosis.status for diagnosis in diagnoses)
    ended = (status for status in statuses if status.ended and status.ended.timestamp() >= earliest)
    savings = RightSizingSavings.total((status.savings for status in ended), core_price)
    if output is OutputFormat.JSON:
        totals = {"diagnoses": len(diagnoses), "running": len(running), "held": len(held), "jobs": len(jobs)}
        rows = {"running": running[:max_rows], "held": held[:max_rows], "jobs": jobs[:max_rows]}
        tables = msgspec.to_builtins({**rows, "totals": totals})
        print_json(tables | ({"rightSizing": savings.model_dump(mode="json")} if savings else {}))
    elif not (diagnoses or held):
        print(f"There are no diagnoses {scope}.")
    else:
        idle, healthy = f"No application is running {scope}.", "No finished attempt failed or lost time."
        _print_rows(_RUNNING_HEADERS, list(map(_running_row, running)), max_rows, all_namespaces, idle)
        print()
        if held:
            _print_rows(_HELD_HEADERS, list(map(_held_row, held)), max_rows, all_namespaces, "")
            print()
        _print_rows(_JOB_HEADERS, list(map(_job_row, jobs)), max_rows, all_namespaces, healthy)
        print_notes([savings.message] if savings else [])


def running_applications(diagnoses: Iterable[DiagnosisSummary], now: float) -> list[RunningApplication]:
    """The unfinished attempts, ordered by time lost, then by time past the prediction, then by age."""
    rows = [
        RunningApplication(
            namespace=diagnosis.metadata.namespace,
            application=diagnosis.spec.application,
            diagnosis=diagnosis.metadata.name,
            phase=diagnosis.status.phase,
            elapsed_seconds=max(0, round(now - diagnosis.began)),
            predicted_seconds=diagnosis.predicted_seconds,
            risk=diagnosis.status.risk.level if diagnosis.status.risk else None,
            cause=diagnosis.cause,
            lost_seconds=round(diagnosis.lost_seconds, 3),
        )
        for diagnosis in diagnoses
        if not diagnosis.status.phase.is_final
    ]

    def severity(row: RunningApplication) -> tuple[float, float, float]:
        overdue = max(0, row.elapsed_seconds - (row.predicted_seconds or row.elapsed_seconds))
        return row.lost_seconds, overdue, row.elapsed_seconds

    return sorted(rows, key=severity, reverse=True)


def held_applications(applications: Iterable[Application], now: float) -> list[HeldRow]:
    """The applications that Elbowroom holds, longest wait first."""
    rows = [
        HeldRow(
            namespace=application.namespace,
            application=application.name,
            waited_seconds=max(0, round(now - (application.created or now))),
            remaining_seconds=max(0, round(until - now)) if math.isfinite(until) else None,
            reason=" ".join(application.annotations.get(names.ADMISSION, "").split()),
        )
        for application in applications
        if (until := application.suspension.held_until) is not None
    ]
    return sorted(rows, key=lambda row: -row.waited_seconds)


def job_losses(diagnoses: Iterable[DiagnosisSummary], since: float) -> list[JobLoss]:
    """Totals by job of the attempts that ended since a given time, for the jobs that failed or lost time."""
    by_job: dict[tuple[str, str], list[DiagnosisSummary]] = defaultdict(list)
    for diagnosis in diagnoses:
        status = diagnosis.status
        if status.phase.is_final and (status.ended.timestamp() if status.ended else diagnosis.began) >= since:
            by_job[diagnosis.metadata.namespace, diagnosis.spec.job].append(diagnosis)
    rows = (_job_loss(*key, runs) for key, runs in sorted(by_job.items()))
    return sorted(
        (row for row in rows if row.lost_seconds or row.failed), key=lambda row: (-row.lost_seconds, -row.failed)
    )


def _job_loss(namespace: str, job: str, runs: Sequence[DiagnosisSummary]) -> JobLoss:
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


def _running_row(row: RunningApplication) -> list[str | None]:
    times = format_duration(row.elapsed_seconds), duration_cell(row.predicted_seconds)
    return [row.namespace, row.application, row.phase, *times, row.risk, row.cause, duration_cell(row.lost_seconds)]


def _held_row(row: HeldRow) -> list[str | None]:
    times = format_duration(row.waited_seconds), duration_cell(row.remaining_seconds)
    return [row.namespace, row.application, *times, printable(row.reason, 80)]


def _job_row(row: JobLoss) -> list[str | None]:
    counts = str(row.runs), str(row.failed)
    return [row.namespace, row.job, *counts, duration_cell(row.lost_seconds), row.cause, row.worst]


def _print_rows(
    headers: list[str], rows: list[list[str | None]], limit: int | None, with_namespace: bool, if_empty: str
) -> None:
    if not rows:
        print(if_empty)
        return
    first = 0 if with_namespace else 1
    print_table(headers[first:], [[printable(cell or "-", 253) for cell in row[first:]] for row in rows[:limit]])
    if hidden := len(rows) - len(rows[:limit]):
        print(f"{counted(hidden, 'more row')} not shown. Use --limit 0 to see all.")
