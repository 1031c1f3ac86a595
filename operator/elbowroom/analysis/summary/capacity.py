"""How many cores a run had, moment by moment."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elbowroom.analysis.summary.groups import Group
from elbowroom.api.runtime_model import AllocationLimit
from elbowroom.prediction.numbers import Vector
from elbowroom.prediction.settings import cores_per_task, count_setting, is_dynamic
from elbowroom.spark.run import Run

_MAX_EXECUTORS = "spark.dynamicAllocation.maxExecutors"
# Spark asks for more executors after a second of backlog. If none has come in this time, the cluster had none to give.
_EXECUTOR_START_SECONDS = 60


@dataclass(frozen=True)
class Capacity:
    cores: int  # The most that the run held at once.
    executor_cores: int
    task_cores: int
    moments: Vector  # From each of these moments on...
    held: Vector  # ...it held this many cores.

    @property
    def slots(self) -> int:
        return max(1, self.cores // self.task_cores)

    def seconds_lost(self, start: float, end: float, tasks: int) -> float:
        """How much sooner this span's work would have been done, had every executor been there from its start."""
        wanted = min(self.cores, tasks * self.task_cores)
        return float(self._spans(start, end) @ np.maximum(0, 1 - self.held / wanted))

    def seconds_at_peak(self, start: float, end: float) -> float:
        return float(self._spans(start, end) @ (self.held >= self.cores))

    def _spans(self, start: float, end: float) -> Vector:
        spans: Vector = np.diff(np.clip([*self.moments, np.inf], start, max(start, end)))
        return spans


def capacity_of(run: Run) -> Capacity:
    executors = [executor for executor in run.executors if executor.id != "driver"] or run.executors
    changes = [(executor.added or run.started, executor.cores) for executor in executors]
    changes += [(executor.removed, -executor.cores) for executor in executors if executor.removed]
    if not any(executor.cores for executor in executors):
        changes = [(run.started, _most_tasks_at_once(run) * cores_per_task(run))]
    moments, steps = np.array([(-np.inf, 0), *sorted(changes)], dtype=float).T
    held = np.cumsum(steps)
    executor_cores = max([1, *(executor.cores for executor in executors)])
    cores = max(1, int(held.max()))
    asked = count_setting(run, _MAX_EXECUTORS if is_dynamic(run) else "spark.executor.instances")
    if asked and any(each.removed for each in executors):
        # A replacement can start before its predecessor is reported gone; that overlap is not capacity.
        cores = min(cores, asked * executor_cores)
    return Capacity(cores, executor_cores, cores_per_task(run), moments, held)


def allocation_limit_of(run: Run, capacity: Capacity, groups: Sequence[Group]) -> AllocationLimit | None:
    """None for a run without dynamic allocation."""
    if not is_dynamic(run):
        return None
    if (ceiling := count_setting(run, _MAX_EXECUTORS)) and capacity.cores >= ceiling * capacity.executor_cores:
        return AllocationLimit.MAX_EXECUTORS
    backlogs = (
        capacity.seconds_at_peak(group.started, max(task.launched for task in group.tasks))
        for group in groups
        if group.tasks and group.task_count > capacity.slots
    )
    return AllocationLimit.CLUSTER if max(backlogs, default=0) >= _EXECUTOR_START_SECONDS else AllocationLimit.TASKS


def _most_tasks_at_once(run: Run) -> int:
    # Spark stamps a task's end a little after it has launched the next, so tasks are counted at their midpoints.
    launches, ends = np.sort([task.launched for task in run.tasks]), np.sort([task.finished for task in run.tasks])
    middles = [(task.launched + task.finished) / 2 for task in run.tasks]
    return int(np.max(np.searchsorted(launches, middles) - np.searchsorted(ends, middles), initial=1))
