"""The contention model: what tasks demand of a node, and how much they and its other pods slow each other.

CPU is shared in proportion to requests, as the kernel shares it between cgroups. Disks and links are not shared by
request, so new executors are assumed to get a fixed share of a saturated one.
"""

from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.finding import CONTENDED_RESOURCE
from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.node_load import Bottleneck, NodeLoad
from elbowroom.api.profile import ProfileDigest, ResourceDemand
from elbowroom.scheduling import thresholds

_DEFAULT_TASK_CORES = 0.9
_SATURATED_IO_SHARE = 0.3  # The share of a saturated disk or link that new executors get.
_HIDDEN_IO_WAIT = 0.1  # The share of a task's time in which read-ahead overlaps I/O with CPU work.
_MIN_NEIGHBOUR_UTILIZATION = 0.1  # Pods that use less of a resource than this are not counted as slowed.
_MIN_CPU_WEIGHT = 0.002  # The weight, in cores, of a pod that requests no CPU.
# The least slowdown from pressure on a resource that has slowed the job before. After calibration, it is a High risk.
_REPEATED_SLOWDOWN = 1 + (thresholds.SIGNIFICANT_SLOWDOWN - 1) / thresholds.SLOWDOWN_CALIBRATION


class ResourceProfile(Struct, frozen=True, kw_only=True):
    """What one running task uses, in cores and bytes per second. The defaults are for a job that has never run.

    Traces store this type, so its field names are part of their format.
    """

    cpu: float = _DEFAULT_TASK_CORES
    disk: float = 0
    network: float = 0
    needs: frozenset[Bottleneck] = frozenset(Bottleneck)  # The resources whose pressure its executors should avoid.
    slowed_by: frozenset[Bottleneck] = frozenset()  # The resources whose contention has slowed the job.

    @property
    def bottleneck(self) -> Bottleneck | None:
        """The resource that limits the task, or None if it mostly waits for something outside the node."""
        if self.cpu >= thresholds.CPU_BOUND_CORES:
            return Bottleneck.CPU
        rate, busiest = max((self.disk, Bottleneck.DISK), (self.network, Bottleneck.NETWORK))
        return busiest if rate >= thresholds.MIN_IO_NEED_BYTES_PER_SECOND else None

    def max_time_share(self, resource: Bottleneck) -> float:
        """The most of its time that the task spends on a resource. It cannot wait for I/O while it is on a CPU."""
        return self.cpu if resource is Bottleneck.CPU else 1 - self.cpu + _HIDDEN_IO_WAIT


class NodeAssignment(Struct, frozen=True, kw_only=True):
    """One application's executors on one node, with their task slots and requests summed."""

    profile: ResourceProfile
    tasks: int
    cpu_request: float
    memory_request: float = 0

    def demand(self, resource: Bottleneck) -> float:
        """How much of a resource the tasks would use on an idle node. It is 0 for memory, which has no rate."""
        rate: float = getattr(self.profile, resource, 0)
        return self.tasks * rate


def resource_profile_of(application: Application, profile: ProfileDigest | None) -> ResourceProfile:
    """An application's resource profile, from its SparkProfile.

    Contention in the current run counts too. Otherwise a moved executor's replacement could meet it again.
    """
    if not (profile and (demand := profile.status.demand)):
        return ResourceProfile()
    earlier = {resource for reason, resource in CONTENDED_RESOURCE.items() if reason in profile.status.slowed_by}
    return profile_from_demand(demand, contended_resources(application) | earlier)


def profile_from_demand(demand: ResourceDemand, slowed_by: frozenset[Bottleneck] = frozenset()) -> ResourceProfile:
    cpu = _DEFAULT_TASK_CORES if demand.cpu_cores is None else min(demand.cpu_cores, 1)
    disk, network = demand.disk_bytes_per_second, demand.network_bytes_per_second
    needs = set(slowed_by)
    if cpu >= thresholds.MIN_CPU_NEED_CORES:
        needs.add(Bottleneck.CPU)
    if disk >= thresholds.MIN_IO_NEED_BYTES_PER_SECOND:
        needs |= {Bottleneck.DISK, Bottleneck.MEMORY}  # The page cache holds its shuffle files.
    if network >= thresholds.MIN_IO_NEED_BYTES_PER_SECOND:
        needs.add(Bottleneck.NETWORK)
    return ResourceProfile(cpu=cpu, disk=disk, network=network, needs=frozenset(needs), slowed_by=slowed_by)


def contention_annotations(reasons: Collection[str]) -> dict[str, str | None]:
    """The annotation that tells the webhook what slows a run, given the reasons of its current findings."""
    resources = dict.fromkeys(resource for reason, resource in CONTENDED_RESOURCE.items() if reason in reasons)
    return {names.CONTENDED_RESOURCES: " ".join(resources) or None}


def contended_resources(application: Application) -> frozenset[Bottleneck]:
    """The resources whose contention slows the application's current run."""
    listed = application.annotations.get(names.CONTENDED_RESOURCES, "").split()
    return frozenset(resource for resource in Bottleneck if resource in listed)


def slowdown_by_resource(assignment: NodeAssignment, load: NodeLoad) -> dict[Bottleneck, float]:
    """For each resource, the factor by which the node's load lengthens the tasks, compared with the idle node."""
    profile, slowdowns = assignment.profile, {Bottleneck.CPU: 1.0}
    for resource, usage in load.usage_by_resource.items():
        if resource is Bottleneck.CPU:
            cores_if_idle = min(assignment.tasks, usage.capacity)
            time_share, stretch = profile.cpu, cores_if_idle / min(cores_if_idle, _available_cores(assignment, load))
        else:
            time_share = min(assignment.demand(resource) / usage.capacity, profile.max_time_share(resource))
            stretch = 1 / max(1 - usage.used / usage.capacity, _SATURATED_IO_SHARE)
        floor = _REPEATED_SLOWDOWN if usage.is_under_pressure and resource in profile.slowed_by else 1
        slowdowns[resource] = max(1 + time_share * (stretch - 1), floor)
    for resource, stall in load.stalls.items():
        if stall and resource in profile.needs:
            time_share = profile.max_time_share(resource) if assignment.demand(resource) else 0
            floor = _REPEATED_SLOWDOWN if resource in profile.slowed_by else 1
            slowdowns[resource] = max(1 + time_share * stall / (1 - stall), floor, slowdowns.get(resource, 1))
    return slowdowns


def worst_slowdown(assignment: NodeAssignment, load: NodeLoad) -> tuple[float, Bottleneck]:
    """The largest slowdown of the tasks, and the resource that causes it."""
    slowdowns = slowdown_by_resource(assignment, load)
    resource = max(slowdowns, key=slowdowns.__getitem__)
    return slowdowns[resource], resource


def neighbour_slowdown(assignment: NodeAssignment, load: NodeLoad) -> float:
    """The factor by which the executors would slow the node's other pods, on the worst resource. It is at most 10."""
    slowdown = 1.0
    for resource, usage in load.usage_by_resource.items():
        idle = max(usage.capacity - usage.used, 0)
        if resource is Bottleneck.CPU:
            available, neighbours_use = _available_cores(assignment, load), load.bursting_cpu
        else:
            available, neighbours_use = max(idle, _SATURATED_IO_SHARE * usage.capacity), usage.used
        if neighbours_use >= _MIN_NEIGHBOUR_UTILIZATION * usage.capacity:
            displaced = max(min(assignment.demand(resource), available) - idle, 0)
            slowdown = max(slowdown, neighbours_use / max(neighbours_use - displaced, neighbours_use / 10))
    return slowdown


def load_with(load: NodeLoad, assignment: NodeAssignment) -> NodeLoad:
    """The node's load once the executors run on it."""
    cpu = assignment.demand(Bottleneck.CPU)
    is_bursting = cpu > assignment.cpu_request
    return replace(
        load,
        free_cpu=load.free_cpu - assignment.cpu_request,
        free_memory=load.free_memory - assignment.memory_request,
        usage_by_resource={
            resource: replace(usage, used=min(usage.used + assignment.demand(resource), usage.capacity))
            for resource, usage in load.usage_by_resource.items()
        },
        bursting_cpu=load.bursting_cpu + is_bursting * cpu,
        bursting_requests=load.bursting_requests + is_bursting * assignment.cpu_request,
    )


def _available_cores(assignment: NodeAssignment, load: NodeLoad) -> float:
    """The cores that the executors can get: the idle ones, or their share by request against the bursting pods."""
    usage = load.usage_by_resource[Bottleneck.CPU]
    contested = usage.capacity - max(usage.used - load.bursting_cpu, 0)
    weight = max(assignment.cpu_request, _MIN_CPU_WEIGHT)
    return max(usage.capacity - usage.used, contested * weight / (weight + load.bursting_requests), weight)
