"""Chooses the model that does best on runs that it was not fitted to, and says how far to trust it."""

import importlib.util
import math
from collections.abc import Callable

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Vector
from elbowroom.errors import InputError
from elbowroom.simulation.input_model import InputModel
from elbowroom.simulation.options import SlowdownModelKind
from elbowroom.simulation.slowdown.linear import PRIOR_STD, fit_linear, posterior
from elbowroom.simulation.slowdown.model import FAIR_SHARE_MODEL, NO_SLOWDOWN, PRIOR_WEIGHTS, SlowdownModel
from elbowroom.simulation.slowdown.sample import (
    RANDOM_TREATMENT,
    TaskSample,
    count_treatments,
    factorize,
    means_by,
    sample_tasks,
    varies_within,
)

_FOLDS = 3
_LEAST_RUNS = 3
# Standard deviations of a slowdown's logarithm, as a share of it.
_UNKNOWN_DOUBT, _CONFOUNDED_DOUBT, _LEAST_DOUBT = 0.5, 0.3, 0.08
_UNKNOWN_NOISE, _LEAST_NOISE = 0.2, 0.03
_LEAST_DRAWN = 3
_TURN_IT_ON = "Set placement.randomPercent to about 5 in a Steer policy to gather that evidence"


class ModelSelection(Struct, frozen=True, kw_only=True):
    model: SlowdownModelKind
    slowdown: SlowdownModel
    errors: dict[
        SlowdownModelKind, float
    ]  # Of a stage's task times on a held-out executor. Empty with too few to compare.
    relative_std: float
    noise_std: float  # How much a run's tasks differ on another node, beyond what the model knows.
    is_identified: bool
    treatments: dict[str, int]  # How many executors each placed.
    warnings: list[str]


def select_model(world: InputModel, seed: int = 0, only: SlowdownModelKind | None = None) -> ModelSelection:
    sample, policies = sample_tasks(world, np.random.default_rng(seed)), dict(sorted(count_treatments(world).items()))
    can_train = (
        bool(varies_within(sample.group, sample.policy).any()) or len(np.unique(sample.cell[sample.is_drawn])) > 1
    )
    fits = _fits(seed, can_train=can_train)
    if only and only not in fits:
        why = "needs Elbowroom's `simulate` extra" if can_train else "needs a job that ran under two policies"
        raise InputError(f"the {only} model {why}")
    fits = {only: fits[only]} if only else fits
    has_enough = len(np.unique(sample.run)) >= _LEAST_RUNS
    errors = {model: _held_out_error(fit, sample) for model, fit in fits.items()} if has_enough else {}
    best = min(fits, key=lambda model: round(errors.get(model, 0), 3))  # A tie goes to the simpler.
    doubt, why = _doubt(sample, world, policies, can_train=can_train)
    advice = "More runs will help" if RANDOM_TREATMENT in policies else _TURN_IT_ON
    warnings = [
        f"The traces do not identify the slowdowns, so each change has a wide interval: {why}. {advice}."
    ] * bool(why)
    if can_train and not only and SlowdownModelKind.NEURAL not in fits:
        warnings.append("The neural model was not tried: it needs Elbowroom's `simulate` extra.")
    return ModelSelection(
        model=best,
        slowdown=fits[best](sample),
        errors=errors,
        relative_std=doubt,
        noise_std=_noise(errors[best], sample) if errors else _UNKNOWN_NOISE,
        is_identified=not why,
        treatments=policies,
        warnings=warnings,
    )


def _fits(seed: int, *, can_train: bool) -> dict[SlowdownModelKind, Callable[[TaskSample], SlowdownModel]]:
    fits: dict[SlowdownModelKind, Callable[[TaskSample], SlowdownModel]] = {
        SlowdownModelKind.SHARING: lambda _: FAIR_SHARE_MODEL,
        SlowdownModelKind.REPLAY: lambda _: NO_SLOWDOWN,
    }
    if can_train:
        fits[SlowdownModelKind.LINEAR] = fit_linear
    if can_train and importlib.util.find_spec("autograd"):
        from elbowroom.simulation.slowdown.neural import fit_neural

        fits[SlowdownModelKind.NEURAL] = lambda sample: fit_neural(sample, np.random.default_rng(seed))
    return fits


def _held_out_error(fit: Callable[[TaskSample], SlowdownModel], sample: TaskSample) -> float:
    """Predicts a stage's tasks on each executor of a held-out run, from that stage's work on all other executors."""
    cell = factorize(sample.cell)
    firsts = np.unique(cell, return_index=True)[1]
    group, fold, tasks = factorize(sample.group[firsts]), factorize(sample.run) % _FOLDS, np.bincount(cell)
    misses = np.zeros(len(firsts))
    for held_out in range(_FOLDS):
        work = means_by(cell, sample.time - fit(sample.where(fold != held_out)).logarithms(sample.conditions))
        others = (np.bincount(group, work * tasks)[group] - work * tasks) / (np.bincount(group, tasks)[group] - tasks)
        misses = np.where(fold[firsts] == held_out, np.abs(work - others), misses)
    return float(np.average(misses, weights=np.bincount(cell, np.exp(sample.time))))


def _noise(error: float, sample: TaskSample) -> float:
    """The part of a held-out error that is not just the spread of a stage's own tasks."""
    cell = factorize(sample.cell)
    tasks, spread = np.bincount(cell), sample.time - means_by(cell, sample.time)[cell]
    variance = (spread**2).sum() / max(len(cell) - len(tasks), 1) * np.mean(1 / tasks[cell])
    return math.sqrt(max(math.pi / 2 * error**2 - variance, _LEAST_NOISE**2))


def _doubt(sample: TaskSample, world: InputModel, policies: dict[str, int], *, can_train: bool) -> tuple[float, str]:
    """And why the slowdowns are not identified, if so."""
    if not can_train and len(policies) == 1:
        return _UNKNOWN_DOUBT, f"every run was {next(iter(policies))}, which is one policy only"
    if not can_train:
        return _UNKNOWN_DOUBT, "no job ran enough tasks under two policies"
    weights, covariance = posterior(sample)
    harsh = _harsh(world.conditions)
    before, after = np.linalg.norm(harsh * PRIOR_STD), np.sqrt(harsh @ covariance @ harsh)
    if not before or after > before / 2:
        return _UNKNOWN_DOUBT, "the policies met much the same conditions"
    doubt = float(np.clip(after / max(harsh @ weights, harsh @ PRIOR_WEIGHTS, 0.01), _LEAST_DOUBT, _UNKNOWN_DOUBT))
    if len(np.unique(sample.run[sample.is_drawn])) < _LEAST_DRAWN:
        why = f"under {_LEAST_DRAWN} runs had executors placed at random, so all else that changed with a policy counts"
        return max(doubt, _CONFOUNDED_DOUBT), why
    return doubt, ""


def _harsh(conditions: Vector) -> Vector:
    """Typical conditions among those that matter."""
    severity = conditions @ PRIOR_STD
    typical: Vector = severity @ conditions / max(severity.sum(), 1e-9)
    return typical
