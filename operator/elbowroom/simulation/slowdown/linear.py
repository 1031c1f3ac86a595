"""Fits the linear slowdown model by ridge regression, with the contention model as its prior.

Placement does not change a stage's service time, so the mean log service time must be equal under every treatment. The
differences between a stage's treatments are therefore regressed on the differences in their conditions. Each randomly
placed executor counts as a treatment of its own.
"""

import numpy as np
from sklearn.linear_model import Ridge

from elbowroom.analysis.arrays import Vector
from elbowroom.simulation.slowdown.model import FAIR_SHARE_MODEL, PRIOR_WEIGHTS, SlowdownModel
from elbowroom.simulation.slowdown.sample import TaskSample, factorize, first_rows, means_by

PRIOR_STD = np.array([0.5, 1.5, 1.5, 0.2, 0.2, 0.15])  # For each covariate's weight.
# The standard deviations of log times between two runs of a stage in equal conditions, and between two of its tasks.
_RUN_STD, _TASK_STD = 0.12, 0.4


def fit_linear(sample: TaskSample) -> SlowdownModel:
    if not len(sample.run):
        return FAIR_SHARE_MODEL
    contrasts, residuals = _regression_data(sample)
    ridge = Ridge(alpha=1, fit_intercept=False).fit(contrasts, residuals)
    return SlowdownModel(PRIOR_WEIGHTS + ridge.coef_ * PRIOR_STD)


def posterior_covariance(sample: TaskSample) -> Vector:
    """The covariance of the weights that `fit_linear` finds."""
    contrasts, _ = _regression_data(sample)
    standardized = np.linalg.inv(contrasts.T @ contrasts + np.eye(len(PRIOR_STD)))
    return np.asarray(standardized * np.outer(PRIOR_STD, PRIOR_STD))


def _regression_data(sample: TaskSample) -> tuple[Vector, Vector]:
    """The conditions and the prior's residual for each stage under each treatment, less the stage's weighted mean.

    Rows and columns are scaled so that the noise and the prior both have unit variance.
    """
    arm = factorize(sample.group, sample.treatment, np.where(sample.is_random, sample.cell + 1, 0))
    group = factorize(sample.group[first_rows(arm)])
    runs = np.bincount(arm[first_rows(factorize(arm, sample.run))])
    precision = 1 / (_RUN_STD**2 / runs + _TASK_STD**2 / np.bincount(arm))
    table = means_by(arm, np.column_stack([sample.log_seconds - sample.conditions @ PRIOR_WEIGHTS, sample.conditions]))
    table -= (means_by(group, table * precision[:, None]) / means_by(group, precision)[:, None])[group]
    table *= np.sqrt(precision)[:, None]
    return table[:, 1:] * PRIOR_STD, table[:, 0]
