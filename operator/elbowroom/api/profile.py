"""SparkProfile: the history of one recurring job."""

from datetime import datetime
from enum import StrEnum
from functools import lru_cache

import msgspec
from pydantic import Field

from elbowroom.api import names
from elbowroom.api.meta import CustomResource, Schema
from elbowroom.api.runtime_model import AllocationLimit, RuntimeEstimate, RuntimeModel
from elbowroom.api.tuning import TuningDigest, TuningState


class ResourceDemand(Schema):
    """What one running task uses on average. Multiply by an executor's cores for the executor's demand."""

    cpu_cores: float | None = None
    """Cores kept busy. Absent before Spark 2.1, which did not record CPU time."""
    memory_bytes: int | None = None
    """The peak of the largest executor, not of one task. Absent where Spark did not sample it."""
    disk_bytes_per_second: float
    """Shuffle files and spills, written and read."""
    network_bytes_per_second: float
    """Remote shuffle blocks, input and output. Input and output are taken to be remote."""


class StepSource(StrEnum):
    """Where a step's data comes from."""

    INPUT = "Input"
    CACHE = "Cache"
    SHUFFLE = "Shuffle"
    GENERATED = "Generated"


class Partitioning(StrEnum):
    """What a step's task count seems to follow, as far as one run shows."""

    INPUT = "Input"
    CORES = "Cores"
    ADAPTIVE = "Adaptive"
    FIXED = "Fixed"


class StepRecord(Schema):
    """The groups of overlapping stages that did the same thing in one run."""

    key: str
    """A digest of what they did. Empty for a pool of lesser steps."""
    source: StepSource
    """Where their data came from."""
    split: Partitioning
    """What their task count seems to follow."""
    cached_table: bool = False
    """Whether they read a cached table, as opposed to a cached RDD."""
    repeats: int
    """How many groups there were, as in a loop."""
    seconds: float
    """Their time in all, less any wait for executors."""
    tasks: float
    """Tasks in one group."""
    read: float
    """Bytes that one group read; for generated data, records."""
    warm_up: float | None = None
    """Seconds by which an executor's first tasks outlasted its later ones. Absent if there were no later ones."""
    overhead: float
    """Seconds that it took to schedule and start one task."""
    spread: float
    """The spread of task times, as a share of their median."""
    skew: float
    """The longest task over the mean."""


class RunOutcome(StrEnum):
    """How a run went. Only a clean one teaches the runtime."""

    CLEAN = "Clean"
    CONTENDED = "Contended"
    FAILED = "Failed"
    INCOMPLETE = "Incomplete"


class RunRecord(Schema):
    """One run of the job."""

    id: str
    """The Spark application id."""
    started: float
    """Seconds since the epoch."""
    seconds: float
    """From application start to end."""
    predicted: RuntimeEstimate | None = None
    """What was predicted before it started."""
    outcome: RunOutcome
    """Only clean runs teach the runtime."""
    cores: int
    """The most executor cores that it held at once."""
    allocation_limit: AllocationLimit | None = None
    """What kept it from holding more, if it used dynamic allocation."""
    task_cores: int = 1
    """Cores that one task takes."""
    declared_size: float | None = None
    """The input size that the user stated, in the user's unit."""
    input_bytes: int = 0
    """Bytes read, not counting the cache."""
    input_records: int = 0
    """Records read or generated, not counting the cache."""
    task_seconds: float = 0
    """The time of all tasks together."""
    cache_bytes_per_core: float
    """The memory that could hold cached data."""
    shuffle_partitions: int
    """The most partitions that adaptive execution could leave."""
    demand: ResourceDemand | None = None
    """What it asked of its machines."""
    steps: list[StepRecord] = Field(default_factory=list)
    """Where its time went. Kept for clean runs only."""


class PredictionAccuracy(Schema):
    """How predictions compared with the clean runs that followed them."""

    runs: int = 0
    """Runs that had a prediction."""
    inside: int = 0
    """Those that ended inside the 90% interval."""
    mean_error_percent: float = 0
    """The mean of the absolute error, as a percentage of the real runtime."""


class JobHistory(Schema):
    """A bounded summary of a job's runs, and the model fitted to them."""

    run_count: int = 0
    """Every run counted so far, whatever its outcome."""
    model: RuntimeModel | None = None
    """Absent until a run has succeeded undisturbed."""
    demand: ResourceDemand | None = None
    """What recent runs asked of their machines."""
    slowed_by: dict[str, int] = Field(default_factory=dict)
    """Each kind of contention that has slowed one of the last 24 runs, with the run count at that time."""
    habits: dict[str, list[list[float]]] = Field(default_factory=dict)
    """By kind of stage, for each of the latest clean runs: the seconds of running, of waiting for shuffle blocks, and
    of writing them, that went with one second of CPU."""
    settings: dict[str, str] = Field(default_factory=dict)
    """The Spark version of the latest clean run, and those of its settings that most often change a runtime."""
    accuracy: PredictionAccuracy = PredictionAccuracy()
    """How good the predictions have been."""
    runs: list[RunRecord] = Field(default_factory=list)
    """The latest runs and the most instructive earlier ones, oldest first."""
    marks: list[str] = Field(default_factory=list)
    """A mark for each of the latest runs, so that none is counted twice. Once full, older runs are ignored."""


class ProfileSpec(Schema):
    job: str = Field(max_length=names.MAX_JOB_NAME_LENGTH)
    """The job: its elbowroom.io/job annotation, or its applications' name without what varies from run to run."""


class ProfileStatus(JobHistory):
    updated: datetime | None = None
    """When a run was last added. A profile expires 400 days after that."""
    tuning: TuningState | None = None
    """The settings that it has run with, and the recommendation for its next run."""

    def with_history(self, history: JobHistory) -> "ProfileStatus":
        return self.model_copy(update={name: getattr(history, name) for name in JobHistory.model_fields})


class SparkProfile(CustomResource):
    """What Elbowroom has learned of one recurring job. Delete it to make Elbowroom forget the job."""

    KIND = names.SPARK_PROFILE

    spec: ProfileSpec
    """Which job this is."""
    status: ProfileStatus = Field(default_factory=ProfileStatus)
    """A bounded summary of its runs, and the model fitted to them."""


class _ModelOnly(Schema):
    model: RuntimeModel | None = None
    demand: ResourceDemand | None = None
    slowed_by: dict[str, int] = Field(default_factory=dict)
    run_count: int = 0
    updated: datetime | None = None
    tuning: TuningDigest | None = None


class ProfileDigest(CustomResource):
    """As much of a SparkProfile as is worth caching."""

    KIND = names.SPARK_PROFILE

    status: _ModelOnly = _ModelOnly()


class PackedProfile(msgspec.Struct, frozen=True, gc=False):
    """A digest as JSON, which takes a tenth of the memory. Few jobs are running at any one time."""

    namespace: str
    name: str
    updated: datetime | None
    packed: bytes

    @property
    def digest(self) -> ProfileDigest:
        return _unpacked(self.packed)


def pack_profile(body: bytes) -> PackedProfile:
    """Raises ValueError."""
    digest = ProfileDigest.model_validate_json(body)
    metadata, packed = digest.metadata, digest.model_dump_json(include={"metadata": {"name"}, "status": True})
    return PackedProfile(metadata.namespace or "", metadata.name, digest.status.updated, packed.encode())


_unpacked = lru_cache(256)(ProfileDigest.model_validate_json)
