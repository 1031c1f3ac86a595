"""Fits a job's runtime model to its runs: a scaling curve for each step, and then a noise model for the residuals."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elbowroom.analysis.arrays import Vector
from elbowroom.api.profile import RunOutcome, RunRecord, StepRecord, StepSource
from elbowroom.api.runtime_model import CostTerm, RuntimeModel, SizeUnit, StepModel
from elbowroom.prediction.curve_fit import CacheCapacity, CurveFit, StepObservations, fit_driver, fit_step
from elbowroom.prediction.input_size import common_sizes, forecast_size
from elbowroom.prediction.kriging import PRIOR_NOISE_MODEL, run_coordinates
from elbowroom.prediction.numbers import DISTINCT_SIZE_RATIO, rounded
from elbowroom.prediction.residuals import fit_noise_model, latest_shift, leave_one_out
from elbowroom.prediction.scaling_curve import seconds_by_term
from elbowroom.prediction.summary import merge_steps

_LOSS_STD = 0.4  # The error of an estimated loss, as a share of that loss.
_UNSEEN_GROWTH_STD = 0.25  # One input size cannot tell work that grows with the input from work that is constant.


def fit_model(runs: Sequence[RunRecord]) -> RuntimeModel | None:
    """Fits a model to runs that are in time order. Returns None if none can be learned from."""
    # Any contended run read all its input, so it still shows the trend in input size.
    complete = [run for run in runs if run.outcome in (RunOutcome.CLEAN, RunOutcome.CONTENDED)]
    if not (learned := [run for run in complete if run.is_learned]):
        return None
    unit, sizes = common_sizes(complete)
    if unit is SizeUnit.TASK_SECONDS:  # Those of a contended run measure its input only if its loss is known.
        complete, (unit, sizes) = learned, common_sizes(learned)
    usual_size, size_std = forecast_size(sizes.tolist())
    sizes = sizes[[run.is_learned for run in complete]] / usual_size
    slots = np.array([max(1, run.cores // run.task_cores) for run in learned], dtype=float)
    coordinates = run_coordinates(sizes, slots, np.arange(len(learned), 0.0, -1))
    steps = _fit_steps(learned, sizes, slots)
    if shift := latest_shift(coordinates, slots, _residuals(steps), _weights(learned)):
        learned, sizes, slots, coordinates = learned[shift:], sizes[shift:], slots[shift:], coordinates[shift:]
        steps = _fit_steps(learned, sizes, slots)
    noise_model = fit_noise_model(coordinates, _residuals(steps), _sensitivities(steps), _weights(learned))
    weights, errors = leave_one_out(coordinates, _residuals(steps), noise_model, _weights(learned))
    return RuntimeModel(
        runs=len(learned),
        size_unit=unit,
        usual_size=float(f"{usual_size:.12g}"),
        size_doubt=rounded(size_std),
        growth_doubt=0 if sizes.max() > sizes.min() * DISTINCT_SIZE_RATIO else _UNSEEN_GROWTH_STD,
        task_cores=learned[-1].task_cores,
        allocation_limit=learned[-1].allocation_limit,
        shifted_at=learned[0].started if shift else None,
        sizes=list(map(rounded, sizes)),
        slots=list(map(int, slots)),
        trust=list(map(rounded, weights)),
        scatter=noise_model,
        slow_tail=rounded(np.exp(max(0, np.quantile(errors, 0.9, method="lower")))),
        steps=[
            StepModel(curve=step.fit.curve, ratios=list(map(rounded, step.seconds / step.terms.sum(axis=1))))
            for step in steps
        ],
    )


@dataclass(frozen=True)
class _FittedStep:
    fit: CurveFit
    seconds: Vector  # The real time in each run, or 0 in a run that lacked the step.
    terms: Vector  # The fitted time of one repeat, by run and `CostTerm`.
    repeats: float  # The median number of repeats in a run.


def _fit_steps(runs: Sequence[RunRecord], sizes: Vector, slots: Vector) -> list[_FittedStep]:
    driver_seconds = np.array(
        [max(0, run.uncontended_seconds - sum(step.seconds for step in run.steps)) for run in runs]
    )
    driver = fit_driver(driver_seconds, sizes, slots)
    steps = [_FittedStep(driver, driver_seconds, seconds_by_term(driver.curve, sizes, slots), 1)]
    refill_cost, weights = 0.0, _weights(runs)
    # Steps that read the cache are fitted last, because a cache miss costs what reading the input did.
    for (_, source), records in sorted(_match_steps(runs).items(), key=lambda item: item[0][1] is StepSource.CACHE):
        present = list(records)
        observations = StepObservations(list(records.values()), sizes[present], slots[present], weights[present])
        cache = CacheCapacity(runs[-1].cache_bytes_per_core * runs[-1].task_cores, refill_cost)
        fit = fit_step(observations, runs[-1].shuffle_partitions, cache)
        if source is StepSource.INPUT:
            refill_cost = max(refill_cost, fit.curve.costs[CostTerm.DATA])
        seconds = np.zeros(len(runs))
        seconds[present] = [record.seconds for record in observations.records]
        repeats = float(np.median([records[run].repeats if run in records else 0 for run in range(len(runs))]))
        steps.append(_FittedStep(fit, seconds, seconds_by_term(fit.curve, sizes, slots), repeats))
    return steps


def _weights(runs: Sequence[RunRecord]) -> Vector:
    """Returns each run's inverse variance, relative to a clean run's. A contended run's loss is only an estimate."""
    errors = np.array([_LOSS_STD * (run.lost_seconds or 0) / run.uncontended_seconds for run in runs])
    return np.asarray(1 / (1 + (errors / PRIOR_NOISE_MODEL.noise) ** 2))


def _match_steps(runs: Sequence[RunRecord]) -> dict[tuple[str, StepSource], dict[int, StepRecord]]:
    """Returns each step's records by run. Steps that some run lacks, as when the plan changes, are pooled by source."""
    common_keys = set.intersection(*({step.key for step in run.steps} for run in runs))
    matched: dict[tuple[str, StepSource], dict[int, StepRecord]] = defaultdict(dict)
    for index, run in enumerate(runs):
        for step in merge_steps(run.steps, keep=common_keys.__contains__):
            matched[step.key, step.source][index] = step
    return matched


def _fitted_seconds(steps: Sequence[_FittedStep]) -> Vector:
    return np.asarray(np.sum([step.terms.sum(axis=1) * step.repeats for step in steps], axis=0))


def _residuals(steps: Sequence[_FittedStep]) -> Vector:
    return np.asarray(np.log(np.sum([step.seconds for step in steps], axis=0) / _fitted_seconds(steps)))


def _sensitivities(steps: Sequence[_FittedStep]) -> Vector:
    """Returns how far one prior standard deviation of each cost moves each run's residual."""
    seconds = np.hstack([step.terms * step.repeats * step.fit.prior_stds for step in steps])
    return np.asarray(seconds / _fitted_seconds(steps)[:, None])
