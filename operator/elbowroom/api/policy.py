"""SparkPolicy, which says what Elbowroom may do, and to which applications."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from elbowroom.api import names
from elbowroom.api.advice import AdvicePolicy, ClusterAdvice
from elbowroom.api.diagnosis import MAX_RESIZES
from elbowroom.api.meta import Condition, CustomResource, LabelSelector, ObjectMeta, Schema
from elbowroom.api.reasons import PolicyCondition
from elbowroom.api.tuning import MAX_TRIALS, SparkDefaults, TuningBounds, TuningGoal
from elbowroom.units import parse_duration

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
    """A rule that matches when all of its conditions hold. A condition on an unknown value, such as a new job's
    runtime, does not hold."""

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
    """What to do with a matching application. Outside Enforce mode, Hold and Deny only produce a warning."""
    risk: Literal["Medium", "High"] | None = None
    """Matches if the interference risk is at least this level."""
    runtime_over: Duration | None = None
    """Matches if the predicted runtime, including the predicted slowdown, is longer than this, such as 1h30m."""
    core_hours_over: float | None = Field(default=None, ge=0)
    """Matches if that runtime in hours, times the total executor cores, is greater than this."""
    misses_deadline: bool = False
    """Matches if that runtime is longer than the application's elbowroom.io/deadline annotation."""


class AdmissionPolicy(Schema):
    rules: list[AdmissionRule] = Field(default_factory=list, max_length=MAX_RULES)
    """Rules in order of precedence. The first match decides, and an application that matches none is admitted."""
    max_hold: Duration = "15m"
    """Maximum time for which an application is held, such as 90s or 1h30m."""
    release_interval: Duration = "15s"
    """Minimum time between the releases of two held applications. It does not delay one whose hold has expired."""


class PlacementPolicy(Schema):
    enabled: bool = True
    """In Steer and Enforce modes, makes new executor pods prefer nodes where the resources that they need are not under
    pressure."""
    percent: int = Field(default=100, ge=0, le=100)
    """Percentage of recurring jobs that are steered. The rest form the control group."""
    spread: Literal["Never", "FixedPools", "Always"] = "FixedPools"
    """On which node pools executors with the same bottleneck are spread apart. On an autoscaled pool, spreading can add
    nodes or prevent their removal."""
    other_schedulers: bool = False
    """Also steers pods that YuniKorn or Volcano schedules. These may ignore node preferences, and may treat an eviction
    as the end of a gang."""
    random_percent: int = Field(default=0, ge=0, le=100)
    """Percentage of steered jobs' executors that prefer a random node instead, even a busy one. A few percent lets
    `elbowroom simulate` separate the effect of node load from a job's own work."""


class ResizePolicy(Schema):
    enabled: bool = True
    """In Steer and Enforce modes, raises the CPU request of an executor that other pods starve, without restarting
    it."""
    percent: int = Field(default=100, ge=0, le=100)
    """Percentage of recurring jobs whose executors may be resized. Only steered jobs are eligible."""
    raise_limits: bool = False
    """Also raises the CPU limit of an executor that its own limit throttles."""
    cap_neighbours: bool = False
    """Where the request cannot rise, limits a bursting neighbour to its own request. Only pods with the label
    elbowroom.io/allow-cpu-cap: "true" are capped."""
    max_per_attempt: int = Field(default=MAX_RESIZES, ge=0, le=MAX_RESIZES)
    """Maximum number of resizes in one attempt of an application in ten minutes."""
    cooldown: Duration = "30s"
    """Minimum time between two resizes for one executor, such as 90s or 2m."""
    max_per_node: int = Field(default=10, ge=0, le=1000)
    """Maximum number of resizes on one node in ten minutes, counted across all policies."""
    max_per_cluster: int = Field(default=100, ge=0, le=1000)
    """Maximum number of resizes in the cluster in ten minutes, counted across all policies."""

    @property
    def cooldown_seconds(self) -> float:
        return parse_duration(self.cooldown)


class RightSizingPolicy(Schema):
    enabled: bool = False
    """In Steer and Enforce modes, lowers new executor pods' CPU request to what their job has been measured to need. It
    needs resizes, and the chart's reserve.cpu."""
    percent: int = Field(default=100, ge=0, le=100)
    """Percentage of recurring jobs whose requests may be lowered. Only steered jobs are eligible."""


class MovePolicy(Schema):
    enabled: bool = True
    """In Steer and Enforce modes, evicts an executor that a noisy neighbour slows, if no resize can help and the
    expected gain exceeds the cost."""
    percent: int = Field(default=100, ge=0, le=100)
    """Percentage of recurring jobs whose executors may be moved. Only steered jobs are eligible."""
    max_per_attempt: int = Field(default=2, ge=0, le=10)
    """Maximum number of evictions in one attempt of an application."""
    cooldown: Duration = "2m"
    """Minimum time between two evictions in one attempt, such as 90s or 2m."""
    max_per_node: int = Field(default=2, ge=0, le=1000)
    """Maximum number of evictions from one node in ten minutes, counted across all policies."""
    max_per_cluster: int = Field(default=10, ge=0, le=1000)
    """Maximum number of evictions in the cluster in ten minutes, counted across all policies."""
    streaming: bool = False
    """Also moves the executors of streaming jobs."""
    despite_do_not_disrupt: bool = False
    """Also moves pods that are annotated karpenter.sh/do-not-disrupt, or that the cluster autoscaler may not evict."""
    despite_cached_blocks: bool = False
    """Also moves executors that hold cached blocks. Spark recomputes lost blocks, but the job fails if they belong to a
    localCheckpoint."""
    decommission: bool = False
    """In Enforce mode, turns on Spark's graceful decommissioning, unless the application configures it. The
    image must contain /opt/decom.sh."""

    @property
    def cooldown_seconds(self) -> float:
        return parse_duration(self.cooldown)


class EventLogPolicy(Schema):
    allowed_locations: list[Location] = Field(default_factory=list, max_length=64)
    """Prefixes under which the controller may read event logs, such as s3a://logs/{namespace}. `{namespace}` is
    replaced by the application's namespace. If the list is empty, no log is read."""

    def allowed_for(self, namespace: str) -> list[str]:
        return [location.replace("{namespace}", namespace) for location in self.allowed_locations]


class DiagnosisPolicy(Schema):
    name_other_namespaces: bool = False
    """Allows a diagnosis to name a noisy neighbour from a namespace other than the application's."""
    retention: Duration = "7d"
    """How long a SparkDiagnosis is kept after its attempt ends, such as 36h or 7d."""


class TuningPolicy(Schema):
    apply: bool = False
    """In Enforce mode, applies the recommended settings to the driver pods of applications that are annotated
    elbowroom.io/tune: "true"."""
    git_ops: bool = True
    """Also applies them to applications that Argo CD or Flux manages. Set it to false to run exactly what is in Git."""
    goal: TuningGoal = TuningGoal.WITHIN_DEADLINE
    """Tuning goal for applications without an elbowroom.io/goal annotation. Without an elbowroom.io/deadline,
    CheapestWithinDeadline allows a runtime 10% longer than the untuned one."""
    bounds: TuningBounds = TuningBounds()
    """Limits on the values that may be recommended."""
    max_trials: int = Field(default=MAX_TRIALS, ge=1, le=MAX_TRIALS)
    """Maximum number of configurations that a job tries, on input of similar size, before it keeps the best."""


class PolicySpec(Schema):
    mode: Mode = Mode.OBSERVE
    """Observe predicts, warns and diagnoses. Steer also steers new executor pods, and resizes or moves running ones.
    Enforce also holds and denies applications and changes Spark settings, where the policy asks for that."""
    priority: int = Field(default=0, ge=-1_000_000, le=1_000_000)
    """Of the policies that cover an application, only the one with the highest priority applies. A tie goes to the
    first by name."""
    namespace_selector: LabelSelector = LabelSelector()
    """Selects the namespaces whose applications the policy covers. An empty selector matches every namespace."""
    selector: LabelSelector = LabelSelector()
    """Selects the applications that the policy covers, by their labels. An empty selector matches every application."""
    include_plain_pods: bool = False
    """Also applies the mode to driver pods that have no SparkApplication, such as spark-submit's. Otherwise they are
    only observed. A pod is never held or denied."""
    admission: AdmissionPolicy = AdmissionPolicy()
    """Rules that warn about, hold or deny new applications."""
    placement: PlacementPolicy = PlacementPolicy()
    """How new executor pods are steered away from busy nodes."""
    resizes: ResizePolicy = ResizePolicy()
    """When the CPU requests and limits of running pods are changed in place, to relieve a slowed executor."""
    moves: MovePolicy = MovePolicy()
    """When slowed executors are evicted, so that Spark replaces them on another node."""
    right_sizing: RightSizingPolicy = RightSizingPolicy()
    """Whether executors request only the CPU that they use, so that more of them fit on a node."""
    event_logs: EventLogPolicy = EventLogPolicy()
    """Where the controller may read event logs."""
    diagnoses: DiagnosisPolicy = DiagnosisPolicy()
    """What a SparkDiagnosis may reveal, and how long it is kept."""
    tuning: TuningPolicy = TuningPolicy()
    """How settings are recommended for each recurring job, and whether they are applied."""
    defaults: SparkDefaults = SparkDefaults()
    """Default Spark settings. In Enforce mode, each is set on the driver pods of applications that leave it unset."""
    advice: AdvicePolicy = AdvicePolicy()
    """How status.advice is computed."""

    @property
    def validation_error(self) -> str | None:
        """Why the tuning bounds or the defaults cannot be met, or None. Invalid ones are never applied."""
        errors = {"tuning.bounds.": self.tuning.bounds.validation_error, "defaults.": self.defaults.validation_error}
        return "; ".join(path + error for path, error in errors.items() if error) or None

    @property
    def steers(self) -> bool:
        return self.mode is not Mode.OBSERVE and self.placement.enabled


class RolloutTest(Schema):
    generation: int | None = None
    """Generation of the policy that was tested."""
    number: int
    """Number of tests of that generation so far. Each needs stronger evidence than the last to stop steering."""
    runs: int
    """Number of runs that the test compared. The next test waits for half as many new ones."""
    time: datetime
    """When the last of those runs ended."""


class PolicyStatus(Schema):
    conditions: list[Condition] = Field(default_factory=list)
    """Ready is true once the controller has read this generation. Steering becomes false if steered jobs do worse than
    the control group, until the spec is changed. LogVolumes says whether the controller can read the allowed locations
    that are local directories. Tuning is false while the bounds or the defaults cannot be met."""
    rollout_test: RolloutTest | None = None
    """The latest test of whether steered jobs do worse than the control group."""
    advice: ClusterAdvice | None = None
    """Advice from the runs that the policy covered. Each list has at most ten entries; `elbowroom advise` prints them
    all."""


class SparkPolicy(CustomResource):
    """Defines what Elbowroom may do to the Spark applications that it selects. An application that no policy selects is
    only observed."""

    KIND = names.SPARK_POLICY

    spec: PolicySpec = PolicySpec()
    """Which applications the policy covers, and what Elbowroom may do to them."""
    status: PolicyStatus | None = None
    """State of the policy, as observed by the controller."""

    @property
    def is_steering_paused(self) -> bool:
        """Whether the controller has stopped steering under this generation, because steered jobs did worse."""
        conditions = self.status.conditions if self.status else []
        paused = PolicyCondition.STEERING, "False", self.metadata.generation
        return any((entry.type, entry.status, entry.observed_generation) == paused for entry in conditions)

    @property
    def for_plain_pods(self) -> "SparkPolicy":
        if self.spec.include_plain_pods:
            return self
        return self.model_copy(update={"spec": self.spec.model_copy(update={"mode": Mode.OBSERVE})})

    @property
    def is_steering(self) -> bool:
        return self.spec.steers and self.spec.placement.percent > 0 and not self.is_steering_paused


DEFAULT_POLICY = SparkPolicy(metadata=ObjectMeta(name=""))


def policy_for(
    policies: Iterable[SparkPolicy], namespace_labels: Mapping[str, str], labels: Mapping[str, str]
) -> SparkPolicy:
    """The policy that applies to an application, or the default one if no policy covers it."""
    covering = (
        policy
        for policy in policies
        if policy.spec.namespace_selector.matches(namespace_labels) and policy.spec.selector.matches(labels)
    )
    return min(covering, key=lambda policy: (-policy.spec.priority, policy.metadata.name), default=DEFAULT_POLICY)
