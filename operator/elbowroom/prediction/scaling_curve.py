"""How one step's time depends on the input size and the cores.

Sizes here are multiples of the model's usual size. A slot is the cores that one task takes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from elbowroom.api.runtime_model import CostTerm, ScalingCurve, StepShape, TaskCountRule
from elbowroom.prediction.numbers import Vector

_TRIANGLE = np.tril_indices(len(CostTerm))


def task_count(rule: TaskCountRule, sizes: Vector, slots: Vector) -> Vector:
    """The tasks of a step in each configuration. A fraction stands for a last task that is not full."""
    return _task_count(sizes, slots, *_rules_of(rule))


def memory_load(shape: StepShape, sizes: Vector, slots: Vector) -> Vector:
    """The data that has to fit within the shape's `memory_limit`."""
    return sizes**shape.growth / (slots if shape.cached else task_count(shape.tasks, sizes, slots))


def cost_terms(shape: StepShape, sizes: Vector, slots: Vector) -> Vector:
    """A matrix with a row for each configuration and a column for each `CostTerm`."""
    return _terms(sizes, slots, *_numbers_of(shape))


def seconds_by_term(curve: ScalingCurve, sizes: Vector, slots: Vector) -> Vector:
    """Seconds, with a row for each configuration and a column for each `CostTerm`."""
    seconds: Vector = cost_terms(curve.shape, sizes, slots) * curve.costs
    return seconds


def _rules_of(rule: TaskCountRule) -> tuple[float, ...]:
    return rule.least, rule.base, rule.per_size, rule.per_slot, max(rule.least, rule.most or np.inf)


def stacked_cost_terms(shapes: Sequence[StepShape], sizes: Vector, slots: Vector) -> Vector:
    """Each shape's `cost_terms`, for little more than the cost of one."""
    return _terms(sizes, slots, *np.array([_numbers_of(shape) for shape in shapes]).T[:, :, None])


def _numbers_of(shape: StepShape) -> tuple[float, ...]:
    return shape.growth, shape.spread, shape.skew, shape.memory_limit or np.inf, shape.cached, *_rules_of(shape.tasks)


def _terms(sizes: Vector, slots: Vector, *numbers: Any) -> Vector:
    """`numbers` are a shape's, or columns of several shapes'."""
    growth, spread, skew, memory_limit, cached, *rules = numbers
    tasks, data = _task_count(sizes, slots, *rules), sizes**growth
    busy, waves = np.minimum(tasks, slots), _waves(tasks, slots, spread)
    shared = data / tasks * np.maximum(waves, np.minimum(skew, tasks))
    overflow = np.maximum(0, 1 - memory_limit / (data / np.where(cached, slots, tasks)))
    tail, terms = data / tasks * np.log(busy), np.ones((*tasks.shape, len(CostTerm)))
    for cost, term in enumerate((waves, slots, shared, tail, data, shared * overflow), CostTerm.FIXED + 1):
        terms[..., cost] = term
    return terms


def _task_count(sizes: Vector, slots: Vector, *rules: Any) -> Vector:
    least, base, per_size, per_slot, most = rules
    tasks: Vector = np.minimum(np.maximum(np.maximum(base + per_size * sizes, np.rint(per_slot * slots)), least), most)
    return tasks


def _waves(tasks: Vector, slots: Vector, spread: float) -> Vector:
    """Tasks of one length run in whole waves. Uneven ones drift apart, until a stage ends half a task late."""
    whole, rest = np.divmod(tasks, slots)
    stepped = whole + np.minimum(1, rest)
    smooth = np.maximum(1, tasks / slots + (1 - 1 / slots) / 2)
    in_step = np.exp(-2 * np.pi**2 * spread**2 * np.maximum(0, tasks / slots - 1))  # How jitter damps a sawtooth.
    waves: Vector = smooth + (stepped - smooth) * in_step
    return waves


def sample_cost_factors(curves: Sequence[ScalingCurve], draws: Vector) -> Vector:
    """Each curve's costs may be this many times higher and fit about as well: a column for each of its normal draws."""
    factors = np.zeros((len(curves), len(CostTerm), len(CostTerm)))
    factors[:, *_TRIANGLE] = [curve.doubt for curve in curves]
    return np.asarray(np.exp(factors @ draws))


def packed_cholesky(covariance: Vector) -> list[float]:
    return [round(float(value), 2) + 0.0 for value in np.linalg.cholesky(covariance)[_TRIANGLE]]
