"""From a job's runs to its model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elbowroom.api.profile import RunOutcome, RunRecord, StepRecord, StepSource
from elbowroom.api.runtime_model import CostTerm, RuntimeModel, SizeUnit, StepModel
from elbowroom.prediction.curve_fit import CacheCapacity, CurveFit, StepObservations, fit_driver, fit_step
from elbowroom.prediction.input_size import common_sizes, forecast_size
from elbowroom.prediction.kriging import RunCoordinates, fit_noise_model, leave_one_out
from elbowroom.prediction.numbers import DISTINCT_SIZE_RATIO, Vector, rounded
from elbowroom.prediction.residuals import latest_shift
from elbowroom.prediction.scaling_curve import seconds_by_term
from elbowroom.prediction.summary import merge_steps

_UNSEEN_GROWTH_DOUBT = (
    0.25  # From one size alone, work that doubles with the input cannot be told from work that stays.
)


@dataclass(frozen=True)
class _Step:
    fitted: CurveFit
    seconds: Vector  # In each run; 0 in one that lacked it.
    parts: Vector  # The curve's terms for one repeat in each run.
    repeats: float  # Their usual number.

    @property
    def once(self) -> Vector:
        seconds: Vector = self.parts.sum(axis=1)
        return seconds


def fit_model(runs: Sequence[RunRecord]) -> RuntimeModel | None:
    """`runs` are in time order. None if no run was clean."""
    # A contended run read all its input, so it still shows the trend.
    whole = [run for run in runs if run.outcome in (RunOutcome.CLEAN, RunOutcome.CONTENDED)]
    clean = [run for run in whole if run.outcome is RunOutcome.CLEAN]
    if not clean:
        return None
    unit, sizes = common_sizes(whole)
    if unit is SizeUnit.TASK_SECONDS:  # These are no measure of a contended run's input.
        whole, (unit, sizes) = clean, common_sizes(clean)
    usual_size, size_doubt = forecast_size(sizes.tolist())
    places = RunCoordinates(
        np.array(
            [size / usual_size for run, size in zip(whole, sizes, strict=True) if run.outcome is RunOutcome.CLEAN]
        ),
        np.array([max(1, run.cores // run.task_cores) for run in clean], dtype=float),
        np.arange(len(clean), 0.0, -1),
    )
    steps = _fit_steps(clean, places)
    if shift := latest_shift(places, _errors(steps)):
        clean, places = clean[shift:], places[shift:]
        steps = _fit_steps(clean, places)
    scatter = fit_noise_model(places, _errors(steps), _freedom(steps))
    trust, surprises = leave_one_out(places, _errors(steps), scatter)
    return RuntimeModel(
        runs=len(clean),
        size_unit=unit,
        usual_size=float(f"{usual_size:.12g}"),
        size_doubt=rounded(size_doubt),
        growth_doubt=0 if places.sizes.max() > places.sizes.min() * DISTINCT_SIZE_RATIO else _UNSEEN_GROWTH_DOUBT,
        task_cores=clean[-1].task_cores,
        allocation_limit=clean[-1].allocation_limit,
        shifted_at=clean[0].started if shift else None,
        sizes=list(map(rounded, places.sizes)),
        slots=list(map(int, places.slots)),
        trust=list(map(rounded, trust)),
        scatter=scatter,
        slow_tail=rounded(np.exp(max(0, np.quantile(surprises, 0.9, method="lower")))),
        steps=[
            StepModel(curve=step.fitted.curve, ratios=list(map(rounded, step.seconds / step.once))) for step in steps
        ],
    )


def _fit_steps(runs: Sequence[RunRecord], places: RunCoordinates) -> list[_Step]:
    outside = np.array([max(0, run.seconds - sum(step.seconds for step in run.steps)) for run in runs])
    driver = fit_driver(outside, places.sizes, places.slots)
    steps = [_Step(driver, outside, seconds_by_term(driver.curve, places.sizes, places.slots), 1)]
    refill_cost = 0.0
    # Steps that read the cache come last: a miss costs what reading the input did.
    for (_, source), records in sorted(_matched(runs).items(), key=lambda item: item[0][1] is StepSource.CACHE):
        present = list(records)
        seen = StepObservations(list(records.values()), places.sizes[present], places.slots[present])
        room = CacheCapacity(runs[-1].cache_bytes_per_core * runs[-1].task_cores, refill_cost)
        fitted = fit_step(seen, runs[-1].shuffle_partitions, room)
        if source is StepSource.INPUT:
            refill_cost = max(refill_cost, fitted.curve.costs[CostTerm.DATA])
        seconds = np.zeros(len(runs))
        seconds[present] = [record.seconds for record in seen.records]
        repeats = float(np.median([records[run].repeats if run in records else 0 for run in range(len(runs))]))
        steps.append(_Step(fitted, seconds, seconds_by_term(fitted.curve, places.sizes, places.slots), repeats))
    return steps


def _matched(runs: Sequence[RunRecord]) -> dict[tuple[str, StepSource], dict[int, StepRecord]]:
    """Each step's record by run. Steps that some run lacks, as when a plan changes with size, are pooled by source."""
    everywhere = set.intersection(*({step.key for step in run.steps} for run in runs))
    matched: dict[tuple[str, StepSource], dict[int, StepRecord]] = defaultdict(dict)
    for index, run in enumerate(runs):
        for step in merge_steps(run.steps, keep=everywhere.__contains__):
            matched[step.key, step.source][index] = step
    return matched


def _errors(steps: Sequence[_Step]) -> Vector:
    real = np.sum([step.seconds for step in steps], axis=0)
    errors: Vector = np.log(real / np.sum([step.once * step.repeats for step in steps], axis=0))
    return errors


def _freedom(steps: Sequence[_Step]) -> Vector:
    """The covariance of the log errors that the curves were free to absorb, and that so say nothing of the scatter."""
    total = np.sum([step.once * step.repeats for step in steps], axis=0)
    reach = np.hstack([step.parts * step.repeats * step.fitted.doubts for step in steps]) / total[:, None]
    freedom: Vector = reach @ reach.T
    return freedom
