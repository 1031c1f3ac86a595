"""Records the nodes' background load in the controller, and shrinks a run's record to fit its SparkDiagnosis.

The background is the load of every pod that is not Spark's. The simulator places Spark's pods anew on top of it.
"""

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
from elbowroom.scheduling.placement.bandwidth import bandwidth_capacities, throughput
from elbowroom.scheduling.placement.node_fit import is_in_autoscaled_pool
from elbowroom.scheduling.placement.pressure import NodeReading
from elbowroom.scheduling.thresholds import PRESSURE_ON_UTILIZATION
from elbowroom.simulation.trace import UNMEASURED, BackgroundSample, NodeCapacity, RunEnvironment, pack_environment

MAX_HISTORY_SAMPLES = 96
MAX_UNUSED_NODES = 8
MAX_RECORDED_EXECUTORS = 1000
MAX_PACKED_BYTES = 6 * 1024
_BASE_PACKED_BYTES, _PACKED_BYTES_PER_NODE = 2048, 120  # These keep `kubectl describe` readable for a small run.
_MAX_NODES, _MAX_TOTAL_SAMPLES = 170, 1000  # More never fit, and downsampling them would take seconds.
_SAMPLES_PER_NODE = (48, 24, 12, 8, 5, 3, 2, 1)  # These are tried in turn.
_MERGES_WHEN_FULL = 12
_MIN_CHANGE_PERCENT = 8
_MAX_DEVIATION_PERCENT = 50
_NEW_POD_SECONDS = 60  # For this long, a pod's use may show only in its node's total.
# On a saturated node, bursting pods are taken to be starved if they use this much of their fair share and of the node.
_STARVED_FAIR_SHARE, _STARVED_NODE_SHARE = 0.6, 0.1


def node_capacity(node: Node, learned: Mapping[Bottleneck, float]) -> NodeCapacity:
    bandwidths, allocatable = bandwidth_capacities(node, learned), node.status.allocatable
    return NodeCapacity(
        cpu=quantity(node.status.capacity, "cpu"),
        allocatable_cpu=quantity(allocatable, "cpu"),
        allocatable_memory=quantity(allocatable, "memory"),
        disk=round(bandwidths.get(Bottleneck.DISK, 0)),
        network=round(bandwidths.get(Bottleneck.NETWORK, 0)),
        is_elastic=is_in_autoscaled_pool(node),
    )


def measure_background(
    capacity: NodeCapacity, pods: Sequence[Pod], readings: Sequence[NodeReading], usage: NodeUsage | None, now: float
) -> BackgroundSample:
    """The current background load of a node with these pods. It is unmeasured without a fresh reading."""
    fresh, cores, memory = pressure.fresh_readings(readings, now), capacity.cpu, capacity.allocatable_memory
    if not (fresh and cores and memory):
        return BackgroundSample(int(now))
    latest = fresh[-1]
    spark = {pod.full_name: pod for pod in pods if _is_spark_pod(pod)}
    others = {pod.full_name: pod for pod in pods if not _is_spark_pod(pod)}
    used = {name: latest.pods.get(name, 0) for name in others}
    bursting = [name for name, pod in others.items() if used[name] > pod.cpu_request]
    cpu, bursting_cpu = sum(used.values()), sum(used[name] for name in bursting)
    bursting_requests = sum(others[name].cpu_request for name in bursting)
    spark_requests = sum(pod.cpu_request for pod in spark.values())
    if not any(pod.is_younger_than(_NEW_POD_SECONDS, now) for pod in spark.values()):
        cpu += max(min(reading.cpu - sum(reading.pods.values()) for reading in fresh), 0)  # Use outside any pod.
    fair_share = bursting_requests / max(bursting_requests + spark_requests, 0.001)
    is_starved = bursting_cpu >= max(_STARVED_FAIR_SHARE * fair_share, _STARVED_NODE_SHARE) * cores
    if is_starved and latest.cpu >= PRESSURE_ON_UTILIZATION * cores:  # They would use the CPU that Spark's pods use.
        cpu, bursting_cpu = cores, bursting_cpu + max(cores - cpu, 0)
    disk, network = (
        _percent(throughput(usage, resource, others, now), bandwidth) if usage and bandwidth else UNMEASURED
        for resource, bandwidth in ((Bottleneck.DISK, capacity.disk), (Bottleneck.NETWORK, capacity.network))
    )
    return BackgroundSample(
        since=int(now),
        cpu=_percent(cpu, cores),
        bursting_cpu=_percent(bursting_cpu, cores),
        bursting_requests=_percent(bursting_requests, cores),
        cpu_requests=_percent(sum(pod.cpu_request for pod in others.values()), cores),
        memory_requests=_percent(sum(pod.memory_request for pod in others.values()), memory),
        memory=_percent(pressure.unreclaimable_memory(latest, usage, now), memory),
        disk=disk,
        network=network,
        spark_cpu=_percent(sum(latest.pods.get(name, 0) for name in spark), cores),
        spark_cpu_requests=_percent(spark_requests, cores),
        spark_memory_requests=_percent(sum(pod.memory_request for pod in spark.values()), memory),
    )


def append_sample(history: list[BackgroundSample], sample: BackgroundSample) -> list[BackgroundSample]:
    """Adds a sample to a node's history, unless it hardly differs from the last. A full history merges old samples."""
    if history and _distance(history[-1], sample) < _MIN_CHANGE_PERCENT:
        return history
    longer = [*history, sample]
    if len(longer) <= MAX_HISTORY_SAMPLES:
        return longer
    return _merge_similar(longer, _MERGES_WHEN_FULL, sample.since, spare_recent=True)


def samples_since(history: Sequence[BackgroundSample], start: int, origin: int) -> list[BackgroundSample]:
    """The history from `start` on, with times relative to `origin`."""
    first = max(bisect_right(history, start, key=lambda sample: sample.since) - 1, 0)
    return [replace(sample, since=max(sample.since, start) - origin) for sample in history[first:]]


def downsample(history: Sequence[BackgroundSample], limit: int, until: int) -> list[BackgroundSample]:
    """Merges samples until at most `limit` remain. `until` is the end of the last sample."""
    samples = list(history)
    while len(samples) > limit:
        samples = _merge_similar(samples, max((len(samples) - limit) // 2, 1), until)
    return samples


def pack_to_fit(environment: RunEnvironment, max_bytes: int) -> StoredTrace | None:
    """Packs as much of the environment as fits, or returns None if nothing does."""
    used_nodes = len({executor.node for executor in environment.executors})
    max_bytes = min(max_bytes, _BASE_PACKED_BYTES + _PACKED_BYTES_PER_NODE * used_nodes, MAX_PACKED_BYTES)
    candidates = map(pack_environment, _reductions(environment))
    return next((stored for stored in candidates if len(stored.data) <= max_bytes), None)


def _reductions(environment: RunEnvironment) -> Iterator[RunEnvironment]:
    """Yields ever smaller versions. Time resolution goes first, then unused nodes, and then the later executors."""
    reduced = _truncate(environment, _MAX_NODES, MAX_RECORDED_EXECUTORS)
    for limit in _SAMPLES_PER_NODE:
        if sum(min(len(node.background), limit) for node in reduced.nodes) <= _MAX_TOTAL_SAMPLES:
            coarser = [
                replace(node, background=downsample(node.background, limit, reduced.until)) for node in reduced.nodes
            ]
            reduced = replace(reduced, nodes=coarser)
            yield reduced
    while len(reduced.nodes) > 1 or len(reduced.executors) > 1:
        nodes, executors = len(reduced.nodes), len(reduced.executors)
        if nodes == 1 or executors > 8 * nodes:
            reduced = _truncate(reduced, nodes, executors * 4 // 5)
        else:
            reduced = _truncate(reduced, nodes * 4 // 5, executors)
        yield reduced


def _truncate(environment: RunEnvironment, nodes: int, executors: int) -> RunEnvironment:
    kept = [executor for executor in environment.executors[:executors] if executor.node < nodes]
    return replace(environment, nodes=environment.nodes[:nodes], executors=kept)


def _merge_similar(
    samples: Sequence[BackgroundSample], max_merges: int, until: int, *, spare_recent: bool = False
) -> list[BackgroundSample]:
    """Merges the adjacent samples that differ least, for the shortest time. The load of Spark's pods counts little."""
    durations = [max(end - start, 1) for start, end in pairwise([*(sample.since for sample in samples), until])]
    errors = [
        _distance(first, second, spark_weight=0.1)
        * min(seconds)
        / ((until - second.since + 60) ** 2 if spare_recent else 1)
        for (first, second), seconds in zip(pairwise(samples), pairwise(durations), strict=True)
    ]
    pairs: set[int] = set()
    for index in sorted(range(len(errors)), key=errors.__getitem__)[:max_merges]:
        if pairs.isdisjoint((index - 1, index + 1)):
            pairs.add(index)
    merged = list(samples)
    for index in sorted(pairs, reverse=True):
        weight = durations[index + 1] / sum(durations[index : index + 2])
        merged[index : index + 2] = [_weighted_mean(samples[index], samples[index + 1], weight)]
    return merged


def _weighted_mean(first: BackgroundSample, second: BackgroundSample, weight: float) -> BackgroundSample:
    """Merges two samples, of which the second has this weight."""
    values = (
        (b if weight > 0.5 else a) if UNMEASURED in (a, b) else round(a + weight * (b - a))
        for a, b in zip(astuple(first)[1:], astuple(second)[1:], strict=True)
    )
    mean = BackgroundSample(first.since, *values)
    gap = max(_gap(first.cpu, second.cpu), _gap(first.disk, second.disk), _gap(first.network, second.network))
    return replace(mean, deviation=min(mean.deviation + round(2 * weight * (1 - weight) * gap), _MAX_DEVIATION_PERCENT))


def _distance(first: BackgroundSample, second: BackgroundSample, spark_weight: float = 1) -> float:
    *others, cpu, cpu_requests, memory_requests, _ = map(_gap, astuple(first)[1:], astuple(second)[1:])
    return max(*others, spark_weight * max(cpu, cpu_requests, memory_requests))


def _gap(a: int, b: int) -> int:
    return 100 if (a == UNMEASURED) != (b == UNMEASURED) else abs(a - b)


def _is_spark_pod(pod: Pod) -> bool:
    return names.SPARK_ROLE in pod.metadata.labels and bool(attempt_id_of_pod(pod.metadata.labels))


def _percent(amount: float, total: float) -> int:
    return min(max(round(100 * amount / total), 0), 100)
