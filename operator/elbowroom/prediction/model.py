"""Answers questions from a stored runtime model: how long a run takes, and how many cores it needs.

Admission calls these functions, so they are cheap and need only NumPy.
"""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Vector
from elbowroom.api.conf.properties import ExecutorSizing
from elbowroom.api.runtime_model import AllocationLimit, CostTerm, RuntimeEstimate, RuntimeModel, SizeUnit
from elbowroom.prediction.kriging import PRIOR_NOISE_MODEL, krige, run_coordinates
from elbowroom.prediction.scaling_curve import sample_cost_factors, stacked_cost_terms

MAX_CORES = 4096  # `fewest_cores` searches no further.
_MAX_USEFUL_CORES, _USEFUL_CORES_SAMPLES = 2**16, 48
_NOTICEABLE_SLOWDOWN = 1.01
_MIN_SECONDS = 0.001
_T_95TH_PERCENTILE = 2.132  # The fit takes errors to follow Student's t with four degrees of freedom.
_MAX_LOG_WIDTH = math.log(100)  # An interval ends within a factor of 100 of its estimate.
_NORMAL_DRAWS = np.random.default_rng(0).standard_normal((len(CostTerm), 128))  # The seed makes answers repeatable.
_NORMAL_DRAWS = np.hstack([_NORMAL_DRAWS, -_NORMAL_DRAWS])
_DRAW_QUANTILES = np.linspace(0, 1, _NORMAL_DRAWS.shape[1])


def estimate(model: RuntimeModel, input_size: float | None, cores: int) -> RuntimeEstimate:
    """Estimates one run's time, with a 90% interval. Without a comparable input size, it uses the forecast size."""
    size_std = 0 if is_comparable_size(model, input_size) else model.size_doubt
    sizes = _relative_size(model, input_size) * np.exp([0, -size_std, size_std])
    slots = _slots(model, np.full(3, cores))
    weights, variances = _krige(model, sizes, slots)
    terms = _seconds_by_term(model, np.append(model.sizes, sizes), np.append(model.slots, slots))
    ratios = _ratios(model, weights)
    seconds, if_smaller, if_larger = _total_seconds(terms[:, model.runs :], ratios)

    # The interval combines the noise with the uncertainty of the input size, of extrapolation, and of the costs.
    data_share = ratios[:, 0] @ terms[:, model.runs, CostTerm.DATA :].sum(axis=1) / seconds
    variance = variances[0] + (math.log(if_larger / if_smaller) / 2) ** 2
    variance += data_share**2 * _extrapolation_variance(model, sizes[0], slots[0], weights[0])
    samples = np.sort(_sample_seconds(model, terms[:, : model.runs + 1], ratios[:, 0], weights[0]))
    cost_interval = np.log(np.interp([0.05, 0.95], _DRAW_QUANTILES, samples) / seconds)
    down, up = np.hypot(cost_interval, _T_95TH_PERCENTILE * math.sqrt(variance))
    low = seconds / math.exp(min(down, _MAX_LOG_WIDTH))
    high = seconds * max(math.exp(min(up, _MAX_LOG_WIDTH)), model.slow_tail)
    return RuntimeEstimate(seconds=round(seconds, 3), low=round(low, 3), high=round(high, 3))


def fewest_cores(model: RuntimeModel, input_size: float | None, deadline_seconds: float, step: int = 1) -> int | None:
    """Returns the smallest multiple of `step` whose estimate meets the deadline, if any up to `MAX_CORES` does."""
    step = max(step, 1)
    counts = np.arange(step, max(step, MAX_CORES) + 1, step, dtype=float)
    # More cores can be slower, so every count is tried. The small ones go first, as the answer is usually among them.
    for cores in filter(len, np.split(counts[counts >= model.task_cores], [64, 512])):
        enough = cores[_median_seconds(model, input_size, cores).round(3) <= deadline_seconds]
        if len(enough):
            return int(enough[0])
    return None


def useful_cores(model: RuntimeModel, input_size: float | None, max_cores: float, step: int) -> int:
    """Returns the multiple of `step`, up to `max_cores`, beyond which more cores do not noticeably speed up a run."""
    max_steps = max(min(max_cores, _MAX_USEFUL_CORES) // step, 1)
    cores = step * np.unique(np.geomspace(1, max_steps, _USEFUL_CORES_SAMPLES).round())
    seconds = _median_seconds(model, input_size, cores)
    return int(cores[np.argmax(seconds <= _NOTICEABLE_SLOWDOWN * seconds.min())])


def is_comparable_size(model: RuntimeModel, input_size: float | None) -> bool:
    """Whether a stated size is in the unit of the earlier runs. A job's first stated size may not be."""
    if input_size is None:
        return False
    if model.size_unit is SizeUnit.BYTES:
        # A small number, where the job always read a thousand times as many bytes, counts something else.
        return not 0 < input_size < min(2**20, min(model.sizes) * model.usual_size / 1000)
    return model.size_unit is SizeUnit.DECLARED


def caveats(model: RuntimeModel, input_size: float | None, cores: int) -> list[str]:
    """Returns the assumptions behind an estimate, as sentences for the user."""
    notes = []
    if input_size is None:
        notes.append("No input size was given, so the estimate uses a size forecast from recent runs.")
    elif not is_comparable_size(model, input_size):
        is_bytes = model.size_unit is SizeUnit.BYTES
        reason = "it is too small to be a number of bytes" if is_bytes else "they read no input bytes"
        notes.append(f"The input size is not used: earlier runs declared no size to compare it with, and {reason}.")
    elif model.growth_doubt and input_size != model.usual_size:
        notes.append("All runs had nearly the same input size, so work is assumed to grow in proportion to it.")
    follows_cores = any(step.curve.shape.tasks.per_slot and not step.curve.shape.tasks.most for step in model.steps)
    if follows_cores and cores // model.task_cores not in model.slots:
        notes.append(
            "Partitions are assumed to scale with the cores. If you set spark.default.parallelism, scale it too."
        )
    if model.shifted_at is not None:
        when = datetime.fromtimestamp(model.shifted_at, UTC)
        notes.append(f"The job's usual runtime changed on {when:%Y-%m-%d at %H:%M} UTC, so earlier runs are not used.")
    return notes


class ExecutorCounts(Struct, frozen=True, kw_only=True):
    """Three estimates within the application's own bounds. Without dynamic allocation they are equal."""

    usual: int  # The latest run suggests this many. The application's load on the nodes is judged by it.
    expected: int  # The runtime is predicted for this many.
    best: int  # It could get and use at most this many. It is held or denied only if even these are too few.


def executor_counts(sizing: ExecutorSizing, model: RuntimeModel | None, input_size: float | None) -> ExecutorCounts:
    """Estimates how many executors a run will get under dynamic allocation, from what its job got before."""
    if (initial := sizing.initial_executors) is None:
        return ExecutorCounts(usual=sizing.executors, expected=sizing.executors, best=sizing.executors)
    ceiling = sizing.executors if sizing.has_ceiling else math.inf

    def bounded(cores: float) -> int:
        return int(min(max(math.ceil(cores / sizing.cores), initial), ceiling))

    if model is None:
        return ExecutorCounts(usual=bounded(0), expected=bounded(0), best=bounded(0))
    latest_cores, limit = model.slots[-1] * model.task_cores, model.allocation_limit
    if limit is AllocationLimit.CLUSTER:  # More input or a higher ceiling would only lengthen its backlog of tasks.
        granted = bounded(latest_cores)
        return ExecutorCounts(usual=granted, expected=granted, best=granted)
    useful = bounded(useful_cores(model, input_size, ceiling * sizing.cores, sizing.cores))
    best = max(useful, bounded(latest_cores))
    # Spark asks for executors by the number of tasks, which grows with the input.
    usual = bounded(round(latest_cores * max(_relative_size(model, input_size) / model.sizes[-1], 1)))
    # Without a limit on record, the latest run's cores were a fixed count or a ceiling, which may be more than it used.
    usual = min(usual, best if limit else useful)
    # A run that was held to a count says nothing against a higher ceiling, so it is assumed to reach that.
    may_reach_ceiling = sizing.has_ceiling and limit is not AllocationLimit.TASKS
    return ExecutorCounts(usual=usual, expected=best if may_reach_ceiling else usual, best=best)


def _median_seconds(model: RuntimeModel, input_size: float | None, cores: Vector) -> Vector:
    sizes, slots = np.full(len(cores), _relative_size(model, input_size)), _slots(model, cores)
    weights, _ = _krige(model, sizes, slots)
    return _total_seconds(_seconds_by_term(model, sizes, slots), _ratios(model, weights))


def _relative_size(model: RuntimeModel, input_size: float | None) -> float:
    if input_size is None or not is_comparable_size(model, input_size):
        return 1
    return min(max(input_size / model.usual_size, min(model.sizes) / 1000), 1e12)


def _slots(model: RuntimeModel, cores: Vector) -> Vector:
    return np.maximum(1.0, cores // model.task_cores)


def _krige(model: RuntimeModel, sizes: Vector, slots: Vector) -> tuple[Vector, Vector]:
    known = run_coordinates(np.array(model.sizes), np.array(model.slots), np.arange(model.runs, 0.0, -1))
    return krige(known, np.array(model.trust), run_coordinates(sizes, slots, np.zeros(len(sizes))), model.scatter)


def _ratios(model: RuntimeModel, weights: Vector) -> Vector:
    """Interpolates each step's real time over its fitted time. Weights can be negative, so the result is clipped."""
    observed = np.array([step.ratios for step in model.steps])
    return np.asarray(np.clip(observed @ weights.T, observed.min(axis=1)[:, None], observed.max(axis=1)[:, None]))


def _seconds_by_term(model: RuntimeModel, sizes: Vector, slots: Vector) -> Vector:
    """Returns seconds by step, configuration and `CostTerm`."""
    curves = [step.curve for step in model.steps]
    costs = np.array([curve.costs for curve in curves])
    return np.asarray(stacked_cost_terms([curve.shape for curve in curves], sizes, slots) * costs[:, None])


def _total_seconds(terms: Vector, ratios: Vector) -> Vector:
    return np.asarray((terms.sum(axis=2) * ratios).sum(axis=0) + _MIN_SECONDS)


def _sample_seconds(model: RuntimeModel, terms: Vector, ratios: Vector, weights: Vector) -> Vector:
    """Samples the runtime over the costs' posterior. `terms` covers the earlier runs, and last the new one."""
    fitted = terms.sum(axis=2, keepdims=True)
    changes = np.log(terms @ sample_cost_factors([step.curve for step in model.steps], _draws(len(terms))) / fitted)
    # Other costs would change the fitted time of the earlier runs too, and their ratios would cancel that part.
    return np.asarray((fitted[:, -1, 0] * ratios) @ np.exp(changes[:, -1] - weights @ changes[:, :-1]) + _MIN_SECONDS)


@cache
def _draws(steps: int) -> Vector:
    """Returns the normal draws in another order for each step, because the steps' errors are independent."""
    return np.array([np.roll(_NORMAL_DRAWS, index, axis=1) for index in range(steps)])


def _extrapolation_variance(model: RuntimeModel, size: float, slots: float, weights: Vector) -> float:
    """Returns the variance from scaling beyond the observed runs, where an error compounds with each doubling."""
    log_growth = math.log(size) - float(weights @ np.log(model.sizes))
    doublings = math.hypot(_doublings_beyond(model.sizes, size), _doublings_beyond(model.slots, slots))
    return (model.growth_doubt * log_growth) ** 2 + (PRIOR_NOISE_MODEL.drift * doublings) ** 2


def _doublings_beyond(observed: Sequence[float], value: float) -> float:
    return math.log2(max(1, value / max(observed), min(observed) / value))
