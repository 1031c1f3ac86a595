"""Finds the job that the user wants tuned, with its tuning and its latest application."""

import asyncio
import json
import time
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.applications.adapters import adapter_for
from elbowroom.api.applications.application import Application
from elbowroom.api.applications.identity import is_same_program
from elbowroom.api.conf.edits import edits_for
from elbowroom.api.conf.parameters import OVERHEAD_OF, ManifestConf
from elbowroom.api.diagnosis import DiagnosisStatus
from elbowroom.api.profile import SparkProfile
from elbowroom.api.tuning import Objective, TuningState
from elbowroom.cli.cluster import Session
from elbowroom.cli.lookup import ResourceName, find_application, find_diagnosis, find_jobs
from elbowroom.errors import InputError
from elbowroom.kube import store
from elbowroom.kube.applications import list_applications
from elbowroom.kube.client import ApiError, resource_path
from elbowroom.text import printable
from elbowroom.tuning.job.probe import ProbeBudget, next_probe, trial_copy
from elbowroom.units import format_duration


class TunedJob(Struct, frozen=True):
    namespace: str
    name: str
    tuning: TuningState | None
    application: Application | None  # None also for a user who may not read applications.


async def find_tuned_job(session: Session, name: ResourceName) -> TunedJob:
    """The session has a namespace."""
    (namespace, job), *_ = await find_jobs(session, name, await session.briefs())
    try:
        applications = await list_applications(session.cluster, namespace)
    except ApiError as error:
        if error.status != 403:
            raise
        applications = []
    own = [one for one in applications if one.job == job and names.PROBE not in one.labels]
    latest = max(own, key=lambda one: (one.name == name.of_application, one.created or 0), default=None)
    return TunedJob(namespace, job, await load_tuning(session, namespace, job, latest), latest)


async def load_tuning(
    session: Session, namespace: str, job: str, application: Application | None
) -> TuningState | None:
    """The job's tuning, unless it does not apply to this application."""
    profile = await store.load(session.cluster, SparkProfile, namespace, names.profile_name(job))
    tuning = profile.status.tuning if profile else None
    return tuning if tuning and (not application or _applies_to(tuning, application.manifest_conf)) else None


def _applies_to(tuning: TuningState, asked: ManifestConf) -> bool:
    """A tuning that was stored without requirements may have understated the overhead, and would then lower it."""
    overheads = OVERHEAD_OF.values()
    is_understated = not tuning.requirements and any(
        tuning.written[knob] < asked.untuned_configuration[knob] for knob in overheads
    )
    return is_same_program(tuning.program, asked.program) and not is_understated


# MERGED: Runs trial copies of an application, one after another. The controller learns from each as from any run.

DIAGNOSIS_SECONDS = 300
_PAUSE_SECONDS = 1


async def run_trials(
    session: Session, job: TunedJob, wishes: Mapping[str, Any], budget: ProbeBudget, say: Callable[[str], None]
) -> TuningState | None:
    """`wishes` replace fields of the job's aim."""
    application, tuning = _probeable(job), job.tuning
    path = resource_path(application.kind, application.namespace, application.name)
    source, asked = json.loads(await session.cluster.get(path)), application.manifest_conf
    while True:
        # The controller notes the policy's bounds at each run's end, so reading policies takes no right here.
        aim = (tuning.aim if tuning else Objective()).model_copy(update=wishes)
        if isinstance(wanted := next_probe(tuning, asked.untuned_configuration, aim, budget), str):
            say(f"No more copies: {wanted}.")
            return tuning
        edits = edits_for(wanted.config, asked.untuned, asked, tuning.pinned if tuning else ())
        say(
            f"Running a copy {'with ' + ', '.join(f'{one.name}={one.new}' for one in edits) if edits else 'as written'}"
        )
        began = time.monotonic()
        status = await _run(session, trial_copy(source, application, edits), wanted.timeout_seconds, say)
        budget = budget.after(wanted.config, status.usage.seconds if status.usage else time.monotonic() - began)
        say(", ".join(filter(None, [f"  {status.phase}", status.summary.actual, status.summary.cause])))
        before, tuning = tuning, await load_tuning(session, job.namespace, job.name, application)
        if tuning == before:
            raise InputError(f"nothing was learned from the copy; see: kubectl elbowroom explain {printable(job.name)}")


def _probeable(job: TunedJob) -> Application:
    if not (application := job.application):
        raise InputError(
            f"--probe needs an application of {job.name} to copy, and you can read none in {job.namespace}"
        )
    refusals = {
        f'each copy writes what the job writes. If that is harmless, annotate it {names.SAFE_TO_RERUN}: "true"': (
            not application.user_annotations.is_safe_to_rerun
        ),
        f"it is annotated {names.IGNORE}": application.user_annotations.ignore,
        "a stream never ends": application.resilience.is_streaming,
        "it writes no event log to judge a copy by": not application.event_log_directory,
    }
    if why := next(filter(refusals.get, refusals), None):
        raise InputError(f"{application.namespace}/{application.name} is not probed: {why}")
    return application


async def _run(
    session: Session, manifest: Mapping[str, Any], seconds: float, say: Callable[[str], None]
) -> DiagnosisStatus:
    adapter = adapter_for(manifest["apiVersion"])
    try:
        body = await session.cluster.create(resource_path(adapter.kind, session.namespace), manifest)
    except ApiError as error:
        raise InputError(f"the copy was refused: {printable(error.message, 400)}") from None
    copy = adapter.decode(body)
    name, seen = ResourceName(copy.name, "sparkapplication"), None
    try:
        async with asyncio.timeout(seconds) as limit:
            while (seen := await find_application(session, copy.namespace, copy.name)) and not seen.state.is_final:  # noqa: ASYNC110
                await asyncio.sleep(_PAUSE_SECONDS)
        await find_diagnosis(session, name, DIAGNOSIS_SECONDS)  # Deleting it takes the driver's log away.
    except TimeoutError:
        if not limit.expired():
            raise
        say(f"  Stopping it after {format_duration(seconds)}")
    finally:
        await _delete(session, copy)
    return (await find_diagnosis(session, name, DIAGNOSIS_SECONDS if seen and seen.submission else 0)).diagnosis.status


async def _delete(session: Session, copy: Application) -> None:
    try:
        await session.cluster.delete(resource_path(copy.kind, copy.namespace, copy.name))
    except ApiError as error:
        if error.status != 404:
            raise InputError(
                f"the copy {copy.name} is left for you to delete: {printable(error.message, 400)}"
            ) from None
