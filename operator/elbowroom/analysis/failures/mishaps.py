"""The things that end a pod, a task or a job."""

from enum import Enum, auto

from msgspec import Struct


class Kind(Enum):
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


# These say that an executor went, but not why. Any other evidence is better.
VAGUE = frozenset({Kind.DELETED, Kind.SILENT, Kind.KILLED, Kind.CRASHED})


class Mishap(Struct, frozen=True):
    kind: Kind
    evidence: str = ""  # Other people's text: show it only through `quoting`.
    place: str = ""  # In the job's own code.
