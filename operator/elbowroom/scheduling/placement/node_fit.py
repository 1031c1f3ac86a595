"""Finds the nodes that fit an executor, by kube-scheduler's filters: selectors, affinity, taints and resources."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.core import (
    Node,
    NodeAffinity,
    NodeSelectorTerm,
    Pod,
    PreferredSchedulingTerm,
    SchedulingConstraints,
    Taint,
    Toleration,
    matches_requirement,
    quantity,
)
from elbowroom.api.node_load import Bottleneck, NodeLoad

# The cluster autoscaler leaves no label, so every cloud instance and managed node pool is assumed to be autoscaled.
_POOL_LABELS = (
    *("karpenter.sh/nodepool", "karpenter.sh/provisioner-name", "eks.amazonaws.com/nodegroup"),
    *("cloud.google.com/gke-nodepool", "kubernetes.azure.com/agentpool"),
)
_STEERING_LABELS = (names.LOT, *(resource.pressure_label for resource in Bottleneck))
_OWN_PREFERENCE_FACTOR = 5


class FeasibleNode(Struct, frozen=True):
    """A node that passes the scheduler's filters for an executor."""

    node: str
    executors: int  # How many such executors fit.
    pressured_resources: frozenset[Bottleneck] | None  # None if the node has no statistics.


def feasible_nodes(
    nodes: Iterable[Node], loads: Mapping[str, NodeLoad], constraints: SchedulingConstraints, cpu: float, memory: float
) -> list[FeasibleNode]:
    """The eligible nodes with room for at least one executor that requests this much CPU and memory."""
    feasible = []
    for node in nodes:
        if (load := loads.get(node.metadata.name)) and may_run_on(node, constraints):
            executors = int(min(load.free_cpu / max(cpu, 0.001), load.free_memory / max(memory, 1)) + 1e-6)
            if executors > 0:
                pressured = load.pressured_resources if load.usage_by_resource else None
                feasible.append(FeasibleNode(node.metadata.name, executors, pressured))
    return feasible


def replacement_nodes(
    pod: Pod, nodes: Iterable[Node], loads: Mapping[str, NodeLoad], pods_by_node: Mapping[str, Sequence[Pod]]
) -> list[FeasibleNode]:
    """The other nodes that are known to fit a pod like this one, in every resource, port and volume.

    Nodes are left out if the pod's own preferred affinity would bring a replacement back instead.
    """
    others, terms = {node.metadata.name: node for node in nodes}, own_preferences(pod.spec.affinity.node_affinity)
    if (current := others.pop(pod.spec.node_name, None)) and terms:
        least = _preference_score(current, terms) + (0 if steering_weight(terms) else 1)
        others = {name: node for name, node in others.items() if _preference_score(node, terms) >= least}
    feasible = []
    for candidate in feasible_nodes(others.values(), loads, pod.spec, pod.cpu_request, pod.memory_request):
        copies = _max_copies(pod, others[candidate.node], pods_by_node.get(candidate.node, ()))
        if copies > 0:
            feasible.append(replace(candidate, executors=min(candidate.executors, copies)))
    return feasible


def own_preferences(affinity: NodeAffinity) -> list[PreferredSchedulingTerm]:
    """A pod's preferred node affinity, without the term that steering adds."""
    return [
        term
        for term in affinity.preferred
        if not any(test.key in _STEERING_LABELS for test in term.preference.match_expressions)
    ]


def steering_weight(own: Sequence[PreferredSchedulingTerm]) -> int:
    """The weight of a steering term beside a pod's own terms, or 0 if none is light enough.

    The scheduler scales affinity scores to the best node's, so an equal weight would halve the effect of the pod's own.
    """
    return min(term.weight for term in own) // _OWN_PREFERENCE_FACTOR if own else 100


def may_run_on(node: Node, constraints: SchedulingConstraints) -> bool:
    """Whether the node is schedulable, and a pod's selectors, affinity and tolerations allow it."""
    required = constraints.affinity.node_affinity.required
    hard_taints = (taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule")
    return (
        not node.spec.unschedulable
        and constraints.node_selector.items() <= node.metadata.labels.items()
        and (required is None or any(_matches_term(node, term) for term in required.node_selector_terms))
        and all(any(_tolerates(toleration, taint) for toleration in constraints.tolerations) for taint in hard_taints)
    )


def is_in_autoscaled_pool(node: Node) -> bool:
    """Whether an autoscaler manages the node's pool. The `elbowroom.io/autoscaled` label overrides the guess."""
    labels = node.metadata.labels
    if stated := labels.get(names.AUTOSCALED):
        return stated.lower() != "false"
    return bool(node.spec.provider_id) or any(label in labels for label in _POOL_LABELS)


def _max_copies(pod: Pod, node: Node, present: Sequence[Pod]) -> int:
    """How many such pods fit on the node, by every limit except CPU and memory."""
    spec, allocatable = pod.spec, node.status.allocatable
    limits = [quantity(allocatable, "pods") - len(present)]
    for resource in spec.requested_resources - {"cpu", "memory"}:
        if wanted := spec.request(resource):
            free = quantity(allocatable, resource) - sum(other.spec.request(resource) for other in present)
            limits.append(free / wanted)
    if ports := spec.host_ports:
        limits.append(all(ports.isdisjoint(other.spec.host_ports) for other in present))
    return int(min(limits) + 1e-6) if _can_mount_volumes(pod, present) else 0


def _can_mount_volumes(pod: Pod, present: Sequence[Pod]) -> bool:
    """Whether the node has the pod's claims mounted already, which proves their topology, access mode and attachment.

    Nothing proves that for a volume or device that is provisioned for each pod.
    """
    if pod.spec.resource_claims or any(volume.ephemeral for volume in pod.spec.volumes):
        return False
    claims = pod.spec.volume_claims
    mounted = (other.spec.volume_claims for other in present if other.metadata.namespace == pod.metadata.namespace)
    return not claims or not claims.difference(*mounted)


def _preference_score(node: Node, terms: Sequence[PreferredSchedulingTerm]) -> int:
    return sum(term.weight for term in terms if _matches_term(node, term.preference))


def _matches_term(node: Node, term: NodeSelectorTerm) -> bool:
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
