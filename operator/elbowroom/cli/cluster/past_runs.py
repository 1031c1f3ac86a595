"""Gathers what the cluster holds of a job's runs."""

from elbowroom.api import names
from elbowroom.api.profile import SparkProfile
from elbowroom.api.summaries import DiagnosisSummary, ProfileSummary
from elbowroom.cli.cluster.lookup import find_application
from elbowroom.cli.cluster.session import Session
from elbowroom.cli.overview.history import JobRuns, jobs_meant, runs_of
from elbowroom.cli.overview.wanted import Name, suggestion
from elbowroom.errors import InputError
from elbowroom.kube import store
from elbowroom.kube.informer import decoder_for


async def past_runs(session: Session, name: Name) -> list[JobRuns]:
    """One for each namespace that has the job."""
    briefs, found = await session.briefs(), []
    for namespace, job in await find_jobs(session, name, briefs):
        profile = await store.load(session.cluster, SparkProfile, namespace, names.profile_name(job))
        found.append(runs_of(namespace, job, briefs, profile.status if profile else None))
    return found


async def find_jobs(session: Session, name: Name, briefs: list[DiagnosisSummary]) -> list[tuple[str, str]]:
    """Each as a namespace and a job. Raises InputError if there is none."""
    profiles = await session.all_of(names.SPARK_PROFILE, decoder_for(ProfileSummary))
    jobs = jobs_meant(name, briefs, profiles)
    if not jobs and (application := await find_application(session, session.namespace, name.of_application)):
        jobs = [(application.namespace, application.job)]
    if not jobs:
        known = {one.spec.job for one in briefs} | {one.spec.job for one in profiles}
        hint = suggestion(name, known) or " `kubectl get sparkprofiles` lists the jobs."
        raise InputError(f'there is no job or application "{name.text[:100]}" {session.where}.{hint}')
    return jobs
