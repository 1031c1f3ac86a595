"""PERIDOT's parallel groups: stages that overlap in time share the cores, so they are timed as one."""

from collections import defaultdict
from dataclasses import dataclass

from elbowroom.spark.run import Run, Stage, Task


@dataclass
class Group:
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


def parallel_groups(run: Run) -> list[Group]:
    """In time order. Stages that never ended are left out."""
    tasks = tasks_by_stage(run)
    groups: list[Group] = []
    for stage in sorted(run.stages, key=lambda stage: (stage.submitted or 0, stage.id)):
        if stage.submitted is None or stage.completed is None:
            continue
        if not groups or stage.submitted >= groups[-1].ended:
            groups.append(Group(stage.submitted, stage.submitted, [], []))
        group = groups[-1]
        group.ended = max(group.ended, stage.completed)
        group.stages.append(stage)
        group.tasks += tasks.get((stage.id, stage.attempt), [])
    return groups
