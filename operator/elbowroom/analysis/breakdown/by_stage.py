"""Figures for every stage at once, since a loop over 10,000 stages takes seconds. Each gives a value for every task."""

import numpy as np

from elbowroom.analysis.arrays import Indices, Mask, Vector
from elbowroom.analysis.tasks import TaskTable


def stage_sum(work: TaskTable, values: Vector | Mask) -> Vector:
    summed: Vector = np.bincount(work.stage, values)[work.stage].astype(float)
    return summed


def stage_median(work: TaskTable, values: Vector, among: Mask) -> Vector:
    """Of an even number, the lower of the middle two. 0 where none of a stage's tasks is among them."""
    stage, kept = work.stage[among], values[among]
    counts = np.bincount(stage, minlength=len(work.stages))
    in_order, starts = np.append(kept[np.lexsort((kept, stage))], 0), np.cumsum(counts) - counts
    medians: Vector = (counts > 0) * in_order[starts + (counts - 1) // 2]
    return medians[work.stage]


def stage_most(work: TaskTable, values: Vector) -> Vector:
    most = np.zeros(len(work.stages))
    np.maximum.at(most, work.stage, values)
    return most[work.stage]


def stage_place(work: TaskTable, rows: Indices) -> Vector:
    """Its place in its stage, given all rows in order of stage and then of place."""
    places = np.zeros(len(rows))
    places[rows] = np.arange(len(rows)) - np.searchsorted(work.stage[rows], work.stage[rows])
    return places
