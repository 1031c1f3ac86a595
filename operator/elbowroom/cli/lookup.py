"""Resolves a name that the user typed, or an Airflow task, to a SparkDiagnosis or a job.

Reading Elbowroom's own kinds in one namespace is enough. Permission to read SparkApplications only improves the answer.
"""

import asyncio
import difflib
import re
import time
from collections.abc import Iterable, Sequence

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

_APPLICATION_KINDS = ("sparkapplication", "sparkapplications", "sparkapp", "pod", "pods")
_DIAGNOSIS_KINDS = ("sparkdiagnosis", "sparkdiagnoses")
_PROFILE_KINDS = ("sparkprofile", "sparkprofiles")
_TASK_OPTIONS = {airflow.DAG: "--dag-id", airflow.TASK: "--task-id", airflow.MAP_INDEX: "--map-index"}
_MAX_NAME_LENGTH = 600
_MAX_POLL_SECONDS = 5
_DOCTOR_HINT = "run `kubectl elbowroom doctor` to check the controller"


class ResourceName(Struct, frozen=True):
    """A name as typed. Without a kind prefix such as `sparkapplication/`, it may mean any kind of object, or a job."""

    text: str
    kind: str = ""

    @property
    def as_application(self) -> str | None:
        return self._as_object(_APPLICATION_KINDS)

    @property
    def as_diagnosis(self) -> str | None:
        return self._as_object(_DIAGNOSIS_KINDS)

    @property
    def as_profile(self) -> str | None:
        return self._as_object(_PROFILE_KINDS)

    @property
    def as_jobs(self) -> list[str]:
        """The name as typed, as an elbowroom.io/job annotation would normalize it, and as Airflow would label it."""
        labelled = "/".join(map(airflow.label_value, self.text.split("/")))
        return [] if self.kind else [self.text, job_name("", {}, self.text), labelled]

    def _as_object(self, kinds: Sequence[str]) -> str | None:
        """The name if an object of this kind can have it. No other text may go into a request's path or selector."""
        name = self.text.lower()
        is_valid = re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", name)
        return name if is_valid and self.kind in ("", *kinds) else None


class DiagnosisMatch(Struct, frozen=True):
    diagnosis: SparkDiagnosis
    earlier: list[str] = []  # The names of the other diagnoses that matched, newest first.
    caveat: str = ""  # Why the diagnosis is not that of the application's current attempt.

    @property
    def is_concluded(self) -> bool:
        return self.diagnosis.status.phase.is_final and not self.caveat


class _NotFoundError(InputError):
    """There is no diagnosis, though one may still appear."""


def parse_name(text: str) -> ResourceName:
    if not (text := text.strip()) or len(text) > _MAX_NAME_LENGTH:
        raise InputError(f'"{printable(text, 40)}" is not the name of an application or a job')
    prefix, slash, rest = text.partition("/")
    kind = prefix.lower().partition(".")[0]
    has_kind = slash and kind in (*_APPLICATION_KINDS, *_DIAGNOSIS_KINDS, *_PROFILE_KINDS)
    return ResourceName(rest, kind) if has_kind else ResourceName(text)


async def find_diagnosis(session: Session, query: ResourceName | Labels, timeout_seconds: float = 0) -> DiagnosisMatch:
    """Finds the latest diagnosis by name or by Airflow's labels, and waits up to the timeout for it to be concluded."""
    deadline, interval = time.monotonic() + timeout_seconds, 0.5
    while True:
        is_last_try = time.monotonic() >= deadline
        try:
            match = await (_by_name(session, query) if isinstance(query, ResourceName) else _by_task(session, query))
            if match.is_concluded or is_last_try:
                return match
        except _NotFoundError:
            if is_last_try:
                raise
        await asyncio.sleep(min(interval, deadline - time.monotonic()))
        interval = min(interval * 1.5, _MAX_POLL_SECONDS)


async def find_jobs(session: Session, name: ResourceName, diagnoses: list[DiagnosisSummary]) -> list[tuple[str, str]]:
    """The (namespace, job) pairs that a name refers to. Raises InputError if there are none."""
    profiles = await session.list_all(names.SPARK_PROFILE, decoder_for(ProfileSummary))
    jobs = jobs_named(name, diagnoses, profiles)
    if not jobs and (application := await find_application(session, session.namespace, name.as_application)):
        jobs = [(application.namespace, application.job)]
    if not jobs:
        known = {diagnosis.spec.job for diagnosis in diagnoses} | {profile.spec.job for profile in profiles}
        hint = _suggestion(name, known) or " `kubectl get sparkprofiles` lists the jobs."
        raise InputError(f'there is no job or application "{name.text[:100]}" {session.scope}.{hint}')
    return jobs


async def find_application(session: Session, namespace: str | None, name: str | None) -> Application | None:
    """Reads an application. Returns None if it does not exist, or if the user may not read it."""
    return await read_application(session.client, namespace, name) if namespace and name else None


def jobs_named(
    name: ResourceName, diagnoses: Sequence[DiagnosisSummary], profiles: Sequence[ProfileSummary]
) -> list[tuple[str, str]]:
    """The (namespace, job) pairs under the first interpretation of the name that matches any."""

    def keys(objects: Iterable[DiagnosisSummary | ProfileSummary]) -> set[tuple[str, str]]:
        return {(item.metadata.namespace, item.spec.job) for item in objects}

    jobs = keys(diagnoses) | keys(profiles)
    interpretations = [
        *({key for key in jobs if key[1] == job} for job in name.as_jobs),
        keys(_diagnoses_named(name, diagnoses)),
        keys(profile for profile in profiles if profile.metadata.name == name.as_profile),
        {key for key in jobs if name.as_application and key[1] == job_name(name.as_application, {})},
        {key for key in jobs if name.as_application and key[1] == generated_job(name.as_application)},
    ]
    return sorted(next(filter(None, interpretations), set()))


def _diagnoses_named(name: ResourceName, diagnoses: Sequence[DiagnosisSummary]) -> list[DiagnosisSummary]:
    interpretations = [
        [diagnosis for diagnosis in diagnoses if diagnosis.spec.application == name.as_application],
        [diagnosis for diagnosis in diagnoses if diagnosis.metadata.name == name.as_diagnosis],
        *([diagnosis for diagnosis in diagnoses if diagnosis.spec.job == job] for job in name.as_jobs),
    ]
    return next(filter(None, interpretations), [])


async def _by_task(session: Session, labels: Labels) -> DiagnosisMatch:
    selector = ",".join(f"{key}={airflow.label_value(value)}" for key, value in labels.items())
    matches = await session.list_diagnoses(labelSelector=selector)
    if not (latest := _latest(matches)):
        raise _NotFoundError(
            f"no diagnosis {session.scope} has the labels {selector}. Airflow sets them from version 10.8.1 of its "
            "Kubernetes provider, unless reattach_on_restart is off"
        )
    for label, option in _TASK_OPTIONS.items():
        values = (match.metadata.labels[label] for match in matches if label in match.metadata.labels)
        _require_unique(label, option, values)
    return await _load(session, latest, matches)


async def _by_name(session: Session, name: ResourceName) -> DiagnosisMatch:
    candidates = await _select_by_name(session, name)
    application = await find_application(session, session.namespace, name.as_application)
    if not (application or _diagnoses_named(name, candidates)):
        candidates = await session.list_diagnoses()  # It may be a job's name, which no selector can match.
    matches = _diagnoses_named(name, candidates)
    if application:
        matches = [match for match in matches if match.spec.application == application.name]
    if not (latest := _latest(matches)):
        raise _NotFoundError(_why_undiagnosed(application) if application else _not_found(session, name, candidates))
    if not session.namespace:
        application = await find_application(session, latest.metadata.namespace, name.as_application)
    if not application:
        return await _load(session, latest, matches)
    current_name = diagnosis_name(application.name, application.uid, application.submission)
    if current := next((match for match in matches if match.metadata.name == current_name), None):
        return await _load(session, current, matches)
    caveat = f"This diagnosis is from an earlier attempt: {_why_undiagnosed(application)}."
    return await _load(session, latest, matches, caveat)


async def _select_by_name(session: Session, name: ResourceName) -> list[DiagnosisSummary]:
    """Lets the API server select by application or diagnosis name, which avoids listing every diagnosis."""
    selected = []
    if name.as_application:
        label = names.to_label_value(name.as_application)
        selected = await session.list_diagnoses(labelSelector=f"{APPLICATION_LABEL}={label}")
    if name.as_diagnosis and not _diagnoses_named(name, selected):
        selected = await session.list_diagnoses(fieldSelector=f"metadata.name={name.as_diagnosis}")
    return selected


def _latest(matches: Sequence[DiagnosisSummary]) -> DiagnosisSummary | None:
    _require_unique("namespace", "-n", (match.metadata.namespace for match in matches))
    return max(matches, key=lambda match: match.recency, default=None)


def _require_unique(field: str, option: str, values: Iterable[str]) -> None:
    """Refuses to choose among diagnoses that are not attempts at the same thing."""
    if len(distinct := sorted(set(values), key=lambda value: (len(value), value))) > 1:
        listed = printable(", ".join(distinct), 200)
        raise InputError(f"the matching diagnoses have more than one {field} ({listed}); choose with {option}")


async def _load(
    session: Session, chosen: DiagnosisSummary, matches: list[DiagnosisSummary], caveat: str = ""
) -> DiagnosisMatch:
    namespace, name = chosen.metadata.namespace, chosen.metadata.name
    if not (diagnosis := await store.load(session.client, SparkDiagnosis, namespace, name)):
        raise _NotFoundError(f"the diagnosis {namespace}/{name} has just been deleted")
    others = sorted((match for match in matches if match is not chosen), key=lambda match: match.recency, reverse=True)
    return DiagnosisMatch(diagnosis, [other.metadata.name for other in others], caveat)


def _why_undiagnosed(application: Application) -> str:
    if application.user_annotations.ignore:
        reason = f"it has the annotation {names.IGNORE}"
    elif application.suspension.held_until is not None:
        reason = "Elbowroom is holding it: " + " ".join(application.annotations.get(names.ADMISSION, "").split())
    elif application.suspension.is_suspended:
        reason = "it is suspended"
    elif not application.submission:
        failure = f": {application.failure[:300]}" if application.failure else ""
        reason = f"the Spark operator has not submitted it{failure}"
    elif application.state.is_final:
        reason = f"the diagnosis has expired, or the controller did not see it run; {_DOCTOR_HINT}"
    else:
        reason = f"the controller has not seen it yet, or does not watch its namespace; {_DOCTOR_HINT}"
    return f"{application.namespace}/{application.name} has no current diagnosis, because {reason}"


def _not_found(session: Session, name: ResourceName, diagnoses: list[DiagnosisSummary]) -> str:
    known = (text for diagnosis in diagnoses for text in (diagnosis.spec.application, diagnosis.spec.job))
    elsewhere = " Use -A to look in all namespaces." if session.namespace else ""
    hint = _suggestion(name, known) or f" Diagnoses expire, by default after 7 days.{elsewhere}"
    return f'there is no diagnosis of "{name.text[:100]}" {session.scope}.{hint}'


def _suggestion(name: ResourceName, known: Iterable[str]) -> str:
    similar = difflib.get_close_matches(name.text.lower(), set(known), n=3, cutoff=0.75)
    return f" Did you mean {' or '.join(similar)}?" if similar else ""
