"""Puts a job's input sizes into one unit, whether its runs stated them, only some did, or none."""

import math
from collections.abc import Sequence

import numpy as np

from elbowroom.api.profile import RunRecord
from elbowroom.api.runtime_model import SizeUnit
from elbowroom.prediction.numbers import Vector

_EMPTY = 1e-6  # An empty input counts as this share of the largest, since the model works in ratios.


def common_sizes(runs: Sequence[RunRecord]) -> tuple[SizeUnit, Vector]:
    unit, sizes = _measured(runs)
    stated = [(size, run.declared_size) for run, size in zip(runs, sizes, strict=True) if run.declared_size]
    if stated:
        unit = SizeUnit.DECLARED
        sizes = [
            _converted(size, stated) if run.declared_size is None else run.declared_size
            for run, size in zip(runs, sizes, strict=True)
        ]
    return unit, np.maximum(sizes, max(sizes) * _EMPTY or 1.0)


def _measured(runs: Sequence[RunRecord]) -> tuple[SizeUnit, list[float]]:
    """The best measure that most runs have. Generated or JDBC input has no bytes, and some has no records either."""
    counts = {SizeUnit.BYTES: [run.input_bytes for run in runs], SizeUnit.RECORDS: [run.input_records for run in runs]}
    for unit, sizes in counts.items():
        if 2 * sum(size > 0 for size in sizes) > len(runs):
            return unit, list(map(float, sizes))
    return SizeUnit.TASK_SECONDS, [run.task_seconds for run in runs]


def _converted(measured: float, stated: Sequence[tuple[float, float]]) -> float:
    """By the rate of the run that measured most alike, and among equals the latest."""
    like_measured, like_stated = min(reversed(stated), key=lambda pair: abs(math.log1p(pair[0]) - math.log1p(measured)))
    return like_stated * measured / like_measured if like_measured > 0 else like_stated
