"""`elbowroom backfill`: builds SparkProfiles from event logs that were written before Elbowroom was installed.

The profiles are the only record of progress: a log is not read past its first events if its run is already in the
profile. A backfill can therefore be interrupted, repeated, sharded, and run beside the controller.
"""

import asyncio
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from msgspec import Struct
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from elbowroom.analysis.diagnose import diagnose_interference
from elbowroom.analysis.finding import Finding, is_disturbed
from elbowroom.api import names
from elbowroom.api.applications.identity import DRIVER_LABEL, generated_job, job_name
from elbowroom.api.core import PartialObjectMetadata
from elbowroom.api.diagnosis import SparkDiagnosis
from elbowroom.api.policy import SparkPolicy, policy_for
from elbowroom.api.profile import ProfileStatus, SparkProfile
from elbowroom.cli.cluster import KubectlOptions, Session, with_session
from elbowroom.cli.logs import reader_pool, select_logs
from elbowroom.cli.options import DEFAULT_WORKERS, ContextOption, KubeconfigOption, WorkersOption, parse_since
from elbowroom.cli.output import OutputFormat, OutputOption, print_json, warn
from elbowroom.errors import InputError
from elbowroom.kube import store
from elbowroom.kube.applications import list_applications
from elbowroom.kube.client import KubeClient
from elbowroom.kube.informer import decoder_for, list_once
from elbowroom.prediction.history import is_recorded, record_run
from elbowroom.spark.eventlog.access import is_allowed
from elbowroom.spark.eventlog.discovery import list_logs
from elbowroom.spark.eventlog.reader import read_head, read_run
from elbowroom.spark.eventlog.stores import EventLogInfo
from elbowroom.spark.identity import job_of_run
from elbowroom.spark.run import Run
from elbowroom.text import counted, printable


class KnownRun(Struct, frozen=True):
    """What the cluster knows about a run and its log does not, because annotations never reach Spark's settings."""

    job: str
    input_size: float | None
    is_running: bool = False


class BackfillContext(Struct, frozen=True, kw_only=True):
    """The cluster state and the options that decide which profile a log belongs to."""

    namespaces: Mapping[str, Mapping[str, str]]  # Each namespace's labels.
    policies: Sequence[SparkPolicy]
    known_runs: Mapping[tuple[str, str], KnownRun]  # By namespace and Spark application id.
    generated: frozenset[tuple[str, str]] = frozenset()  # The (namespace, job) pairs that use generateName.
    namespace: str | None = None  # From --namespace.
    job: str | None = None  # From --job.


class Destination(Struct, frozen=True, kw_only=True):
    namespace: str
    job: str
    input_size: float | None
    allowed_locations: list[str] | None  # None if the user vouched for the location with --namespace.


class LogStatus(StrEnum):
    ADDED = "added"
    ALREADY_COUNTED = "alreadyCounted"
    SKIPPED = "skipped"
    UNREADABLE = "unreadable"


class LogResult(Struct, frozen=True):
    status: LogStatus
    detail: str  # The profile as `namespace/job`, or why the log was not added.


def backfill(
    location: Annotated[
        str, typer.Argument(metavar="LOCATION", help="Directory, bucket or Spark History Server with event logs.")
    ],
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only logs written since this age (30d) or date (2026-01-31).")
    ] = None,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", metavar="NAME", help="Only logs of this namespace, and logs that name none."),
    ] = None,
    job: Annotated[str | None, typer.Option(metavar="NAME", help="Count every log as a run of this job.")] = None,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    workers: WorkersOption = DEFAULT_WORKERS,
    shards: Annotated[int, typer.Option(min=1, metavar="N", help="Number of backfills that share the logs.")] = 1,
    shard: Annotated[
        int, typer.Option(min=0, metavar="N", envvar="JOB_COMPLETION_INDEX", help="Index of this backfill, from 0.")
    ] = 0,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Jobs then get runtime predictions from their first run under Elbowroom. The command is safe to interrupt and to
    repeat.

    Examples:
      elbowroom backfill s3://bucket/spark-events --since 30d
      elbowroom backfill /mnt/spark-events -n spark
    """
    if shard >= shards:
        raise InputError(f"--shard {shard} needs --shards of more than {shard}")
    earliest = parse_since(since)
    absolute = location if ":/" in location else str(Path(location).absolute())  # Policies allow only absolute paths.
    logs = select_logs(list_logs(absolute), earliest, shard, shards)
    options = KubectlOptions(namespace, not namespace, context, kubeconfig)
    results: list[LogResult] = []
    try:
        with_session(options, lambda session: _add_logs(session, logs, job, workers, results), read_only=False)
    except InputError as error:
        raise InputError(f"stopped after {counted(len(results), 'log')}: {error}" if results else str(error)) from None
    _print_summary(results, output)


def destination_of(head: Run, location: str, context: BackfillContext) -> Destination | str:
    """Chooses the profile for a log from its first events, or returns why the log is skipped.

    A tenant can write any namespace into a log, so a SparkPolicy must allow that namespace to keep logs there.
    """
    claimed = head.settings.get("spark.kubernetes.namespace", "").strip() or None
    namespace, allowed = context.namespace or claimed, None
    if namespace is None:
        return "names no Kubernetes namespace; give one with --namespace"
    if claimed not in (None, namespace):
        return "ran in another namespace"
    if namespace not in context.namespaces:
        return f"ran in the namespace {printable(namespace, 63)}, which this cluster does not have"
    if not context.namespace:
        labels = {k.removeprefix(DRIVER_LABEL): v for k, v in head.settings.items() if k.startswith(DRIVER_LABEL)}
        policy = policy_for(context.policies, context.namespaces[namespace], labels)
        if not is_allowed(location, allowed := policy.spec.event_logs.allowed_for(namespace)):
            return f"is where no SparkPolicy allows logs of {namespace}; allow it, or give --namespace {namespace}"
    known = context.known_runs.get((namespace, head.id)) or KnownRun(_job_of(head, namespace, context), None)
    if known.is_running:
        return "is being followed by the controller"
    job = job_name(head.name, {}, context.job) if context.job else known.job
    return Destination(namespace=namespace, job=job, input_size=known.input_size, allowed_locations=allowed)


def _job_of(head: Run, namespace: str, context: BackfillContext) -> str:
    job = job_of_run(head)
    generated = generated_job(job)
    return generated if generated and (namespace, generated) in context.generated else job


async def _gather_context(session: Session, job: str | None) -> BackfillContext:
    """Reads the cluster. If the session has a namespace, this needs no permission outside it."""
    client, namespace = session.client, session.namespace
    diagnoses = await session.list_all(names.SPARK_DIAGNOSIS, SparkDiagnosis.model_validate_json)
    applications = await list_applications(client, namespace)
    runs = {(app.namespace, app.spark_id): KnownRun(app.job, app.user_annotations.input_size) for app in applications}
    identities = [(app.namespace, app.name, app.job) for app in applications]
    for diagnosis in diagnoses:
        spec, status, its_namespace = diagnosis.spec, diagnosis.status, diagnosis.metadata.namespace or ""
        run = KnownRun(spec.job, spec.input_size, is_running=not status.phase.is_final)
        runs[its_namespace, status.spark_application_id or ""] = run
        identities.append((its_namespace, spec.application, spec.job))
    labels: dict[str, Mapping[str, str]] = {namespace: {}} if namespace else {}
    policies = []
    if not namespace:
        namespaces = await list_once(client, names.NAMESPACE, decoder_for(PartialObjectMetadata))
        labels = {item.metadata.name: item.metadata.labels for item in namespaces}
        policies = await list_once(client, names.SPARK_POLICY, SparkPolicy.model_validate_json)
    generated = frozenset((space, its_job) for space, name, its_job in identities if generated_job(name) == its_job)
    return BackfillContext(
        namespaces=labels, policies=policies, known_runs=runs, generated=generated, namespace=namespace, job=job
    )


async def _add_logs(
    session: Session, logs: list[EventLogInfo], job: str | None, workers: int, results: list[LogResult]
) -> None:
    """Appends each log's result to `results`, which shows the caller how far an interrupted backfill got."""
    await session.require_crd(names.SPARK_PROFILE)
    context, pending = await _gather_context(session, job), iter(logs)
    console, columns = Console(stderr=True), (*Progress.get_default_columns(), MofNCompleteColumn())
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with progress, reader_pool(workers) as pool:
        writer, bar = _ProfileWriter(session.client, context, pool), progress.add_task("Reading logs", total=len(logs))

        async def consume() -> None:
            for log in pending:
                results.append(result := await writer.add_log(log))
                progress.advance(bar)
                if result.status is LogStatus.UNREADABLE:
                    warn(result.detail)
                if progress.disable and len(results) % 100 == 0:
                    print(f"{len(results)} of {len(logs)} logs", file=sys.stderr)

        # There is one task more than readers, so that no reader is idle while a profile is written.
        tasks = [asyncio.create_task(consume()) for _ in range(workers + 1)]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()


class _ProfileWriter:
    """Reads logs in a process pool, and adds their runs to profiles with one write at a time per profile."""

    def __init__(self, client: KubeClient, context: BackfillContext, pool: Executor) -> None:
        self._client = client
        self._context = context
        self._pool = pool
        self._locks: dict[tuple[str, str], asyncio.Lock] = defaultdict(asyncio.Lock)

    async def add_log(self, log: EventLogInfo) -> LogResult:
        if log.in_progress:
            return LogResult(LogStatus.SKIPPED, "is still being written, or its driver died")
        try:
            head = await asyncio.wrap_future(self._pool.submit(read_head, log.location))
            destination = destination_of(head, log.location, self._context)
            if isinstance(destination, str):
                return LogResult(LogStatus.SKIPPED, destination)
            is_new = await self._add_run(log.location, head, destination)
        except InputError as error:
            return LogResult(LogStatus.UNREADABLE, str(error))
        status = LogStatus.ADDED if is_new else LogStatus.ALREADY_COUNTED
        return LogResult(status, f"{destination.namespace}/{destination.job}")

    async def _add_run(self, location: str, head: Run, destination: Destination) -> bool:
        namespace, name = destination.namespace, names.profile_name(destination.job)
        profile = await store.load(self._client, SparkProfile, namespace, name)
        if profile and is_recorded(profile.status, head):
            return False
        run, findings = await asyncio.wrap_future(self._pool.submit(_read, location, destination.allowed_locations))

        async def add_run(status: ProfileStatus) -> ProfileStatus:
            size, contended = destination.input_size, is_disturbed(findings, run.seconds)
            return status.with_history(record_run(status, run, input_size=size, contended=contended, findings=findings))

        async with self._locks[namespace, name]:
            return await store.update_profile(self._client, namespace, destination.job, add_run, time.time())


def _read(location: str, allowed_locations: list[str] | None) -> tuple[Run, list[Finding]]:
    """Reads a whole log in a worker process. Returns the run, and the interference that it shows."""
    run = read_run(location, allowed_locations)
    return run, diagnose_interference(run).findings


def _print_summary(results: list[LogResult], output: OutputFormat) -> None:
    counts = {status: sum(result.status is status for result in results) for status in LogStatus}
    profiles = Counter(result.detail for result in results if result.status is LogStatus.ADDED)
    reasons = Counter(result.detail for result in results if result.status is LogStatus.SKIPPED)
    if output is OutputFormat.JSON:
        print_json({"logs": len(results), **counts, "addedByJob": dict(profiles), "skippedByReason": dict(reasons)})
        return
    print(
        f"Added {counted(counts[LogStatus.ADDED], 'run')} to {counted(len(profiles), 'profile')}. "
        f"Of {counted(len(results), 'log')}, {counts[LogStatus.ALREADY_COUNTED]} already counted, "
        f"{counts[LogStatus.SKIPPED]} skipped and {counts[LogStatus.UNREADABLE]} unreadable."
    )
    for reason, count in reasons.most_common():
        print(f"  Skipped {count}: the log {printable(reason)}")
