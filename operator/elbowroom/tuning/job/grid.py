"""Many configurations at once, as one array for each parameter."""

from collections.abc import Sequence

import numpy as np

from elbowroom.analysis.interference.windows import Indices, Mask
from elbowroom.api.conf.parameters import Configuration, Parameter
from elbowroom.prediction.numbers import Vector

Grid = dict[Parameter, Vector]
MIB_PER_CORE = 8 * 1024  # This much memory costs about as much as a core.


def grid_of(settings: Sequence[Configuration]) -> Grid:
    return {knob: np.array([one[knob] for one in settings], float) for knob in Parameter}


def row_of(grid: Grid, row: int) -> Configuration:
    return {knob: int(grid[knob][row]) for knob in Parameter}


def rows_of(grid: Grid, rows: Indices | Mask) -> Grid:
    return {knob: values[rows] for knob, values in grid.items()}


def memory_in(grid: Grid) -> Vector:
    """Of all executors and the driver."""
    executors = grid[Parameter.EXECUTORS] * (grid[Parameter.MEMORY] + grid[Parameter.OVERHEAD])
    return executors + grid[Parameter.DRIVER_MEMORY] + grid[Parameter.DRIVER_OVERHEAD]


def cores_in(grid: Grid) -> Vector:
    return grid[Parameter.EXECUTORS] * grid[Parameter.CORES]


def cost_rate(grid: Grid) -> Vector:
    """What a second costs, in cores. The driver counts as one."""
    return cores_in(grid) + 1 + memory_in(grid) / MIB_PER_CORE
