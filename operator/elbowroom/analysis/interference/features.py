"""The detector's features for each window, from task metrics and from node statistics.

All are ratios or capped ages, so that they carry across jobs, sizes and nodes. Their names are stored in detector
files.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np

from elbowroom.analysis.arrays import Mask, Vector, group_quantile, group_sum, group_sum_before
from elbowroom.analysis.interference.baseline import StageBaselines, window_baselines
from elbowroom.analysis.interference.usage import WHOLE_NODE, NodeEvidence, UsageMetric, WindowUsage
from elbowroom.analysis.interference.windows import Windows
from elbowroom.spark.run import Run

Features = dict[str, Vector]  # NaN stands for "not known".

HEALTHY_CPU_SHARE = 0.9  # What a task gets on an idle node, beside the JVM's compiler and collector threads.

_OTHER_PROCESS = re.compile(r"python|pandas|arrow|pipe|^rrdd|inr\b|script|gpu", re.IGNORECASE)
_OTHER_SYSTEM = re.compile(r"jdbc|datasource|kafka|save|insert|foreach|mappartitions$|^mapelements", re.IGNORECASE)
_BUILT_IN_RDD = re.compile(
    r"(MapPartitions|ParallelCollection|Shuffled(Row)?|CoGrouped|ZippedPartitions|Union|SQLExecution|Edge|Vertex)RDD\d?"
)
_FROM_ENDED_TASKS = (
    *("fetch", "write", "gc", "stage_fetch", "stage_write", "start_drag", "lag"),
    *("slowdown", "recent_share", "history_slowdown", "history_fetch", "history_write"),
    *("other_process", "other_system"),
)
_BEST_QUANTILE = 0.15  # A stage's best windows show how fast it can run.
_MIN_REFERENCE_SECONDS = 0.3
WARM_EXECUTOR_SECONDS = 60
_WARM_STAGE_SECONDS = 15
_SMOOTHED_WINDOWS = 4


NODE_FEATURES = (
    *("resolution", "node_cpu", "own_cpu", "crowded_cpu", "throttled", "node_memory"),
    *(f"{whose}_{what}" for what in ("disk", "link") for whose in ("own", "others")),
    *("cpu_rivalry", "memory_rivalry", "disk_rivalry", "link_rivalry", "rivalry"),
    *("cpu_stall", "memory_stall", "disk_stall"),
)
_IN_USE = 0.4  # Of `own_disk` or `own_link`.
_FULL_MEMORY = 0.87
_NEGLIGIBLE_RATE = 10**6  # In bytes per second.


def task_features(windows: Windows, run: Run, baselines: StageBaselines) -> Features:
    busy, cpu, stage = windows.busy, windows.cpu, windows.stage
    share, fetch, write = windows.share, windows.fetch / busy, windows.write / busy
    has_others = group_sum(stage, busy) - busy >= _MIN_REFERENCE_SECONDS
    stage_executor = np.unique(stage, return_inverse=True)[1] * len(windows.executor_ids) + windows.executor

    def best(values: Vector) -> Vector:
        return np.where(has_others, group_quantile(stage, values, cpu, _BEST_QUANTILE), np.nan)

    def peers(values: Vector) -> Vector:
        return group_sum(stage, values) - group_sum(stage_executor, values)

    best_busy, (usual_busy, usual_fetch, usual_write) = best(busy / cpu), window_baselines(windows, baselines)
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
            windows, windows.lag - group_quantile(np.zeros_like(stage), windows.lag, windows.tasks, _BEST_QUANTILE)
        ),
        "other_process": _by_operators(windows, run, runs_other_process),
        "other_system": np.fmax(has_io, _by_operators(windows, run, _calls_other_system)),
        "executor_age": np.minimum(
            (windows.began + windows.ended) / 2 - _first_moments(windows, run), WARM_EXECUTOR_SECONDS
        ),
        "stage_age": np.minimum(
            group_sum_before(stage_executor, windows.seconds) + windows.seconds / 2, _WARM_STAGE_SECONDS
        ),
    }


def node_features(windows: Windows, nodes: Mapping[str, NodeEvidence]) -> Features:
    """Returns the features from node statistics, which are NaN in a window that was not measured."""
    features = {name: np.full(len(windows), np.nan) for name in NODE_FEATURES}
    for number, executor in enumerate(windows.executor_ids):
        if node := nodes.get(executor):
            rows = np.flatnonzero(windows.executor == number)
            usage = node.window_usage(windows.began[rows], windows.ended[rows])
            if usage and (covered := usage.covered()).any():
                for name, values in _usage_features(usage, np.minimum(windows.slots, windows.tasks)[rows]).items():
                    features[name][rows[covered]] = values[covered]
    return features


def as_slices(features: Features, rows: Mask) -> Features:
    """Blanks, in these rows, the features that only an ended task provides."""
    return features | {name: np.where(rows, np.nan, features[name]) for name in _FROM_ENDED_TASKS}


@lru_cache(maxsize=256)
def runs_other_process(operators: tuple[str, ...]) -> bool:
    return any(map(_OTHER_PROCESS.search, operators))


def _smoothed(windows: Windows, values: Vector) -> Vector:
    """Returns the mean over the tasks of the executor's latest few windows."""
    rows = np.arange(len(windows))
    first = np.maximum(rows - _SMOOTHED_WINDOWS + 1, np.searchsorted(windows.executor, windows.executor))
    sums, counts = (np.append(0, np.cumsum(column)) for column in (values * windows.tasks, windows.tasks))
    smoothed: Vector = (sums[rows + 1] - sums[first]) / (counts[rows + 1] - counts[first])
    return smoothed


def _by_operators(windows: Windows, run: Run, predicate: Callable[[tuple[str, ...]], bool]) -> Vector:
    known = {stage.id: predicate(stage.operators) for stage in run.stages if stage.operators}
    return np.array([known.get(stage, np.nan) for stage in windows.stage.tolist()], float)


@lru_cache(maxsize=256)
def _calls_other_system(operators: tuple[str, ...]) -> bool:
    foreign = (name for name in operators if re.fullmatch(r"\w+RDD\d?", name) and not _BUILT_IN_RDD.fullmatch(name))
    return any(map(_OTHER_SYSTEM.search, operators)) or any(name != "PythonRDD" for name in foreign)


def _first_moments(windows: Windows, run: Run) -> Vector:
    """Returns when each window's executor began to work, because an idle JVM does not warm up.

    That may be before these tasks.
    """
    added = {
        executor.id: executor.added for executor in run.executors if executor.added and executor.added < run.started
    }
    stated = np.array([added.get(name, np.nan) for name in windows.executor_ids])[windows.executor]
    moments: Vector = np.fmin(stated, windows.began[np.searchsorted(windows.executor, windows.executor)])
    return moments


def _usage_features(usage: WindowUsage, running: Vector) -> Features:
    node = usage.usage
    own_cpu, node_cpu = usage.rate(UsageMetric.CPU), usage.rate(UsageMetric.CPU, WHOLE_NODE)
    wanted = np.minimum(running, node.cores)
    features = {
        "resolution": np.minimum(usage.resolution(), 20),
        "node_cpu": node_cpu / node.cores,
        "own_cpu": own_cpu / wanted,
        # The share of the cores that it wants which the others do not leave it.
        "crowded_cpu": np.clip((node_cpu - own_cpu - (node.cores - wanted)) / wanted, 0, 1),
        "throttled": usage.rate(UsageMetric.THROTTLED) / np.maximum(usage.rate(UsageMetric.PERIODS), 1e-9),
        "node_memory": usage.level(UsageMetric.MEMORY, WHOLE_NODE) / node.memory_bytes,
    }
    for name, metric in (("disk", UsageMetric.DISK), ("link", UsageMetric.RECEIVED)):
        own, others = usage.rate(metric), usage.others(metric)
        features[f"own_{name}"] = own / (own + _NEGLIGIBLE_RATE)
        features[f"others_{name}"] = others / (own + others + _NEGLIGIBLE_RATE)
    rivalries = _rivalries(features, (usage.others(UsageMetric.CPU) - (node.cores - wanted)) / wanted)
    features |= rivalries | {"rivalry": np.max(list(rivalries.values()), axis=0)}
    stalls = {"cpu": UsageMetric.CPU_STALL, "memory": UsageMetric.MEMORY_STALL, "disk": UsageMetric.DISK_STALL}
    for name, metric in stalls.items():
        features[f"{name}_stall"] = usage.rate(metric) if _has_psi(usage) else np.full(len(wanted), np.nan)
    return features


def _rivalries(features: Features, cpu_taken: Vector) -> Features:
    """Returns, from 0 to 1, how hard other pods compete for what this one uses.

    The common scale lets examples of one resource train the others.
    """

    def needed(name: str) -> Vector:
        return np.minimum(features[f"own_{name}"] / _IN_USE, 1)

    return {
        "cpu_rivalry": np.clip(2 * cpu_taken, 0, 1),
        "memory_rivalry": needed("disk") * np.clip((features["node_memory"] - _FULL_MEMORY) / 0.05, 0, 1),
        "disk_rivalry": needed("disk") * features["others_disk"],
        "link_rivalry": needed("link") * features["others_link"],
    }


def _has_psi(usage: WindowUsage) -> bool:
    """Whether pressure stall figures are real. On cgroup v1 they are reported, but always zero."""
    series = usage.series(UsageMetric.CPU_STALL)
    return bool(series and series.values[-1] > 0)
