"""Joins that compare every row with every other, where both sides have many."""

from collections.abc import Iterator

from elbowroom.analysis.finding import Reason
from elbowroom.analysis.rules.plans.sides import counting_node, side_name
from elbowroom.analysis.rules.plans.waste import Tasks, Waste
from elbowroom.spark.run import PlanNode, Query

_LEAST_PAIRS = 1_000_000
_LEAST_SIDE = 50  # A total, or a short list of variants, is joined to every row on purpose.
_LEAST_PARTITION = 5  # In a cartesian product, only the rows of a side's average partition are known.
_MOST_PAIR_SECONDS = 5e-6


def cross_joins(tasks: Tasks) -> Iterator[Waste]:
    for query in tasks.work.run.queries:
        for join in query.joins:
            if join.name.endswith(("CartesianProduct", "NestedLoopJoin")) and (waste := _waste(tasks, query, join)):
                yield waste


def _waste(tasks: Tasks, query: Query, join: PlanNode) -> Waste | None:
    sides = [counting_node(query, place) for place in join.children[:2]]
    if not len(rows := tasks.of(stages := join.stages or _stages_of_sides(sides))):
        return None
    is_cartesian = join.name.endswith("CartesianProduct")
    left, right = (_rows_of(node, as_read=is_cartesian) for node in sides)
    # A cartesian product has a task for each pair of partitions, and counts a side's rows each time it reads them.
    pairs = max(left * right // (len(rows) if is_cartesian else 1), join.rows or 0)
    least = _LEAST_PARTITION if is_cartesian else _LEAST_SIDE
    if pairs < max(_LEAST_PAIRS, least * max(left, right)) or not (left and right):
        return None
    seconds = min(float(tasks.steady[rows].sum()) * (1 - (left + right) / pairs), pairs * _MOST_PAIR_SECONDS)
    names = [side_name(query, place) for place in join.children[:2]]
    if is_cartesian:
        what = f"a cartesian product of {pairs:,} pairs of rows{' and'.join(filter(None, dict.fromkeys(names)))}"
    else:
        what = f"a nested-loop join of {left:,} rows{names[0]} with {right:,}{names[1]}: up to {pairs:,} pairs"
    keeps_all = (join.rows or 0) >= 0.99 * pairs
    return Waste(
        reason=Reason.CROSS_JOIN,
        kind="join",
        stages=list(stages),
        removals=[tasks.spread(rows, seconds)],
        evidence=f"Stage {stages[0]} ran {what}, and kept {'all' if keeps_all else format(join.rows or 0, ',')}",
        advice="Give the join a condition, with an equality between the two sides. If every pair is wanted, filter or "
        "aggregate both sides first."
        if keeps_all
        else "Add an equality between the two sides to the join's condition. For a range, join on a bucket such as "
        "the day too; for an OR, union one join for each part; for NOT IN, use NOT EXISTS.",
    )


def _rows_of(side: PlanNode | None, *, as_read: bool) -> int:
    if side is None:
        return 0
    return (side.rows_read if as_read else None) or side.rows or 0


def _stages_of_sides(sides: list[PlanNode | None]) -> tuple[int, ...]:
    """A join that kept no row reports no stage. It ran no earlier than its inputs."""
    return tuple(sorted(stage for node in sides if node for stage in node.stages)[-1:])
