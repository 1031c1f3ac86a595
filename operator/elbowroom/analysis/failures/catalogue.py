"""Reads the catalogue of failures, and looks up the errors of Spark and its cluster managers in it."""

import re
from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import cache, lru_cache
from importlib.resources import files

import msgspec
from msgspec import Struct

from elbowroom.analysis.failures.driver_log import exception_around
from elbowroom.analysis.finding import Owner, Reason


class CatalogueEntry(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """One kind of failure.

    `incident.to_finding` fills in the braces in its text. `job` is the job's `ManifestFields`, and `pod` the
    `RoleFields` of the pod that failed. A pattern's group is quoted as evidence, or else the exception that it is in.
    """

    reason: Reason
    owner: Owner = Owner.AUTHOR
    cause: str  # It follows a subject such as "The driver" or "Executors 3 and 4".
    fix: str
    driver_fix: str = ""

    errors: list[str] = []  # Patterns for an exception, or for a line of the driver's log.
    frames: list[str] = []  # Methods in the trace of the driver's exception.
    removals: list[str] = []  # Patterns for why an executor was removed, or a pod was disrupted.
    statuses: list[str] = []  # Reasons in a pod's status.
    exit_codes: list[int] = []
    examples: list[str] = []  # Test inputs for `errors`, or for `removals` if there are none.

    is_symptom: bool = False  # It says that a pod is gone, but not why.
    is_shared: bool = False  # Other executors are likely to suffer it too.
    is_drivers: bool = False  # It is the driver's, even if it is reported with a task.
    refuses_pods: bool = False  # A driver logs it and keeps waiting for executors.
    fits_submission: bool = False  # The fix also holds for spark-submit, which runs in the Spark operator's pod.


class FailureKind(StrEnum):
    """The entries that are also recognised by rules in code, or that code acts on."""

    HEAP = "heap"
    OOM_KILL = "oom-kill"
    DIRECT_MEMORY = "direct-memory"
    PYTHON_MEMORY = "python-memory"
    PYTHON_CRASH = "python-crash"
    RESULT_LOST = "result-lost"
    BROADCAST = "broadcast"
    BROADCAST_LIMIT = "broadcast-limit"
    EVICTED = "evicted"
    SPOT = "spot"
    CONSOLIDATED = "consolidated"
    NODE_LOST = "node-lost"
    DELETED = "deleted"
    KILLED = "killed"
    CRASHED = "crashed"
    FETCH = "fetch"
    UNSCHEDULABLE = "unschedulable"
    NO_EXECUTORS = "no-executors"
    CANNOT_START = "cannot-start"
    QUOTA = "quota"
    END_MISSED = "end-missed"
    SHUT_DOWN = "shut-down"
    REJECTED = "rejected"
    EXCEPTION = "exception"
    RETRIED = "retried"
    UNKNOWN = "unknown"


class FailureCause(Struct, frozen=True):
    kind: str  # The name of its entry.
    evidence: str = ""  # Untrusted text: show it only through `redact_text`.
    place: str = ""  # The call site in the job's own code.

    @property
    def entry(self) -> CatalogueEntry:
        return catalogue()[self.kind]


_INTENDED_REMOVAL = re.compile(
    r"killed by driver|(?:spark|cluster) scale ?down|explicit termination request|after Application shutdown"
    r"|exit code 0\b|exited with code 0\b|auto-?scal|Executor is excluded|idle",
    re.IGNORECASE,
)
# Spark's errors quote the query and the value at fault, which may contain any word.
_QUOTED_DATA = re.compile(r"(?<=The value ')[^']{1,500}(?=')|== SQL.*?(?= Caused by: |$)", re.MULTILINE)
_MAX_MATCHED_LENGTH = 64 * 1024
_NAMES = re.compile(r"(?:container name|container image|on host): \S+")  # These may contain any word.
_LOSS_SYMPTOM = re.compile(
    r"ExecutorLostFailure|Max number of executor failures|TaskResultLost|Master removed our application"
    r"|Checkpoint block \S+ not found|indeterminate output was failed"
)
_SHUT_DOWN = re.compile(
    r"SparkContext (?:was|has been) shut ?down|stopped SparkContext|Spark context stopped while waiting"
    r"|Py4JNetworkError|Py4JError: An error occurred while calling"
)


@cache
def catalogue() -> dict[str, CatalogueEntry]:
    return msgspec.yaml.decode((files(__package__) / "catalogue.yaml").read_bytes(), type=dict[str, CatalogueEntry])


@lru_cache(maxsize=256)  # Thousands of tasks fail with the same text.
def match_error(text: str) -> FailureCause | None:
    return _first_match(_QUOTED_DATA.sub("***", text), lambda entry: entry.errors) if text else None


def match_shortage(text: str) -> FailureCause | None:
    """Returns the memory or disk that an exception's text says ran out, if any."""
    cause = match_error(text)
    return cause if cause and cause.entry.reason in (Reason.OUT_OF_MEMORY, Reason.DISK_FULL) else None


def match_refusal(log: str) -> FailureCause | None:
    """Returns why the API server refused a driver's executors."""
    return _first_match(log, lambda entry: entry.errors if entry.refuses_pods else ()) if log else None


def match_removal_reason(reason: str) -> FailureCause | None:
    """Returns why an executor was removed, or None if Spark released it on purpose."""
    reason = _NAMES.sub("", reason)
    cause = _first_match(reason, lambda entry: entry.removals) or FailureCause(FailureKind.CRASHED, reason)
    may_be_intended = cause.kind in (FailureKind.DELETED, FailureKind.KILLED, FailureKind.CRASHED)
    return None if may_be_intended and _INTENDED_REMOVAL.search(reason.partition("The API gave")[0]) else cause


def kind_of_trace(trace: str) -> str | None:
    return next(
        (kind for kind, entry in catalogue().items() if any(f".{name}(" in trace for name in entry.frames)), None
    )


def kind_of_status(reason: str) -> str | None:
    return next((kind for kind, entry in catalogue().items() if reason in entry.statuses), None)


def kind_of_exit(code: int) -> str:
    return next((kind for kind, entry in catalogue().items() if code in entry.exit_codes), FailureKind.CRASHED)


def is_fetch_failure(text: str) -> bool:
    return any(re.search(pattern, text) for pattern in catalogue()[FailureKind.FETCH].errors)


def is_loss_symptom(text: str) -> bool:
    """Whether an error is one that follows from losing an executor."""
    return bool(_LOSS_SYMPTOM.search(text)) or is_fetch_failure(text)


def is_shutdown_error(text: str) -> bool:
    """Whether an error says only that Spark stopped, and not why."""
    return bool(_SHUT_DOWN.search(text))


def _first_match(text: str, patterns_of: Callable[[CatalogueEntry], Sequence[str]]) -> FailureCause | None:
    text = text[-_MAX_MATCHED_LENGTH:]
    for kind, entry in catalogue().items():
        for pattern in patterns_of(entry):
            if match := re.search(pattern, text, re.MULTILINE):
                evidence = match[match.lastindex] if match.lastindex else exception_around(text, *match.span())
                return FailureCause(kind, evidence.rstrip(". "))
    return None
