"""The baseline policy: evict an executor from the busiest node, and leave its replacement to the default scheduler."""

from collections.abc import Mapping, Sequence

from elbowroom.scheduling.placement.pressure import NodeReading

BUSY_CORES = 0.85
# A lone executor fills one of the lab's nodes. So other pods, drivers aside, must use this much.
OTHERS_CORES = 1 / 3
MAX_EVICTIONS, COOLDOWN_SECONDS = 2, 120  # As in a default SparkPolicy.


def pod_to_evict(
    readings: Mapping[str, Sequence[NodeReading]], executors: Mapping[str, str], earlier: Sequence[float], now: float
) -> str | None:
    """`readings` are by node, oldest first. `executors` gives each running one's node, by `namespace/name`."""
    if len(earlier) >= MAX_EVICTIONS or any(now - moment < COOLDOWN_SECONDS for moment in earlier):
        return None
    crowded = [
        (readings[node][-1].cpu, pod)
        for pod, node in executors.items()
        if len(readings.get(node, ())) > 1 and all(_is_crowded(reading, pod) for reading in readings[node][-2:])
    ]
    return max(crowded)[1] if crowded else None


def _is_crowded(reading: NodeReading, pod: str) -> bool:
    others = sum(cores for name, cores in reading.pods.items() if name != pod and not name.endswith("-driver"))
    return pod in reading.pods and reading.cpu >= BUSY_CORES and others >= OTHERS_CORES
