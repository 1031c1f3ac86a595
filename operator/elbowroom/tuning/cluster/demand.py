"""What each namespace used, and the quota and queue that its demand over time calls for."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from elbowroom.analysis.breakdown.slots import Level
from elbowroom.api.advice import NamespaceUsage, Prices, ResourceShare
from elbowroom.api.diagnosis import RunUsage
from elbowroom.prediction.numbers import rounded
from elbowroom.tuning.cluster.workload import HOUR, PastUse

LEAST_RUNS = 5
_HEADROOM = 1.2
_QUEUED_SHARE = 0.9
_AMOUNTS = {"cores": "cores", "memory_gib": "memory", "pods": "pods"}


def namespace_uses(runs: Sequence[PastUse], prices: Prices | None) -> list[NamespaceUsage]:
    grouped = defaultdict(list)
    for run in runs:
        grouped[run.job.namespace].append(run.usage)
    uses = (_use(namespace, usages, prices) for namespace, usages in sorted(grouped.items()))
    return sorted(uses, key=lambda one: -one.core_hours)


def _use(namespace: str, usages: list[RunUsage], prices: Prices | None) -> NamespaceUsage:
    cores, memory = sum(one.core_seconds for one in usages) / HOUR, sum(one.memory_seconds for one in usages) / HOUR
    quota = queue = None
    if len(usages) >= LEAST_RUNS:
        demands = {name: _peak_and_usual(usages, field) for name, field in _AMOUNTS.items()}
        quota = ResourceShare(**{name: _whole(_HEADROOM * peak) for name, (peak, _) in demands.items()})
        queue = ResourceShare(**{name: _whole(usual) for name, (_, usual) in demands.items()})
    return NamespaceUsage(
        namespace=namespace,
        runs=len(usages),
        core_hours=rounded(cores),
        memory_gib_hours=rounded(memory),
        cost=round(cores * prices.core_hour + memory * prices.gib_hour, 4) if prices else None,
        quota=quota,
        queue=queue,
    )


def _peak_and_usual(usages: list[RunUsage], field: str) -> tuple[float, float]:
    """A run counts at its own peak from start to end."""
    began, seconds, amounts = np.array([(one.started, one.seconds, getattr(one, field)) for one in usages], float).T
    ended = began + np.maximum(seconds, 0.001)
    demand, is_busy = Level.of(began, ended, amounts), Level.of(began, ended).counts[:-1] > 0
    levels, spans = demand.counts[:-1][is_busy], np.diff(demand.moments)[is_busy]
    usual = np.quantile(levels, _QUEUED_SHARE, weights=spans, method="inverted_cdf")
    return float(levels.max()), float(max(usual, amounts.max()))


def _whole(amount: float) -> int:
    return math.ceil(round(amount, 6))
