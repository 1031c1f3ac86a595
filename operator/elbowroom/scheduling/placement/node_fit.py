"""Which nodes could take an executor, by the scheduler's rules: selectors, affinity, taints and free resources."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.core import (
    Node,
    NodeSelectorTerm,
    Pod,
    SchedulingConstraints,
    Taint,
    Toleration,
    matches_requirement,
    quantity,
)
from elbowroom.api.node_load import Bottleneck, NodeLoad

# The cluster autoscaler leaves no label, so every managed pool is taken to have one.
_POOL_LABELS = (
    *("karpenter.sh/nodepool", "karpenter.sh/provisioner-name", "eks.amazonaws.com/nodegroup"),
    *("cloud.google.com/gke-nodepool", "kubernetes.azure.com/agentpool"),
)


class FeasibleNode(Struct, frozen=True):
    node: str
    executors: int
    pressured_resources: frozenset[Bottleneck] | None  # None without statistics.


def feasible_nodes(
    nodes: Iterable[Node], loads: Mapping[str, NodeLoad], constraints: SchedulingConstraints, cpu: float, memory: float
) -> list[FeasibleNode]:
    """The nodes with room for at least one executor that requests this much."""
    found = []
    for node in nodes:
        if (load := loads.get(node.metadata.name)) and may_run_on(node, constraints):
            executors = int(min(load.free_cpu / max(cpu, 0.001), load.free_memory / max(memory, 1)) + 1e-6)
            if executors > 0:
                found.append(
                    FeasibleNode(
                        node.metadata.name, executors, load.pressured_resources if load.usage_by_resource else None
                    )
                )
    return found


def replacement_nodes(
    pod: Pod, nodes: Iterable[Node], loads: Mapping[str, NodeLoad], pods_by_node: Mapping[str, Sequence[Pod]]
) -> list[FeasibleNode]:
    """The other nodes that are known to have room for a pod like this one, in every resource."""
    others = {node.metadata.name: node for node in nodes if node.metadata.name != pod.spec.node_name}
    found = (
        FeasibleNode(room.node, min(room.executors, _copies(pod, others[room.node], present)), room.pressured_resources)
        for room in feasible_nodes(others.values(), loads, pod.spec, pod.cpu_request, pod.memory_request)
        for present in [pods_by_node.get(room.node, ())]
    )
    return [room for room in found if room.executors > 0]


def _copies(pod: Pod, node: Node, present: Sequence[Pod]) -> int:
    """How many such pods the node can take, CPU and memory aside."""
    spec, allocatable = pod.spec, node.status.allocatable
    limits = [quantity(allocatable, "pods") - len(present)]
    for resource in spec.requested_resources - {"cpu", "memory"}:
        if wanted := spec.request(resource):
            free = quantity(allocatable, resource) - sum(other.spec.request(resource) for other in present)
            limits.append(free / wanted)
    if ports := spec.host_ports:
        limits.append(all(ports.isdisjoint(other.spec.host_ports) for other in present))
    return int(min(limits) + 1e-6) if _has_volumes(pod, present) else 0


def _has_volumes(pod: Pod, present: Sequence[Pod]) -> bool:
    """Whether its claims are mounted there already, which proves their topology, access mode and attachment.

    Nothing here proves that for a volume or device that is provisioned for each pod.
    """
    if pod.spec.resource_claims or any(volume.ephemeral for volume in pod.spec.volumes):
        return False
    claims = pod.spec.volume_claims
    mounted = (other.spec.volume_claims for other in present if other.metadata.namespace == pod.metadata.namespace)
    return not claims or not claims.difference(*mounted)


def may_run_on(node: Node, constraints: SchedulingConstraints) -> bool:
    required = constraints.affinity.node_affinity.required
    barring = (taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule")
    return (
        not node.spec.unschedulable
        and constraints.node_selector.items() <= node.metadata.labels.items()
        and (required is None or any(_matches(node, term) for term in required.node_selector_terms))
        and all(any(_tolerates(toleration, taint) for toleration in constraints.tolerations) for taint in barring)
    )


def is_in_autoscaled_pool(node: Node) -> bool:
    labels = node.metadata.labels
    if stated := labels.get(names.AUTOSCALED):
        return stated.lower() != "false"
    return any(label in labels for label in _POOL_LABELS)


def _matches(node: Node, term: NodeSelectorTerm) -> bool:
    fields = {"metadata.name": node.metadata.name}
    tests = [(node.metadata.labels, test) for test in term.match_expressions]
    tests += [(fields, test) for test in term.match_fields]
    return bool(tests) and all(
        matches_requirement(labels, test.key, test.operator, test.values) for labels, test in tests
    )


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    return (
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
    )
