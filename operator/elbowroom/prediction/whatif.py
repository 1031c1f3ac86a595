"""How long a run would have taken, had something been different."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Vector
from elbowroom.analysis.breakdown.replay import Replay, interference_seconds
from elbowroom.analysis.breakdown.slots import most_slots
from elbowroom.analysis.breakdown.stragglers import without_skew
from elbowroom.analysis.breakdown.warm_up import warm_up_seconds
from elbowroom.analysis.finding import SlowdownPeriod
from elbowroom.analysis.tasks import TaskResource, TaskTable, TimeComponent
from elbowroom.api.conf.properties import cores_per_task
from elbowroom.errors import InputError


class Scenario(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    cores: int | None = None  # Of all executors together, at the most.
    speeds: dict[TaskResource, float] = {}  # 2 is twice as fast.
    cached_input: bool = False
    no_skew: bool = False
    no_interference: bool = False


class ScenarioResult(Struct, frozen=True, kw_only=True, rename="camel"):
    change: Scenario
    seconds: float  # From application start to end.
    task_span_seconds: float  # From the first task to the last.


class WhatIf:
    def __init__(self, work: TaskTable, interference: Sequence[SlowdownPeriod] = ()) -> None:
        self._work = work
        self._replay = Replay(work)
        self._interference = interference
        self.cores = most_slots(work) * cores_per_task(work.run.settings)
        used = {task.executor for task in work.tasks}
        self.executor_cores = max([1, *(one.cores for one in work.run.executors if one.id in used)])

    def usual_changes(self) -> list[Scenario]:
        """One at a time, and only those that the log can answer."""
        half = self.cores // 2
        changes = [Scenario(cores=half)] * (half >= cores_per_task(self._work.run.settings))
        changes += [Scenario(cores=2 * self.cores), Scenario(no_skew=True)]
        if self._work.has_cpu_times:
            changes += [Scenario(speeds={resource: 2}) for resource in TaskResource]
            changes += [Scenario(cached_input=True), Scenario(no_interference=True)]
        return changes

    def outcome(self, change: Scenario) -> ScenarioResult:
        work = self._work
        if (change.speeds or change.cached_input) and not work.has_cpu_times:
            raise InputError("has no CPU times, which Spark records from 2.1, so it cannot tell computing from I/O")
        per_task = cores_per_task(work.run.settings)
        if (change.cores or self.cores) < per_task:
            raise InputError(f"ran tasks of {per_task} cores each (spark.task.cpus), which {change.cores} cannot hold")
        slot_factor = ((change.cores or self.cores) // per_task) / (self.cores // per_task)
        span = self._replay.span(self._task_seconds(change), slot_factor)
        outside = max(work.run.seconds - work.span, 0)
        return ScenarioResult(change=change, seconds=round(outside + span, 3), task_span_seconds=round(span, 3))

    def _task_seconds(self, change: Scenario) -> Vector:
        work, parts = self._work, dict(self._work.parts)
        if change.no_interference:
            parts = _without_waits(parts, interference_seconds(work, self._interference))
        if change.speeds or change.cached_input:
            parts = _with_warming_as_cpu(work, parts)
        for resource, speed in change.speeds.items():
            parts |= {part: parts[part] / speed for part in work.parts_on(resource)}
        if change.cached_input:
            del parts[TimeComponent.INPUT]
        seconds = sum(parts.values(), np.zeros(len(work.tasks)))
        return without_skew(work, seconds) if change.no_skew else seconds


def _with_warming_as_cpu(work: TaskTable, parts: dict[TimeComponent, Vector]) -> dict[TimeComponent, Vector]:
    """A cold task's time off the CPU goes to the JVM's compiler threads, which no faster disk or link would help."""
    untimed = TimeComponent.INPUT, TimeComponent.OUTPUT, TimeComponent.SPILL, TimeComponent.UNEXPLAINED
    warming = {part: warm_up_seconds(work, parts[part]) for part in untimed}
    rest = {part: parts[part] - seconds for part, seconds in warming.items()}
    return parts | rest | {TimeComponent.CPU: sum(warming.values(), parts[TimeComponent.CPU])}


def _without_waits(parts: dict[TimeComponent, Vector], lost: Vector) -> dict[TimeComponent, Vector]:
    """A neighbour adds to everything but a task's own CPU time."""
    waits = [part for part in parts if part is not TimeComponent.CPU]
    kept = 1 - np.minimum(lost / np.maximum(sum(parts[part] for part in waits), 1e-9), 1)
    return parts | {part: parts[part] * kept for part in waits}
