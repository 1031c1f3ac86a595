"""The rule for tasks that wait for shuffle blocks, where no neighbour or lost executor explains it."""

import numpy as np

from elbowroom.analysis.advice import format_bytes, format_stage
from elbowroom.analysis.arrays import Mask
from elbowroom.analysis.cores import count_setting
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.rules.context import RuleContext, RuleMatch
from elbowroom.analysis.rules.repartitioning import TARGET_BYTES, partition_count, repartition_advice
from elbowroom.analysis.tasks import TimeComponent

_HIGH_SHARE = 0.25  # Of a stage's task time.
_NORMAL_SHARE = 0.05
_MIN_SECONDS = 2  # An executor's first fetches wait about this long in all, for connections and class loading.
_SMALL_BLOCK_BYTES = 16 * 1024
_LOW_LIMIT = 16
_LIMITS = ("spark.reducer.maxReqsInFlight", "spark.reducer.maxBlocksInFlightPerAddress")  # Unlimited by default.


def fetch_wait(context: RuleContext, among: Mask) -> RuleMatch | None:
    table, run = context.table, context.run
    among = among & table.in_complete_stage & (context.slowed_seconds == 0)
    waited = table.parts[TimeComponent.SHUFFLE_FETCH] * among
    share = table.stage_sum(waited) / np.maximum(table.stage_sum(table.seconds * among), 1e-9)
    tasks = (waited > 0) & (share >= _HIGH_SHARE) & (table.stage_sum(waited) >= _MIN_SECONDS * table.stage_slots)
    if not tasks.any():
        return None
    removable = tasks * waited / np.maximum(table.seconds, 1e-9) * (1 - _NORMAL_SHARE / np.maximum(share, 1e-9))
    rows = context.worst_stage(removable)
    row, stage = int(rows[0]), table.stage_of(rows[0])
    read, remote = (table.column(name)[rows].sum() for name in ("shuffle_read_bytes", "shuffle_remote_bytes"))
    evidence = (
        f"{format_stage(stage)} waited for {share[row]:.0%} of its task time to fetch {format_bytes(remote)} from "
        "other executors."
    )
    # Adaptive execution gives a stage's parents new ids, but its plan has the stage that wrote each shuffle.
    exchanges = (node for query in run.queries for node in query.plan if node.name == "Exchange")
    writers = {*stage.parents, *(node.stages[0] for node in exchanges if stage.id in node.stages[1:])}
    blocks = stage.task_count * sum(other.task_count for other in run.stages if other.id in writers)
    is_fragmented = read < blocks * _SMALL_BLOCK_BYTES
    can_merge = 2 * partition_count(read / TARGET_BYTES, table.stage_slots[row]) <= stage.task_count
    settings: dict[str, str] = {}
    if limits := [name for name in _LIMITS if (count_setting(run, name) or _LOW_LIMIT) < _LOW_LIMIT]:
        advice = f"Remove {' and '.join(limits)} from {context.fields.spark_conf}, so that tasks fetch more at once."
    elif is_fragmented and can_merge:
        evidence += f" Its blocks average only {format_bytes(read / blocks)}."
        advice, settings = repartition_advice(context, row, read / TARGET_BYTES)
    else:
        advice = (
            "Shuffle less: filter, aggregate and drop columns first. Otherwise the executors that serve the blocks "
            "need faster local disks or a faster network."
        )
    return RuleMatch(
        reason=Reason.SHUFFLE_FETCH_WAIT,
        removable=removable,
        tasks=tasks,
        evidence=evidence,
        advice=advice,
        settings=settings,
    )
