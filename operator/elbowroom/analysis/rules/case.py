"""A run under examination, with the replay that prices what is found in it."""

from functools import cached_property

from elbowroom.analysis.arrays import Vector
from elbowroom.analysis.breakdown.replay import Replay
from elbowroom.analysis.rules.shapes import Shapes, shapes_of
from elbowroom.analysis.tasks import TaskTable


class Case:
    def __init__(self, work: TaskTable) -> None:
        self.run = work.run
        self.work = work

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.work)

    @cached_property
    def shapes(self) -> Shapes:
        return shapes_of(self.work)

    def saved(self, task_seconds: Vector) -> float:
        """How much sooner the run would have ended, had its tasks taken this long."""
        return max(self.work.span - self.replay.span(task_seconds), 0)
