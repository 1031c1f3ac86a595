"""A scaling curve: how the time of one step of a job depends on the input size and the task slots.

The time is a sum of `CostTerm`s, each multiplied by a fitted cost. Sizes are multiples of the model's usual size, and
a slot is the cores that one task takes. A configuration is one size with one number of slots.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from elbowroom.analysis.arrays import Vector
from elbowroom.api.runtime_model import CostTerm, ScalingCurve, StepShape, TaskCountRule

_LOWER_TRIANGLE = np.tril_indices(len(CostTerm))


def seconds_by_term(curve: ScalingCurve, sizes: Vector, slots: Vector) -> Vector:
    """Returns seconds, with a row for each configuration and a column for each `CostTerm`."""
    seconds: Vector = cost_terms(curve.shape, sizes, slots) * curve.costs
    return seconds


def cost_terms(shape: StepShape, sizes: Vector, slots: Vector) -> Vector:
    """Returns the design matrix, with a row for each configuration and a column for each `CostTerm`."""
    return _terms(sizes, slots, *_shape_parameters(shape))


def stacked_cost_terms(shapes: Sequence[StepShape], sizes: Vector, slots: Vector) -> Vector:
    """Returns the `cost_terms` of several shapes, in little more than the time that one takes."""
    return _terms(sizes, slots, *np.array([_shape_parameters(shape) for shape in shapes]).T[:, :, None])


def task_count(rule: TaskCountRule, sizes: Vector, slots: Vector) -> Vector:
    """Returns a step's tasks in each configuration. A fraction stands for a last task that is not full."""
    return _task_count(sizes, slots, *_rule_parameters(rule))


def memory_load(shape: StepShape, sizes: Vector, slots: Vector) -> Vector:
    """Returns the amount of data that has to fit within the shape's `memory_limit`."""
    return sizes**shape.growth / (slots if shape.cached else task_count(shape.tasks, sizes, slots))


def packed_cholesky(covariance: Vector) -> list[float]:
    """Returns the covariance of a curve's log costs in the form in which `ScalingCurve.doubt` stores it."""
    return [round(float(value), 2) + 0.0 for value in np.linalg.cholesky(covariance)[_LOWER_TRIANGLE]]


def sample_cost_factors(curves: Sequence[ScalingCurve], normal_draws: Vector) -> Vector:
    """Samples each curve's costs from their posterior, as multiples of the fitted costs. Each draw gives a column."""
    cholesky = np.zeros((len(curves), len(CostTerm), len(CostTerm)))
    cholesky[:, *_LOWER_TRIANGLE] = [curve.doubt for curve in curves]
    return np.asarray(np.exp(cholesky @ normal_draws))


def _shape_parameters(shape: StepShape) -> tuple[float, ...]:
    memory_limit = shape.memory_limit or np.inf
    return shape.growth, shape.spread, shape.skew, memory_limit, shape.cached, *_rule_parameters(shape.tasks)


def _rule_parameters(rule: TaskCountRule) -> tuple[float, ...]:
    return rule.least, rule.base, rule.per_size, rule.per_slot, max(rule.least, rule.most or np.inf)


def _terms(sizes: Vector, slots: Vector, *parameters: Any) -> Vector:
    """Computes the cost terms. Each parameter is one shape's number, or a column of several shapes' numbers."""
    growth, spread, skew, memory_limit, cached, *rule = parameters
    tasks, data = _task_count(sizes, slots, *rule), sizes**growth
    busy_slots, waves = np.minimum(tasks, slots), _waves(tasks, slots, spread)
    parallel = data / tasks * np.maximum(waves, np.minimum(skew, tasks))
    overflow = np.maximum(0, 1 - memory_limit / (data / np.where(cached, slots, tasks)))
    terms = np.ones((*tasks.shape, len(CostTerm)))
    terms[..., CostTerm.PER_WAVE] = waves
    terms[..., CostTerm.PER_SLOT] = slots
    terms[..., CostTerm.DATA] = parallel
    terms[..., CostTerm.TAIL] = data / tasks * np.log(busy_slots)
    terms[..., CostTerm.SERIAL] = data
    terms[..., CostTerm.OVERFLOW] = parallel * overflow
    return terms


def _task_count(sizes: Vector, slots: Vector, *rule: Any) -> Vector:
    min_tasks, base, per_size, per_slot, max_tasks = rule
    wanted = np.maximum(base + per_size * sizes, np.rint(per_slot * slots))
    tasks: Vector = np.minimum(np.maximum(wanted, min_tasks), max_tasks)
    return tasks


def _waves(tasks: Vector, slots: Vector, spread: float) -> Vector:
    """Counts task waves. Equal tasks run in whole waves; uneven ones drift until the stage ends half a task late."""
    full_waves, remainder = np.divmod(tasks, slots)
    stepped = full_waves + np.minimum(1, remainder)
    smooth = np.maximum(1, tasks / slots + (1 - 1 / slots) / 2)
    damping = np.exp(-2 * np.pi**2 * spread**2 * np.maximum(0, tasks / slots - 1))  # How jitter damps a sawtooth.
    waves: Vector = smooth + (stepped - smooth) * damping
    return waves
