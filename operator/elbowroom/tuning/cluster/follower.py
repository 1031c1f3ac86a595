"""One job under defaults that it has not had: its setting, whether that is safe, and its estimated runtime."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.interference.windows import Mask
from elbowroom.api.conf.parameters import Configuration, Parameter
from elbowroom.api.cost_model import CostModel
from elbowroom.api.tuning import TuningState
from elbowroom.prediction.numbers import Vector
from elbowroom.tuning.job.grid import Grid, cores_in, grid_of, memory_in
from elbowroom.tuning.job.memory import least_heap, least_overhead
from elbowroom.tuning.job.safety import is_safe
from elbowroom.tuning.job.sketch import views_of

LEFT = 0  # In a grid of defaults: this one stays as it is.


class Outlook(Struct, frozen=True):
    """By row, as multiples of what the job has now."""

    runtime: Vector
    worst_runtime: Vector
    core_hours: Vector
    memory_hours: Vector
    is_safe: Mask

    def is_within(self, cap: float) -> Mask:
        return self.is_safe & (self.worst_runtime <= cap + 1e-9)


class Follower:
    def __init__(self, tuning: TuningState, sketch: CostModel, common: Configuration) -> None:
        """A job that states the `common` value of a setting is taken to have it from a template."""
        self._tuning, self._sketch, written = tuning, sketch, tuning.written
        self.copied = {knob for knob, value in common.items() if written[knob] == value} - {
            *tuning.unset,
            *tuning.pinned,
        }
        self.follows = self.copied | ({*tuning.unset} - {*tuning.pinned})

    def least_memory(self, defaults: Grid) -> tuple[Vector, Vector]:
        """The heap and the overhead that it needs of the defaults. 0 where it needs none."""
        tuning, grid = self._tuning, self._under(defaults, self.follows)
        heap = least_heap(tuning, grid) * (Parameter.MEMORY in self.follows)
        grid = self._under(defaults | {Parameter.MEMORY: heap}, self.follows)
        return heap, least_overhead(tuning, grid) * (Parameter.OVERHEAD in self.follows)

    def outlook(self, defaults: Grid) -> Outlook:
        """A policy's defaults arrive before a template is changed, and must be safe then too."""
        whole = self._outlook(self._under(defaults, self.follows))
        if not self.copied:
            return whole
        meanwhile = self._outlook(self._under(defaults, self.follows - self.copied))
        worst_runtime = np.maximum(whole.worst_runtime, meanwhile.worst_runtime)
        return replace(whole, worst_runtime=worst_runtime, is_safe=whole.is_safe & meanwhile.is_safe)

    def _outlook(self, grid: Grid) -> Outlook:
        tuning, sketch, now = self._tuning, self._sketch, grid_of([self._tuning.written])
        size = tuning.volume.ratio_to(tuning.sketch_volume)
        changes = np.array(views_of(sketch, grid, size)) - np.array(views_of(sketch, now, size))
        runtime = np.exp(changes.mean(axis=0))
        return Outlook(
            runtime=runtime,
            worst_runtime=np.exp(changes.max(axis=0)),
            core_hours=runtime * (cores_in(grid) + 1) / (cores_in(now) + 1),
            memory_hours=runtime * memory_in(grid) / memory_in(now),
            is_safe=is_safe(tuning, grid),
        )

    def _under(self, defaults: Grid, reached: set[Parameter]) -> Grid:
        written, factor = self._tuning.written, self._tuning.overhead_factor
        grid = {knob: np.full(len(defaults[Parameter.CORES]), float(value)) for knob, value in written.items()}
        for knob in (one for one in Parameter if one in reached and one in defaults):  # The heap before its overhead.
            # Admission leaves an implied overhead that is larger than the default.
            least = grid[knob] if knob is Parameter.OVERHEAD and factor is not None else 0
            grid[knob] = np.where(defaults[knob] == LEFT, grid[knob], np.maximum(defaults[knob], least))
            if knob is Parameter.MEMORY and factor is not None and Parameter.OVERHEAD not in self._tuning.pinned:
                grid[Parameter.OVERHEAD] = np.maximum(np.floor(factor * grid[knob]), self._tuning.min_overhead)
        return grid
