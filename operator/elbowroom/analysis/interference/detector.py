"""The trained detector: for each window, how likely a neighbour slowed it, and through which resource."""

from typing import Literal

import numpy as np
from msgspec import Struct

from elbowroom.analysis.finding import INTERFERENCE, Reason
from elbowroom.analysis.interference.forest import Forest
from elbowroom.analysis.interference.task_features import Features
from elbowroom.analysis.interference.windows import Mask, Vector

SLOWED_SHARE = 0.8  # Tasks that were on a CPU for more of their time than this have lost too little to judge.
_BUSY_NODE = 0.7
_LEAST_STALL = 0.05


class Judge(Struct):
    slowed: Forest  # Its one output is calibrated.
    cause: Forest
    causes: list[Reason]  # That forest's outputs.


class Detector(Struct, kw_only=True):
    version: Literal[1] = 1
    from_tasks: Judge
    with_nodes: Judge | None = None


def odds_of_causes(detector: Detector, features: Features) -> Vector:
    """A row for each window, and a column for each of `INTERFERENCE`. What a row lacks of 1 is the chance of none."""
    odds = np.zeros((len(features["share"]), len(INTERFERENCE)))
    is_measured = ~np.isnan(features["node_cpu"]) & (detector.with_nodes is not None)
    for judge, rows in ((detector.from_tasks, ~is_measured), (detector.with_nodes, is_measured)):
        if judge and (judged := np.flatnonzero(rows & (features["share"] < SLOWED_SHARE))).size:
            theirs = {name: column[judged] for name, column in features.items()}
            slowed, causes = 1 / (1 + np.exp(-judge.slowed.scores(theirs))), np.exp(judge.cause.scores(theirs))
            columns = np.array([INTERFERENCE.index(cause) for cause in judge.causes])
            odds[np.ix_(judged, columns)] = slowed * causes / causes.sum(axis=1, keepdims=True)
    odds[_ruled_out(features)] = 0
    return odds


def _ruled_out(features: Features) -> Mask:
    """What cannot be, whatever a model makes of hardware that it never saw. An unknown figure rules out nothing."""
    impossible = {
        Reason.CPU_CONTENTION: (features["node_cpu"] < _BUSY_NODE) | (features["cpu_stall"] < _LEAST_STALL),
        Reason.MEMORY_CONTENTION: (features["node_memory"] < _BUSY_NODE) | (features["memory_stall"] < _LEAST_STALL),
        Reason.DISK_CONTENTION: (features["others_disk"] < 0.2) | (features["disk_stall"] < _LEAST_STALL),
        Reason.NETWORK_CONTENTION: features["others_link"] < 0.2,
    }
    return np.column_stack([impossible[reason] for reason in INTERFERENCE])
