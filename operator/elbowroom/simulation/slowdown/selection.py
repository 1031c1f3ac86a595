"""Selects the slowdown model by cross-validation over runs, and estimates how uncertain it is."""

import importlib.util
import math
from collections.abc import Callable

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Vector
from elbowroom.errors import InputError
from elbowroom.simulation.input_model import InputModel
from elbowroom.simulation.slowdown.linear import PRIOR_STD, fit_linear, posterior_covariance
from elbowroom.simulation.slowdown.model import (
    FAIR_SHARE_MODEL,
    NO_SLOWDOWN,
    PRIOR_WEIGHTS,
    SlowdownModel,
    SlowdownModelKind,
)
from elbowroom.simulation.slowdown.sample import (
    RANDOM_TREATMENT,
    TaskSample,
    count_treatments,
    factorize,
    first_rows,
    means_by,
    sample_tasks,
    varies_within,
)

_FOLDS = 3
_MIN_RUNS = 3
_MIN_RANDOMIZED_RUNS = 3
# The standard deviation of a log slowdown, as a share of it.
_UNIDENTIFIED_STD, _CONFOUNDED_STD, _MIN_STD = 0.5, 0.3, 0.08
_DEFAULT_NOISE_STD, _MIN_NOISE_STD = 0.2, 0.03
_RANDOMIZE_ADVICE = "Set placement.randomPercent to about 5 in a Steer policy to gather that evidence"

_Fit = Callable[[TaskSample], SlowdownModel]


class ModelSelection(Struct, frozen=True, kw_only=True):
    model: SlowdownModelKind
    slowdown: SlowdownModel
    errors: dict[SlowdownModelKind, float]  # Each model's cross-validated error. Empty if there are too few runs.
    relative_std: float  # The standard deviation of a log slowdown, as a share of it.
    noise_std: float  # The standard deviation of a run's log task times on another node, beyond the model.
    is_identified: bool  # Whether the traces separate the effect of the conditions from everything else.
    treatments: dict[str, int]  # How many executors were placed in each way.
    warnings: list[str]


def select_model(inputs: InputModel, seed: int = 0, only: SlowdownModelKind | None = None) -> ModelSelection:
    """Fits the model with the lowest held-out error, or `only`. Raises InputError if that one cannot be fitted."""
    sample = sample_tasks(inputs, np.random.default_rng(seed))
    treatments = dict(sorted(count_treatments(inputs).items()))
    random_cells = len(np.unique(sample.cell[sample.is_random]))
    can_train = bool(varies_within(sample.group, sample.treatment).any()) or random_cells > 1
    fits = _candidates(seed, can_train=can_train)
    if only and only not in fits:
        need = "needs Elbowroom's `simulate` extra" if can_train else "needs a job that ran under two policies"
        raise InputError(f"the {only} model {need}")
    fits = {only: fits[only]} if only else fits
    can_validate = len(np.unique(sample.run)) >= _MIN_RUNS
    errors = {kind: _cross_validate(fit, sample) for kind, fit in fits.items()} if can_validate else {}
    best = min(fits, key=lambda kind: round(errors.get(kind, 0), 3))  # A tie goes to the simpler model.
    relative_std, obstacle = _uncertainty(sample, inputs.conditions, treatments, can_train=can_train)
    warnings = []
    if obstacle:
        advice = "More runs will help" if RANDOM_TREATMENT in treatments else _RANDOMIZE_ADVICE
        warnings.append(
            f"The intervals are wide, because the traces do not identify the slowdowns: {obstacle}. {advice}."
        )
    if can_train and not only and SlowdownModelKind.NEURAL not in fits:
        warnings.append("The neural model was not tried, because it needs Elbowroom's `simulate` extra.")
    return ModelSelection(
        model=best,
        slowdown=fits[best](sample),
        errors=errors,
        relative_std=relative_std,
        noise_std=_noise_std(errors[best], sample) if errors else _DEFAULT_NOISE_STD,
        is_identified=not obstacle,
        treatments=treatments,
        warnings=warnings,
    )


def _candidates(seed: int, *, can_train: bool) -> dict[SlowdownModelKind, _Fit]:
    fits: dict[SlowdownModelKind, _Fit] = {
        SlowdownModelKind.SHARING: lambda _: FAIR_SHARE_MODEL,
        SlowdownModelKind.REPLAY: lambda _: NO_SLOWDOWN,
    }
    if can_train:
        fits[SlowdownModelKind.LINEAR] = fit_linear
    if can_train and importlib.util.find_spec("autograd"):
        from elbowroom.simulation.slowdown.neural import fit_neural

        fits[SlowdownModelKind.NEURAL] = lambda sample: fit_neural(sample, np.random.default_rng(seed))
    return fits


def _cross_validate(fit: _Fit, sample: TaskSample) -> float:
    """The mean absolute error of log task times on held-out runs, weighted by task time.

    Each cell of a held-out run is predicted from the mean service time of the same stage in all other cells.
    """
    cell = factorize(sample.cell)
    firsts, tasks = first_rows(cell), np.bincount(cell)
    group, fold = factorize(sample.group[firsts]), factorize(sample.run) % _FOLDS
    errors = np.zeros(len(firsts))
    for held_out in range(_FOLDS):
        model = fit(sample.where(fold != held_out))
        service = means_by(cell, sample.log_seconds - model.log_slowdown(sample.conditions))
        totals = service * tasks
        others = (np.bincount(group, totals)[group] - totals) / (np.bincount(group, tasks)[group] - tasks)
        errors = np.where(fold[firsts] == held_out, np.abs(service - others), errors)
    return float(np.average(errors, weights=np.bincount(cell, np.exp(sample.log_seconds))))


def _noise_std(error: float, sample: TaskSample) -> float:
    """The part of the held-out error that the spread of a cell's own tasks does not explain."""
    cell = factorize(sample.cell)
    tasks, residuals = np.bincount(cell), sample.log_seconds - means_by(cell, sample.log_seconds)[cell]
    sampling_variance = (residuals**2).sum() / max(len(cell) - len(tasks), 1) * np.mean(1 / tasks[cell])
    return math.sqrt(max(math.pi / 2 * error**2 - sampling_variance, _MIN_NOISE_STD**2))


def _uncertainty(
    sample: TaskSample, conditions: Vector, treatments: dict[str, int], *, can_train: bool
) -> tuple[float, str]:
    """The relative standard deviation of a log slowdown, and why the traces do not identify it, if they do not."""
    if not can_train and len(treatments) == 1:
        return _UNIDENTIFIED_STD, f"every run had the same policy ({next(iter(treatments))})"
    if not can_train:
        return _UNIDENTIFIED_STD, "no job ran enough tasks under two policies"
    severity = conditions @ PRIOR_STD
    typical = severity @ conditions / max(severity.sum(), 1e-9)  # The mean conditions, weighted by their severity.
    prior_std = np.linalg.norm(typical * PRIOR_STD)
    posterior_std = np.sqrt(typical @ posterior_covariance(sample) @ typical)
    if not prior_std or posterior_std > prior_std / 2:
        return _UNIDENTIFIED_STD, "the policies' runs met similar node load"
    effect = max(typical @ fit_linear(sample).weights, typical @ PRIOR_WEIGHTS, 0.01)
    relative_std = float(np.clip(posterior_std / effect, _MIN_STD, _UNIDENTIFIED_STD))
    if len(np.unique(sample.run[sample.is_random])) < _MIN_RANDOMIZED_RUNS:
        return max(relative_std, _CONFOUNDED_STD), (
            f"fewer than {_MIN_RANDOMIZED_RUNS} runs had executors placed at random, so the effect of placement "
            "cannot be separated from other changes"
        )
    return relative_std, ""
