"""The recordings that the detector is trained on: their stored format, and how they are cut into labeled runs.

A recording is one Spark application that ran many short workloads in turn, some alone and some beside a load that was
injected on purpose. A run's clean twins are the runs of the same workload and size in that application that had no
load. The field names of the structs here are the keys of the stored files.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from statistics import median
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.finding import Reason
from elbowroom.analysis.interference.comparison import StageBaselines, update_baselines
from elbowroom.analysis.interference.usage import NodeEvidence, NodeUsage, Series, UsageMetric
from elbowroom.spark.run import Run

SMALL, LARGE = 1, 4  # Sizes of a workload. Its history comes from the small runs.
POSITIVE_SLOWDOWN = 1.2  # A loaded run is a positive if it took at least this many times as long as its clean twins.
MAX_STEAL = 0.1  # With more CPU steal than this, the hypervisor's other guests were a load that was not recorded.
REASONS = {
    "cpu": Reason.CPU_CONTENTION,
    "memory": Reason.MEMORY_CONTENTION,
    "disk": Reason.DISK_CONTENTION,
    "network": Reason.NETWORK_CONTENTION,
    "cache": Reason.SLOW_NODE,  # A load on another core.
}
_EARLIER_USAGE_SECONDS = 60
_NAMESPACE = "spark"  # Where the recorder runs its pods.


class InjectedLoad(Struct, frozen=True):
    """A load that runs beside a workload."""

    resource: str  # A key of `REASONS`, or "store", which throttles the object store and is not a neighbour.
    strength: str
    nodes: tuple[str, ...] = ()
    starts: float = 0  # A fraction of the clean runtime, as `stops` is. At 0 the load starts before the run.
    stops: float | None = None


class RunSpec(Struct, frozen=True):
    """The plan for one run of one workload."""

    workload: str
    size: int
    loads: tuple[InjectedLoad, ...] = ()
    twist: str = ""  # What else is unusual: "warm-up", "fresh executors", "skew", "spill" or "decommission".


class Injection(Struct):
    """When a load really ran."""

    load: InjectedLoad
    began: float
    ended: float


class RecordedRun(Struct):
    """When a planned run took place, and what ran beside it."""

    trial: RunSpec
    began: float
    ended: float
    injections: list[Injection] = []
    stolen: float = 0  # CPU steal, as a fraction of the time of the core that lost the most.
    failure: str = ""


class ExecutorPod(Struct):
    pod: str
    node: str


class Recording(Struct, kw_only=True):
    """One application's task metrics and node statistics, with the schedule of its runs and loads."""

    version: Literal[1] = 1
    name: str
    executors: int
    look_alike: str = ""  # A cause of slowness, other than a neighbour, that affects the whole application.
    cpu_limit: float | None = None
    run: Run
    episodes: list[RecordedRun]
    placements: dict[str, ExecutorPod] = {}  # By executor.
    usage: dict[str, NodeUsage] = {}  # By node.

    def __post_init__(self) -> None:
        for node, usage in self.usage.items():
            if usage.cores <= 0 or usage.memory_bytes <= 0:
                raise ValueError(f"node {node} has no cores or no memory")
            for meters in usage.users.values():
                if not meters or not all(0 < len(series.times) == len(series.values) for series in meters.values()):
                    raise ValueError(f"node {node} has a series that is empty or lacks a value for each time")


@dataclass(frozen=True)
class LabeledRun:
    """One run that was cut from a recording, with what is needed to tell whether a neighbour slowed it."""

    recording: Recording
    episode: RecordedRun
    run: Run
    look_alike: str
    stock_usage: dict[str, NodeUsage]  # The recording's node statistics, as rarely as a stock kubelet measures.
    twins: Sequence[Run] = ()
    # From the workload's small clean runs, never from this one.
    baselines: StageBaselines = field(default_factory=dict)

    @property
    def workload(self) -> str:
        return self.episode.trial.workload

    @property
    def is_small(self) -> bool:
        return self.episode.trial.size == SMALL

    @property
    def injection(self) -> Injection | None:
        """The neighbour's load. Beside a throttled store a neighbour is only a decoy, so the result is None."""
        injections = self.episode.injections
        return injections[0] if len(injections) == 1 and injections[0].load.resource in REASONS else None

    @property
    def slowdown(self) -> float:
        return self.run.seconds / median(twin.seconds for twin in self.twins)

    @property
    def label(self) -> Reason | None:
        """The contended resource, or None unless a neighbour slowed the run by `POSITIVE_SLOWDOWN`."""
        if self.injection and self.slowdown >= POSITIVE_SLOWDOWN:
            return REASONS[self.injection.load.resource]
        return None

    def as_seen_live(self, now: float) -> Run:
        """The run as a driver's REST API shows it at that moment, without the stages' operators."""
        tasks = [task for task in self.run.tasks if task.finished <= now]
        return replace(self.run, tasks=tasks, stages=[], ended=now, complete=False)

    def node_evidence(self, until: float, *, stock_kubelet: bool, psi: bool = True) -> dict[str, NodeEvidence]:
        """For each executor, its pod and the node statistics that had been measured by `until`."""
        since = self.run.started - _EARLIER_USAGE_SECONDS
        usage = {
            node: whole.between(since, until) if psi else _without_psi(whole.between(since, until))
            for node, whole in (self.stock_usage if stock_kubelet else self.recording.usage).items()
        }
        return {
            executor: NodeEvidence(
                namespace=_NAMESPACE,
                driver=f"{self.recording.name}-driver",
                pod=placement.pod,
                node=placement.node,
                cpu_limit=self.recording.cpu_limit,
                usage=usage.get(placement.node),
            )
            for executor, placement in self.recording.placements.items()
        }


def label_runs(recordings: Sequence[Recording]) -> list[LabeledRun]:
    """Cuts recordings into runs, and finds each run's clean twins and baselines.

    Runs that failed or had much CPU steal are left out, as are loaded runs that have no twin.
    """
    runs = [run for recording in recordings for run in _cut(recording)]
    labeled = []
    for run in runs:
        kind = run.recording.name, run.workload
        others = [other for other in runs if (other.recording.name, other.workload) == kind and other is not run]
        alone, small = replace(run.episode.trial, loads=()), RunSpec(run.workload, SMALL)
        twins = [other.run for other in others if other.episode.trial == alone]
        clean = (other.run for other in others if other.episode.trial == small and not other.look_alike)
        if twins or not run.injection:
            baselines = reduce(update_baselines, clean, run.baselines)
            labeled.append(dataclasses.replace(run, twins=twins, baselines=baselines))
    return labeled


def _cut(recording: Recording) -> Iterator[LabeledRun]:
    application = recording.run
    first_launches = {task.executor: task.launched for task in sorted(application.tasks, key=lambda t: -t.launched)}
    executors = [replace(executor, added=first_launches.get(executor.id)) for executor in application.executors]
    stock_usage = {node: _downsample(usage) for node, usage in recording.usage.items()}
    for episode in recording.episodes:
        tasks = [task for task in application.tasks if episode.began <= task.launched <= episode.ended]
        if not tasks or episode.failure or episode.stolen > MAX_STEAL:
            continue
        stage_ids = {task.stage for task in tasks}
        run = replace(
            application,
            started=episode.began,
            ended=episode.ended,
            executors=executors,
            tasks=tasks,
            stages=[stage for stage in application.stages if stage.id in stage_ids],
        )
        is_throttled = any(injection.load.resource == "store" for injection in episode.injections)
        look_alike = "throttled store" if is_throttled else episode.trial.twist or recording.look_alike
        yield LabeledRun(recording, episode, run, look_alike, stock_usage)


def _without_psi(usage: NodeUsage) -> NodeUsage:
    for meters in usage.users.values():
        for stall in (UsageMetric.CPU_STALL, UsageMetric.MEMORY_STALL, UsageMetric.DISK_STALL):
            meters.pop(stall, None)
    return usage


def _downsample(usage: NodeUsage) -> NodeUsage:
    """Keeps one reading of each pod every 10 to 20 s, as a stock kubelet would have measured."""
    users = {}
    for seed, (user, meters) in enumerate(sorted(usage.users.items())):
        start = min(series.times[0] for series in meters.values())
        times = start + np.cumsum(np.append(0, np.random.default_rng(seed).uniform(10, 20, 1000)))
        users[user] = {meter: _readings_at(series, times) for meter, series in meters.items()}
    return NodeUsage(usage.cores, usage.memory_bytes, users)


def _readings_at(series: Series, times: np.ndarray) -> Series:
    rows = [row for row in np.unique(np.searchsorted(series.times, times)).tolist() if row < len(series.times)]
    return Series([series.times[row] for row in rows], [series.values[row] for row in rows])
