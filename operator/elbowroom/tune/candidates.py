"""The settings that are worth weighing: near the best so far, within the bounds, and with enough memory."""

import itertools
import math

import numpy as np

from elbowroom.diagnose.windows import Mask
from elbowroom.predict.numbers import Vector
from elbowroom.tune.memory import least_heap, least_overhead, rounded_up
from elbowroom.tune.setting import Grid, Knob, Setting, cores_in, grid_of, rows_of, total_cores
from elbowroom.tune.sketch import Feed, Sketch, tasks_of
from elbowroom.tune.state import Obstacle, Shortage, Tuning

EXECUTOR_COUNTS = sorted({round(2 ** (step / 3)) for step in range(60)})
CORE_COUNTS = (1, 2, 3, 4, 5, 6, 8)
LARGEST_TASK = 256  # MiB, unless the job's own are larger.

_REACH = 4  # How many times more or fewer cores one step may have.
_WORTH_TRIMMING = 0.85
_DRIVERS_SHARE = 1 / 8  # Of its heap, that a broadcast may take.


def candidates(tuning: Tuning, sketch: Sketch, best: Setting) -> Grid:
    most = total_cores(best) * (1 if any(one.reason is Obstacle.QUOTA for one in tuning.limits) else _REACH)
    counts = [_within(tuning, best, knob, values) for knob, values in _ladders(best).items()]
    shapes = [pair for pair in itertools.product(*counts) if total_cores(best) / _REACH <= math.prod(pair) <= most]
    others = [_within(tuning, best, knob, values) for knob, values in _other_choices(tuning, sketch, best).items()]
    rows = np.array([(*shape, *rest) for shape in shapes for rest in itertools.product(*others)], float)
    knobs = Knob.EXECUTORS, Knob.CORES, Knob.PARTITIONS, Knob.SPLIT, Knob.BROADCAST
    grid = {knob: np.full(len(rows), float(value)) for knob, value in best.items()} | dict(
        zip(knobs, rows.T, strict=True)
    )
    grid = rows_of(grid, has_sound_tasks(sketch, grid))
    heaps = [with_least_memory(tuning, sketch, best, grid)[Knob.MEMORY]]
    heaps.append(np.maximum(heaps[0], best[Knob.MEMORY]))
    if any(stage.spill or stage.gc > 0.1 for stage in sketch.stages):
        heaps.append(2 * heaps[-1])
    grid = {knob: np.tile(values, len(heaps)) for knob, values in grid.items()} | {Knob.MEMORY: np.concatenate(heaps)}
    grid = _with_overhead(tuning, sketch, best, grid)
    is_as_pinned = np.all([grid[knob] == best[knob] for knob in tuning.pinned] or [True], axis=0)
    return rows_of(grid, is_as_pinned & tuning.aim.allows(grid, tuning.written, tuning.own))


def with_least_memory(tuning: Tuning, sketch: Sketch, best: Setting, grid: Grid) -> Grid:
    heap = _tidy(tuning, best, Knob.MEMORY, least_heap(tuning.trials, sketch, grid))
    return _with_overhead(tuning, sketch, best, grid | {Knob.MEMORY: heap})


def has_sound_tasks(sketch: Sketch, grid: Grid) -> Mask:
    """None grows too large, and a shuffle keeps a partition for each core."""
    as_run = grid_of([sketch.setting])
    is_sound: Mask = grid[Knob.PARTITIONS] >= np.minimum(cores_in(grid), as_run[Knob.PARTITIONS])
    for stage in sketch.stages:
        if stage.feed in (Feed.SHUFFLE, Feed.COALESCED):
            is_sound &= stage.read / tasks_of(sketch, stage, grid) <= max(LARGEST_TASK, stage.read / stage.tasks)
    for join in sketch.joins:
        is_new = (grid[Knob.BROADCAST] > join.size) & (as_run[Knob.BROADCAST] <= join.size)
        is_sound &= ~is_new | (join.memory <= _DRIVERS_SHARE * grid[Knob.DRIVER_MEMORY])
    return is_sound


def _ladders(best: Setting) -> dict[Knob, list[int]]:
    near = [count for count in EXECUTOR_COUNTS if best[Knob.EXECUTORS] / 8 <= count <= 8 * best[Knob.EXECUTORS]]
    return {Knob.EXECUTORS: near, Knob.CORES: list(CORE_COUNTS)}


def _other_choices(tuning: Tuning, sketch: Sketch, best: Setting) -> dict[Knob, list[int]]:
    """None for a knob that this job gives no work to."""
    feeds, shortages = {one.feed for one in sketch.stages}, {one.shortage for one in tuning.trials}
    shuffles = feeds & {Feed.SHUFFLE, Feed.COALESCED}
    fewest = best[Knob.PARTITIONS] if Shortage.PARTITIONS in shortages else 1
    partitions = [4 * total_cores(best), *(round(best[Knob.PARTITIONS] * 4.0**step) for step in (-2, -1, 1))]
    thresholds = [2 ** math.ceil(math.log2(1.5 * join.size + 1)) if join.change < 0 else 0 for join in sketch.joins]
    thresholds += [int(join.size / 2) for join in sketch.joins if join.change < 0]
    return {
        Knob.PARTITIONS: [max(count, fewest) for count in partitions if shuffles],
        Knob.SPLIT: [round(best[Knob.SPLIT] * 2.0**step) for step in (-5, -3, -1, 1, 2) if Feed.FILES in feeds],
        Knob.BROADCAST: [] if Shortage.BROADCAST in shortages else thresholds,
    }


def _within(tuning: Tuning, best: Setting, knob: Knob, values: list[int]) -> list[int]:
    least, most = tuning.aim.range_of(knob, tuning.own)
    return sorted({best[knob], *(min(max(one, least), most) for one in values if knob not in tuning.pinned)})


def _with_overhead(tuning: Tuning, sketch: Sketch, best: Setting, grid: Grid) -> Grid:
    least = least_overhead(tuning.trials, sketch, grid, runs_on_jvm=tuning.runs_on_jvm)
    return grid | {Knob.OVERHEAD: _tidy(tuning, best, Knob.OVERHEAD, least)}


def _tidy(tuning: Tuning, best: Setting, knob: Knob, least: Vector) -> Vector:
    """A round size, or the present one where that is enough and not much more."""
    size = np.maximum(rounded_up(least), tuning.aim.range_of(knob, tuning.own)[0])
    stays = (least <= best[knob]) & ((size > _WORTH_TRIMMING * best[knob]) | (knob in tuning.pinned))
    return np.where(stays, best[knob], size)
