"""The next run's input size, from those before it."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, median

from elbowroom.prediction.numbers import robust_line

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


def next_size(sizes: Sequence[float]) -> tuple[float, float]:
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
