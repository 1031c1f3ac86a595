"""A Spark application, whichever operator runs it. An adapter such as `kubeflow.py` makes these."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from typing import TypeVar

from msgspec import Struct, field

from elbowroom.api import names
from elbowroom.api.conf.parameters import ManifestConf
from elbowroom.api.conf.properties import ExecutorSizing, Resilience
from elbowroom.api.core import Labels, SchedulingConstraints
from elbowroom.api.tuning import TuningGoal, parse_goal
from elbowroom.errors import InputError
from elbowroom.text import printable
from elbowroom.units import parse_duration, parse_size

T = TypeVar("T")

_STARTUP_TIMEOUT_SECONDS = 300
_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
_USER_ANNOTATIONS = (
    *(names.JOB, names.INPUT_SIZE, names.DEADLINE, names.IGNORE),
    *(names.TUNE, names.GOAL, names.SAFE_TO_RERUN),
)


class ApplicationState(StrEnum):
    WAITING = "Waiting"  # For its first attempt or another.
    STARTING = "Starting"
    RUNNING = "Running"
    SUCCEEDING = "Succeeding"
    FAILING = "Failing"
    COMPLETED = "Completed"
    FAILED = "Failed"

    @property
    def is_final(self) -> bool:
        return self in (ApplicationState.COMPLETED, ApplicationState.FAILED)

    @property
    def is_safe_to_annotate(self) -> bool:
        """In other states, a write makes the Spark operator's own conflict, and it may submit the job twice."""
        return self is ApplicationState.RUNNING or self.is_final


class UserAnnotations(Struct, frozen=True, kw_only=True):
    """What the user's annotations say."""

    input_size: float | None = None
    deadline_seconds: float | None = None
    ignore: bool = False
    tune: bool = False
    goal: TuningGoal | None = None
    is_safe_to_rerun: bool = False
    warnings: dict[str, str] = {}  # By annotation.


class Suspension(Struct, frozen=True, kw_only=True):
    is_suspended: bool = False
    held_until: float | None = None  # Only while the suspension is ours to lift.
    hold_blocker: str = ""  # Why we could not hold this application.


class Application(Struct, frozen=True, kw_only=True):
    kind: names.ResourceKind
    namespace: str
    name: str
    uid: str
    resource_version: str
    labels: Labels
    annotations: dict[str, str]  # Only Elbowroom's. Anyone who may edit the application may have written them.
    job: str
    user_annotations: UserAnnotations
    sizing: ExecutorSizing | str  # Or why it cannot be read.
    constraints: SchedulingConstraints  # Of its executors.
    event_log_directory: str | None
    ui_port: int | None
    resilience: Resilience
    scheduler: str  # Of its executors. Empty for the default.
    suspension: Suspension
    state: ApplicationState
    submission: str  # With the uid, identifies an attempt. Empty before the first.
    spark_id: str
    driver_pod: str
    created: float | None  # None until it has been admitted.
    submitted: float | None  # This attempt.
    ended: float | None
    is_resuming: bool  # It was suspended or is to run again, and waits only for the Spark operator.
    has_executors: bool
    airflow_labels: Labels = {}  # Which Airflow task this is a run of, if any.
    is_submission_failed: bool = False  # Its operator could not submit this attempt, and may try again.
    diagnostic_settings: dict[
        str, str
    ] = {}  # Those of memory, to advise on a failure, and secret ones, to mask in errors.
    is_first_attempt: bool = True
    failure: str = ""  # What its operator says went wrong in this attempt. It may repeat secrets.
    manifest_conf: ManifestConf = field(default_factory=ManifestConf)
    is_gitops_managed: bool = False  # A tool keeps it as a repository says.

    def is_starting_up(self, now: float) -> bool:
        """Whether its executors are about to add to the nodes' load."""
        is_recent = now - (self.submitted or self.created or now) < _STARTUP_TIMEOUT_SECONDS
        is_starting = is_recent and self.state in (
            ApplicationState.WAITING,
            ApplicationState.STARTING,
            ApplicationState.RUNNING,
        )
        return not self.suspension.is_suspended and (self.is_resuming or (is_starting and not self.has_executors))


def parse_user_annotations(annotations: Mapping[str, str], labels: Mapping[str, str]) -> UserAnnotations:
    """Those about tuning may be labels too, which a ScheduledSparkApplication hands on to its runs."""
    stated = {name: labels[name] for name in (names.TUNE, names.GOAL, names.SAFE_TO_RERUN) if name in labels}
    stated |= annotations
    mistakes = {name: warning for name in annotations if (warning := _spelling_warning(name))}

    def read(name: str, parse: Callable[[str], T]) -> T | None:
        try:
            return parse(stated[name]) if stated.get(name, "").strip() else None
        except InputError as error:
            mistakes[name] = f"{name}: {error}"
            return None

    return UserAnnotations(
        input_size=read(names.INPUT_SIZE, parse_size),
        deadline_seconds=read(names.DEADLINE, parse_duration),
        ignore=stated.get(names.IGNORE) == "" or bool(read(names.IGNORE, _parse_boolean)),
        tune=bool(read(names.TUNE, _parse_boolean)),
        goal=read(names.GOAL, parse_goal),
        is_safe_to_rerun=bool(read(names.SAFE_TO_RERUN, _parse_boolean)),
        warnings=mistakes,
    )


def _spelling_warning(name: str) -> str | None:
    """Returns a warning for an annotation whose name is nearly one of ours."""
    if name in _USER_ANNOTATIONS or name in (names.TUNED, names.TUNING) or not name.lower().startswith("elbow"):
        return None
    keys = {known.rpartition("/")[2]: known for known in _USER_ANNOTATIONS}
    close = difflib.get_close_matches(name.rpartition("/")[2].lower(), keys, n=1, cutoff=0.75)
    return f"{printable(name, 80)} is not an annotation of Elbowroom; did you mean {keys[close[0]]}?" if close else None


def _parse_boolean(text: str) -> bool:
    if (word := text.strip().lower()) not in (*_YES, *_NO):
        raise InputError(f'"{printable(text, 40)}" is neither true nor false')
    return word in _YES


_GITOPS_DOMAINS = ("argocd.argoproj.io", "toolkit.fluxcd.io")
_GITOPS_MANAGERS = ("argocd-controller", "argocd-application-controller", "kustomize-controller", "helm-controller")


def is_gitops_key(key: str) -> bool:
    """Of a label or an annotation."""
    return key.partition("/")[0].endswith(_GITOPS_DOMAINS)


def is_gitops_managed(keys: Iterable[str], managers: Iterable[str]) -> bool:
    return any(map(is_gitops_key, keys)) or any(manager in _GITOPS_MANAGERS for manager in managers)
