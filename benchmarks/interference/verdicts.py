"""The verdicts of the detector, and of a plain threshold on pressure stall information, on one recorded run."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from elbowroom.analysis.finding import INTERFERENCE, Diagnosis, Finding, Reason
from elbowroom.analysis.interference.detector import Detector
from elbowroom.analysis.interference.findings import interference_findings
from elbowroom.analysis.interference.recordings import LabeledRun
from elbowroom.analysis.interference.slowdowns import find_slowdowns
from elbowroom.analysis.interference.training import KUBELET_LAG_SECONDS
from elbowroom.analysis.interference.usage import WHOLE_NODE, NodeEvidence, NodeUsage, Series, UsageMetric
from elbowroom.analysis.tasks import task_table_if_any

EARLY_SECONDS = 30
_DEFAULT_ONSET = 0.2  # For a run with no load, as a share of it.
_BYTES_PER_CORE = 4 * 2**30
_STALLS = {
    UsageMetric.CPU_STALL: Reason.CPU_CONTENTION,
    UsageMetric.MEMORY_STALL: Reason.MEMORY_CONTENTION,
    UsageMetric.DISK_STALL: Reason.DISK_CONTENTION,
}


@dataclass(frozen=True)
class Evidence:
    """What the detector is given. The default is what an installation on cgroup v2 has when a run ends."""

    history: bool = True
    nodes: bool = True  # Sampled as rarely as a stock kubelet does.
    psi: bool = True
    node_cores: int | None = None  # Rescales the nodes.
    is_early: bool = False  # Only what was known, live, `EARLY_SECONDS` after the onset.


LOG_ALONE = Evidence(history=False, nodes=False)


@dataclass(frozen=True)
class Verdict:
    alarm: Finding | None = None  # The costliest finding that blames the node or a neighbour.
    inconclusive: bool = False
    throttled: bool = False
    lost_seconds: float = 0

    @property
    def cause(self) -> Reason | None:
        return self.alarm.reason if self.alarm else None


def by_detector(case: LabeledRun, detector: Detector, evidence: Evidence) -> Verdict:
    now = _moment(case, evidence)
    run = case.as_seen_live(now) if evidence.is_early else case.run
    nodes = case.node_evidence(now, stock_kubelet=True, psi=evidence.psi) if evidence.nodes else {}
    if cores := evidence.node_cores:
        nodes = {name: replace(node, usage=node.usage and rescaled(node.usage, cores)) for name, node in nodes.items()}
    slowdowns = find_slowdowns(run, detector, nodes, case.baselines if evidence.history else {})
    table = task_table_if_any(run) if slowdowns and run.complete else None
    return verdict_of(interference_findings(run, slowdowns, table=table))


def by_stall_threshold(case: LabeledRun, threshold: float, evidence: Evidence) -> Verdict:
    """The baseline: an alarm when an executor was stalled for this share of the time between two samples."""
    nodes = case.node_evidence(_moment(case, evidence), stock_kubelet=True).values()
    stalls = [(_worst_stall(case, node, metric), reason) for node in nodes for metric, reason in _STALLS.items()]
    stall, reason = max(stalls)
    alarm = Finding(reason=reason, executors=[], stages=[], lost_seconds=0, message="", advice="")
    return Verdict(alarm if stall >= threshold else None)


def rescaled(usage: NodeUsage, cores: int) -> NodeUsage:
    """Makes a node larger and keeps it as full. One added core goes to the system, and each of the rest to a pod."""
    added, node = round(cores - usage.cores), usage.users.get(WHOLE_NODE, {})

    def plus(metric: UsageMetric, users: int, base: float = 1) -> Series:
        series = node.get(metric, Series())
        extra = np.array(series.times) if metric is UsageMetric.CPU else _BYTES_PER_CORE
        return Series(series.times, (base * np.array(series.values) + users * extra).tolist())

    metrics = UsageMetric.CPU, UsageMetric.MEMORY
    steady = {metric: plus(metric, 1, base=0) for metric in metrics}
    users = {f"other/steady-{number}": steady for number in range(added - 1)}
    users[WHOLE_NODE] = node | {metric: plus(metric, added) for metric in metrics}
    return NodeUsage(cores, usage.memory_bytes + added * _BYTES_PER_CORE, {**usage.users, **users})


def verdict_of(diagnosis: Diagnosis) -> Verdict:
    alarms = [finding for finding in diagnosis.findings if finding.reason in INTERFERENCE]
    throttled = any(finding.reason is Reason.CPU_LIMIT_THROTTLING for finding in diagnosis.findings)
    lost = sum(alarm.lost_seconds for alarm in alarms)
    return Verdict(alarms[0] if alarms else None, bool(diagnosis.inconclusive), throttled, lost)


def _moment(case: LabeledRun, evidence: Evidence) -> float:
    run = case.run
    if not evidence.is_early:
        return run.ended + KUBELET_LAG_SECONDS
    onset = case.injection.began if case.injection else run.started + _DEFAULT_ONSET * run.seconds
    return max(onset, run.started) + EARLY_SECONDS


def _worst_stall(case: LabeledRun, node: NodeEvidence, metric: UsageMetric) -> float:
    """Counts only the gaps between samples that are mostly within the run, because the next run follows at once."""
    if not (series := node.series(metric)):
        return 0
    times = np.array(series.times)
    is_within = np.diff(times.clip(case.run.started, case.run.ended)) >= 0.75 * np.diff(times)
    return float((np.diff(series.values) / np.diff(times))[is_within].max(initial=0))
