"""A job's fitted runtime, and the questions that it answers. This side is cheap enough to run inside admission."""

import math
from datetime import UTC, datetime
from functools import cache

import numpy as np

from elbowroom.api.runtime_model import (
    CostTerm,
    RuntimeEstimate,
    RuntimeModel,
    SizeUnit,
)
from elbowroom.prediction.kriging import PRIOR_NOISE_MODEL, RunCoordinates, krige
from elbowroom.prediction.numbers import Vector
from elbowroom.prediction.scaling_curve import sample_cost_factors, stacked_cost_terms

MAX_CORES = 4096  # `fewest_cores` looks no further.
_MAX_USEFUL_CORES, _USEFUL_CORES_SAMPLES = 2**16, 48
_NOTICEABLY_SLOWER = 1.01
_SHORTEST = 0.001
_T_95TH = 2.132  # Of Student's t with four degrees of freedom, which the fit takes errors to follow.
_WIDEST = math.log(100)  # An interval ends within this of its estimate, in logarithms.
_DRAWS = np.random.default_rng(0).standard_normal((len(CostTerm), 128))  # Fixed, so that answers repeat.
_DRAWS = np.hstack([_DRAWS, -_DRAWS])
_SHARES = np.linspace(0, 1, _DRAWS.shape[1])


def estimate(model: RuntimeModel, input_size: float | None, cores: int) -> RuntimeEstimate:
    """Without an input size, or with one that `knows_unit` denies, the trend of recent runs stands in for it."""
    size = _relative_size(model, input_size)
    doubt = 0 if is_comparable_size(model, input_size) else model.size_doubt
    wanted = _places(model, size * np.exp([0, -doubt, doubt]), np.full(3, cores))
    known = _known(model)
    weights, variances = krige(known, np.array(model.trust), wanted, model.scatter)
    parts = _parts(model, np.append(known.sizes, wanted.sizes), np.append(known.slots, wanted.slots))
    ratios = _ratios(model, weights)
    seconds, smaller, larger = _seconds(parts[:, model.runs :], ratios)
    variance = variances[0] + (math.log(larger / smaller) / 2) ** 2
    possible = np.sort(_possible_seconds(model, parts[:, : model.runs + 1], ratios[:, 0], weights[0]))
    on_data = ratios[:, 0] @ parts[:, model.runs, CostTerm.DATA :].sum(axis=1)
    variance += (on_data / seconds) ** 2 * _scaling_variance(model, known, wanted[:1], weights[0])
    down, up = np.hypot(np.log(np.interp([0.05, 0.95], _SHARES, possible) / seconds), _T_95TH * math.sqrt(variance))
    low = seconds / math.exp(min(down, _WIDEST))
    high = seconds * max(math.exp(min(up, _WIDEST)), model.slow_tail)
    return RuntimeEstimate(seconds=round(seconds, 3), low=round(low, 3), high=round(high, 3))


def fewest_cores(model: RuntimeModel, input_size: float | None, deadline_seconds: float, step: int = 1) -> int | None:
    """The smallest multiple of `step` whose estimate meets the deadline, if any up to `MOST_CORES` does."""
    step = max(step, 1)
    counts = np.arange(step, max(step, MAX_CORES) + 1, step, dtype=float)
    # More cores can be slower, so every count is tried; the small ones first, as the answer is usually among them.
    for cores in filter(len, np.split(counts[counts >= model.task_cores], [64, 512])):
        enough = cores[_median_seconds(model, input_size, cores).round(3) <= deadline_seconds]
        if len(enough):
            return int(enough[0])
    return None


def useful_cores(model: RuntimeModel, input_size: float | None, max_cores: float, step: int) -> int:
    """The multiple of `step`, up to `max_cores`, beyond which more cores no longer make a run noticeably faster."""
    max_steps = max(min(max_cores, _MAX_USEFUL_CORES) // step, 1)
    cores = step * np.unique(np.geomspace(1, max_steps, _USEFUL_CORES_SAMPLES).round())
    seconds = _median_seconds(model, input_size, cores)
    return int(cores[np.argmax(seconds <= _NOTICEABLY_SLOWER * seconds.min())])


def input_growth(model: RuntimeModel, input_size: float | None) -> float:
    """A run's input, as a multiple of the latest run's."""
    return _relative_size(model, input_size) / model.sizes[-1]


def is_comparable_size(model: RuntimeModel, input_size: float | None) -> bool:
    """Whether a stated size can be compared with the earlier runs. A job's first stated size may not be."""
    if input_size is None:
        return False
    if model.size_unit is SizeUnit.BYTES:
        # A small number, where the job always read a thousand times as many bytes, counts something else.
        return not 0 < input_size < min(2**20, min(model.sizes) * model.usual_size / 1000)
    return model.size_unit is SizeUnit.DECLARED


def _median_seconds(model: RuntimeModel, input_size: float | None, cores: Vector) -> Vector:
    wanted = _places(model, np.full(len(cores), _relative_size(model, input_size)), cores)
    weights, _ = krige(_known(model), np.array(model.trust), wanted, model.scatter)
    return _seconds(_parts(model, wanted.sizes, wanted.slots), _ratios(model, weights))


def _relative_size(model: RuntimeModel, input_size: float | None) -> float:
    if input_size is None or not is_comparable_size(model, input_size):
        return 1
    return min(max(input_size / model.usual_size, min(model.sizes) / 1000), 1e12)


def _places(model: RuntimeModel, sizes: Vector, cores: Vector) -> RunCoordinates:
    return RunCoordinates(sizes, np.maximum(1.0, cores // model.task_cores), np.zeros(len(sizes)))


def _known(model: RuntimeModel) -> RunCoordinates:
    return RunCoordinates(np.array(model.sizes), np.array(model.slots, dtype=float), np.arange(model.runs, 0.0, -1))


def _ratios(model: RuntimeModel, weights: Vector) -> Vector:
    """A row for each step. Weights can be negative, so the blend is held within what was seen."""
    seen = np.array([step.ratios for step in model.steps])
    return np.asarray(np.minimum(np.maximum(seen @ weights.T, seen.min(axis=1)[:, None]), seen.max(axis=1)[:, None]))


def _parts(model: RuntimeModel, sizes: Vector, slots: Vector) -> Vector:
    """Seconds, by step, configuration and `Cost`."""
    curves = [step.curve for step in model.steps]
    costs = np.array([curve.costs for curve in curves])
    return np.asarray(stacked_cost_terms([curve.shape for curve in curves], sizes, slots) * costs[:, None])


def _seconds(parts: Vector, ratios: Vector) -> Vector:
    return np.asarray((parts.sum(axis=2) * ratios).sum(axis=0) + _SHORTEST)


def _possible_seconds(model: RuntimeModel, parts: Vector, ratios: Vector, weights: Vector) -> Vector:
    """Runtimes under other costs that the runs allow. `parts` are of the runs, and last of the one that is wanted."""
    fitted = parts.sum(axis=2, keepdims=True)
    changes = np.log(parts @ sample_cost_factors([step.curve for step in model.steps], _draws(len(parts))) / fitted)
    # What other costs change in the earlier runs too is taken back by their ratios.
    return np.asarray((fitted[:, -1, 0] * ratios) @ np.exp(changes[:, -1] - weights @ changes[:, :-1]) + _SHORTEST)


@cache
def _draws(steps: int) -> Vector:
    """Each step takes them in another order, as their errors are independent."""
    return np.array([np.roll(_DRAWS, index, axis=1) for index in range(steps)])


def _scaling_variance(model: RuntimeModel, known: RunCoordinates, wanted: RunCoordinates, weights: Vector) -> float:
    """No run shows how the work scales beyond the runs, and an error in that compounds with each doubling."""
    stretch = math.log(wanted.sizes[0]) - float(weights @ np.log(known.sizes))
    beyond = _doublings_beyond(known.sizes, wanted.sizes[0]), _doublings_beyond(known.slots, wanted.slots[0])
    return (model.growth_doubt * stretch) ** 2 + (PRIOR_NOISE_MODEL.drift * math.hypot(*beyond)) ** 2


def _doublings_beyond(seen: Vector, value: float) -> float:
    return math.log2(max(1, value / seen.max(), seen.min() / value))


# MERGED: What an estimate takes for granted, in words.


def caveats(model: RuntimeModel, input_size: float | None, cores: int) -> list[str]:
    found = []
    if input_size is None:
        found.append("No input size was given, so the trend of recent runs stands in for it.")
    elif not is_comparable_size(model, input_size):
        reason = "it is too small to be bytes" if model.size_unit is SizeUnit.BYTES else "they read no input bytes"
        found.append(f"The input size is not used: earlier runs stated none to compare it with, and {reason}.")
    elif model.growth_doubt and input_size != model.usual_size:
        found.append("All runs had much the same input size, so work is assumed to grow in proportion to it.")
    follows_cores = any(step.curve.shape.tasks.per_slot and not step.curve.shape.tasks.most for step in model.steps)
    if follows_cores and cores // model.task_cores not in model.slots:
        found.append("Partitions are assumed to follow the cores: if you set spark.default.parallelism, scale it too.")
    if model.shifted_at is not None:
        when = datetime.fromtimestamp(model.shifted_at, UTC)
        found.append(f"The runtime shifted on {when:%Y-%m-%d at %H:%M} UTC; earlier runs are not used.")
    return found
