"""Bayesian optimisation of a job's configuration: scores candidates by the goal, and picks the next one to try."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.api.conf.parameters import Configuration, Parameter, total_cores
from elbowroom.api.cost_model import CostModel, TaskCountSource
from elbowroom.api.tuning import LimitationReason, MemoryShortage, Trial, TrialResult, TuningGoal, TuningState
from elbowroom.tuning.job.cost_model import SHUFFLE_SOURCES
from elbowroom.tuning.job.gaussian_process import RuntimeSurrogate
from elbowroom.tuning.job.memory import min_heap, min_overhead, round_up_memory
from elbowroom.tuning.job.safety import is_safe
from elbowroom.tuning.job.search_space import (
    CORE_COUNTS,
    EXECUTOR_COUNTS,
    Grid,
    allowed_range,
    configuration_at,
    cost_rate,
    grid_cores,
    grid_of,
    is_within_bounds,
    matches,
    repeated,
    row_count,
    select_rows,
)
from elbowroom.tuning.job.thresholds import (
    ALLOWED_SLOWDOWN,
    CHANGE_PENALTY,
    DISTURBED_TRIAL_STD,
    FASTEST_COST_WEIGHT,
    HEAVY_GC_SHARE,
    LATENESS_PENALTY,
    MAX_EXPECTED_LOSS,
    MAX_STEP,
    MAX_TRIMMED_SHARE,
    MIN_GAIN,
    MISSED_DEADLINE_PENALTY,
    REGRESSION_RATIO,
)

_NORMAL_QUANTILES = ndtri((np.arange(15) + 0.5) / 15)  # Expectations are averages over these.


class BayesianSearch:
    """Compares configurations by a score, the logarithm of what the goal minimises. A gap of 0.1 is about 10%."""

    def __init__(self, tuning: TuningState, model: CostModel, timed_trials: Sequence[Trial]) -> None:
        self._tuning = tuning
        self._model = model
        self._timed_trials = timed_trials
        self.deadline = tuning.aim.deadline_seconds if tuning.aim.goal is not TuningGoal.FASTEST else None

    @cached_property
    def _surrogate(self) -> RuntimeSurrogate:
        return RuntimeSurrogate(self._model, self._tuning.sketch_volume, self._timed_trials)

    @cached_property
    def _runtime_limit(self) -> float | None:
        if not self.deadline and self._tuning.aim.goal is TuningGoal.WITHIN_DEADLINE:
            return ALLOWED_SLOWDOWN * self.seconds(self._tuning.own)
        return self.deadline

    def seconds(self, config: Configuration) -> float:
        """Returns the runtime on the latest input: measured if the configuration has had clean runs, else predicted."""
        own = [trial.setting == config and trial.doubt < DISTURBED_TRIAL_STD for trial in self._timed_trials]
        logs = self._surrogate.adjusted_log_seconds[own] if any(own) else self._surrogate.predict(grid_of([config]))[0]
        return math.exp(logs.mean())

    def best_of(self, configs: Sequence[Configuration]) -> Configuration:
        if all(config == configs[0] for config in configs):  # This spares an untuned job the surrogate's fit.
            return configs[0]
        grid = grid_of(configs)
        scores = self._score_quantiles(grid).mean(axis=1) + _change_penalty(grid, self._tuning.written)
        return configs[int(scores.argmin())]

    def is_regression(self, trial: Trial, best: Configuration) -> bool:
        """Whether the trial is the latest, and was clearly worse than the best even allowing for interference."""
        if trial.setting == best or trial is not self._timed_trials[-1]:
            return False
        logs = np.array([[self._surrogate.adjusted_log_seconds[-1] - trial.doubt], [math.log(self.seconds(best))]])
        trial_score, best_score = self._scores(grid_of([trial.setting, best]), logs)[:, 0]
        return bool(trial_score > best_score + math.log(REGRESSION_RATIO))

    def next_trial(self, best: Configuration, *, is_first: bool) -> Configuration | None:
        """Returns the candidate with the highest expected improvement, or None if too little is left to gain.

        The first recommendation is the candidate with the best mean instead, since users may adopt it permanently.
        """
        grid = _candidates(self._tuning, self._model, best)
        if not row_count(grid):
            return None
        penalty = _change_penalty(grid, best)
        gains = self._score_quantiles(grid_of([best])).mean() - self._score_quantiles(grid) - penalty[:, None]
        mean_gain, is_untried = gains.mean(axis=1), ~self._is_tried(grid)
        is_greedy = is_first and mean_gain[is_untried].max(initial=0) >= MIN_GAIN
        acquisition = mean_gain if is_greedy else np.maximum(gains, 0).mean(axis=1) - penalty
        acquisition = acquisition * self._success_probability(grid) * (is_untried & (mean_gain > -MAX_EXPECTED_LOSS))
        if acquisition.max() < (MIN_GAIN if is_greedy else MIN_GAIN / 2):
            return None
        return configuration_at(grid, int(acquisition.argmax()))

    def _score_quantiles(self, grid: Grid) -> Vector:
        mean, std = self._surrogate.predict(grid)
        return self._scores(grid, mean[:, None] + std[:, None] * _NORMAL_QUANTILES)

    def _scores(self, grid: Grid, log_seconds: Vector) -> Vector:
        cost_weight = FASTEST_COST_WEIGHT if self._tuning.aim.goal is TuningGoal.FASTEST else 1
        scores: Vector = log_seconds + cost_weight * np.log(cost_rate(grid))[:, None]
        if self._runtime_limit:
            lateness = log_seconds - math.log(self._runtime_limit)
            scores = scores + LATENESS_PENALTY * np.maximum(lateness, 0)
            if self.deadline:  # Noise can make any one run miss it. The tanh approximates the normal distribution.
                scores = scores + MISSED_DEADLINE_PENALTY * (1 + np.tanh(0.85 * lateness / self._surrogate.noise)) / 2
        return scores

    def _is_tried(self, grid: Grid) -> Mask:
        """For each row, whether it has had a fair trial. A disturbed or excused run earns one more."""
        trials, is_tried = self._tuning.trials, np.zeros(row_count(grid), bool)
        for trial in trials:
            is_repeated = sum(other.setting == trial.setting for other in trials) > 1
            if is_repeated or (trial.doubt < DISTURBED_TRIAL_STD and trial.result is not TrialResult.EXCUSED):
                is_tried |= matches(grid, trial.setting)
        return is_tried

    def _success_probability(self, grid: Grid) -> Vector:
        """Discounts the rows that are near a failed trial. Running out of memory is left to the memory floors."""
        trials = self._tuning.trials
        failed = [trial.setting for trial in trials if trial.result is TrialResult.FAILED and not trial.shortage]
        if not failed:
            return np.ones(row_count(grid))
        probability: Vector = (1 - self._surrogate.similarity(grid, grid_of(failed)) ** 2).prod(axis=1)
        return probability


def with_min_memory(tuning: TuningState, best: Configuration, grid: Grid) -> Grid:
    """Returns the grid with the smallest heap and overhead that are safe to propose."""
    heap = _memory_to_propose(tuning, best, Parameter.MEMORY, min_heap(tuning, grid))
    return _with_min_overhead(tuning, best, grid | {Parameter.MEMORY: heap})


def _change_penalty(grid: Grid, start: Configuration) -> Vector:
    changes: Vector = np.sum([grid[parameter] != start[parameter] for parameter in Parameter], axis=0)
    return CHANGE_PENALTY * changes


def _candidates(tuning: TuningState, model: CostModel, best: Configuration) -> Grid:
    """Returns the safe configurations within the bounds that are near the best so far."""
    choices = {}
    for parameter, values in _candidate_values(tuning, model, best).items():
        low, high = allowed_range(tuning.aim, parameter, tuning.own)
        clamped = [] if parameter in tuning.pinned else [min(max(value, low), high) for value in values]
        choices[parameter] = sorted({best[parameter], *clamped})
    rows = np.array(list(itertools.product(*choices.values())), float)
    grid = repeated(best, len(rows)) | dict(zip(choices, rows.T, strict=True))
    is_under_quota = any(limitation.reason is LimitationReason.QUOTA for limitation in tuning.limits)
    cores, max_cores = grid_cores(grid), total_cores(best) * (1 if is_under_quota else MAX_STEP)
    grid = select_rows(grid, (total_cores(best) / MAX_STEP <= cores) & (cores <= max_cores))

    heaps = [with_min_memory(tuning, best, grid)[Parameter.MEMORY]]
    heaps.append(np.maximum(heaps[0], best[Parameter.MEMORY]))
    if any(stage.spill or stage.gc > HEAVY_GC_SHARE for stage in model.stages):
        heaps.append(2 * heaps[-1])
    grid = {parameter: np.tile(values, len(heaps)) for parameter, values in grid.items()}
    grid = _with_min_overhead(tuning, best, grid | {Parameter.MEMORY: np.concatenate(heaps)})

    pod, best_pod = grid[Parameter.MEMORY] + grid[Parameter.OVERHEAD], best[Parameter.MEMORY] + best[Parameter.OVERHEAD]
    saves_nothing = (grid[Parameter.MEMORY] < best[Parameter.MEMORY]) & (pod >= best_pod)
    grid = select_rows(grid, is_within_bounds(tuning, grid) & ~saves_nothing)
    return select_rows(grid, is_safe(tuning, grid))


def _candidate_values(tuning: TuningState, model: CostModel, best: Configuration) -> dict[Parameter, list[int]]:
    """Returns the values to try for each parameter but memory. One that cannot affect this job gets none."""
    sources, shortages = {stage.feed for stage in model.stages}, {trial.shortage for trial in tuning.trials}
    executors, partitions = best[Parameter.EXECUTORS], best[Parameter.PARTITIONS]
    min_partitions = partitions if MemoryShortage.PARTITIONS in shortages else 1
    partition_counts = [4 * total_cores(best), math.ceil(partitions / MAX_STEP), MAX_STEP * partitions]
    split_sizes = [round(best[Parameter.SPLIT] * 2.0**step) for step in (-5, -3, -1, 1, 2)]
    thresholds = [2 ** math.ceil(math.log2(1.5 * join.size + 1)) if join.change < 0 else 0 for join in model.joins]
    thresholds += [int(join.size / 2) for join in model.joins if join.change < 0]
    has_shuffle = not sources.isdisjoint(SHUFFLE_SOURCES)
    return {
        Parameter.EXECUTORS: [count for count in EXECUTOR_COUNTS if executors / 8 <= count <= 8 * executors],
        Parameter.CORES: list(CORE_COUNTS),
        Parameter.PARTITIONS: [max(count, min_partitions) for count in partition_counts] if has_shuffle else [],
        Parameter.SPLIT: split_sizes if TaskCountSource.FILES in sources else [],
        Parameter.BROADCAST: [] if MemoryShortage.BROADCAST in shortages else thresholds,
    }


def _with_min_overhead(tuning: TuningState, best: Configuration, grid: Grid) -> Grid:
    return grid | {Parameter.OVERHEAD: _memory_to_propose(tuning, best, Parameter.OVERHEAD, min_overhead(tuning, grid))}


def _memory_to_propose(tuning: TuningState, best: Configuration, parameter: Parameter, minimum: Vector) -> Vector:
    """Rounds the minimum up, or keeps the present size where that is enough and not much more."""
    size = np.maximum(round_up_memory(minimum), allowed_range(tuning.aim, parameter, tuning.own)[0])
    is_worth_trimming = (size <= MAX_TRIMMED_SHARE * best[parameter]) & (parameter not in tuning.pinned)
    return np.where((minimum <= best[parameter]) & ~is_worth_trimming, best[parameter], size)
