"""Reads logs in parallel processes and adds each run to its job's profile.

The profiles are the only record of progress: a log whose beginning shows a run that is counted is not read further. So
a backfill can be interrupted, repeated, sharded, and run beside the controller.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from enum import StrEnum

from msgspec import Struct

from elbowroom.analysis.finding import is_disturbed
from elbowroom.analysis.interference.detector import load_detector
from elbowroom.analysis.interference.findings import interference_findings
from elbowroom.analysis.interference.slowdowns import find_slowdowns
from elbowroom.api import names
from elbowroom.api.applications.identity import generated_job
from elbowroom.api.core import PartialObjectMetadata
from elbowroom.api.diagnosis import SparkDiagnosis
from elbowroom.api.policy import SparkPolicy
from elbowroom.api.profile import ProfileStatus, SparkProfile
from elbowroom.cli.backfilling.choices import Destination, Facts, Sighting, destination_of
from elbowroom.cli.backfilling.readers import reader_pool
from elbowroom.errors import InputError
from elbowroom.kube import store
from elbowroom.kube.applications import list_applications
from elbowroom.kube.client import KubeClient, resource_path
from elbowroom.kube.informer import decoder_for, list_once
from elbowroom.prediction.history import is_recorded, record_run
from elbowroom.spark.eventlog.reader import read_head, read_run
from elbowroom.spark.eventlog.stores import EventLogInfo
from elbowroom.spark.run import Run


class Result(StrEnum):
    ADDED = "added"
    KNOWN = "alreadyCounted"
    SKIPPED = "skipped"
    UNREADABLE = "unreadable"


class Fate(Struct, frozen=True):
    location: str
    result: Result
    detail: str  # The profile as `namespace/job`, or the reason.


async def gather_facts(cluster: KubeClient, namespace: str | None, job: str | None) -> Facts:
    """With a namespace, this needs no rights outside it."""
    if await cluster.find(resource_path(names.SPARK_PROFILE, namespace), limit=1) is None:
        raise InputError("this cluster has no SparkProfile CRD; install Elbowroom's chart first")
    applications = await list_applications(cluster, namespace)
    sightings = {
        (one.namespace, one.spark_id): Sighting(one.job, one.user_annotations.input_size) for one in applications
    }
    named = [(application.namespace, application.name, application.job) for application in applications]
    for one in await list_once(cluster, names.SPARK_DIAGNOSIS, SparkDiagnosis.model_validate_json, namespace):
        key = one.metadata.namespace or "", one.status.spark_application_id or ""
        sightings[key] = Sighting(one.spec.job, one.spec.input_size, is_followed=not one.status.phase.is_final)
        named.append((key[0], one.spec.application, one.spec.job))
    generated = frozenset((space, own_job) for space, name, own_job in named if generated_job(name) == own_job)
    if namespace:
        return Facts(
            namespaces={namespace: {}},
            policies=[],
            sightings=sightings,
            generated=generated,
            namespace=namespace,
            job=job,
        )
    namespaces = await list_once(cluster, names.NAMESPACE, decoder_for(PartialObjectMetadata))
    return Facts(
        namespaces={one.metadata.name: one.metadata.labels for one in namespaces},
        policies=await list_once(cluster, names.SPARK_POLICY, SparkPolicy.model_validate_json),
        sightings=sightings,
        generated=generated,
        job=job,
    )


async def fill(
    cluster: KubeClient, entries: Sequence[EventLogInfo], facts: Facts, workers: int, report: Callable[[Fate], None]
) -> None:
    waiting = iter(entries)
    with reader_pool(workers) as readers:
        filler = _Filler(cluster, facts, readers)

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


class _Filler:
    def __init__(self, cluster: KubeClient, facts: Facts, readers: Executor) -> None:
        self._cluster = cluster
        self._facts = facts
        self._readers = readers
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def take(self, entry: EventLogInfo) -> Fate:
        if entry.in_progress:
            return Fate(entry.location, Result.SKIPPED, "is still being written, or its driver died")
        try:
            head = await asyncio.wrap_future(self._readers.submit(read_head, entry.location))
            destination = destination_of(head, entry.location, self._facts)
            if isinstance(destination, str):
                return Fate(entry.location, Result.SKIPPED, destination)
            is_new = await self._add(entry.location, head, destination)
        except InputError as error:
            return Fate(entry.location, Result.UNREADABLE, str(error))
        return Fate(
            entry.location, Result.ADDED if is_new else Result.KNOWN, f"{destination.namespace}/{destination.job}"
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
