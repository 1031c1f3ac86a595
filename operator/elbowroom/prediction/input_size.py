"""Puts a job's input sizes into one unit, whether its runs stated them, only some did, or none."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, median

import numpy as np

from elbowroom.api.profile import RunRecord
from elbowroom.api.runtime_model import SizeUnit
from elbowroom.prediction.numbers import Vector, robust_line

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


# MERGED: The next run's input size, from those before it.

_USUAL_DOUBT = 0.2  # What an input is believed to vary by. It counts as much as one run.
_JUDGED_RUNS = 10
_WEEK = 7


def _steady(logs: Sequence[float]) -> float:
    return median(logs[-5:])


def _latest(logs: Sequence[float]) -> float:
    return logs[-1]


def _compounding(logs: Sequence[float]) -> float:
    recent = logs[-6:]
    return robust_line(range(-len(recent), 0), recent)[0]


def _adding(logs: Sequence[float]) -> float:
    recent = [math.exp(log) for log in logs[-6:]]
    return math.log(max(robust_line(range(-len(recent), 0), recent)[0], recent[-1] / 2))


def _weekly(logs: Sequence[float]) -> float:
    return logs[-_WEEK] if len(logs) >= _WEEK else _steady(logs)


_RULES: tuple[Callable[[Sequence[float]], float], ...] = (_steady, _latest, _adding, _compounding, _weekly)


def forecast_size(sizes: Sequence[float]) -> tuple[float, float]:
    """By the rule that would have done best on recent runs. Also gives the standard deviation of its logarithm."""
    logs = [math.log(size) for size in sizes]
    judged = range(max(1, len(logs) - _JUDGED_RUNS), len(logs))
    if not judged:
        return sizes[-1], _USUAL_DOUBT
    errors = {rule: [abs(rule(logs[:run]) - logs[run]) for run in judged] for rule in _RULES}
    # Of five rules, one may win by luck, so the steady one keeps its place unless it is clearly beaten.
    best = min(_RULES, key=lambda rule: fmean(errors[rule]) * (0.8 if rule is _steady else 1))
    best = best if len(logs) > 2 else _latest  # Every rule guessed the second run alike, so none is ahead yet.
    # The interval is to hold nine runs in ten, so the worst of ten does not set it.
    usual = sorted(errors[best])[: _JUDGED_RUNS - 1]
    belief = _USUAL_DOUBT**2 / len(logs)
    return math.exp(best(logs)), math.sqrt((belief + sum(error**2 for error in usual)) / len(usual))
