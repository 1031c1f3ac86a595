"""Finds the rule behind a step's task counts."""

from collections.abc import Iterator

import numpy as np

from elbowroom.analysis.summary.steps import Source, Split, StepRecord
from elbowroom.prediction.curve import TaskCount
from elbowroom.prediction.numbers import DISTINCT_SIZES, Vector, robust_line, rounded

_AS_GOOD = 0.05  # Rules whose mean errors are within 5% are not told apart by the runs.


def fit_task_count(tasks: Vector, sizes: Vector, slots: Vector, latest: StepRecord, most: int) -> TaskCount:
    """The rule that fits best; among those that fit as well, the one that Spark's own habits suggest."""
    rules = list(_rules(tasks, sizes, slots, latest, most))
    errors = [np.abs(np.log(np.ceil(rule.at(sizes, slots) - 0.1) / tasks)).mean() for rule in rules]
    return next(rule for rule, error in zip(rules, errors, strict=True) if error <= min(errors) + _AS_GOOD)


def _rules(tasks: Vector, sizes: Vector, slots: Vector, latest: StepRecord, most: int) -> Iterator[TaskCount]:
    """The likeliest first. No term of a maximum can exceed a count that was seen, which gives each its value."""
    least, per_size, per_slot = rounded(tasks.min()), rounded((tasks / sizes).min()), rounded((tasks / slots).min())
    if latest.split is Split.ADAPTIVE:
        yield TaskCount(per_size=per_size, per_slot=per_slot, most=most)
    if latest.split is Split.CORES:
        yield TaskCount(per_slot=per_slot)
    # Small files get a minimum of splits, so a count that held still may yet grow. A generator's is as it was coded.
    held_still = tasks.min() == tasks.max() and sizes.max() > sizes.min() * DISTINCT_SIZES
    if latest.split is Split.INPUT and not (held_still and latest.source is Source.GENERATED):
        yield TaskCount(per_size=per_size)
        yield TaskCount(least=least, per_size=per_size)
    yield TaskCount(least=rounded(float(np.median(tasks))))
    yield TaskCount(least=least, per_size=per_size)
    yield TaskCount(least=least, per_slot=per_slot)
    yield TaskCount(least=least, per_size=per_size, per_slot=per_slot)
    base, slope = robust_line(sizes, tasks)
    if base > 0 and slope > 0:
        yield TaskCount(least=least, base=rounded(base), per_size=rounded(slope))
