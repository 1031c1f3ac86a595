"""Cluster-wide advice, as `elbowroom advise` prints it and a SparkPolicy's status stores it."""

from collections.abc import Iterable
from datetime import datetime

from pydantic import Field

from elbowroom.api.meta import Schema
from elbowroom.api.summaries import SavingsSummary
from elbowroom.api.tuning import SparkDefaults


class Prices(Schema):
    """Resource prices, in any one currency."""

    core_hour: float = Field(default=0, ge=0, le=1e9)
    """Price of one core for one hour."""
    gib_hour: float = Field(default=0, ge=0, le=1e9)
    """Price of one GiB of memory for one hour."""


class AdvicePolicy(Schema):
    max_loss_percent: float = Field(default=10, ge=0, le=1000)
    """Maximum percentage by which the advised defaults may lengthen any job's runtime."""
    prices: Prices | None = None
    """Resource prices, in any one currency. If they are set, each namespace's usage is also given as a cost."""


class JobWaste(Schema):
    job: str
    """The job, as namespace/name."""
    runs: int
    """Number of recorded runs."""
    core_hours: float
    """Core-hours that the runs requested."""
    lost_core_hours: float
    """The part of coreHours that was lost."""
    causes: dict[str, float]
    """Lost core-hours by reason. UnusedCores counts cores that had no task for none of the other reasons."""


class DefaultsEffect(Schema):
    job: str
    """The job, as namespace/name."""
    runtime_change_percent: float
    """Estimated change in runtime, as a percentage of the current runtime."""
    core_hours_change_percent: float
    """Estimated change in core-hours, as a percentage of the current core-hours."""
    core_hours_saved: float
    """Estimated core-hours saved over the job's recorded runs."""
    stated: list[str] = Field(default_factory=list)
    """Settings that the job sets explicitly to the value that most jobs have. Change these in its template or
    manifest."""


class DefaultsAdvice(Schema):
    message: str
    """Human-readable summary of the advice."""
    defaults: SparkDefaults | None = None
    """Advised value for a SparkPolicy's spec.defaults. Absent if nothing should change."""
    core_hours_saved_percent: float | None = None
    """Estimated saving, as a percentage of the core-hours of all recorded runs."""
    memory_hours_saved_percent: float | None = None
    """Estimated saving, as a percentage of the memory-hours of all recorded runs."""
    gainers: list[DefaultsEffect] = Field(default_factory=list)
    """Jobs that would be neither slower nor more expensive, largest saving first."""
    losers: list[DefaultsEffect] = Field(default_factory=list)
    """Jobs that would be slower or more expensive, largest slowdown first."""
    held_back_by: list[str] = Field(default_factory=list)
    """Jobs that rule out smaller defaults. Giving them their own settings would let the other jobs shrink."""
    unjudged: list[str] = Field(default_factory=list)
    """Jobs that the defaults may affect, but that have no successful run with an event log to estimate from."""


class ResourceShare(Schema):
    cores: int
    """Requested CPU, in cores."""
    memory_gib: int
    """Requested memory, in GiB."""
    pods: int
    """Number of driver and executor pods."""


class NamespaceUsage(Schema):
    namespace: str
    """Name of the namespace. Empty for event logs that do not record one."""
    runs: int
    """Number of recorded runs."""
    core_hours: float
    """Core-hours that the runs requested."""
    memory_gib_hours: float
    """GiB-hours of memory that the runs requested."""
    cost: float | None = None
    """Cost of those cores and that memory. Absent unless prices are set."""
    quota: ResourceShare | None = None
    """Advised ResourceQuota: the runs' peak demand plus 20%. Add workloads that never end, such as streaming jobs.
    Absent with fewer than five runs."""
    queue: ResourceShare | None = None
    """Advised guaranteed share of a queue: enough for 90% of the time in which anything ran, and for the largest
    run."""


class SlowNode(Schema):
    node: str
    """Name of the node."""
    slowed_jobs: int
    """Number of jobs whose tasks took at least 1.2 times as long on this node as elsewhere."""
    jobs: int
    """Number of jobs that could be compared."""
    slowdown: float
    """Median factor by which tasks took longer on this node."""


class SharedProblem(Schema):
    reason: str
    """Kind of problem: SmallFiles, MissingStatistics, UnusedCores or UnusedMemory."""
    subject: str
    """The table or path at fault, or the executor size that the jobs share."""
    jobs: int
    """Number of jobs affected."""
    runs: int
    """Number of runs affected."""
    core_hours: float
    """Cost in core-hours, counting 8 GiB of memory as one core."""
    example: str
    """One of the affected jobs."""


class RightSizingSavings(Schema):
    message: str
    """Human-readable summary of the savings."""
    saved_core_hours: float
    """Core-hours of requests that right-sizing saved. The nodes' reserve is not subtracted."""
    savable_core_hours: float
    """Core-hours that it would have saved in the runs for which it was off."""
    saved_cost: float | None = None
    """Cost of savedCoreHours. Absent unless prices are set."""
    savable_cost: float | None = None
    """Cost of savableCoreHours. Absent unless prices are set."""

    @classmethod
    def total(cls, runs: Iterable[SavingsSummary | None], core_price: float | None) -> "RightSizingSavings | None":
        known = list(filter(None, runs))
        saved = sum(run.saved_core_seconds for run in known) / 3600
        savable = sum(run.savable_core_seconds for run in known) / 3600

        def amount(hours: float) -> str:
            return f"{hours:,.2f} core-hours" + (f", worth {hours * core_price:,.2f}" if core_price else "")

        parts = [f"Right-sizing saved {amount(saved)}."] * bool(saved)
        parts += [f"Turning rightSizing on {'everywhere ' * bool(saved)}would have saved {amount(savable)}."] * bool(
            savable
        )
        if not parts:
            return None
        return cls(
            message=" ".join(parts),
            saved_core_hours=round(saved, 4),
            savable_core_hours=round(savable, 4),
            saved_cost=round(saved * core_price, 4) if core_price else None,
            savable_cost=round(savable * core_price, 4) if core_price else None,
        )


class ClusterAdvice(Schema):
    """Advice from all finished runs on record."""

    message: str
    """What the advice is based on, or why there is none."""
    runs: int = 0
    """Number of runs that the advice is based on."""
    since: datetime | None = None
    """When the first of those runs started."""
    until: datetime | None = None
    """When the last of those runs ended."""
    losses: list[JobWaste] = Field(default_factory=list)
    """Jobs that lost core-hours, largest loss first."""
    defaults: DefaultsAdvice | None = None
    """The default settings that are best for all jobs together."""
    namespaces: list[NamespaceUsage] = Field(default_factory=list)
    """Usage of each namespace, most core-hours first."""
    right_sizing: RightSizingSavings | None = None
    """What lowering executors' CPU requests saved, and what it would save. Absent if both are zero."""
    slow_nodes: list[SlowNode] = Field(default_factory=list)
    """Nodes that slowed at least three jobs, and most of the jobs that ran on them."""
    problems: list[SharedProblem] = Field(default_factory=list)
    """Problems that several jobs share, most widespread first."""

    def truncated(self, length: int) -> "ClusterAdvice":
        """A copy with at most `length` entries in each list."""
        defaults = self.defaults and self.defaults.model_copy(update=_truncated_lists(self.defaults, length))
        return self.model_copy(update=_truncated_lists(self, length) | {"defaults": defaults})


def _truncated_lists(record: Schema, length: int) -> dict[str, object]:
    return {name: value[:length] for name, value in record if isinstance(value, list)}
