"""Findings, the diagnosis that ranks them, and the thresholds for reporting one. Field names here are JSON keys."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Protocol

from msgspec import Struct

from elbowroom.api.node_load import Bottleneck

# A finding is reported when it costs this share of the time from the run's first task to its last...
_MIN_REPORTED_SHARE = 0.05
# ...clamped between these. The lower bound is small because, on two cores, even gross skew costs under half of its
# task's time.
_MIN_REPORTED_SECONDS = 0.6
ALWAYS_REPORTED_SECONDS = 300
MAX_LISTED = 20  # Stages or executors in one finding.
_MAX_HARMLESS_SHARE = 0.02  # Of the run, lost to interference. Repeats of a clean run differ by about as much.


class Reason(StrEnum):
    """The reasons of findings and notes. A finding is also recorded as a Warning Event with the same reason."""

    CPU_CONTENTION = "CPUContention"
    """The executor waited for a CPU, which other pods or something outside the cluster was using."""
    MEMORY_CONTENTION = "MemoryContention"
    """Other pods left the node no memory to cache the files that the executor reads."""
    DISK_CONTENTION = "DiskContention"
    """Other pods kept the executor's disk busy."""
    NETWORK_CONTENTION = "NetworkContention"
    """Other pods saturated the node's inbound network link."""
    SLOW_NODE = "SlowNode"
    """The same work took more CPU time on one node, because of a busy hyperthread, a shared cache, memory bandwidth or
    slower hardware. It also covers a node whose tasks waited longer than its peers' for no known cause."""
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
    SHUFFLE_FETCH_WAIT = "ShuffleFetchWait"
    """Tasks spent much of their time waiting for shuffle blocks from other executors."""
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
    EXPLODING_JOIN = "ExplodingJoin"
    """A join on keys that repeat on both sides emitted many times the rows that it read."""
    REPEATED_SCAN = "RepeatedScan"
    """Several stages read and parsed the same input."""
    SLOW_COMMIT = "SlowCommit"
    """After a write's last task, the driver took long to commit the files."""
    # From the job's earlier runs.
    SLOWER_THAN_USUAL = "SlowerThanUsual"
    """The run took much longer than the job's earlier runs, and no other finding explains the excess."""
    # Failures, whether or not the run survived them.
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
    """The job raised an exception. Unless the finding has an owner, its cause may lie outside the job's code."""
    BAD_INPUT = "BadInput"
    """Input is missing, damaged or of another schema, or changed while it was read."""
    DEPENDENCY_FAILURE = "DependencyFailure"
    """A class, module, connector or native library is missing, or has the wrong version."""
    STORAGE_FAILURE = "StorageFailure"
    """An object store or file system denied, throttled or failed a request."""
    COMMIT_FAILURE = "CommitFailure"
    """A commit to a table or a streaming checkpoint failed, most often because of another writer."""
    NETWORK_FAILURE = "NetworkFailure"
    """A name could not be resolved, a certificate is not trusted, or a connection could not be made."""
    SERVICE_FAILURE = "ServiceFailure"
    """A remote shuffle service, metastore, database or Kafka failed the job."""
    LIMIT_EXCEEDED = "LimitExceeded"
    """The job exceeded a limit of Spark or the JVM, which more memory does not lift."""
    NATIVE_CRASH = "NativeCrash"
    """The JVM or Python crashed in native code."""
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


class Owner(StrEnum):
    """Who has to act on a failure."""

    AUTHOR = "Author"
    PLATFORM = "Platform"
    SERVICE = "Service"  # One outside the cluster.
    UNKNOWN = "Unknown"


CONTENDED_RESOURCE = {
    Reason.CPU_CONTENTION: Bottleneck.CPU,
    Reason.MEMORY_CONTENTION: Bottleneck.MEMORY,
    Reason.DISK_CONTENTION: Bottleneck.DISK,
    Reason.NETWORK_CONTENTION: Bottleneck.NETWORK,
    Reason.SLOW_NODE: Bottleneck.CPU,
}
INTERFERENCE = tuple(CONTENDED_RESOURCE)
CONTENTION = INTERFERENCE[:-1]  # Those in which tasks wait for the resource.
SLOWDOWNS = (*INTERFERENCE, Reason.CPU_LIMIT_THROTTLING)  # The reasons that the detector finds.


class SlowdownPeriod(Struct, frozen=True, kw_only=True, rename="camel"):
    """One executor's part in a finding. Timestamps are seconds since the epoch."""

    executor: str
    began: float
    ended: float
    confidence: float
    slowdown: float
    lost_seconds: float


class Finding(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """One thing that slowed a run or ended it. The message and the advice are for people: no code reads them."""

    reason: Reason
    executors: list[str]
    stages: list[int]
    lost_seconds: float  # How much later the run ended. For a failure's root cause, the whole run.
    message: str
    advice: str
    confidence: float | None = None
    slowdown: float | None = None
    node: str | None = None
    neighbour: str | None = None  # `namespace/name`, where the policy allows naming it.
    measured: bool = False  # Node statistics cover it.
    periods: list[SlowdownPeriod] = []
    subject: str | None = None  # The table or path at fault, which other jobs may share.
    owner: Owner = Owner.UNKNOWN
    settings: dict[str, str] = {}  # The Spark properties that the advice offers in place of a change to the code.


class Diagnosis(Struct, frozen=True):
    findings: list[Finding]  # A failure's root cause first, and then the costliest.
    inconclusive: str | None = None  # Why the evidence cannot show whether there was interference.
    notes: list[Finding] = []  # Risks and waste that cost no time.
    root_cause: bool = False  # Whether the first finding is why the run failed. This is not a JSON key.
    task_losses: dict[Reason, dict[int, float]] = {}  # The seconds that slowdowns cost each task id. Nor is this.


def reporting_threshold(task_span_seconds: float) -> float:
    """Returns the least cost, in seconds, at which a finding is reported."""
    return max(_MIN_REPORTED_SECONDS, min(_MIN_REPORTED_SHARE * task_span_seconds, ALWAYS_REPORTED_SECONDS))


class FindingLike(Protocol):
    """A Finding, or its record in a SparkDiagnosis."""

    @property
    def reason(self) -> str: ...
    @property
    def lost_seconds(self) -> float: ...
    @property
    def stages(self) -> list[int]: ...


def is_disturbed(findings: Iterable[FindingLike], run_seconds: float) -> bool:
    """Whether interference cost the run so much that it does not show how the job behaves alone."""
    lost = sum(finding.lost_seconds for finding in findings if finding.reason in INTERFERENCE)
    return lost > _MAX_HARMLESS_SHARE * run_seconds


def sorted_executors(ids: Iterable[str]) -> list[str]:
    """Returns the distinct ids in numeric order."""
    return sorted(set(ids), key=lambda name: (len(name), name))
