"""A node with Spark's pods on it, and the conditions that one executor meets there."""

import math
from enum import IntEnum
from functools import lru_cache
from operator import add, sub
from typing import NamedTuple

from msgspec import Struct

from elbowroom.api.node_load import Bottleneck, NodeLoad, ResourceUsage
from elbowroom.scheduling.contention import NodeAssignment, slowdown_by_resource
from elbowroom.scheduling.thresholds import PRESSURE_ON_UTILIZATION
from elbowroom.simulation.trace import NodeCapacity


class Covariate(IntEnum):
    """The first three are the logarithms of the slowdowns that admission would expect."""

    CPU = 0
    DISK = 1
    NETWORK = 2
    MEMORY = 3  # 1 where the node is short of it.
    CROWDING = 4  # The share of the CPUs that others keep busy, which costs caches and hyperthreads.
    DRIVERS = 5  # For each CPU. They work in bursts, which a kubelet's figures smooth away.


Conditions = tuple[float, ...]
SHARED_RESOURCES = Bottleneck.CPU, Bottleneck.DISK, Bottleneck.NETWORK  # Of those first three.
_REMEMBERED = 20_000
NO_CONTENTION: Conditions = (0.0,) * len(Covariate)


class Consumption(NamedTuple):
    """In cores, and bytes a second."""

    cpu: float = 0
    bursting_cpu: float = 0
    bursting_requests: float = 0
    disk: float = 0
    network: float = 0
    drivers: float = 0


IDLE = Consumption()


class BackgroundLoad(Struct, frozen=True, kw_only=True, gc=False):
    """Of the pods that are not replayed."""

    use: Consumption = IDLE
    cpu_requests: float = 0
    memory_requests: float = 0
    memory_share: float = 0
    is_guess: bool = False
    deviation: float = 0  # As a share of the node.
    is_absent: bool = False  # A node that comes and goes, at a time when no trace saw it.


def consumption_of(guest: NodeAssignment) -> Consumption:
    cpu = guest.demand(Bottleneck.CPU)
    is_hungry = cpu > guest.cpu_request
    return Consumption(
        cpu,
        is_hungry * cpu,
        is_hungry * guest.cpu_request,
        guest.demand(Bottleneck.DISK),
        guest.demand(Bottleneck.NETWORK),
    )


class NodeModel:
    def __init__(self, machine: NodeCapacity) -> None:
        self.machine = machine
        self.load = BackgroundLoad()
        self._use = [0.0] * len(Consumption._fields)  # Of the replayed pods, like the next two.
        self._cpu_requests = 0.0
        self._memory_requests = 0.0

    @property
    def free_cpu(self) -> float:
        return self.machine.allocatable_cpu - self.load.cpu_requests - self._cpu_requests

    @property
    def free_memory(self) -> float:
        return self.machine.allocatable_memory - self.load.memory_requests - self._memory_requests

    def has_room(self, cpu: float, memory: float) -> bool:
        return self.free_cpu >= cpu - 1e-6 and self.free_memory >= memory

    def request(self, cpu: float, memory: float, sign: int) -> None:
        self._cpu_requests += sign * cpu
        self._memory_requests += sign * memory

    def use(self, use: Consumption, sign: int) -> None:
        # Rounded, so that a node returns to the very state that it was in.
        self._use = [round(total + sign * part, 6) for total, part in zip(self._use, use, strict=True)]

    def node_load(self) -> NodeLoad:
        return _node_load(self.machine, tuple(map(add, self.load.use, self._use)), self.load.memory_share)

    def conditions(self, guest: NodeAssignment, own: Consumption) -> Conditions:
        """`own` is what this executor adds to the node's use now."""
        others = tuple(map(sub, map(add, self.load.use, self._use), own))
        return _conditions(guest, self.machine, others, self.load.memory_share >= PRESSURE_ON_UTILIZATION)


@lru_cache(_REMEMBERED)
def _node_load(machine: NodeCapacity, use: tuple[float, ...], memory_share: float) -> NodeLoad:
    """With no requests, and no resource marked short."""
    cpu, hungry_cpu, hungry_requests, disk, network, _ = (max(amount, 0) for amount in use)
    supplies = {Bottleneck.CPU: ResourceUsage(machine.cpu, cpu), Bottleneck.MEMORY: ResourceUsage(1, memory_share)}
    if machine.disk:
        supplies[Bottleneck.DISK] = ResourceUsage(machine.disk, disk)
    if machine.network:
        supplies[Bottleneck.NETWORK] = ResourceUsage(machine.network, network)
    return NodeLoad(
        free_cpu=0,
        free_memory=0,
        usage_by_resource=supplies,
        bursting_cpu=hungry_cpu,
        bursting_requests=hungry_requests,
    )


@lru_cache(_REMEMBERED)
def _conditions(
    guest: NodeAssignment, machine: NodeCapacity, others: tuple[float, ...], lacks_memory: bool
) -> Conditions:
    """Rounded, so that few are distinct."""
    expected, use = slowdown_by_resource(guest, _node_load(machine, others, 0)), Consumption(*others)
    shares = min(use.cpu / machine.cpu, 1) * guest.profile.cpu, min(use.drivers / machine.cpu, 1)
    logarithms = (math.log(expected.get(lack, 1)) for lack in SHARED_RESOURCES)
    return tuple(round(value, 2) for value in (*logarithms, float(lacks_memory), *shares))
