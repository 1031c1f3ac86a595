"""Robust statistics and rounding, which the parts of the runtime model share."""

from collections.abc import Sequence

import numpy as np

from elbowroom.analysis.arrays import Vector

DISTINCT_SIZE_RATIO = 1.3  # Input sizes that are closer than this say nothing about growth.
STUDENT_T_DEGREES = 4  # Errors are taken to follow Student's t, and this is the usual choice for a robust fit.


def rounded(value: float, digits: int = 5) -> float:
    """Rounds to significant digits, which keeps a stored history short."""
    return float(f"{value:.{digits}g}")


def theil_sen(xs: Sequence[float] | Vector, ys: Sequence[float] | Vector, min_gap: float = 0) -> tuple[float, float]:
    """Returns the Theil-Sen intercept and slope, from the pairs of points that are over `min_gap` apart.

    The line is flat if there is no such pair. SciPy's `theilslopes` cannot leave out close pairs.
    """
    x, y = np.asarray(xs, dtype=float), np.asarray(ys, dtype=float)
    dx, dy = x[:, None] - x, y[:, None] - y
    is_apart = dx > min_gap
    slope = float(np.median(dy[is_apart] / dx[is_apart])) if is_apart.any() else 0.0
    return float(np.median(y - slope * x)), slope


def outlier_weights(z_scores: Vector) -> Vector:
    """Returns Student's t weights, which are 1 for ordinary points and near 0 for outliers."""
    return np.minimum(1, (STUDENT_T_DEGREES + 1) / (STUDENT_T_DEGREES + z_scores**2))
