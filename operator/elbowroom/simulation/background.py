"""Tells a node's other pods from Spark's, which the simulator places anew, and keeps their load's history short."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import pairwise

from msgspec.structs import astuple, replace

from elbowroom.analysis.interference.usage import NodeUsage
from elbowroom.api import names
from elbowroom.api.applications.adapters import attempt_id_of_pod
from elbowroom.api.core import Node, Pod, quantity
from elbowroom.api.node_load import Bottleneck
from elbowroom.scheduling.placement import pressure
from elbowroom.scheduling.placement.node_fit import is_in_autoscaled_pool
from elbowroom.scheduling.placement.pressure import NodeReading
from elbowroom.scheduling.thresholds import MAX_READING_AGE_SECONDS, PRESSURE_ON_UTILIZATION
from elbowroom.simulation.circumstances import UNMEASURED, Background, Machine

MOST_REMEMBERED = 96
_JOINED_AT_ONCE = 12
_MOST_BLUR = 50
_REAL_CHANGE = 8  # Percent of the node.
_UNLISTED_SECONDS = 60  # For which a new pod's use may show in its node's total alone.
_NEARLY_ITS_SHARE = 0.6
_LEAST_PRESSED = 0.1  # Of the node.


def machine_of(node: Node, learned: Mapping[Bottleneck, float]) -> Machine:
    rates, allocatable = pressure.bandwidth_capacities(node, learned), node.status.allocatable
    return Machine(
        cpu=quantity(node.status.capacity, "cpu"),
        allocatable_cpu=quantity(allocatable, "cpu"),
        allocatable_memory=quantity(allocatable, "memory"),
        disk=round(rates.get(Bottleneck.DISK, 0)),
        network=round(rates.get(Bottleneck.NETWORK, 0)),
        is_elastic=is_in_autoscaled_pool(node),
    )


def background_of(
    machine: Machine, pods: Sequence[Pod], readings: Sequence[NodeReading], usage: NodeUsage | None, now: float
) -> Background:
    """`pods` are the node's."""
    fresh = [one for one in readings if now - one.time < MAX_READING_AGE_SECONDS]
    if not (fresh and machine.cpu and machine.allocatable_memory):
        return Background(int(now))
    spark, others = ({pod.full_name: pod for pod in pods if _is_sparks(pod) is its} for its in (True, False))
    used = {name: fresh[-1].pods.get(name, 0) for name in others}
    hungry = [name for name, pod in others.items() if used[name] > pod.cpu_request]
    hungry_cpu, hungry_requests = sum(used[name] for name in hungry), sum(others[name].cpu_request for name in hungry)
    spark_requests = sum(pod.cpu_request for pod in spark.values())
    cpu = sum(used.values())
    if not any(_age(pod, now) < _UNLISTED_SECONDS for pod in spark.values()):
        cpu += max(min(one.cpu - sum(one.pods.values()) for one in fresh), 0)  # Outside any pod.
    share = hungry_requests / max(hungry_requests + spark_requests, 0.001)
    is_pressed = hungry_cpu >= max(_NEARLY_ITS_SHARE * share, _LEAST_PRESSED) * machine.cpu
    if is_pressed and fresh[-1].cpu >= PRESSURE_ON_UTILIZATION * machine.cpu:  # They would take what Spark's pods do.
        cpu, hungry_cpu = machine.cpu, hungry_cpu + max(machine.cpu - cpu, 0)
    disk, network = (
        _percent(pressure.throughput(usage, one, others, now), capacity) if usage and capacity else UNMEASURED
        for one, capacity in ((Bottleneck.DISK, machine.disk), (Bottleneck.NETWORK, machine.network))
    )
    return Background(
        since=int(now),
        cpu=_percent(cpu, machine.cpu),
        bursting_cpu=_percent(hungry_cpu, machine.cpu),
        bursting_requests=_percent(hungry_requests, machine.cpu),
        cpu_requests=_percent(sum(pod.cpu_request for pod in others.values()), machine.cpu),
        memory_requests=_percent(sum(pod.memory_request for pod in others.values()), machine.allocatable_memory),
        memory=_percent(fresh[-1].memory or 0, machine.allocatable_memory),
        disk=disk,
        network=network,
        spark_cpu=_percent(sum(fresh[-1].pods.get(name, 0) for name in spark), machine.cpu),
        spark_cpu_requests=_percent(spark_requests, machine.cpu),
        spark_memory_requests=_percent(sum(pod.memory_request for pod in spark.values()), machine.allocatable_memory),
    )


def remembered(history: list[Background], new: Background) -> list[Background]:
    if history and _distance(history[-1], new) < _REAL_CHANGE:
        return history
    longer = [*history, new]
    return longer if len(longer) <= MOST_REMEMBERED else _joined(longer, _JOINED_AT_ONCE, new.since, spares_recent=True)


def between(history: Sequence[Background], start: int, origin: int) -> list[Background]:
    """From `start` on, with moments counted from `origin`."""
    first = max(bisect_right(history, start, key=lambda one: one.since) - 1, 0)
    return [replace(one, since=max(one.since, start) - origin) for one in history[first:]]


def thinned(history: Sequence[Background], most: int, until: int) -> list[Background]:
    rows = list(history)
    while len(rows) > most:
        rows = _joined(rows, max((len(rows) - most) // 2, 1), until)
    return rows


def _joined(rows: Sequence[Background], most: int, until: int, *, spares_recent: bool = False) -> list[Background]:
    """Joins the neighbouring spells that differ least, for the shortest time. Spark's own pods count for little."""
    lengths = [max(end - start, 1) for start, end in pairwise([*(one.since for one in rows), until])]
    losses = [
        _distance(first, second, spark_weight=0.1)
        * min(seconds)
        / ((until - second.since + 60) ** 2 if spares_recent else 1)
        for (first, second), seconds in zip(pairwise(rows), pairwise(lengths), strict=True)
    ]
    chosen: set[int] = set()
    for at in sorted(range(len(losses)), key=losses.__getitem__)[:most]:
        if chosen.isdisjoint((at - 1, at + 1)):
            chosen.add(at)
    fewer = list(rows)
    for at in sorted(chosen, reverse=True):
        fewer[at : at + 2] = [_mean(rows[at], rows[at + 1], lengths[at + 1] / sum(lengths[at : at + 2]))]
    return fewer


def _mean(first: Background, second: Background, weight: float) -> Background:
    """`weight` is the second's."""
    figures = (
        (two if weight > 0.5 else one) if UNMEASURED in (one, two) else round(one + weight * (two - one))
        for one, two in zip(astuple(first)[1:], astuple(second)[1:], strict=True)
    )
    mean = Background(first.since, *figures)
    gap = max(_gap(first.cpu, second.cpu), _gap(first.disk, second.disk), _gap(first.network, second.network))
    return replace(mean, blur=min(mean.blur + round(2 * weight * (1 - weight) * gap), _MOST_BLUR))


def _distance(first: Background, second: Background, spark_weight: float = 1) -> float:
    *others, cpu, cpu_requests, memory_requests, _ = map(_gap, astuple(first)[1:], astuple(second)[1:])
    return max(*others, spark_weight * max(cpu, cpu_requests, memory_requests))


def _gap(one: int, two: int) -> int:
    return 100 if (one == UNMEASURED) != (two == UNMEASURED) else abs(one - two)


def _is_sparks(pod: Pod) -> bool:
    return names.SPARK_ROLE in pod.metadata.labels and bool(attempt_id_of_pod(pod.metadata.labels))


def _age(pod: Pod, now: float) -> float:
    return now - pod.metadata.creation_timestamp.timestamp() if pod.metadata.creation_timestamp else float("inf")


def _percent(amount: float, whole: float) -> int:
    return min(max(round(100 * amount / whole), 0), 100)
