"""Which stage waited for which. A log does not link the stages of different jobs, so the order in time stands in."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Indices, Vector
from elbowroom.analysis.tasks import TaskTable
from elbowroom.spark.run import Run, Stage, Task


class StageGraph(Struct, frozen=True, kw_only=True):
    """By stage, except `by_end`."""

    submitted: Vector
    ended: Vector
    by_end: Indices
    awaited: Indices  # How many of `by_end` had ended when it was submitted.

    def last_awaited(self, stage: int) -> int | None:
        return int(self.by_end[self.awaited[stage] - 1]) if self.awaited[stage] else None

    def critical_path(self) -> list[int]:
        path = [int(self.by_end[-1])]
        while (earlier := self.last_awaited(path[-1])) is not None:
            path.append(earlier)
        return path[::-1]


def order_of(work: TaskTable) -> StageGraph:
    first = np.array([work.launched[rows[0]] for rows in work.rows])
    submitted = np.minimum([stage.submitted or np.inf for stage in work.stages], first)
    # A killed or speculative task may outlive its stage. No stage ends as it begins, or it would wait for itself.
    last = np.array([work.finished[rows].max() for rows in work.rows])
    ended = np.maximum(np.minimum([stage.completed or np.inf for stage in work.stages], last), first + 1e-4)
    by_end = np.argsort(ended, kind="stable")
    awaited = np.searchsorted(ended[by_end], submitted, side="right")
    return StageGraph(submitted=submitted, ended=ended, by_end=by_end, awaited=awaited)


# MERGED: PERIDOT's parallel groups: stages that overlap in time share the cores, so they are timed as one.


@dataclass
class ParallelGroup:
    started: float
    ended: float
    stages: list[Stage]
    tasks: list[Task]  # Those that succeeded.

    @property
    def seconds(self) -> float:
        return self.ended - self.started

    @property
    def task_count(self) -> int:
        return max(1, sum(stage.task_count for stage in self.stages))


def tasks_by_stage(run: Run) -> dict[tuple[int, int], list[Task]]:
    """The tasks that succeeded, by stage id and attempt."""
    tasks = defaultdict(list)
    for task in run.tasks:
        if task.succeeded:
            tasks[task.stage, task.stage_attempt].append(task)
    return tasks


def parallel_groups(run: Run) -> list[ParallelGroup]:
    """In time order. Stages that never ended are left out."""
    tasks = tasks_by_stage(run)
    groups: list[ParallelGroup] = []
    for stage in sorted(run.stages, key=lambda stage: (stage.submitted or 0, stage.id)):
        if stage.submitted is None or stage.completed is None:
            continue
        if not groups or stage.submitted >= groups[-1].ended:
            groups.append(ParallelGroup(stage.submitted, stage.submitted, [], []))
        group = groups[-1]
        group.ended = max(group.ended, stage.completed)
        group.stages.append(stage)
        group.tasks += tasks.get((stage.id, stage.attempt), [])
    return groups


def stage_signature(stage: Stage) -> str:
    """Its action and operators, without the paths, line numbers, dates and plan ids that differ between runs."""
    words = {re.sub(r"\S*/\S*|\d+", "", text)[:40] for text in (stage.name.partition(" at ")[0], *stage.operators)}
    return ",".join(sorted(words))
