import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def group_quantile(groups: Indices, values: Vector, weights: Vector, share: float) -> Vector:
    """For each row, the value below which that share of its group's weight lies."""
    order = np.lexsort((values, groups))
    _, firsts, row_group = np.unique(groups[order], return_index=True, return_inverse=True)
    passed, totals = np.cumsum(weights[order]), np.add.reduceat(weights[order], firsts)
    found = np.searchsorted(passed, passed[firsts] - weights[order][firsts] + share * totals)
    result = np.empty(len(values))
    result[order] = values[order][np.clip(found, firsts, np.append(firsts[1:], len(values)) - 1)][row_group]
    return result


def group_sum(groups: Indices, values: Vector) -> Vector:
    """For each row, its group's total."""
    row_group = np.unique(groups, return_inverse=True)[1]
    totals: Vector = np.bincount(row_group, values)[row_group].astype(float)
    return totals


def group_sum_before(groups: Indices, values: Vector) -> Vector:
    """For each row, the total of its group's earlier rows."""
    order = np.argsort(groups, kind="stable")
    before = np.cumsum(values[order]) - values[order]
    result = np.empty(len(values))
    result[order] = before - before[np.searchsorted(groups[order], groups[order])]
    return result


class StepFunction(Struct, frozen=True):
    """A count that changes in steps. It is zero before the first moment and from the last."""

    moments: Vector
    counts: Vector

    @classmethod
    def of(cls, began: Vector, ended: Vector, weights: Vector | None = None) -> "StepFunction":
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

    def where_zero(self) -> "StepFunction":
        return StepFunction(self.moments, np.append(self.counts[:-1] == 0, 0).astype(float))
