"""Walks down a physical plan from one side of a join. A node is given by its index in the query's plan."""

from collections.abc import Iterator

from elbowroom.spark.run import PlanNode, Query, Stage
from elbowroom.text import printable

_MAX_CHAIN_LENGTH = 50


def operator_chain(query: Query, index: int) -> Iterator[PlanNode]:
    """Yields a node and those below it, down to a leaf, a join or a union. Children after the first are subqueries."""
    for _ in range(_MAX_CHAIN_LENGTH):
        yield (node := query.plan[index])
        if not node.children or node.join_type or node.name.endswith("Union") or is_file_scan(node):
            return
        index = node.children[0]


def leaf_node(query: Query, index: int) -> PlanNode:
    *_, last = operator_chain(query, index)
    return last


def counting_node(query: Query, index: int) -> PlanNode | None:
    """Returns the nearest node that reports how many rows the side has."""
    nodes = operator_chain(query, index)
    return next((node for node in nodes if node.rows is not None or node.rows_read is not None), None)


def shuffle_below(query: Query, index: int) -> PlanNode | None:
    """Returns the exchange that was made for this side alone."""
    skipped = ("Sort", "ShuffleRead", "ShuffleReader")
    node = next((node for node in operator_chain(query, index) if not node.name.endswith(skipped)), None)
    return node if node and node.name == "Exchange" else None


def is_file_scan(node: PlanNode) -> bool:
    return "Scan" in node.name and bool(node.table or node.path or node.files)


def may_infer_schema(stage: Stage) -> bool:
    return stage.name.startswith(("json at", "csv at", "load at")) and "FileScanRDD" in stage.operators


def ancestors(query: Query, index: int) -> Iterator[PlanNode]:
    """Yields the operators that a node's rows go on to."""
    parents = {child: number for number, node in enumerate(query.plan) for child in node.children}
    while index in parents:
        yield query.plan[index := parents[index]]


def side_name(query: Query, index: int) -> str:
    """Returns a phrase such as ` from table shops`, or an empty string."""
    name = dataset_name(leaf_node(query, index))
    return f" from {name}" if name else ""


def dataset_name(node: PlanNode | None, default: str = "") -> str:
    if node and node.table:
        return f"table {printable(node.table, 80)}"
    return shorten_path(node.path) if node and node.path else default


def shorten_path(path: str) -> str:
    """Drops the middle of a long path, because its end says the most."""
    line = printable(path)
    return line if len(line) <= 100 else f"{line[:35]}...{line[-62:]}"
