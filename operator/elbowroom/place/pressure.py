"""When a node counts as short of CPU, and how much room it has left."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from elbowroom.api.load import NodeLoad
from elbowroom.api.objects import Node, Pod
from elbowroom.units import parse_quantity

BUSY_SHARE = 0.85
CALM_SHARE = 0.7
READINGS_TO_FLIP = 2
READINGS_EXPIRE_SECONDS = 90


class NodeReading(Struct, frozen=True):
    time: float
    busy_share: float  # Of its CPU.


def is_short_of_cpu(readings: Sequence[NodeReading], was_short: bool, now: float) -> bool | None:
    """None without fresh readings. Two thresholds, each held for a while, keep the answer from flapping."""
    shares = {reading.time: reading.busy_share for reading in readings if now - reading.time < READINGS_EXPIRE_SECONDS}
    if not shares:
        return None
    latest = [shares[time] for time in sorted(shares)[-READINGS_TO_FLIP:]]
    if len(latest) < READINGS_TO_FLIP:
        return was_short
    return max(latest) >= CALM_SHARE if was_short else min(latest) >= BUSY_SHARE


def node_loads(nodes: Iterable[Node], pods: Iterable[Pod], short: Mapping[str, bool | None]) -> dict[str, NodeLoad]:
    cpu: dict[str, float] = defaultdict(float)
    memory: dict[str, float] = defaultdict(float)
    for pod in pods:
        if pod.spec.node_name and pod.status.phase not in ("Succeeded", "Failed"):
            cpu[pod.spec.node_name] += pod.cpu_request
            memory[pod.spec.node_name] += pod.memory_request
    return {
        node.metadata.name: NodeLoad(
            short_of_cpu=short.get(node.metadata.name),
            free_cpu=round(parse_quantity(node.status.allocatable.cpu) - cpu[node.metadata.name], 3),
            free_memory=round(parse_quantity(node.status.allocatable.memory) - memory[node.metadata.name]),
        )
        for node in nodes
    }
