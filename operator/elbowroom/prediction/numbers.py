"""Small numeric helpers that the fitting shares."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
DISTINCT_SIZE_RATIO = 1.3  # Sizes that are closer than this ratio say nothing about growth.
STUDENT_T_DEGREES = 4  # Student's t with this many degrees of freedom is the usual choice for a robust fit.


def rounded(value: float) -> float:
    """Five significant digits, which keeps a stored history short."""
    return float(f"{value:.5g}")


def robust_line(
    xs: Sequence[float] | Vector, ys: Sequence[float] | Vector, least_gap: float = 0
) -> tuple[float, float]:
    """Theil and Sen's intercept and slope, from pairs over `least_gap` apart. With no such pair the line is flat."""
    x, y = np.asarray(xs, dtype=float), np.asarray(ys, dtype=float)
    across, up = x[:, None] - x, y[:, None] - y
    apart = across > least_gap
    slope = float(np.median(up[apart] / across[apart])) if apart.any() else 0.0
    return float(np.median(y - slope * x)), slope


def outlier_weights(deviations: Vector) -> Vector:
    """Near 1 for ordinary points and near 0 for wild ones. `deviations` are in standard deviations."""
    return np.minimum(1, (STUDENT_T_DEGREES + 1) / (STUDENT_T_DEGREES + deviations**2))
