"""Cuts the recordings into single runs, and labels each from its schedule and its clean twin."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from statistics import median

import numpy as np
from msgspec.structs import replace

from benchmarks.interference.plan import SMALL, Trial
from benchmarks.interference.records import Episode, Injection, Recording
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.interference.baseline import StageBaselines, update_baselines
from elbowroom.analysis.interference.usage import RETENTION_SECONDS, NodeEvidence, NodeUsage, Series
from elbowroom.spark.run import Run
from lab.cluster import NAMESPACE

POSITIVE_SLOWDOWN = 1.2
MOST_STOLEN = 0.1  # Beyond this, the hypervisor's other guests were a neighbour that no schedule knows of.
REASONS = {
    "cpu": Reason.CPU_CONTENTION,
    "memory": Reason.MEMORY_CONTENTION,
    "disk": Reason.DISK_CONTENTION,
    "network": Reason.NETWORK_CONTENTION,
}


@dataclass(frozen=True)
class Case:
    recording: Recording
    episode: Episode
    run: Run
    twins: Sequence[Run]  # The same workload at the same size in the same application, alone.
    habits: StageBaselines  # From small clean runs, never this one.
    look_alike: str

    @property
    def workload(self) -> str:
        return self.episode.trial.workload

    @property
    def is_small(self) -> bool:
        return self.episode.trial.size == SMALL

    @property
    def injection(self) -> Injection | None:
        """A neighbour's. Beside a throttled store, a neighbour is a decoy that uses what the workload does not."""
        injections = self.episode.injections
        return injections[0] if len(injections) == 1 and injections[0].load.resource in REASONS else None

    @property
    def slowdown(self) -> float:
        return self.run.seconds / median(twin.seconds for twin in self.twins)

    @property
    def truth(self) -> Reason | None:
        """The resource, if a neighbour made the run at least 20% slower than its twin."""
        if self.injection and self.slowdown >= POSITIVE_SLOWDOWN:
            return REASONS[self.injection.load.resource]
        return None

    def surroundings(self, until: float, *, thinned: bool) -> dict[str, NodeEvidence]:
        """With the node statistics that had been measured by then."""
        usage = {
            node: (_thinned(whole) if thinned else whole).between(until - RETENTION_SECONDS, until)
            for node, whole in self.recording.usage.items()
        }
        limit = self.recording.cpu_limit
        return {
            executor: NodeEvidence(
                namespace=NAMESPACE,
                driver=f"{self.recording.name}-driver",
                pod=place.pod,
                node=place.node,
                cpu_limit=limit,
                usage=usage.get(place.node),
            )
            for executor, place in self.recording.placements.items()
        }


def cases_of(recordings: Sequence[Recording]) -> list[Case]:
    """Leaves out runs that failed or were stolen from, and loaded runs that have no twin."""
    found = [one for recording in recordings for one in _runs(recording)]
    cases = []
    for recording, episode, run, look_alike in found:
        trial = episode.trial
        others = [one for one in found if one[1].trial.workload == trial.workload and one[1] is not episode]
        alone = replace(trial, loads=())
        twins = [twin for its, like, twin, _ in others if its.name == recording.name and like.trial == alone]
        earlier = (other for _, like, other, odd in others if like.trial == Trial(trial.workload, SMALL) and not odd)
        nothing: StageBaselines = {}
        habits = reduce(update_baselines, earlier, nothing)
        case = Case(recording, episode, run, twins, habits, look_alike)
        if twins or not case.injection:
            cases.append(case)
    return cases


def _runs(recording: Recording) -> Iterator[tuple[Recording, Episode, Run, str]]:
    firsts = {task.executor: task.launched for task in sorted(recording.run.tasks, key=lambda task: -task.launched)}
    executors = [replace(executor, added=firsts.get(executor.id)) for executor in recording.run.executors]
    for episode in recording.episodes:
        trial, whole = episode.trial, recording.run
        tasks = [task for task in whole.tasks if episode.began <= task.launched <= episode.ended]
        stages = {task.stage for task in tasks}
        run = replace(
            whole,
            started=episode.began,
            ended=episode.ended,
            executors=executors,
            tasks=tasks,
            stages=[stage for stage in whole.stages if stage.id in stages],
        )
        is_throttled = any(injection.load.resource == "store" for injection in episode.injections)
        look_alike = "throttled store" if is_throttled else trial.twist or recording.look_alike
        if tasks and not episode.failure and episode.stolen <= MOST_STOLEN:
            yield recording, episode, run, look_alike


_THINNED: dict[int, tuple[NodeUsage, NodeUsage]] = {}


def _thinned(usage: NodeUsage) -> NodeUsage:
    """As a stock kubelet measures: each pod every 10 to 20 s."""
    if id(usage) not in _THINNED:
        users = {}
        for number, (user, meters) in enumerate(sorted(usage.users.items())):
            start = min(series.times[0] for series in meters.values())
            moments = start + np.cumsum(np.append(0, np.random.default_rng(number).uniform(10, 20, 1000)))
            users[user] = {meter: _nearest(series, moments) for meter, series in meters.items()}
        _THINNED[id(usage)] = usage, NodeUsage(usage.cores, usage.memory_bytes, users)
    return _THINNED[id(usage)][1]


def _nearest(series: Series, moments: np.ndarray) -> Series:
    kept = [row for row in np.unique(np.searchsorted(series.times, moments)).tolist() if row < len(series.times)]
    return Series([series.times[row] for row in kept], [series.values[row] for row in kept])
