"""Joins that shuffled a large side to meet a small one, and whether a table's statistics were why."""

import math
from collections.abc import Iterator

import numpy as np

from elbowroom.analysis.breakdown.work import Part
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.rules.plans.broadcast_limit import THRESHOLD, USUAL_THRESHOLD, threshold_of
from elbowroom.analysis.rules.plans.sides import chain, shuffle_below, side_name, source_of
from elbowroom.analysis.rules.plans.waste import Removal, Tasks, Waste, name_of
from elbowroom.analysis.rules.words import size
from elbowroom.api.conf.properties import is_enabled
from elbowroom.spark.run import PlanNode, Query
from elbowroom.text import printable
from elbowroom.units import MIB

# A side whose unmatched rows must be kept cannot be broadcast.
_SMALL_SIDES = {"Inner": (1, 0), "Cross": (1, 0), "RightOuter": (0,), "FullOuter": ()}
_SHUFFLED = {"SortMergeJoin": "sort-merge join", "ShuffledHashJoin": "shuffled hash join"}
_LEAST_LARGE_BYTES = 100 * MIB
_SMALL_ENOUGH = ((USUAL_THRESHOLD, 10), (64 * MIB, 30))  # Up to this size, if the other side is so many times larger.
_LEAST_SHARE = 0.3  # Of the two stages' time.
_MOST_SHARE = 0.9

# Spark times little of a shuffle, so the rest is reckoned by the row.
_WRITE_SECONDS = 0.25e-6
_READ_SECONDS = 0.15e-6
_SORT_SECONDS = 0.3e-6
_NARROW_ROW_BYTES = 24  # Wider rows cost more, though less than in proportion.


def shuffled_joins(tasks: Tasks) -> Iterator[Waste]:
    for query in tasks.work.run.queries:
        parents = {child: place for place, node in enumerate(query.plan) for child in node.children}
        for place, join in enumerate(query.plan):
            if join.join_type and join.name in {*_SHUFFLED, "BroadcastHashJoin"}:
                wastes = (_waste(tasks, query, join, side) for side in _SMALL_SIDES.get(join.join_type, (1,)))
                if (waste := next(filter(None, wastes), None)) and not _feeds_on_shuffle(query, place, parents):
                    yield waste


def _waste(tasks: Tasks, query: Query, join: PlanNode, side: int) -> Waste | None:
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
    shuffled = f"shuffled {size(large_bytes)}" + (f" ({large.rows:,} rows)" if large.rows else "")
    how = f"a {_SHUFFLED[join.name]}" if join.name in _SHUFFLED else "a join that Spark made a broadcast too late"
    why, advice = statistics or _missed(tasks, query, small_bytes)
    return Waste(
        reason=Reason.MISSING_STATISTICS if statistics else Reason.MISSED_BROADCAST,
        kind="join",
        stages=list(large.stages),
        removals=removals,
        evidence=f"Query {query.id} {shuffled} for {how}, with only {size(small_bytes)}"
        f"{side_name(query, place)} on its other side{why}",
        advice=advice,
        subject=name_of(source_of(query, place)) if statistics else "",
    )


def _feeds_on_shuffle(query: Query, place: int, parents: dict[int, int]) -> bool:
    """Whether a later operator uses the same partitioning, and so would need the shuffle anyway."""
    while place in parents and "Exchange" not in (node := query.plan[place := parents[place]]).name:
        if node.name in _SHUFFLED or node.name.startswith(("Window", "FlatMapGroups")):
            return True
    return False


def _lacking_statistics(tasks: Tasks, query: Query, place: int, small_bytes: int) -> tuple[str, str] | None:
    """A log holds no estimates. But a table under the threshold is broadcast from the start if its size is known."""
    run, scan = tasks.work.run, source_of(query, place)
    threshold, table = threshold_of(run, query), printable(scan.table, 80)
    if not scan.table or not threshold:
        return None
    stored = scan.file_bytes or tasks.metric(tasks.of(scan.stages), "input_bytes").sum() or small_bytes
    analyse = f"Run ANALYZE TABLE {table} COMPUTE STATISTICS"
    if scan.sized_by_catalog and stored <= threshold:
        why = f". The table's {size(stored)} is under the broadcast threshold, so its statistics are missing or stale"
        return why, f"{analyse} after each load, or wrap that side of the join in broadcast()."
    is_filtered = any(node.name == "Filter" for node in chain(query, place))
    if (
        is_enabled(run.settings | query.settings, "spark.sql.cbo.enabled")
        and is_filtered
        and small_bytes <= threshold < stored
    ):
        why = f". The cost-based optimizer did not foresee how little of the table's {size(stored)} passes the filter"
        return why, f"{analyse} FOR ALL COLUMNS after each load, or wrap that side of the join in broadcast()."
    return None


def _missed(tasks: Tasks, query: Query, small_bytes: int) -> tuple[str, str]:
    threshold, hint = threshold_of(tasks.work.run, query), "Wrap the small side in broadcast()"
    if not threshold:
        wanted = max(10, math.ceil(2 * small_bytes / MIB))
        return ". Broadcasts are turned off", f"{hint}, or set {THRESHOLD}={wanted}m in spec.sparkConf."
    if small_bytes > threshold:
        return "", f"{hint}, or set {THRESHOLD}={math.ceil(2 * small_bytes / MIB)}m in spec.sparkConf."
    return "", f"{hint}, in place of any other join hint: Spark did not choose a broadcast by itself."


def _shuffling(tasks: Tasks, query: Query, join: PlanNode, large: PlanNode) -> list[Removal]:
    """Empty where it was a small part of the work."""
    writers, readers = tasks.of(large.stages[:1]), tasks.of(large.stages[1:] or join.stages)
    width = math.sqrt(max((large.data_bytes or 0) / large.rows / _NARROW_ROW_BYTES, 1)) if large.rows else 1
    per_row = (_READ_SECONDS + _SORT_SECONDS * (join.name == "SortMergeJoin")) * width
    written = tasks.metric(writers, "shuffle_write_records") * _WRITE_SECONDS * width
    read = tasks.metric(readers, "shuffle_read_records") * per_row
    parts = tasks.work.parts
    written += parts[Part.SHUFFLE_WRITE][writers] + parts[Part.SPILL][writers]
    read += parts[Part.SHUFFLE_FETCH][readers] + parts[Part.SPILL][readers]
    removals = [
        (rows, np.minimum(seconds, _MOST_SHARE * tasks.steady[rows]))
        for rows, seconds in ((writers, written), (readers, read))
    ]
    took = sum(tasks.seconds[rows].sum() for rows, _ in removals)
    return removals if sum(seconds.sum() for _, seconds in removals) > _LEAST_SHARE * took else []
