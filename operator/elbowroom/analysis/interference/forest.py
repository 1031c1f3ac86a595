"""Gradient-boosted trees as plain numbers. scikit-learn fits them, and NumPy alone evaluates them."""

import numpy as np
from msgspec import Struct

from elbowroom.analysis.interference.task_features import Features
from elbowroom.analysis.interference.windows import Vector


class Tree(Struct, array_like=True):
    """An entry for each node, the root first. A leaf has the feature -1, and its value in `threshold`."""

    output: int
    feature: list[int]
    threshold: list[float]
    left: list[int]  # For values up to the threshold.
    right: list[int]
    unknown_goes_left: list[int]


class Forest(Struct):
    features: list[str]
    baseline: list[float]  # For each output.
    trees: list[Tree]

    def scores(self, features: Features) -> Vector:
        """Log-odds, with a row for each window and a column for each output."""
        columns = [features[name] for name in self.features]
        unknown = [np.isnan(column) for column in columns]
        scores = np.outer(self.baseline, np.ones(len(columns[0])))
        for tree in self.trees:
            values: list[Vector | float] = list(tree.threshold)
            for node in reversed(range(len(values))):  # Children come after their parent.
                if (feature := tree.feature[node]) >= 0:
                    is_left = columns[feature] <= tree.threshold[node]
                    is_left |= unknown[feature] & bool(tree.unknown_goes_left[node])
                    values[node] = np.where(is_left, values[tree.left[node]], values[tree.right[node]])
            scores[tree.output] += values[0]
        return scores.T
