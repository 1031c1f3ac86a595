"""A Gaussian process over settings and input size, for the logarithm of the runtime. Its mean is the sketch's."""

import itertools
from collections.abc import Sequence

import numpy as np

from elbowroom.api.conf.parameters import Parameter
from elbowroom.api.cost_model import CostModel, TaskCountSource
from elbowroom.api.tuning import InputSize, Trial
from elbowroom.prediction.numbers import Vector
from elbowroom.tuning.job.cost_model import changes_join_plan, log_runtime_estimates, task_counts
from elbowroom.tuning.job.search_space import Grid, grid_cores, grid_of

# The trials choose among these, with the middle ones favoured.
_NOISES = {0.025: 0.25, 0.05: 0.5, 0.1: 0.2, 0.2: 0.05}
_AMPLITUDES = {0.05: 0.25, 0.12: 0.5, 0.3: 0.25}
_LEVEL_DOUBT = 0.5


class RuntimeSurrogate:
    def __init__(self, sketch: CostModel, volume: InputSize, trials: Sequence[Trial]) -> None:
        """`volume` is the sketch's input. The trials have runtimes, and it answers for the input of the last."""
        self._sketch = sketch
        sizes = np.array([one.volume.ratio_to(volume) for one in trials])
        self._size = float(sizes[-1])
        mean, self._near, self._linear = self._features(grid_of([one.setting for one in trials]), sizes)
        residuals = np.log([one.seconds or 1 for one in trials]) - mean
        doubts = np.array([one.doubt for one in trials])

        def covariance(noise: float, amplitude: float) -> Vector:
            scatter: Vector = np.diag(noise**2 + doubts**2)
            return self._kernel(self._near, self._linear, amplitude) + scatter

        def plausibility(choice: tuple[float, float]) -> float:
            matrix = covariance(*choice)
            misfit = residuals @ np.linalg.solve(matrix, residuals) + np.linalg.slogdet(matrix)[1]
            return float(np.log(_NOISES[choice[0]] * _AMPLITUDES[choice[1]]) - misfit / 2)

        self.noise, self._amplitude = max(itertools.product(_NOISES, _AMPLITUDES), key=plausibility)
        self._inverse = np.linalg.inv(covariance(self.noise, self._amplitude))
        self._weights = self._inverse @ residuals
        self.as_if_latest: Vector = np.log([one.seconds or 1 for one in trials]) - self._mean_at(trials, sizes)
        self.as_if_latest += self._mean_at(trials, np.full(len(trials), self._size))

    def predict(self, grid: Grid) -> tuple[Vector, Vector]:
        """The mean, and its standard deviation."""
        mean, near, linear = self._features(grid, np.full(len(grid[Parameter.CORES]), self._size))
        cross = self._kernel(near, linear, self._amplitude)
        variance = self._amplitude**2 + (linear**2).sum(axis=1) - (cross @ self._inverse * cross).sum(axis=1)
        return mean + cross @ self._weights, np.sqrt(np.maximum(variance, 1e-8))

    def likeness(self, grid: Grid, other: Grid) -> Vector:
        """From 0 to 1, for each of `grid` with each of `other`."""
        return _matern(self._features(grid, 1)[1], self._features(other, 1)[1])

    def _mean_at(self, trials: Sequence[Trial], sizes: Vector) -> Vector:
        mean, near, linear = self._features(grid_of([one.setting for one in trials]), sizes)
        return mean + self._kernel(near, linear, self._amplitude) @ self._weights

    def _kernel(self, near: Vector, linear: Vector, amplitude: float) -> Vector:
        return amplitude**2 * _matern(near, self._near) + linear @ self._linear.T

    def _features(self, grid: Grid, size: Vector | float) -> tuple[Vector, Vector, Vector]:
        """The prior mean; places, where a unit is far; and trends, each scaled by the doubt about its slope."""
        sketch, as_run = self._sketch, grid_of([self._sketch.setting])
        by_stages, by_model = log_runtime_estimates(sketch, grid, size)
        mean = (by_stages + by_model) / 2
        executors = np.log2(grid[Parameter.EXECUTORS] / as_run[Parameter.EXECUTORS])
        cores = np.log2(grid_cores(grid) / grid_cores(as_run))
        memory = np.log2(grid[Parameter.MEMORY] / as_run[Parameter.MEMORY])
        partitions = np.log2(grid[Parameter.PARTITIONS] / as_run[Parameter.PARTITIONS])
        sizes = np.log2(size) * np.ones(len(mean))
        tasks = [
            self._tasks(grid, feeds)
            for feeds in ((TaskCountSource.FILES,), (TaskCountSource.SHUFFLE, TaskCountSource.COALESCED))
        ]
        joins = [changes_join_plan(sketch, join, grid) for join in sketch.joins]
        near = [executors / 2, cores / 1.5, memory / 5, partitions / 8, sizes / 3, *(one / 2 for one in tasks), *joins]
        linear = [
            np.full(len(mean), _LEVEL_DOUBT),
            0.4 * (mean - np.log(sketch.seconds)),
            0.5 * (by_stages - by_model),
            *(0.08 * executors, 0.06 * cores, 0.15 * sizes),
        ]
        return mean, np.column_stack(near), np.column_stack(linear)

    def _tasks(self, grid: Grid, feeds: Sequence[TaskCountSource]) -> Vector:
        """Doublings of such stages' tasks, as far as those stages matter."""
        sketch, doublings = self._sketch, np.zeros(len(grid[Parameter.CORES]))
        for stage in sketch.stages:
            if stage.feed in feeds:
                doublings += stage.seconds / sketch.seconds * np.log2(task_counts(sketch, stage, grid) / stage.tasks)
        return doublings


def _matern(places: Vector, others: Vector) -> Vector:
    squares = (places**2).sum(axis=1)[:, None] + (others**2).sum(axis=1) - 2 * places @ others.T
    distance = np.sqrt(5 * np.maximum(squares, 0))
    likeness: Vector = (1 + distance + distance**2 / 3) * np.exp(-distance)
    return likeness
