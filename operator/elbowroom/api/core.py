"""Slim views of Kubernetes' Pods and Nodes. Decoding skips the fields that are not declared, which saves memory."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from typing import TypeVar

from msgspec import Struct, field

from elbowroom.units import parse_quantity

Labels = dict[str, str]

SPARK_COMMANDS = ("driver", "executor")
_SPARK_CONTAINERS = ("spark-kubernetes-driver", "spark-kubernetes-executor")


class View(Struct, rename="camel"):
    """The base of a read-only view that declares only some of an object's fields."""


class OwnerReference(View):
    uid: str
    kind: str = ""


class MetadataView(View):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: Labels = {}
    deletion_timestamp: datetime | None = None


class PartialObjectMetadata(View):
    """The metadata of an object of any kind."""

    metadata: MetadataView


class NodeSelectorRequirement(View):
    key: str
    operator: str
    values: list[str] = []


class NodeSelectorTerm(View):
    match_expressions: list[NodeSelectorRequirement] = []
    match_fields: list[NodeSelectorRequirement] = []


class NodeSelector(View):
    node_selector_terms: list[NodeSelectorTerm] = []


class PreferredSchedulingTerm(View):
    weight: int = 1
    preference: NodeSelectorTerm = field(default_factory=NodeSelectorTerm)


class NodeAffinity(View):
    required: NodeSelector | None = field(default=None, name="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: tuple[PreferredSchedulingTerm, ...] = field(
        default=(), name="preferredDuringSchedulingIgnoredDuringExecution"
    )


class PodAffinity(View):
    required: list[View] = field(default_factory=list, name="requiredDuringSchedulingIgnoredDuringExecution")


class Affinity(View):
    node_affinity: NodeAffinity = field(default_factory=NodeAffinity)
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class TopologySpreadConstraint(View):
    when_unsatisfiable: str = ""


class Toleration(View):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class SchedulingConstraints(View):
    """The fields of a pod's spec that decide which nodes it may run on."""

    node_selector: Labels = {}
    affinity: Affinity = field(default_factory=Affinity)
    tolerations: list[Toleration] = []

    @property
    def node_rules(self) -> tuple[object, ...]:
        """A key that is equal for pods that may use the same nodes."""
        return self.node_selector, self.affinity.node_affinity.required, self.tolerations


Quantities = dict[str, str]  # By resource name.


def quantity(quantities: Quantities, resource: str) -> float:
    return parse_quantity(quantities.get(resource, "0"))


class ResourceRequirements(View):
    requests: Quantities = {}
    limits: Quantities = {}


class ContainerPort(View):
    host_port: int = 0
    container_port: int = 0
    name: str = ""


class ContainerResizePolicy(View):
    resource_name: str = ""
    restart_policy: str = ""


class Container(View):
    resources: ResourceRequirements = field(default_factory=ResourceRequirements)
    name: str = ""
    args: list[str] = []
    ports: list[ContainerPort] = []
    restart_policy: str = ""  # "Always" makes an init container a sidecar.
    resize_policy: tuple[ContainerResizePolicy, ...] = ()

    def is_fixed(self, resource: str) -> bool:
        """Whether the request for a resource equals its limit."""
        return 0 < quantity(self.resources.requests, resource) == quantity(self.resources.limits, resource)

    @property
    def is_guaranteed(self) -> bool:
        return self.is_fixed("cpu") and self.is_fixed("memory")

    @property
    def restarts_on_cpu_resize(self) -> bool:
        return ContainerResizePolicy("cpu", "RestartContainer") in self.resize_policy


ContainerT = TypeVar("ContainerT", bound=Container)


def spark_container(containers: Sequence[ContainerT]) -> ContainerT:
    """Finds Spark's container by its name, or by its entry point's argument if a pod template renamed it."""
    named = (container for container in containers if container.name in _SPARK_CONTAINERS)
    started = (container for container in containers if set(container.args).intersection(SPARK_COMMANDS))
    return next(named, None) or next(started, containers[0])


def driver_uid(owners: Sequence[OwnerReference]) -> str:
    """The uid of the pod among an executor's owners. Kubeflow's operator lists the SparkApplication before it."""
    return next((owner.uid for owner in owners if owner.kind == "Pod"), "")


class _ClaimSource(View):
    claim_name: str = ""


class Volume(View):
    persistent_volume_claim: _ClaimSource | None = None
    ephemeral: View | None = None


class PodSpec(SchedulingConstraints):
    node_name: str = ""
    scheduler_name: str = ""
    host_network: bool = False
    containers: list[Container] = []
    init_containers: list[Container] = []
    resources: ResourceRequirements = field(default_factory=ResourceRequirements)
    overhead: Quantities = {}
    volumes: list[Volume] = []
    resource_claims: list[View] = []
    termination_grace_period_seconds: int = 30
    topology_spread_constraints: tuple[TopologySpreadConstraint, ...] = ()

    def request(self, resource: str) -> float:
        """The effective request, as the scheduler counts it (`PodRequests` in k8s.io/component-helpers)."""
        sidecars = peak = 0.0
        for container in self.init_containers:
            own = quantity(container.resources.requests, resource)
            peak = max(peak, sidecars + own)
            sidecars += own if container.restart_policy == "Always" else 0
        running = sidecars + sum(quantity(container.resources.requests, resource) for container in self.containers)
        return (quantity(self.resources.requests, resource) or max(running, peak)) + quantity(self.overhead, resource)

    @property
    def is_guaranteed(self) -> bool:
        """Whether the containers put the pod in the Guaranteed QoS class."""
        return all(container.is_guaranteed for container in (*self.init_containers, *self.containers))

    @property
    def has_pod_resources(self) -> bool:
        return bool(self.resources.requests or self.resources.limits)

    @property
    def requested_resources(self) -> set[str]:
        requests = (container.resources.requests for container in (*self.init_containers, *self.containers))
        return set(self.overhead).union(self.resources.requests, *requests)

    @property
    def host_ports(self) -> set[int]:
        containers = (*self.init_containers, *self.containers)
        return {port.host_port for container in containers for port in container.ports if port.host_port}

    @property
    def volume_claims(self) -> set[str]:
        return {volume.persistent_volume_claim.claim_name for volume in self.volumes if volume.persistent_volume_claim}

    @property
    def depends_on_other_pods(self) -> bool:
        """Whether a hard affinity or spread constraint makes its placement depend on where other pods run."""
        has_affinity = any(
            rule and rule.required for rule in (self.affinity.pod_affinity, self.affinity.pod_anti_affinity)
        )
        spreads = self.topology_spread_constraints
        return has_affinity or any(spread.when_unsatisfiable == "DoNotSchedule" for spread in spreads)


class ContainerStatus(View):
    name: str
    allocated_resources: Quantities = {}
    resources: ResourceRequirements = field(default_factory=ResourceRequirements)


class PodCondition(View):
    type: str
    reason: str = ""


class ResizeState(StrEnum):
    """Whether a pod can be resized in place, and how far its latest resize has come."""

    UNSUPPORTED = "Unsupported"
    DONE = "Done"
    IN_PROGRESS = "InProgress"
    DEFERRED = "Deferred"
    INFEASIBLE = "Infeasible"


class PodStatus(View):
    phase: str = ""
    ip: str = field(default="", name="podIP")
    container_statuses: tuple[ContainerStatus, ...] = ()
    conditions: tuple[PodCondition, ...] = ()
    resize_state: ResizeState = ResizeState.UNSUPPORTED  # The pod informer derives it from the two fields above.


class DisruptionAnnotations(View):
    """The annotations with which a pod asks Karpenter or the cluster autoscaler not to evict it."""

    karpenter: str = field(default="", name="karpenter.sh/do-not-disrupt")
    safe_to_evict: str = field(default="", name="cluster-autoscaler.kubernetes.io/safe-to-evict")


class PodMetadata(MetadataView):
    creation_timestamp: datetime | None = None
    owner_references: list[OwnerReference] = []
    annotations: DisruptionAnnotations = field(default_factory=DisruptionAnnotations)


class Pod(View):
    metadata: PodMetadata
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)

    @property
    def full_name(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"

    def is_younger_than(self, seconds: float, now: float) -> bool:
        created = self.metadata.creation_timestamp
        return created is not None and now - created.timestamp() < seconds

    @property
    def cpu_request(self) -> float:
        return self.spec.request("cpu")

    @property
    def memory_request(self) -> float:
        return self.spec.request("memory")

    @property
    def cpu_limit(self) -> float | None:
        """The CPU limit of Spark's container, in cores."""
        return quantity(spark_container(self.spec.containers).resources.limits, "cpu") or None

    @property
    def asks_not_to_be_disrupted(self) -> bool:
        annotations = self.metadata.annotations
        return annotations.karpenter.lower() not in ("", "false") or annotations.safe_to_evict.lower() == "false"


class Taint(View):
    key: str
    effect: str
    value: str = ""


class NodeSpec(View):
    provider_id: str = field(default="", name="providerID")
    unschedulable: bool = False
    taints: list[Taint] = []


class NodeAddress(View):
    type: str
    address: str


class KubeletEndpoint(View):
    port: int = field(default=0, name="Port")


class DaemonEndpoints(View):
    kubelet_endpoint: KubeletEndpoint = field(default_factory=KubeletEndpoint)


class NodeStatus(View):
    capacity: Quantities = {}
    allocatable: Quantities = {}
    addresses: list[NodeAddress] = []
    daemon_endpoints: DaemonEndpoints = field(default_factory=DaemonEndpoints)


class Node(View):
    metadata: MetadataView
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)


class _QuotaStatus(View):
    hard: Quantities = {}
    used: Quantities = {}


class ResourceQuota(View):
    metadata: MetadataView
    status: _QuotaStatus = field(default_factory=_QuotaStatus)


class _LimitRangeItem(View):
    min: Quantities = {}
    max: Quantities = {}
    max_limit_request_ratio: Quantities = {}


class _LimitRangeSpec(View):
    limits: list[_LimitRangeItem] = []


class LimitRange(View):
    metadata: MetadataView
    spec: _LimitRangeSpec = field(default_factory=_LimitRangeSpec)


def min_cpu_request(ranges: Iterable[LimitRange]) -> float:
    return max((quantity(limit.min, "cpu") for each in ranges for limit in each.spec.limits), default=0)


def matches_requirement(labels: Mapping[str, str], key: str, operator: str, values: Sequence[str]) -> bool:
    """Whether the labels satisfy one requirement of a label selector or a node selector."""
    value = labels.get(key)
    match operator:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt" if value is not None and len(values) == 1:
            try:
                difference = int(value) - int(values[0])
            except ValueError:
                return False
            return difference > 0 if operator == "Gt" else difference < 0
    return False
