"""Finds the spells in which each executor was slowed, and by what: a neighbour, its own limit, or we cannot tell."""

from collections.abc import Iterator, Mapping

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Mask, Vector, group_quantile, group_sum
from elbowroom.analysis.finding import INTERFERENCE, Reason
from elbowroom.analysis.interference.baseline import StageBaselines
from elbowroom.analysis.interference.detector import MAX_SLOWED_CPU_SHARE, Detector, cause_probabilities
from elbowroom.analysis.interference.features import (
    HEALTHY_CPU_SHARE,
    WARM_EXECUTOR_SECONDS,
    Features,
    as_slices,
    node_features,
    task_features,
)
from elbowroom.analysis.interference.hysteresis import WindowRange, find_ranges
from elbowroom.analysis.interference.neighbours import Neighbour, likely_neighbour
from elbowroom.analysis.interference.usage import NodeEvidence
from elbowroom.analysis.interference.windows import OVERLAP_SECONDS, Windows, task_windows
from elbowroom.api.conf.properties import cpu_limit
from elbowroom.spark.run import Run

ALARM_PROBABILITY = 0.5
SUSPECT_PROBABILITY = 0.25
MIN_SLOWDOWN = 1.2
_LEAST_CAUSE_SHARE = 0.5
_LEAST_HEALTHY_SECONDS = 1.0
_NEAREST = 5
_QUICK_SHARE = 0.25  # Of a stage's tasks.
_MEASURED_WAIT = 0.15  # Of a task's time, for shuffle blocks.


class SlowdownInterval(Struct, frozen=True, kw_only=True):
    """One spell of one executor."""

    executor: str
    reason: Reason | None  # None where the evidence cannot tell.
    stages: list[int]
    began: float
    ended: float
    confidence: float
    slots: float
    task_seconds: float
    lost_task_seconds: float
    share: float  # Of its tasks' time that they were on a CPU.
    is_open: bool
    is_latest: bool  # The executor's latest tasks are part of it.
    is_measured: bool = False  # Node statistics bear it out.
    around: NodeEvidence | None = None
    neighbour: Neighbour | None = None
    cpu_limit: float | None = None

    @property
    def slowdown(self) -> float:
        return self.task_seconds / (self.task_seconds - self.lost_task_seconds)


class DetectorInput(Struct, frozen=True):
    windows: Windows
    features: Features
    limit: Vector  # The pod's CPU limit for each of its cores, or infinity.


def detector_input(run: Run, surroundings: Mapping[str, NodeEvidence], habits: StageBaselines) -> DetectorInput | None:
    if not (windows := task_windows(run)):
        return None
    cores, stated = {executor.id: executor.cores for executor in run.executors}, cpu_limit(run.settings)
    limits = [
        ((surroundings[name].cpu_limit if name in surroundings else stated) or np.inf) / max(cores.get(name, 1), 1)
        for name in windows.executor_ids
    ]
    features = as_slices(task_features(windows, run, habits), windows.is_slice) | node_features(windows, surroundings)
    return DetectorInput(windows, features, np.array(limits)[windows.executor])


def find_slowdowns(
    run: Run, detector: Detector, surroundings: Mapping[str, NodeEvidence], habits: StageBaselines
) -> list[SlowdownInterval]:
    """`surroundings` is by executor id. It and `habits` are empty for an event log alone."""
    if not (evidence := detector_input(run, surroundings, habits)):
        return []
    odds = cause_probabilities(detector, evidence.features)
    at_limit, may_be_limited = _limited(evidence)
    odds[may_be_limited | _like_cleared_windows(evidence, odds.sum(axis=1))] = 0
    found = _spells(evidence, odds, at_limit, surroundings)
    return [one for one in found if one.slowdown >= MIN_SLOWDOWN]


def _like_cleared_windows(evidence: DetectorInput, chances: Vector) -> Mask:
    """Windows just beyond what the kubelet has measured, and no slower than the nearest that its figures cleared."""
    windows, is_measured = evidence.windows, ~np.isnan(evidence.features["node_cpu"])
    alike = np.zeros(len(windows), bool)
    for executor in np.unique(windows.executor[is_measured]):
        own = np.flatnonzero(windows.executor == executor)
        known = own[is_measured[own]]
        for nearest, beyond in ((known[:_NEAREST], own[own < known[0]]), (known[-_NEAREST:], own[own > known[-1]])):
            if chances[nearest].max() < SUSPECT_PROBABILITY:
                alike[beyond] = windows.share[beyond] * MIN_SLOWDOWN >= np.median(windows.share[nearest])
    return alike


def _limited(evidence: DetectorInput) -> tuple[Mask, Mask]:
    """The windows that the pod's own limit held back, and those that it could explain."""
    features, limit = evidence.features, evidence.limit
    is_low, is_measured = limit < HEALTHY_CPU_SHARE, ~np.isnan(features["node_cpu"])
    share, computing = features["share"], features["share"] / np.maximum(1 - features["fetch"], features["share"])
    from_tasks = is_low & (computing >= limit / 1.5) & (computing <= limit * 1.25) & (features["other_process"] != 1)
    from_node = (features["throttled"] >= 0.5) & (features["own_cpu"] < MAX_SLOWED_CPU_SHARE)
    at_limit = np.where(is_measured, from_node, from_tasks) & (share < MAX_SLOWED_CPU_SHARE)
    # Python workers and a warming JVM use up a limit unseen.
    unseen = (share >= limit / 3) | (features["other_process"] != 0) | _is_young(features)
    return at_limit, at_limit | np.where(is_measured, features["throttled"] >= 0.2, is_low & unseen)


def _spells(
    evidence: DetectorInput, odds: Vector, at_limit: Mask, surroundings: Mapping[str, NodeEvidence]
) -> Iterator[SlowdownInterval]:
    windows, chances = evidence.windows, odds.sum(axis=1)
    healthy = (chances < SUSPECT_PROBABILITY) & ~at_limit
    describe = _Describer(evidence, healthy, surroundings).describe
    for spell in find_ranges(windows, at_limit.astype(float), 0.5):
        yield describe(spell, Reason.CPU_LIMIT_THROTTLING, at_limit.astype(float))
    undecided, telling = chances.copy(), odds * ~_has_an_innocent_twin(evidence)
    is_informed = ~np.isnan(evidence.features["node_cpu"]) & (chances >= SUSPECT_PROBABILITY)
    for spell in find_ranges(windows, telling.sum(axis=1), ALARM_PROBABILITY):
        # Task metrics alone blame the CPU for nearly everything, so they have no say beside node statistics.
        voters = informed if (informed := spell.rows[is_informed[spell.rows]]).size else spell.rows
        votes = windows.seconds[voters] @ telling[voters]
        if votes.max() >= _LEAST_CAUSE_SHARE * votes.sum():
            undecided[spell.rows] = 0
            yield describe(spell, INTERFERENCE[votes.argmax()], chances)
    for spell in find_ranges(windows, undecided, SUSPECT_PROBABILITY):
        yield describe(spell, None, chances)


def _has_an_innocent_twin(evidence: DetectorInput) -> Mask:
    """By window and cause: where task metrics would look the same with no neighbour, so that we can only doubt."""
    features, windows = evidence.features, evidence.windows
    first = np.searchsorted(windows.executor, windows.executor)
    is_loading_classes = (windows.began < windows.ended[first] - OVERLAP_SECONDS) & _is_young(features)
    may_be_a_slow_store = np.fmax(features["fetch"], features["write"]) < _MEASURED_WAIT
    twins = [is_loading_classes | (may_be_a_slow_store & (one is not Reason.CPU_CONTENTION)) for one in INTERFERENCE]
    return np.column_stack(twins) & np.isnan(features["node_cpu"])[:, None]


def _is_young(features: Features) -> Mask:
    return features["executor_age"] < WARM_EXECUTOR_SECONDS


class _Describer:
    def __init__(self, evidence: DetectorInput, healthy: Mask, surroundings: Mapping[str, NodeEvidence]) -> None:
        self._evidence = evidence
        self._healthy = healthy
        self._surroundings = surroundings
        self._lost = _lost_seconds(evidence, healthy) * ~healthy

    def describe(self, spell: WindowRange, reason: Reason | None, chances: Vector) -> SlowdownInterval:
        windows, rows = self._evidence.windows, spell.rows
        own = np.flatnonzero(windows.executor == windows.executor[rows[0]])
        executor = windows.executor_ids[windows.executor[rows[0]]]
        around, slow = self._surroundings.get(executor), rows[~self._healthy[rows]]
        is_measured = bool((~np.isnan(self._evidence.features["node_cpu"][slow])).any())
        neighbour = None
        readings = around.readings(windows.began[own], windows.ended[own]) if around else None
        if readings and is_measured and reason in INTERFERENCE:
            covered = readings.covered()
            neighbour = likely_neighbour(readings, reason, np.isin(own, slow) & covered, self._healthy[own] & covered)
        limit = float(self._evidence.limit[rows[0]] * windows.slots[rows[0]])
        return SlowdownInterval(
            executor=executor,
            reason=reason,
            stages=np.unique(windows.stage[slow]).tolist(),
            began=float(windows.began[rows].min()),
            ended=float(windows.ended[rows[-1]]),
            confidence=float(np.average(chances[slow], weights=windows.seconds[slow])),
            slots=float(windows.slots[rows[0]]),
            task_seconds=float((windows.busy + windows.gc)[rows].sum()),
            lost_task_seconds=float(self._lost[rows].sum()),
            share=float(windows.cpu[slow].sum() / windows.busy[slow].sum()),
            is_open=spell.is_open,
            is_latest=bool(rows[-1] == own[-1]),
            is_measured=is_measured,
            around=around,
            neighbour=neighbour,
            cpu_limit=around.cpu_limit if around else limit if np.isfinite(limit) else None,
        )


def _lost_seconds(evidence: DetectorInput, healthy: Mask) -> Vector:
    """Against the stage's healthy windows, or else the job's earlier runs, or else a quiet core."""
    windows, features = evidence.windows, evidence.features
    usual = group_quantile(windows.stage, windows.share, windows.cpu * healthy, 0.5)
    is_known = group_sum(windows.stage, windows.busy * healthy) >= _LEAST_HEALTHY_SECONDS
    in_stage = np.where(is_known, usual / windows.share, np.nan)
    # Spark does not time another process, but the kubelet does.
    unaided = np.where(
        features["other_process"] == 1,
        np.fmax(features["stage_slowdown"], HEALTHY_CPU_SHARE / np.maximum(features["own_cpu"], windows.share)),
        HEALTHY_CPU_SHARE
        / np.fmax(windows.share, np.where(np.isnan(features["other_process"]), features["own_cpu"], 0)),
    )
    compared = np.fmax(in_stage, features["history_slowdown"])
    slowdown = np.fmax(np.where(compared >= MIN_SLOWDOWN, compared, np.fmax(compared, unaided)), 1)
    is_unseen = (features["other_process"] == 1) & np.isnan(features["node_cpu"])
    slowdown = np.where(is_unseen, np.minimum(slowdown, _by_the_clock(evidence)), slowdown)
    lost: Vector = windows.busy * (1 - 1 / slowdown)
    return lost


def _by_the_clock(evidence: DetectorInput) -> Vector:
    """How much longer tasks really took. Beside another process, the JVM's CPU share falls as it warms up."""
    windows, stage = evidence.windows, evidence.windows.stage
    paces = (
        windows.busy / windows.tasks,
        windows.busy / (windows.input_bytes + windows.shuffle_read_bytes + windows.tasks),
    )
    in_stage = np.minimum(*(pace / group_quantile(stage, pace, windows.tasks, _QUICK_SHARE) for pace in paces))
    in_history = group_sum(stage, evidence.features["history_slowdown"] * windows.cpu) / group_sum(stage, windows.cpu)
    longer: Vector = np.fmax(np.fmax(in_stage, in_history), 1)
    return longer
