"""Broadcasts so large that collecting, building and sending them held the run up."""

from collections.abc import Iterator

import numpy as np

from elbowroom.analysis.finding import Reason
from elbowroom.analysis.rules.plans.broadcast_limit import THRESHOLD, USUAL_THRESHOLD, threshold_of
from elbowroom.analysis.rules.plans.sides import counting_node, side_name, source_of
from elbowroom.analysis.rules.plans.waste import Tasks, Waste
from elbowroom.analysis.rules.words import duration, size
from elbowroom.spark.run import PlanNode, Query
from elbowroom.units import MIB

_LARGE_BYTES = 100 * MIB  # A table of a few rows can report a memory page, which is up to 64 MiB.


def large_broadcasts(tasks: Tasks) -> Iterator[Waste]:
    for query in tasks.work.run.queries:
        joins = {child: join for join in query.joins for child in join.children[:2]}
        for place, join in joins.items():
            node = query.plan[place]
            if node.name.endswith("BroadcastExchange") and node.children and (node.data_bytes or 0) >= _LARGE_BYTES:
                yield _waste(tasks, query, place, join)


def _waste(tasks: Tasks, query: Query, place: int, join: PlanNode) -> Waste:
    node, work = query.plan[place], tasks.work
    counting = counting_node(query, place)
    makers = next((one.stages for one in (query.plan[node.children[0]], source_of(query, place)) if one.stages), ())
    made, users = tasks.of(makers[-1:]), tasks.of(join.stages)
    building = node.driver_seconds or 0
    collected = float(work.finished[made].max()) if len(made) else query.started
    # Each executor unpacks its copy while its first tasks wait. That takes no longer than packing it did.
    unpacking = np.minimum(tasks.seconds[users] - tasks.steady[users], building)
    rows = f"{counting.rows:,} rows" if counting and counting.rows else "rows"
    return Waste(
        reason=Reason.LARGE_BROADCAST,
        kind="broadcast",
        stages=[*makers[-1:], *join.stages],
        removals=[(users, unpacking)],
        pauses=[(collected, collected + building)],
        evidence=f"Query {query.id} broadcast {size(node.data_bytes or 0)} of {rows}{side_name(query, place)}. "
        f"Collecting it took {duration(node.collect_seconds or 0)}, and building and sending it {duration(building)}",
        advice=_advice(tasks, query, counting, join, place),
    )


def _advice(tasks: Tasks, query: Query, counting: PlanNode | None, join: PlanNode, place: int) -> str:
    other = counting_node(query, next((one for one in join.children[:2] if one != place), place))
    if counting and other and join.join_type == "Inner" and 0 < (other.rows or 0) * 10 < (counting.rows or 0):
        return f"Put the broadcast() hint on the other side of the join, which has only {other.rows:,} rows."
    is_raised = threshold_of(tasks.work.run, query) > USUAL_THRESHOLD
    undo = f"Set {THRESHOLD} back to 10m" if is_raised else 'Replace any broadcast() hint on it with hint("merge")'
    return f"{undo}, so that Spark shuffles this join. Or filter that side and select fewer columns first."
