"""SparkDiagnosis: what was predicted, found and done in one attempt of one application."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from pydantic import BeforeValidator, Field

from elbowroom.api import names
from elbowroom.api.meta import Condition, CustomResource, Schema
from elbowroom.api.runtime_model import RuntimeEstimate
from elbowroom.api.tuning import Recommendation

MAX_USAGE_NODES = 12


class RunUsage(Schema):
    """Cores and memory are those requested, the driver's included. Memory is in GiB."""

    started: float
    """Seconds since the epoch."""
    seconds: float = Field(ge=0)
    """How long the driver ran."""
    pods: int = Field(ge=0)
    """The most at once."""
    cores: float = Field(ge=0)
    """The most at once."""
    memory: float = Field(ge=0)
    """The most at once."""
    core_seconds: float = Field(ge=0)
    """Cores times the seconds for which they were held."""
    memory_seconds: float = Field(ge=0)
    """Likewise."""
    idle_core_seconds: float = Field(default=0, ge=0)
    """Of executors' cores that had no task."""
    unused_memory_seconds: float = Field(default=0, ge=0)
    """Of heap beyond 1.2 times its peak, where that was sampled often enough."""
    peak_heap: int | None = Field(default=None, ge=0)
    """Of the fullest executor, in MiB, where it was sampled often enough."""
    peak_overhead: int | None = Field(default=None, ge=0)
    """What its processes held beyond that."""
    sizing: str = ""
    """Its executors' cores and heap, for people."""
    paces: dict[str, float] = Field(default_factory=dict, max_length=MAX_USAGE_NODES)
    """For some of its nodes, how many times longer tasks took there than elsewhere, or than with no neighbour."""


# These keep the object under 16 KiB.
MAX_STATUS_BYTES = 13 * 1024
MAX_FINDINGS = 8
MAX_LIVE_FINDINGS = 4
MAX_STAGES = 3
MAX_MOVES = 10
MAX_SKIPPED_MOVES = 6
MAX_LISTED_IDS = 16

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


class Cohort(StrEnum):
    STEERED = "Steered"
    CONTROL = "Control"


class FindingState(StrEnum):
    ONGOING = "Ongoing"
    OVER = "Over"
    WITHDRAWN = "Withdrawn"


class RuntimePrediction(Schema):
    message: str
    """For people: the runtime, or why it is not known."""
    estimate: RuntimeEstimate | None = None
    """The runtime, if it is known."""


class InterferenceRisk(Schema):
    level: RiskLevel
    """How likely neighbours were to slow the run."""
    message: str
    """Why."""
    slowdown: float | None = None
    """How many times longer they were expected to make it take. Absent if that was too little to mention."""
    caused_slowdown: float | None = None
    """How many times longer it was expected to make the worst hit of them take. Absent likewise."""


class FindingRecord(Schema):
    """One thing that slowed the run, or ended it."""

    reason: str
    """What it was, such as CPUContention."""
    message: str
    """The evidence."""
    advice: str
    """What to change."""
    lost_seconds: float
    """How much later the run ended for it. For a failure's cause, the whole run."""
    fatal: bool | None = None
    """True if it is why the run failed, or was given up."""
    executors: list[str] = Field(default_factory=list, max_length=MAX_LISTED_IDS)
    """The executors that it slowed, or the first of them."""
    stages: list[int] = Field(default_factory=list, max_length=MAX_LISTED_IDS)
    """The stages that it slowed, or the first of them."""
    node: str | None = None
    """The contended node."""
    neighbour: str | None = None
    """The likely neighbour, as namespace/name, where the policy lets it be named."""
    subject: str | None = None
    """The table or path at fault."""
    confidence: float | None = None
    """The chance that a neighbour slowed those tasks."""
    slowdown: float | None = None
    """How many times longer they took."""
    measured: bool = False
    """Whether node statistics bore it out."""
    state: FindingState = FindingState.OVER
    """Withdrawn means that later evidence did not bear it out."""
    onsets: int = 1
    """How many times it has begun."""
    clearings: int = 0
    """How many times it has stopped while the application ran on."""


class Move(Schema):
    """One eviction of an executor."""

    phase: MovePhase
    """Requested, then Evicted or Refused, then Moved or Failed."""
    time: datetime
    """When it was decided."""
    executor: str
    """The executor that was to leave."""
    node: str
    """The node that it was to leave."""
    newest_executor: int
    """The highest executor id at that time. The replacement has a higher one."""
    message: str
    """Why it was decided, or how it went."""
    replacement: str | None = None
    """The executor that took its place."""
    replacement_node: str | None = None
    """Where the replacement runs."""
    helped: bool | None = None
    """Whether the replacement was free of the slowdown. Absent until it has run for long enough to tell."""
    speedup: float | None = None
    """How many times faster its tasks ran than the last of the executor that left, in the same stage."""

    @property
    def effect(self) -> str:
        """A sentence, or nothing while it is not known."""
        if not self.helped:
            return "" if self.helped is None else "That did not help."
        return f"Tasks ran {self.speedup:.1f}x faster there." if self.speedup else "That ended the slowdown."


class SkippedMove(Schema):
    """A decision not to move a slowed executor."""

    time: datetime
    """When it was first made."""
    executor: str
    """The executor."""
    reason: str
    """Why, in one word for programs."""
    message: str
    """Why, for people."""


class StageTime(Schema):
    """One of the longest stages."""

    id: int
    """Spark's id for it."""
    name: str
    """Spark's name for it."""
    seconds: float
    """From its submission to its end."""
    bottleneck: str | None = None
    """What bound it: cpu, disk or network. Absent where Spark's timers explain too little of its time."""


class TimeBreakdown(Schema):
    tasks: float
    """Seconds in which tasks ran."""
    waiting_for_executors: float
    """Seconds in which there was no executor, the ordinary start included."""
    scheduling: float
    """Seconds in which a stage was open and there were executors, yet no task ran."""
    driver_only: float
    """Seconds in which only the driver worked."""
    stages: list[StageTime] = Field(default_factory=list, max_length=MAX_STAGES)
    """The longest stages, longest first."""


class StoredTrace(Schema):
    version: int
    """Of the format of the data."""
    data: str
    """Compressed. `elbowroom export` writes it out as JSON."""


class PrinterColumns(Schema):
    predicted: str | None = None
    """The predicted runtime."""
    actual: str | None = None
    """The runtime, from the event log."""
    cause: str | None = None
    """Why it failed, or else the costliest finding."""
    lost: str | None = None
    """The time that all findings cost."""


class DiagnosisSpec(Schema):
    application: str
    """The SparkApplication's name."""
    application_uid: str
    """The SparkApplication's uid."""
    submission: str
    """The Spark operator's id for this attempt."""
    job: str
    """The recurring job that this is a run of."""
    input_size: float | None = None
    """From the elbowroom.io/input-size annotation."""
    event_log_directory: str | None = None
    """Its spark.eventLog.dir."""


class DiagnosisStatus(Schema):
    phase: DiagnosisPhase = DiagnosisPhase.PENDING
    """Stopped means that the application was deleted, suspended or changed before the attempt ended."""
    summary: PrinterColumns = PrinterColumns()
    """The columns of `kubectl get`."""
    policy: str | None = None
    """The SparkPolicy that covers the application, if any does."""
    cohort: Cohort | None = None
    """Its side in the comparison of steered jobs with controls, if it stayed on one throughout."""
    policy_generation: int | None = None
    """Of the policy that chose its cohort."""
    spark_application_id: str | None = None
    """Spark's own id for the run."""
    prediction: RuntimePrediction | None = None
    """The runtime that was predicted before the run."""
    risk: InterferenceRisk | None = None
    """The interference risk at admission."""
    actual_seconds: float | None = None
    """From application start to end, in the event log."""
    ended: datetime | None = None
    """When Elbowroom finished with the attempt."""
    findings: list[FindingRecord] = Field(default_factory=list, max_length=MAX_FINDINGS)
    """Why the run failed, if it did, and then what slowed it, costliest first."""
    notes: list[str] = Field(default_factory=list, max_length=1)
    """What cost no time but is worth knowing, such as memory that was nearly full."""
    time: TimeBreakdown | None = None
    """Where the run's time went, from the event log. The parts add up to actualSeconds."""
    usage: RunUsage | None = None
    """What the run requested, and how much of it lay idle."""
    recommendation: Recommendation | None = None
    """For the job's next run, as of this one's end. The SparkProfile has the latest."""
    moves: list[Move] = Field(default_factory=list, max_length=MAX_MOVES)
    """Evictions, each recorded before it was made."""
    stays: list[SkippedMove] = Field(default_factory=list, max_length=MAX_SKIPPED_MOVES)
    """The latest decisions not to move an executor, each told once."""
    conditions: list[Condition] = Field(default_factory=list)
    """LiveMetrics, NodeStatistics, EventLog and DriverLog say what evidence there was. Interference says whether a
    neighbour is slowing the run, or did. Placement says whether its executors are steered, and why not. Move says why
    the last move was or was not made."""
    trace: StoredTrace | None = None
    """For `elbowroom simulate`: how the run was placed, each executor's node, and the load on those nodes and on
    some others."""

    @property
    def current_findings(self) -> list[FindingRecord]:
        return [finding for finding in self.findings if finding.state is not FindingState.WITHDRAWN]


class SparkDiagnosis(CustomResource):
    """What Elbowroom predicted, found and did in one attempt of one Spark application. It outlives the application."""

    KIND = names.SPARK_DIAGNOSIS

    spec: DiagnosisSpec
    """Which attempt this is."""
    status: DiagnosisStatus = DiagnosisStatus()
    """The diagnosis."""


class _PredictionDigest(Schema):
    estimate: RuntimeEstimate | None = None


def _event_log_reason(conditions: list[dict[str, str]]) -> str:
    return next((one.get("reason", "") for one in conditions if one.get("type") == "EventLog"), "")


class _StatusDigest(Schema):
    phase: DiagnosisPhase = DiagnosisPhase.PENDING
    policy: str | None = None
    cohort: Cohort | None = None
    policy_generation: int | None = None
    prediction: _PredictionDigest = _PredictionDigest()
    actual_seconds: float | None = None
    ended: datetime | None = None
    moves: tuple[Move, ...] = ()
    event_log: Annotated[str, BeforeValidator(_event_log_reason)] = Field(default="", validation_alias="conditions")


class _SpecDigest(Schema):
    application: str
    job: str = ""


class DiagnosisDigest(CustomResource):
    """As much of a SparkDiagnosis as is worth caching."""

    KIND = names.SPARK_DIAGNOSIS

    spec: _SpecDigest
    status: _StatusDigest = _StatusDigest()


def diagnosis_name(application: str, uid: str, submission: str) -> str:
    """What follows a slash is Spark's id under Apache's operator, which an edit of the spec can change."""
    return names.object_name(application, f"{uid}/{submission.partition('/')[0]}")
