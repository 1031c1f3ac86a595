"""Finds the SparkDiagnosis that the user means, with no more than the right to read diagnoses in its namespace."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.applications import airflow
from elbowroom.api.applications.application import Application
from elbowroom.api.core import Labels
from elbowroom.api.diagnosis import APPLICATION_LABEL, SparkDiagnosis, diagnosis_name
from elbowroom.api.summaries import DiagnosisSummary
from elbowroom.cli.cluster.session import Session
from elbowroom.cli.overview.wanted import Name, latest_of, named_by, suggestion
from elbowroom.errors import InputError
from elbowroom.kube import store
from elbowroom.kube.applications import read_application

_LONGEST_PAUSE_SECONDS = 5
_SEE_DOCTOR = "`kubectl elbowroom doctor` checks the controller"


class Found(Struct, frozen=True):
    diagnosis: SparkDiagnosis
    earlier: list[str] = []  # The names of the other diagnoses that matched, latest first.
    caveat: str = ""  # Why this is not of the application's present attempt.

    @property
    def is_concluded(self) -> bool:
        return self.diagnosis.status.phase.is_final and not self.caveat


class _AbsentError(InputError):
    pass


async def find_diagnosis(session: Session, wanted: Name | Labels, wait_seconds: float = 0) -> Found:
    """`wanted` may be Airflow's labels. Waits up to that long for the diagnosis to appear and be concluded."""
    if isinstance(wanted, Name):
        return await _patiently(lambda: _by_name(session, wanted), wait_seconds)
    return await _patiently(lambda: _by_task(session, wanted), wait_seconds)


async def find_application(session: Session, namespace: str | None, name: str | None) -> Application | None:
    """None also for a user who may not read applications."""
    return await read_application(session.cluster, namespace, name) if namespace and name else None


async def _patiently(find: Callable[[], Awaitable[Found]], seconds: float) -> Found:
    deadline, pause = time.monotonic() + seconds, 0.5
    while True:
        is_last = time.monotonic() >= deadline
        try:
            if (found := await find()).is_concluded or is_last:
                return found
        except _AbsentError:
            if is_last:
                raise
        await asyncio.sleep(min(pause, deadline - time.monotonic()))
        pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)


async def _by_task(session: Session, labels: Labels) -> Found:
    selector = ",".join(f"{key}={airflow.label_value(value)}" for key, value in labels.items())
    briefs = await session.briefs(labelSelector=selector)
    if not (latest := latest_of(briefs, of_one_task=True)):
        raise _AbsentError(
            f"no diagnosis {session.where} has the labels {selector}. Airflow sets them from version 10.8.1 of its "
            "Kubernetes provider, unless reattach_on_restart is off"
        )
    return await _load(session, latest, briefs)


async def _by_name(session: Session, name: Name) -> Found:
    searched = await _likely(session, name)
    application = await find_application(session, session.namespace, name.of_application)
    if not (application or named_by(name, searched)):  # A job has no label, so only now is everything read.
        searched = await session.briefs()
    briefs = named_by(name, searched)
    if application:
        briefs = [one for one in briefs if one.spec.application == application.name]
    if not (latest := latest_of(briefs)):
        raise _AbsentError(_why_none(application) if application else _no_such(session, name, searched))
    if not session.namespace:
        application = await find_application(session, latest.metadata.namespace, name.of_application)
    if not application:
        return await _load(session, latest, briefs)
    present = diagnosis_name(application.name, application.uid, application.submission)
    if current := next((one for one in briefs if one.metadata.name == present), None):
        return await _load(session, current, briefs)
    return await _load(session, latest, briefs, f"This is of an earlier attempt: {_why_none(application)}.")


async def _likely(session: Session, name: Name) -> list[DiagnosisSummary]:
    found = []
    if name.of_application:
        found = await session.briefs(labelSelector=f"{APPLICATION_LABEL}={names.to_label_value(name.of_application)}")
    if name.of_diagnosis and not named_by(name, found):
        found = await session.briefs(fieldSelector=f"metadata.name={name.of_diagnosis}")
    return found


async def _load(
    session: Session, chosen: DiagnosisSummary, matching: list[DiagnosisSummary], caveat: str = ""
) -> Found:
    namespace, name = chosen.metadata.namespace, chosen.metadata.name
    if not (diagnosis := await store.load(session.cluster, SparkDiagnosis, namespace, name)):
        raise _AbsentError(f"the diagnosis {namespace}/{name} has just been deleted")
    others = sorted((one for one in matching if one is not chosen), key=lambda one: one.recency, reverse=True)
    return Found(diagnosis, [one.metadata.name for one in others], caveat)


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


def _no_such(session: Session, name: Name, searched: list[DiagnosisSummary]) -> str:
    known = (text for one in searched for text in (one.spec.application, one.spec.job))
    hint = suggestion(name, known) or " Diagnoses expire, by default after 7 days." + (
        " -A looks in every namespace." * bool(session.namespace)
    )
    return f'there is no diagnosis of "{name.text[:100]}" {session.where}.{hint}'
