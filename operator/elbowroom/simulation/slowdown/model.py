"""The slowdown model: a task's time is its service time multiplied by a function of its node's conditions.

The logarithm of that factor is linear in the conditions, plus the output of an optional small neural network.
"""

from enum import StrEnum
from typing import Any

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Vector
from elbowroom.simulation.node_model import SHARED_RESOURCES, Covariate

# These weights reproduce the contention model that admission uses.
PRIOR_WEIGHTS = np.array([covariate < len(SHARED_RESOURCES) for covariate in Covariate], float)
_PLAUSIBLE_CROWDING_WEIGHT = 0.2
_LOG_SLOWDOWN_RANGE = -0.3, 4

Layers = list[tuple[Vector, Vector]]  # Each layer's weights and biases.


class SlowdownModelKind(StrEnum):
    """The models of slowdown, simplest first."""

    SHARING = "sharing"  # The contention model that admission uses, without training.
    REPLAY = "replay"  # No slowdown, so tasks take their recorded times.
    LINEAR = "linear"
    NEURAL = "neural"


class SlowdownModel(Struct, frozen=True):
    weights: Vector
    layers: Layers = []
    perturbation: float = 0  # One replication's error in the model, as a share of a plausible log slowdown.

    def log_slowdown(self, conditions: Vector) -> Vector:
        """The logarithm of the slowdown for each row of conditions."""
        fitted = log_factor(self.weights, self.layers, conditions)
        # The error scales with the prior too. Otherwise a model that finds no slowdown would have no uncertainty.
        prior = conditions @ PRIOR_WEIGHTS + _PLAUSIBLE_CROWDING_WEIGHT * conditions[:, Covariate.CROWDING]
        perturbed: Vector = np.maximum(fitted + self.perturbation * np.maximum(fitted, prior), np.minimum(fitted, 0))
        return np.clip(perturbed, *_LOG_SLOWDOWN_RANGE)


NO_SLOWDOWN = SlowdownModel(np.zeros(len(Covariate)))
FAIR_SHARE_MODEL = SlowdownModel(PRIOR_WEIGHTS)


def log_factor(weights: Any, layers: Layers, conditions: Vector, xp: Any = np) -> Any:
    """The fitted log slowdown, which is 0 on an idle node. `xp` is NumPy, or autograd's version of it for training."""
    linear = xp.dot(conditions, weights)
    if not layers:
        return linear
    return linear + (forward(layers, conditions, xp) - forward(layers, np.zeros((1, len(Covariate))), xp))[:, 0]


def forward(layers: Layers, inputs: Any, xp: Any = np) -> Any:
    """The forward pass of a multilayer perceptron with tanh activations."""
    for weights, bias in layers[:-1]:
        inputs = xp.tanh(xp.dot(inputs, weights) + bias)
    return xp.dot(inputs, layers[-1][0]) + layers[-1][1]
