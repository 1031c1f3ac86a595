"""What a node is short of, and how much room it has left."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.interference.usage import NodeUsage, UsageMetric
from elbowroom.api import names
from elbowroom.api.applications.adapters import application_of_pod
from elbowroom.api.core import Node, Pod, quantity
from elbowroom.api.node_load import Bottleneck, NodeLoad, ResourceUsage
from elbowroom.errors import InputError
from elbowroom.scheduling.thresholds import (
    MAX_READING_AGE_SECONDS,
    PRESSURE_OFF_UTILIZATION,
    PRESSURE_ON_UTILIZATION,
    SUSTAINED_READINGS,
)
from elbowroom.units import parse_size

METERS = {Bottleneck.DISK: UsageMetric.DISK, Bottleneck.NETWORK: UsageMetric.RECEIVED}
_REAL_CHANGE = 0.1  # Of the node's capacity.
_MOST_NAMED = 3
_DRIVER_START_SECONDS = 120


class NodeReading(Struct, frozen=True):
    """Cores in use, and bytes that cannot be dropped as cached files can."""

    time: float
    cpu: float
    memory: float | None = None
    pods: dict[str, float] = {}  # Cores, by `namespace/name`.


def node_load(
    node: Node,
    pods: Sequence[Pod],
    readings: Sequence[NodeReading],
    usage: NodeUsage | None,
    learned: Mapping[Bottleneck, float],
    now: float,
) -> NodeLoad:
    """`pods` are the node's. `learned` has the rates at which its disk or link were seen to slow an executor."""
    by_name = {pod.full_name: pod for pod in pods if not _is_starting_driver(pod, now)}
    fresh = [one for one in readings if now - one.time < MAX_READING_AGE_SECONDS][-SUSTAINED_READINGS:]
    supplies = _supplies(node, by_name, fresh, usage, bandwidth_capacities(node, learned), now) if fresh else {}
    cores = {name: used for name, used in fresh[-1].pods.items() if name in by_name} if fresh else {}
    hungry = [name for name, used in cores.items() if used > by_name[name].cpu_request]
    lacks_something = any(supply.is_under_pressure for supply in supplies.values())
    return NodeLoad(
        free_cpu=round(quantity(node.status.allocatable, "cpu") - sum(pod.cpu_request for pod in pods), 3),
        free_memory=round(quantity(node.status.allocatable, "memory") - sum(pod.memory_request for pod in pods)),
        usage_by_resource=supplies,
        bursting_cpu=round(sum(cores[name] for name in hungry), 2),
        bursting_requests=round(sum(by_name[name].cpu_request for name in hungry), 3),
        applications=_main_applications(cores, by_name) if lacks_something else (),
    )


def with_imminent_pressure(load: NodeLoad) -> NodeLoad:
    """If its latest reading holds. By the time that a new job has executors, a busy node is labelled short."""
    filling = {
        name: replace(one, is_under_pressure=True)
        for name, one in load.usage_by_resource.items()
        if not one.is_under_pressure and one.used >= PRESSURE_ON_UTILIZATION * one.capacity
    }
    return replace(load, usage_by_resource=load.usage_by_resource | filling) if filling else load


def with_labelled_pressure(load: NodeLoad, node: Node) -> NodeLoad:
    """A node looks calmer as a moved executor ends, just when its replacement is placed. It stays as labelled."""
    kept = labelled_pressure(node).intersection(load.usage_by_resource)
    return replace(
        load,
        usage_by_resource=load.usage_by_resource
        | {name: replace(load.usage_by_resource[name], is_under_pressure=True) for name in kept},
    )


def labelled_pressure(node: Node) -> frozenset[Bottleneck]:
    """What the node's labels say that it is short of."""
    return frozenset(bottleneck for bottleneck in Bottleneck if bottleneck.pressure_label in node.metadata.labels)


def bandwidth_capacities(node: Node, learned: Mapping[Bottleneck, float]) -> dict[Bottleneck, float]:
    """Of its disk and link, where known. No kubelet tells them."""
    found = dict(learned)
    for bottleneck in METERS:
        try:
            found[bottleneck] = parse_size(node.metadata.labels.get(bottleneck.capacity_label, ""))
        except InputError:
            continue
    return {bottleneck: capacity for bottleneck, capacity in found.items() if capacity > 0}


def throughput(usage: NodeUsage, bottleneck: Bottleneck, pods: Collection[str], now: float) -> float:
    """Bytes a second, by each pod's last two readings."""
    series = (usage.users.get(pod, {}).get(METERS[bottleneck]) for pod in pods)
    fresh = (one for one in series if one and len(one.times) > 1 and now - one.times[-1] < MAX_READING_AGE_SECONDS)
    return sum((one.values[-1] - one.values[-2]) / (one.times[-1] - one.times[-2]) for one in fresh)


def has_changed_significantly(old: NodeLoad, new: NodeLoad) -> bool:
    def outline(load: NodeLoad) -> tuple[object, ...]:
        return load.free_cpu, load.free_memory, load.pressured_resources, set(load.usage_by_resource), load.applications

    if outline(old) != outline(new):
        return True
    changes = [
        (one.used - old.usage_by_resource[name].used) / one.capacity for name, one in new.usage_by_resource.items()
    ]
    if cpu := new.usage_by_resource.get(Bottleneck.CPU):
        changes.append((new.bursting_cpu - old.bursting_cpu) / cpu.capacity)
    return any(abs(change) >= _REAL_CHANGE for change in changes)


def _supplies(
    node: Node,
    pods: Collection[str],
    readings: Sequence[NodeReading],
    usage: NodeUsage | None,
    rates: Mapping[Bottleneck, float],
    now: float,
) -> dict[Bottleneck, ResourceUsage]:
    cores = _lasting_cores(readings, pods)
    uses = {
        Bottleneck.CPU: (quantity(node.status.capacity, "cpu"), cores),
        Bottleneck.MEMORY: (
            quantity(node.status.capacity, "memory"),
            [one.memory for one in readings if one.memory],
        ),
    }
    if usage:
        uses |= {one: (rate, [throughput(usage, one, pods, now)] * SUSTAINED_READINGS) for one, rate in rates.items()}
    return {
        bottleneck: ResourceUsage(
            capacity,
            round(min(latest[-1], capacity), 2),
            is_under_pressure([one / capacity for one in latest], bottleneck.pressure_label in node.metadata.labels),
        )
        for bottleneck, (capacity, latest) in uses.items()
        if capacity > 0 and latest
    }


def _lasting_cores(readings: Sequence[NodeReading], pods: Collection[str]) -> list[float]:
    """A reading is up to 20 s old, and a pod that has ended since presses on nobody.

    The kubelet stops listing such a pod at once, while the node's total still includes it.
    """
    cores = []
    ended: dict[str, float] = {}
    for reading in readings:
        ended |= {pod: used for pod, used in reading.pods.items() if pod not in pods}
        lasting = sum(used for pod, used in reading.pods.items() if pod in pods)
        cores.append(max(reading.cpu - sum(ended.values()), min(reading.cpu, lasting)))
    return cores


def is_under_pressure(shares: Sequence[float], was_short: bool) -> bool:
    """Two thresholds, each held for a while, keep the answer from flapping."""
    if len(shares) < SUSTAINED_READINGS:
        return was_short
    return max(shares) >= PRESSURE_OFF_UTILIZATION if was_short else min(shares) >= PRESSURE_ON_UTILIZATION


def _main_applications(cores: Mapping[str, float], pods: Mapping[str, Pod]) -> tuple[str, ...]:
    """None unless they use most of the node, since nobody knows when other pods will end."""
    by_application: Counter[str] = Counter()
    for name, used in cores.items():
        if application := application_of_pod(pods[name].metadata.labels):
            by_application[f"{pods[name].metadata.namespace}/{application[0]}"] += round(1000 * used)
    main = dict(by_application.most_common(_MOST_NAMED))
    return tuple(sorted(main)) if sum(main.values()) >= 500 * sum(cores.values()) else ()


def _is_starting_driver(pod: Pod, now: float) -> bool:
    """Its JVM is busy for a moment, just as its executors are placed, and then mostly waits for them."""
    created, is_driver = pod.metadata.creation_timestamp, pod.metadata.labels.get(names.SPARK_ROLE) == "driver"
    return is_driver and created is not None and now - created.timestamp() < _DRIVER_START_SECONDS
