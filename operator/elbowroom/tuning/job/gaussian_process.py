"""The search's surrogate model: a Gaussian process for the log runtime, over configurations and input size.

Its prior mean is the cost model's estimate, so it is useful after one run. The trials correct that estimate.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Kernel, Matern

from elbowroom.analysis.arrays import Vector
from elbowroom.api.conf.parameters import Parameter
from elbowroom.api.cost_model import CostModel, TaskCountSource
from elbowroom.api.tuning import InputSize, Trial
from elbowroom.tuning.job.cost_model import SHUFFLE_SOURCES, changes_join_plan, log_runtime_estimates, task_counts
from elbowroom.tuning.job.search_space import Grid, grid_cores, grid_of, row_count

# The hyperparameters' values and prior probabilities. A job has too few trials to optimise them freely.
_NOISE_PRIOR = {0.025: 0.25, 0.05: 0.5, 0.1: 0.2, 0.2: 0.05}
_AMPLITUDE_PRIOR = {0.05: 0.25, 0.12: 0.5, 0.3: 0.25}
_LINEAR_FEATURES = 6
_MATERN = Matern(nu=2.5, length_scale_bounds="fixed")


class RuntimeSurrogate:
    """Predicts the log runtime on the input of the latest trial.

    Every trial must have a runtime. `model_input` is the input of the run that the cost model was fitted to.
    """

    def __init__(self, model: CostModel, model_input: InputSize, trials: Sequence[Trial]) -> None:
        sizes = np.array([trial.volume.ratio_to(model_input) for trial in trials])
        self._model, self._size = model, float(sizes[-1])
        grid = grid_of([trial.setting for trial in trials])
        log_seconds = np.log([trial.seconds or 1 for trial in trials])
        prior_mean, features = self._features(grid, sizes)
        interference_variances = np.array([trial.doubt for trial in trials]) ** 2

        fits = []
        for noise, amplitude in itertools.product(_NOISE_PRIOR, _AMPLITUDE_PRIOR):
            process = GaussianProcessRegressor(
                _LinearPlusMatern(amplitude), alpha=noise**2 + interference_variances, optimizer=None
            ).fit(features, log_seconds - prior_mean)
            log_prior = math.log(_NOISE_PRIOR[noise] * _AMPLITUDE_PRIOR[amplitude])
            fits.append((log_prior + process.log_marginal_likelihood_value_, noise, process))
        _, self.noise, self._process = max(fits, key=lambda fit: fit[0])

        # Each trial's log runtime, as it would have been on the latest input.
        residuals = log_seconds - prior_mean - self._process.predict(features)
        self.adjusted_log_seconds: Vector = residuals + self.predict(grid)[0]

    def predict(self, grid: Grid) -> tuple[Vector, Vector]:
        """Returns the posterior mean of each row's log runtime, and the standard deviation of that mean."""
        prior_mean, features = self._features(grid, self._size)
        correction, std = self._process.predict(features, return_std=True)
        return prior_mean + correction, std

    def similarity(self, grid: Grid, other: Grid) -> Vector:
        """Returns the correlation, from 0 to 1, of each row of `grid` with each row of `other`."""
        return np.asarray(_MATERN(*(self._features(rows, 1)[1][:, _LINEAR_FEATURES:] for rows in (grid, other))))

    def _features(self, grid: Grid, size: Vector | float) -> tuple[Vector, Vector]:
        """Returns the prior mean and the features, most of which count doublings from the cost model's run."""
        model, as_run = self._model, grid_of([self._model.setting])
        by_stages, by_runtime_model = log_runtime_estimates(model, grid, size)
        mean = (by_stages + by_runtime_model) / 2
        executors, memory, partitions = (
            np.log2(grid[parameter] / as_run[parameter])
            for parameter in (Parameter.EXECUTORS, Parameter.MEMORY, Parameter.PARTITIONS)
        )
        cores, sizes = np.log2(grid_cores(grid) / grid_cores(as_run)), np.log2(size) * np.ones(len(mean))
        # Each linear feature is multiplied by the prior standard deviation of its slope.
        linear = [
            np.full(len(mean), 0.5),
            0.4 * (mean - np.log(model.seconds)),
            0.5 * (by_stages - by_runtime_model),
            *(0.08 * executors, 0.06 * cores, 0.15 * sizes),
        ]
        # Each Matérn feature is divided by its length scale.
        local = [
            *(executors / 2, cores / 1.5, memory / 5, partitions / 8, sizes / 3),
            *(self._task_doublings(grid, sources) / 2 for sources in ([TaskCountSource.FILES], SHUFFLE_SOURCES)),
            *(changes_join_plan(model, join, grid) for join in model.joins),
        ]
        return mean, np.column_stack([*linear, *local])

    def _task_doublings(self, grid: Grid, sources: Sequence[TaskCountSource]) -> Vector:
        """Returns the doublings in the task counts of stages with these sources, weighted by the stages' time."""
        model, doublings = self._model, np.zeros(row_count(grid))
        for stage in model.stages:
            if stage.feed in sources:
                doublings += stage.seconds / model.seconds * np.log2(task_counts(model, stage, grid) / stage.tasks)
        return doublings


class _LinearPlusMatern(Kernel):  # type: ignore[misc]
    """A linear kernel on the first features plus a Matérn kernel on the rest. scikit-learn's own use every feature."""

    def __init__(self, amplitude: float) -> None:
        self.amplitude = amplitude

    def __call__(self, rows: Vector, columns: Vector | None = None, eval_gradient: bool = False) -> Vector:
        linear, local = np.hsplit(rows, [_LINEAR_FEATURES])
        other_linear, other_local = (linear, local) if columns is None else np.hsplit(columns, [_LINEAR_FEATURES])
        return np.asarray(linear @ other_linear.T + self.amplitude**2 * _MATERN(local, other_local))

    def diag(self, rows: Vector) -> Vector:
        return np.asarray((rows[:, :_LINEAR_FEATURES] ** 2).sum(axis=1) + self.amplitude**2)

    def is_stationary(self) -> bool:
        return False
