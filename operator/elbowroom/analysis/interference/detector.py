"""The trained detector: how likely it is that a neighbour slowed each window, and through which resource.

scikit-learn fits its gradient-boosted trees. They are stored as plain numbers and evaluated with NumPy. Users keep such
files, so the fields here are a stored format.
"""

import os
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.analysis.finding import INTERFERENCE, Reason
from elbowroom.analysis.interference.features import Features
from elbowroom.errors import InputError

# Tasks that were on a CPU for more of their time than this have lost too little to classify.
MAX_SLOWED_CPU_SHARE = 0.8
_BUSY_NODE = 0.7
_MIN_STALL = 0.05


SHIPPED_DETECTOR = Path(__file__).with_name("detector.json")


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
        """Returns log-odds, with a row for each window and a column for each output."""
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


class Classifier(Struct):
    slowed: Forest  # Its one output is calibrated.
    cause: Forest
    causes: list[Reason]  # That forest's outputs.


class Detector(Struct, kw_only=True):
    version: Literal[1] = 1
    from_tasks: Classifier
    with_nodes: Classifier | None = None


@cache
def load_detector() -> Detector:
    """Loads the file that ELBOWROOM_DETECTOR names, or else the shipped one. Raises InputError."""
    path = Path(os.environ.get("ELBOWROOM_DETECTOR") or SHIPPED_DETECTOR)
    try:
        return msgspec.json.decode(path.read_bytes(), type=Detector)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not a detector of this version: {error}") from None


def cause_probabilities(detector: Detector, features: Features) -> Vector:
    """Returns a row for each window and a column for each of `INTERFERENCE`.

    What a row lacks of 1 is the probability of no interference.
    """
    probabilities = np.zeros((len(features["share"]), len(INTERFERENCE)))
    is_measured = ~np.isnan(features["node_cpu"]) & (detector.with_nodes is not None)
    for classifier, rows in ((detector.from_tasks, ~is_measured), (detector.with_nodes, is_measured)):
        if classifier and (selected := np.flatnonzero(rows & (features["share"] < MAX_SLOWED_CPU_SHARE))).size:
            subset = {name: column[selected] for name, column in features.items()}
            slowed = 1 / (1 + np.exp(-classifier.slowed.scores(subset)))
            causes = np.exp(classifier.cause.scores(subset))
            columns = np.array([INTERFERENCE.index(cause) for cause in classifier.causes])
            probabilities[np.ix_(selected, columns)] = slowed * causes / causes.sum(axis=1, keepdims=True)
    probabilities[_ruled_out(features)] = 0
    return probabilities


def _ruled_out(features: Features) -> Mask:
    """Returns the causes that node statistics rule out, whatever the model makes of unfamiliar hardware.

    An unknown figure rules out nothing.
    """
    impossible = {
        Reason.CPU_CONTENTION: (features["node_cpu"] < _BUSY_NODE) | (features["cpu_stall"] < _MIN_STALL),
        Reason.MEMORY_CONTENTION: (features["node_memory"] < _BUSY_NODE) | (features["memory_stall"] < _MIN_STALL),
        Reason.DISK_CONTENTION: (features["others_disk"] < 0.2) | (features["disk_stall"] < _MIN_STALL),
        Reason.NETWORK_CONTENTION: features["others_link"] < 0.2,
    }
    return np.column_stack([impossible[reason] for reason in INTERFERENCE])
