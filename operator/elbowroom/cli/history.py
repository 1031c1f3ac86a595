"""`elbowroom history`: a recurring job's runs."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import typer
from msgspec import Struct
from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.diagnosis import DiagnosisPhase
from elbowroom.api.profile import JobHistory, PredictionAccuracy, RunOutcome, RunRecord, SparkProfile
from elbowroom.api.summaries import DiagnosisSummary
from elbowroom.cli.cluster import Session, Target, ask
from elbowroom.cli.lookup import (
    ResourceName,
    find_jobs,
    parse_name,
)
from elbowroom.cli.options import AllNamespacesOption, ContextOption, KubeconfigOption, NamespaceOption
from elbowroom.cli.output import (
    OutputFormat,
    OutputOption,
    duration_cell,
    format_timestamp,
    paragraph,
    print_json,
    print_table,
)
from elbowroom.kube import store
from elbowroom.text import counted, printable
from elbowroom.units import format_size

# MERGED: A job's runs: those that its profile keeps, joined with the diagnoses that remain.

_OUTCOMES = {
    RunOutcome.CLEAN: DiagnosisPhase.COMPLETED,
    RunOutcome.CONTENDED: DiagnosisPhase.COMPLETED,
    RunOutcome.FAILED: DiagnosisPhase.FAILED,
}


class PastRun(Struct, frozen=True, kw_only=True, rename="camel"):
    started: float
    outcome: str
    spark_application_id: str | None = None
    seconds: float | None = None
    predicted_seconds: float | None = None
    cores: int | None = None
    declared_size: float | None = None
    input_bytes: int | None = None
    contended: bool | None = None
    cause: str | None = None
    lost_seconds: float | None = None
    diagnosis: str | None = None


class JobRuns(Struct, frozen=True, kw_only=True, rename="camel"):
    namespace: str
    job: str
    run_count: int  # Including those that are no longer kept.
    accuracy: PredictionAccuracy
    runs: list[PastRun]  # Latest first.


def runs_of(namespace: str, job: str, briefs: Sequence[DiagnosisSummary], history: JobHistory | None) -> JobRuns:
    history = history or JobHistory()
    records = list(history.runs)
    runs = []
    for brief in (one for one in briefs if (one.metadata.namespace, one.spec.job) == (namespace, job)):
        record = next((one for one in records if one.id == brief.status.spark_application_id), None)
        if record:
            records.remove(record)
        runs.append(_diagnosed(brief, record))
    runs += map(_remembered, records)
    return JobRuns(
        namespace=namespace,
        job=job,
        run_count=max(history.run_count, len(runs)),
        accuracy=history.accuracy,
        runs=sorted(runs, key=lambda run: -run.started),
    )


def _remembered(record: RunRecord) -> PastRun:
    return PastRun(
        started=record.started,
        outcome=_OUTCOMES.get(record.outcome, record.outcome),
        spark_application_id=record.id,
        seconds=record.seconds,
        predicted_seconds=record.predicted.seconds if record.predicted else None,
        cores=record.cores,
        declared_size=record.declared_size,
        input_bytes=record.input_bytes,
        contended=record.outcome is RunOutcome.CONTENDED,
    )


def _diagnosed(brief: DiagnosisSummary, record: RunRecord | None) -> PastRun:
    known = _remembered(record) if record else PastRun(started=brief.began, outcome="")
    return replace(
        known,
        outcome=brief.status.phase,
        spark_application_id=brief.status.spark_application_id,
        seconds=brief.status.actual_seconds or known.seconds,
        predicted_seconds=brief.predicted_seconds or known.predicted_seconds,
        declared_size=brief.spec.input_size or known.declared_size,
        cause=brief.cause,
        lost_seconds=round(brief.lost_seconds, 3),
        diagnosis=brief.metadata.name,
    )


# MERGED: Gathers what the cluster holds of a job's runs.


async def past_runs(session: Session, name: ResourceName) -> list[JobRuns]:
    """One for each namespace that has the job."""
    briefs, found = await session.briefs(), []
    for namespace, job in await find_jobs(session, name, briefs):
        profile = await store.load(session.cluster, SparkProfile, namespace, names.profile_name(job))
        found.append(runs_of(namespace, job, briefs, profile.status if profile else None))
    return found


_HEADINGS = ["STARTED (UTC)", "OUTCOME", "TOOK", "PREDICTED", "CORES", "INPUT", "CAUSE", "LOST", "DIAGNOSIS"]


def history(
    name: Annotated[str, typer.Argument(metavar="JOB", help="A job, such as DAG/TASK, or one of its applications.")],
    limit: Annotated[int, typer.Option(min=0, help="The most runs, or 0 for all.")] = 30,
    namespace: NamespaceOption = None,
    all_namespaces: AllNamespacesOption = False,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """List a job's runs, latest first."""

    wanted = parse_name(name)
    jobs = ask(Target(namespace, all_namespaces, context, kubeconfig), lambda session: past_runs(session, wanted))
    jobs = [msgspec.structs.replace(job, runs=job.runs[: limit or None]) for job in jobs]
    if output is OutputFormat.JSON:
        print_json({"jobs": msgspec.to_builtins(jobs, enc_hook=lambda accuracy: accuracy.model_dump())})
        return
    for number, job in enumerate(jobs):
        print("\n" * bool(number) + paragraph(_heading(job)))
        if job.runs:
            print()
            print_table(_HEADINGS, [_row(run) for run in job.runs])


def _heading(job: "JobRuns") -> str:
    shown = f", of which {len(job.runs)} are listed" if len(job.runs) < job.run_count else ""
    heading, accuracy = f"{job.job} in {job.namespace}: {counted(job.run_count, 'run')}{shown}.", job.accuracy
    if not accuracy.runs:
        return heading
    return (
        f"{heading} Predictions of {counted(accuracy.runs, 'clean run')} were off by "
        f"{accuracy.mean_error_percent:.0f}% on average, and {accuracy.inside} ended inside the 90% interval."
    )


def _row(run: "PastRun") -> list[str]:
    return [
        format_timestamp(run.started),
        run.outcome,
        duration_cell(run.seconds),
        duration_cell(run.predicted_seconds),
        str(run.cores or "-"),
        _input(run),
        printable(run.cause or ("contention" if run.contended else "-"), 40),
        duration_cell(run.lost_seconds),
        run.diagnosis or "-",
    ]


def _input(run: "PastRun") -> str:
    """A declared size is in the user's own unit: 900000 is a count, and 120Gi is bytes."""
    if run.declared_size and run.declared_size.is_integer() and run.declared_size % 1024**2:
        return f"{run.declared_size:.0f}"
    size = run.declared_size or run.input_bytes
    return format_size(size) if size else "-"
