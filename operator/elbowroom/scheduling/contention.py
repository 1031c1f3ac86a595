"""What a job's executors need of a node, from its profile."""

from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.finding import CONTENDED_RESOURCE
from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.node_load import Bottleneck, NodeLoad
from elbowroom.api.profile import ProfileDigest, ResourceDemand
from elbowroom.scheduling.thresholds import SIGNIFICANT_SLOWDOWN

_USUAL_CPU = 0.9
_LEAST_CPU = 0.2
_CPU_BOUND = 0.6
_LEAST_RATE = 2e6  # Bytes a second.


class ResourceProfile(Struct, frozen=True, kw_only=True):
    """Of one running task, in cores and bytes a second. The defaults are for a job that has never run."""

    cpu: float = _USUAL_CPU
    disk: float = 0
    network: float = 0
    needs: frozenset[Bottleneck] = frozenset(Bottleneck)
    slowed_by: frozenset[Bottleneck] = frozenset()

    @property
    def bottleneck(self) -> Bottleneck | None:
        """None for a job that mostly waits for something outside the node."""
        if self.cpu >= _CPU_BOUND:
            return Bottleneck.CPU
        rate, busiest = max((self.disk, Bottleneck.DISK), (self.network, Bottleneck.NETWORK))
        return busiest if rate >= _LEAST_RATE else None


def resource_profile_of(application: Application, profile: ProfileDigest | None) -> ResourceProfile:
    if not (profile and (demand := profile.status.demand)):
        return ResourceProfile()
    # What slows this very run counts too, or a moved executor's replacement could meet it again.
    earlier = {resource for reason, resource in CONTENDED_RESOURCE.items() if reason in profile.status.slowed_by}
    return profile_from_demand(demand, contended_resources(application) | earlier)


def contention_annotations(reasons: Collection[str]) -> dict[str, str | None]:
    """The annotation that tells the webhook what slows a run, given the reasons of its current findings."""
    resources = [resource for reason, resource in CONTENDED_RESOURCE.items() if reason in reasons]
    return {names.CONTENDED_RESOURCES: " ".join(resources) or None}


def contended_resources(application: Application) -> frozenset[Bottleneck]:
    """The resources whose contention slows the application's current run."""
    listed = application.annotations.get(names.CONTENDED_RESOURCES, "").split()
    return frozenset(resource for resource in Bottleneck if resource in listed)


def profile_from_demand(demand: ResourceDemand, slowed_by: frozenset[Bottleneck] = frozenset()) -> ResourceProfile:
    cpu = _USUAL_CPU if demand.cpu_cores is None else min(demand.cpu_cores, 1)
    disk, network = demand.disk_bytes_per_second, demand.network_bytes_per_second
    uses = {
        Bottleneck.CPU: cpu >= _LEAST_CPU,
        Bottleneck.MEMORY: disk >= _LEAST_RATE,  # To cache its shuffle files.
        Bottleneck.DISK: disk >= _LEAST_RATE,
        Bottleneck.NETWORK: network >= _LEAST_RATE,
    }
    needs = frozenset(filter(uses.__getitem__, uses)) | slowed_by
    return ResourceProfile(cpu=cpu, disk=disk, network=network, needs=needs, slowed_by=slowed_by)


# MERGED: How a node's resources would be shared if executors joined the pods that are there.

_STREAM_SHARE = 0.3  # What a newcomer gets of a full disk or link. Neither is shared by request.
_UNSEEN_WAIT = 0.1  # Of a task's time, since reading ahead hides some waiting.


class NodeAssignment(Struct, frozen=True, kw_only=True):
    """One application's executors on one node, taken together."""

    profile: ResourceProfile
    tasks: int
    cpu_request: float
    memory_request: float = 0

    def wants(self, bottleneck: Bottleneck) -> float:
        rate: float = getattr(self.profile, bottleneck, 0)  # It has none for memory.
        return self.tasks * rate


def worst_slowdown(guest: NodeAssignment, load: NodeLoad) -> tuple[float, Bottleneck]:
    """How many times longer its tasks would take than on that node when empty, and for lack of what."""
    each = slowdown_by_resource(guest, load)
    worst = max(each, key=each.__getitem__)
    return each[worst], worst


def slowdown_by_resource(guest: NodeAssignment, load: NodeLoad) -> dict[Bottleneck, float]:
    each = {Bottleneck.CPU: 1.0}
    for bottleneck, supply in load.usage_by_resource.items():
        if bottleneck is Bottleneck.CPU:
            alone = min(guest.tasks, supply.capacity)
            share, stretch = guest.profile.cpu, alone / min(alone, _cores_for(guest, load))
        else:
            # A task cannot be waiting for a disk or link while it is on a CPU.
            share = min(guest.wants(bottleneck) / supply.capacity, 1 - guest.profile.cpu + _UNSEEN_WAIT)
            stretch = 1 / max(1 - supply.used / supply.capacity, _STREAM_SHARE)
        floor = SIGNIFICANT_SLOWDOWN if supply.is_under_pressure and bottleneck in guest.profile.slowed_by else 1
        each[bottleneck] = max(1 + share * (stretch - 1), floor)
    return each


def neighbour_slowdown(guest: NodeAssignment, load: NodeLoad) -> float:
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


def load_with(load: NodeLoad, guest: NodeAssignment) -> NodeLoad:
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


def _cores_for(guest: NodeAssignment, load: NodeLoad) -> float:
    """What is idle, or its share by request of what the modest pods leave, whichever is more."""
    supply = load.usage_by_resource[Bottleneck.CPU]
    contested = supply.capacity - max(supply.used - load.bursting_cpu, 0)
    weight = max(guest.cpu_request, 0.002)
    return max(supply.capacity - supply.used, contested * weight / (weight + load.bursting_requests), weight)
