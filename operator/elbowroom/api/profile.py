"""SparkProfile, which stores the history of one recurring job."""

import zlib
from datetime import datetime
from enum import StrEnum
from functools import lru_cache

import msgspec
from pydantic import Field

from elbowroom.api import names
from elbowroom.api.conf.parameters import Configuration
from elbowroom.api.meta import CustomResource, Schema
from elbowroom.api.run_outline import JoinCost, StageOutline
from elbowroom.api.run_source import RunSource
from elbowroom.api.runtime_model import AllocationLimit, ExecutorWait, RuntimeEstimate, RuntimeModel, ScalingEvidence
from elbowroom.api.tuning import TuningDigest, TuningState

MAX_CPU_USE_RUNS = 5


class ResourceDemand(Schema):
    """The resources that one running task uses on average. Multiply by an executor's cores for its demand."""

    cpu_cores: float | None = None
    """Cores that one task keeps busy. Absent before Spark 2.1, which did not record CPU time."""
    memory_bytes: int | None = None
    """Peak memory of the largest executor, not of one task. Absent if Spark did not sample it."""
    disk_bytes_per_second: float
    """Rate at which one task writes and reads shuffle files and spills, or the rate that the kubelet measured on the
    node's disks if that is higher."""
    network_bytes_per_second: float
    """Rate at which one task transfers remote shuffle blocks, input and output. Input and output are assumed to be
    remote."""


class StepSource(StrEnum):
    """Where a step's data comes from."""

    INPUT = "Input"
    CACHE = "Cache"
    SHUFFLE = "Shuffle"
    GENERATED = "Generated"


class Partitioning(StrEnum):
    """What a step's task count appears to depend on, as far as one run shows."""

    INPUT = "Input"
    CORES = "Cores"
    ADAPTIVE = "Adaptive"
    FIXED = "Fixed"


class StepRecord(Schema):
    """A step of one run: the stages that did the same operations."""

    key: str
    """Digest of the step's operations. Empty for the entry that pools the minor steps."""
    source: StepSource
    """Where the step's data came from."""
    split: Partitioning
    """What the step's task count appears to depend on."""
    cached_table: bool = False
    """Whether the step read a cached table, as opposed to a cached RDD."""
    repeats: int
    """Number of stages in the step, which is above 1 in a loop."""
    seconds: float
    """Total seconds that the stages would take alone, with all executors present."""
    share: float = 1
    """Fraction of those seconds that the step accounts for in the runtime. It is below 1 if other stages overlapped."""
    tasks: float
    """Number of tasks in one stage."""
    read: float
    """Bytes that one stage read. For generated data, the number of records."""
    warm_up: float | None = None
    """Seconds by which each slot's first tasks together took longer than its later ones would. Absent if there were
    no later ones."""
    overhead: float
    """Seconds taken to schedule and start one task."""
    spread: float
    """Spread of the task durations, as a fraction of their median."""
    skew: float
    """Ratio of the longest task duration to the mean."""
    overlaps: list[str] = Field(default_factory=list)
    """Keys of the earlier steps that were still running when this one was submitted. Only the latest run keeps them."""
    outline: StageOutline | None = None
    """How Spark planned the step's longest stage. Only the latest run keeps it."""


class RunOutcome(StrEnum):
    """How a run ended."""

    CLEAN = "Clean"
    CONTENDED = "Contended"
    FAILED = "Failed"
    INCOMPLETE = "Incomplete"


class RunRecord(Schema):
    """Summary of one run of the job."""

    id: str
    """Spark's application id."""
    started: float
    """When the run started, in seconds since the epoch."""
    seconds: float
    """Runtime in seconds, from application start to end."""
    predicted: RuntimeEstimate | None = None
    """The runtime that was predicted before the run."""
    outcome: RunOutcome
    """How the run ended. The runtime model is fitted to Clean runs, and to Contended ones that have lostSeconds."""
    source: RunSource | None = None
    """What the run is known from, if not from its event log."""
    lost_seconds: float | None = None
    """For a contended run, the seconds that it lost to interference, which are left out of its steps."""
    cores: int
    """Peak number of executor cores."""
    allocation_limit: AllocationLimit | None = None
    """What kept the run from getting more executors. Absent without dynamic allocation."""
    is_rationed: bool = False
    """Whether the run requested a fixed number of executors, and never got them all."""
    machine: str | None = None
    """Machine type of most of the executors' nodes."""
    settings: Configuration = Field(default_factory=dict)
    """Cores per executor, heap, shuffle partitions, split size, broadcast threshold and minimum executors. Sizes are in
    MiB."""
    task_cores: int = 1
    """Cores per task."""
    declared_size: float | None = None
    """Input size that the user declared, in the user's unit."""
    input_bytes: int = 0
    """Bytes read, excluding reads from the cache."""
    input_records: int = 0
    """Records read or generated, excluding reads from the cache."""
    task_seconds: float = 0
    """Total duration of all tasks, in seconds."""
    core_seconds: float | None = None
    """Total time for which the executors' cores were held, in seconds."""
    stage_seconds: float | None = None
    """Time in which any stage ran, in seconds, excluding interference and waits for executors."""
    cache_bytes_per_core: float
    """Memory that was available for cached data, in bytes per core."""
    shuffle_partitions: int
    """Number of shuffle partitions before adaptive execution coalesced them."""
    demand: ResourceDemand | None = None
    """Resources that one task used on average."""
    steps: list[StepRecord] = Field(default_factory=list)
    """The steps that the runtime consists of. Only runs that the model is fitted to have them."""
    joins: list[JoinCost] = Field(default_factory=list)
    """The joins whose plan affects the runtime most. Only the latest run keeps them."""
    waits: list[ExecutorWait] = Field(default_factory=list)
    """The longest waits for executors. Only the latest run keeps them."""

    @property
    def is_learned(self) -> bool:
        return self.outcome is RunOutcome.CLEAN or self.lost_seconds is not None

    @property
    def uncontended_seconds(self) -> float:
        return self.seconds - (self.lost_seconds or 0)

    @property
    def seconds_in_stages(self) -> float:
        return sum(step.seconds for step in self.steps) if self.stage_seconds is None else self.stage_seconds


class PredictionAccuracy(Schema):
    """How predictions compared with the clean runs that followed them."""

    runs: int = 0
    """Number of clean runs that had a prediction."""
    inside: int = 0
    """Number of those runs whose runtime was inside the 90% prediction interval."""
    mean_error_percent: float = 0
    """Mean absolute error, as a percentage of the actual runtime."""


class JobHistory(Schema):
    """A bounded summary of a job's runs, and the model fitted to them."""

    run_count: int = 0
    """Number of runs recorded so far, whatever their outcome."""
    model: RuntimeModel | None = None
    """The fitted runtime model. Absent until a run has succeeded."""
    demand: ResourceDemand | None = None
    """Resources that one task used on average in recent runs."""
    slowed_by: dict[str, int] = Field(default_factory=dict)
    """Each kind of contention that slowed one of the last 24 runs, with the value of runCount when it last did."""
    habits: dict[str, list[list[float]]] = Field(default_factory=dict)
    """Baseline for detecting contention. For each kind of stage and each recent clean run: the seconds of run time,
    shuffle fetch wait and shuffle write per second of CPU time, and then the seconds of run time per million
    records."""
    settings: dict[str, str] = Field(default_factory=dict)
    """Spark version of the latest clean run, and those of its settings that most often affect runtime."""
    accuracy: PredictionAccuracy = PredictionAccuracy()
    """How the predictions compared with the clean runs that followed them."""
    runs: list[RunRecord] = Field(default_factory=list)
    """The latest runs and the most informative earlier ones, oldest first."""
    marks: list[str] = Field(default_factory=list)
    """Fingerprints of the latest runs, which keep a run from being counted twice. Once the list is full, older runs are
    ignored."""


class CpuUseHistory(Schema):
    code: str
    """Digest of the images, files and arguments of the measured runs."""
    use: list[float] = Field(default_factory=list, max_length=MAX_CPU_USE_RUNS)
    """For each of the latest runs, the 90th percentile of its executors' CPU use, as a fraction of their cores."""
    back_off_runs: int = 0
    """Number of runs that must still complete with the job's own request, because one lacked CPU."""
    diagnoses: list[str] = Field(default_factory=list, max_length=MAX_CPU_USE_RUNS)
    """Names of the latest runs' SparkDiagnoses, which keep a run from being counted twice."""


class ProfileSpec(Schema):
    job: str = Field(max_length=names.MAX_JOB_NAME_LENGTH)
    """Name of the job: its elbowroom.io/job annotation, or its applications' name without the parts that vary between
    runs."""


class ProfileStatus(JobHistory):
    updated: datetime | None = None
    """When a run was last added. The profile expires 400 days later."""
    tuning: TuningState | None = None
    """The configurations that the job has tried, and the recommendation for its next run."""
    cpu_use: CpuUseHistory | None = None
    """The executors' CPU use as the kubelets measured it, from which right-sizing takes their request."""
    submitted_conf: dict[str, str] | None = None
    """For a job without a SparkApplication, the Spark properties that sized its latest run, before any tuning."""
    entry_point: str | None = Field(default=None, max_length=64)
    """Digest of the latest run's main class, application file and image repository. Jobs that share it are similar."""

    def with_history(self, history: JobHistory) -> "ProfileStatus":
        return self.model_copy(update={name: getattr(history, name) for name in JobHistory.model_fields})


class SparkProfile(CustomResource):
    """Stores what Elbowroom has learned about one recurring job. Delete it to reset the job's history."""

    KIND = names.SPARK_PROFILE

    spec: ProfileSpec
    """Identifies the job."""
    status: ProfileStatus = Field(default_factory=ProfileStatus)
    """A bounded summary of the job's runs, and the model fitted to them."""


class _StatusDigest(Schema):
    model: RuntimeModel | None = None
    demand: ResourceDemand | None = None
    slowed_by: dict[str, int] = Field(default_factory=dict)
    run_count: int = 0
    updated: datetime | None = None
    tuning: TuningDigest | None = None
    cpu_use: CpuUseHistory | None = None
    submitted_conf: dict[str, str] | None = None
    entry_point: str | None = None


class ProfileDigest(CustomResource):
    """The fields of a SparkProfile that are cached in memory."""

    KIND = names.SPARK_PROFILE

    status: _StatusDigest = _StatusDigest()


class PackedProfile(msgspec.Struct, frozen=True, gc=False):
    """A digest kept as compressed JSON, to save memory. Only running jobs need theirs decoded."""

    namespace: str
    name: str
    updated: datetime | None
    entry_point: str | None  # None until the job has a model.
    evidence: ScalingEvidence | None
    packed: bytes

    @property
    def digest(self) -> ProfileDigest:
        return _unpacked(self.packed)


def pack_profile(body: bytes) -> PackedProfile:
    """Packs the digest of a SparkProfile's JSON. Raises ValueError if it is not valid."""
    digest = ProfileDigest.model_validate_json(body)
    metadata, packed = digest.metadata, digest.model_dump_json(include={"metadata": {"name"}, "status": True})
    status, model = digest.status, digest.status.model
    entry_point, evidence = (status.entry_point, model.evidence) if model else (None, None)
    return PackedProfile(
        metadata.namespace or "",
        metadata.name,
        status.updated,
        entry_point,
        evidence,
        zlib.compress(packed.encode(), 1),
    )


@lru_cache(256)
def _unpacked(packed: bytes) -> ProfileDigest:
    return ProfileDigest.model_validate_json(zlib.decompress(packed))
