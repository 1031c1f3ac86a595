"""What each task's stage looked like. These are columns by task, so that no check has to loop over stages."""

from operator import attrgetter

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Mask, StepFunction, Vector
from elbowroom.analysis.breakdown.slots import slots_of
from elbowroom.analysis.stages import order_of
from elbowroom.analysis.tasks import TaskTable


class Shapes(Struct, frozen=True, kw_only=True):
    succeeded: Mask
    in_whole_stage: Mask  # It succeeded, in a stage that ran once and to its end.
    tasks: Vector  # Its stage's, as are the rest.
    seconds: Vector
    slots: Vector  # On average, while there were any.
    busy_share: Vector  # Of those slots, with the tasks of any stage.


def shapes_of(work: TaskTable) -> Shapes:
    order, slots = order_of(work), slots_of(work)
    began = np.array([work.launched[rows[0]] for rows in work.rows])

    def during_stage(level: StepFunction) -> Vector:
        summed: Vector = level.summed_to(order.ended) - level.summed_to(began)
        return summed[work.stage]

    seconds = (order.ended - began)[work.stage]
    offered, used = during_stage(slots), during_stage(StepFunction.of(work.launched, work.finished))
    is_whole = np.array([bool(one.completed) and not (one.failed or one.attempt) for one in work.stages])
    succeeded = column(work, "succeeded") > 0
    return Shapes(
        succeeded=succeeded,
        in_whole_stage=succeeded & is_whole[work.stage],
        tasks=np.maximum([one.task_count for one in work.stages], np.bincount(work.stage, succeeded))[work.stage],
        seconds=seconds,
        slots=np.maximum(offered / np.maximum(seconds - during_stage(slots.where_zero()), 1e-6), 1),
        busy_share=np.where(offered > used, used / np.maximum(offered, 1e-9), 1),
    )


def column(work: TaskTable, *names: str) -> Vector:
    """The sum of these metrics, by task."""
    columns = [np.fromiter(map(attrgetter(name), work.tasks), float, len(work.tasks)) for name in names]
    total: Vector = np.clip(columns, 0, None).sum(axis=0)
    return total
