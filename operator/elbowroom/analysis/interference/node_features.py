"""What node statistics say of each window, as shares of what the node has."""

from collections.abc import Mapping

import numpy as np

from elbowroom.analysis.interference.surroundings import Readings, Surroundings
from elbowroom.analysis.interference.task_features import Features
from elbowroom.analysis.interference.usage import WHOLE_NODE, Meter
from elbowroom.analysis.interference.windows import Vector, Windows

NODE_FEATURES = (
    *("resolution", "node_cpu", "own_cpu", "crowded_cpu", "throttled", "node_memory"),
    *(f"{whose}_{what}" for what in ("disk", "link") for whose in ("own", "others")),
    *("cpu_rivalry", "memory_rivalry", "disk_rivalry", "link_rivalry", "rivalry"),
    *("cpu_stall", "memory_stall", "disk_stall"),
)
_IN_USE = 0.4  # Of `own_disk` or `own_link`.
_FULL_MEMORY = 0.87
_TRICKLE = 10**6  # Bytes a second that explain nothing.


def node_features(windows: Windows, surroundings: Mapping[str, Surroundings]) -> Features:
    """All NaN in a window that has not been measured."""
    features = {name: np.full(len(windows), np.nan) for name in NODE_FEATURES}
    for number, executor in enumerate(windows.executor_ids):
        if around := surroundings.get(executor):
            rows = np.flatnonzero(windows.executor == number)
            readings = around.readings(windows.began[rows], windows.ended[rows])
            if readings and (covered := readings.covered()).any():
                for name, values in _measured(readings, np.minimum(windows.slots, windows.tasks)[rows]).items():
                    features[name][rows[covered]] = values[covered]
    return features


def _measured(readings: Readings, running: Vector) -> Features:
    usage = readings.usage
    own_cpu, node_cpu = readings.rate(Meter.CPU), readings.rate(Meter.CPU, WHOLE_NODE)
    wanted = np.minimum(running, usage.cores)
    features = {
        "resolution": np.minimum(readings.resolution(), 20),
        "node_cpu": node_cpu / usage.cores,
        "own_cpu": own_cpu / wanted,
        # The share of the cores that it wants which the others do not leave it.
        "crowded_cpu": np.clip((node_cpu - own_cpu - (usage.cores - wanted)) / wanted, 0, 1),
        "throttled": readings.rate(Meter.THROTTLED) / np.maximum(readings.rate(Meter.PERIODS), 1e-9),
        "node_memory": readings.level(Meter.MEMORY, WHOLE_NODE) / usage.memory_bytes,
    }
    for name, meter in (("disk", Meter.DISK), ("link", Meter.RECEIVED)):
        own, others = readings.rate(meter), readings.others(meter)
        features[f"own_{name}"] = own / (own + _TRICKLE)
        features[f"others_{name}"] = others / (own + others + _TRICKLE)
    rivalries = _rivalries(features, (readings.others(Meter.CPU) - (usage.cores - wanted)) / wanted)
    features |= rivalries | {"rivalry": np.max(list(rivalries.values()), axis=0)}
    for name, meter in (("cpu", Meter.CPU_STALL), ("memory", Meter.MEMORY_STALL), ("disk", Meter.DISK_STALL)):
        features[f"{name}_stall"] = readings.rate(meter) if _stalls_are_real(readings) else np.full(len(wanted), np.nan)
    return features


def _rivalries(features: Features, cpu_taken: Vector) -> Features:
    """From 0 to 1, how far other pods press on what this one uses. One scale lets each resource teach the others."""

    def needed(name: str) -> Vector:
        return np.minimum(features[f"own_{name}"] / _IN_USE, 1)

    return {
        "cpu_rivalry": np.clip(2 * cpu_taken, 0, 1),
        "memory_rivalry": needed("disk") * np.clip((features["node_memory"] - _FULL_MEMORY) / 0.05, 0, 1),
        "disk_rivalry": needed("disk") * features["others_disk"],
        "link_rivalry": needed("link") * features["others_link"],
    }


def _stalls_are_real(readings: Readings) -> bool:
    """On cgroup v1 they are reported, but always zero."""
    series = readings.series(Meter.CPU_STALL)
    return bool(series and series.values[-1] > 0)
