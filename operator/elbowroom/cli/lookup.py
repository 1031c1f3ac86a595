"""Finds the SparkDiagnosis that the user means, with no more than the right to read diagnoses in its namespace."""

import asyncio
import difflib
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence

from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.applications import airflow
from elbowroom.api.applications.application import Application
from elbowroom.api.applications.identity import generated_job, job_name
from elbowroom.api.core import Labels
from elbowroom.api.diagnosis import APPLICATION_LABEL, SparkDiagnosis, diagnosis_name
from elbowroom.api.summaries import DiagnosisSummary, ProfileSummary
from elbowroom.cli.cluster import Session
from elbowroom.errors import InputError
from elbowroom.kube import store
from elbowroom.kube.applications import read_application
from elbowroom.kube.informer import decoder_for
from elbowroom.text import printable

# MERGED: Which diagnosis the user means, by a name or by an Airflow task.

_APPLICATION = ("sparkapplication", "sparkapplications", "sparkapp")
_DIAGNOSIS = ("sparkdiagnosis", "sparkdiagnoses")
_PROFILE = ("sparkprofile", "sparkprofiles")
_MAX_NAME_LENGTH = 600
_OPTIONS = {airflow.DAG: "--dag-id", airflow.TASK: "--task-id", airflow.MAP_INDEX: "--map-index"}


class ResourceName(Struct, frozen=True):
    """Of an application, a diagnosis or a job, unless a prefix such as `sparkapplication/` has said which."""

    text: str
    kind: str = ""

    @property
    def of_object(self) -> str | None:
        """None if no object can have it. Only such a name goes into a path or a selector."""
        name = self.text.lower()
        return name if re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", name) else None

    @property
    def of_application(self) -> str | None:
        return self.of_object if self.kind in ("", *_APPLICATION) else None

    @property
    def of_diagnosis(self) -> str | None:
        return self.of_object if self.kind in ("", *_DIAGNOSIS) else None

    @property
    def of_profile(self) -> str | None:
        return self.of_object if self.kind in ("", *_PROFILE) else None

    @property
    def of_jobs(self) -> list[str]:
        """As typed, and as an elbowroom.io/job annotation or Airflow would have spelled it."""
        labelled = "/".join(map(airflow.label_value, self.text.split("/")))
        return [] if self.kind else [self.text, job_name("", {}, self.text), labelled]


def parse_name(text: str) -> ResourceName:
    if not (text := text.strip()) or len(text) > _MAX_NAME_LENGTH:
        raise InputError(f'"{printable(text, 40)}" is not the name of an application or a job')
    prefix, slash, rest = text.partition("/")
    kind = prefix.lower().partition(".")[0]
    return ResourceName(rest, kind) if slash and kind in (*_APPLICATION, *_DIAGNOSIS, *_PROFILE) else ResourceName(text)


def diagnoses_named(name: ResourceName, briefs: Sequence[DiagnosisSummary]) -> list[DiagnosisSummary]:
    return (
        [one for one in briefs if one.spec.application == name.of_application]
        or [one for one in briefs if one.metadata.name == name.of_diagnosis]
        or of_job(name.of_jobs, briefs)
    )


def of_job(spellings: Sequence[str], briefs: Sequence[DiagnosisSummary]) -> list[DiagnosisSummary]:
    return next(filter(None, ([one for one in briefs if one.spec.job == job] for job in spellings)), [])


def latest_diagnosis(briefs: Sequence[DiagnosisSummary], *, of_one_task: bool = False) -> DiagnosisSummary | None:
    """Refuses to choose between what are not attempts at the same thing."""
    _require_one("namespace", "-n", (one.metadata.namespace for one in briefs))
    for label, option in _OPTIONS.items() if of_one_task else ():
        _require_one(label, option, (one.metadata.labels[label] for one in briefs if label in one.metadata.labels))
    return max(briefs, key=lambda one: one.recency, default=None)


def suggestion(name: ResourceName, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name.text.lower(), set(known), n=3, cutoff=0.75)
    return f" Did you mean {' or '.join(close)}?" if close else ""


def _require_one(what: str, option: str, values: Iterable[str]) -> None:
    if len(distinct := sorted(set(values), key=lambda value: (len(value), value))) > 1:
        listed = printable(", ".join(distinct), 200)
        raise InputError(f"that matches diagnoses with more than one {what} ({listed}); choose with {option}")


_MAX_POLL_SECONDS = 5
_SEE_DOCTOR = "`kubectl elbowroom doctor` checks the controller"


class DiagnosisMatch(Struct, frozen=True):
    diagnosis: SparkDiagnosis
    earlier: list[str] = []  # The names of the other diagnoses that matched, latest first.
    caveat: str = ""  # Why this is not of the application's present attempt.

    @property
    def is_concluded(self) -> bool:
        return self.diagnosis.status.phase.is_final and not self.caveat


class _NotFoundError(InputError):
    pass


async def find_diagnosis(session: Session, wanted: ResourceName | Labels, wait_seconds: float = 0) -> DiagnosisMatch:
    """`wanted` may be Airflow's labels. Waits up to that long for the diagnosis to appear and be concluded."""
    if isinstance(wanted, ResourceName):
        return await _poll(lambda: _by_name(session, wanted), wait_seconds)
    return await _poll(lambda: _by_task(session, wanted), wait_seconds)


async def find_application(session: Session, namespace: str | None, name: str | None) -> Application | None:
    """None also for a user who may not read applications."""
    return await read_application(session.cluster, namespace, name) if namespace and name else None


async def _poll(find: Callable[[], Awaitable[DiagnosisMatch]], seconds: float) -> DiagnosisMatch:
    deadline, pause = time.monotonic() + seconds, 0.5
    while True:
        is_last = time.monotonic() >= deadline
        try:
            if (found := await find()).is_concluded or is_last:
                return found
        except _NotFoundError:
            if is_last:
                raise
        await asyncio.sleep(min(pause, deadline - time.monotonic()))
        pause = min(pause * 1.5, _MAX_POLL_SECONDS)


async def _by_task(session: Session, labels: Labels) -> DiagnosisMatch:
    selector = ",".join(f"{key}={airflow.label_value(value)}" for key, value in labels.items())
    briefs = await session.briefs(labelSelector=selector)
    if not (latest := latest_diagnosis(briefs, of_one_task=True)):
        raise _NotFoundError(
            f"no diagnosis {session.where} has the labels {selector}. Airflow sets them from version 10.8.1 of its "
            "Kubernetes provider, unless reattach_on_restart is off"
        )
    return await _load(session, latest, briefs)


async def _by_name(session: Session, name: ResourceName) -> DiagnosisMatch:
    searched = await _likely(session, name)
    application = await find_application(session, session.namespace, name.of_application)
    if not (application or diagnoses_named(name, searched)):  # A job has no label, so only now is everything read.
        searched = await session.briefs()
    briefs = diagnoses_named(name, searched)
    if application:
        briefs = [one for one in briefs if one.spec.application == application.name]
    if not (latest := latest_diagnosis(briefs)):
        raise _NotFoundError(_why_none(application) if application else _no_such(session, name, searched))
    if not session.namespace:
        application = await find_application(session, latest.metadata.namespace, name.of_application)
    if not application:
        return await _load(session, latest, briefs)
    present = diagnosis_name(application.name, application.uid, application.submission)
    if current := next((one for one in briefs if one.metadata.name == present), None):
        return await _load(session, current, briefs)
    return await _load(session, latest, briefs, f"This is of an earlier attempt: {_why_none(application)}.")


async def _likely(session: Session, name: ResourceName) -> list[DiagnosisSummary]:
    found = []
    if name.of_application:
        found = await session.briefs(labelSelector=f"{APPLICATION_LABEL}={names.to_label_value(name.of_application)}")
    if name.of_diagnosis and not diagnoses_named(name, found):
        found = await session.briefs(fieldSelector=f"metadata.name={name.of_diagnosis}")
    return found


async def _load(
    session: Session, chosen: DiagnosisSummary, matching: list[DiagnosisSummary], caveat: str = ""
) -> DiagnosisMatch:
    namespace, name = chosen.metadata.namespace, chosen.metadata.name
    if not (diagnosis := await store.load(session.cluster, SparkDiagnosis, namespace, name)):
        raise _NotFoundError(f"the diagnosis {namespace}/{name} has just been deleted")
    others = sorted((one for one in matching if one is not chosen), key=lambda one: one.recency, reverse=True)
    return DiagnosisMatch(diagnosis, [one.metadata.name for one in others], caveat)


def _why_none(application: Application) -> str:
    if application.user_annotations.ignore:
        why = f"it is annotated {names.IGNORE}"
    elif application.suspension.held_until is not None:
        why = "Elbowroom holds it: " + " ".join(application.annotations.get(names.ADMISSION, "").split())
    elif application.suspension.is_suspended:
        why = "it is suspended"
    elif not application.submission:
        why = "the Spark operator has not submitted it" + (f": {application.failure[:300]}" * bool(application.failure))
    elif application.state.is_final:
        why = f"that has expired, or the controller did not see it run; {_SEE_DOCTOR}"
    else:
        why = f"the controller has not seen it yet, or leaves its namespace alone; {_SEE_DOCTOR}"
    return f"{application.namespace}/{application.name} has no diagnosis now, since {why}"


def _no_such(session: Session, name: ResourceName, searched: list[DiagnosisSummary]) -> str:
    known = (text for one in searched for text in (one.spec.application, one.spec.job))
    hint = suggestion(name, known) or " Diagnoses expire, by default after 7 days." + (
        " -A looks in every namespace." * bool(session.namespace)
    )
    return f'there is no diagnosis of "{name.text[:100]}" {session.where}.{hint}'


def jobs_named(
    name: ResourceName, briefs: Sequence[DiagnosisSummary], profiles: Sequence[ProfileSummary]
) -> list[tuple[str, str]]:
    """Each as a namespace and a job. A job's own name wins over an application's."""
    jobs = {(one.metadata.namespace, one.spec.job) for one in briefs}
    jobs |= {(one.metadata.namespace, one.spec.job) for one in profiles}
    readings = [
        *({key for key in jobs if key[1] == job} for job in name.of_jobs),
        {(one.metadata.namespace, one.spec.job) for one in diagnoses_named(name, briefs)},
        {(one.metadata.namespace, one.spec.job) for one in profiles if one.metadata.name == name.of_profile},
        {key for key in jobs if name.of_application and key[1] == job_name(name.of_application, {})},
        {key for key in jobs if name.of_application and key[1] == generated_job(name.of_application)},
    ]
    return sorted(next(filter(None, readings), set()))


async def find_jobs(session: Session, name: ResourceName, briefs: list[DiagnosisSummary]) -> list[tuple[str, str]]:
    """Each as a namespace and a job. Raises InputError if there is none."""
    profiles = await session.all_of(names.SPARK_PROFILE, decoder_for(ProfileSummary))
    jobs = jobs_named(name, briefs, profiles)
    if not jobs and (application := await find_application(session, session.namespace, name.of_application)):
        jobs = [(application.namespace, application.job)]
    if not jobs:
        known = {one.spec.job for one in briefs} | {one.spec.job for one in profiles}
        hint = suggestion(name, known) or " `kubectl get sparkprofiles` lists the jobs."
        raise InputError(f'there is no job or application "{name.text[:100]}" {session.where}.{hint}')
    return jobs
