"""Why is it slow? The detector's features for one candidate, from task metrics and from node statistics.

All are ratios or capped ages, so that they carry across jobs, sizes and nodes. Their names are stored in detector
files.
"""

import numpy as np

from elbowroom.analysis.arrays import Indices, Vector
from elbowroom.analysis.interference.candidates import Candidate, Reference
from elbowroom.analysis.interference.columns import TICK, TaskColumns
from elbowroom.analysis.interference.usage import WHOLE_NODE, PeriodUsage, UsageMetric

Features = dict[str, float]  # A feature that is absent or NaN is not known.

_MAX_AGE_SECONDS = 60
_MAX_LOG_RATIO = 1.5
_MIN_DESERIALIZE_NOISE = 0.15  # Spark rounds the time to deserialise a task to a millisecond.
_MIN_MEASURED_SHARE = 0.25
_MIN_MEASURED_SECONDS = 20
_IN_USE = 0.4  # Of `own_disk` or `own_link`.
_NEGLIGIBLE_RATE, _HARMLESS_RATE = 1e6, 4e6  # In bytes per second, of the executor and of the rest of its node.
_STALLS = {"cpu": UsageMetric.CPU_STALL, "memory": UsageMetric.MEMORY_STALL, "disk": UsageMetric.DISK_STALL}


def task_features(tasks: TaskColumns, candidate: Candidate) -> Features:
    rows, ratios = candidate.rows, candidate.ratios
    busy, ended = tasks.busy[rows], rows[~tasks.is_slice[rows]]

    def share_of(seconds: Vector) -> float:
        return float(seconds[rows].sum() / busy.sum())

    def mean(values: Vector) -> float:
        return float(values[rows] @ busy / busy.sum())

    features = {
        "slowdown": max((ratio for name, ratio in ratios.items() if name is not Reference.STALL), default=np.nan),
        "peer_slowdown": ratios.get(Reference.PEERS, np.nan),
        "stage_slowdown": ratios.get(Reference.EARLIER_TASKS, np.nan),
        "history_slowdown": ratios.get(Reference.EARLIER_RUNS, np.nan),
        "share": share_of(tasks.cpu),
        "extra_fetch": candidate.extra_fetch,
        "extra_write": candidate.extra_write,
        "other_process": mean(tasks.other_process),
        "other_system": mean(tasks.other_system),
        "executor_age": min(mean(tasks.executor_age), _MAX_AGE_SECONDS),
    }
    if ended.size:
        features |= {"fetch": share_of(tasks.fetch), "write": share_of(tasks.write), "gc": share_of(tasks.gc)}
        warm = ended[~tasks.is_first_wave[ended]]
        features["deserialize_wait"] = float(tasks.deserialize_wait[warm if warm.size else ended].mean())
        wait, lag = _beyond_other_tasks(tasks, ended)
        if wait.size:
            features |= {"extra_deserialize_wait": float(wait.mean()), "extra_lag": float(lag.mean())}
            features["deserialize_wait_z"] = float(
                wait.mean() / np.hypot(wait.std(), _MIN_DESERIALIZE_NOISE) * np.sqrt(wait.size)
            )
    return features


def period_usage(tasks: TaskColumns, rows: Indices) -> PeriodUsage | None:
    """Returns the usage of these tasks' node, seen from the executor that ran most of them, if it was measured."""
    if not (evidence := tasks.nodes.get(tasks.executor_ids[_busiest_executor(tasks, rows)])):
        return None
    siblings = frozenset(other.user for other in tasks.nodes.values() if other.node == evidence.node) - {evidence.user}
    usage = PeriodUsage(evidence, float(tasks.launched[rows].min()), float(tasks.finished[rows[-1]]), siblings)
    share = usage.measured_share
    return (
        usage if share >= _MIN_MEASURED_SHARE or share * (usage.ended - usage.began) >= _MIN_MEASURED_SECONDS else None
    )


def node_features(tasks: TaskColumns, rows: Indices, usage: PeriodUsage) -> Features:
    """The figures that a model is trained on are relative to what the executor needs, and not to the node's size."""
    node = usage.evidence.usage
    assert node
    own_rows = rows[tasks.executor[rows] == _busiest_executor(tasks, rows)]
    running = tasks.busy[own_rows].sum() / max(usage.ended - usage.began, TICK)
    wanted = min(max(running, 1), tasks.slots[own_rows[0]], node.cores)
    own_cpu, node_cpu = usage.use(UsageMetric.CPU), usage.use(UsageMetric.CPU, WHOLE_NODE)
    # The share of the cores that it wants which the rest of the node does not leave it.
    crowded_cpu = float(np.clip((node_cpu - own_cpu - (node.cores - wanted)) / wanted, 0, 1))
    features = {"own_cpu": own_cpu / wanted, "crowded_cpu": crowded_cpu, "cpu_contention": min(2 * crowded_cpu, 1)}
    features["node_cpu"] = node_cpu / node.cores
    for name, metric in (("disk", UsageMetric.DISK), ("link", UsageMetric.RECEIVED)):
        own = usage.of_application(metric)
        # The node's total includes what no pod is charged with. On cgroup v1, that may be this pod's own writeback.
        others = max(sum(usage.of_neighbours(metric).values()), usage.use(metric, WHOLE_NODE) - 2 * own)
        needed = min(own / (own + _NEGLIGIBLE_RATE) / _IN_USE, 1)
        features[f"own_{name}"] = needed
        features[f"others_{name}"] = others / (own + others + _HARMLESS_RATE)
        features[f"{name}_contention"] = needed * features[f"others_{name}"]
    for_cache = node.memory_bytes - usage.use(UsageMetric.MEMORY, WHOLE_NODE)
    features["memory_shortage"] = float(np.clip(2 - 4 * for_cache / max(usage.use(UsageMetric.MEMORY), 1), 0, 1))
    features["memory_contention"] = features["own_disk"] * features["memory_shortage"]
    features["contention"] = max(features[f"{name}_contention"] for name in ("cpu", "memory", "disk", "link"))
    if (stalls := usage.evidence.series(UsageMetric.CPU_STALL)) and stalls.values[-1] > 0:  # On cgroup v1 it is zero.
        features |= {f"{name}_stall": usage.use(metric) for name, metric in _STALLS.items()}
    return features


def _busiest_executor(tasks: TaskColumns, rows: Indices) -> int:
    return int(np.bincount(tasks.executor[rows], tasks.busy[rows]).argmax())


def _beyond_other_tasks(tasks: TaskColumns, rows: Indices) -> Vector:
    """Returns the tasks' deserialisation waits and lags, less the means of the rest of their stage's wave."""
    waves, wave = np.unique(tasks.stage_wave[rows], return_inverse=True)
    own = np.column_stack([np.ones(len(rows)), tasks.deserialize_wait[rows], tasks.lag[rows]])
    others = tasks.wave_totals[waves].astype(float)
    np.subtract.at(others, wave, own)
    has_others = others[wave, 0] > 0
    means = others[wave[has_others], 1:] / others[wave[has_others], :1]
    beyond: Vector = (own[has_others, 1:] - means).clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO).T
    return beyond
