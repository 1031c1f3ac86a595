"""SparkDiagnosis, which records what was predicted, found and done in one attempt of an application."""

from datetime import datetime
from enum import StrEnum

from pydantic import Field

from elbowroom.api import names
from elbowroom.api.meta import Condition, CustomResource, Schema
from elbowroom.api.run_source import RunSource
from elbowroom.api.runtime_model import RuntimeEstimate
from elbowroom.api.tuning import Recommendation

# These limits keep the object under 16 KiB.
MAX_STATUS_BYTES = 13 * 1024
MAX_FINDINGS = 8
MAX_LIVE_FINDINGS = 4
MAX_STAGES = 3
MAX_MOVES = 10
MAX_RESIZES = 12
MAX_SKIPPED_MOVES = 6
MAX_LISTED_IDS = 16
MAX_USAGE_NODES = 12

APPLICATION_LABEL = f"{names.GROUP}/application"


class DiagnosisPhase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    COMPLETED = "Completed"
    FAILED = "Failed"
    STOPPED = "Stopped"

    @property
    def is_final(self) -> bool:
        return self not in (DiagnosisPhase.PENDING, DiagnosisPhase.RUNNING)


class RiskLevel(StrEnum):
    LOW = "Low"
    MEDIUM = "Medium"
    HIGH = "High"
    UNKNOWN = "Unknown"


class MovePhase(StrEnum):
    REQUESTED = "Requested"
    EVICTED = "Evicted"
    MOVED = "Moved"
    FAILED = "Failed"
    REFUSED = "Refused"


class ResizePhase(StrEnum):
    REQUESTED = "Requested"
    RESIZED = "Resized"
    DEFERRED = "Deferred"
    INFEASIBLE = "Infeasible"
    REFUSED = "Refused"


class ResizeAction(StrEnum):
    RAISE_REQUEST = "RaiseRequest"
    RAISE_LIMIT = "RaiseLimit"
    CAP_NEIGHBOUR = "CapNeighbour"


class Cohort(StrEnum):
    STEERED = "Steered"
    CONTROL = "Control"


class FindingState(StrEnum):
    ONGOING = "Ongoing"
    OVER = "Over"
    WITHDRAWN = "Withdrawn"


class RuntimePrediction(Schema):
    message: str
    """Human-readable predicted runtime, or why there is no prediction."""
    estimate: RuntimeEstimate | None = None
    """Predicted runtime and its interval. Absent if it is not known."""


class InterferenceRisk(Schema):
    level: RiskLevel
    """How likely other workloads were to slow the run."""
    message: str
    """Human-readable explanation of the level."""
    slowdown: float | None = None
    """Factor by which other workloads were expected to lengthen the run. Absent if negligible."""
    caused_slowdown: float | None = None
    """Factor by which this run was expected to lengthen the worst-affected other workload. Absent if negligible."""


class FindingRecord(Schema):
    """One problem that slowed the run or made it fail."""

    reason: str
    """Machine-readable kind of problem, such as CPUContention."""
    message: str
    """Human-readable description, with the evidence."""
    advice: str
    """What to change to avoid the problem."""
    lost_seconds: float
    """Estimated seconds that the problem added to the runtime. For the cause of a failure, the whole runtime."""
    fatal: bool | None = None
    """True if this is why the run failed or was abandoned."""
    executors: list[str] = Field(default_factory=list, max_length=MAX_LISTED_IDS)
    """Ids of the affected executors, at most 16."""
    stages: list[int] = Field(default_factory=list, max_length=MAX_LISTED_IDS)
    """Ids of the affected stages, at most 16."""
    node: str | None = None
    """Name of the contended node."""
    neighbour: str | None = None
    """The likely noisy neighbour, as namespace/name. Absent if the policy does not allow naming it."""
    subject: str | None = None
    """The table or path at fault."""
    owner: str | None = None
    """Who has to act on a failure: the job's Author, the Platform team or an outside Service. Absent if not known."""
    settings: dict[str, str] | None = None
    """Spark properties that the advice offers in place of a change to the code."""
    confidence: float | None = None
    """Probability that a noisy neighbour slowed the affected tasks."""
    slowdown: float | None = None
    """Factor by which the affected tasks took longer than expected."""
    measured: bool = False
    """Whether node statistics cover the time of the finding."""
    state: FindingState = FindingState.OVER
    """Whether the problem is Ongoing or Over. Withdrawn means that later evidence did not confirm it."""
    onsets: int = 1
    """Number of times that the problem started."""
    clearings: int = 0
    """Number of times that the problem stopped while the application was still running."""


class Move(Schema):
    """One eviction of an executor, so that Spark replaces it on another node."""

    phase: MovePhase
    """Progress of the move: Requested, then Evicted or Refused, then Moved or Failed."""
    time: datetime
    """When the move was decided."""
    executor: str
    """Id of the executor to evict."""
    node: str
    """Name of that executor's node."""
    newest_executor: int
    """Highest executor id at the time of the decision. The replacement has a higher id."""
    message: str
    """Human-readable reason for the move, or its result."""
    replacement: str | None = None
    """Id of the replacement executor."""
    replacement_node: str | None = None
    """Name of the replacement's node."""
    helped: bool | None = None
    """Whether the replacement was free of the slowdown. Absent until it has run for long enough to tell."""
    speedup: float | None = None
    """Factor by which the replacement's tasks ran faster than the evicted executor's last tasks in the same stage."""

    @property
    def was_refused(self) -> bool:
        return self.phase is MovePhase.REFUSED

    @property
    def was_ineffective(self) -> bool:
        return self.phase is MovePhase.FAILED or self.helped is False

    @property
    def effect(self) -> str:
        """A sentence on whether the move helped. It is empty while that is not known."""
        if not self.helped:
            return "" if self.helped is None else "The move did not help."
        return f"Tasks ran {self.speedup:.1f}x faster there." if self.speedup else "The move ended the slowdown."


class Resize(Schema):
    """One change of CPU requests or limits in place, to relieve an executor."""

    phase: ResizePhase
    """Progress of the resize: Requested, then Resized. Deferred and Infeasible are the kubelet's refusals, and Refused
    is the API server's."""
    action: ResizeAction
    """What was changed."""
    time: datetime
    """When the resize was decided."""
    executor: str
    """Id of the slowed executor."""
    node: str
    """Name of that executor's node."""
    cpu_request: float
    """The executor's CPU request after the resize, in cores."""
    message: str
    """Human-readable description of the change, or why it failed."""
    helped: bool | None = None
    """Whether the executor's tasks became faster. Absent until it has run for long enough to tell."""
    speedup: float | None = None
    """Factor by which its tasks ran faster than just before the resize."""
    restored: datetime | None = None
    """When the change was undone. Absent if it lasted until the executor ended."""

    @property
    def was_refused(self) -> bool:
        return self.phase is ResizePhase.REFUSED

    @property
    def was_ineffective(self) -> bool:
        return self.helped is False

    @property
    def is_pending(self) -> bool:
        """Whether the kubelet's answer or the effect on the tasks is still awaited."""
        is_applied = self.phase is ResizePhase.RESIZED
        return self.phase is ResizePhase.REQUESTED or (is_applied and self.helped is None and not self.restored)

    @property
    def effect(self) -> str:
        """A sentence on whether the resize helped. It is empty while that is not known."""
        if not self.helped:
            return "" if self.helped is None else "That did not help."
        return f"Tasks then ran {self.speedup:.1f}x faster." if self.speedup else "That ended the slowdown."


class SkippedMove(Schema):
    """A decision not to move a slowed executor."""

    time: datetime
    """When the decision was first made."""
    executor: str
    """Id of the slowed executor."""
    reason: str
    """Machine-readable reason for not moving it, in CamelCase."""
    message: str
    """Human-readable reason for not moving it."""


class StageTime(Schema):
    """One of the run's longest stages."""

    id: int
    """Spark's id of the stage."""
    name: str
    """The stage's call site, query, operators and tables, or else Spark's name of it."""
    seconds: float
    """Seconds from the stage's submission to its end."""
    bottleneck: str | None = None
    """Resource that limited the stage: cpu, disk or network. Absent if Spark's metrics explain too little of its
    time."""


class TimeBreakdown(Schema):
    source: RunSource | None = None
    """What the breakdown is taken from, if not from the event log."""
    tasks: float
    """Seconds in which at least one task ran. If the source is Pods, the seconds in which there was an executor."""
    waiting_for_executors: float
    """Seconds in which there was no executor, including normal startup."""
    scheduling: float
    """Seconds in which a stage was active and there were executors, but no task ran."""
    driver_only: float
    """Seconds in which only the driver worked."""
    core_utilization: float | None = None
    """Share of the executors' core time in which a task ran, from 0 to 1."""
    stages: list[StageTime] = Field(default_factory=list, max_length=MAX_STAGES)
    """The longest stages, longest first."""


class RunUsage(Schema):
    """The resources that one run requested, including the driver's, and how much of them was idle."""

    started: float
    """When the run started, in seconds since the epoch."""
    seconds: float = Field(ge=0)
    """Seconds for which the driver ran."""
    pods: int = Field(ge=0)
    """Peak number of pods."""
    cores: float = Field(ge=0)
    """Peak requested CPU, in cores."""
    memory: float = Field(ge=0)
    """Peak requested memory, in GiB."""
    core_seconds: float = Field(ge=0)
    """Requested cores, times the seconds for which they were held."""
    memory_seconds: float = Field(ge=0)
    """Requested GiB of memory, times the seconds for which they were held."""
    idle_core_seconds: float = Field(default=0, ge=0)
    """Core-seconds in which an executor's core had no task."""
    unused_memory_seconds: float = Field(default=0, ge=0)
    """GiB-seconds of heap beyond 1.2 times its peak use, if the heap was sampled often enough."""
    peak_heap: int | None = Field(default=None, ge=0)
    """Peak heap use of the fullest executor, in MiB. Absent unless it was sampled often enough."""
    peak_overhead: int | None = Field(default=None, ge=0)
    """Peak memory use of an executor's processes beyond the heap, in MiB."""
    sizing: str = ""
    """Human-readable cores and heap of one executor."""
    paces: dict[str, float] = Field(default_factory=dict, max_length=MAX_USAGE_NODES)
    """For some of the run's nodes, the factor by which tasks took longer there than elsewhere, or than without a
    neighbour."""


class Savings(Schema):
    saved_core_seconds: float = Field(default=0, ge=0)
    """Core-seconds of requests that right-sizing saved."""
    savable_core_seconds: float = Field(default=0, ge=0)
    """Core-seconds that it would have saved if it had been turned on."""


class StoredTrace(Schema):
    version: int
    """Version of the format of data."""
    data: str
    """The compressed trace. `elbowroom export` writes it out as JSON."""


class PrinterColumns(Schema):
    predicted: str | None = None
    """The predicted runtime."""
    actual: str | None = None
    """The actual runtime."""
    cause: str | None = None
    """Reason for the failure, or else of the costliest finding."""
    lost: str | None = None
    """Total time lost to all findings."""


class DiagnosisSpec(Schema):
    application: str
    """Name of the SparkApplication, or of the driver pod if there is none."""
    application_uid: str
    """UID of that object."""
    application_kind: str | None = None
    """Pod if the driver has no SparkApplication."""
    submission: str
    """The Spark operator's id of this attempt, or else Spark's application id."""
    job: str
    """Name of the recurring job that this run belongs to."""
    input_size: float | None = None
    """Value of the application's elbowroom.io/input-size annotation."""
    event_log_directory: str | None = None
    """The application's spark.eventLog.dir, without credentials."""


class DiagnosisStatus(Schema):
    phase: DiagnosisPhase = DiagnosisPhase.PENDING
    """Phase of the attempt. Stopped means that the application was deleted, suspended or changed before it ended."""
    summary: PrinterColumns = PrinterColumns()
    """Formatted values for the columns of `kubectl get`."""
    policy: str | None = None
    """Name of the SparkPolicy that covers the application, if any."""
    cohort: Cohort | None = None
    """Whether the run was steered or in the control group. Absent if that changed during the run."""
    policy_generation: int | None = None
    """Generation of the policy that assigned the cohort."""
    spark_application_id: str | None = None
    """Spark's application id."""
    prediction: RuntimePrediction | None = None
    """The runtime that was predicted before the run."""
    risk: InterferenceRisk | None = None
    """The interference risk that was predicted at admission."""
    actual_seconds: float | None = None
    """Runtime in seconds, from application start to end. Without an event log, the pods show when it ended."""
    ended: datetime | None = None
    """When Elbowroom finished processing the attempt."""
    findings: list[FindingRecord] = Field(default_factory=list, max_length=MAX_FINDINGS)
    """The cause of the failure, if any, and then the problems that slowed the run, costliest first."""
    notes: list[str] = Field(default_factory=list, max_length=1)
    """Observations that cost no time, such as memory that was nearly full."""
    time: TimeBreakdown | None = None
    """Breakdown of the runtime. Its parts add up to actualSeconds."""
    usage: RunUsage | None = None
    """Resources that the run requested, including the driver's, and how much of them was idle."""
    savings: Savings | None = None
    """What lowering the executors' CPU request saved, or would have saved, while the controller watched the run."""
    recommendation: Recommendation | None = None
    """Settings recommended for the job's next run when this one ended. The SparkProfile has the latest ones."""
    resizes: list[Resize] = Field(default_factory=list, max_length=MAX_RESIZES)
    """The latest in-place resizes. Each is recorded before it is attempted."""
    moves: list[Move] = Field(default_factory=list, max_length=MAX_MOVES)
    """Evictions of executors. Each is recorded before it is attempted."""
    stays: list[SkippedMove] = Field(default_factory=list, max_length=MAX_SKIPPED_MOVES)
    """The latest decisions not to move a slowed executor. A repeated decision is listed once."""
    conditions: list[Condition] = Field(default_factory=list)
    """LiveMetrics, NodeStatistics, EventLog and DriverLog say which evidence was available. Interference says whether a
    noisy neighbour slows or slowed the run. Placement says whether its executors are steered, and if not, why.
    RightSizing says whether their CPU request is lowered. Resize and Move say why the latest resize or move was or was
    not made."""
    trace: StoredTrace | None = None
    """Input for `elbowroom simulate`: how the run was placed, each executor's node, and the load on those nodes and on
    a sample of others."""

    @property
    def current_findings(self) -> list[FindingRecord]:
        """The findings that have not been withdrawn."""
        return [finding for finding in self.findings if finding.state is not FindingState.WITHDRAWN]


class SparkDiagnosis(CustomResource):
    """Records what Elbowroom predicted, found and did in one attempt of a Spark application. It is kept after the
    application is deleted."""

    KIND = names.SPARK_DIAGNOSIS

    spec: DiagnosisSpec
    """Identifies the attempt."""
    status: DiagnosisStatus = DiagnosisStatus()
    """The prediction, findings and actions for the attempt."""


def diagnosis_name(application: str, uid: str, submission: str) -> str:
    """The name of an attempt's SparkDiagnosis. It ignores Spark's id under Apache's operator, as edits change it."""
    return names.object_name(application, f"{uid}/{submission.partition('/')[0]}")
