"""Names the pod whose use of a resource best matches an executor's slowdown over time, after Google's CPI2."""

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Mask
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.interference.usage import UsageMetric, WindowUsage

_METERS = {
    Reason.CPU_CONTENTION: UsageMetric.CPU,
    Reason.MEMORY_CONTENTION: UsageMetric.MEMORY,
    Reason.DISK_CONTENTION: UsageMetric.DISK,
    Reason.NETWORK_CONTENTION: UsageMetric.RECEIVED,
}
_LEAST_USE = {UsageMetric.CPU: 0.15, UsageMetric.MEMORY: 2**28, UsageMetric.DISK: 10**6, UsageMetric.RECEIVED: 10**6}
_STANDS_OUT = 0.4  # Of all that the other pods used, or began to use.


class Neighbour(Struct, frozen=True):
    pod: str  # As `namespace/name`.
    use: float  # Cores, bytes of memory, or bytes a second.


def likely_neighbour(readings: WindowUsage, reason: Reason, slow: Mask, healthy: Mask) -> Neighbour | None:
    """The pod that used more while the executor was slow than while it was not. Failing that, the hungriest."""
    meter, seconds = _METERS[reason], readings.ended - readings.began
    use = readings.of_others(meter)
    during = {pod: float(np.average(amounts[slow], weights=seconds[slow])) for pod, amounts in use.items()}
    rises = {}
    if healthy.any():
        rises = {pod: during[pod] - float(np.average(use[pod][healthy], weights=seconds[healthy])) for pod in use}
    for scores in (rises, during):
        if scores and scores[pod := max(scores, key=scores.__getitem__)] >= _LEAST_USE[meter]:
            stands_out = scores[pod] >= _STANDS_OUT * sum(max(score, 0) for score in scores.values())
            return Neighbour(pod, during[pod]) if stands_out else None
    return None
