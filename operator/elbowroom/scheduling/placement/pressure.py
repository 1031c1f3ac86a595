"""Turns a node's kubelet readings into its load: its free requests, its utilization, and its pressure."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.interference.usage import NodeUsage, UsageMetric
from elbowroom.api import names
from elbowroom.api.applications.adapters import application_of_pod
from elbowroom.api.core import Node, Pod, quantity
from elbowroom.api.node_load import Bottleneck, NodeLoad, ResourceUsage
from elbowroom.errors import InputError
from elbowroom.scheduling import thresholds
from elbowroom.units import parse_size

METERS = {Bottleneck.DISK: UsageMetric.DISK, Bottleneck.NETWORK: UsageMetric.RECEIVED}
_MAX_LISTED_APPLICATIONS = 3


class NodeReading(Struct, frozen=True):
    """One sample from a kubelet."""

    time: float
    cpu: float  # Cores in use.
    memory: float | None = None  # Bytes that the kernel cannot reclaim, so without the page cache.
    pods: dict[str, float] = {}  # Cores in use, by `namespace/name`.


def node_load(
    node: Node,
    pods: Sequence[Pod],
    readings: Sequence[NodeReading],
    usage: NodeUsage | None,
    learned: Mapping[Bottleneck, float],
    now: float,
) -> NodeLoad:
    """The load of a node with these pods. `learned` has the rates at which its disk or link slowed an executor."""
    by_name = {pod.full_name: pod for pod in pods if not _is_starting_driver(pod, now)}
    fresh = fresh_readings(readings, now)[-thresholds.SUSTAINED_READINGS :]
    by_resource = _resource_usage(node, by_name, fresh, usage, learned, now) if fresh else {}
    cores = {name: used for name, used in fresh[-1].pods.items() if name in by_name} if fresh else {}
    bursting = [name for name, used in cores.items() if used > by_name[name].cpu_request]
    has_pressure = any(resource.is_under_pressure for resource in by_resource.values())
    return NodeLoad(
        free_cpu=round(quantity(node.status.allocatable, "cpu") - sum(pod.cpu_request for pod in pods), 3),
        free_memory=round(quantity(node.status.allocatable, "memory") - sum(pod.memory_request for pod in pods)),
        usage_by_resource=by_resource,
        bursting_cpu=round(sum(cores[name] for name in bursting), 2),
        bursting_requests=round(sum(by_name[name].cpu_request for name in bursting), 3),
        applications=_heaviest_applications(cores, by_name) if has_pressure else (),
    )


def fresh_readings(readings: Sequence[NodeReading], now: float) -> list[NodeReading]:
    return [reading for reading in readings if now - reading.time < thresholds.MAX_READING_AGE_SECONDS]


def is_under_pressure(utilizations: Sequence[float], was_under_pressure: bool) -> bool:
    """Whether a resource is under pressure after these latest readings. Hysteresis keeps the answer from flapping."""
    if len(utilizations) < thresholds.SUSTAINED_READINGS:
        return was_under_pressure
    if was_under_pressure:
        return max(utilizations) >= thresholds.PRESSURE_OFF_UTILIZATION
    return min(utilizations) >= thresholds.PRESSURE_ON_UTILIZATION


def with_imminent_pressure(load: NodeLoad) -> NodeLoad:
    """Counts one high reading as pressure, because the node will be labelled before a new job has executors."""
    high = [
        resource
        for resource, usage in load.usage_by_resource.items()
        if not usage.is_under_pressure and usage.used >= thresholds.PRESSURE_ON_UTILIZATION * usage.capacity
    ]
    return _with_pressure(load, high) if high else load


def with_labelled_pressure(load: NodeLoad, node: Node) -> NodeLoad:
    """Keeps the pressure that the node's labels show, for use while an executor is being moved off the node.

    The node looks less busy as the evicted executor ends, which is just when its replacement is placed.
    """
    return _with_pressure(load, labelled_pressure(node).intersection(load.usage_by_resource))


def labelled_pressure(node: Node) -> frozenset[Bottleneck]:
    return frozenset(resource for resource in Bottleneck if resource.pressure_label in node.metadata.labels)


def bandwidth_capacities(node: Node, learned: Mapping[Bottleneck, float]) -> dict[Bottleneck, float]:
    """The known capacities of the node's disk and link, which no kubelet reports. A label overrides a learned rate."""
    capacities = dict(learned)
    for resource in METERS:
        with suppress(InputError):
            capacities[resource] = parse_size(node.metadata.labels.get(resource.capacity_label, ""))
    return {resource: capacity for resource, capacity in capacities.items() if capacity > 0}


def throughput(usage: NodeUsage, resource: Bottleneck, pods: Collection[str], now: float) -> float:
    """The pods' total disk or network traffic in bytes per second, from each pod's last two readings."""
    counters = (usage.users.get(pod, {}).get(METERS[resource]) for pod in pods)
    return sum(
        (series.values[-1] - series.values[-2]) / (series.times[-1] - series.times[-2])
        for series in counters
        if series and len(series.times) > 1 and now - series.times[-1] < thresholds.MAX_READING_AGE_SECONDS
    )


def has_changed_significantly(old: NodeLoad, new: NodeLoad) -> bool:
    """Whether the new load differs enough from the published one to be published."""

    def exact_parts(load: NodeLoad) -> tuple[object, ...]:
        return load.free_cpu, load.free_memory, load.pressured_resources, set(load.usage_by_resource), load.applications

    if exact_parts(old) != exact_parts(new):
        return True
    changes = [
        (usage.used - old.usage_by_resource[resource].used) / usage.capacity
        for resource, usage in new.usage_by_resource.items()
    ]
    if cpu := new.usage_by_resource.get(Bottleneck.CPU):
        changes.append((new.bursting_cpu - old.bursting_cpu) / cpu.capacity)
    return any(abs(change) >= thresholds.MIN_PUBLISHED_CHANGE for change in changes)


def _with_pressure(load: NodeLoad, resources: Collection[Bottleneck]) -> NodeLoad:
    pressured = {resource: replace(load.usage_by_resource[resource], is_under_pressure=True) for resource in resources}
    return replace(load, usage_by_resource=load.usage_by_resource | pressured)


def _resource_usage(
    node: Node,
    pods: Collection[str],
    readings: Sequence[NodeReading],
    usage: NodeUsage | None,
    learned: Mapping[Bottleneck, float],
    now: float,
) -> dict[Bottleneck, ResourceUsage]:
    capacities = {
        resource: quantity(node.status.capacity, resource) for resource in (Bottleneck.CPU, Bottleneck.MEMORY)
    }
    samples = {
        Bottleneck.CPU: _cores_without_ended_pods(readings, pods),
        Bottleneck.MEMORY: [reading.memory for reading in readings if reading.memory],
    }
    if usage:
        for resource, capacity in bandwidth_capacities(node, learned).items():
            capacities[resource] = capacity
            samples[resource] = [throughput(usage, resource, pods, now)] * thresholds.SUSTAINED_READINGS
    labelled = labelled_pressure(node)
    return {
        resource: ResourceUsage(
            capacity,
            round(min(samples[resource][-1], capacity), 2),
            is_under_pressure([used / capacity for used in samples[resource]], resource in labelled),
        )
        for resource, capacity in capacities.items()
        if capacity > 0 and samples[resource]
    }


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
    created, is_driver = pod.metadata.creation_timestamp, pod.metadata.labels.get(names.SPARK_ROLE) == "driver"
    return is_driver and created is not None and now - created.timestamp() < thresholds.DRIVER_STARTUP_SECONDS
