"""The one-number form: a task's own work is its time over a factor whose logarithm is linear in the conditions.

A policy does not change a stage's work. So each policy's mean of that work's logarithm must equal the others', which
is a linear system in the factor's weights. An executor that was placed at random is a policy of its own.
"""

import numpy as np

from elbowroom.analysis.arrays import Vector
from elbowroom.simulation.slowdown.model import PRIOR_WEIGHTS, SlowdownModel
from elbowroom.simulation.slowdown.sample import TaskSample, factorize, means_by

# How far each weight may be from admission's before there is any data.
PRIOR_STD = np.array([0.5, 1.5, 1.5, 0.2, 0.2, 0.15])
_RUN_NOISE = 0.12  # Between two runs of a stage in like conditions, as a logarithm.
_TASK_NOISE = 0.4


def fit_linear(sample: TaskSample) -> SlowdownModel:
    return SlowdownModel(posterior(sample)[0])


def posterior(sample: TaskSample) -> tuple[Vector, Vector]:
    """The weights, and their covariance."""
    arm = factorize(sample.group, sample.policy, np.where(sample.is_drawn, sample.cell + 1, 0))
    group = factorize(sample.group[np.unique(arm, return_index=True)[1]])
    runs = np.bincount(arm[np.unique(factorize(arm, sample.run), return_index=True)[1]])
    trust = 1 / (_RUN_NOISE**2 / runs + _TASK_NOISE**2 / np.bincount(arm))
    table = means_by(arm, np.column_stack([sample.time - sample.conditions @ PRIOR_WEIGHTS, sample.conditions]))
    table -= (means_by(group, table * trust[:, None]) / means_by(group, trust)[:, None])[group]
    surprise, contrasts = table[:, 0], table[:, 1:]
    weighted = contrasts.T * trust
    covariance = np.linalg.inv(weighted @ contrasts + np.diag(PRIOR_STD**-2))
    return PRIOR_WEIGHTS + covariance @ weighted @ surprise, covariance
