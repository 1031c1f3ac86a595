"""What a SparkProfile keeps for tuning, and the recommendation that comes of it."""

import math
import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from elbowroom.api.conf.parameters import (
    COUNT_PARAMETERS,
    MIN_HEAP_MIB,
    MIN_OVERHEAD_MIB,
    OVERHEAD_OF,
    Configuration,
    Parameter,
    StoredConfiguration,
    format_value,
    parse_value,
)
from elbowroom.api.cost_model import CostModel
from elbowroom.api.meta import Schema
from elbowroom.errors import InputError
from elbowroom.text import printable

MAX_TRIALS = 10
Size = Annotated[str, Field(max_length=16, pattern=r"^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$")]
Count = Annotated[int, Field(ge=1, le=1_000_000)]


class TuningGoal(StrEnum):
    FASTEST = "Fastest"
    CHEAPEST = "Cheapest"
    WITHIN_DEADLINE = "CheapestWithinDeadline"


class CountRange(Schema):
    min: Count | None = None
    """The least."""
    max: Count | None = None
    """The most."""


class SizeRange(Schema):
    min: Size | None = None
    """The least, such as 512m or 4Gi."""
    max: Size | None = None
    """The most."""


class TuningBounds(Schema):
    """The values that tuning may set. One that a job states itself may stay outside them."""

    executors: CountRange | None = None
    """Without a max, all cores together may grow to four times the job's own."""
    cores: CountRange | None = None
    """Of one executor. Without a max, 8."""
    max_total_cores: Count | None = None
    """Executors times cores."""
    memory: SizeRange | None = None
    """An executor's heap. Without a max, eight times the job's own, as for the other memories."""
    memory_overhead: SizeRange | None = None
    """An executor's memory outside the heap."""
    shuffle_partitions: CountRange | None = None
    """spark.sql.shuffle.partitions. Without a max, 20,000."""
    split_size: SizeRange | None = None
    """spark.sql.files.maxPartitionBytes. Without them, 16m to 1g."""
    broadcast_threshold: SizeRange | None = None
    """spark.sql.autoBroadcastJoinThreshold, where 0m is off. Without a max, 256m."""
    driver_memory: SizeRange | None = None
    """It is changed only after the driver has run out of it."""
    driver_memory_overhead: SizeRange | None = None
    """Likewise."""

    def limit(self, knob: Parameter, end: str) -> int | None:
        value = (self.model_dump(exclude_none=True).get(knob) or {}).get(end)
        return None if value is None else parse_value(knob, str(value))

    @property
    def validation_error(self) -> str | None:
        for knob in Parameter:
            least, most = self.limit(knob, "min"), self.limit(knob, "max")
            if least is not None and most is not None and least > most:
                return f"{knob}.min ({format_value(knob, least)}) is over {knob}.max ({format_value(knob, most)})"
            if knob in (Parameter.MEMORY, Parameter.DRIVER_MEMORY) and most is not None and most < MIN_HEAP_MIB:
                return f"{knob}.max ({format_value(knob, most)}) is under the {MIN_HEAP_MIB}m that Spark needs"
        fewest = (self.limit(Parameter.EXECUTORS, "min") or 1) * (self.limit(Parameter.CORES, "min") or 1)
        if fewest > (self.max_total_cores or math.inf):
            return f"executors.min times cores.min ({fewest}) is over maxTotalCores ({self.max_total_cores})"
        return None


class Objective(Schema):
    """What the job and its policy asked for, at its latest run."""

    goal: TuningGoal = TuningGoal.WITHIN_DEADLINE
    """What to optimise."""
    deadline_seconds: float | None = Field(default=None, gt=0)
    """Without one, CheapestWithinDeadline allows 10% over the job's own runtime."""
    bounds: TuningBounds = TuningBounds()
    """From the policy."""
    max_trials: int = Field(default=MAX_TRIALS, ge=1, le=MAX_TRIALS)
    """From the policy."""
    node_cores: float | None = None
    """The most that an executor could request on any of its nodes."""
    node_memory: float | None = None
    """Likewise, in MiB."""


def parse_goal(text: str) -> TuningGoal:
    goals = {goal.lower(): goal for goal in TuningGoal} | {"deadline": TuningGoal.WITHIN_DEADLINE}
    if goal := goals.get(re.sub(r"[\s_-]+", "", text.lower())):
        return goal
    raise InputError(f'"{printable(text, 40)}" is not a goal; write fastest, cheapest or cheapest-within-deadline')


MAX_STORED_TRIALS = 13
MAX_LIMITATIONS = 3


class MemoryShortage(StrEnum):
    """What a run that ran out of memory needs."""

    HEAP = "Heap"
    OVERHEAD = "Overhead"
    PARTITIONS = "Partitions"
    BROADCAST = "Broadcast"
    DRIVER_HEAP = "DriverHeap"
    DRIVER_OVERHEAD = "DriverOverhead"


class TrialResult(StrEnum):
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    EXCUSED = "Excused"  # It failed, and its setting was not why.


class InputSize(Schema):
    """A run's input."""

    declared: float | None = Field(default=None, gt=0)
    """From the elbowroom.io/input-size annotation."""
    records: int | None = Field(default=None, gt=0)
    """From the event log of a run that succeeded."""

    def ratio_to(self, other: "InputSize") -> float:
        """1 where they cannot be compared."""
        pairs = (self.declared, other.declared), (self.records, other.records)
        return next((min(max(own / theirs, 1e-6), 1e6) for own, theirs in pairs if own and theirs), 1)


class Trial(Schema):
    """One run, and the setting that it had."""

    id: str
    """Tells it from other runs."""
    started: float
    """Seconds since the epoch."""
    setting: StoredConfiguration
    """Sizes are in MiB."""
    result: TrialResult
    """Excused means that it failed, and its setting was not why."""
    shortage: MemoryShortage | None = None
    """What it ran short of, even if it survived."""
    seconds: float | None = Field(default=None, gt=0)
    """Its runtime, less what neighbours and lost nodes are known to have cost."""
    doubt: float = Field(default=0, ge=0)
    """How much less that runtime is trusted for them, as a share of it."""
    volume: InputSize = InputSize()
    """Its input."""
    peak_heap: int | None = Field(default=None, ge=0)
    """Of the fullest executor, in MiB, where it was sampled often enough."""
    peak_overhead: int | None = Field(default=None, ge=0)
    """What its processes held beyond that."""
    barrier_cores: int | None = Field(default=None, ge=0)
    """The cores that its largest barrier stage needs at once. 0 if it has none, and absent if that is not known."""

    @property
    def is_good(self) -> bool:
        return self.result is TrialResult.SUCCEEDED and not self.shortage


class LimitationReason(StrEnum):
    SMALL_FILES = "SmallFiles"
    QUERY = "Query"
    BAD_NODE = "BadNode"
    QUOTA = "Quota"
    STREAMING = "Streaming"


class Limitation(Schema):
    """Something that no setting mends."""

    reason: LimitationReason
    """Which."""
    message: str
    """What it cost, and what would help."""


class RecommendationStep(StrEnum):
    FIRST = "First"
    EXPLORE = "Explore"
    REPAIR = "Repair"
    TRIM = "Trim"
    REVERT = "Revert"
    SETTLED = "Settled"
    NONE = "None"


class RecommendationEvidence(StrEnum):
    ESTIMATED = "Estimated"
    VERIFIED = "Verified"


class Recommendation(Schema):
    """What the job's next run should have."""

    step: RecommendationStep
    """First comes from one run, and Explore from several. Repair follows a lack of memory, and Trim takes back what it
    did not need. Revert follows a failure or a regression. Settled has little left to gain. None changes nothing."""
    evidence: RecommendationEvidence
    """Verified if the job has succeeded with exactly this."""
    goal: TuningGoal
    """What it is for."""
    message: str
    """For people."""
    changes: dict[str, str] = Field(default_factory=dict)
    """The Spark settings that differ from the manifest's."""
    setting: StoredConfiguration
    """All that is tuned, with sizes in MiB."""
    seconds: float | None = None
    """The runtime, on the latest input."""
    runtime_change_percent: int | None = None
    """Against the job's own setting."""
    cost_change_percent: int | None = None
    """Likewise, of core-hours, counting 8 GiB as a core."""
    limits: list[Limitation] = Field(default_factory=list, max_length=MAX_LIMITATIONS)
    """Where tuning cannot help."""


class JobRequirements(Schema):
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


class TuningState(Schema):
    """The search for a job's best setting."""

    aim: Objective
    """What it is after."""
    written: StoredConfiguration
    """What the latest manifest asked for."""
    own: StoredConfiguration
    """The last such setting that was not a recommendation taken up. Gains and growth are measured from it."""
    own_since: float = 0
    """When the first run with that setting started. Earlier runs do not show that less memory is enough."""
    program: str | None = Field(default=None, max_length=64)
    """A digest of the runs' main class, file and arguments, without dates. A run with another starts a new search."""
    pinned: list[Parameter] = Field(default_factory=list)
    """What cannot be tuned, such as a setting that the job's code overrides."""
    unset: list[Parameter] = Field(default_factory=list)
    """What its author left to a default."""
    cpu_amounts: dict[str, float] = Field(default_factory=dict, max_length=2)
    """An executor's CPU request and limit, where the manifest states them."""
    overhead_factor: float | None = Field(default=None, ge=0)
    """The share of the heap that the overhead is, unless the manifest states it."""
    runs_on_jvm: bool = True
    """False for Python and R, whose workers live in the overhead."""
    min_overhead: int = Field(default=MIN_OVERHEAD_MIB, ge=0)
    """spark.executor.minMemoryOverhead, in MiB."""
    initial_heap: int = Field(default=0, ge=0)
    """The -Xms among an executor's Java options, in MiB."""
    extra_memory: int = Field(default=0, ge=0)
    """An executor's off-heap and PySpark memory, in MiB."""
    trials: list[Trial] = Field(min_length=1, max_length=MAX_STORED_TRIALS)
    """Oldest first."""
    sketch: CostModel | None = None
    """Of the latest run with the best setting."""
    sketch_volume: InputSize = InputSize()
    """That run's input."""
    limits: list[Limitation] = Field(default_factory=list, max_length=MAX_LIMITATIONS)
    """From the latest run."""
    best: StoredConfiguration | None = None
    """The best setting with which the job has succeeded."""
    fallback: StoredConfiguration | None = None
    """For a run that is unlike those so far: the manifest's setting, unless that has run out of memory."""
    volume: InputSize = InputSize()
    """The input of the latest run that had a known one."""
    requirements: JobRequirements | None = None
    """What the job needs. Without them, admission applies only a repair that takes nothing from the manifest."""
    recommendation: Recommendation | None = None
    """For the next run."""

    @property
    def barrier_cores(self) -> int | None:
        """The cores that the job's barrier stages need at once. None if no run has shown whether it has any."""
        return max((trial.barrier_cores for trial in self.trials if trial.barrier_cores is not None), default=None)


class SparkDefaults(Schema):
    """In Enforce, each is set at admission where an application states no value of its own."""

    executors: Count | None = None
    """Not under dynamic allocation."""
    cores: Count | None = None
    """Of one executor."""
    memory: Size | None = None
    """An executor's heap, such as 2g or 2Gi."""
    memory_overhead: Size | None = None
    """An executor's memory outside the heap."""
    shuffle_partitions: Count | None = None
    """spark.sql.shuffle.partitions."""
    split_size: Size | None = None
    """spark.sql.files.maxPartitionBytes."""
    broadcast_threshold: Size | None = None
    """spark.sql.autoBroadcastJoinThreshold, where 0m is off."""
    driver_memory: Size | None = None
    """The driver's heap."""
    driver_memory_overhead: Size | None = None
    """The driver's memory outside the heap."""

    @property
    def configuration(self) -> Configuration:
        stated = self.model_dump(exclude_none=True)
        return {knob: parse_value(knob, str(stated[knob])) for knob in Parameter if knob in stated}

    @property
    def validation_error(self) -> str | None:
        too_small = (knob for knob, size in self.configuration.items() if knob in OVERHEAD_OF and size < MIN_HEAP_MIB)
        return next((f"{knob} is under the {MIN_HEAP_MIB}m that Spark needs" for knob in too_small), None)


def defaults_of(setting: Mapping[Parameter, int]) -> SparkDefaults:
    return SparkDefaults.model_validate(
        {knob: n if knob in COUNT_PARAMETERS else format_value(knob, n) for knob, n in setting.items()}
    )


class _ObjectiveDigest(Schema):
    goal: TuningGoal = TuningGoal.WITHIN_DEADLINE
    deadline_seconds: float | None = None


class _RecommendationDigest(Schema):
    step: RecommendationStep
    evidence: RecommendationEvidence
    setting: StoredConfiguration


class TuningDigest(Schema):
    aim: _ObjectiveDigest
    written: StoredConfiguration
    own: StoredConfiguration
    program: str | None = None
    pinned: list[Parameter] = Field(default_factory=list)
    best: StoredConfiguration | None = None
    fallback: StoredConfiguration | None = None
    volume: InputSize = InputSize()
    requirements: JobRequirements | None = None
    recommendation: _RecommendationDigest | None = None
