"""The verdicts of the detector, and of a baseline threshold rule, on one recorded run."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from msgspec.structs import replace

from elbowroom.analysis.arrays import group_sum
from elbowroom.analysis.finding import INTERFERENCE, Diagnosis, Finding, Reason
from elbowroom.analysis.interference.detector import Detector
from elbowroom.analysis.interference.findings import interference_findings
from elbowroom.analysis.interference.recordings import LabeledRun
from elbowroom.analysis.interference.slowdowns import find_slowdowns
from elbowroom.analysis.interference.windows import task_windows, with_running_tasks
from elbowroom.spark.run import Run, RunningTask

EARLY_SHARE = 0.1
DEFAULT_ONSET = 0.3  # Where a run with no neighbour is cut, as a share of it.
KUBELET_LAG_SECONDS = 20  # A kubelet has measured a run's end this long after it.
THRESHOLD_SHARE = 0.5


class Evidence(StrEnum):
    LOG = "log alone"
    HISTORY = "with history"
    STOCK_NODES = "with history and nodes, read every 10-20 s"
    NODES = "with history and nodes, read every 2-4 s"


@dataclass(frozen=True)
class Verdict:
    alarm: Finding | None = None  # The costliest finding that blames a neighbour.
    inconclusive: bool = False
    throttled: bool = False
    lost_seconds: float = 0

    @property
    def cause(self) -> Reason | None:
        return self.alarm.reason if self.alarm else None


def on_whole_run(case: LabeledRun, detector: Detector, evidence: Evidence) -> Verdict:
    """The verdict after the run has ended."""
    return _verdict(case, case.run, detector, evidence, case.run.ended + KUBELET_LAG_SECONDS)


def early(case: LabeledRun, detector: Detector, evidence: Evidence) -> Verdict:
    """The live verdict once a tenth of the run's tasks have started and finished after the onset."""
    tasks = sorted(case.run.tasks, key=lambda task: task.finished)
    onset = case.injection.began if case.injection else case.run.started + DEFAULT_ONSET * case.run.seconds
    following = [task for task in tasks if task.launched >= onset][: math.ceil(EARLY_SHARE * len(tasks))]
    now = (following or tasks)[-1].finished
    run = replace(case.run, tasks=[task for task in tasks if task.finished <= now], ended=now, complete=False)
    return _verdict(case, run, detector, evidence, now)


def as_running(case: LabeledRun, detector: Detector) -> Verdict:
    """The verdict as if each executor had spent the whole run on one task that is still running."""
    first_launches = {task.executor: task.launched for task in sorted(case.run.tasks, key=lambda task: -task.launched)}
    running = [RunningTask(number, 0, *first) for number, first in enumerate(first_launches.items())]
    empty = replace(case.run, tasks=[], stages=[], complete=False)
    run = with_running_tasks(
        empty, running, case.node_evidence(case.run.ended, stock_kubelet=False), case.run.ended, silent_seconds=0
    )
    return _verdict(case, run, detector, Evidence.NODES, case.run.ended)


def by_threshold(case: LabeledRun) -> Verdict:
    """The baseline: an alarm when an executor's tasks are on a CPU for under half of their time.

    The largest wait names the cause.
    """
    windows = task_windows(case.run)
    assert windows
    shares = group_sum(windows.executor, windows.cpu) / group_sum(windows.executor, windows.busy)
    if not (slow := shares < THRESHOLD_SHARE).any():
        return Verdict()
    waits = [
        np.sum(part[slow])
        for part in (windows.busy - windows.cpu - windows.fetch - windows.write, windows.fetch, windows.write)
    ]
    reason = (Reason.CPU_CONTENTION, Reason.NETWORK_CONTENTION, Reason.DISK_CONTENTION)[np.argmax(waits)]
    return Verdict(Finding(reason=reason, executors=[], stages=[], lost_seconds=0, message="", advice=""))


def verdict_of(diagnosis: Diagnosis) -> Verdict:
    alarms = [finding for finding in diagnosis.findings if finding.reason in INTERFERENCE]
    throttled = any(finding.reason is Reason.CPU_LIMIT_THROTTLING for finding in diagnosis.findings)
    lost = sum(alarm.lost_seconds for alarm in alarms)
    return Verdict(alarms[0] if alarms else None, bool(diagnosis.inconclusive), throttled, lost)


def _verdict(case: LabeledRun, run: Run, detector: Detector, evidence: Evidence, now: float) -> Verdict:
    has_nodes = evidence in (Evidence.NODES, Evidence.STOCK_NODES)
    surroundings = case.node_evidence(now, stock_kubelet=evidence is Evidence.STOCK_NODES) if has_nodes else {}
    habits = {} if evidence is Evidence.LOG else case.baselines
    return verdict_of(interference_findings(run, find_slowdowns(run, detector, surroundings, habits)))
