"""A job's runs: those that its profile keeps, joined with the diagnoses that remain."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.api.applications.identity import generated_job, job_name
from elbowroom.api.diagnosis import DiagnosisPhase
from elbowroom.api.profile import JobHistory, PredictionAccuracy, RunOutcome, RunRecord
from elbowroom.api.summaries import DiagnosisSummary, ProfileSummary
from elbowroom.cli.overview.wanted import Name, named_by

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


def jobs_meant(
    name: Name, briefs: Sequence[DiagnosisSummary], profiles: Sequence[ProfileSummary]
) -> list[tuple[str, str]]:
    """Each as a namespace and a job. A job's own name wins over an application's."""
    jobs = {(one.metadata.namespace, one.spec.job) for one in briefs}
    jobs |= {(one.metadata.namespace, one.spec.job) for one in profiles}
    readings = [
        *({key for key in jobs if key[1] == job} for job in name.of_jobs),
        {(one.metadata.namespace, one.spec.job) for one in named_by(name, briefs)},
        {(one.metadata.namespace, one.spec.job) for one in profiles if one.metadata.name == name.of_profile},
        {key for key in jobs if name.of_application and key[1] == job_name(name.of_application, {})},
        {key for key in jobs if name.of_application and key[1] == generated_job(name.of_application)},
    ]
    return sorted(next(filter(None, readings), set()))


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
