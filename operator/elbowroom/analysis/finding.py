"""What a diagnosis is made of."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Protocol

from msgspec import Struct

from elbowroom.api.node_load import Bottleneck
from elbowroom.spark.run import Run

_HARMLESS_SHARE = 0.02  # Repeats of a clean run differ by about as much.


class Reason(StrEnum):
    CPU_CONTENTION = "CPUContention"
    MEMORY_CONTENTION = "MemoryContention"
    DISK_CONTENTION = "DiskContention"
    NETWORK_CONTENTION = "NetworkContention"
    CPU_LIMIT_THROTTLING = "CPULimitThrottling"
    # From task metrics.
    DATA_SKEW = "DataSkew"
    SPILL = "Spill"
    GC_PRESSURE = "GCPressure"
    MEMORY_NEARLY_FULL = "MemoryNearlyFull"
    UNUSED_MEMORY = "UnusedMemory"
    TINY_TASKS = "TinyTasks"
    IDLE_CORES = "IdleCores"
    LARGE_PARTITIONS = "LargePartitions"
    # From SQL plans.
    SMALL_FILES = "SmallFiles"
    LARGE_BROADCAST = "LargeBroadcast"
    MISSED_BROADCAST = "MissedBroadcast"
    CROSS_JOIN = "CrossJoin"
    MISSING_STATISTICS = "MissingStatistics"
    # From the job's earlier runs.
    SLOWER_THAN_USUAL = "SlowerThanUsual"
    # Failures, and setbacks that a run survived.
    OUT_OF_MEMORY = "OutOfMemory"
    EVICTED = "Evicted"
    SPOT_INTERRUPTION = "SpotInterruption"
    NODE_CONSOLIDATION = "NodeConsolidation"
    NODE_LOST = "NodeLost"
    EXECUTOR_LOST = "ExecutorLost"
    DISK_FULL = "DiskFull"
    FETCH_FAILURE = "FetchFailure"
    UNSCHEDULABLE = "Unschedulable"
    IMAGE_PULL_FAILURE = "ImagePullFailure"
    USER_EXCEPTION = "UserException"
    TASK_FAILURES = "TaskFailures"
    WAITING_FOR_CAPACITY = "WaitingForCapacity"
    SUBMISSION_FAILED = "SubmissionFailed"
    START_FAILURE = "StartFailure"
    UNKNOWN_FAILURE = "UnknownFailure"


INTERFERENCE = (Reason.CPU_CONTENTION, Reason.MEMORY_CONTENTION, Reason.DISK_CONTENTION, Reason.NETWORK_CONTENTION)
SLOWDOWNS = (*INTERFERENCE, Reason.CPU_LIMIT_THROTTLING)  # What the detector finds.


class SlowdownPeriod(Struct, frozen=True, kw_only=True, rename="camel"):
    """One executor's part in a finding. Moments are seconds since the epoch."""

    executor: str
    began: float
    ended: float
    confidence: float
    slowdown: float
    lost_seconds: float


class Finding(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    reason: Reason
    executors: list[str]
    stages: list[int]
    lost_seconds: float
    message: str
    advice: str
    confidence: float | None = None
    slowdown: float | None = None
    node: str | None = None
    neighbour: str | None = None  # `namespace/name`, where the policy lets it be named.
    measured: bool = False  # Node statistics bore it out.
    periods: list[SlowdownPeriod] = []
    subject: str | None = None  # The table or path at fault, which other jobs may share.


class Diagnosis(Struct, frozen=True):
    findings: list[Finding]  # Costliest first.
    inconclusive: str | None = None  # For people: what the evidence cannot tell.
    notes: list[Finding] = []  # What cost no time, but is a risk or a waste.


class _Loss(Protocol):
    @property
    def reason(self) -> str: ...
    @property
    def lost_seconds(self) -> float: ...


def is_disturbed(findings: Iterable[_Loss], run_seconds: float) -> bool:
    """Whether neighbours cost the run too much for it to show how the job behaves alone."""
    return sum(one.lost_seconds for one in findings if one.reason in INTERFERENCE) > _HARMLESS_SHARE * run_seconds


CONTENDED_RESOURCE = {
    Reason.CPU_CONTENTION: Bottleneck.CPU,
    Reason.MEMORY_CONTENTION: Bottleneck.MEMORY,
    Reason.DISK_CONTENTION: Bottleneck.DISK,
    Reason.NETWORK_CONTENTION: Bottleneck.NETWORK,
}


# MERGED: What is worth telling.

MAX_FINDINGS = 8
MAX_LISTED = 20  # Stages or executors in one finding.
_LEAST_SECONDS = 0.6  # On two cores, even gross skew costs under half of its task's time.
_LEAST_SHARE = 0.05  # Of the time from the first task to the last.
ALWAYS_REPORTED_SECONDS = 300


def reporting_threshold(run: Run | None) -> float:
    tasks = run.tasks if run else []
    span = max(task.finished for task in tasks) - min(task.launched for task in tasks) if tasks else 0
    return max(_LEAST_SECONDS, min(_LEAST_SHARE * span, ALWAYS_REPORTED_SECONDS))


# MERGED: Which findings are only symptoms of which, where both concern the same stage.

_SHORT_OF_MEMORY = (Reason.GC_PRESSURE, Reason.SPILL)
_UNDERUSED = (Reason.IDLE_CORES, Reason.LARGE_PARTITIONS)
SYMPTOMS: dict[Reason, tuple[Reason, ...]] = {
    Reason.OUT_OF_MEMORY: _SHORT_OF_MEMORY,
    Reason.SMALL_FILES: (Reason.TINY_TASKS, Reason.IDLE_CORES),
    Reason.CROSS_JOIN: (Reason.DATA_SKEW, Reason.TINY_TASKS, *_UNDERUSED, *_SHORT_OF_MEMORY),
    Reason.LARGE_BROADCAST: (Reason.IDLE_CORES, *_SHORT_OF_MEMORY),
    # A broadcast is one cure for a skewed join, and the skew's advice says so.
    Reason.DATA_SKEW: (*_UNDERUSED, Reason.MISSED_BROADCAST, Reason.MISSING_STATISTICS),
    Reason.LARGE_PARTITIONS: (Reason.IDLE_CORES,),
}


def explained_stages(symptom: Reason, found: Iterable[Finding]) -> set[int]:
    return {stage for one in found if symptom in SYMPTOMS.get(one.reason, ()) for stage in one.stages}
