"""What a diagnosis is made of."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Protocol

from msgspec import Struct

from elbowroom.api.node_load import Bottleneck
from elbowroom.spark.run import Run

_HARMLESS_SHARE = 0.02  # Repeats of a clean run differ by about as much.


class Reason(StrEnum):
    """The reasons of findings. The string under each member is its entry in the generated reference."""

    CPU_CONTENTION = "CPUContention"
    """Other pods took CPU time that the executor would have used."""
    MEMORY_CONTENTION = "MemoryContention"
    """Other pods left the node no memory to cache the files that the executor reads."""
    DISK_CONTENTION = "DiskContention"
    """Other pods kept the executor's disk busy."""
    NETWORK_CONTENTION = "NetworkContention"
    """Other pods saturated the node's inbound network link."""
    CPU_LIMIT_THROTTLING = "CPULimitThrottling"
    """The executor reached its own CPU limit. No neighbour is involved."""
    # From task metrics.
    DATA_SKEW = "DataSkew"
    """A few tasks processed much more data than the rest of their stage."""
    SPILL = "Spill"
    """Tasks spilled to disk because their data did not fit in memory."""
    GC_PRESSURE = "GCPressure"
    """Garbage collection took a large share of a stage's task time."""
    MEMORY_NEARLY_FULL = "MemoryNearlyFull"
    """A note: the heap or the pod's memory peaked close to its limit."""
    UNUSED_MEMORY = "UnusedMemory"
    """A note: the executors used less than half of their heap."""
    TINY_TASKS = "TinyTasks"
    """Many very short tasks spent much of their time starting."""
    IDLE_CORES = "IdleCores"
    """Cores were idle, because stages had too few tasks or the driver worked alone."""
    LARGE_PARTITIONS = "LargePartitions"
    """Tasks read very large partitions."""
    # From SQL plans.
    SMALL_FILES = "SmallFiles"
    """A stage spent much of its time listing, opening or committing small files."""
    LARGE_BROADCAST = "LargeBroadcast"
    """A large broadcast was slow to build and send, or timed out."""
    MISSED_BROADCAST = "MissedBroadcast"
    """A join shuffled its large side although the small side could have been broadcast."""
    CROSS_JOIN = "CrossJoin"
    """A cartesian product or nested-loop join compared a very large number of row pairs."""
    MISSING_STATISTICS = "MissingStatistics"
    """A join was shuffled because a small table's statistics are missing or stale."""
    # From the job's earlier runs.
    SLOWER_THAN_USUAL = "SlowerThanUsual"
    """The run took much longer than the job's earlier runs, and no other finding explains the excess."""
    # Failures, and setbacks that a run survived.
    OUT_OF_MEMORY = "OutOfMemory"
    """The driver or an executor ran out of heap, container or GPU memory."""
    EVICTED = "Evicted"
    """A pod was evicted, preempted or deleted."""
    SPOT_INTERRUPTION = "SpotInterruption"
    """The cloud provider reclaimed a spot node."""
    NODE_CONSOLIDATION = "NodeConsolidation"
    """Karpenter or the cluster autoscaler drained the pod's node."""
    NODE_LOST = "NodeLost"
    """A node became unreachable, shut down or was deleted."""
    EXECUTOR_LOST = "ExecutorLost"
    """An executor exited, was killed by a signal or stopped sending heartbeats, for no known cause."""
    DISK_FULL = "DiskFull"
    """A disk filled up, or a pod exceeded its ephemeral storage limit."""
    FETCH_FAILURE = "FetchFailure"
    """Shuffle fetches failed, and no lost executor explains it."""
    UNSCHEDULABLE = "Unschedulable"
    """No node fits the driver, or any of the executors."""
    IMAGE_PULL_FAILURE = "ImagePullFailure"
    """The kubelet cannot pull the pod's image."""
    USER_EXCEPTION = "UserException"
    """The job's own code or query raised an exception."""
    TASK_FAILURES = "TaskFailures"
    """Tasks failed, but their retries succeeded or the job caught the error."""
    WAITING_FOR_CAPACITY = "WaitingForCapacity"
    """The driver or executors waited a long time for a node, or were slow to start."""
    SUBMISSION_FAILED = "SubmissionFailed"
    """The Spark operator could not submit the application."""
    START_FAILURE = "StartFailure"
    """A container could not be created, or the driver lacks RBAC permissions."""
    UNKNOWN_FAILURE = "UnknownFailure"
    """The run failed for a cause that Elbowroom does not recognise. The message has the exit code and last error."""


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
