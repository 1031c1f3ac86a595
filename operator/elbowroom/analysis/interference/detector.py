"""The trained detector: how likely it is that contention caused a slowdown, and for which resource.

scikit-learn fits its gradient-boosted trees. They are stored as plain numbers and evaluated with NumPy. Users keep such
files, so the fields here are a stored format.
"""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Vector
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.interference.features import Features
from elbowroom.errors import InputError

SHIPPED_DETECTOR = Path(__file__).with_name("detector.json")
# Version 1 judged one second of tasks at a time. These of its features have a counterpart, and the rest are not known.
_FROM_VERSION_1 = {
    "recent_share": "share",
    "stage_slowdown": "slowdown",
    "stage_fetch": "extra_fetch",
    "stage_write": "extra_write",
    "history_fetch": "extra_fetch",
    "history_write": "extra_write",
    "stage_age": "executor_age",
    "lag": "extra_lag",
    "start_drag": "deserialize_wait",
    "rivalry": "contention",
    **{f"{resource}_rivalry": f"{resource}_contention" for resource in ("cpu", "memory", "disk", "link")},
}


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

    def scores(self, examples: Sequence[Features]) -> Vector:
        """Returns log-odds, with a row for each example and a column for each output."""
        columns = feature_table(examples, self.features).T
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


class Classifier(Struct):
    slowed: Forest  # Its one output is calibrated.
    cause: Forest
    causes: list[Reason]  # That forest's outputs.

    def probabilities(self, examples: Sequence[Features]) -> list[dict[Reason, float]]:
        """What an example's probabilities lack of 1 is the probability that contention did not slow it."""
        if not examples:
            return []
        slowed, causes = 1 / (1 + np.exp(-self.slowed.scores(examples))), np.exp(self.cause.scores(examples))
        table = slowed * causes / causes.sum(axis=1, keepdims=True)
        return [dict(zip(self.causes, row, strict=True)) for row in table.tolist()]


class Detector(Struct, kw_only=True):
    version: Literal[1, 2] = 1
    from_tasks: Classifier
    with_nodes: Classifier | None = None


@cache
def load_detector() -> Detector:
    """Loads the file that ELBOWROOM_DETECTOR names, or else the shipped one. Raises InputError."""
    path = Path(os.environ.get("ELBOWROOM_DETECTOR") or SHIPPED_DETECTOR)
    try:
        return _migrated(msgspec.json.decode(path.read_bytes(), type=Detector))
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not a detector of this version: {error}") from None


def feature_table(examples: Sequence[Features], names: Sequence[str]) -> Vector:
    return np.array([[example.get(name, np.nan) for name in names] for example in examples])


def _migrated(detector: Detector) -> Detector:
    if detector.version == 1:
        for classifier in filter(None, (detector.from_tasks, detector.with_nodes)):
            for forest in (classifier.slowed, classifier.cause):
                forest.features = [_FROM_VERSION_1.get(name, name) for name in forest.features]
    return msgspec.structs.replace(detector, version=2)
