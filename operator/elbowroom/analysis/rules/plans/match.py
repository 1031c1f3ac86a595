"""What a check of plans hands in to be priced, and the figures by stage that it works from."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Indices, Vector
from elbowroom.analysis.breakdown.warm_up import first_wave_warm_up
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.tasks import TaskTable, TimeComponent

TaskSavings = tuple[Indices, Vector]  # Tasks, and the seconds that each would be rid of.
Interval = tuple[float, float]  # From when to when the driver was at it.


class PlanMatch(Struct, frozen=True, kw_only=True):
    reason: Reason
    kind: str  # What it is one of, such as "join". Those of one reason and kind make one finding.
    stages: list[int]
    removals: list[TaskSavings]
    pauses: list[Interval] = []
    evidence: str
    advice: str
    subject: str = ""  # The table or path at fault.


class StageTasks:
    """A run's tasks, by the stage ids that plans name."""

    def __init__(self, work: TaskTable) -> None:
        self.work = work
        self.seconds = work.seconds
        self._rows: dict[int, list[Indices]] = defaultdict(list)
        for stage, rows in zip(work.stages, work.rows, strict=True):
            self._rows[stage.id].append(rows)

    @cached_property
    def steady(self) -> Vector:
        """Each task's seconds without its warm-up, which no change of plan takes away."""
        return self.seconds - first_wave_warm_up(self.work, self.seconds)

    def of(self, stages: Iterable[int]) -> Indices:
        return np.concatenate([np.empty(0, np.intp), *(rows for one in stages for rows in self._rows.get(one, ()))])

    def metric(self, rows: Indices, name: str) -> Vector:
        return np.array([getattr(self.work.tasks[row], name) for row in rows.tolist()], float).clip(min=0)

    def spent(self, rows: Indices, *parts: TimeComponent) -> float:
        return float(sum(self.work.parts[part][rows].sum() for part in parts))

    def spread(self, rows: Indices, seconds: float) -> TaskSavings:
        """In proportion to how long each took."""
        steady = self.steady[rows]
        return rows, steady * min(max(seconds, 0) / max(float(steady.sum()), 1e-9), 1)
