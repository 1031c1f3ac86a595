"""Finds the intervals in which each executor was slowed: by a neighbour, by its CPU limit, or by something unknown."""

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
from elbowroom.analysis.interference.usage import Neighbour, NodeEvidence, likely_neighbour
from elbowroom.analysis.interference.windows import OVERLAP_SECONDS, WindowRange, Windows, find_ranges, task_windows
from elbowroom.api.conf.properties import cpu_limit
from elbowroom.spark.run import Run

ALARM_PROBABILITY = 0.5  # From this, a slowdown is attributed to a neighbour.
SUSPECT_PROBABILITY = 0.25  # From this, it is reported as inconclusive.
MIN_SLOWDOWN = 1.2
_MIN_CAUSE_SHARE = 0.5  # Of the votes of its windows, for one resource to be named.
_MIN_HEALTHY_SECONDS = 1.0
_NEAREST_WINDOWS = 5
_FAST_QUANTILE = 0.25  # Of a stage's tasks.
_MIN_SHUFFLE_WAIT = 0.15  # Of a task's time, for shuffle blocks.


class SlowdownInterval(Struct, frozen=True, kw_only=True):
    """A period in which one executor was slow."""

    executor: str
    reason: Reason | None  # None where the evidence cannot tell.
    stages: list[int]
    began: float
    ended: float
    confidence: float
    slots: float
    task_seconds: float
    lost_task_seconds: float
    share: float  # The share of its tasks' time that they spent on a CPU.
    is_open: bool
    is_latest: bool  # The executor's latest tasks are part of it.
    is_measured: bool = False  # Node statistics confirm it.
    node_evidence: NodeEvidence | None = None
    neighbour: Neighbour | None = None
    cpu_limit: float | None = None

    @property
    def slowdown(self) -> float:
        return self.task_seconds / (self.task_seconds - self.lost_task_seconds)


class DetectorInput(Struct, frozen=True):
    windows: Windows
    features: Features
    limit: Vector  # The pod's CPU limit for each of its cores, or infinity.


def find_slowdowns(
    run: Run, detector: Detector, nodes: Mapping[str, NodeEvidence], baselines: StageBaselines
) -> list[SlowdownInterval]:
    """Runs the detector. `nodes` is by executor id. It and `baselines` are empty for an event log alone."""
    if not (inputs := detector_input(run, nodes, baselines)):
        return []
    by_cause = cause_probabilities(detector, inputs.features)
    at_limit, may_be_limited = _throttled(inputs)
    by_cause[may_be_limited | _like_cleared_windows(inputs, by_cause.sum(axis=1))] = 0
    found = _intervals(inputs, by_cause, at_limit, nodes)
    return [interval for interval in found if interval.slowdown >= MIN_SLOWDOWN]


def detector_input(run: Run, nodes: Mapping[str, NodeEvidence], baselines: StageBaselines) -> DetectorInput | None:
    if not (windows := task_windows(run)):
        return None
    cores, stated = {executor.id: executor.cores for executor in run.executors}, cpu_limit(run.settings)
    limits = [
        ((nodes[name].cpu_limit if name in nodes else stated) or np.inf) / max(cores.get(name, 1), 1)
        for name in windows.executor_ids
    ]
    features = as_slices(task_features(windows, run, baselines), windows.is_slice) | node_features(windows, nodes)
    return DetectorInput(windows, features, np.array(limits)[windows.executor])


def _intervals(
    inputs: DetectorInput, by_cause: Vector, at_limit: Mask, nodes: Mapping[str, NodeEvidence]
) -> Iterator[SlowdownInterval]:
    windows, probabilities = inputs.windows, by_cause.sum(axis=1)
    healthy = (probabilities < SUSPECT_PROBABILITY) & ~at_limit
    build = _IntervalBuilder(inputs, healthy, nodes).build
    for span in find_ranges(windows, at_limit.astype(float), 0.5):
        yield build(span, Reason.CPU_LIMIT_THROTTLING, at_limit.astype(float))
    undecided, decisive = probabilities.copy(), by_cause * ~_is_ambiguous(inputs)
    is_informed = ~np.isnan(inputs.features["node_cpu"]) & (probabilities >= SUSPECT_PROBABILITY)
    for span in find_ranges(windows, decisive.sum(axis=1), ALARM_PROBABILITY):
        # Task metrics alone blame the CPU for nearly everything, so they do not vote beside node statistics.
        voters = informed if (informed := span.rows[is_informed[span.rows]]).size else span.rows
        votes = windows.seconds[voters] @ decisive[voters]
        if votes.max() >= _MIN_CAUSE_SHARE * votes.sum():
            undecided[span.rows] = 0
            yield build(span, INTERFERENCE[votes.argmax()], probabilities)
    for span in find_ranges(windows, undecided, SUSPECT_PROBABILITY):
        yield build(span, None, probabilities)


def _like_cleared_windows(inputs: DetectorInput, probabilities: Vector) -> Mask:
    """Returns the windows beyond the kubelet's samples that are no slower than the nearest ones it cleared."""
    windows, is_measured = inputs.windows, ~np.isnan(inputs.features["node_cpu"])
    alike = np.zeros(len(windows), bool)
    for executor in np.unique(windows.executor[is_measured]):
        own = np.flatnonzero(windows.executor == executor)
        known = own[is_measured[own]]
        for nearest, beyond in (
            (known[:_NEAREST_WINDOWS], own[own < known[0]]),
            (known[-_NEAREST_WINDOWS:], own[own > known[-1]]),
        ):
            if probabilities[nearest].max() < SUSPECT_PROBABILITY:
                alike[beyond] = windows.share[beyond] * MIN_SLOWDOWN >= np.median(windows.share[nearest])
    return alike


def _throttled(inputs: DetectorInput) -> tuple[Mask, Mask]:
    """Returns the windows that the pod's own CPU limit held back, and those that the limit could explain."""
    features, limit = inputs.features, inputs.limit
    is_low, is_measured = limit < HEALTHY_CPU_SHARE, ~np.isnan(features["node_cpu"])
    share, computing = features["share"], features["share"] / np.maximum(1 - features["fetch"], features["share"])
    from_tasks = is_low & (computing >= limit / 1.5) & (computing <= limit * 1.25) & (features["other_process"] != 1)
    from_node = (features["throttled"] >= 0.5) & (features["own_cpu"] < MAX_SLOWED_CPU_SHARE)
    at_limit = np.where(is_measured, from_node, from_tasks) & (share < MAX_SLOWED_CPU_SHARE)
    # Python workers and a warming JVM use up a limit unseen.
    unseen = (share >= limit / 3) | (features["other_process"] != 0) | _is_young(features)
    return at_limit, at_limit | np.where(is_measured, features["throttled"] >= 0.2, is_low & unseen)


def _is_ambiguous(inputs: DetectorInput) -> Mask:
    """Returns, by window and cause, where task metrics would look the same without a neighbour."""
    features, windows = inputs.features, inputs.windows
    first = np.searchsorted(windows.executor, windows.executor)
    is_loading_classes = (windows.began < windows.ended[first] - OVERLAP_SECONDS) & _is_young(features)
    may_be_a_slow_store = np.fmax(features["fetch"], features["write"]) < _MIN_SHUFFLE_WAIT
    ambiguous = [
        is_loading_classes | (may_be_a_slow_store & (reason is not Reason.CPU_CONTENTION)) for reason in INTERFERENCE
    ]
    return np.column_stack(ambiguous) & np.isnan(features["node_cpu"])[:, None]


def _is_young(features: Features) -> Mask:
    return features["executor_age"] < WARM_EXECUTOR_SECONDS


class _IntervalBuilder:
    def __init__(self, inputs: DetectorInput, healthy: Mask, nodes: Mapping[str, NodeEvidence]) -> None:
        self._inputs = inputs
        self._healthy = healthy
        self._nodes = nodes
        self._lost = _lost_seconds(inputs, healthy) * ~healthy

    def build(self, span: WindowRange, reason: Reason | None, probabilities: Vector) -> SlowdownInterval:
        windows, rows = self._inputs.windows, span.rows
        own = np.flatnonzero(windows.executor == windows.executor[rows[0]])
        executor = windows.executor_ids[windows.executor[rows[0]]]
        node_evidence, slow = self._nodes.get(executor), rows[~self._healthy[rows]]
        is_measured = bool((~np.isnan(self._inputs.features["node_cpu"][slow])).any())
        neighbour = None
        window_usage = node_evidence.window_usage(windows.began[own], windows.ended[own]) if node_evidence else None
        if window_usage and is_measured and reason in INTERFERENCE:
            covered = window_usage.covered()
            neighbour = likely_neighbour(
                window_usage, reason, np.isin(own, slow) & covered, self._healthy[own] & covered
            )
        limit = float(self._inputs.limit[rows[0]] * windows.slots[rows[0]])
        return SlowdownInterval(
            executor=executor,
            reason=reason,
            stages=np.unique(windows.stage[slow]).tolist(),
            began=float(windows.began[rows].min()),
            ended=float(windows.ended[rows[-1]]),
            confidence=float(np.average(probabilities[slow], weights=windows.seconds[slow])),
            slots=float(windows.slots[rows[0]]),
            task_seconds=float((windows.busy + windows.gc)[rows].sum()),
            lost_task_seconds=float(self._lost[rows].sum()),
            share=float(windows.cpu[slow].sum() / windows.busy[slow].sum()),
            is_open=span.is_open,
            is_latest=bool(rows[-1] == own[-1]),
            is_measured=is_measured,
            node_evidence=node_evidence,
            neighbour=neighbour,
            cpu_limit=node_evidence.cpu_limit if node_evidence else limit if np.isfinite(limit) else None,
        )


def _lost_seconds(inputs: DetectorInput, healthy: Mask) -> Vector:
    """Returns each window's lost task time.

    The reference is the stage's healthy windows, or else the job's earlier runs, or else an idle core.
    """
    windows, features = inputs.windows, inputs.features
    usual = group_quantile(windows.stage, windows.share, windows.cpu * healthy, 0.5)
    is_known = group_sum(windows.stage, windows.busy * healthy) >= _MIN_HEALTHY_SECONDS
    in_stage = np.where(is_known, usual / windows.share, np.nan)
    # Spark does not time another process, but the kubelet does.
    absolute = np.where(
        features["other_process"] == 1,
        np.fmax(features["stage_slowdown"], HEALTHY_CPU_SHARE / np.maximum(features["own_cpu"], windows.share)),
        HEALTHY_CPU_SHARE
        / np.fmax(windows.share, np.where(np.isnan(features["other_process"]), features["own_cpu"], 0)),
    )
    compared = np.fmax(in_stage, features["history_slowdown"])
    slowdown = np.fmax(np.where(compared >= MIN_SLOWDOWN, compared, np.fmax(compared, absolute)), 1)
    is_unseen = (features["other_process"] == 1) & np.isnan(features["node_cpu"])
    slowdown = np.where(is_unseen, np.minimum(slowdown, _wall_time_slowdown(inputs)), slowdown)
    lost: Vector = windows.busy * (1 - 1 / slowdown)
    return lost


def _wall_time_slowdown(inputs: DetectorInput) -> Vector:
    """Returns how much longer tasks really took. Beside another process, the JVM's CPU share falls as it warms up."""
    windows, stage = inputs.windows, inputs.windows.stage
    unit_times = (
        windows.busy / windows.tasks,
        windows.busy / (windows.input_bytes + windows.shuffle_read_bytes + windows.tasks),
    )
    in_stage = np.minimum(
        *(times / group_quantile(stage, times, windows.tasks, _FAST_QUANTILE) for times in unit_times)
    )
    in_history = group_sum(stage, inputs.features["history_slowdown"] * windows.cpu) / group_sum(stage, windows.cpu)
    longer: Vector = np.fmax(np.fmax(in_stage, in_history), 1)
    return longer
