"""The rule for a join on keys that repeat on both sides, which multiplies rows."""

from collections.abc import Iterator
from itertools import islice

from elbowroom.analysis.finding import Reason
from elbowroom.analysis.rules.context import PlanMatch, RuleContext, spread_savings
from elbowroom.analysis.rules.plans.tree import ancestors, counting_node, side_name
from elbowroom.analysis.tasks import TimeComponent
from elbowroom.spark.run import PlanNode, Query

_MIN_ROWS = 10_000_000
_MIN_GROWTH = 10  # Of the rows of both sides together.
_MIN_WASTED_GROWTH = 3  # The same, where a later operator drops most of the rows again.
_MIN_CUT = 10
_MAX_LATER_OPERATORS = 60
# The time of one row: at most for one that the join emits, and about for one that it reads from a shuffle and sorts.
_MAX_ROW_SECONDS = 5e-6
_INPUT_ROW_SECONDS = 0.3e-6


def exploding_joins(context: RuleContext) -> Iterator[PlanMatch]:
    for query in context.run.queries:
        for index, join in enumerate(query.plan):
            if join.name.endswith(("HashJoin", "MergeJoin")) and join.join_type and (join.rows or 0) >= _MIN_ROWS:
                yield from filter(None, [_exploding_join(context, query, index)])


def _exploding_join(context: RuleContext, query: Query, index: int) -> PlanMatch | None:
    join, table = query.plan[index], context.table
    sides = [counting_node(query, child) for child in join.children[:2]]
    (left, right), emitted = ((side.rows or side.rows_read or 0) if side else 0 for side in sides), join.rows or 0
    if not (left and right) or emitted < _MIN_WASTED_GROWTH * (left + right):
        return None
    carriers, cut = _until_cut(query, index)
    is_dropped = bool(cut and query.ended and not query.error and (cut.join_type or cut.name.endswith("Filter")))
    stages = sorted({stage for node in (join, *carriers) for stage in node.stages})
    if not len(rows := table.rows_of(stages)) or not (is_dropped or emitted >= _MIN_GROWTH * (left + right)):
        return None
    kept = (cut.rows or 0) if cut and is_dropped else max(left, right)
    reading = (left + right) * _INPUT_ROW_SECONDS + table.parts[TimeComponent.SHUFFLE_FETCH][rows].sum()
    seconds = min((context.warm_seconds[rows].sum() - reading) * (1 - kept / emitted), emitted * _MAX_ROW_SECONDS)
    names = [side_name(query, child) for child in join.children[:2]]
    evidence = f"Query {query.id} joined {left:,} rows{names[0]} with {right:,}{names[1]} into {emitted:,}"
    if cut and is_dropped:
        later = "join" if cut.join_type else "filter"
        evidence += f", and a later {later} kept only {kept:,}"
        advice = (
            f"Reorder the query so that the later {later}'s condition becomes part of this join's key: first join the "
            "tables that supply its columns to each side. Spark keeps joins in the order in which they are written."
        )
    else:
        advice = (
            "The key repeats on both sides. Add the missing column to the join's condition, or drop duplicates or "
            "aggregate by the key on one side before the join."
        )
    return PlanMatch(
        reason=Reason.EXPLODING_JOIN,
        operation="join",
        stages=stages,
        savings=[spread_savings(context, rows, seconds)],
        evidence=evidence,
        advice=advice,
    )


def _until_cut(query: Query, index: int) -> tuple[list[PlanNode], PlanNode | None]:
    """Returns the operators that handle the join's rows, and the one that first emits far fewer."""
    carriers = []
    for node in islice(ancestors(query, index), _MAX_LATER_OPERATORS):
        carriers.append(node)
        if node.stages and node.rows is not None and node.rows * _MIN_CUT <= (query.plan[index].rows or 0):
            return carriers, node
    return carriers, None
