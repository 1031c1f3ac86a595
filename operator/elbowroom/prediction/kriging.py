"""Interpolates the scaling curves' errors on earlier runs to a new run, by ordinary kriging with a linear variogram.

The relative error is modelled as a random walk over the input size, the cores, the input per core and time. Near runs
therefore count most, and the variance grows with distance. `residuals` fits this Gaussian process with scikit-learn.
This module evaluates a stored one, which takes one linear solve and runs in the webhook.
"""

import numpy as np

from elbowroom.analysis.arrays import Vector
from elbowroom.api.runtime_model import NoiseModel

PRIOR_NOISE_MODEL = NoiseModel(noise=0.05, drift=0.05, aging=0.003)


def run_coordinates(sizes: Vector, slots: Vector, ages: Vector) -> Vector:
    """Returns a row for each run: its size, slots and size per slot in doublings, and its age in runs."""
    return np.column_stack([np.log2(sizes), np.log2(slots), np.log2(sizes / slots), ages])


def variogram(rows: Vector, columns: Vector, drift: float, aging: float) -> Vector:
    """Returns half the variance of the difference between the errors at each pair of run coordinates, without noise."""
    semivariances: Vector = np.abs(rows[:, None] - columns) @ (np.array([drift, drift, drift, aging]) ** 2 / 2)
    return semivariances


def krige(known: Vector, run_weights: Vector, targets: Vector, model: NoiseModel) -> tuple[Vector, Vector]:
    """Returns, for each target, the kriging weights of the known runs and the variance of one run there.

    `known` and `targets` are run coordinates. A run's weight divides its noise variance.
    """
    system = np.ones((len(known) + 1, len(known) + 1))  # The last row and column make the weights sum to 1.
    system[:-1, :-1] = np.diag(model.noise**2 / run_weights) - variogram(known, known, model.drift, model.aging)
    system[-1, -1] = 0
    right_side = np.vstack([-variogram(known, targets, model.drift, model.aging), np.ones(len(targets))])
    solution = np.linalg.solve(system, right_side)
    kriging_variances = np.maximum(0, -(solution * right_side).sum(axis=0))
    return solution[:-1].T, model.noise**2 + model.unseen_noise**2 + kriging_variances
