"""Turns a node's kubelet readings into its load: its free requests, its utilization, and its pressure.

A resource is under pressure when too little of it is idle for another executor, or when it is seen to slow pods.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.interference.usage import WHOLE_NODE, NodeUsage, UsageMetric
from elbowroom.api import names
from elbowroom.api.applications.adapters import application_of_pod
from elbowroom.api.core import Node, Pod, quantity
from elbowroom.api.node_load import Bottleneck, NodeLoad, ResourceUsage
from elbowroom.scheduling import thresholds
from elbowroom.scheduling.placement.bandwidth import bandwidth_capacities, node_throughput

_AMPLE_HEADROOM = {Bottleneck.CPU: thresholds.AMPLE_CPU_CORES, Bottleneck.MEMORY: thresholds.AMPLE_MEMORY_BYTES}
_MAX_LISTED_APPLICATIONS = 3
_MAX_MEMORY_AGE_SECONDS = 600  # At 5,000 nodes, cAdvisor is read only every seven minutes.
_MIN_STALLED_CORES = 0.1  # The stalls of pods that use less than this in all are noise.
_MAX_STALL = 0.9


class NodeReading(Struct, frozen=True):
    """One sample from a kubelet."""

    time: float
    cpu: float  # Cores in use.
    memory: float | None = None  # RSS, which leaves out the page cache and tmpfs.
    pods: dict[str, float] = {}  # Cores in use, by `namespace/name`.
    working_set: float = 0  # This includes tmpfs, but also the active page cache.
    cpu_stalls: dict[str, float] = {}  # By pod: the share of time in which all its threads waited for a CPU (PSI).
    disk_stall: float = 0  # The share of time in which some of the node's threads waited for I/O (PSI).


def node_load(
    node: Node,
    pods: Sequence[Pod],
    readings: Sequence[NodeReading],
    usage: NodeUsage | None,
    learned: Mapping[Bottleneck, float],
    now: float,
    previous: NodeLoad | None = None,
) -> NodeLoad:
    """The load of a node with these pods. `learned` has the rates at which its disk or link was seen to saturate.

    Hysteresis continues from the `previous` result, or from the node's labels if there is none.
    """
    free_cpu = round(quantity(node.status.allocatable, "cpu") - sum(pod.cpu_request for pod in pods), 3)
    free_memory = round(quantity(node.status.allocatable, "memory") - sum(pod.memory_request for pod in pods))
    if not (fresh := fresh_readings(readings, now)[-thresholds.SUSTAINED_READINGS :]):
        return NodeLoad(free_cpu=free_cpu, free_memory=free_memory)
    by_name = {pod.full_name: pod for pod in pods if not _is_starting_driver(pod, now)}
    before = previous.pressured_resources if previous and previous.usage_by_resource else labelled_pressure(node)
    was_stalled = previous is not None and Bottleneck.CPU in previous.stalls
    was_scarce = before - {Bottleneck.CPU} if was_stalled else before

    by_resource = {
        resource: ResourceUsage(
            capacity,
            round(min(used[-1], capacity), 2),
            is_under_pressure(resource, capacity, used, free_cpu, was_under_pressure=resource in was_scarce),
        )
        for resource, (capacity, used) in _samples(node, by_name, fresh, usage, learned, before, now).items()
        if capacity > 0 and used
    }
    # Where CPU is scarce, requests decide who stalls. A starting driver stalls other pods only briefly.
    cpu, stalls = by_resource.get(Bottleneck.CPU), {}
    if cpu and not cpu.is_under_pressure and len(by_name) == len(pods):
        limit = cpu.capacity - _min_headroom(Bottleneck.CPU, cpu.capacity, free_cpu)
        shares = [_cpu_stall(reading, by_name) if reading.cpu < limit else 0 for reading in fresh]
        if _is_stalled(shares, thresholds.CPU_PRESSURE_STALL, was_stalled):
            stalls[Bottleneck.CPU] = round(min(shares[-1], _MAX_STALL), 2)

    cores = {name: used for name, used in fresh[-1].pods.items() if name in by_name}
    bursting = [name for name, used in cores.items() if used > by_name[name].cpu_request]
    has_pressure = any(resource.is_under_pressure for resource in by_resource.values())
    return NodeLoad(
        free_cpu=free_cpu,
        free_memory=free_memory,
        usage_by_resource=by_resource,
        bursting_cpu=round(sum(cores[name] for name in bursting), 2),
        bursting_requests=round(sum(by_name[name].cpu_request for name in bursting), 3),
        applications=_heaviest_applications(cores, by_name) if has_pressure else (),
        stalls=stalls,
    )


def fresh_readings(readings: Sequence[NodeReading], now: float) -> list[NodeReading]:
    return [reading for reading in readings if now - reading.time < thresholds.MAX_READING_AGE_SECONDS]


def is_under_pressure(
    resource: Bottleneck, capacity: float, used: Sequence[float], free_cpu: float, *, was_under_pressure: bool
) -> bool:
    """Whether these latest readings leave too little headroom. Hysteresis keeps the answer from flapping."""
    if len(used) < thresholds.SUSTAINED_READINGS:
        return was_under_pressure
    idle = capacity - (max(used) if was_under_pressure else min(used))
    return idle <= _min_headroom(resource, capacity, free_cpu, was_under_pressure=was_under_pressure)


def unreclaimable_memory(reading: NodeReading, usage: NodeUsage | None, now: float) -> float:
    """The node's memory use with tmpfs and without the page cache. Without a figure from cAdvisor, it is the RSS."""
    series = usage.users.get(WHOLE_NODE, {}).get(UsageMetric.MEMORY) if usage else None
    measured = series.values[-1] if series and now - series.times[-1] < _MAX_MEMORY_AGE_SECONDS else 0
    return max(reading.memory or 0, min(measured, reading.working_set or measured))


def may_have_hidden_memory(node: Node, reading: NodeReading) -> bool:
    """Whether tmpfs may be what fills the node's memory. Only cAdvisor tells it apart from the page cache."""
    capacity = quantity(node.status.capacity, "memory")
    return (reading.memory or 0) < capacity - _min_headroom(Bottleneck.MEMORY, capacity, 0) <= reading.working_set


def may_have_saturated_disk(reading: NodeReading) -> bool:
    """Whether the node waits for I/O so much that its disk's throughput is needed, which only cAdvisor reports."""
    return reading.disk_stall >= thresholds.DISK_PRESSURE_STALL / thresholds.PRESSURE_HYSTERESIS


def with_imminent_pressure(load: NodeLoad) -> NodeLoad:
    """Counts one high reading as pressure, because the node will be labelled before a new job has executors."""
    high = [
        resource
        for resource, usage in load.usage_by_resource.items()
        if not usage.is_under_pressure
        and usage.used >= thresholds.PRESSURE_ON_UTILIZATION * usage.capacity
        and usage.capacity - usage.used <= _min_headroom(resource, usage.capacity, load.free_cpu)
    ]
    return _with_pressure(load, high) if high else load


def with_reported_pressure(load: NodeLoad, stalls: Mapping[Bottleneck, float]) -> NodeLoad:
    """Adds pressure on the resources that recently slowed an executor. A stall that the kubelet measured is kept."""
    return replace(load, stalls={**stalls, **load.stalls}) if stalls else load


def with_labelled_pressure(load: NodeLoad, node: Node) -> NodeLoad:
    """Keeps the pressure that the node's labels show, for use while an executor is being moved off the node.

    The node looks less busy as the evicted executor ends, which is just when its replacement is placed.
    """
    return _with_pressure(load, labelled_pressure(node).intersection(load.usage_by_resource))


def labelled_pressure(node: Node) -> frozenset[Bottleneck]:
    return frozenset(resource for resource in Bottleneck if resource.pressure_label in node.metadata.labels)


def has_changed_significantly(old: NodeLoad, new: NodeLoad) -> bool:
    """Whether the new load differs enough from the published one to be published."""

    def exact_parts(load: NodeLoad) -> tuple[object, ...]:
        room = load.free_cpu, load.free_memory, load.has_reserve
        return room, load.pressured_resources, set(load.usage_by_resource), load.applications

    if exact_parts(old) != exact_parts(new):
        return True
    changes = [
        change / usage.capacity
        for resource, usage in new.usage_by_resource.items()
        for before in [old.usage_by_resource[resource]]
        for change in (usage.used - before.used, usage.capacity - before.capacity)
    ]
    changes += [new.stalls.get(resource, 0) - old.stalls.get(resource, 0) for resource in new.pressured_resources]
    if cpu := new.usage_by_resource.get(Bottleneck.CPU):
        changes.append((new.bursting_cpu - old.bursting_cpu) / cpu.capacity)
    return any(abs(change) >= thresholds.MIN_PUBLISHED_CHANGE for change in changes)


def _with_pressure(load: NodeLoad, resources: Collection[Bottleneck]) -> NodeLoad:
    pressured = {resource: replace(load.usage_by_resource[resource], is_under_pressure=True) for resource in resources}
    return replace(load, usage_by_resource=load.usage_by_resource | pressured)


def _min_headroom(resource: Bottleneck, capacity: float, free_cpu: float, *, was_under_pressure: bool = False) -> float:
    """How much of a resource must be idle for the node to be free of pressure."""
    headroom = min((1 - thresholds.PRESSURE_ON_UTILIZATION) * capacity, _AMPLE_HEADROOM.get(resource, math.inf))
    headroom *= thresholds.PRESSURE_HYSTERESIS if was_under_pressure else 1
    if resource is not Bottleneck.CPU:
        return headroom
    # If most of the unrequested CPU is idle, a pod that fits gets what it requests. Only a nearly full node is left.
    return min(headroom, max(free_cpu * (0.75 if was_under_pressure else 0.5), headroom / 3))


def _is_stalled(shares: Sequence[float], threshold: float, was_stalled: bool) -> bool:
    if was_stalled:
        return max(shares) >= threshold / thresholds.PRESSURE_HYSTERESIS
    return len(shares) >= thresholds.SUSTAINED_READINGS and min(shares) >= threshold


def _cpu_stall(reading: NodeReading, pods: Mapping[str, Pod]) -> float:
    """The mean stall of the pods that have no CPU limit, weighted by their use.

    Throttling counts as a stall, both in the pod and in the node's own figure, so neither shows a lack of CPU.
    """
    if not reading.cpu_stalls:
        return 0
    cores = {name: used for name, used in reading.pods.items() if name in pods and not _has_cpu_limit(pods[name])}
    if (total := sum(cores.values())) < _MIN_STALLED_CORES:
        return 0
    return sum(used * reading.cpu_stalls.get(name, 0) for name, used in cores.items()) / total


def _has_cpu_limit(pod: Pod) -> bool:
    containers = (*pod.spec.init_containers, *pod.spec.containers)
    requirements = (pod.spec.resources, *(container.resources for container in containers))
    return any(quantity(required.limits, "cpu") for required in requirements)


def _samples(
    node: Node,
    pods: Collection[str],
    readings: Sequence[NodeReading],
    usage: NodeUsage | None,
    learned: Mapping[Bottleneck, float],
    pressured: Collection[Bottleneck],
    now: float,
) -> dict[Bottleneck, tuple[float, list[float]]]:
    """Each resource's capacity and its latest use. A disk or link is left out unless its capacity is known."""
    memory = [unreclaimable_memory(reading, usage, now) for reading in readings if reading.memory]
    samples = {
        Bottleneck.CPU: (quantity(node.status.capacity, "cpu"), _cores_without_ended_pods(readings, pods)),
        Bottleneck.MEMORY: (quantity(node.status.capacity, "memory"), memory),
    }
    if not usage:
        return samples
    capacities, stalls = bandwidth_capacities(node, learned), [reading.disk_stall for reading in readings]
    if _is_stalled(stalls, thresholds.DISK_PRESSURE_STALL, Bottleneck.DISK in pressured):
        # A disk that keeps the node waiting carries all that it can. This holds only for as long as the stall does.
        rate = node_throughput(usage, Bottleneck.DISK, pods, now)
        if rate >= thresholds.MIN_BANDWIDTH_BYTES_PER_SECOND:
            capacities.setdefault(Bottleneck.DISK, round(rate))
    for resource, capacity in capacities.items():
        samples[resource] = capacity, [node_throughput(usage, resource, pods, now)] * thresholds.SUSTAINED_READINGS
    return samples


def _cores_without_ended_pods(readings: Sequence[NodeReading], pods: Collection[str]) -> list[float]:
    """Each reading's CPU use, less that of pods that have ended since. A reading is up to 20 seconds old.

    The kubelet stops listing an ended pod at once, while the node's total still includes it.
    """
    cores = []
    ended: dict[str, float] = {}
    for reading in readings:
        ended |= {pod: used for pod, used in reading.pods.items() if pod not in pods}
        running = sum(used for pod, used in reading.pods.items() if pod in pods)
        cores.append(max(reading.cpu - sum(ended.values()), min(reading.cpu, running)))
    return cores


def _heaviest_applications(cores: Mapping[str, float], pods: Mapping[str, Pod]) -> tuple[str, ...]:
    """The Spark applications that use the most CPU, from which the length of a hold is estimated.

    It is empty unless they account for half of the pods' use, because nobody knows when other pods will end.
    """
    millicores: Counter[str] = Counter()
    for name, used in cores.items():
        if application := application_of_pod(pods[name].metadata.labels):
            millicores[f"{pods[name].metadata.namespace}/{application[0]}"] += round(1000 * used)
    heaviest = dict(millicores.most_common(_MAX_LISTED_APPLICATIONS))
    return tuple(sorted(heaviest)) if sum(heaviest.values()) >= 500 * sum(cores.values()) else ()


def _is_starting_driver(pod: Pod, now: float) -> bool:
    is_driver = pod.metadata.labels.get(names.SPARK_ROLE) == "driver"
    return is_driver and pod.is_younger_than(thresholds.DRIVER_STARTUP_SECONDS, now)
