"""Scores settings by the goal: the best that has run, and the one to try next."""

import itertools
import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from elbowroom.analysis.arrays import Mask
from elbowroom.api.conf.parameters import Configuration, Parameter, total_cores
from elbowroom.api.cost_model import CostModel, TaskCountSource
from elbowroom.api.tuning import LimitationReason, MemoryShortage, Trial, TrialResult, TuningGoal, TuningState
from elbowroom.prediction.numbers import Mask, Vector
from elbowroom.tuning.job.gaussian_process import RuntimeSurrogate
from elbowroom.tuning.job.memory import min_heap, min_overhead, round_up_memory
from elbowroom.tuning.job.safety import MAX_STEP, is_safe
from elbowroom.tuning.job.search_space import (
    Grid,
    allowed_range,
    configuration_at,
    cost_rate,
    grid_of,
    satisfies_bounds,
    select_rows,
)

# MERGED: The settings that are worth weighing: near the best so far, within the bounds, and with enough memory.

EXECUTOR_COUNTS = sorted({round(2 ** (step / 3)) for step in range(60)})
CORE_COUNTS = (1, 2, 3, 4, 5, 6, 8)

_WORTH_TRIMMING = 0.85


def candidates(tuning: TuningState, sketch: CostModel, best: Configuration) -> Grid:
    most = total_cores(best) * (1 if any(one.reason is LimitationReason.QUOTA for one in tuning.limits) else MAX_STEP)
    counts = [_within(tuning, best, knob, values) for knob, values in _ladders(best).items()]
    shapes = [pair for pair in itertools.product(*counts) if total_cores(best) / MAX_STEP <= math.prod(pair) <= most]
    others = [_within(tuning, best, knob, values) for knob, values in _other_choices(tuning, sketch, best).items()]
    rows = np.array([(*shape, *rest) for shape in shapes for rest in itertools.product(*others)], float)
    knobs = Parameter.EXECUTORS, Parameter.CORES, Parameter.PARTITIONS, Parameter.SPLIT, Parameter.BROADCAST
    grid = {knob: np.full(len(rows), float(value)) for knob, value in best.items()} | dict(
        zip(knobs, rows.T, strict=True)
    )
    heaps = [with_min_memory(tuning, best, grid)[Parameter.MEMORY]]
    heaps.append(np.maximum(heaps[0], best[Parameter.MEMORY]))
    if any(stage.spill or stage.gc > 0.1 for stage in sketch.stages):
        heaps.append(2 * heaps[-1])
    grid = {knob: np.tile(values, len(heaps)) for knob, values in grid.items()} | {
        Parameter.MEMORY: np.concatenate(heaps)
    }
    grid = _with_overhead(tuning, best, grid)
    pod = grid[Parameter.MEMORY] + grid[Parameter.OVERHEAD]
    saves_nothing = (grid[Parameter.MEMORY] < best[Parameter.MEMORY]) & (
        pod >= best[Parameter.MEMORY] + best[Parameter.OVERHEAD]
    )
    grid = select_rows(grid, is_within_bounds(tuning, grid) & ~saves_nothing)
    return select_rows(grid, is_safe(tuning, grid))


def is_within_bounds(tuning: TuningState, grid: Grid) -> Mask:
    """For each setting, whether the policy allows it and it leaves alone what cannot be tuned."""
    is_as_pinned: Mask = np.all([grid[knob] == tuning.written[knob] for knob in tuning.pinned] or [True], axis=0)
    return is_as_pinned & satisfies_bounds(tuning.aim, grid, tuning.written, tuning.own)


def with_min_memory(tuning: TuningState, best: Configuration, grid: Grid) -> Grid:
    heap = _tidy(tuning, best, Parameter.MEMORY, min_heap(tuning, grid))
    return _with_overhead(tuning, best, grid | {Parameter.MEMORY: heap})


def _ladders(best: Configuration) -> dict[Parameter, list[int]]:
    near = [
        count for count in EXECUTOR_COUNTS if best[Parameter.EXECUTORS] / 8 <= count <= 8 * best[Parameter.EXECUTORS]
    ]
    return {Parameter.EXECUTORS: near, Parameter.CORES: list(CORE_COUNTS)}


def _other_choices(tuning: TuningState, sketch: CostModel, best: Configuration) -> dict[Parameter, list[int]]:
    """None for a knob that this job gives no work to."""
    feeds, shortages = {one.feed for one in sketch.stages}, {one.shortage for one in tuning.trials}
    shuffles = feeds & {TaskCountSource.SHUFFLE, TaskCountSource.COALESCED}
    fewest = best[Parameter.PARTITIONS] if MemoryShortage.PARTITIONS in shortages else 1
    partitions = [
        4 * total_cores(best),
        math.ceil(best[Parameter.PARTITIONS] / MAX_STEP),
        MAX_STEP * best[Parameter.PARTITIONS],
    ]
    thresholds = [2 ** math.ceil(math.log2(1.5 * join.size + 1)) if join.change < 0 else 0 for join in sketch.joins]
    thresholds += [int(join.size / 2) for join in sketch.joins if join.change < 0]
    return {
        Parameter.PARTITIONS: [max(count, fewest) for count in partitions if shuffles],
        Parameter.SPLIT: [
            round(best[Parameter.SPLIT] * 2.0**step) for step in (-5, -3, -1, 1, 2) if TaskCountSource.FILES in feeds
        ],
        Parameter.BROADCAST: [] if MemoryShortage.BROADCAST in shortages else thresholds,
    }


def _within(tuning: TuningState, best: Configuration, knob: Parameter, values: list[int]) -> list[int]:
    least, most = allowed_range(tuning.aim, knob, tuning.own)
    return sorted({best[knob], *(min(max(one, least), most) for one in values if knob not in tuning.pinned)})


def _with_overhead(tuning: TuningState, best: Configuration, grid: Grid) -> Grid:
    return grid | {Parameter.OVERHEAD: _tidy(tuning, best, Parameter.OVERHEAD, min_overhead(tuning, grid))}


def _tidy(tuning: TuningState, best: Configuration, knob: Parameter, least: Vector) -> Vector:
    """A round size, or the present one where that is enough and not much more."""
    size = np.maximum(round_up_memory(least), allowed_range(tuning.aim, knob, tuning.own)[0])
    stays = (least <= best[knob]) & ((size > _WORTH_TRIMMING * best[knob]) | (knob in tuning.pinned))
    return np.where(stays, best[knob], size)


MIN_GAIN = 0.02
ALLOWED_SLOWDOWN = 1.1  # Where no deadline is stated.
REGRESSION = math.log(1.1)

_PRICE_OF_SPEED = 0.1  # Under Fastest, twice the cores must gain 7%.
_PRICE_OF_A_CHANGE = 0.003
_MISS = 3.0  # Missing a stated deadline is as bad as costing twenty times as much.
_LATENESS = 6.0
_ALLOWED_LOSS = 0.03  # That is expected of a trial.
_DISTURBED = 0.15  # A trial in this much doubt may be repeated.
_QUANTILES = np.array([NormalDist().inv_cdf((step + 0.5) / 15) for step in range(15)])


class BayesianSearch:
    """A score is the logarithm of what is to be made small, so a difference of 0.1 is about 10%."""

    def __init__(self, tuning: TuningState, sketch: CostModel, timed: Sequence[Trial]) -> None:
        self._tuning = tuning
        self._sketch = sketch
        self._timed = timed
        self._surface = RuntimeSurrogate(sketch, tuning.sketch_volume, timed)
        self.deadline = tuning.aim.deadline_seconds if tuning.aim.goal is not TuningGoal.FASTEST else None
        self._limit = self.deadline
        if not self.deadline and tuning.aim.goal is TuningGoal.WITHIN_DEADLINE:
            self._limit = ALLOWED_SLOWDOWN * self.seconds(tuning.own)

    def seconds(self, setting: Configuration) -> float:
        """On the latest input. What its own runs took, if it has had clean ones."""
        own = [one.setting == setting and one.doubt < _DISTURBED for one in self._timed]
        logs = self._surface.as_if_latest[own] if any(own) else self._surface.predict(grid_of([setting]))[0]
        return math.exp(logs.mean())

    def best_of(self, settings: Sequence[Configuration]) -> Configuration:
        grid = grid_of(settings)
        scores = self._possible_scores(grid).mean(axis=1) + _price_of_changes(grid, self._tuning.written)
        return settings[int(scores.argmin())]

    def is_regression(self, trial: Trial, best: Configuration) -> bool:
        if trial.setting == best or trial is not self._timed[-1]:
            return False
        logs = np.array([[self._surface.as_if_latest[-1] - trial.doubt], [math.log(self.seconds(best))]])
        got, usual = self._scores(grid_of([trial.setting, best]), logs)[:, 0]
        return bool(got > usual + REGRESSION)

    def next_trial(self, best: Configuration, *, is_first: bool) -> Configuration | None:
        """By expected improvement. The first is the best guess instead, since people may take it up for good."""
        grid = candidates(self._tuning, self._sketch, best)
        if not len(grid[Parameter.CORES]):
            return None
        standard = self._possible_scores(grid_of([best])).mean()
        price = _price_of_changes(grid, best)
        gains = standard - self._possible_scores(grid) - price[:, None]
        expected, is_open = gains.mean(axis=1), ~self._is_tried(grid)
        is_first = is_first and expected[is_open].max(initial=0) >= MIN_GAIN
        worth = expected if is_first else np.maximum(gains, 0).mean(axis=1) - price
        worth = worth * self._chance_of_success(grid) * (is_open & (expected > -_ALLOWED_LOSS))
        return configuration_at(grid, int(worth.argmax())) if worth.max() >= MIN_GAIN / 2 ** (not is_first) else None

    def _possible_scores(self, grid: Grid) -> Vector:
        mean, deviation = self._surface.predict(grid)
        return self._scores(grid, mean[:, None] + deviation[:, None] * _QUANTILES)

    def _scores(self, grid: Grid, log_seconds: Vector) -> Vector:
        price = _PRICE_OF_SPEED if self._tuning.aim.goal is TuningGoal.FASTEST else 1
        scores: Vector = log_seconds + price * np.log(cost_rate(grid))[:, None]
        if self._limit:
            over = log_seconds - math.log(self._limit)
            scores = scores + _LATENESS * np.maximum(over, 0)
            if self.deadline:  # Any one run may miss it.
                scores = scores + _MISS * (1 + np.tanh(0.85 * over / self._surface.noise)) / 2
        return scores

    def _is_tried(self, grid: Grid) -> Mask:
        trials, is_tried = self._tuning.trials, np.zeros(len(grid[Parameter.CORES]), bool)
        for trial in trials:
            runs = [one for one in trials if one.setting == trial.setting]
            if len(runs) > 1 or (trial.doubt < _DISTURBED and trial.result is not TrialResult.EXCUSED):
                is_tried |= np.all([grid[knob] == trial.setting[knob] for knob in Parameter], axis=0)
        return is_tried

    def _chance_of_success(self, grid: Grid) -> Vector:
        """A lack of memory is left to the floors on memory."""
        failed = [one.setting for one in self._tuning.trials if one.result is TrialResult.FAILED and not one.shortage]
        if not failed:
            return np.ones(len(grid[Parameter.CORES]))
        chance: Vector = (1 - self._surface.likeness(grid, grid_of(failed)) ** 2).prod(axis=1)
        return chance


def _price_of_changes(grid: Grid, start: Configuration) -> Vector:
    changes: Vector = np.sum([grid[knob] != start[knob] for knob in Parameter], axis=0)
    return _PRICE_OF_A_CHANGE * changes
