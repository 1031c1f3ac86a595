"""Many configurations at once, as one array for each parameter."""

import math
from collections.abc import Sequence

import numpy as np

from elbowroom.analysis.arrays import Indices, Mask
from elbowroom.api.conf.parameters import MIN_HEAP_MIB, Configuration, Parameter, total_cores
from elbowroom.api.tuning import Objective
from elbowroom.prediction.numbers import Indices, Mask, Vector

Grid = dict[Parameter, Vector]
MIB_PER_CORE = 8 * 1024  # This much memory costs about as much as a core.


def grid_of(settings: Sequence[Configuration]) -> Grid:
    return {knob: np.array([one[knob] for one in settings], float) for knob in Parameter}


def configuration_at(grid: Grid, row: int) -> Configuration:
    return {knob: int(grid[knob][row]) for knob in Parameter}


def select_rows(grid: Grid, rows: Indices | Mask) -> Grid:
    return {knob: values[rows] for knob, values in grid.items()}


def grid_memory(grid: Grid) -> Vector:
    """Of all executors and the driver."""
    executors = grid[Parameter.EXECUTORS] * (grid[Parameter.MEMORY] + grid[Parameter.OVERHEAD])
    return executors + grid[Parameter.DRIVER_MEMORY] + grid[Parameter.DRIVER_OVERHEAD]


def grid_cores(grid: Grid) -> Vector:
    return grid[Parameter.EXECUTORS] * grid[Parameter.CORES]


def cost_rate(grid: Grid) -> Vector:
    """What a second costs, in cores. The driver counts as one."""
    return grid_cores(grid) + 1 + grid_memory(grid) / MIB_PER_CORE


# MERGED: The range within which tuning may set each parameter, from the policy's bounds or the job's own configuration.

_CORES_GROWTH = 4
_MEMORY_GROWTH = 8


def allowed_range(objective: Objective, knob: Parameter, own: Configuration) -> tuple[int, int]:
    """A parameter's minimum and maximum. `own` is the job's configuration before any tuning."""
    least, most = {
        Parameter.EXECUTORS: (1, _CORES_GROWTH * total_cores(own)),
        Parameter.CORES: (1, 8),
        Parameter.MEMORY: (MIN_HEAP_MIB, _MEMORY_GROWTH * own[knob]),
        Parameter.DRIVER_MEMORY: (MIN_HEAP_MIB, _MEMORY_GROWTH * own[knob]),
        Parameter.PARTITIONS: (1, 20_000),
        Parameter.SPLIT: (16, 1024),
        Parameter.BROADCAST: (0, 256),
    }.get(knob, (1, max(_MEMORY_GROWTH * own[knob], 4096)))
    low, high = objective.bounds.limit(knob, "min"), objective.bounds.limit(knob, "max")
    if knob in (Parameter.MEMORY, Parameter.DRIVER_MEMORY):
        low = max(low or 0, MIN_HEAP_MIB)
    high = max(most, own[knob], low or 0) if high is None else high
    return min(least, high) if low is None else low, high


def satisfies_bounds(objective: Objective, grid: Grid, written: Configuration, own: Configuration) -> Mask:
    """Whether each configuration is within the bounds. A value that the manifest states always is."""
    is_allowed: Mask = np.ones(len(grid[Parameter.CORES]), bool)
    for knob, values in grid.items():
        least, most = allowed_range(objective, knob, own)
        is_allowed &= (values == written[knob]) | ((least <= values) & (values <= most))
    fewest = allowed_range(objective, Parameter.EXECUTORS, own)[0] * allowed_range(objective, Parameter.CORES, own)[0]
    usual = math.inf if objective.bounds.limit(Parameter.EXECUTORS, "max") else _CORES_GROWTH * total_cores(own)
    is_allowed &= grid_cores(grid) <= max(objective.bounds.max_total_cores or max(usual, fewest), total_cores(written))
    return is_allowed


SIMILAR_INPUT_RATIO = 1.5  # What was learned on one input holds for up to this many times as much.
