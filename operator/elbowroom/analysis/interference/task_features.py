"""What task metrics say of each window. All are ratios or capped ages, so that they carry across jobs and sizes."""

import re
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from elbowroom.analysis.interference.habits import Habits, usual_for
from elbowroom.analysis.interference.windows import Mask, Vector, Windows, group_quantile, group_sum, group_sum_before
from elbowroom.spark.run import Run

Features = dict[str, Vector]  # NaN stands for "not known".

_OTHER_PROCESS = re.compile(r"python|pandas|arrow|pipe|^rrdd|inr\b|script|gpu", re.IGNORECASE)
_OTHER_SYSTEM = re.compile(r"jdbc|datasource|kafka|save|insert|foreach|mappartitions$|^mapelements", re.IGNORECASE)
_OWN_RDD = re.compile(
    r"(MapPartitions|ParallelCollection|Shuffled(Row)?|CoGrouped|ZippedPartitions|Union|SQLExecution|Edge|Vertex)RDD\d?"
)
_FROM_ENDED_TASKS = (
    *("fetch", "write", "gc", "stage_fetch", "stage_write", "start_drag", "lag"),
    *(
        "slowdown",
        "recent_share",
        "history_slowdown",
        "history_fetch",
        "history_write",
        "other_process",
        "other_system",
    ),
)
_BEST = 0.15  # The share of a stage's time that shows what it can do.
_LEAST_REFERENCE_SECONDS = 0.3
WARM_EXECUTOR_SECONDS = 60
_WARM_STAGE_SECONDS = 15
_SMOOTHED_WINDOWS = 4


def task_features(windows: Windows, run: Run, habits: Habits) -> Features:
    busy, cpu, stage = windows.busy, windows.cpu, windows.stage
    share, fetch, write = windows.share, windows.fetch / busy, windows.write / busy
    has_others = group_sum(stage, busy) - busy >= _LEAST_REFERENCE_SECONDS
    lane = np.unique(stage, return_inverse=True)[1] * len(windows.executor_ids) + windows.executor

    def best(values: Vector) -> Vector:
        return np.where(has_others, group_quantile(stage, values, cpu, _BEST), np.nan)

    def peers(values: Vector) -> Vector:
        return group_sum(stage, values) - group_sum(lane, values)

    best_busy, (usual_busy, usual_fetch, usual_write) = best(busy / cpu), usual_for(windows, habits)
    peers_active = peers(np.maximum(busy - windows.fetch, cpu))
    has_io = windows.input_bytes + windows.output_bytes > 0
    stage_slowdown, history_slowdown = 1 / share / best_busy, 1 / share / usual_busy
    return {
        "share": share,
        "slowdown": np.fmax(stage_slowdown, history_slowdown),
        "recent_share": _smoothed(windows, share),
        "fetch": fetch,
        "write": write,
        "gc": windows.gc / (busy + windows.gc),
        "stage_slowdown": stage_slowdown,
        "stage_fetch": fetch - share * best(windows.fetch / cpu),
        "stage_write": write - share * best(windows.write / cpu),
        "peers_share": np.where(peers_active > 1e-6, peers(cpu) / np.maximum(peers_active, 1e-6), np.nan),
        "history_slowdown": history_slowdown,
        "history_fetch": fetch - share * usual_fetch,
        "history_write": write - share * usual_write,
        "start_drag": _smoothed(windows, windows.start_drag),
        "lag": _smoothed(
            windows, windows.lag - group_quantile(np.zeros_like(stage), windows.lag, windows.tasks, _BEST)
        ),
        "other_process": _by_operators(windows, run, runs_other_process),
        "other_system": np.fmax(has_io, _by_operators(windows, run, _calls_other_system)),
        "executor_age": np.minimum(
            (windows.began + windows.ended) / 2 - _first_moments(windows, run), WARM_EXECUTOR_SECONDS
        ),
        "stage_age": np.minimum(group_sum_before(lane, windows.seconds) + windows.seconds / 2, _WARM_STAGE_SECONDS),
    }


def as_slices(features: Features, rows: Mask) -> Features:
    """Without, in those rows, what only a task that has ended tells."""
    return features | {name: np.where(rows, np.nan, features[name]) for name in _FROM_ENDED_TASKS}


def _smoothed(windows: Windows, values: Vector) -> Vector:
    """Over the tasks of the executor's latest few windows."""
    rows = np.arange(len(windows))
    first = np.maximum(rows - _SMOOTHED_WINDOWS + 1, np.searchsorted(windows.executor, windows.executor))
    sums, counts = (np.append(0, np.cumsum(column)) for column in (values * windows.tasks, windows.tasks))
    smoothed: Vector = (sums[rows + 1] - sums[first]) / (counts[rows + 1] - counts[first])
    return smoothed


def _by_operators(windows: Windows, run: Run, holds: Callable[[tuple[str, ...]], bool]) -> Vector:
    known = {stage.id: holds(stage.operators) for stage in run.stages if stage.operators}
    return np.array([known.get(stage, np.nan) for stage in windows.stage.tolist()], float)


@lru_cache(maxsize=256)
def runs_other_process(operators: tuple[str, ...]) -> bool:
    return any(map(_OTHER_PROCESS.search, operators))


@lru_cache(maxsize=256)
def _calls_other_system(operators: tuple[str, ...]) -> bool:
    foreign = (name for name in operators if re.fullmatch(r"\w+RDD\d?", name) and not _OWN_RDD.fullmatch(name))
    return any(map(_OTHER_SYSTEM.search, operators)) or any(name != "PythonRDD" for name in foreign)


def _first_moments(windows: Windows, run: Run) -> Vector:
    """When each window's executor began to work, since an idle JVM does not warm up. It may be before these tasks."""
    added = {one.id: one.added for one in run.executors if one.added and one.added < run.started}
    stated = np.array([added.get(name, np.nan) for name in windows.executor_ids])[windows.executor]
    moments: Vector = np.fmin(stated, windows.began[np.searchsorted(windows.executor, windows.executor)])
    return moments
