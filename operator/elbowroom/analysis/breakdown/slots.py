"""How many tasks could run at once, over time."""

import numpy as np

from elbowroom.analysis.arrays import StepFunction
from elbowroom.analysis.tasks import TaskTable
from elbowroom.api.conf.properties import cores_per_task


def slots_of(work: TaskTable) -> StepFunction:
    run, per_task = work.run, cores_per_task(work.run.settings)
    end = max(run.ended, work.finished.max())
    first_tasks = work.first_launches
    lives = [
        (min(one.added or run.started, first_tasks.get(one.id, end)), one.removed or end, max(one.cores // per_task, 1))
        for one in run.executors
        if one.id in first_tasks or (one.cores and one.added)
    ]
    return StepFunction.of(*np.array(lives or [(run.started, end, 1)], float).T)


def most_slots(work: TaskTable) -> int:
    return max(int(slots_of(work).at(work.launched).max()), 1)
