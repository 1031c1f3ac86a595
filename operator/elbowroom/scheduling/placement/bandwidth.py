"""The throughput of a node's disk and link, and their capacities, which no kubelet reports."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

import numpy as np

from elbowroom.analysis.arrays import Vector
from elbowroom.analysis.interference.usage import WHOLE_NODE, NodeUsage, UsageMetric
from elbowroom.api.core import Node
from elbowroom.api.node_load import Bottleneck
from elbowroom.errors import InputError
from elbowroom.scheduling import thresholds
from elbowroom.units import parse_size

METERS = {Bottleneck.DISK: UsageMetric.DISK, Bottleneck.NETWORK: UsageMetric.RECEIVED}
_WINDOW_SECONDS = 20  # Counters are sampled at different moments, so their sum over a shorter time can overshoot.
_MAX_WINDOWS = 30


def bandwidth_capacities(node: Node, learned: Mapping[Bottleneck, float]) -> dict[Bottleneck, float]:
    """The known capacities of the node's disk and link. A label overrides a learned rate."""
    capacities = dict(learned)
    for resource in METERS:
        if label := node.metadata.labels.get(resource.capacity_label):
            with suppress(InputError):
                capacities[resource] = parse_size(label)
    return {resource: capacity for resource, capacity in capacities.items() if capacity > 0}


def throughput(usage: NodeUsage, resource: Bottleneck, pods: Iterable[str], now: float) -> float:
    """The pods' total disk or network traffic in bytes per second, from each pod's last two readings."""
    counters = (usage.users.get(pod, {}).get(METERS[resource]) for pod in pods)
    return sum(
        (series.values[-1] - series.values[-2]) / (series.times[-1] - series.times[-2])
        for series in counters
        if series and len(series.times) > 1 and now - series.times[-1] < thresholds.MAX_READING_AGE_SECONDS
    )


def node_throughput(usage: NodeUsage, resource: Bottleneck, pods: Collection[str], now: float) -> float:
    """The traffic of a node that now has these pods. It includes the host's own, and leaves out pods that have ended.

    The pods' sum is a lower bound, for a kubelet that does not see the node's own devices.
    """
    ended = (user for user in usage.users if user != WHOLE_NODE and user not in pods)
    whole = throughput(usage, resource, [WHOLE_NODE], now) - throughput(usage, resource, ended, now)
    return max(whole, throughput(usage, resource, pods, now))


def saturation_rate(usage: NodeUsage, resource: Bottleneck, executor: str, now: float) -> float | None:
    """The node's throughput, if the rest of its traffic has displaced this executor's. Otherwise it is None.

    The executor must have lost throughput, the others must have gained it, and the total must be near its peak. A busy
    neighbour alone shows nothing, and neither does an executor whose source has slowed down.
    """
    metric = METERS[resource]
    own = usage.users.get(executor, {}).get(metric)
    if not own or now - own.times[-1] >= thresholds.MAX_READING_AGE_SECONDS:
        return None
    windows = min(int((own.times[-1] - own.times[0]) / _WINDOW_SECONDS), _MAX_WINDOWS)
    if windows < 2:
        return None
    edges = own.times[-1] - _WINDOW_SECONDS * np.arange(windows, -1, -1)
    rates: dict[str, Vector] = {
        user: np.diff(np.interp(edges, series.times, series.values)) / _WINDOW_SECONDS
        for user, metrics in usage.users.items()
        if (series := metrics.get(metric))
    }
    whole_node = rates.pop(WHOLE_NODE, 0)
    totals = np.maximum(whole_node, np.sum(list(rates.values()), axis=0))
    others, best = totals - rates[executor], int(rates[executor].argmax())
    lost, gained = rates[executor][best] - rates[executor][-1], others[-1] - others[best]
    significant = thresholds.SIGNIFICANT_SLOWDOWN - 1
    has_lost = lost >= max(significant * rates[executor][-1], thresholds.MIN_IO_NEED_BYTES_PER_SECOND)
    have_others_gained = gained >= max(significant * others[best], lost / 2)
    floor = max(thresholds.PRESSURE_ON_UTILIZATION * totals.max(), thresholds.MIN_BANDWIDTH_BYTES_PER_SECOND)
    return float(totals.max()) if has_lost and have_others_gained and totals[-1] >= floor else None
