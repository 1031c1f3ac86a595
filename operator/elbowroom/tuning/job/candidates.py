"""The settings that are worth weighing: near the best so far, within the bounds, and with enough memory."""

import itertools
import math

import numpy as np

from elbowroom.analysis.interference.windows import Mask
from elbowroom.api.conf.parameters import Configuration, Parameter, total_cores
from elbowroom.api.cost_model import CostModel, TaskCountSource
from elbowroom.api.tuning import LimitationReason, MemoryShortage, TuningState
from elbowroom.prediction.numbers import Vector
from elbowroom.tuning.job.bounds import allowed_range, satisfies_bounds
from elbowroom.tuning.job.grid import Grid, rows_of
from elbowroom.tuning.job.memory import least_heap, least_overhead, rounded_up
from elbowroom.tuning.job.safety import MAX_STEP, is_safe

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
    heaps = [with_least_memory(tuning, best, grid)[Parameter.MEMORY]]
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
    grid = rows_of(grid, is_within_bounds(tuning, grid) & ~saves_nothing)
    return rows_of(grid, is_safe(tuning, grid))


def is_within_bounds(tuning: TuningState, grid: Grid) -> Mask:
    """For each setting, whether the policy allows it and it leaves alone what cannot be tuned."""
    is_as_pinned: Mask = np.all([grid[knob] == tuning.written[knob] for knob in tuning.pinned] or [True], axis=0)
    return is_as_pinned & satisfies_bounds(tuning.aim, grid, tuning.written, tuning.own)


def with_least_memory(tuning: TuningState, best: Configuration, grid: Grid) -> Grid:
    heap = _tidy(tuning, best, Parameter.MEMORY, least_heap(tuning, grid))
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
    return grid | {Parameter.OVERHEAD: _tidy(tuning, best, Parameter.OVERHEAD, least_overhead(tuning, grid))}


def _tidy(tuning: TuningState, best: Configuration, knob: Parameter, least: Vector) -> Vector:
    """A round size, or the present one where that is enough and not much more."""
    size = np.maximum(rounded_up(least), allowed_range(tuning.aim, knob, tuning.own)[0])
    stays = (least <= best[knob]) & ((size > _WORTH_TRIMMING * best[knob]) | (knob in tuning.pinned))
    return np.where(stays, best[knob], size)
