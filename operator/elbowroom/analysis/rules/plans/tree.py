"""Walks down a plan from one side of a join."""

from collections.abc import Iterator

from elbowroom.spark.run import PlanNode, Query
from elbowroom.text import printable

_LONGEST_CHAIN = 50


def operator_chain(query: Query, place: int) -> Iterator[PlanNode]:
    """A node and those below it, as far as a leaf, a join or a union. Children after the first are subqueries."""
    for _ in range(_LONGEST_CHAIN):
        yield (node := query.plan[place])
        if not node.children or node.join_type or node.name.endswith("Union") or is_file_scan(node):
            return
        place = node.children[0]


def is_file_scan(node: PlanNode) -> bool:
    return "Scan" in node.name and bool(node.table or node.path or node.files)


def leaf_node(query: Query, place: int) -> PlanNode:
    *_, last = operator_chain(query, place)
    return last


def side_name(query: Query, place: int) -> str:
    """` from table shops`, or nothing."""
    name = dataset_name(leaf_node(query, place))
    return f" from {name}" if name else ""


def counting_node(query: Query, place: int) -> PlanNode | None:
    """The nearest that tells how many rows the side has."""
    return next(
        (node for node in operator_chain(query, place) if node.rows is not None or node.rows_read is not None), None
    )


def shuffle_below(query: Query, place: int) -> PlanNode | None:
    """The shuffle that was made for this side alone."""
    passed = (
        node
        for node in operator_chain(query, place)
        if not node.name.endswith(("Sort", "ShuffleRead", "ShuffleReader"))
    )
    node = next(passed, None)
    return node if node and node.name == "Exchange" else None


def dataset_name(node: PlanNode | None, otherwise: str = "") -> str:
    if node and node.table:
        return f"table {printable(node.table, 80)}"
    return shorten_path(node.path) if node and node.path else otherwise


def shorten_path(path: str) -> str:
    """Its end tells most."""
    line = printable(path)
    return line if len(line) <= 100 else f"{line[:35]}...{line[-62:]}"
