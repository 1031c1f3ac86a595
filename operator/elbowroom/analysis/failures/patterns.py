"""The kinds of failure, and the patterns that recognise them in the errors of Spark and its cluster managers."""

import re
from enum import Enum, auto
from functools import lru_cache

from msgspec import Struct


class FailureKind(Enum):
    HEAP = auto()
    OOM_KILL = auto()
    DIRECT_MEMORY = auto()
    GPU_MEMORY = auto()
    PYTHON_MEMORY = auto()
    PYTHON_CRASH = auto()
    RESULT_SIZE = auto()
    RESULT_LOST = auto()
    BROADCAST = auto()
    DISK_FULL = auto()
    STORAGE_LIMIT = auto()
    NODE_PRESSURE = auto()
    PREEMPTED = auto()
    EVICTED = auto()
    SPOT = auto()
    CONSOLIDATED = auto()
    NODE_LOST = auto()
    DELETED = auto()
    SILENT = auto()
    KILLED = auto()
    CRASHED = auto()
    FETCH = auto()
    UNSCHEDULABLE = auto()
    NO_EXECUTORS = auto()
    IMAGE = auto()
    CANNOT_START = auto()
    REFUSED = auto()
    FORBIDDEN = auto()
    QUOTA = auto()
    DEADLINE = auto()
    BROADCAST_TIMEOUT = auto()
    KRYO_BUFFER = auto()
    SHUT_DOWN = auto()
    REJECTED = auto()
    EXCEPTION = auto()
    RETRIED = auto()
    UNKNOWN = auto()


# These say that an executor is gone, but not why. Any other evidence is better.
UNEXPLAINED_KINDS = frozenset({FailureKind.DELETED, FailureKind.SILENT, FailureKind.KILLED, FailureKind.CRASHED})


class FailureCause(Struct, frozen=True):
    kind: FailureKind
    evidence: str = ""  # Untrusted text: show it only through `redact_text`.
    place: str = ""  # The call site in the job's own code.


_Patterns = list[tuple[FailureKind, re.Pattern[str]]]


def _compile(*rows: tuple[FailureKind, str]) -> _Patterns:
    """Compiles patterns, of which the first to match wins. Its group, or else its whole match, is the evidence."""
    return [(kind, re.compile(pattern)) for kind, pattern in rows]


_ERROR_PATTERNS = _compile(
    (FailureKind.DISK_FULL, r"No space left on device|Disk quota exceeded|not enough space on the disk"),
    (FailureKind.DISK_FULL, r"Could not find any valid local directory|Failed to create local dir"),
    (FailureKind.RESULT_SIZE, r"Total size of serialized results of .{1,60} is bigger than \S+ \(.{1,20}?\)"),
    (
        FailureKind.BROADCAST,
        r"Not enough memory to build and broadcast|Cannot broadcast the table (?:that is larger|over)",
    ),
    (FailureKind.GPU_MEMORY, r"GPU OutOfMemory|CUDA out of memory"),
    (
        FailureKind.DIRECT_MEMORY,
        r"OutOfDirectMemoryError|OutOfMemoryError: (?:Direct buffer|Cannot reserve|Metaspace)[ \w]*",
    ),
    (FailureKind.DIRECT_MEMORY, r"OutOfMemoryError: [Uu]nable to create (?:new )?native thread"),
    (
        FailureKind.HEAP,
        r"OutOfMemoryError: (?:Java heap space|GC overhead limit exceeded|Requested array size \w+ VM limit)",
    ),
    (FailureKind.HEAP, r"Unable to acquire \d+ bytes of memory|\b(?:Spark)?OutOfMemoryError"),
    (FailureKind.PYTHON_MEMORY, r"\b_?(?:Array|Arrow)?MemoryError\b"),
    (FailureKind.FORBIDDEN, r'User "system:serviceaccount:[^"]{1,200}" cannot \w+ resource "\w+"'),
    (FailureKind.BROADCAST_TIMEOUT, r"Could not execute broadcast in \d+ secs"),
    (FailureKind.KRYO_BUFFER, r"Kryo serialization failed: Buffer overflow"),
    (FailureKind.PYTHON_CRASH, r"Python worker exited unexpectedly"),
)
_POD_MESSAGE = r"following message: (.{0,300}?)(?: The API gave|$)"
_REMOVAL_PATTERNS = _compile(
    (FailureKind.STORAGE_LIMIT, r"Usage of EmptyDir volume \S+ exceeds the limit \S+"),
    (
        FailureKind.STORAGE_LIMIT,
        r"(?:Pod ephemeral|Container \S+ exceeded its) local (?:ephemeral )?storage [^.]{0,80}",
    ),
    (
        FailureKind.DISK_FULL,
        r"The node was low on resource: (?:ephemeral-storage|inodes)|node had condition: \[DiskPressure]",
    ),
    (FailureKind.DISK_FULL, r"No space left on device|local-dirs (?:are bad|usable space is below)|exit code 53\b"),
    (FailureKind.DISK_FULL, r"exited with code 53\b|Failed to create local directory"),
    (FailureKind.NODE_PRESSURE, r"The node was low on resource: \w+|node had condition: \[\w+]"),
    (FailureKind.SPOT, r"(?i)spot[ _-]?(?:instance|interruption|termination|kill|preemption)[ \w]{0,30}"),
    (
        FailureKind.NODE_LOST,
        r"(?:imminent node shutdown|node is shutting down|Node \S+ which was running pod \S+ is \w+)",
    ),
    (FailureKind.PREEMPTED, r"was preempted|preempted by scheduler|Preempted in order to admit critical pod"),
    (FailureKind.EVICTED, rf"brief reason: Evicted.{{0,30}}{_POD_MESSAGE}"),
    (
        FailureKind.OOM_KILL,
        r"OOMKilled|killed by YARN for exceeding (?:\w+ )?memory limits(?:\. .{1,50}? memory used)?",
    ),
    (FailureKind.OOM_KILL, r"running beyond \w+ memory limits|Exit status: 137\b"),
    (FailureKind.HEAP, r"(?:exit code|exited with code|[Ee]xit status):? 52\b|OutOfMemoryError|^OutOfMemory$"),
    (FailureKind.NODE_LOST, r"(?i)released on a \*lost\* node|(?:worker|slave|agent) lost|worker shutting down"),
    (FailureKind.SILENT, r"heartbeat timed out after \d+ ms|Unable to send heartbeats|(?:exit|with) code 56\b"),
    (FailureKind.DELETED, r"deleted by a user or the framework|was not found in the cluster|[Dd]ecommission(?:ed)?"),
    (FailureKind.KILLED, r"(?:exit code|exited with code|[Ee]xit status):? 1(?:37|43)\b"),
    (FailureKind.CRASHED, r"(?:exit code|exited with code|[Ee]xit status):? -?\d+|Remote RPC client disassociated"),
)
_INTENDED_REMOVAL = re.compile(
    r"killed by driver|(?:spark|cluster) scale ?down|explicit termination request|after Application shutdown"
    r"|exit code 0\b|exited with code 0\b|auto-?scal|Executor is excluded|idle",
    re.IGNORECASE,
)
_NAMES = re.compile(r"(?:container name|container image|on host): \S+")  # These may contain any word.
_QUOTA = re.compile(r"(?:exceeded|failed) quota: .{1,200}?(?=\. Received status|$)", re.MULTILINE)
_FETCH = re.compile(r"FetchFailed|Missing an output location for shuffle")
_LOSS_SYMPTOM = re.compile(
    r"ExecutorLostFailure|Max number of executor failures|TaskResultLost|Master removed our application"
    r"|Checkpoint block \S+ not found|indeterminate output was failed"
)
_SHUT_DOWN = re.compile(
    r"SparkContext (?:was|has been) shut ?down|stopped SparkContext|Py4JNetworkError"
    r"|Py4JError: An error occurred while calling"
)


@lru_cache(maxsize=256)  # Thousands of tasks fail with the same text.
def match_error(text: str) -> FailureCause | None:
    """Returns the resource or limit that an exception's text blames, if any."""
    return _first_match(_ERROR_PATTERNS, text)


def match_removal_reason(reason: str) -> FailureCause | None:
    """Returns why an executor was removed, or None if Spark released it on purpose."""
    reason = _NAMES.sub("", reason)
    cause = _first_match(_REMOVAL_PATTERNS, reason) or FailureCause(FailureKind.CRASHED, reason)
    is_explained = cause.kind not in (FailureKind.DELETED, FailureKind.KILLED, FailureKind.CRASHED)
    if not is_explained and _INTENDED_REMOVAL.search(reason.partition("The API gave")[0]):
        return None
    return FailureCause(FailureKind.DELETED) if cause.kind is FailureKind.DELETED else cause


def match_quota_error(log: str) -> FailureCause | None:
    match = _QUOTA.search(log)
    return FailureCause(FailureKind.QUOTA, match[0]) if match else None


def is_fetch_failure(text: str) -> bool:
    return bool(_FETCH.search(text))


def is_loss_symptom(text: str) -> bool:
    """Whether an error is one that follows from losing an executor."""
    return bool(_LOSS_SYMPTOM.search(text)) or is_fetch_failure(text)


def is_shutdown_error(text: str) -> bool:
    """Whether an error says only that Spark stopped, and not why."""
    return bool(_SHUT_DOWN.search(text))


def _first_match(patterns: _Patterns, text: str) -> FailureCause | None:
    for kind, pattern in patterns:
        if match := pattern.search(text):
            return FailureCause(kind, match[match.lastindex or 0].rstrip(". "))
    return None
