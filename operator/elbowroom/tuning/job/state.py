"""What a SparkProfile keeps for tuning, and the recommendation that comes of it."""

from enum import StrEnum

from pydantic import Field

from elbowroom.api.conf.setting import USUAL_OVERHEAD, Knob, StoredSetting
from elbowroom.api.schema import Schema
from elbowroom.tuning.job.aim import Aim, Goal
from elbowroom.tuning.job.sketch import Sketch

KEPT_TRIALS = 13
MOST_LIMITS = 3
LIKE_INPUT = 1.5  # What was learned on one input holds for up to this many times as much.


class Shortage(StrEnum):
    """What a run that ran out of memory needs."""

    HEAP = "Heap"
    OVERHEAD = "Overhead"
    PARTITIONS = "Partitions"
    BROADCAST = "Broadcast"
    DRIVER_HEAP = "DriverHeap"
    DRIVER_OVERHEAD = "DriverOverhead"


class Result(StrEnum):
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    EXCUSED = "Excused"  # It failed, and its setting was not why.


class Volume(Schema):
    """A run's input."""

    declared: float | None = Field(default=None, gt=0)
    """From the elbowroom.io/input-size annotation."""
    records: int | None = Field(default=None, gt=0)
    """From the event log of a run that succeeded."""

    def over(self, other: "Volume") -> float:
        """1 where they cannot be compared."""
        pairs = (self.declared, other.declared), (self.records, other.records)
        return next((min(max(own / theirs, 1e-6), 1e6) for own, theirs in pairs if own and theirs), 1)


class Trial(Schema):
    """One run, and the setting that it had."""

    id: str
    """Tells it from other runs."""
    started: float
    """Seconds since the epoch."""
    setting: StoredSetting
    """Sizes are in MiB."""
    result: Result
    """Excused means that it failed, and its setting was not why."""
    shortage: Shortage | None = None
    """What it ran short of, even if it survived."""
    seconds: float | None = Field(default=None, gt=0)
    """Its runtime, less what neighbours and lost nodes are known to have cost."""
    doubt: float = Field(default=0, ge=0)
    """How much less that runtime is trusted for them, as a share of it."""
    volume: Volume = Volume()
    """Its input."""
    peak_heap: int | None = Field(default=None, ge=0)
    """Of the fullest executor, in MiB, where it was sampled often enough."""
    peak_overhead: int | None = Field(default=None, ge=0)
    """What its processes held beyond that."""
    barrier_cores: int | None = Field(default=None, ge=0)
    """The cores that its largest barrier stage needs at once. 0 if it has none, and absent if that is not known."""

    @property
    def is_good(self) -> bool:
        return self.result is Result.SUCCEEDED and not self.shortage


class Obstacle(StrEnum):
    SMALL_FILES = "SmallFiles"
    QUERY = "Query"
    BAD_NODE = "BadNode"
    QUOTA = "Quota"
    STREAMING = "Streaming"


class Limit(Schema):
    """Something that no setting mends."""

    reason: Obstacle
    """Which."""
    message: str
    """What it cost, and what would help."""


class Step(StrEnum):
    FIRST = "First"
    EXPLORE = "Explore"
    REPAIR = "Repair"
    TRIM = "Trim"
    REVERT = "Revert"
    SETTLED = "Settled"
    NONE = "None"


class Evidence(StrEnum):
    ESTIMATED = "Estimated"
    VERIFIED = "Verified"


class Recommendation(Schema):
    """What the job's next run should have."""

    step: Step
    """First comes from one run, and Explore from several. Repair follows a lack of memory, and Trim takes back what it
    did not need. Revert follows a failure or a regression. Settled has little left to gain. None changes nothing."""
    evidence: Evidence
    """Verified if the job has succeeded with exactly this."""
    goal: Goal
    """What it is for."""
    message: str
    """For people."""
    changes: dict[str, str] = Field(default_factory=dict)
    """The Spark settings that differ from the manifest's."""
    setting: StoredSetting
    """All that is tuned, with sizes in MiB."""
    seconds: float | None = None
    """The runtime, on the latest input."""
    runtime_change_percent: int | None = None
    """Against the job's own setting."""
    cost_change_percent: int | None = None
    """Likewise, of core-hours, counting 8 GiB as a core."""
    limits: list[Limit] = Field(default_factory=list, max_length=MOST_LIMITS)
    """Where tuning cannot help."""


class Requirements(Schema):
    """What a job's runs have shown that it needs, in brief, for checks at admission. Sizes are in MiB."""

    heap: int = Field(default=0, ge=0)
    """An executor's heap, with the cores that its manifest last had."""
    heap_per_core: int = Field(default=0, ge=0)
    """How much more heap it needs for each further core."""
    overhead: int = Field(default=0, ge=0)
    """An executor's overhead, with the cores that its manifest last had."""
    overhead_per_core: int = Field(default=0, ge=0)
    """How much more overhead it needs for each further core."""
    barrier_cores: int = Field(default=0, ge=0)
    """The cores that its largest barrier stage needs at once."""


class Tuning(Schema):
    """The search for a job's best setting."""

    aim: Aim
    """What it is after."""
    written: StoredSetting
    """What the latest manifest asked for."""
    own: StoredSetting
    """The last such setting that was not a recommendation taken up. Gains and growth are measured from it."""
    own_since: float = 0
    """When the first run with that setting started. Earlier runs do not show that less memory is enough."""
    program: str | None = Field(default=None, max_length=64)
    """A digest of the runs' main class, file and arguments, without dates. A run with another starts a new search."""
    pinned: list[Knob] = Field(default_factory=list)
    """What cannot be tuned, such as a setting that the job's code overrides."""
    unset: list[Knob] = Field(default_factory=list)
    """What its author left to a default."""
    cpu_amounts: dict[str, float] = Field(default_factory=dict, max_length=2)
    """An executor's CPU request and limit, where the manifest states them."""
    overhead_factor: float | None = Field(default=None, ge=0)
    """The share of the heap that the overhead is, unless the manifest states it."""
    runs_on_jvm: bool = True
    """False for Python and R, whose workers live in the overhead."""
    min_overhead: int = Field(default=USUAL_OVERHEAD, ge=0)
    """spark.executor.minMemoryOverhead, in MiB."""
    initial_heap: int = Field(default=0, ge=0)
    """The -Xms among an executor's Java options, in MiB."""
    extra_memory: int = Field(default=0, ge=0)
    """An executor's off-heap and PySpark memory, in MiB."""
    trials: list[Trial] = Field(min_length=1, max_length=KEPT_TRIALS)
    """Oldest first."""
    sketch: Sketch | None = None
    """Of the latest run with the best setting."""
    sketch_volume: Volume = Volume()
    """That run's input."""
    limits: list[Limit] = Field(default_factory=list, max_length=MOST_LIMITS)
    """From the latest run."""
    best: StoredSetting | None = None
    """The best setting with which the job has succeeded."""
    fallback: StoredSetting | None = None
    """For a run that is unlike those so far: the manifest's setting, unless that has run out of memory."""
    volume: Volume = Volume()
    """The input of the latest run that had a known one."""
    requirements: Requirements | None = None
    """What the job needs. Without them, admission applies only a repair that takes nothing from the manifest."""
    recommendation: Recommendation | None = None
    """For the next run."""

    @property
    def barrier_cores(self) -> int | None:
        """The cores that the job's barrier stages need at once. None if no run has shown whether it has any."""
        return max((trial.barrier_cores for trial in self.trials if trial.barrier_cores is not None), default=None)

    def implied_overhead(self, heap: int) -> int:
        """The overhead that Spark would give an executor with this heap. 0 if the manifest states the overhead."""
        return 0 if self.overhead_factor is None else max(int(self.overhead_factor * heap), self.min_overhead)
