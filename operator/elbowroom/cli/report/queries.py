"""The report's longest queries, each with its plan as a table and the findings marked on their operators."""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from elbowroom.analysis.finding import Reason
from elbowroom.analysis.rules.plans.tree import counting_node, dataset_name, is_file_scan
from elbowroom.cli.report.model import ReportFinding
from elbowroom.spark.run import PlanNode, Query, Run
from elbowroom.spark.stage_names import call_site

_MAX_QUERIES = 20
_MAX_OPERATORS = 150
_MAX_DEPTH = 12


class OperatorRow(Struct, frozen=True):
    node: PlanNode
    depth: int  # A node's first input stays at its depth, and the others are indented.
    dataset: str
    seconds: float
    reasons: list[str]


class QueryRow(Struct, frozen=True, kw_only=True):
    query: Query
    title: str
    seconds: float
    operators: list[OperatorRow]  # The root first.
    hidden_operators: int
    reasons: list[str]


def query_rows(run: Run, findings: Sequence[ReportFinding]) -> list[QueryRow]:
    def seconds(query: Query) -> float:
        return (query.ended or run.ended) - query.started

    work = {stage.id: stage.work.partition(": ")[2] for stage in run.stages}
    # Idle cores with no executor at fault are the driver's pauses, which lie between stages.
    in_queries = [finding for finding in findings if finding.executors or finding.reason != Reason.IDLE_CORES]
    rows = []
    for query in sorted((query for query in run.queries if query.stages), key=seconds, reverse=True)[:_MAX_QUERIES]:
        own = [finding for finding in in_queries if not set(finding.stages).isdisjoint(query.stages)]
        marks = [(_operator_at_fault(query, finding), finding.reason) for finding in own]
        operators = [
            OperatorRow(
                node := query.plan[index],
                min(depth, _MAX_DEPTH),
                dataset_name(node),
                (node.task_seconds or 0) + (node.driver_seconds or 0),
                [reason for marked, reason in marks if marked == index],
            )
            for index, depth in _top_down(query)
        ]
        is_call_site = " at " in query.description and " " not in query.description.replace(" at ", "")
        title = call_site(query.description) if is_call_site else query.description
        row = QueryRow(
            query=query,
            title="; ".join(filter(None, (work.get(query.stages[-1]), title))),
            seconds=seconds(query),
            operators=operators[:_MAX_OPERATORS],
            hidden_operators=max(len(operators) - _MAX_OPERATORS, 0),
            reasons=list(dict.fromkeys(finding.reason for finding in own)),
        )
        rows.append(row)
    return rows


def _top_down(query: Query) -> Iterator[tuple[int, int]]:
    """Yields each operator's index and depth once. A projection says nothing, and is left out."""
    pending, seen = [(len(query.plan) - 1, 0)] * bool(query.plan), set()
    while pending:
        index, depth = pending.pop()
        if index not in seen:
            seen.add(index)
            if query.plan[index].name != "Project":
                yield index, depth
            pending += [(child, depth + bool(side)) for side, child in enumerate(query.plan[index].children)]


def _operator_at_fault(query: Query, finding: ReportFinding) -> int | None:
    """Of the operators in the finding's stages, the one that most has the property that it is about."""

    def growth(node: PlanNode) -> float:
        sides = (counting_node(query, child) for child in node.children[:2])
        return (node.rows or 0) / (1 + sum(side.rows or 0 for side in sides if side)) if node.join_type else 0

    def scanned(node: PlanNode) -> float:
        return is_file_scan(node) * (1 + (node.file_bytes or 0))

    def shuffled(node: PlanNode) -> float:
        return (node.name == "Exchange") * (1 + (node.data_bytes or 0))

    def feeds_stage(node: PlanNode) -> float:
        is_read_here = not set(node.stages[1:]).isdisjoint(finding.stages)
        return shuffled(node) if is_read_here else scanned(node)

    measures: dict[str, Callable[[PlanNode], float]] = {
        Reason.EXPLODING_JOIN: growth,
        Reason.CROSS_JOIN: lambda node: node.name.endswith(("CartesianProduct", "NestedLoopJoin")),
        Reason.LARGE_BROADCAST: lambda node: ("Broadcast" in node.name) * (node.data_bytes or 0),
        Reason.MISSED_BROADCAST: shuffled,
        Reason.MISSING_STATISTICS: shuffled,
        Reason.SMALL_FILES: lambda node: node.files or 0,
        Reason.REPEATED_SCAN: scanned,
        Reason.SLOW_COMMIT: lambda node: node is write,
        **dict.fromkeys((Reason.DATA_SKEW, Reason.SPILL, Reason.TINY_TASKS, Reason.SHUFFLE_FETCH_WAIT), feeds_stage),
        **dict.fromkeys((Reason.IDLE_CORES, Reason.LARGE_PARTITIONS), feeds_stage),
    }
    write, measure = query.write, measures.get(finding.reason, lambda _: 0)
    scores = [
        (measure(node), index)
        for index, node in enumerate(query.plan)
        if not (node.stages and set(node.stages).isdisjoint(finding.stages))
    ]
    score, index = max(scores, default=(0, 0))
    return index if score else None
