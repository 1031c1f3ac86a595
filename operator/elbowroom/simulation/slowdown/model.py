"""A task's time is its own work times a factor of its conditions. These are the forms of that factor."""

from typing import Any

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Vector
from elbowroom.simulation.node_model import Covariate

PRIOR_WEIGHTS = np.array(
    [feature in (Covariate.CPU, Covariate.DISK, Covariate.NETWORK) for feature in Covariate], float
)
_PLAUSIBLE_CROWDING = 0.2
_LIMITS = -0.3, 4  # Of a factor's logarithm.

Layers = list[tuple[Vector, Vector]]


def forward(layers: Layers, inputs: Any, maths: Any = np) -> Any:
    """A small network. `maths` is NumPy, or its stand-in that keeps gradients."""
    for weights, bias in layers[:-1]:
        inputs = maths.tanh(maths.dot(inputs, weights) + bias)
    return maths.dot(inputs, layers[-1][0]) + layers[-1][1]


def log_factor(weights: Any, layers: Layers, conditions: Vector, maths: Any = np) -> Any:
    """0 on an empty node."""
    linear = maths.dot(conditions, weights)
    if not layers:
        return linear
    return linear + (forward(layers, conditions, maths) - forward(layers, np.zeros((1, len(Covariate))), maths))[:, 0]


class SlowdownModel(Struct, frozen=True):
    weights: Vector
    layers: Layers = []
    stretch: float = 0  # In one draw: by what share of a plausible slowdown the real one is larger.

    def logarithms(self, conditions: Vector) -> Vector:
        fitted = log_factor(self.weights, self.layers, conditions)
        # Not a share of the fitted one alone, or a model that finds no slowdown would have no doubt.
        plausible = np.maximum(
            fitted, conditions @ PRIOR_WEIGHTS + _PLAUSIBLE_CROWDING * conditions[:, Covariate.CROWDING]
        )
        stretched: Vector = np.maximum(fitted + self.stretch * plausible, np.minimum(fitted, 0))
        return np.clip(stretched, *_LIMITS)


NO_SLOWDOWN = SlowdownModel(np.zeros(len(Covariate)))
FAIR_SHARE_MODEL = SlowdownModel(PRIOR_WEIGHTS)
