"""Finds the intervals in which each executor was slowed, and by what.

Whether tasks were slow is decided first, from the tasks and their own container. Node statistics then explain the
slowdown. They never cancel a wait that the tasks show.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Indices
from elbowroom.analysis.finding import CONTENDED_RESOURCE, CONTENTION, Reason
from elbowroom.analysis.interference.candidates import (
    MIN_SLOWDOWN,
    Candidate,
    CandidateSearch,
    Reference,
    Symptom,
    is_sustained,
)
from elbowroom.analysis.interference.columns import TaskColumns, task_columns
from elbowroom.analysis.interference.comparison import StageBaselines
from elbowroom.analysis.interference.detector import Detector
from elbowroom.analysis.interference.features import Features, node_features, period_usage, task_features
from elbowroom.analysis.interference.usage import (
    WHOLE_NODE,
    Neighbour,
    NodeEvidence,
    PeriodUsage,
    UsageMetric,
    likely_neighbour,
)
from elbowroom.analysis.interference.windows import MIN_TASKS
from elbowroom.spark.run import Run

ALARM_PROBABILITY = 0.5  # From this, a slowdown is attributed to contention.
SUSPECT_PROBABILITY = 0.25  # From this, it is reported as inconclusive.
_RULE_CONFIDENCE = 0.9  # Of a cause that is measured, and so needs no model.
_MIN_TIMED_SHARE = 0.4  # Of the lost time, for Spark's own timers to name the disk or the network.
_MIN_NEIGHBOUR_SHARE = 0.2  # Of a disk's or link's traffic, for others to be its cause.
_BUSY_NODE = 0.75  # A node whose mean CPU use is this high may well be full in bursts.
_MIN_STALL = 0.1
_MIN_Z_SCORE = 3
_MIN_CPU_RISE = 0.4  # In cores, for other work on the node to explain slower CPU time.
_MIN_UNEXPLAINED_SECONDS = 30
_MIN_OUTSIDE_SECONDS = 15  # Measured for less, a node can look idle because a new pod has not been sampled yet.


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
    stage_delay_seconds: float = 0  # The sum of each stage's largest loss in one task.
    share: float  # The share of its tasks' time that they spent on a CPU.
    is_open: bool
    is_latest: bool  # The executor's latest tasks are part of it.
    is_measured: bool = False  # Node statistics cover it.
    symptom: Symptom = Symptom.WAITING
    host: str = ""
    task_losses: dict[int, float] = {}  # Lost seconds, by task id.
    node_evidence: NodeEvidence | None = None
    neighbour: Neighbour | None = None
    cpu_stall: float | None = None  # The share of the time in which its container's PSI showed it waiting for a CPU.
    is_outside: bool = False  # Whatever took its CPU is outside the kubelet's view.
    cpu_limit: float | None = None

    @property
    def slowdown(self) -> float:
        return self.task_seconds / (self.task_seconds - self.lost_task_seconds)


class Example(Struct, frozen=True):
    """A candidate as the detector sees it."""

    candidate: Candidate
    from_tasks: Features
    with_nodes: Features | None
    usage: PeriodUsage | None
    is_sustained: bool


class _Verdict(Struct, frozen=True):
    example: Example
    reason: Reason | None
    confidence: float


def find_slowdowns(
    run: Run, detector: Detector, nodes: Mapping[str, NodeEvidence], baselines: StageBaselines
) -> list[SlowdownInterval]:
    """Runs the detector. `nodes` is by executor id. It and `baselines` are empty for an event log alone."""
    if not (tasks := task_columns(run, nodes)):
        return []
    if not (examples := [describe(tasks, found) for found in CandidateSearch(tasks, baselines).candidates()]):
        return []
    measured = [example.with_nodes for example in examples if example.with_nodes]
    from_tasks = detector.from_tasks.probabilities([example.from_tasks for example in examples])
    with_nodes = iter(detector.with_nodes.probabilities(measured) if detector.with_nodes else ())
    verdicts = (
        _decide(example, by_tasks, next(with_nodes, {}) if example.with_nodes else {})
        for example, by_tasks in zip(examples, from_tasks, strict=True)
    )
    return list(_intervals(tasks, list(filter(None, verdicts))))


def describe(tasks: TaskColumns, candidate: Candidate) -> Example:
    features, usage = task_features(tasks, candidate), period_usage(tasks, candidate.rows)
    with_nodes = features | node_features(tasks, candidate.rows, usage) if usage else None
    return Example(
        candidate, features, with_nodes, usage, is_sustained(tasks, candidate.rows, _MIN_UNEXPLAINED_SECONDS)
    )


def _decide(example: Example, by_tasks: dict[Reason, float], by_nodes: dict[Reason, float]) -> _Verdict | None:
    candidate, usage = example.candidate, example.usage
    if candidate.symptom is Symptom.THROTTLING:
        return _Verdict(example, Reason.CPU_LIMIT_THROTTLING, 1)
    if candidate.symptom is Symptom.CPU_TIME:
        # A stage's later rows may simply cost more, so without peers something else must have started on the node.
        is_slow_node = candidate.against_peers or (
            usage and _others_cores(usage) - _others_cores(usage.before()) >= _MIN_CPU_RISE
        )
        return _Verdict(example, Reason.SLOW_NODE, _RULE_CONFIDENCE) if is_slow_node else None

    if _measured_cpu_wait(candidate):
        return _Verdict(example, Reason.CPU_CONTENTION, max(by_nodes.get(Reason.CPU_CONTENTION, 0), _RULE_CONFIDENCE))
    shown = {reason: by_nodes[reason] for reason in _shown_by_node(example) if reason in by_nodes}
    if shown and (confidence := sum(by_nodes.values())) >= ALARM_PROBABILITY:
        return _Verdict(example, max(shown, key=shown.__getitem__), confidence)
    cause = _shown_by_tasks(example)
    if cause is Reason.CPU_CONTENTION and _lacked_cpu(example):
        return _Verdict(example, cause, _RULE_CONFIDENCE)
    if cause and by_tasks.get(cause, 0) >= ALARM_PROBABILITY:
        return _Verdict(example, cause, by_tasks[cause])
    if candidate.against_peers and usage and example.is_sustained:
        return _Verdict(example, Reason.SLOW_NODE, ALARM_PROBABILITY)
    suspicion = max(sum(by_tasks.values()), sum(by_nodes.values()))
    is_suspect = len(candidate.rows) >= MIN_TASKS and (candidate.against_peers or suspicion >= SUSPECT_PROBABILITY)
    return _Verdict(example, None, suspicion) if is_suspect else None


def _measured_cpu_wait(candidate: Candidate) -> bool:
    """Whether a wait for a CPU was measured, and accounts for at least half of the lost time."""
    ratio = max(candidate.ratios.get(reference, 1) for reference in (Reference.STALL, Reference.DESERIALIZATION))
    return ratio >= MIN_SLOWDOWN and 1 - 1 / ratio >= (1 - 1 / candidate.ratio) / 2


def _lacked_cpu(example: Example) -> bool:
    """Whether deserialising the tasks slowed with them, or they lagged their peers with nothing else to wait for."""
    features, candidate = example.from_tasks, example.candidate
    is_significant = features.get("deserialize_wait_z", 0) >= _MIN_Z_SCORE
    if is_significant and features["extra_deserialize_wait"] >= np.log(min(candidate.ratio, 2)) / 2:
        return True
    only_computes = features["other_system"] == features["other_process"] == 0
    return candidate.against_peers and only_computes and len(candidate.rows) >= MIN_TASKS


def _shown_by_node(example: Example) -> list[Reason]:
    """Returns the causes that node statistics allow, whatever the model makes of unfamiliar hardware."""
    if not (features := example.with_nodes):
        return []
    is_possible = {
        Reason.CPU_CONTENTION: features["cpu_stall"] >= _MIN_STALL if "cpu_stall" in features else _is_busy(features),
        Reason.MEMORY_CONTENTION: features["memory_shortage"] > 0 and features.get("memory_stall", 1) > 0,
        Reason.DISK_CONTENTION: features["others_disk"] >= _MIN_NEIGHBOUR_SHARE
        and features.get("disk_stall", 1) >= _MIN_STALL,
        Reason.NETWORK_CONTENTION: features["others_link"] >= _MIN_NEIGHBOUR_SHARE,
    }
    return [reason for reason in CONTENTION if is_possible[reason]]


def _shown_by_tasks(example: Example) -> Reason | None:
    """Returns the cause that task metrics can show. Waiting for input looks the same with a slow object store."""
    candidate = example.candidate
    if "deserialize_wait" not in example.from_tasks or not example.from_tasks["slowdown"] >= MIN_SLOWDOWN:
        return None
    timed = _MIN_TIMED_SHARE * (1 - 1 / candidate.ratio)
    # A fetch may be slow at either end, and every node writes its shuffle more slowly once its page cache is full.
    if candidate.extra_fetch >= timed:
        return Reason.NETWORK_CONTENTION if candidate.against_peers else None
    if candidate.extra_write >= timed:
        return Reason.DISK_CONTENTION if candidate.against_peers else None
    return Reason.CPU_CONTENTION


def _is_busy(features: Features) -> bool:
    return features["crowded_cpu"] >= _MIN_NEIGHBOUR_SHARE or features["node_cpu"] >= _BUSY_NODE


def _others_cores(usage: PeriodUsage) -> float:
    return usage.use(UsageMetric.CPU, WHOLE_NODE) - usage.of_application(UsageMetric.CPU)


def _intervals(tasks: TaskColumns, verdicts: Sequence[_Verdict]) -> Iterator[SlowdownInterval]:
    """Merges overlapping verdicts, and splits them by executor. The largest of known cause names the reason."""
    verdicts = sorted(verdicts, key=lambda verdict: (bool(verdict.reason), verdict.example.candidate.ratio))
    deciding, is_open = np.full(len(tasks), -1), np.zeros(len(tasks), bool)
    lost = {symptom: np.zeros(len(tasks)) for symptom in Symptom}
    for number, verdict in enumerate(verdicts):
        candidate = verdict.example.candidate
        deciding[candidate.rows] = number
        np.maximum.at(lost[candidate.symptom], candidate.rows, candidate.lost)
        is_open[candidate.rows] |= candidate.is_open
    total = np.minimum(sum(lost.values()), 0.99 * tasks.busy)
    reason = np.array([*(str(verdict.reason) for verdict in verdicts), ""])[deciding]
    for rows in np.split(
        np.arange(len(tasks)), np.flatnonzero((reason[1:] != reason[:-1]) | (np.diff(tasks.node) != 0)) + 1
    ):
        if deciding[rows[0]] >= 0:
            verdict = verdicts[np.bincount(deciding[rows], tasks.busy[rows]).argmax()]
            yield from _by_executor(tasks, rows, total, verdict, is_open=bool(is_open[rows[-1]]))


def _by_executor(
    tasks: TaskColumns, rows: Indices, lost: np.ndarray, verdict: _Verdict, *, is_open: bool
) -> Iterator[SlowdownInterval]:
    reason, usage, features = verdict.reason, verdict.example.usage, verdict.example.with_nodes or {}
    is_well_measured = usage is not None and usage.measured_share * (usage.ended - usage.began) >= _MIN_OUTSIDE_SECONDS
    is_outside = reason is Reason.CPU_CONTENTION and is_well_measured and not _is_busy(features)
    neighbour = likely_neighbour(usage, reason) if usage and reason in CONTENDED_RESOURCE and not is_outside else None
    for number in np.unique(tasks.executor[rows]):
        own, executor = rows[tasks.executor[rows] == number], tasks.executor_ids[number]
        limit = float(tasks.cpu_limit[own[0]]) if reason is Reason.CPU_LIMIT_THROTTLING else np.inf
        losses, longest = defaultdict[int, float](float), defaultdict[int, float](float)
        for row, seconds in zip(own.tolist(), lost[own].tolist(), strict=True):
            task = tasks.tasks[row]
            losses[task.id] += seconds
            longest[task.stage] = max(longest[task.stage], losses[task.id])
        yield SlowdownInterval(
            executor=executor,
            reason=reason,
            stages=sorted(longest),
            began=float(tasks.launched[own].min()),
            ended=float(tasks.finished[own[-1]]),
            confidence=verdict.confidence,
            slots=float(tasks.slots[own[0]]),
            task_seconds=float((tasks.busy + tasks.gc)[own].sum()),
            lost_task_seconds=float(lost[own].sum()),
            stage_delay_seconds=sum(longest.values()),
            share=float(tasks.cpu[own].sum() / tasks.busy[own].sum()),
            is_open=is_open,
            is_latest=bool(own[-1] == tasks.executor_rows[number][-1]),
            is_measured=usage is not None,
            symptom=verdict.example.candidate.symptom,
            host=tasks.hosts[executor],
            task_losses=dict(losses),
            node_evidence=tasks.nodes.get(executor),
            neighbour=neighbour,
            cpu_stall=features.get("cpu_stall"),
            is_outside=is_outside,
            cpu_limit=limit if np.isfinite(limit) else None,
        )
