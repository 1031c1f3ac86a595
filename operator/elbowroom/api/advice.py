"""What `elbowroom advise` prints, and a SparkPolicy's status holds."""

from datetime import datetime

from pydantic import Field

from elbowroom.api.meta import Schema
from elbowroom.api.tuning import SparkDefaults


class Prices(Schema):
    """In any one currency."""

    core_hour: float = Field(default=0, ge=0, le=1e9)
    """Of one core for an hour."""
    gib_hour: float = Field(default=0, ge=0, le=1e9)
    """Of one GiB of memory for an hour."""


class AdvicePolicy(Schema):
    max_loss_percent: float = Field(default=10, ge=0, le=1000)
    """The most by which advised defaults may slow any one job."""
    prices: Prices | None = None
    """With them, each namespace's use has a cost."""


class JobWaste(Schema):
    job: str
    """As namespace/name."""
    runs: int
    """How many it had."""
    core_hours: float
    """What they requested."""
    lost_core_hours: float
    """How much of that was lost."""
    causes: dict[str, float]
    """The core-hours that each reason lost. UnusedCores had no task, for none of the other reasons."""


class DefaultsEffect(Schema):
    job: str
    """As namespace/name."""
    runtime_change_percent: float
    """Estimated."""
    core_hours_change_percent: float
    """Estimated."""
    core_hours_saved: float
    """Over its recorded runs."""
    stated: list[str] = Field(default_factory=list)
    """What it states itself, with the value that most jobs have. Change these in its template or manifest."""


class DefaultsAdvice(Schema):
    message: str
    """For people."""
    defaults: SparkDefaults | None = None
    """For a SparkPolicy's spec.defaults. Absent if nothing should change."""
    core_hours_saved_percent: float | None = None
    """Estimated, of all the recorded runs'."""
    memory_hours_saved_percent: float | None = None
    """Likewise."""
    gainers: list[DefaultsEffect] = Field(default_factory=list)
    """Jobs that would be no slower and no dearer, by what they save."""
    losers: list[DefaultsEffect] = Field(default_factory=list)
    """Jobs that would be slower or dearer, the most slowed first."""
    held_back_by: list[str] = Field(default_factory=list)
    """Jobs that rule out smaller defaults. Giving them settings of their own would let the rest shrink."""
    unjudged: list[str] = Field(default_factory=list)
    """Jobs that the defaults may reach, and that have no successful run with an event log to judge by."""


class ResourceShare(Schema):
    cores: int
    """Requested."""
    memory_gib: int
    """Requested."""
    pods: int
    """Drivers and executors."""


class NamespaceUsage(Schema):
    namespace: str
    """Empty for logs that name none."""
    runs: int
    """How many it had."""
    core_hours: float
    """Requested."""
    memory_gib_hours: float
    """Requested."""
    cost: float | None = None
    """Of both, where there are prices."""
    quota: ResourceShare | None = None
    """For its ResourceQuota: the peak of these runs' demand, and a fifth more. Add what never ends, such as streams.
    Absent with fewer than five runs."""
    queue: ResourceShare | None = None
    """For a queue's guaranteed share: enough for 90% of the time in which it ran anything, and for its largest run."""


class SlowNode(Schema):
    node: str
    """Its name."""
    slowed_jobs: int
    """How many jobs' tasks took at least 1.2 times as long on it."""
    jobs: int
    """How many could be compared."""
    slowdown: float
    """The median of those."""


class SharedProblem(Schema):
    reason: str
    """SmallFiles, MissingStatistics, UnusedCores or UnusedMemory."""
    subject: str
    """The table or path, or the sizing that the jobs share."""
    jobs: int
    """How many it touched."""
    runs: int
    """How many of their runs."""
    core_hours: float
    """What it cost, counting 8 GiB as a core."""
    example: str
    """One of the jobs."""


class ClusterAdvice(Schema):
    """For all the ended runs that are on record."""

    message: str
    """What it rests on, or why there is none."""
    runs: int = 0
    """How many."""
    since: datetime | None = None
    """When the first began."""
    until: datetime | None = None
    """When the last ended."""
    losses: list[JobWaste] = Field(default_factory=list)
    """Jobs by the core-hours that they lost."""
    defaults: DefaultsAdvice | None = None
    """The defaults that are best for all jobs together."""
    namespaces: list[NamespaceUsage] = Field(default_factory=list)
    """By their core-hours."""
    slow_nodes: list[SlowNode] = Field(default_factory=list)
    """Those that slowed three jobs or more, and most of those that ran there."""
    problems: list[SharedProblem] = Field(default_factory=list)
    """By how many jobs each reaches."""

    def truncated(self, most: int) -> "ClusterAdvice":
        """Keeps the first of each list."""
        defaults = self.defaults and self.defaults.model_copy(update=_cut(self.defaults, most))
        return self.model_copy(update=_cut(self, most) | {"defaults": defaults})


def _cut(record: Schema, most: int) -> dict[str, object]:
    return {name: value[:most] for name, value in record if isinstance(value, list)}
