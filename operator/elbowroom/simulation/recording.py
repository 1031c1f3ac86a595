"""Tells a node's other pods from Spark's, which the simulator places anew, and keeps their load's history short."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from msgspec.structs import astuple, replace

from elbowroom.analysis.interference.usage import NodeUsage
from elbowroom.api import names
from elbowroom.api.applications.adapters import attempt_id_of_pod
from elbowroom.api.core import Node, Pod, quantity
from elbowroom.api.diagnosis import StoredTrace
from elbowroom.api.node_load import Bottleneck
from elbowroom.scheduling.placement import pressure
from elbowroom.scheduling.placement.node_fit import is_in_autoscaled_pool
from elbowroom.scheduling.placement.pressure import NodeReading
from elbowroom.scheduling.thresholds import MAX_READING_AGE_SECONDS, PRESSURE_ON_UTILIZATION
from elbowroom.simulation.trace import UNMEASURED, BackgroundSample, NodeCapacity, RunEnvironment, pack_environment

MAX_HISTORY_SAMPLES = 96
_JOINED_AT_ONCE = 12
_MOST_BLUR = 50
_REAL_CHANGE = 8  # Percent of the node.
_UNLISTED_SECONDS = 60  # For which a new pod's use may show in its node's total alone.
_NEARLY_ITS_SHARE = 0.6
_LEAST_PRESSED = 0.1  # Of the node.


def node_capacity(node: Node, learned: Mapping[Bottleneck, float]) -> NodeCapacity:
    rates, allocatable = pressure.bandwidth_capacities(node, learned), node.status.allocatable
    return NodeCapacity(
        cpu=quantity(node.status.capacity, "cpu"),
        allocatable_cpu=quantity(allocatable, "cpu"),
        allocatable_memory=quantity(allocatable, "memory"),
        disk=round(rates.get(Bottleneck.DISK, 0)),
        network=round(rates.get(Bottleneck.NETWORK, 0)),
        is_elastic=is_in_autoscaled_pool(node),
    )


def measure_background(
    machine: NodeCapacity, pods: Sequence[Pod], readings: Sequence[NodeReading], usage: NodeUsage | None, now: float
) -> BackgroundSample:
    """`pods` are the node's."""
    fresh = [one for one in readings if now - one.time < MAX_READING_AGE_SECONDS]
    if not (fresh and machine.cpu and machine.allocatable_memory):
        return BackgroundSample(int(now))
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
    return BackgroundSample(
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


def append_sample(history: list[BackgroundSample], new: BackgroundSample) -> list[BackgroundSample]:
    if history and _distance(history[-1], new) < _REAL_CHANGE:
        return history
    longer = [*history, new]
    return (
        longer
        if len(longer) <= MAX_HISTORY_SAMPLES
        else _joined(longer, _JOINED_AT_ONCE, new.since, spares_recent=True)
    )


def samples_since(history: Sequence[BackgroundSample], start: int, origin: int) -> list[BackgroundSample]:
    """From `start` on, with moments counted from `origin`."""
    first = max(bisect_right(history, start, key=lambda one: one.since) - 1, 0)
    return [replace(one, since=max(one.since, start) - origin) for one in history[first:]]


def downsample(history: Sequence[BackgroundSample], most: int, until: int) -> list[BackgroundSample]:
    rows = list(history)
    while len(rows) > most:
        rows = _joined(rows, max((len(rows) - most) // 2, 1), until)
    return rows


def _joined(
    rows: Sequence[BackgroundSample], most: int, until: int, *, spares_recent: bool = False
) -> list[BackgroundSample]:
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


def _mean(first: BackgroundSample, second: BackgroundSample, weight: float) -> BackgroundSample:
    """`weight` is the second's."""
    figures = (
        (two if weight > 0.5 else one) if UNMEASURED in (one, two) else round(one + weight * (two - one))
        for one, two in zip(astuple(first)[1:], astuple(second)[1:], strict=True)
    )
    mean = BackgroundSample(first.since, *figures)
    gap = max(_gap(first.cpu, second.cpu), _gap(first.disk, second.disk), _gap(first.network, second.network))
    return replace(mean, deviation=min(mean.deviation + round(2 * weight * (1 - weight) * gap), _MOST_BLUR))


def _distance(first: BackgroundSample, second: BackgroundSample, spark_weight: float = 1) -> float:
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


# MERGED: Fits a run's circumstances into the room that its SparkDiagnosis has.

MAX_UNUSED_NODES = 8
MAX_RECORDED_EXECUTORS = 1000
MAX_PACKED_BYTES = 6 * 1024
_USUAL_TRACE = 2048  # So that `kubectl describe` stays readable.
_BYTES_PER_NODE = 120
_SPELLS = (48, 24, 12, 8, 5, 3, 2, 1)
_MOST_NODES, _MOST_SPELLS = 170, 1000  # More never fit, and thinning them would take seconds.


def pack_to_fit(circumstances: RunEnvironment, room: int) -> StoredTrace | None:
    own = len({one.node for one in circumstances.executors})
    room = min(room, _USUAL_TRACE + _BYTES_PER_NODE * own, MAX_PACKED_BYTES)
    return next((kept for kept in map(pack_environment, _ever_smaller(circumstances)) if len(kept.data) <= room), None)


def _ever_smaller(whole: RunEnvironment) -> Iterator[RunEnvironment]:
    """Detail in time goes first, then the nodes that it did not use, and then its later executors."""
    less = _cut(whole, _MOST_NODES, MAX_RECORDED_EXECUTORS)
    for most in _SPELLS:
        if sum(min(len(one.background), most) for one in less.nodes) > _MOST_SPELLS:
            continue
        vaguer = [replace(one, background=downsample(one.background, most, whole.until)) for one in less.nodes]
        yield (less := replace(less, nodes=vaguer))
    while len(less.nodes) > 1 or len(less.executors) > 1:
        nodes, executors = len(less.nodes), len(less.executors)
        has_many_executors = nodes == 1 or executors > 8 * nodes
        yield (
            less := _cut(less, nodes, executors * 4 // 5)
            if has_many_executors
            else _cut(less, nodes * 4 // 5, executors)
        )


def _cut(whole: RunEnvironment, nodes: int, executors: int) -> RunEnvironment:
    placed = [one for one in whole.executors[:executors] if one.node < nodes]
    return replace(whole, nodes=whole.nodes[:nodes], executors=placed)
