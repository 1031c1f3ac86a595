"""`elbowroom backfill`: profiles from the event logs that a team already has."""

import asyncio
import logging
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from msgspec import Struct
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from elbowroom.analysis.finding import is_disturbed
from elbowroom.analysis.interference.detector import load_detector
from elbowroom.analysis.interference.findings import interference_findings
from elbowroom.analysis.interference.slowdowns import find_slowdowns
from elbowroom.api import names
from elbowroom.api.applications.identity import generated_job, job_name
from elbowroom.api.core import PartialObjectMetadata
from elbowroom.api.diagnosis import SparkDiagnosis
from elbowroom.api.policy import SparkPolicy, policy_for
from elbowroom.api.profile import ProfileStatus, SparkProfile
from elbowroom.cli.logs import reader_pool, select_logs
from elbowroom.cli.options import DEFAULT_WORKERS, WorkersOption, parse_since
from elbowroom.cli.output import OutputFormat, OutputOption, print_json
from elbowroom.errors import InputError
from elbowroom.kube import store
from elbowroom.kube.applications import list_applications
from elbowroom.kube.client import TRANSIENT_ERRORS, KubeClient, connect, resource_path
from elbowroom.kube.informer import decoder_for, list_once
from elbowroom.prediction.history import is_recorded, record_run
from elbowroom.spark.eventlog.access import is_allowed
from elbowroom.spark.eventlog.discovery import list_logs
from elbowroom.spark.eventlog.reader import read_head, read_run
from elbowroom.spark.eventlog.stores import EventLogInfo
from elbowroom.spark.identity import job_of_run
from elbowroom.spark.run import Run
from elbowroom.text import counted, printable

# MERGED: Which logs a backfill takes, and whose profile each one joins.

_DRIVER_LABEL = "spark.kubernetes.driver.label."


class KnownRun(Struct, frozen=True):
    """What the cluster knows of a run and its log does not: annotations do not reach Spark's settings."""

    job: str
    input_size: float | None
    is_followed: bool = False


class BackfillContext(Struct, frozen=True, kw_only=True):
    namespaces: Mapping[str, Mapping[str, str]]  # Their labels.
    policies: Sequence[SparkPolicy]
    sightings: Mapping[tuple[str, str], KnownRun]  # By namespace and Spark's id.
    generated: frozenset[tuple[str, str]] = frozenset()  # The namespaces and names of the jobs that use generateName.
    namespace: str | None = None  # As the user gave it, like the job.
    job: str | None = None


class Destination(Struct, frozen=True, kw_only=True):
    namespace: str
    job: str
    input_size: float | None
    allowed: list[str] | None


def destination_of(head: Run, location: str, facts: BackfillContext) -> Destination | str:
    """Or why the log is skipped. A log is a tenant's word, so its namespace must be one that may keep logs there."""
    stated = head.settings.get("spark.kubernetes.namespace", "").strip() or None
    namespace, allowed = facts.namespace or stated, None
    if namespace is None:
        return "names no Kubernetes namespace; give one with --namespace"
    if stated not in (None, namespace):
        return "ran in another namespace"
    if namespace not in facts.namespaces:
        return f"ran in the namespace {printable(namespace, 63)}, which this cluster does not have"
    if not facts.namespace:
        labels = {k.removeprefix(_DRIVER_LABEL): v for k, v in head.settings.items() if k.startswith(_DRIVER_LABEL)}
        allowed = policy_for(facts.policies, facts.namespaces[namespace], labels).spec.event_logs.allowed_for(namespace)
        if not is_allowed(location, allowed):
            return f"is where no SparkPolicy allows logs of {namespace}; allow it, or give --namespace {namespace}"
    seen = facts.sightings.get((namespace, head.id)) or KnownRun(_job_of(head, namespace, facts), None)
    if seen.is_followed:
        return "is being followed by the controller"
    job = job_name(head.name, {}, facts.job) if facts.job else seen.job
    return Destination(namespace=namespace, job=job, input_size=seen.input_size, allowed=allowed)


def _job_of(head: Run, namespace: str, facts: BackfillContext) -> str:
    job = job_of_run(head)
    generated = generated_job(job)
    return generated if generated and (namespace, generated) in facts.generated else job


# MERGED: Reads logs in parallel processes and adds each run to its job's profile.
# MERGED: The profiles are the only record of progress: a log whose beginning shows a run that is counted is not read further. So
# MERGED: a backfill can be interrupted, repeated, sharded, and run beside the controller.


class LogStatus(StrEnum):
    ADDED = "added"
    KNOWN = "alreadyCounted"
    SKIPPED = "skipped"
    UNREADABLE = "unreadable"


class LogResult(Struct, frozen=True):
    location: str
    result: LogStatus
    detail: str  # The profile as `namespace/job`, or the reason.


async def gather_context(cluster: KubeClient, namespace: str | None, job: str | None) -> BackfillContext:
    """With a namespace, this needs no rights outside it."""
    if await cluster.find(resource_path(names.SPARK_PROFILE, namespace), limit=1) is None:
        raise InputError("this cluster has no SparkProfile CRD; install Elbowroom's chart first")
    applications = await list_applications(cluster, namespace)
    sightings = {
        (one.namespace, one.spark_id): KnownRun(one.job, one.user_annotations.input_size) for one in applications
    }
    named = [(application.namespace, application.name, application.job) for application in applications]
    for one in await list_once(cluster, names.SPARK_DIAGNOSIS, SparkDiagnosis.model_validate_json, namespace):
        key = one.metadata.namespace or "", one.status.spark_application_id or ""
        sightings[key] = KnownRun(one.spec.job, one.spec.input_size, is_followed=not one.status.phase.is_final)
        named.append((key[0], one.spec.application, one.spec.job))
    generated = frozenset((space, own_job) for space, name, own_job in named if generated_job(name) == own_job)
    if namespace:
        return BackfillContext(
            namespaces={namespace: {}},
            policies=[],
            sightings=sightings,
            generated=generated,
            namespace=namespace,
            job=job,
        )
    namespaces = await list_once(cluster, names.NAMESPACE, decoder_for(PartialObjectMetadata))
    return BackfillContext(
        namespaces={one.metadata.name: one.metadata.labels for one in namespaces},
        policies=await list_once(cluster, names.SPARK_POLICY, SparkPolicy.model_validate_json),
        sightings=sightings,
        generated=generated,
        job=job,
    )


async def backfill_logs(
    cluster: KubeClient,
    entries: Sequence[EventLogInfo],
    facts: BackfillContext,
    workers: int,
    report: Callable[[LogResult], None],
) -> None:
    waiting = iter(entries)
    with reader_pool(workers) as readers:
        filler = _ProfileWriter(cluster, facts, readers)

        async def work() -> None:
            for entry in waiting:
                report(await filler.take(entry))

        # One more than the readers, so that they are not idle while a profile is written.
        tasks = [asyncio.create_task(work()) for _ in range(workers + 1)]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()


class _ProfileWriter:
    def __init__(self, cluster: KubeClient, facts: BackfillContext, readers: Executor) -> None:
        self._cluster = cluster
        self._facts = facts
        self._readers = readers
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def take(self, entry: EventLogInfo) -> LogResult:
        if entry.in_progress:
            return LogResult(entry.location, LogStatus.SKIPPED, "is still being written, or its driver died")
        try:
            head = await asyncio.wrap_future(self._readers.submit(read_head, entry.location))
            destination = destination_of(head, entry.location, self._facts)
            if isinstance(destination, str):
                return LogResult(entry.location, LogStatus.SKIPPED, destination)
            is_new = await self._add(entry.location, head, destination)
        except InputError as error:
            return LogResult(entry.location, LogStatus.UNREADABLE, str(error))
        return LogResult(
            entry.location, LogStatus.ADDED if is_new else LogStatus.KNOWN, f"{destination.namespace}/{destination.job}"
        )

    async def _add(self, location: str, head: Run, to: Destination) -> bool:
        name = names.profile_name(to.job)
        profile = await store.load(self._cluster, SparkProfile, to.namespace, name)
        if profile and is_recorded(profile.status, head):
            return False
        run, contended = await asyncio.wrap_future(self._readers.submit(_read, location, to.allowed))

        async def add_run(status: ProfileStatus) -> ProfileStatus:
            return status.with_history(record_run(status, run, input_size=to.input_size, contended=contended))

        async with self._turns[f"{to.namespace}/{name}"]:
            return await store.update_profile(self._cluster, to.namespace, to.job, add_run, time.time())


def _read(location: str, allowed: list[str] | None) -> tuple[Run, bool]:
    run = read_run(location, allowed)
    return run, is_disturbed(
        interference_findings(run, find_slowdowns(run, load_detector(), {}, {})).findings, run.seconds
    )


def backfill(
    location: Annotated[str, typer.Argument(metavar="LOCATION", help="A folder, a bucket or a History Server.")],
    since: Annotated[str | None, typer.Option(help="Only logs written since: an age like 30d, or a date.")] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Only this namespace's logs, and those that name none.")
    ] = None,
    job: Annotated[str | None, typer.Option(help="Count every log as a run of this elbowroom.io/job.")] = None,
    context: Annotated[str | None, typer.Option(help="The kubeconfig context.")] = None,
    workers: WorkersOption = DEFAULT_WORKERS,
    shards: Annotated[int, typer.Option(min=1, help="How many backfills share the work.")] = 1,
    shard: Annotated[int, typer.Option(min=0, envvar="JOB_COMPLETION_INDEX", help="Which this is, from 0.")] = 0,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Build SparkProfiles from existing event logs. Safe to interrupt and to repeat."""

    logging.basicConfig(level=logging.ERROR)  # The Kubernetes client warns of what it goes on to raise.
    if shard >= shards:
        raise InputError(f"--shard {shard} needs --shards of more than {shard}")
    earliest = parse_since(since, time.time()) if since else 0
    # Policies allow absolute paths.
    where = location if ":/" in location else str(Path(location).absolute())
    entries = select_logs(list_logs(where), earliest, shard, shards)
    _summarize(asyncio.run(_fill(entries, context, namespace, job, workers)), output)


async def _fill(
    entries: "list[EventLogInfo]", context: str | None, namespace: str | None, job: str | None, workers: int
) -> "list[LogResult]":

    fates: list[LogResult] = []
    console = Console(stderr=True)
    progress = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, transient=True)
    progress.disable = not console.is_terminal
    bar = progress.add_task("Reading logs", total=len(entries))

    def report(fate: "LogResult") -> None:
        fates.append(fate)
        progress.advance(bar)
        if fate.result is LogStatus.UNREADABLE:
            print(f"elbowroom: {printable(fate.detail)}", file=sys.stderr)
        if progress.disable and len(fates) % 100 == 0:
            print(f"{len(fates)} of {len(entries)} logs", file=sys.stderr)

    try:
        async with connect(context) as cluster:
            facts = await gather_context(cluster, namespace, job)
            with progress:
                await backfill_logs(cluster, entries, facts, workers, report)
    except TRANSIENT_ERRORS as error:
        raise InputError(f"stopped after {counted(len(fates), 'log')}: {error or 'the API server timed out'}") from None
    return fates


def _summarize(fates: "list[LogResult]", output: OutputFormat) -> None:

    counts = {result: sum(fate.result is result for fate in fates) for result in LogStatus}
    profiles = Counter(fate.detail for fate in fates if fate.result is LogStatus.ADDED)
    reasons = Counter(fate.detail for fate in fates if fate.result is LogStatus.SKIPPED)
    if output is OutputFormat.JSON:
        print_json({"logs": len(fates), **counts, "addedByJob": dict(profiles), "skippedByReason": dict(reasons)})
        return
    print(
        f"Of {counted(len(fates), 'log')}: {counts[LogStatus.ADDED]} added to {counted(len(profiles), 'profile')}, "
        f"{counts[LogStatus.KNOWN]} already counted, {counts[LogStatus.SKIPPED]} skipped, "
        f"{counts[LogStatus.UNREADABLE]} unreadable."
    )
    for reason, count in reasons.most_common():
        print(f"  Skipped {count}: the log {printable(reason)}")
