"""Scores settings by the goal: the best that has run, and the one to try next."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from elbowroom.analysis.interference.windows import Mask
from elbowroom.api.conf.parameters import Configuration, Parameter
from elbowroom.api.cost_model import CostModel
from elbowroom.api.tuning import Trial, TrialResult, TuningGoal, TuningState
from elbowroom.prediction.numbers import Vector
from elbowroom.tuning.job.candidates import candidates
from elbowroom.tuning.job.grid import Grid, cost_rate, grid_of, row_of
from elbowroom.tuning.job.surface import Surface

LEAST_GAIN = 0.02
ALLOWED_SLOWDOWN = 1.1  # Where no deadline is stated.
REGRESSION = math.log(1.1)

_PRICE_OF_SPEED = 0.1  # Under Fastest, twice the cores must gain 7%.
_PRICE_OF_A_CHANGE = 0.003
_MISS = 3.0  # Missing a stated deadline is as bad as costing twenty times as much.
_LATENESS = 6.0
_ALLOWED_LOSS = 0.03  # That is expected of a trial.
_DISTURBED = 0.15  # A trial in this much doubt may be repeated.
_QUANTILES = np.array([NormalDist().inv_cdf((step + 0.5) / 15) for step in range(15)])


class Search:
    """A score is the logarithm of what is to be made small, so a difference of 0.1 is about 10%."""

    def __init__(self, tuning: TuningState, sketch: CostModel, timed: Sequence[Trial]) -> None:
        self._tuning = tuning
        self._sketch = sketch
        self._timed = timed
        self._surface = Surface(sketch, tuning.sketch_volume, timed)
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
        is_first = is_first and expected[is_open].max(initial=0) >= LEAST_GAIN
        worth = expected if is_first else np.maximum(gains, 0).mean(axis=1) - price
        worth = worth * self._chance_of_success(grid) * (is_open & (expected > -_ALLOWED_LOSS))
        return row_of(grid, int(worth.argmax())) if worth.max() >= LEAST_GAIN / 2 ** (not is_first) else None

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
