"""SparkPolicy: what Elbowroom may do, and to which applications."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from elbowroom.api import names
from elbowroom.api.advice import AdvicePolicy, ClusterAdvice
from elbowroom.api.meta import (
    Condition,
    CustomResource,
    LabelSelector,
    ObjectMeta,
    Schema,
)
from elbowroom.api.tuning import MAX_TRIALS, SparkDefaults, TuningBounds, TuningGoal
from elbowroom.units import parse_duration

STEERING_CONDITION = "Steering"
LOG_VOLUMES_CONDITION = "LogVolumes"
TUNING_CONDITION = "Tuning"
MAX_RULES = 16

Duration = Annotated[str, Field(max_length=32, pattern=r"^([0-9]{1,6}(\.[0-9]{1,3})? ?[smhdSMHD] ?)+$")]
Location = Annotated[str, Field(max_length=500, pattern=r"^(/|[A-Za-z][A-Za-z0-9]*:/)")]


class Mode(StrEnum):
    OBSERVE = "Observe"
    STEER = "Steer"
    ENFORCE = "Enforce"


class AdmissionAction(StrEnum):
    ADMIT = "Admit"
    WARN = "Warn"
    HOLD = "Hold"
    DENY = "Deny"


class AdmissionRule(Schema):
    """Applies when all of its tests hold. What is not known, such as a new job's runtime, passes no test."""

    model_config = ConfigDict(
        json_schema_extra={
            "x-kubernetes-validations": [
                {
                    "rule": "has(self.risk) || has(self.runtimeOver) || has(self.coreHoursOver) || self.missesDeadline",
                    "message": "a rule needs risk, runtimeOver, coreHoursOver or missesDeadline",
                }
            ]
        }
    )

    action: AdmissionAction
    """Below Enforce, Hold and Deny only warn of what they would have done."""
    risk: Literal["Medium", "High"] | None = None
    """The interference risk is this or higher."""
    runtime_over: Duration | None = None
    """The predicted runtime, with the predicted slowdown, is over this."""
    core_hours_over: float | None = Field(default=None, ge=0)
    """That runtime times the executors' cores is over this."""
    misses_deadline: bool = False
    """That runtime is over the application's elbowroom.io/deadline."""


class AdmissionPolicy(Schema):
    rules: list[AdmissionRule] = Field(default_factory=list, max_length=MAX_RULES)
    """The first that applies decides. With none, the application is admitted."""
    max_hold: Duration = "15m"
    """The longest that an application is held, such as 90s or 1h30m."""
    release_interval: Duration = "15s"
    """The least time between two releases, unless a hold has reached its limit."""


class PlacementPolicy(Schema):
    enabled: bool = True
    """In Steer and Enforce, give new executor pods a preference for nodes that are not short of what they need."""
    percent: int = Field(default=100, ge=0, le=100)
    """The share of recurring jobs that are steered. The rest are controls."""
    spread: Literal["Never", "FixedPools", "Always"] = "FixedPools"
    """Where executors with the same bottleneck are spread. On an autoscaled pool, spreading can buy or keep nodes."""
    other_schedulers: bool = False
    """Steer under YuniKorn and Volcano too, which may ignore preferences, and may treat an eviction as a gang's end."""
    random_percent: int = Field(default=0, ge=0, le=100)
    """The share of steered jobs' executors that prefer a node drawn at random instead, even a busy one. A few percent
    let `elbowroom simulate` tell what a node's load costs from what a job's own work does."""


class MovePolicy(Schema):
    enabled: bool = True
    """In Steer and Enforce, evict an executor that a neighbour slows, where that is expected to pay."""
    percent: int = Field(default=100, ge=0, le=100)
    """The share of recurring jobs whose executors may be moved. Only those that are steered can be."""
    max_per_attempt: int = Field(default=2, ge=0, le=10)
    """The most evictions in one attempt of an application."""
    cooldown: Duration = "2m"
    """The least time between two evictions in one attempt, such as 90s or 2m."""
    max_per_node: int = Field(default=2, ge=0, le=1000)
    """The most evictions from one node in ten minutes, counting every policy's."""
    max_per_cluster: int = Field(default=10, ge=0, le=1000)
    """The most evictions in the whole cluster in ten minutes, counting every policy's."""
    streaming: bool = False
    """Move the executors of streaming jobs too."""
    despite_do_not_disrupt: bool = False
    """Move pods that are annotated karpenter.sh/do-not-disrupt, or not safe to evict, too."""
    despite_cached_blocks: bool = False
    """Move executors that hold cached blocks, too. Spark computes lost blocks again, unless they are a
    localCheckpoint's: then the job fails."""
    decommission: bool = False
    """In Enforce, turn on Spark's graceful decommissioning at admission, where the application does not set it. The
    image must have /opt/decom.sh."""

    @property
    def cooldown_seconds(self) -> float:
        return parse_duration(self.cooldown)


class EventLogPolicy(Schema):
    allowed_locations: list[Location] = Field(default_factory=list, max_length=64)
    """Prefixes under which event logs may be read, such as s3a://logs/{namespace}. `{namespace}` stands for the
    application's namespace. With none, no log is read and no runtime is learned."""

    def allowed_for(self, namespace: str) -> list[str]:
        return [location.replace("{namespace}", namespace) for location in self.allowed_locations]


class DiagnosisPolicy(Schema):
    name_other_namespaces: bool = False
    """Let a diagnosis name a neighbour that is in another namespace than the application."""
    retention: Duration = "7d"
    """How long a SparkDiagnosis is kept after its attempt ends, such as 36h or 7d."""


class TuningPolicy(Schema):
    apply: bool = False
    """In Enforce, set the recommended settings at admission, on applications annotated elbowroom.io/tune: "true"."""
    git_ops: bool = False
    """On those that Argo CD or Flux manages too, where a changed field shows as drift."""
    goal: TuningGoal = TuningGoal.WITHIN_DEADLINE
    """For applications with no elbowroom.io/goal. Without an elbowroom.io/deadline, CheapestWithinDeadline allows 10%
    over the job's own runtime."""
    bounds: TuningBounds = TuningBounds()
    """The values that may be recommended."""
    max_trials: int = Field(default=MAX_TRIALS, ge=1, le=MAX_TRIALS)
    """The most settings that a job is run with, on input of like size, before it keeps the best."""


class PolicySpec(Schema):
    mode: Mode = Mode.OBSERVE
    """Observe predicts, warns and diagnoses. Steer also steers new executor pods and moves running ones. Enforce
    also holds and denies applications and adds Spark settings, where the policy asks for that."""
    priority: int = Field(default=0, ge=-1_000_000, le=1_000_000)
    """Of the policies that cover an application, the highest wins whole. A tie goes to the first by name."""
    namespace_selector: LabelSelector = LabelSelector()
    """Covers applications in namespaces with these labels. Empty covers every namespace."""
    selector: LabelSelector = LabelSelector()
    """Covers applications with these labels. Empty covers every application."""
    admission: AdmissionPolicy = AdmissionPolicy()
    """Which applications are warned of, held or denied."""
    placement: PlacementPolicy = PlacementPolicy()
    """Steering of new executor pods."""
    moves: MovePolicy = MovePolicy()
    """Eviction of slowed executors."""
    event_logs: EventLogPolicy = EventLogPolicy()
    """Where the controller may read event logs."""
    diagnoses: DiagnosisPolicy = DiagnosisPolicy()
    """What a SparkDiagnosis may say, and how long it is kept."""
    tuning: TuningPolicy = TuningPolicy()
    """What is recommended for each recurring job, and whether it is applied."""
    defaults: SparkDefaults = SparkDefaults()
    """For what applications leave unset."""
    advice: AdvicePolicy = AdvicePolicy()
    """How status.advice is reckoned."""

    @property
    def validation_error(self) -> str | None:
        """Such bounds, or such defaults, change nothing."""
        found = {"tuning.bounds.": self.tuning.bounds.validation_error, "defaults.": self.defaults.validation_error}
        return "; ".join(where + what for where, what in found.items() if what) or None

    @property
    def steers(self) -> bool:
        return self.mode is not Mode.OBSERVE and self.placement.enabled


class PolicyStatus(Schema):
    conditions: list[Condition] = Field(default_factory=list)
    """Ready is true once the controller has read this generation. Steering is false once steered jobs have fared
    worse than the controls; any change to the spec resumes it. LogVolumes says whether the controller can read the
    allowed locations that are folders. Tuning is false while the bounds or the defaults cannot be met."""
    advice: ClusterAdvice | None = None
    """For the runs that it covered, with each list cut to ten. `elbowroom advise` prints it whole."""


class SparkPolicy(CustomResource):
    """Says what Elbowroom may do to the Spark applications that it covers. Those that none covers are observed."""

    KIND = names.SPARK_POLICY

    spec: PolicySpec = PolicySpec()
    """What is covered, and what is allowed."""
    status: PolicyStatus | None = None
    """Written by the controller."""

    @property
    def is_steering_paused(self) -> bool:
        conditions = self.status.conditions if self.status else []
        wanted = STEERING_CONDITION, "False", self.metadata.generation
        return any((one.type, one.status, one.observed_generation) == wanted for one in conditions)


DEFAULT_POLICY = SparkPolicy(metadata=ObjectMeta(name=""))


def policy_for(
    policies: Iterable[SparkPolicy], namespace_labels: Mapping[str, str], labels: Mapping[str, str]
) -> SparkPolicy:
    covering = (
        policy
        for policy in policies
        if policy.spec.namespace_selector.matches(namespace_labels) and policy.spec.selector.matches(labels)
    )
    return min(covering, key=lambda policy: (-policy.spec.priority, policy.metadata.name), default=DEFAULT_POLICY)
