"""Fits the scaling curve of one step to the runs that had the step.

Each cost has a log-normal prior that is read off the tasks, so one run is enough, and the prior gives way as runs
accumulate. Costs are fitted as logarithms, which keeps them positive.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np
from scipy.optimize import least_squares

from elbowroom.analysis.arrays import Vector
from elbowroom.api.profile import Partitioning, StepRecord, StepSource
from elbowroom.api.runtime_model import CostTerm, ScalingCurve, StepShape, TaskCountRule
from elbowroom.prediction.numbers import DISTINCT_SIZE_RATIO, STUDENT_T_DEGREES, outlier_weights, rounded, theil_sen
from elbowroom.prediction.scaling_curve import cost_terms, memory_load, packed_cholesky, task_count

_PRIOR_NOISE = 0.05  # The relative noise of a step's time, with the weight of `_PRIOR_RUNS` runs.
_PRIOR_RUNS = 4
_DEFAULT_WARM_UP = 2.0  # Seconds for a JVM to load and compile a stage's code, where the tasks do not show it.
_NEGLIGIBLE_SHARE = 0.001  # The prior share of a cost that is serial, or that comes with each slot.
_MIN_SKEW = 3  # A longest task under this multiple of the mean is ordinary spread.
_MIN_CLIFF_LOG_ODDS = 5.0  # A curve with a memory cliff must fit this much better than one without.
_MIN_SECONDS = 0.02  # Shorter times are noise.
_RULE_TOLERANCE = 0.05  # The runs do not tell apart task count rules whose mean errors are within 5%.

# The standard deviation of a log cost's prior, by how its mean was found.
_MEASURED_STD, _GUESSED_STD, _UNKNOWN_STD = 0.5, 1.0, 2.0


@dataclass(frozen=True)
class StepObservations:
    """One step's record, input size, slots and weight in each run that had it."""

    records: Sequence[StepRecord]
    sizes: Vector
    slots: Vector
    weights: Vector

    @property
    def seconds(self) -> Vector:
        return np.maximum(_MIN_SECONDS, [record.seconds / record.repeats for record in self.records])


@dataclass(frozen=True)
class CacheCapacity:
    bytes_per_slot: float
    refill_cost: float  # The data cost of the steps that read the input, which a cache miss pays again.


@dataclass(frozen=True)
class CurveFit:
    curve: ScalingCurve
    loss: float  # The negative log posterior, by which shapes are compared.
    prior_stds: Vector


def fit_driver(seconds: Vector, sizes: Vector, slots: Vector) -> CurveFit:
    """Fits the time outside stages: start-up, waiting for executors, planning, listing files and committing."""
    seconds = np.maximum(_MIN_SECONDS, seconds)
    typical = float(np.median(seconds))
    costs, stds = np.zeros(len(CostTerm)), np.full(len(CostTerm), _UNKNOWN_STD)
    costs[CostTerm.FIXED], stds[CostTerm.FIXED] = typical, _GUESSED_STD
    costs[CostTerm.PER_SLOT] = typical * _NEGLIGIBLE_SHARE / np.median(slots)
    costs[CostTerm.SERIAL] = typical * _NEGLIGIBLE_SHARE / sizes.max() / 10
    return _fit_costs(StepShape(tasks=TaskCountRule()), seconds, sizes, slots, 1.0, costs, stds)


def fit_step(step: StepObservations, max_tasks: int, cache: CacheCapacity) -> CurveFit:
    """Fits a step's curve, with a memory cliff where its runs clearly show one."""
    shape = _fit_shape(step, max_tasks)
    costs, stds = _prior(step, shape)
    if shape.cached:
        # A table that overflows is read back from disk. An RDD may be too, or else is computed all over again.
        if not step.records[-1].cached_table:
            costs[CostTerm.OVERFLOW] = max(costs[CostTerm.OVERFLOW], cache.refill_cost / 2)
        cached_bytes = float(np.median([record.read for record in step.records] / step.sizes**shape.growth))
        shape = shape.model_copy(update={"memory_limit": rounded(cache.bytes_per_slot / max(cached_bytes, 1))})
    observed = step.seconds, step.sizes, step.slots, step.weights
    plain = _fit_costs(shape, *observed, costs, stds)
    cliffs = [
        _fit_costs(shape.model_copy(update={"memory_limit": limit}), *observed, costs, stds)
        for limit in _candidate_memory_limits(memory_load(shape, step.sizes, step.slots))
    ]
    cliff = min(cliffs, key=lambda fit: fit.loss, default=plain)
    return cliff if cliff.loss < plain.loss - _MIN_CLIFF_LOG_ODDS else plain


def _fit_shape(step: StepObservations, max_tasks: int) -> StepShape:
    skew = median(record.skew for record in step.records)
    return StepShape(
        tasks=_fit_task_count(step, max_tasks),
        growth=_fit_growth(step),
        spread=rounded(median(record.spread for record in step.records)),
        skew=rounded(skew) if skew >= _MIN_SKEW else 1,
        cached=step.records[-1].source is StepSource.CACHE,
    )


def _fit_task_count(step: StepObservations, max_tasks: int) -> TaskCountRule:
    """Returns the rule that fits best. Of several that fit equally well, it returns the likeliest in Spark."""
    tasks = np.array([record.tasks for record in step.records])
    rules = list(_candidate_rules(step, tasks, max_tasks))
    errors = [np.abs(np.log(np.ceil(task_count(rule, step.sizes, step.slots) - 0.1) / tasks)).mean() for rule in rules]
    return next(rule for rule, error in zip(rules, errors, strict=True) if error <= min(errors) + _RULE_TOLERANCE)


def _candidate_rules(step: StepObservations, tasks: Vector, max_tasks: int) -> Iterator[TaskCountRule]:
    """Yields the likeliest rules first. A rule is a maximum of terms, so no term can exceed an observed count."""
    sizes, latest = step.sizes, step.records[-1]
    min_tasks, per_size, per_slot = (rounded((tasks / unit).min()) for unit in (1, sizes, step.slots))
    if latest.split is Partitioning.ADAPTIVE:
        yield TaskCountRule(per_size=per_size, per_slot=per_slot, most=max_tasks)
    if latest.split is Partitioning.CORES:
        yield TaskCountRule(per_slot=per_slot)
    # Small files get a minimum number of splits, so a constant count may yet grow. A generator's count is in its code.
    is_constant = tasks.min() == tasks.max() and sizes.max() > sizes.min() * DISTINCT_SIZE_RATIO
    if latest.split is Partitioning.INPUT and not (is_constant and latest.source is StepSource.GENERATED):
        yield TaskCountRule(per_size=per_size)
        yield TaskCountRule(least=min_tasks, per_size=per_size)
    yield TaskCountRule(least=rounded(float(np.median(tasks))))
    yield TaskCountRule(least=min_tasks, per_size=per_size)
    yield TaskCountRule(least=min_tasks, per_slot=per_slot)
    yield TaskCountRule(least=min_tasks, per_size=per_size, per_slot=per_slot)
    base, slope = theil_sen(sizes, tasks)
    if base > 0 and slope > 0:
        yield TaskCountRule(least=min_tasks, base=rounded(base), per_size=rounded(slope))


def _fit_growth(step: StepObservations) -> float:
    """Returns the power of the input that the step reads: 0 for a lookup table, and up to 2 for an exploding join."""
    read = np.array([record.read for record in step.records])
    sizes = step.sizes[read > 0]
    if not len(sizes) or sizes.max() <= sizes.min() * DISTINCT_SIZE_RATIO:
        return 1
    _, slope = theil_sen(np.log(sizes), np.log(read[read > 0]), min_gap=math.log(DISTINCT_SIZE_RATIO))
    # Headers and compression distort the counts of small inputs a little, and a power would extrapolate that far.
    return 1 if abs(slope - 1) < 0.2 else round(min(2, max(0, slope)), 2)


def _prior(step: StepObservations, shape: StepShape) -> tuple[Vector, Vector]:
    """Returns each cost's prior median, and the standard deviation of its logarithm."""
    seconds, terms = step.seconds, cost_terms(shape, step.sizes, step.slots)
    warm_ups = [record.warm_up for record in step.records if record.warm_up is not None]
    fixed = max(_MIN_SECONDS, median(warm_ups)) if warm_ups else min(_DEFAULT_WARM_UP, seconds.min() / 2)
    per_wave = max(0.001, median(record.overhead for record in step.records))
    data_seconds = np.maximum(seconds - fixed - per_wave * terms[:, CostTerm.PER_WAVE], seconds / 10)
    data = float(np.median(data_seconds / terms[:, CostTerm.DATA]))
    priors = {
        CostTerm.FIXED: (fixed, _MEASURED_STD if warm_ups and fixed > _MIN_SECONDS else _GUESSED_STD),
        CostTerm.PER_WAVE: (per_wave, _GUESSED_STD),
        CostTerm.PER_SLOT: (fixed * _NEGLIGIBLE_SHARE, _UNKNOWN_STD),
        CostTerm.DATA: (data, _GUESSED_STD),
        CostTerm.TAIL: (data * min(max(shape.spread, _PRIOR_NOISE), 1) / 2, _GUESSED_STD),
        CostTerm.SERIAL: (data * _NEGLIGIBLE_SHARE, _UNKNOWN_STD),
        CostTerm.OVERFLOW: (data, _GUESSED_STD),
    }
    costs, stds = np.array([priors[term] for term in CostTerm]).T
    return costs, stds


def _candidate_memory_limits(loads: Vector) -> list[float]:
    """Returns the loads at which a cliff would be visible: with two distinct loads up to it, and two runs beyond."""
    distinct: list[float] = []
    for load in np.sort(loads):
        if not distinct or load > distinct[-1] * DISTINCT_SIZE_RATIO:
            distinct.append(rounded(load))
    return [limit for limit in distinct[1:] if (loads > limit * DISTINCT_SIZE_RATIO).sum() >= 2][-6:]


def _fit_costs(
    shape: StepShape,
    seconds: Vector,
    sizes: Vector,
    slots: Vector,
    weights: Vector | float,
    prior_costs: Vector,
    prior_stds: Vector,
) -> CurveFit:
    """Fits the costs by iteratively reweighted least squares on the log errors, which follow Student's t.

    The parameters are the logarithms of the costs over their priors. Each prior adds one residual.
    """
    prior_terms = cost_terms(shape, sizes, slots) * prior_costs

    def log_errors(parameters: Vector) -> Vector:
        return np.log(prior_terms @ np.exp(parameters) / seconds)

    def residuals(parameters: Vector, stds: Vector) -> Vector:
        return np.concatenate([log_errors(parameters) / stds, parameters / prior_stds])

    def jacobian(parameters: Vector, stds: Vector) -> Vector:
        terms = prior_terms * np.exp(parameters)
        return np.vstack([terms / (terms.sum(axis=1) * stds)[:, None], np.diag(1 / prior_stds)])

    parameters = np.zeros(len(CostTerm))
    for _ in range(40):
        errors, previous = log_errors(parameters), parameters
        errors *= np.sqrt(weights)
        noise = _noise(errors)
        stds = noise / np.sqrt(weights * outlier_weights(errors / noise))
        solution = least_squares(residuals, previous, jacobian, method="lm", x_scale=1, ftol=1e-4, args=(stds,))
        parameters = solution.x
        if np.abs(parameters - previous).max() < 0.005:
            break
    covariance = np.linalg.inv(solution.jac.T @ solution.jac)
    data_loss = (STUDENT_T_DEGREES + 1) / 2 * np.log1p((errors / noise) ** 2 / STUDENT_T_DEGREES) + math.log(noise)
    costs = list(map(rounded, prior_costs * np.exp(parameters)))
    return CurveFit(
        ScalingCurve(shape=shape, costs=costs, doubt=packed_cholesky(covariance)),
        loss=float(data_loss.sum() + ((parameters / prior_stds) ** 2).sum() / 2),
        prior_stds=prior_stds,
    )


def _noise(errors: Vector) -> float:
    observed = 1.4826 * median(np.abs(errors).tolist())  # A normal's standard deviation, from the median error.
    return math.sqrt((_PRIOR_RUNS * _PRIOR_NOISE**2 + len(errors) * observed**2) / (_PRIOR_RUNS + len(errors)))
