"""Finds the rule behind a step's task counts."""

from collections.abc import Iterator

import numpy as np

from elbowroom.api.profile import Partitioning, StepRecord, StepSource
from elbowroom.api.runtime_model import TaskCountRule
from elbowroom.prediction.curve import task_count
from elbowroom.prediction.numbers import DISTINCT_SIZES, Vector, robust_line, rounded

_AS_GOOD = 0.05  # Rules whose mean errors are within 5% are not told apart by the runs.


def fit_task_count(tasks: Vector, sizes: Vector, slots: Vector, latest: StepRecord, most: int) -> TaskCountRule:
    """The rule that fits best; among those that fit as well, the one that Spark's own habits suggest."""
    rules = list(_rules(tasks, sizes, slots, latest, most))
    errors = [np.abs(np.log(np.ceil(task_count(rule, sizes, slots) - 0.1) / tasks)).mean() for rule in rules]
    return next(rule for rule, error in zip(rules, errors, strict=True) if error <= min(errors) + _AS_GOOD)


def _rules(tasks: Vector, sizes: Vector, slots: Vector, latest: StepRecord, most: int) -> Iterator[TaskCountRule]:
    """The likeliest first. No term of a maximum can exceed a count that was seen, which gives each its value."""
    least, per_size, per_slot = rounded(tasks.min()), rounded((tasks / sizes).min()), rounded((tasks / slots).min())
    if latest.split is Partitioning.ADAPTIVE:
        yield TaskCountRule(per_size=per_size, per_slot=per_slot, most=most)
    if latest.split is Partitioning.CORES:
        yield TaskCountRule(per_slot=per_slot)
    # Small files get a minimum of splits, so a count that held still may yet grow. A generator's is as it was coded.
    held_still = tasks.min() == tasks.max() and sizes.max() > sizes.min() * DISTINCT_SIZES
    if latest.split is Partitioning.INPUT and not (held_still and latest.source is StepSource.GENERATED):
        yield TaskCountRule(per_size=per_size)
        yield TaskCountRule(least=least, per_size=per_size)
    yield TaskCountRule(least=rounded(float(np.median(tasks))))
    yield TaskCountRule(least=least, per_size=per_size)
    yield TaskCountRule(least=least, per_slot=per_slot)
    yield TaskCountRule(least=least, per_size=per_size, per_slot=per_slot)
    base, slope = robust_line(sizes, tasks)
    if base > 0 and slope > 0:
        yield TaskCountRule(least=least, base=rounded(base), per_size=rounded(slope))
