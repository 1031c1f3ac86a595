"""How one step's time depends on the input size and the cores.

Sizes here are multiples of the model's usual size. A slot is the cores that one task takes.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from pydantic import Field

from elbowroom.api.schema import Schema
from elbowroom.prediction.numbers import Vector


class Cost(IntEnum):
    """The terms that a step's time is the sum of."""

    FIXED = 0  # Start-up, planning and the first wave's warm-up.
    PER_WAVE = 1  # Scheduling and starting tasks.
    PER_SLOT = 2  # Broadcasts and connections, which grow with the cluster.
    DATA = 3  # The work on the data, shared among the slots.
    TAIL = 4  # The wait for the slowest of many tasks.
    SERIAL = 5  # Work on the data that more cores do not speed up: a shared disk, network or driver.
    OVERFLOW = 6  # The extra work on the data that does not fit in memory.


_TRIANGLE = np.tril_indices(len(Cost))


class TaskCount(Schema):
    """A step has as many tasks as the largest of three rules gives."""

    least: float = 1
    """The count that it never goes below."""
    base: float = 0
    """Tasks that come on top of those that follow the input."""
    per_size: float = 0
    """Tasks for an input of the usual size."""
    per_slot: float = 0
    """Tasks for each slot."""
    most: float | None = None
    """The count that it never exceeds."""

    def at(self, sizes: Vector, slots: Vector) -> Vector:
        """A fraction stands for a last task that is not full."""
        return _task_count(sizes, slots, *self.rules)

    @property
    def rules(self) -> tuple[float, ...]:
        return self.least, self.base, self.per_size, self.per_slot, max(self.least, self.most or np.inf)


class Shape(Schema):
    """How a step's work is laid out on the slots."""

    tasks: TaskCount
    """Its task count."""
    growth: float = 1
    """Its data grows as the input size to this power."""
    spread: float = 0
    """The spread of its task times, as a share of their median."""
    skew: float = 1
    """Its longest task over the mean."""
    memory_limit: float | None = None
    """The data that fits in memory, for each slot if the step reads the cache and else for each task."""
    cached: bool = False
    """Whether it reads the cache."""

    def load(self, sizes: Vector, slots: Vector) -> Vector:
        """The data that has to fit within `memory_limit`."""
        return sizes**self.growth / (slots if self.cached else self.tasks.at(sizes, slots))

    def terms(self, sizes: Vector, slots: Vector) -> Vector:
        """A row for each configuration and a column for each `Cost`."""
        return _terms(sizes, slots, *_numbers_of(self))


def terms_of(shapes: Sequence[Shape], sizes: Vector, slots: Vector) -> Vector:
    """Each one's `terms`, for little more than the cost of one."""
    return _terms(sizes, slots, *np.array([_numbers_of(shape) for shape in shapes]).T[:, :, None])


def _numbers_of(shape: Shape) -> tuple[float, ...]:
    return shape.growth, shape.spread, shape.skew, shape.memory_limit or np.inf, shape.cached, *shape.tasks.rules


def _terms(sizes: Vector, slots: Vector, *numbers: Any) -> Vector:
    """`numbers` are a shape's, or columns of several shapes'."""
    growth, spread, skew, memory_limit, cached, *rules = numbers
    tasks, data = _task_count(sizes, slots, *rules), sizes**growth
    busy, waves = np.minimum(tasks, slots), _waves(tasks, slots, spread)
    shared = data / tasks * np.maximum(waves, np.minimum(skew, tasks))
    overflow = np.maximum(0, 1 - memory_limit / (data / np.where(cached, slots, tasks)))
    tail, terms = data / tasks * np.log(busy), np.ones((*tasks.shape, len(Cost)))
    for cost, term in enumerate((waves, slots, shared, tail, data, shared * overflow), Cost.FIXED + 1):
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


class Curve(Schema):
    """One step's fitted time."""

    shape: Shape
    """How its work is laid out."""
    costs: list[float] = Field(min_length=len(Cost), max_length=len(Cost))
    """Seconds for each term: fixed, per wave, per slot, data, tail, serial and overflow."""
    doubt: list[float] = Field(min_length=len(_TRIANGLE[0]), max_length=len(_TRIANGLE[0]))
    """The lower triangle, row by row, of the Cholesky factor of the covariance of the costs' logarithms."""

    def parts(self, sizes: Vector, slots: Vector) -> Vector:
        """Seconds, with a row for each configuration and a column for each `Cost`."""
        parts: Vector = self.shape.terms(sizes, slots) * self.costs
        return parts


def cost_factors(curves: Sequence[Curve], draws: Vector) -> Vector:
    """Each curve's costs may be this many times higher and fit about as well: a column for each of its normal draws."""
    factors = np.zeros((len(curves), len(Cost), len(Cost)))
    factors[:, *_TRIANGLE] = [curve.doubt for curve in curves]
    return np.asarray(np.exp(factors @ draws))


def doubt_from(covariance: Vector) -> list[float]:
    return [round(float(value), 2) + 0.0 for value in np.linalg.cholesky(covariance)[_TRIANGLE]]
