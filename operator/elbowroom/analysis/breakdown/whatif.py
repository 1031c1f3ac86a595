"""How long a run would have taken, had something been different."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from elbowroom.analysis.breakdown.replay import Replay
from elbowroom.analysis.breakdown.slots import most_slots
from elbowroom.analysis.breakdown.stragglers import without_skew
from elbowroom.analysis.breakdown.warming import while_warming
from elbowroom.analysis.breakdown.work import Part, Resource, Work
from elbowroom.analysis.finding import Period
from elbowroom.analysis.interference.windows import Vector
from elbowroom.api.conf.properties import cores_per_task
from elbowroom.errors import InputError


class Change(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    cores: int | None = None  # Of all executors together, at the most.
    speeds: dict[Resource, float] = {}  # 2 is twice as fast.
    cached_input: bool = False
    no_skew: bool = False
    no_interference: bool = False


class Outcome(Struct, frozen=True, kw_only=True, rename="camel"):
    change: Change
    seconds: float  # From application start to end.
    task_span_seconds: float  # From the first task to the last.


class WhatIf:
    def __init__(self, work: Work, interference: Sequence[Period] = ()) -> None:
        self._work = work
        self._replay = Replay(work)
        self._interference = interference
        self.cores = most_slots(work) * cores_per_task(work.run.settings)
        used = {task.executor for task in work.tasks}
        self.executor_cores = max([1, *(one.cores for one in work.run.executors if one.id in used)])

    def usual_changes(self) -> list[Change]:
        """One at a time, and only those that the log can answer."""
        half = self.cores // 2
        changes = [Change(cores=half)] * (half >= cores_per_task(self._work.run.settings))
        changes += [Change(cores=2 * self.cores), Change(no_skew=True)]
        if self._work.has_cpu_times:
            changes += [Change(speeds={resource: 2}) for resource in Resource]
            changes += [Change(cached_input=True), Change(no_interference=True)]
        return changes

    def outcome(self, change: Change) -> Outcome:
        work = self._work
        if (change.speeds or change.cached_input) and not work.has_cpu_times:
            raise InputError("has no CPU times, which Spark records from 2.1, so it cannot tell computing from I/O")
        per_task = cores_per_task(work.run.settings)
        if (change.cores or self.cores) < per_task:
            raise InputError(f"ran tasks of {per_task} cores each (spark.task.cpus), which {change.cores} cannot hold")
        slot_factor = ((change.cores or self.cores) // per_task) / (self.cores // per_task)
        span = self._replay.span(self._task_seconds(change), slot_factor)
        outside = max(work.run.seconds - work.span, 0)
        return Outcome(change=change, seconds=round(outside + span, 3), task_span_seconds=round(span, 3))

    def _task_seconds(self, change: Change) -> Vector:
        work, parts = self._work, dict(self._work.parts)
        if change.no_interference:
            parts = _without_waits(parts, lost_to_neighbours(work, self._interference))
        if change.speeds or change.cached_input:
            parts = _with_warming_as_cpu(work, parts)
        for resource, speed in change.speeds.items():
            parts |= {part: parts[part] / speed for part in work.parts_on(resource)}
        if change.cached_input:
            del parts[Part.INPUT]
        seconds = sum(parts.values(), np.zeros(len(work.tasks)))
        return without_skew(work, seconds) if change.no_skew else seconds


def lost_to_neighbours(work: Work, periods: Sequence[Period]) -> Vector:
    lost, executors = np.zeros(len(work.tasks)), np.array([task.executor for task in work.tasks])
    for period in periods:
        overlap = np.minimum(work.finished, period.ended) - np.maximum(work.launched, period.began)
        lost += (executors == period.executor) * overlap.clip(min=0) * (1 - 1 / period.slowdown)
    return lost


def _with_warming_as_cpu(work: Work, parts: dict[Part, Vector]) -> dict[Part, Vector]:
    """A cold task's time off the CPU goes to the JVM's compiler threads, which no faster disk or link would help."""
    untimed = Part.INPUT, Part.OUTPUT, Part.SPILL, Part.UNEXPLAINED
    warming = {part: while_warming(work, parts[part]) for part in untimed}
    rest = {part: parts[part] - seconds for part, seconds in warming.items()}
    return parts | rest | {Part.CPU: sum(warming.values(), parts[Part.CPU])}


def _without_waits(parts: dict[Part, Vector], lost: Vector) -> dict[Part, Vector]:
    """A neighbour adds to everything but a task's own CPU time."""
    waits = [part for part in parts if part is not Part.CPU]
    kept = 1 - np.minimum(lost / np.maximum(sum(parts[part] for part in waits), 1e-9), 1)
    return parts | {part: parts[part] * kept for part in waits}
