"""Which nodes could take an executor, by the scheduler's main rules: selectors, affinity, taints and free requests."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from elbowroom.api.load import NodeLoad
from elbowroom.api.objects import Constraints, Node, NodeSelectorTerm, Taint, Toleration
from elbowroom.api.selectors import satisfies


class Room(Struct, frozen=True):
    node: str
    executors: int
    short_of_cpu: bool | None


def rooms(
    nodes: Iterable[Node], loads: Mapping[str, NodeLoad], constraints: Constraints, cpu: float, memory: float
) -> list[Room]:
    """The nodes with room for at least one executor that requests this much."""
    found = []
    for node in nodes:
        if (load := loads.get(node.metadata.name)) and may_run_on(node, constraints):
            executors = int(min(load.free_cpu / max(cpu, 0.001), load.free_memory / max(memory, 1)) + 1e-6)
            if executors > 0:
                found.append(Room(node.metadata.name, executors, load.short_of_cpu))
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
