"""Finds the job that the user wants tuned, with its tuning and its latest application."""

from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.applications.identity import is_same_program
from elbowroom.api.conf.parameters import OVERHEAD_OF, ManifestConf
from elbowroom.api.profile import SparkProfile
from elbowroom.api.tuning import TuningState
from elbowroom.cli.cluster.past_runs import find_jobs
from elbowroom.cli.cluster.session import Session
from elbowroom.cli.overview.wanted import Name
from elbowroom.kube import store
from elbowroom.kube.applications import list_applications
from elbowroom.kube.client import ApiError


class TunedJob(Struct, frozen=True):
    namespace: str
    name: str
    tuning: TuningState | None
    application: Application | None  # None also for a user who may not read applications.


async def find_tuned_job(session: Session, name: Name) -> TunedJob:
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
