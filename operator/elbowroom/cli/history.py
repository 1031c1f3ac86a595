"""`elbowroom history`: lists a job's runs, from its SparkProfile and the SparkDiagnoses that have not expired."""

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
from elbowroom.cli.cluster import KubectlOptions, Session, with_session
from elbowroom.cli.lookup import ResourceName, find_jobs, parse_name
from elbowroom.cli.options import AllNamespacesOption, ContextOption, KubeconfigOption, NamespaceOption
from elbowroom.cli.output import (
    OutputFormat,
    OutputOption,
    duration_cell,
    format_timestamp,
    paragraph,
    print_json,
    print_section,
)
from elbowroom.kube import store
from elbowroom.text import counted, printable
from elbowroom.units import format_size

_HEADERS = ["STARTED (UTC)", "OUTCOME", "RUNTIME", "PREDICTED", "CORES", "INPUT", "CAUSE", "TIME LOST", "DIAGNOSIS"]
_PHASES = {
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
    run_count: int  # Includes the runs that the profile has dropped.
    accuracy: PredictionAccuracy
    runs: list[PastRun]  # Newest first.


def history(
    name: Annotated[str, typer.Argument(metavar="JOB", help="Job name, Airflow DAG/TASK, or an application's name.")],
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="Maximum number of runs, or 0 for all.")] = 30,
    namespace: NamespaceOption = None,
    all_namespaces: AllNamespacesOption = False,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Each row shows the run's actual and predicted runtime, and what slowed it.

    Examples:
      elbowroom history nightly-etl -n spark
      elbowroom history sales_dag/load_orders -A --limit 0
    """
    query, options = parse_name(name), KubectlOptions(namespace, all_namespaces, context, kubeconfig)
    jobs = with_session(options, lambda session: _gather(session, query))
    jobs = [replace(job, runs=job.runs[: limit or None]) for job in jobs]
    if output is OutputFormat.JSON:
        print_json({"jobs": msgspec.to_builtins(jobs, enc_hook=lambda accuracy: accuracy.model_dump())})
        return
    for index, job in enumerate(jobs):
        print("\n" * bool(index) + paragraph(_heading(job)))
        print_section(_HEADERS, [_row(run) for run in job.runs])


async def _gather(session: Session, name: ResourceName) -> list[JobRuns]:
    """The job's runs in each namespace that has such a job."""
    diagnoses, jobs = await session.list_diagnoses(), []
    for namespace, job in await find_jobs(session, name, diagnoses):
        profile = await store.load(session.client, SparkProfile, namespace, names.profile_name(job))
        jobs.append(_join(namespace, job, diagnoses, profile.status if profile else JobHistory()))
    return jobs


def _join(namespace: str, job: str, diagnoses: Sequence[DiagnosisSummary], history: JobHistory) -> JobRuns:
    records, runs = list(history.runs), []
    for diagnosis in diagnoses:
        if (diagnosis.metadata.namespace, diagnosis.spec.job) != (namespace, job):
            continue
        if record := next((record for record in records if record.id == diagnosis.status.spark_application_id), None):
            records.remove(record)
        runs.append(_from_diagnosis(diagnosis, record))
    runs += map(_from_record, records)
    return JobRuns(
        namespace=namespace,
        job=job,
        run_count=max(history.run_count, len(runs)),
        accuracy=history.accuracy,
        runs=sorted(runs, key=lambda run: -run.started),
    )


def _from_record(record: RunRecord) -> PastRun:
    return PastRun(
        started=record.started,
        outcome=_PHASES.get(record.outcome, record.outcome),
        spark_application_id=record.id,
        seconds=record.seconds,
        predicted_seconds=record.predicted.seconds if record.predicted else None,
        cores=record.cores,
        declared_size=record.declared_size,
        input_bytes=record.input_bytes,
        contended=record.outcome is RunOutcome.CONTENDED,
    )


def _from_diagnosis(diagnosis: DiagnosisSummary, record: RunRecord | None) -> PastRun:
    run = _from_record(record) if record else PastRun(started=diagnosis.began, outcome="")
    return replace(
        run,
        outcome=diagnosis.status.phase,
        spark_application_id=diagnosis.status.spark_application_id,
        seconds=diagnosis.status.actual_seconds or run.seconds,
        predicted_seconds=diagnosis.predicted_seconds or run.predicted_seconds,
        declared_size=diagnosis.spec.input_size or run.declared_size,
        cause=diagnosis.cause,
        lost_seconds=round(diagnosis.lost_seconds, 3),
        diagnosis=diagnosis.metadata.name,
    )


def _heading(job: JobRuns) -> str:
    shown = f", {len(job.runs)} shown" if len(job.runs) < job.run_count else ""
    heading, accuracy = f"{job.job} in {job.namespace}: {counted(job.run_count, 'run')}{shown}.", job.accuracy
    if not accuracy.runs:
        return heading
    return (
        f"{heading} Over {counted(accuracy.runs, 'run')} without interference, the mean prediction error was "
        f"{accuracy.mean_error_percent:.0f}% of the actual runtime, and {accuracy.inside} finished within the 90% "
        "prediction interval."
    )


def _row(run: PastRun) -> list[str]:
    return [
        format_timestamp(run.started),
        run.outcome,
        duration_cell(run.seconds),
        duration_cell(run.predicted_seconds),
        str(run.cores or "-"),
        _input_cell(run),
        printable(run.cause or ("contention" if run.contended else "-"), 40),
        duration_cell(run.lost_seconds),
        run.diagnosis or "-",
    ]


def _input_cell(run: PastRun) -> str:
    """Formats the input size. A declared size is in the user's own unit: 900000 is a count, and 120Gi is bytes."""
    if run.declared_size and run.declared_size.is_integer() and run.declared_size % 1024**2:
        return f"{run.declared_size:.0f}"
    size = run.declared_size or run.input_bytes
    return format_size(size) if size else "-"
