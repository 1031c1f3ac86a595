"""Reads the words in which Spark and its cluster managers say what went wrong."""

import re
from functools import lru_cache

from elbowroom.analysis.failures.mishaps import Kind, Mishap

Signs = list[tuple[Kind, re.Pattern[str]]]


def _signs(*rows: tuple[Kind, str]) -> Signs:
    """The first that matches wins. Its group, or else its match, is the evidence."""
    return [(kind, re.compile(pattern)) for kind, pattern in rows]


_IN_ERRORS = _signs(
    (Kind.DISK_FULL, r"No space left on device|Disk quota exceeded|not enough space on the disk"),
    (Kind.DISK_FULL, r"Could not find any valid local directory|Failed to create local dir"),
    (Kind.RESULT_SIZE, r"Total size of serialized results of .{1,60} is bigger than \S+ \(.{1,20}?\)"),
    (Kind.BROADCAST, r"Not enough memory to build and broadcast|Cannot broadcast the table (?:that is larger|over)"),
    (Kind.GPU_MEMORY, r"GPU OutOfMemory|CUDA out of memory"),
    (Kind.DIRECT_MEMORY, r"OutOfDirectMemoryError|OutOfMemoryError: (?:Direct buffer|Cannot reserve|Metaspace)[ \w]*"),
    (Kind.DIRECT_MEMORY, r"OutOfMemoryError: [Uu]nable to create (?:new )?native thread"),
    (Kind.HEAP, r"OutOfMemoryError: (?:Java heap space|GC overhead limit exceeded|Requested array size \w+ VM limit)"),
    (Kind.HEAP, r"Unable to acquire \d+ bytes of memory|\b(?:Spark)?OutOfMemoryError"),
    (Kind.PYTHON_MEMORY, r"\b_?(?:Array|Arrow)?MemoryError\b"),
    (Kind.FORBIDDEN, r'User "system:serviceaccount:[^"]{1,200}" cannot \w+ resource "\w+"'),
    (Kind.BROADCAST_TIMEOUT, r"Could not execute broadcast in \d+ secs"),
    (Kind.KRYO_BUFFER, r"Kryo serialization failed: Buffer overflow"),
    (Kind.PYTHON_CRASH, r"Python worker exited unexpectedly"),
)
_POD_MESSAGE = r"following message: (.{0,300}?)(?: The API gave|$)"
_IN_LOSSES = _signs(
    (Kind.STORAGE_LIMIT, r"Usage of EmptyDir volume \S+ exceeds the limit \S+"),
    (Kind.STORAGE_LIMIT, r"(?:Pod ephemeral|Container \S+ exceeded its) local (?:ephemeral )?storage [^.]{0,80}"),
    (Kind.DISK_FULL, r"The node was low on resource: (?:ephemeral-storage|inodes)|node had condition: \[DiskPressure]"),
    (Kind.DISK_FULL, r"No space left on device|local-dirs (?:are bad|usable space is below)|exit code 53\b"),
    (Kind.DISK_FULL, r"exited with code 53\b|Failed to create local directory"),
    (Kind.NODE_PRESSURE, r"The node was low on resource: \w+|node had condition: \[\w+]"),
    (Kind.SPOT, r"(?i)spot[ _-]?(?:instance|interruption|termination|kill|preemption)[ \w]{0,30}"),
    (Kind.NODE_LOST, r"(?:imminent node shutdown|node is shutting down|Node \S+ which was running pod \S+ is \w+)"),
    (Kind.PREEMPTED, r"was preempted|preempted by scheduler|Preempted in order to admit critical pod"),
    (Kind.EVICTED, rf"brief reason: Evicted.{{0,30}}{_POD_MESSAGE}"),
    (Kind.OOM_KILL, r"OOMKilled|killed by YARN for exceeding (?:\w+ )?memory limits(?:\. .{1,50}? memory used)?"),
    (Kind.OOM_KILL, r"running beyond \w+ memory limits|Exit status: 137\b"),
    (Kind.HEAP, r"(?:exit code|exited with code|[Ee]xit status):? 52\b|OutOfMemoryError|^OutOfMemory$"),
    (Kind.NODE_LOST, r"(?i)released on a \*lost\* node|(?:worker|slave|agent) lost|worker shutting down"),
    (Kind.SILENT, r"heartbeat timed out after \d+ ms|Unable to send heartbeats|(?:exit|with) code 56\b"),
    (Kind.DELETED, r"deleted by a user or the framework|was not found in the cluster|[Dd]ecommission(?:ed)?"),
    (Kind.KILLED, r"(?:exit code|exited with code|[Ee]xit status):? 1(?:37|43)\b"),
    (Kind.CRASHED, r"(?:exit code|exited with code|[Ee]xit status):? -?\d+|Remote RPC client disassociated"),
)
_BY_SPARKS_CHOICE = re.compile(
    r"killed by driver|(?:spark|cluster) scale ?down|explicit termination request|after Application shutdown"
    r"|exit code 0\b|exited with code 0\b|auto-?scal|Executor is excluded|idle",
    re.IGNORECASE,
)
_NAMES = re.compile(r"(?:container name|container image|on host): \S+")  # They may hold any word.
_QUOTA = re.compile(r"(?:exceeded|failed) quota: .{1,200}?(?=\. Received status|$)", re.MULTILINE)
_FETCH = re.compile(r"FetchFailed|Missing an output location for shuffle")
_AFTER_A_LOSS = re.compile(
    r"ExecutorLostFailure|Max number of executor failures|TaskResultLost|Master removed our application"
    r"|Checkpoint block \S+ not found|indeterminate output was failed"
)
_SHUT_DOWN = re.compile(
    r"SparkContext (?:was|has been) shut ?down|stopped SparkContext|^The driver exited with code|Py4JNetworkError"
    r"|Py4JError: An error occurred while calling"
)


@lru_cache(maxsize=256)  # Thousands of tasks fail in the same words.
def in_error(text: str) -> Mishap | None:
    """The resource or limit that an exception's text says was at fault."""
    return _first(_IN_ERRORS, text)


def in_loss(reason: str) -> Mishap | None:
    """Why an executor was removed. None if Spark let it go."""
    reason = _NAMES.sub("", reason)
    mishap = _first(_IN_LOSSES, reason) or Mishap(Kind.CRASHED, reason)
    is_explained = mishap.kind not in (Kind.DELETED, Kind.KILLED, Kind.CRASHED)
    if not is_explained and _BY_SPARKS_CHOICE.search(reason.partition("The API gave")[0]):
        return None
    return Mishap(Kind.DELETED) if mishap.kind is Kind.DELETED else mishap


def refused_by_quota(log: str) -> Mishap | None:
    match = _QUOTA.search(log)
    return Mishap(Kind.QUOTA, match[0]) if match else None


def is_fetch_failure(text: str) -> bool:
    return bool(_FETCH.search(text))


def follows_a_loss(text: str) -> bool:
    return bool(_AFTER_A_LOSS.search(text)) or is_fetch_failure(text)


def is_only_the_end(text: str) -> bool:
    """Whether it says that Spark stopped, and not why."""
    return bool(_SHUT_DOWN.search(text))


def _first(signs: Signs, text: str) -> Mishap | None:
    for kind, pattern in signs:
        if match := pattern.search(text):
            return Mishap(kind, match[match.lastindex or 0].rstrip(". "))
    return None
