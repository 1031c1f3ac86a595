"""A Spark application, whichever operator runs it. An adapter such as `kubeflow.py` makes these."""

import difflib
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import TypeVar

from msgspec import Struct, field

from elbowroom.api import names
from elbowroom.api.conf.asked import Asked
from elbowroom.api.conf.resilience import Resilience
from elbowroom.api.conf.secrets import secrets_of
from elbowroom.api.conf.settings import Sizing
from elbowroom.api.objects import Constraints, Labels
from elbowroom.errors import InputError
from elbowroom.spark.convert import gist
from elbowroom.spark.quoting import quoted
from elbowroom.text import printable
from elbowroom.tuning.job.aim import Goal, parse_goal
from elbowroom.units import parse_duration, parse_size

T = TypeVar("T")

_LONGEST_START_SECONDS = 300
_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
_USER_ANNOTATIONS = (
    *(names.JOB, names.INPUT_SIZE, names.DEADLINE, names.IGNORE),
    *(names.TUNE, names.GOAL, names.SAFE_TO_RERUN),
)


class State(StrEnum):
    WAITING = "Waiting"  # For its first attempt or another.
    STARTING = "Starting"
    RUNNING = "Running"
    SUCCEEDING = "Succeeding"
    FAILING = "Failing"
    COMPLETED = "Completed"
    FAILED = "Failed"

    @property
    def is_final(self) -> bool:
        return self in (State.COMPLETED, State.FAILED)

    @property
    def takes_annotations(self) -> bool:
        """In other states, a write makes the Spark operator's own conflict, and it may submit the job twice."""
        return self is State.RUNNING or self.is_final


class Wishes(Struct, frozen=True, kw_only=True):
    """What the user's annotations say."""

    input_size: float | None = None
    deadline_seconds: float | None = None
    ignore: bool = False
    tune: bool = False
    goal: Goal | None = None
    is_safe_to_rerun: bool = False
    mistakes: dict[str, str] = {}  # By annotation.


class Suspension(Struct, frozen=True, kw_only=True):
    is_suspended: bool = False
    held_until: float | None = None  # Only while the suspension is ours to lift.
    obstacle: str = ""  # Why we could not hold this application.


class Application(Struct, frozen=True, kw_only=True):
    kind: names.Kind
    namespace: str
    name: str
    uid: str
    resource_version: str
    labels: Labels
    annotations: dict[str, str]  # Only Elbowroom's. Anyone who may edit the application may have written them.
    job: str
    wishes: Wishes
    sizing: Sizing | str  # Or why it cannot be read.
    constraints: Constraints  # Of its executors.
    event_log_directory: str | None
    ui_port: int | None
    resilience: Resilience
    scheduler: str  # Of its executors. Empty for the default.
    suspension: Suspension
    state: State
    submission: str  # With the uid, identifies an attempt. Empty before the first.
    spark_id: str
    driver_pod: str
    created: float | None  # None until it has been admitted.
    submitted: float | None  # This attempt.
    ended: float | None
    is_resuming: bool  # It was suspended or is to run again, and waits only for the Spark operator.
    has_executors: bool
    airflow_labels: Labels = {}  # Which Airflow task this is a run of, if any.
    is_rejected: bool = False  # Its operator could not submit this attempt, and may try again.
    kept_settings: dict[str, str] = {}  # Those of memory, to advise on a failure, and secret ones, to mask in errors.
    is_first_attempt: bool = True
    failure: str = ""  # What its operator says went wrong in this attempt. It may repeat secrets.
    asked: Asked = field(default_factory=Asked)
    is_git_ops: bool = False  # A tool keeps it as a repository says.

    @property
    def quoted_failure(self) -> str:
        """The operator's error, as it may be shown."""
        return quoted(gist(self.failure), secrets_of(self.kept_settings))

    def is_arriving(self, now: float) -> bool:
        """Whether its executors are about to add to the nodes' load."""
        is_recent = now - (self.submitted or self.created or now) < _LONGEST_START_SECONDS
        is_starting = is_recent and self.state in (State.WAITING, State.STARTING, State.RUNNING)
        return not self.suspension.is_suspended and (self.is_resuming or (is_starting and not self.has_executors))


def wishes_of(annotations: Mapping[str, str], labels: Mapping[str, str]) -> Wishes:
    """Those about tuning may be labels too, which a ScheduledSparkApplication hands on to its runs."""
    stated = {name: labels[name] for name in (names.TUNE, names.GOAL, names.SAFE_TO_RERUN) if name in labels}
    stated |= annotations
    mistakes = {name: warning for name in annotations if (warning := _misspelling(name))}

    def read(name: str, parse: Callable[[str], T]) -> T | None:
        try:
            return parse(stated[name]) if stated.get(name, "").strip() else None
        except InputError as error:
            mistakes[name] = f"{name}: {error}"
            return None

    return Wishes(
        input_size=read(names.INPUT_SIZE, parse_size),
        deadline_seconds=read(names.DEADLINE, parse_duration),
        ignore=stated.get(names.IGNORE) == "" or bool(read(names.IGNORE, _parse_switch)),
        tune=bool(read(names.TUNE, _parse_switch)),
        goal=read(names.GOAL, parse_goal),
        is_safe_to_rerun=bool(read(names.SAFE_TO_RERUN, _parse_switch)),
        mistakes=mistakes,
    )


def _misspelling(name: str) -> str | None:
    """Returns a warning for an annotation whose name is nearly one of ours."""
    if name in _USER_ANNOTATIONS or name in (names.TUNED, names.TUNING) or not name.lower().startswith("elbow"):
        return None
    keys = {known.rpartition("/")[2]: known for known in _USER_ANNOTATIONS}
    close = difflib.get_close_matches(name.rpartition("/")[2].lower(), keys, n=1, cutoff=0.75)
    return f"{printable(name, 80)} is not an annotation of Elbowroom; did you mean {keys[close[0]]}?" if close else None


def _parse_switch(text: str) -> bool:
    if (word := text.strip().lower()) not in (*_YES, *_NO):
        raise InputError(f'"{printable(text, 40)}" is neither true nor false')
    return word in _YES
