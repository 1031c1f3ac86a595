"""NumPy building blocks that need no pandas.

The controller's main process runs live detection and must stay small, so it works on these and not on the task table.
"""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from elbowroom.spark.run import Task

Vector = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def task_column(tasks: Sequence[Task], name: str) -> Vector:
    """Reads one field of every task. None becomes 0, and so does a negative timer from a clock that was set back."""
    column: Vector = np.fmax(np.fromiter(map(attrgetter(name), tasks), float, len(tasks)), 0)
    return column


def compacted(values: Vector) -> Vector:
    """Replaces a column of zeros, such as the spill of most runs, with a read-only one that takes no memory."""
    return values if values.any() else np.broadcast_to(0.0, len(values))


def group_numbers(*keys: Indices | Mask) -> Indices:
    """Numbers the distinct combinations of these keys from 0, in sorted order."""
    numbers = np.zeros(len(keys[0]), np.intp)
    for key in keys:
        offsets = key.astype(np.intp) - int(key.min())
        numbers = _ranks(numbers * (offsets.max() + 1) + offsets)
    return numbers


def _ranks(keys: Indices) -> Indices:
    """Numbers the distinct keys from 0. Counting dense keys takes less time and memory than sorting them."""
    if len(keys) and 0 <= keys.min() <= keys.max() < 2 * len(keys):
        ranks: Indices = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
        return ranks
    return np.unique(keys, return_inverse=True)[1]


def group_sum(groups: Indices, values: Vector) -> Vector:
    """Returns, for each row, the total of its group."""
    row_group = _ranks(groups)
    totals: Vector = np.bincount(row_group, values)[row_group].astype(float, copy=False)
    return totals


def group_sum_before(groups: Indices, values: Vector) -> Vector:
    """Returns, for each row, the total of its group's earlier rows."""
    order = np.argsort(groups, kind="stable")
    before = np.cumsum(result := values[order]) - result
    is_first = np.diff(groups[order], prepend=groups[order[:1]] - 1) != 0
    before -= before[is_first][np.cumsum(is_first) - 1]
    result[order] = before
    return result


def group_quantile(groups: Indices, values: Vector, weights: Vector, quantile: float) -> Vector:
    """Returns, for each row, the weighted quantile of its group."""
    order = np.lexsort((values, groups))
    _, firsts, row_group = np.unique(groups[order], return_index=True, return_inverse=True)
    cumulative, totals = np.cumsum(weights[order]), np.add.reduceat(weights[order], firsts)
    found = np.searchsorted(cumulative, cumulative[firsts] - weights[order][firsts] + quantile * totals)
    result = np.empty(len(values))
    result[order] = values[order][np.clip(found, firsts, np.append(firsts[1:], len(values)) - 1)][row_group]
    return result


def group_median_of_others(groups: Indices, values: Vector) -> Vector:
    """Returns, for each row, the median of its group's other rows, or NaN if there are none."""
    order = np.lexsort((values, groups))
    groups, values = groups[order], values[order]
    first = np.searchsorted(groups, groups)
    others = np.searchsorted(groups, groups, side="right") - first - 1
    rank = np.arange(len(first)) - first
    low, high = (values[np.where(others, first + k + (k >= rank), 0)] for k in ((others - 1) // 2, others // 2))
    medians = np.empty(len(values))
    medians[order] = np.where(others, (low + high) / 2, np.nan)
    return medians


class StepFunction(Struct, frozen=True):
    """A count over time, such as running tasks. It is zero before its first moment and from its last."""

    moments: Vector
    counts: Vector

    @classmethod
    def of(cls, began: Vector, ended: Vector, weights: Vector | None = None) -> "StepFunction":
        """Counts the intervals that are open at each moment."""
        weights = np.ones(len(began)) if weights is None else weights
        moments, steps = np.unique(np.concatenate([began, np.maximum(began, ended)]), return_inverse=True)
        return cls(moments, np.cumsum(np.bincount(steps, np.concatenate([weights, -weights]))))

    def at(self, moments: Vector) -> Vector:
        return self.counts[np.searchsorted(self.moments, moments, side="right") - 1]

    def summed_to(self, moments: Vector) -> Vector:
        """Returns the integral up to each moment."""
        areas = np.cumsum(self.counts[:-1] * np.diff(self.moments))
        integral: Vector = np.interp(moments, self.moments, np.append(0, areas))
        return integral

    def integral(self, began: Vector, ended: Vector) -> Vector:
        return self.summed_to(ended) - self.summed_to(began)

    def where_zero(self) -> "StepFunction":
        """Returns the function that is 1 in the gaps of this one."""
        return StepFunction(self.moments, np.append(self.counts[:-1] == 0, 0).astype(float))

    def where_positive(self) -> "StepFunction":
        return StepFunction(self.moments, (self.counts > 0).astype(float))
