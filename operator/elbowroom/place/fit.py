"""Which nodes could take an executor, by the scheduler's main rules: selectors, affinity, taints and free requests."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.load import Bottleneck, NodeLoad
from elbowroom.api.objects import Constraints, Node, NodeSelectorTerm, Taint, Toleration
from elbowroom.api.selectors import satisfies

# The cluster autoscaler leaves no label, so every managed pool is taken to have one.
_POOL_LABELS = (
    *("karpenter.sh/nodepool", "karpenter.sh/provisioner-name", "eks.amazonaws.com/nodegroup"),
    *("cloud.google.com/gke-nodepool", "kubernetes.azure.com/agentpool"),
)


class Room(Struct, frozen=True):
    node: str
    executors: int
    short_of: frozenset[Bottleneck] | None  # None without statistics.


def rooms(
    nodes: Iterable[Node], loads: Mapping[str, NodeLoad], constraints: Constraints, cpu: float, memory: float
) -> list[Room]:
    """The nodes with room for at least one executor that requests this much."""
    found = []
    for node in nodes:
        if (load := loads.get(node.metadata.name)) and may_run_on(node, constraints):
            executors = int(min(load.free_cpu / max(cpu, 0.001), load.free_memory / max(memory, 1)) + 1e-6)
            if executors > 0:
                found.append(Room(node.metadata.name, executors, load.short_of if load.supplies else None))
    return found


def may_run_on(node: Node, constraints: Constraints) -> bool:
    required = constraints.affinity.node_affinity.required
    barring = (taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule")
    return (
        not node.spec.unschedulable
        and constraints.node_selector.items() <= node.metadata.labels.items()
        and (required is None or any(_matches(node, term) for term in required.node_selector_terms))
        and all(any(_tolerates(toleration, taint) for toleration in constraints.tolerations) for taint in barring)
    )


def is_in_elastic_pool(node: Node) -> bool:
    labels = node.metadata.labels
    if stated := labels.get(names.AUTOSCALED):
        return stated.lower() != "false"
    return any(label in labels for label in _POOL_LABELS)


def _matches(node: Node, term: NodeSelectorTerm) -> bool:
    fields = {"metadata.name": node.metadata.name}
    tests = [(node.metadata.labels, test) for test in term.match_expressions]
    tests += [(fields, test) for test in term.match_fields]
    return bool(tests) and all(satisfies(labels, test.key, test.operator, test.values) for labels, test in tests)


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    return (
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
    )
