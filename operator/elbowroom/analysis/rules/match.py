"""What a check of task metrics hands in to be priced."""

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Indices, Mask, Vector
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.tasks import TaskTable


class RuleMatch(Struct, frozen=True, kw_only=True):
    reason: Reason
    removable: Vector  # By task: the share of its time that the advice would take away.
    tasks: Mask  # Those at fault.
    evidence: str
    advice: str


def worst_stage(work: TaskTable, removable: Vector) -> Indices:
    """The rows of the stage with the most task time to lose."""
    return work.rows[np.bincount(work.stage, removable * work.seconds).argmax()]
