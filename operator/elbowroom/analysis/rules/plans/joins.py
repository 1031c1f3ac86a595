"""Rules for joins: a shuffle that a broadcast would avoid, a broadcast that is too large, and a cross join."""

import math
from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from elbowroom.analysis.advice import format_bytes, format_seconds
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.rules.context import PlanMatch, RuleContext, TaskSavings, spread_savings
from elbowroom.analysis.rules.plans.tree import (
    ancestors,
    counting_node,
    dataset_name,
    leaf_node,
    operator_chain,
    shuffle_below,
    side_name,
)
from elbowroom.analysis.spark_conf import BROADCAST_THRESHOLD, DEFAULT_BROADCAST_BYTES, broadcast_threshold
from elbowroom.analysis.tasks import TimeComponent
from elbowroom.api.conf.properties import is_enabled
from elbowroom.spark.run import PlanNode, Query
from elbowroom.text import printable
from elbowroom.units import MIB

# Shuffled joins.
_SHUFFLED_JOINS = {"SortMergeJoin": "sort-merge join", "ShuffledHashJoin": "shuffled hash join"}
# A side whose unmatched rows must be kept cannot be broadcast. Other join types can broadcast their right side.
_BROADCASTABLE_SIDES = {"Inner": (1, 0), "Cross": (1, 0), "RightOuter": (0,), "FullOuter": ()}
_MIN_LARGE_SIDE_BYTES = 100 * MIB
# A side is small up to this size, if the other side is this many times larger.
_SMALL_SIDE_LIMITS = ((DEFAULT_BROADCAST_BYTES, 10), (64 * MIB, 30))
_MIN_SHUFFLE_SHARE = 0.3  # Of the two stages' time.
_MAX_SHUFFLE_SHARE = 0.9
# Spark times little of a shuffle, so the rest is estimated for each row.
_ROW_WRITE_SECONDS = 0.25e-6
_ROW_READ_SECONDS = 0.15e-6
_ROW_SORT_SECONDS = 0.3e-6
_NARROW_ROW_BYTES = 24  # Wider rows cost more, though less than in proportion.

# Broadcasts.
_LARGE_BROADCAST_BYTES = 100 * MIB  # A table of a few rows can report a whole memory page, which is up to 64 MiB.

# Cross joins.
_MIN_PAIRS = 1_000_000
_MIN_SIDE_ROWS = 50  # A total, or a short list of variants, is joined to every row on purpose.
_MIN_PARTITION_ROWS = 5  # In a cartesian product, only the rows of a side's average partition are known.
_MAX_PAIR_SECONDS = 5e-6


def shuffled_joins(context: RuleContext) -> Iterator[PlanMatch]:
    """Finds joins that shuffled a large side to meet a small one, and whether a table's statistics were why."""
    for query in context.run.queries:
        for index, join in enumerate(query.plan):
            if join.join_type and join.name in {*_SHUFFLED_JOINS, "BroadcastHashJoin"}:
                sides = _BROADCASTABLE_SIDES.get(join.join_type, (1,))
                match = next(filter(None, (_shuffled_join(context, query, join, side) for side in sides)), None)
                if match and not _is_partitioning_reused(query, index):
                    yield match


def large_broadcasts(context: RuleContext) -> Iterator[PlanMatch]:
    """Finds broadcasts so large that collecting, building and sending them held the run up."""
    for query in context.run.queries:
        joins = {child: join for join in query.joins for child in join.children[:2]}
        for index, join in joins.items():
            node = query.plan[index]
            is_broadcast = node.name.endswith("BroadcastExchange") and node.children
            if is_broadcast and (node.data_bytes or 0) >= _LARGE_BROADCAST_BYTES:
                yield _large_broadcast(context, query, index, join)


def cross_joins(context: RuleContext) -> Iterator[PlanMatch]:
    """Finds joins that compare every row with every other, where both sides have many."""
    for query in context.run.queries:
        for join in query.joins:
            if join.name.endswith(("CartesianProduct", "NestedLoopJoin")):
                yield from filter(None, [_cross_join(context, query, join)])


def _shuffled_join(context: RuleContext, query: Query, join: PlanNode, small_side: int) -> PlanMatch | None:
    index, large = join.children[small_side], shuffle_below(query, join.children[1 - small_side])
    was_replanned = query.plan[index].name == "BroadcastExchange" and bool(query.plan[index].children)
    small = shuffle_below(query, query.plan[index].children[0] if was_replanned else index)
    if not (large and small and small.data_bytes and (large.data_bytes or 0) >= _MIN_LARGE_SIDE_BYTES):
        return None
    small_bytes, large_bytes = small.data_bytes, large.data_bytes or 0
    if not any(small_bytes <= limit and large_bytes >= ratio * small_bytes for limit, ratio in _SMALL_SIDE_LIMITS):
        return None
    statistics = _missing_statistics(context, query, index, small_bytes)
    if join.name not in _SHUFFLED_JOINS and not statistics:
        return None
    if not (savings := _shuffle_savings(context, join, large)):
        return None
    shuffled = f"shuffled {format_bytes(large_bytes)}" + (f" ({large.rows:,} rows)" if large.rows else "")
    strategy = _SHUFFLED_JOINS.get(join.name, "join that Spark switched to a broadcast only after the shuffle")
    why, advice, settings = (*statistics, {}) if statistics else _missed_broadcast(context, query, small_bytes)
    return PlanMatch(
        reason=Reason.MISSING_STATISTICS if statistics else Reason.MISSED_BROADCAST,
        operation="join",
        stages=list(large.stages),
        savings=savings,
        evidence=f"Query {query.id} {shuffled} for a {strategy}, with only {format_bytes(small_bytes)}"
        f"{side_name(query, index)} on its other side{why}",
        advice=advice,
        settings=settings,
        subject=dataset_name(leaf_node(query, index)) if statistics else "",
    )


def _is_partitioning_reused(query: Query, index: int) -> bool:
    """Whether a later operator uses the same partitioning, and so would need the shuffle anyway."""
    later = takewhile(lambda node: "Exchange" not in node.name, ancestors(query, index))
    return any(node.name in _SHUFFLED_JOINS or node.name.startswith(("Window", "FlatMapGroups")) for node in later)


def _missing_statistics(context: RuleContext, query: Query, index: int, small_bytes: int) -> tuple[str, str] | None:
    """Returns the evidence and the advice, if missing statistics are why the small side was not broadcast.

    A log holds no estimates. But Spark broadcasts a table under the threshold from the start if it knows the size.
    """
    run, table, scan = context.run, context.table, leaf_node(query, index)
    if not scan.table or not (threshold := broadcast_threshold(run, query)):
        return None
    stored = scan.file_bytes or table.column("input_bytes")[table.rows_of(scan.stages)].sum() or small_bytes
    size, analyze = format_bytes(stored), f"Run ANALYZE TABLE {printable(scan.table, 80)} COMPUTE STATISTICS"
    if scan.sized_by_catalog and stored <= threshold:
        why = f". The table's {size} is under the broadcast threshold, so its statistics are missing or stale"
        return why, f"{analyze} after each load, or wrap that side of the join in broadcast()."
    uses_cbo = is_enabled(run.settings | query.settings, "spark.sql.cbo.enabled")
    is_filtered = any(node.name == "Filter" for node in operator_chain(query, index))
    if uses_cbo and is_filtered and small_bytes <= threshold < stored:
        why = f". The cost-based optimizer did not foresee how little of the table's {size} passes the filter"
        return why, f"{analyze} FOR ALL COLUMNS after each load, or wrap that side of the join in broadcast()."
    return None


def _missed_broadcast(context: RuleContext, query: Query, small_bytes: int) -> tuple[str, str, dict[str, str]]:
    """Returns the evidence, the advice and its alternative."""
    threshold, hint = broadcast_threshold(context.run, query), "Wrap the small side in broadcast()"
    if small_bytes <= threshold:
        return "", f"{hint}, in place of any other join hint: Spark did not choose a broadcast by itself.", {}
    mebibytes = max(math.ceil(2 * small_bytes / MIB), 0 if threshold else 10)
    return "" if threshold else ". Broadcasts are turned off", f"{hint}.", {BROADCAST_THRESHOLD: f"{mebibytes}m"}


def _shuffle_savings(context: RuleContext, join: PlanNode, large: PlanNode) -> list[TaskSavings]:
    """Returns what not shuffling the large side would save, or nothing if that is a small part of the work."""
    table, parts = context.table, context.table.parts
    writers, readers = table.rows_of(large.stages[:1]), table.rows_of(large.stages[1:] or join.stages)
    width = math.sqrt(max((large.data_bytes or 0) / large.rows / _NARROW_ROW_BYTES, 1)) if large.rows else 1
    row_read_seconds = (_ROW_READ_SECONDS + _ROW_SORT_SECONDS * (join.name == "SortMergeJoin")) * width
    writing = table.column("shuffle_write_records")[writers] * _ROW_WRITE_SECONDS * width
    reading = table.column("shuffle_read_records")[readers] * row_read_seconds
    writing += parts[TimeComponent.SHUFFLE_WRITE][writers] + parts[TimeComponent.SPILL][writers]
    reading += parts[TimeComponent.SHUFFLE_FETCH][readers] + parts[TimeComponent.SPILL][readers]
    savings = [
        (rows, np.minimum(seconds, _MAX_SHUFFLE_SHARE * context.warm_seconds[rows]))
        for rows, seconds in ((writers, writing), (readers, reading))
    ]
    total = sum(table.seconds[rows].sum() for rows, _ in savings)
    return savings if sum(seconds.sum() for _, seconds in savings) > _MIN_SHUFFLE_SHARE * total else []


def _large_broadcast(context: RuleContext, query: Query, index: int, join: PlanNode) -> PlanMatch:
    node, table, counter = query.plan[index], context.table, counting_node(query, index)
    below = query.plan[node.children[0]], leaf_node(query, index)
    producer = next((source.stages for source in below if source.stages), ())[-1:]
    producers, consumers = table.rows_of(producer), table.rows_of(join.stages)
    building = node.driver_seconds or 0
    collected = float(table.finished[producers].max()) if len(producers) else query.started
    # Each executor unpacks its copy while its first tasks wait. That takes no longer than packing it did.
    unpacking = np.minimum(table.seconds[consumers] - context.warm_seconds[consumers], building)
    rows = f"{counter.rows:,} rows" if counter and counter.rows else "rows"
    other = counting_node(query, next((child for child in join.children[:2] if child != index), index))
    if counter and other and join.join_type == "Inner" and 0 < (other.rows or 0) * 10 < (counter.rows or 0):
        advice = f"Put the broadcast() hint on the other side of the join, which has only {other.rows:,} rows."
    else:
        undo = 'Replace any broadcast() hint on it with hint("merge")'
        if broadcast_threshold(context.run, query) > DEFAULT_BROADCAST_BYTES:
            undo = f"Set {BROADCAST_THRESHOLD} back to 10m"
        advice = f"{undo}, so that Spark shuffles this join. Or filter that side and select fewer columns first."
    return PlanMatch(
        reason=Reason.LARGE_BROADCAST,
        operation="broadcast",
        stages=[*producer, *join.stages],
        savings=[(consumers, unpacking)],
        driver_work=[(collected, collected + building)],
        evidence=f"Query {query.id} broadcast {format_bytes(node.data_bytes or 0)} of {rows}{side_name(query, index)}. "
        f"Collecting it took {format_seconds(node.collect_seconds or 0)}, and building and sending it "
        f"{format_seconds(building)}",
        advice=advice,
    )


def _cross_join(context: RuleContext, query: Query, join: PlanNode) -> PlanMatch | None:
    sides = [counting_node(query, index) for index in join.children[:2]]
    # A join that kept no row reports no stage. It ran no earlier than its inputs.
    stages = join.stages or sorted(stage for side in sides if side for stage in side.stages)[-1:]
    if not len(rows := context.table.rows_of(stages)):
        return None
    # A cartesian product has a task for each pair of partitions, and counts a side's rows each time it reads them.
    is_cartesian = join.name.endswith("CartesianProduct")
    left, right = (((is_cartesian and side.rows_read) or side.rows or 0) if side else 0 for side in sides)
    pairs = max(left * right // (len(rows) if is_cartesian else 1), join.rows or 0)
    min_rows = _MIN_PARTITION_ROWS if is_cartesian else _MIN_SIDE_ROWS
    if pairs < max(_MIN_PAIRS, min_rows * max(left, right)) or not (left and right):
        return None
    seconds = min(float(context.warm_seconds[rows].sum()) * (1 - (left + right) / pairs), pairs * _MAX_PAIR_SECONDS)
    names = [side_name(query, index) for index in join.children[:2]]
    if is_cartesian:
        what = f"a cartesian product of {pairs:,} pairs of rows{' and'.join(filter(None, dict.fromkeys(names)))}"
    else:
        what = f"a nested-loop join of {left:,} rows{names[0]} with {right:,}{names[1]}: up to {pairs:,} pairs"
    if keeps_all := (join.rows or 0) >= 0.99 * pairs:
        advice = (
            "Give the join a condition, with an equality between the two sides. If every pair is wanted, filter or "
            "aggregate both sides first."
        )
    else:
        advice = (
            "Add an equality between the two sides to the join's condition. For a range, join on a bucket such as "
            "the day too; for an OR, union one join for each part; for NOT IN, use NOT EXISTS."
        )
    return PlanMatch(
        reason=Reason.CROSS_JOIN,
        operation="join",
        stages=list(stages),
        savings=[spread_savings(context, rows, seconds)],
        evidence=f"Stage {stages[0]} ran {what}, and kept {'all' if keeps_all else format(join.rows or 0, ',')}",
        advice=advice,
    )
