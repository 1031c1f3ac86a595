"""Fits one step's curve to its runs.

Each cost starts from a belief that is read off the tasks, so one run is enough, and gives way as runs come in.
Costs are fitted as logarithms, which keeps them positive.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from elbowroom.api.profile import Partitioning, StepRecord, StepSource
from elbowroom.api.runtime_model import CostTerm, ScalingCurve, StepShape, TaskCountRule
from elbowroom.prediction.numbers import (
    DISTINCT_SIZE_RATIO,
    STUDENT_T_DEGREES,
    Vector,
    outlier_weights,
    robust_line,
    rounded,
)
from elbowroom.prediction.scaling_curve import cost_terms, memory_load, packed_cholesky, task_count

# MERGED: Finds the rule behind a step's task counts.

_AS_GOOD = 0.05  # Rules whose mean errors are within 5% are not told apart by the runs.


def fit_task_count(tasks: Vector, sizes: Vector, slots: Vector, latest: StepRecord, most: int) -> TaskCountRule:
    """The rule that fits best; among those that fit as well, the one that Spark's own habits suggest."""
    rules = list(_candidate_rules(tasks, sizes, slots, latest, most))
    errors = [np.abs(np.log(np.ceil(task_count(rule, sizes, slots) - 0.1) / tasks)).mean() for rule in rules]
    return next(rule for rule, error in zip(rules, errors, strict=True) if error <= min(errors) + _AS_GOOD)


def _candidate_rules(
    tasks: Vector, sizes: Vector, slots: Vector, latest: StepRecord, most: int
) -> Iterator[TaskCountRule]:
    """The likeliest first. No term of a maximum can exceed a count that was seen, which gives each its value."""
    least, per_size, per_slot = rounded(tasks.min()), rounded((tasks / sizes).min()), rounded((tasks / slots).min())
    if latest.split is Partitioning.ADAPTIVE:
        yield TaskCountRule(per_size=per_size, per_slot=per_slot, most=most)
    if latest.split is Partitioning.CORES:
        yield TaskCountRule(per_slot=per_slot)
    # Small files get a minimum of splits, so a count that held still may yet grow. A generator's is as it was coded.
    held_still = tasks.min() == tasks.max() and sizes.max() > sizes.min() * DISTINCT_SIZE_RATIO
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


_USUAL_NOISE = 0.05  # What one step's time is believed to vary by, with the weight of `_BELIEF_RUNS` runs.
_BELIEF_RUNS = 4
_USUAL_WARM_UP = 2.0  # Seconds for a JVM to load and compile a stage's code, where the tasks do not show it.
_NEGLIGIBLE = 0.001  # The share of a cost that is believed to be serial, or to come with each slot.
_SKEWED = 3  # A longest task under this multiple of the mean is ordinary spread.
_CLIFF_EVIDENCE = 5.0  # The log-odds by which a cliff must fit better than none.
_SHORTEST = 0.02  # Seconds. Shorter times are noise.

# How wrong each belief may be, as the standard deviation of its logarithm.
_MEASURED, _GUESSED, _UNKNOWN = 0.5, 1.0, 2.0


@dataclass(frozen=True)
class StepObservations:
    """One step, in the runs that had it."""

    records: Sequence[StepRecord]
    sizes: Vector
    slots: Vector

    @property
    def seconds(self) -> Vector:
        return np.maximum(_SHORTEST, [record.seconds / record.repeats for record in self.records])


@dataclass(frozen=True)
class CurveFit:
    curve: ScalingCurve
    misfit: float  # The negative logarithm of the posterior, to compare shapes by.
    doubts: Vector  # How wrong each belief was allowed to be.


@dataclass(frozen=True)
class CacheCapacity:
    bytes_per_slot: float
    refill_cost: float  # The data cost of the steps that read the input, which a cache miss pays again.


def fit_driver(seconds: Vector, sizes: Vector, slots: Vector) -> CurveFit:
    """The time outside stages: start-up, waiting for executors, planning, listing files and committing."""
    seconds = np.maximum(_SHORTEST, seconds)
    usual = float(np.median(seconds))
    beliefs, doubts = np.zeros(len(CostTerm)), np.full(len(CostTerm), _UNKNOWN)
    beliefs[CostTerm.FIXED], doubts[CostTerm.FIXED] = usual, _GUESSED
    beliefs[CostTerm.PER_SLOT] = usual * _NEGLIGIBLE / np.median(slots)
    beliefs[CostTerm.SERIAL] = usual * _NEGLIGIBLE / sizes.max() / 10
    return _fit(StepShape(tasks=TaskCountRule()), seconds, sizes, slots, beliefs, doubts)


def fit_step(seen: StepObservations, most_tasks: int, room: CacheCapacity) -> CurveFit:
    shape = _shape(seen, most_tasks)
    beliefs, doubts = _beliefs(seen, shape)
    if shape.cached:
        # A table that overflows is read back from disk. An RDD may be too, or else is computed all over again.
        if not seen.records[-1].cached_table:
            beliefs[CostTerm.OVERFLOW] = max(beliefs[CostTerm.OVERFLOW], room.refill_cost / 2)
        cached = float(np.median([record.read for record in seen.records] / seen.sizes**shape.growth))
        shape = shape.model_copy(update={"memory_limit": rounded(room.bytes_per_slot / max(cached, 1))})
    best = _fit(shape, seen.seconds, seen.sizes, seen.slots, beliefs, doubts)
    cliffs = [
        _fit(shape.model_copy(update={"memory_limit": limit}), seen.seconds, seen.sizes, seen.slots, beliefs, doubts)
        for limit in _possible_limits(memory_load(shape, seen.sizes, seen.slots))
    ]
    cliff = min(cliffs, key=lambda fitted: fitted.misfit, default=best)
    return cliff if cliff.misfit < best.misfit - _CLIFF_EVIDENCE else best


def _shape(seen: StepObservations, most_tasks: int) -> StepShape:
    tasks = np.array([record.tasks for record in seen.records])
    skew = median(record.skew for record in seen.records)
    return StepShape(
        tasks=fit_task_count(tasks, seen.sizes, seen.slots, seen.records[-1], most_tasks),
        growth=_growth(seen),
        spread=rounded(median(record.spread for record in seen.records)),
        skew=rounded(skew) if skew >= _SKEWED else 1,
        cached=seen.records[-1].source is StepSource.CACHE,
    )


def _growth(seen: StepObservations) -> float:
    """0 for a lookup table, 1 for most steps, and up to 2 for a join that multiplies rows."""
    read = np.array([record.read for record in seen.records])
    sizes = seen.sizes[read > 0]
    if not len(sizes) or sizes.max() <= sizes.min() * DISTINCT_SIZE_RATIO:
        return 1
    _, slope = robust_line(np.log(sizes), np.log(read[read > 0]), least_gap=math.log(DISTINCT_SIZE_RATIO))
    # Headers and compression bend small inputs' counts a little, and a power would carry that far.
    return 1 if abs(slope - 1) < 0.2 else round(min(2, max(0, slope)), 2)


def _beliefs(seen: StepObservations, shape: StepShape) -> tuple[Vector, Vector]:
    seconds, terms = seen.seconds, cost_terms(shape, seen.sizes, seen.slots)
    warm_ups = [record.warm_up for record in seen.records if record.warm_up is not None]
    fixed = max(_SHORTEST, median(warm_ups)) if warm_ups else min(_USUAL_WARM_UP, seconds.min() / 2)
    per_wave = max(0.001, median(record.overhead for record in seen.records))
    on_data = np.maximum(seconds - fixed - per_wave * terms[:, CostTerm.PER_WAVE], seconds / 10)
    data = float(np.median(on_data / terms[:, CostTerm.DATA]))
    beliefs = {
        CostTerm.FIXED: (fixed, _MEASURED if warm_ups and fixed > _SHORTEST else _GUESSED),
        CostTerm.PER_WAVE: (per_wave, _GUESSED),
        CostTerm.PER_SLOT: (fixed * _NEGLIGIBLE, _UNKNOWN),
        CostTerm.DATA: (data, _GUESSED),
        CostTerm.TAIL: (data * min(max(shape.spread, _USUAL_NOISE), 1) / 2, _GUESSED),
        CostTerm.SERIAL: (data * _NEGLIGIBLE, _UNKNOWN),
        CostTerm.OVERFLOW: (data, _GUESSED),
    }
    values, doubts = np.array([beliefs[cost] for cost in CostTerm]).T
    return values, doubts


def _possible_limits(loads: Vector) -> list[float]:
    """Loads at which a cliff could be seen: with at least two distinct loads up to it, and two runs beyond."""
    distinct: list[float] = []
    for load in np.sort(loads):
        if not distinct or load > distinct[-1] * DISTINCT_SIZE_RATIO:
            distinct.append(rounded(load))
    return [limit for limit in distinct[1:] if (loads > limit * DISTINCT_SIZE_RATIO).sum() >= 2][-6:]


def _fit(shape: StepShape, seconds: Vector, sizes: Vector, slots: Vector, beliefs: Vector, doubts: Vector) -> CurveFit:
    """Gauss-Newton on the relative errors, with outliers weighed down as under Student's t."""
    terms, precision = cost_terms(shape, sizes, slots) * beliefs, doubts**-2.0
    moves = np.zeros(len(CostTerm))  # The logarithm of each cost over its belief.
    for _ in range(40):
        parts = terms * np.exp(moves)
        errors = np.log(seconds / parts.sum(axis=1))
        shares = parts / parts.sum(axis=1, keepdims=True)
        noise = _noise(errors)
        weights = outlier_weights(errors / noise) / noise**2
        covariance = np.linalg.inv(shares.T * weights @ shares + np.diag(precision))
        step = covariance @ (shares.T @ (weights * errors) - precision * moves)
        moves += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 0.005:
            break
    surprise = (STUDENT_T_DEGREES + 1) / 2 * np.log1p((errors / noise) ** 2 / STUDENT_T_DEGREES) + math.log(noise)
    return CurveFit(
        ScalingCurve(shape=shape, costs=list(map(rounded, beliefs * np.exp(moves))), doubt=packed_cholesky(covariance)),
        misfit=float(surprise.sum() + precision @ moves**2 / 2),
        doubts=doubts,
    )


def _noise(errors: Vector) -> float:
    seen = 1.4826 * median(np.abs(errors).tolist())  # A normal's deviation, from the median absolute error.
    return math.sqrt((_BELIEF_RUNS * _USUAL_NOISE**2 + len(errors) * seen**2) / (_BELIEF_RUNS + len(errors)))
