"""The least memory that a job can be trusted with: lower only on evidence, and never near what has failed."""

from collections.abc import Sequence

import numpy as np

from elbowroom.predict.numbers import Vector
from elbowroom.tune.setting import LEAST_HEAP, USUAL_OVERHEAD, Grid, Knob, Setting, grid_of
from elbowroom.tune.sketch import Feed, Sketch, flips, tasks_of
from elbowroom.tune.state import Shortage, Trial

_HEADROOM = 1.2
_CLEAR_OF_FAILURE = 1.4
_TOLERATED_GROWTH = 1.25  # Of the input, within the headroom.
_IDLE_HEAP = 300
_SMALL_TASK = 32  # MiB. Below it, a task's size says little of its memory.
_BROADCAST_COPIES = 2


def room_for(shortage: Shortage, grid: Grid) -> Vector:
    """How much each setting has of what was short."""
    heap = grid[Knob.MEMORY] / grid[Knob.CORES]
    return {
        Shortage.HEAP: heap,
        Shortage.PARTITIONS: heap * grid[Knob.PARTITIONS],
        Shortage.OVERHEAD: grid[Knob.OVERHEAD] / grid[Knob.CORES],
        Shortage.BROADCAST: grid[Knob.DRIVER_MEMORY] / (grid[Knob.BROADCAST] + 1),
        Shortage.DRIVER_HEAP: grid[Knob.DRIVER_MEMORY],
        Shortage.DRIVER_OVERHEAD: grid[Knob.DRIVER_OVERHEAD],
    }[shortage]


def is_too_little(setting: Setting, trials: Sequence[Trial]) -> bool:
    """Whether one of the trials ran short with at least as much."""
    rooms = (room_for(one.shortage, grid_of([setting, one.setting])) for one in trials if one.shortage)
    return any(own <= theirs for own, theirs in rooms)


def good_trials(trials: Sequence[Trial]) -> list[Trial]:
    """Those that succeeded, unless as much memory has proved too little since."""
    return [one for at, one in enumerate(trials) if one.is_good and not is_too_little(one.setting, trials[at + 1 :])]


def least_heap(trials: Sequence[Trial], sketch: Sketch, grid: Grid) -> Vector:
    """Whatever heap the grid has is not looked at. At least one of the trials is good."""
    proven, measured = [], []
    for trial in good_trials(trials):
        pressure, added = _pressure(trials, trial, sketch, grid), _broadcasts(trial, sketch, grid)
        proven.append(trial.setting[Knob.MEMORY] * pressure + added)
        if peak := max(one.peak_heap or 0 for one in trials if one.setting == trial.setting):
            measured.append(_HEADROOM * (peak + max(peak - _IDLE_HEAP, 0) * (pressure - 1) + added))
    least = _least(trials, grid, Knob.MEMORY, proven, measured)
    return np.maximum(least, LEAST_HEAP)


def least_overhead(trials: Sequence[Trial], sketch: Sketch, grid: Grid, *, runs_on_jvm: bool) -> Vector:
    """For the heap that the grid has."""
    proven, measured = [], []
    usual = np.maximum(grid[Knob.MEMORY] // 10, USUAL_OVERHEAD)
    for trial in good_trials(trials):
        had, heap = trial.setting[Knob.OVERHEAD], trial.setting[Knob.MEMORY]
        is_usual = runs_on_jvm and had <= max(heap // 10, USUAL_OVERHEAD)  # Spark's default, which no core adds to.
        pressure = _pressure(trials, trial, sketch, grid)
        proven.append(np.where(grid[Knob.MEMORY] == heap, had, usual) if is_usual else had * pressure)
        if peak := max(one.peak_overhead or 0 for one in trials if one.setting == trial.setting):
            measured.append(np.maximum(_HEADROOM * peak * (1 if runs_on_jvm else pressure), usual))
    return _least(trials, grid, Knob.OVERHEAD, proven, measured)


def rounded_up(sizes: Vector) -> Vector:
    step = np.maximum(2 ** np.floor(np.log2(np.maximum(sizes, 1))) / 8, 128)
    rounded: Vector = np.ceil(sizes / step) * step
    return rounded


def _least(trials: Sequence[Trial], grid: Grid, knob: Knob, proven: list[Vector], measured: list[Vector]) -> Vector:
    enough: Vector = np.min(proven, axis=0)
    if not measured:
        return enough
    floors, per_unit = [np.min(measured, axis=0)], grid | {knob: np.ones(len(enough))}
    kinds = (Shortage.OVERHEAD,) if knob is Knob.OVERHEAD else (Shortage.HEAP, Shortage.PARTITIONS)
    for trial in trials:
        if trial.shortage in kinds and trial.shortage:
            failed = room_for(trial.shortage, grid_of([trial.setting]))
            floors.append(_CLEAR_OF_FAILURE * failed / room_for(trial.shortage, per_unit))
            floors.append(np.full(len(enough), trial.setting[knob]))
    least: Vector = np.minimum(enough, np.max(floors, axis=0))
    return least


def _pressure(trials: Sequence[Trial], trial: Trial, sketch: Sketch, grid: Grid) -> Vector:
    """How many times more an executor would hold than in this trial, and at least 1."""
    growth = max(max(one.volume.over(trial.volume) for one in trials[-5:]) / _TOLERATED_GROWTH, 1)
    then = grid_of([trial.setting])
    cached = then[Knob.EXECUTORS] / grid[Knob.EXECUTORS] if sketch.caches else 1
    return growth * np.maximum(np.maximum(_load(sketch, grid) / _load(sketch, then), cached), 1)


def _load(sketch: Sketch, grid: Grid) -> Vector:
    """Tasks at once in an executor, weighed by their size. Most of a task's data only streams through it."""
    loads = [np.ones(len(grid[Knob.CORES]))]
    for stage in sketch.stages:
        tasks = tasks_of(sketch, stage, grid)
        size = 1 if stage.feed is Feed.CODE else np.maximum(stage.read / tasks / _SMALL_TASK, 1)
        loads.append(np.minimum(grid[Knob.CORES], np.ceil(tasks / grid[Knob.EXECUTORS])) * np.sqrt(size))
    most: Vector = np.max(loads, axis=0)
    return most


def _broadcasts(trial: Trial, sketch: Sketch, grid: Grid) -> Vector:
    added, then = np.zeros(len(grid[Knob.CORES])), grid_of([trial.setting])
    for join in sketch.joins:
        is_new = (flips(sketch, join, grid) != flips(sketch, join, then)) & (grid[Knob.BROADCAST] > join.size)
        added += _BROADCAST_COPIES * join.memory * is_new
    return added
