"""How a node's resources would be shared if executors joined the pods that are there."""

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.api.node_load import Bottleneck, NodeLoad
from elbowroom.scheduling.admission.appetite import Appetite

SLOWED = 1.2
_STREAM_SHARE = 0.3  # What a newcomer gets of a full disk or link. Neither is shared by request.
_UNSEEN_WAIT = 0.1  # Of a task's time, since reading ahead hides some waiting.


class Guest(Struct, frozen=True, kw_only=True):
    """One application's executors on one node, taken together."""

    appetite: Appetite
    tasks: int
    cpu_request: float
    memory_request: float = 0

    def wants(self, bottleneck: Bottleneck) -> float:
        rate: float = getattr(self.appetite, bottleneck, 0)  # It has none for memory.
        return self.tasks * rate


def suffered(guest: Guest, load: NodeLoad) -> tuple[float, Bottleneck]:
    """How many times longer its tasks would take than on that node when empty, and for lack of what."""
    each = slowdowns(guest, load)
    worst = max(each, key=each.__getitem__)
    return each[worst], worst


def slowdowns(guest: Guest, load: NodeLoad) -> dict[Bottleneck, float]:
    each = {Bottleneck.CPU: 1.0}
    for bottleneck, supply in load.usage_by_resource.items():
        if bottleneck is Bottleneck.CPU:
            alone = min(guest.tasks, supply.capacity)
            share, stretch = guest.appetite.cpu, alone / min(alone, _cores_for(guest, load))
        else:
            # A task cannot be waiting for a disk or link while it is on a CPU.
            share = min(guest.wants(bottleneck) / supply.capacity, 1 - guest.appetite.cpu + _UNSEEN_WAIT)
            stretch = 1 / max(1 - supply.used / supply.capacity, _STREAM_SHARE)
        floor = SLOWED if supply.is_under_pressure and bottleneck in guest.appetite.slowed_by else 1
        each[bottleneck] = max(1 + share * (stretch - 1), floor)
    return each


def caused(guest: Guest, load: NodeLoad) -> float:
    """How many times longer the node's other pods would take, where the guest takes most from them."""
    harms = [1.0]
    for bottleneck, supply in load.usage_by_resource.items():
        spare = max(supply.capacity - supply.used, 0)
        if bottleneck is Bottleneck.CPU:
            taken, victims = min(guest.wants(bottleneck), _cores_for(guest, load)), load.bursting_cpu
        else:
            taken, victims = min(guest.wants(bottleneck), max(spare, _STREAM_SHARE * supply.capacity)), supply.used
        if victims >= 0.1 * supply.capacity:
            harms.append(victims / max(victims - max(taken - spare, 0), victims / 10))
    return max(harms)


def with_guest(load: NodeLoad, guest: Guest) -> NodeLoad:
    supplies = {
        bottleneck: replace(supply, used=min(supply.used + guest.wants(bottleneck), supply.capacity))
        for bottleneck, supply in load.usage_by_resource.items()
    }
    is_hungry = guest.wants(Bottleneck.CPU) > guest.cpu_request
    return replace(
        load,
        free_cpu=load.free_cpu - guest.cpu_request,
        free_memory=load.free_memory - guest.memory_request,
        usage_by_resource=supplies,
        bursting_cpu=load.bursting_cpu + is_hungry * guest.wants(Bottleneck.CPU),
        bursting_requests=load.bursting_requests + is_hungry * guest.cpu_request,
    )


def _cores_for(guest: Guest, load: NodeLoad) -> float:
    """What is idle, or its share by request of what the modest pods leave, whichever is more."""
    supply = load.usage_by_resource[Bottleneck.CPU]
    contested = supply.capacity - max(supply.used - load.bursting_cpu, 0)
    weight = max(guest.cpu_request, 0.002)
    return max(supply.capacity - supply.used, contested * weight / (weight + load.bursting_requests), weight)
