"""Joins that shuffled a large side to meet a small one, and whether a table's statistics were why."""

import math
from collections.abc import Iterator

import numpy as np

from elbowroom.analysis.advice import format_bytes, format_seconds
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.rules.plans.match import PlanMatch, StageTasks, TaskSavings
from elbowroom.analysis.rules.plans.tree import (
    counting_node,
    dataset_name,
    leaf_node,
    operator_chain,
    shuffle_below,
    side_name,
)
from elbowroom.analysis.rules.spark_conf import BROADCAST_THRESHOLD, DEFAULT_BROADCAST_BYTES, broadcast_threshold
from elbowroom.analysis.tasks import TimeComponent
from elbowroom.api.conf.properties import is_enabled
from elbowroom.spark.run import PlanNode, Query
from elbowroom.text import printable
from elbowroom.units import MIB

# A side whose unmatched rows must be kept cannot be broadcast.
_SMALL_SIDES = {"Inner": (1, 0), "Cross": (1, 0), "RightOuter": (0,), "FullOuter": ()}
_SHUFFLED = {"SortMergeJoin": "sort-merge join", "ShuffledHashJoin": "shuffled hash join"}
_LEAST_LARGE_BYTES = 100 * MIB
_SMALL_ENOUGH = (
    (DEFAULT_BROADCAST_BYTES, 10),
    (64 * MIB, 30),
)  # Up to this size, if the other side is so many times larger.
_LEAST_SHARE = 0.3  # Of the two stages' time.
_MOST_SHARE = 0.9

# Spark times little of a shuffle, so the rest is reckoned by the row.
_WRITE_SECONDS = 0.25e-6
_READ_SECONDS = 0.15e-6
_SORT_SECONDS = 0.3e-6
_NARROW_ROW_BYTES = 24  # Wider rows cost more, though less than in proportion.


def shuffled_joins(tasks: StageTasks) -> Iterator[PlanMatch]:
    for query in tasks.work.run.queries:
        parents = {child: place for place, node in enumerate(query.plan) for child in node.children}
        for place, join in enumerate(query.plan):
            if join.join_type and join.name in {*_SHUFFLED, "BroadcastHashJoin"}:
                wastes = (_waste(tasks, query, join, side) for side in _SMALL_SIDES.get(join.join_type, (1,)))
                if (waste := next(filter(None, wastes), None)) and not _feeds_on_shuffle(query, place, parents):
                    yield waste


def _waste(tasks: StageTasks, query: Query, join: PlanNode, side: int) -> PlanMatch | None:
    place, large = join.children[side], shuffle_below(query, join.children[1 - side])
    was_replanned = query.plan[place].name == "BroadcastExchange" and bool(query.plan[place].children)
    small = shuffle_below(query, query.plan[place].children[0] if was_replanned else place)
    if not (large and small and small.data_bytes and (large.data_bytes or 0) >= _LEAST_LARGE_BYTES):
        return None
    small_bytes, large_bytes = small.data_bytes, large.data_bytes or 0
    if not any(small_bytes <= most and large_bytes >= times * small_bytes for most, times in _SMALL_ENOUGH):
        return None
    statistics = _lacking_statistics(tasks, query, place, small_bytes)
    if (join.name not in _SHUFFLED and not statistics) or not (removals := _shuffling(tasks, query, join, large)):
        return None
    shuffled = f"shuffled {format_bytes(large_bytes)}" + (f" ({large.rows:,} rows)" if large.rows else "")
    how = f"a {_SHUFFLED[join.name]}" if join.name in _SHUFFLED else "a join that Spark made a broadcast too late"
    why, advice = statistics or _missed(tasks, query, small_bytes)
    return PlanMatch(
        reason=Reason.MISSING_STATISTICS if statistics else Reason.MISSED_BROADCAST,
        kind="join",
        stages=list(large.stages),
        removals=removals,
        evidence=f"Query {query.id} {shuffled} for {how}, with only {format_bytes(small_bytes)}"
        f"{side_name(query, place)} on its other side{why}",
        advice=advice,
        subject=dataset_name(leaf_node(query, place)) if statistics else "",
    )


def _feeds_on_shuffle(query: Query, place: int, parents: dict[int, int]) -> bool:
    """Whether a later operator uses the same partitioning, and so would need the shuffle anyway."""
    while place in parents and "Exchange" not in (node := query.plan[place := parents[place]]).name:
        if node.name in _SHUFFLED or node.name.startswith(("Window", "FlatMapGroups")):
            return True
    return False


def _lacking_statistics(tasks: StageTasks, query: Query, place: int, small_bytes: int) -> tuple[str, str] | None:
    """A log holds no estimates. But a table under the threshold is broadcast from the start if its size is known."""
    run, scan = tasks.work.run, leaf_node(query, place)
    threshold, table = broadcast_threshold(run, query), printable(scan.table, 80)
    if not scan.table or not threshold:
        return None
    stored = scan.file_bytes or tasks.metric(tasks.of(scan.stages), "input_bytes").sum() or small_bytes
    analyse = f"Run ANALYZE TABLE {table} COMPUTE STATISTICS"
    if scan.sized_by_catalog and stored <= threshold:
        why = f". The table's {format_bytes(stored)} is under the broadcast threshold, so its statistics are missing or stale"
        return why, f"{analyse} after each load, or wrap that side of the join in broadcast()."
    is_filtered = any(node.name == "Filter" for node in operator_chain(query, place))
    if (
        is_enabled(run.settings | query.settings, "spark.sql.cbo.enabled")
        and is_filtered
        and small_bytes <= threshold < stored
    ):
        why = f". The cost-based optimizer did not foresee how little of the table's {format_bytes(stored)} passes the filter"
        return why, f"{analyse} FOR ALL COLUMNS after each load, or wrap that side of the join in broadcast()."
    return None


def _missed(tasks: StageTasks, query: Query, small_bytes: int) -> tuple[str, str]:
    threshold, hint = broadcast_threshold(tasks.work.run, query), "Wrap the small side in broadcast()"
    if not threshold:
        wanted = max(10, math.ceil(2 * small_bytes / MIB))
        return ". Broadcasts are turned off", f"{hint}, or set {BROADCAST_THRESHOLD}={wanted}m in spec.sparkConf."
    if small_bytes > threshold:
        return "", f"{hint}, or set {BROADCAST_THRESHOLD}={math.ceil(2 * small_bytes / MIB)}m in spec.sparkConf."
    return "", f"{hint}, in place of any other join hint: Spark did not choose a broadcast by itself."


def _shuffling(tasks: StageTasks, query: Query, join: PlanNode, large: PlanNode) -> list[TaskSavings]:
    """Empty where it was a small part of the work."""
    writers, readers = tasks.of(large.stages[:1]), tasks.of(large.stages[1:] or join.stages)
    width = math.sqrt(max((large.data_bytes or 0) / large.rows / _NARROW_ROW_BYTES, 1)) if large.rows else 1
    per_row = (_READ_SECONDS + _SORT_SECONDS * (join.name == "SortMergeJoin")) * width
    written = tasks.metric(writers, "shuffle_write_records") * _WRITE_SECONDS * width
    read = tasks.metric(readers, "shuffle_read_records") * per_row
    parts = tasks.work.parts
    written += parts[TimeComponent.SHUFFLE_WRITE][writers] + parts[TimeComponent.SPILL][writers]
    read += parts[TimeComponent.SHUFFLE_FETCH][readers] + parts[TimeComponent.SPILL][readers]
    removals = [
        (rows, np.minimum(seconds, _MOST_SHARE * tasks.steady[rows]))
        for rows, seconds in ((writers, written), (readers, read))
    ]
    took = sum(tasks.seconds[rows].sum() for rows, _ in removals)
    return removals if sum(seconds.sum() for _, seconds in removals) > _LEAST_SHARE * took else []


# MERGED: Broadcasts so large that collecting, building and sending them held the run up.

_LARGE_BYTES = 100 * MIB  # A table of a few rows can report a memory page, which is up to 64 MiB.


def large_broadcasts(tasks: StageTasks) -> Iterator[PlanMatch]:
    for query in tasks.work.run.queries:
        joins = {child: join for join in query.joins for child in join.children[:2]}
        for place, join in joins.items():
            node = query.plan[place]
            if node.name.endswith("BroadcastExchange") and node.children and (node.data_bytes or 0) >= _LARGE_BYTES:
                yield _large_broadcast(tasks, query, place, join)


def _large_broadcast(tasks: StageTasks, query: Query, place: int, join: PlanNode) -> PlanMatch:
    node, work = query.plan[place], tasks.work
    counting = counting_node(query, place)
    makers = next((one.stages for one in (query.plan[node.children[0]], leaf_node(query, place)) if one.stages), ())
    made, users = tasks.of(makers[-1:]), tasks.of(join.stages)
    building = node.driver_seconds or 0
    collected = float(work.finished[made].max()) if len(made) else query.started
    # Each executor unpacks its copy while its first tasks wait. That takes no longer than packing it did.
    unpacking = np.minimum(tasks.seconds[users] - tasks.steady[users], building)
    rows = f"{counting.rows:,} rows" if counting and counting.rows else "rows"
    return PlanMatch(
        reason=Reason.LARGE_BROADCAST,
        kind="broadcast",
        stages=[*makers[-1:], *join.stages],
        removals=[(users, unpacking)],
        pauses=[(collected, collected + building)],
        evidence=f"Query {query.id} broadcast {format_bytes(node.data_bytes or 0)} of {rows}{side_name(query, place)}. "
        f"Collecting it took {format_seconds(node.collect_seconds or 0)}, and building and sending it {format_seconds(building)}",
        advice=_advice(tasks, query, counting, join, place),
    )


def _advice(tasks: StageTasks, query: Query, counting: PlanNode | None, join: PlanNode, place: int) -> str:
    other = counting_node(query, next((one for one in join.children[:2] if one != place), place))
    if counting and other and join.join_type == "Inner" and 0 < (other.rows or 0) * 10 < (counting.rows or 0):
        return f"Put the broadcast() hint on the other side of the join, which has only {other.rows:,} rows."
    is_raised = broadcast_threshold(tasks.work.run, query) > DEFAULT_BROADCAST_BYTES
    undo = (
        f"Set {BROADCAST_THRESHOLD} back to 10m"
        if is_raised
        else 'Replace any broadcast() hint on it with hint("merge")'
    )
    return f"{undo}, so that Spark shuffles this join. Or filter that side and select fewer columns first."


# MERGED: Joins that compare every row with every other, where both sides have many.

_LEAST_PAIRS = 1_000_000
_LEAST_SIDE = 50  # A total, or a short list of variants, is joined to every row on purpose.
_LEAST_PARTITION = 5  # In a cartesian product, only the rows of a side's average partition are known.
_MOST_PAIR_SECONDS = 5e-6


def cross_joins(tasks: StageTasks) -> Iterator[PlanMatch]:
    for query in tasks.work.run.queries:
        for join in query.joins:
            if join.name.endswith(("CartesianProduct", "NestedLoopJoin")) and (
                waste := _cross_join(tasks, query, join)
            ):
                yield waste


def _cross_join(tasks: StageTasks, query: Query, join: PlanNode) -> PlanMatch | None:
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
    return PlanMatch(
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
