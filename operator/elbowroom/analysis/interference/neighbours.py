"""Names the pod whose use of a resource best matches an executor's slowdown over time, after Google's CPI2."""

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Mask
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.interference.usage import UsageMetric, WindowUsage

_METRICS = {
    Reason.CPU_CONTENTION: UsageMetric.CPU,
    Reason.MEMORY_CONTENTION: UsageMetric.MEMORY,
    Reason.DISK_CONTENTION: UsageMetric.DISK,
    Reason.NETWORK_CONTENTION: UsageMetric.RECEIVED,
}
_MIN_USAGE = {UsageMetric.CPU: 0.15, UsageMetric.MEMORY: 2**28, UsageMetric.DISK: 10**6, UsageMetric.RECEIVED: 10**6}
_MIN_SHARE = 0.4  # Of all that the other pods used, or began to use.


class Neighbour(Struct, frozen=True):
    pod: str  # As `namespace/name`.
    use: float  # Cores, bytes of memory, or bytes per second.


def likely_neighbour(usage: WindowUsage, reason: Reason, slow: Mask, healthy: Mask) -> Neighbour | None:
    """Returns the pod whose usage rose most while the executor was slow, or else the heaviest user."""
    metric, seconds = _METRICS[reason], usage.ended - usage.began
    use = usage.of_others(metric)
    during = {pod: float(np.average(amounts[slow], weights=seconds[slow])) for pod, amounts in use.items()}
    rises = {}
    if healthy.any():
        rises = {pod: during[pod] - float(np.average(use[pod][healthy], weights=seconds[healthy])) for pod in use}
    for scores in (rises, during):
        if scores and scores[pod := max(scores, key=scores.__getitem__)] >= _MIN_USAGE[metric]:
            stands_out = scores[pod] >= _MIN_SHARE * sum(max(score, 0) for score in scores.values())
            return Neighbour(pod, during[pod]) if stands_out else None
    return None
