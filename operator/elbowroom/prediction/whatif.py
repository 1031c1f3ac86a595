"""Estimates how long a run would have taken if something had been different, by replaying its tasks."""

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Vector
from elbowroom.analysis.breakdown.replay import Replay, lost_seconds
from elbowroom.analysis.breakdown.stragglers import find_skew, without_skew
from elbowroom.analysis.breakdown.warm_up import warm_up_seconds
from elbowroom.analysis.finding import INTERFERENCE, Diagnosis
from elbowroom.analysis.rules.skew import skew_share
from elbowroom.analysis.tasks import TaskResource, TaskTable, TimeComponent
from elbowroom.api.conf.properties import cores_per_task
from elbowroom.errors import InputError


class Scenario(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    cores: int | None = None  # The peak, over all executors.
    speeds: dict[TaskResource, float] = {}  # 2 is twice as fast.
    cached_input: bool = False
    no_skew: bool = False
    no_interference: bool = False


class ScenarioResult(Struct, frozen=True, kw_only=True, rename="camel"):
    change: Scenario
    seconds: float  # From application start to end.
    task_span_seconds: float  # From the first task to the last.


class WhatIf:
    def __init__(self, table: TaskTable, interference: Diagnosis | None = None) -> None:
        self._table = table
        self._replay = Replay(table)
        losses = interference.task_losses if interference else {}
        self._lost = lost_seconds(table, *(losses.get(reason, {}) for reason in INTERFERENCE))
        self.cores = table.max_slots * cores_per_task(table.run.settings)
        used = set(table.executor_ids)
        self.executor_cores = max([1, *(executor.cores for executor in table.run.executors if executor.id in used)])

    def usual_changes(self) -> list[Scenario]:
        """Returns the default scenarios. Each changes one thing that the log has the data for."""
        half = self.cores // 2
        changes = [Scenario(cores=half)] * (half >= cores_per_task(self._table.run.settings))
        changes += [Scenario(cores=2 * self.cores), Scenario(no_skew=True)]
        if self._table.has_cpu_times:
            changes += [Scenario(speeds={resource: 2}) for resource in TaskResource]
            changes += [Scenario(cached_input=True), Scenario(no_interference=True)]
        return changes

    def outcome(self, change: Scenario) -> ScenarioResult:
        """Replays the run under a scenario. Raises InputError if the log cannot answer it."""
        table = self._table
        if (change.speeds or change.cached_input) and not table.has_cpu_times:
            raise InputError("has no CPU times, which Spark records from 2.1, so it cannot tell computing from I/O")
        task_cores = cores_per_task(table.run.settings)
        if (change.cores or self.cores) < task_cores:
            raise InputError(
                f"ran tasks of {task_cores} cores each (spark.task.cpus), which {change.cores} cannot hold"
            )
        slot_factor = ((change.cores or self.cores) // task_cores) / (self.cores // task_cores)
        span = self._replay.span(self._task_seconds(change), slot_factor)
        outside = max(table.run.seconds - table.span, 0)
        return ScenarioResult(change=change, seconds=round(outside + span, 3), task_span_seconds=round(span, 3))

    def _task_seconds(self, change: Scenario) -> Vector:
        table, parts = self._table, dict(self._table.parts)
        if change.no_interference:
            parts = _without_interference(parts, self._lost)
        if change.speeds or change.cached_input:
            parts = _with_warm_up_as_cpu(table, parts)
        for resource, speed in change.speeds.items():
            parts |= {part: parts[part] / speed for part in table.parts_on(resource)}
        if change.cached_input:
            del parts[TimeComponent.INPUT]
        seconds = sum(parts.values(), np.zeros(len(table.tasks)))
        if change.no_skew and change.cores not in (None, self.cores):  # The run's idle slots say nothing about these.
            return without_skew(table, seconds)
        if change.no_skew:
            seconds *= 1 - skew_share(table, table.in_complete_stage, find_skew(table, table.in_complete_stage))
        return seconds


def _with_warm_up_as_cpu(table: TaskTable, parts: dict[TimeComponent, Vector]) -> dict[TimeComponent, Vector]:
    """Counts a cold task's time off the CPU as CPU time.

    That time goes to the JVM's compiler threads, which a faster disk or network would not help.
    """
    untimed = TimeComponent.INPUT, TimeComponent.OUTPUT, TimeComponent.SPILL, TimeComponent.UNEXPLAINED
    warm_up = {part: warm_up_seconds(table, parts[part]) for part in untimed}
    rest = {part: parts[part] - seconds for part, seconds in warm_up.items()}
    return parts | rest | {TimeComponent.CPU: sum(warm_up.values(), parts[TimeComponent.CPU])}


def _without_interference(parts: dict[TimeComponent, Vector], lost: Vector) -> dict[TimeComponent, Vector]:
    """Removes the lost time from a task's waits. What those cannot account for was CPU time on a slow node."""
    waits = [part for part in parts if part is not TimeComponent.CPU]
    waited = sum((parts[part] for part in waits), np.zeros(len(lost)))
    kept = 1 - np.minimum(lost / np.maximum(waited, 1e-9), 1)
    cpu = parts[TimeComponent.CPU] - np.maximum(lost - waited, 0)
    return {part: parts[part] * kept for part in waits} | {TimeComponent.CPU: cpu}
