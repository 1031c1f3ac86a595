"""How many tasks could run at once, over time."""

import numpy as np
from msgspec import Struct

from elbowroom.analysis.breakdown.work import Work
from elbowroom.analysis.interference.windows import Vector
from elbowroom.api.conf.properties import cores_per_task


class Level(Struct, frozen=True):
    """A count that changes in steps. It is zero before the first moment and from the last."""

    moments: Vector
    counts: Vector

    @classmethod
    def of(cls, began: Vector, ended: Vector, weights: Vector | None = None) -> "Level":
        weights = np.ones(len(began)) if weights is None else weights
        moments, steps = np.unique(np.concatenate([began, np.maximum(began, ended)]), return_inverse=True)
        return cls(moments, np.cumsum(np.bincount(steps, np.concatenate([weights, -weights]))))

    def at(self, moments: Vector) -> Vector:
        return self.counts[np.searchsorted(self.moments, moments, side="right") - 1]

    def summed_to(self, moments: Vector) -> Vector:
        """The area under it."""
        areas = np.cumsum(self.counts[:-1] * np.diff(self.moments))
        summed: Vector = np.interp(moments, self.moments, np.append(0, areas))
        return summed

    def where_zero(self) -> "Level":
        return Level(self.moments, np.append(self.counts[:-1] == 0, 0).astype(float))


def slots_of(work: Work) -> Level:
    run, per_task = work.run, cores_per_task(work.run.settings)
    end = max(run.ended, work.finished.max())
    first_tasks = work.first_launches
    lives = [
        (min(one.added or run.started, first_tasks.get(one.id, end)), one.removed or end, max(one.cores // per_task, 1))
        for one in run.executors
        if one.id in first_tasks or (one.cores and one.added)
    ]
    return Level.of(*np.array(lives or [(run.started, end, 1)], float).T)


def most_slots(work: Work) -> int:
    return max(int(slots_of(work).at(work.launched).max()), 1)
