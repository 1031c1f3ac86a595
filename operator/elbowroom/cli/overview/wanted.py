"""Which diagnosis the user means, by a name or by an Airflow task."""

import difflib
import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from elbowroom.api.applications import airflow
from elbowroom.api.applications.identity import job_name
from elbowroom.api.summaries import DiagnosisSummary
from elbowroom.errors import InputError
from elbowroom.text import printable

_APPLICATION = ("sparkapplication", "sparkapplications", "sparkapp")
_DIAGNOSIS = ("sparkdiagnosis", "sparkdiagnoses")
_PROFILE = ("sparkprofile", "sparkprofiles")
_LONGEST = 600
_OPTIONS = {airflow.DAG: "--dag-id", airflow.TASK: "--task-id", airflow.MAP_INDEX: "--map-index"}


class Name(Struct, frozen=True):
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


def parse_name(text: str) -> Name:
    if not (text := text.strip()) or len(text) > _LONGEST:
        raise InputError(f'"{printable(text, 40)}" is not the name of an application or a job')
    prefix, slash, rest = text.partition("/")
    kind = prefix.lower().partition(".")[0]
    return Name(rest, kind) if slash and kind in (*_APPLICATION, *_DIAGNOSIS, *_PROFILE) else Name(text)


def named_by(name: Name, briefs: Sequence[DiagnosisSummary]) -> list[DiagnosisSummary]:
    return (
        [one for one in briefs if one.spec.application == name.of_application]
        or [one for one in briefs if one.metadata.name == name.of_diagnosis]
        or of_job(name.of_jobs, briefs)
    )


def of_job(spellings: Sequence[str], briefs: Sequence[DiagnosisSummary]) -> list[DiagnosisSummary]:
    return next(filter(None, ([one for one in briefs if one.spec.job == job] for job in spellings)), [])


def latest_of(briefs: Sequence[DiagnosisSummary], *, of_one_task: bool = False) -> DiagnosisSummary | None:
    """Refuses to choose between what are not attempts at the same thing."""
    _require_one("namespace", "-n", (one.metadata.namespace for one in briefs))
    for label, option in _OPTIONS.items() if of_one_task else ():
        _require_one(label, option, (one.metadata.labels[label] for one in briefs if label in one.metadata.labels))
    return max(briefs, key=lambda one: one.recency, default=None)


def suggestion(name: Name, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name.text.lower(), set(known), n=3, cutoff=0.75)
    return f" Did you mean {' or '.join(close)}?" if close else ""


def _require_one(what: str, option: str, values: Iterable[str]) -> None:
    if len(distinct := sorted(set(values), key=lambda value: (len(value), value))) > 1:
        listed = printable(", ".join(distinct), 200)
        raise InputError(f"that matches diagnoses with more than one {what} ({listed}); choose with {option}")
