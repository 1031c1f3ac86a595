"""The rule for data skew: what skewed tasks cost, and how to spread their data."""

import numpy as np

from elbowroom.analysis.advice import format_bytes, format_seconds, format_stage, size_value
from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.analysis.breakdown.stragglers import SKEW_RATIO, STRAGGLER_RATIO, Skew, find_skew
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.rules.context import RuleContext, RuleMatch
from elbowroom.analysis.rules.memory import spill_share
from elbowroom.analysis.rules.repartitioning import ADAPTIVE, Settings, partition_count
from elbowroom.analysis.spark_conf import COLUMNAR_FORMATS, PartitionSource, file_format, is_join, sql_conf
from elbowroom.analysis.stages import has_operator
from elbowroom.analysis.tasks import TaskTable
from elbowroom.api.conf.properties import is_enabled
from elbowroom.spark.run import Stage
from elbowroom.text import counted
from elbowroom.units import MIB

_MIN_EXCESS_SECONDS = 2  # In the whole run.
_SKEW_JOIN_THRESHOLD_BYTES = 256 * MIB  # Spark's default, below which it splits no partition.
# Spark reruns only the lost map tasks. If they salt a row differently, finished reducers have lost or repeated it.
STABLE_SALT = "Hash stable columns that vary within the key: a nondeterministic salt can lose rows when a task reruns."


def data_skew(context: RuleContext, among: Mask) -> RuleMatch | None:
    table = context.table
    among = among & table.in_complete_stage
    skew = find_skew(table, among)
    excess = skew.excess_seconds
    if excess.sum() < _MIN_EXCESS_SECONDS:
        return None
    removable = skew_share(table, among, skew)
    if not removable.any():
        return None
    rows = context.worst_stage(removable)
    row = int(rows[excess[rows].argmax()])
    large = [size for size in skew.sizes if size.ratio[row] >= SKEW_RATIO]
    size = max(large, key=lambda size: (size.verb == "read", size.ratio[row]))
    evidence = (
        f"one of the {table.stage_tasks[row]:,.0f} tasks of {format_stage(table.stage_of(row))} {size.verb} "
        f"{_format_amount(size.amount[row], size.unit)} and took {format_seconds(table.seconds[row])}, against a "
        f"median of {_format_amount(size.median[row], size.unit)} and "
        f"{format_seconds(table.stage_median(table.seconds, among)[row])}."
    )
    if others := int(skew.is_skewed[rows].sum()) - 1:
        evidence += f" The stage had {counted(others, 'more skewed task')}."
    if spilled := table.tasks[row].disk_spill_bytes:
        evidence += f" That task spilled {format_bytes(spilled)}."
    advice, settings = _advice(context, row, skew)
    return RuleMatch(
        reason=Reason.DATA_SKEW,
        removable=removable,
        tasks=skew.is_skewed,
        evidence=evidence,
        advice=advice,
        settings=settings,
    )


def skew_share(table: TaskTable, among: Mask, skew: Skew) -> Vector:
    """Returns the share of each task's time that even partitions would save. The what-if uses it too."""
    # They would fill the idle slots, but cannot gain more than the worst task overran.
    share = np.minimum(1 - table.stage_utilization, table.stage_max(skew.excess_seconds) / table.stage_seconds)
    spilling = spill_share(table)
    with_spills: Vector = share + (1 - share) * spilling * (skew.is_skewed & (table.stage_median(spilling, among) == 0))
    return with_spills


def _format_amount(amount: float, unit: str) -> str:
    return format_bytes(amount) if unit == "bytes" else f"{amount:,.0f} records"


def _advice(context: RuleContext, row: int, skew: Skew) -> tuple[str, Settings]:
    table, stage = context.table, context.table.stage_of(row)
    source = context.partition_sources[table.stage[row]]
    count = partition_count(table.stage_tasks[row], table.stage_slots[row])
    read = {size.unit: size for size in skew.sizes if size.verb == "read"}
    if all(size.ratio[row] < STRAGGLER_RATIO for size in read.values()):
        return (
            "A few rows multiply in a join or an explode. Remove duplicate keys before it, or call "
            f"repartition({count}) after it, to spread the work that follows."
        ), {}
    if source is PartitionSource.SQL_SHUFFLE and is_join(stage):
        return _join_advice(context, stage, table.tasks[row].shuffle_read_bytes, read["bytes"].median[row])
    return _advice_by_source(stage, source, count), {}


def _advice_by_source(stage: Stage, source: PartitionSource, count: int) -> str:
    is_shuffle = source in (PartitionSource.SQL_SHUFFLE, PartitionSource.REPARTITION)
    if is_shuffle and has_operator(stage, "Window"):
        return (
            "One value of the window's partitionBy, often null, has too many rows, and adaptive execution cannot split "
            "it. Filter that value out first, or add a column to partitionBy."
        )
    if is_shuffle:
        return (
            "One key, often null or a default, has too many rows. Filter it out, or add a salt such as "
            f"pmod(hash(id), {count}) to the key and combine the parts afterwards. {STABLE_SALT}"
        )
    files = (
        "Some files or row groups are much larger than the rest. Write them with similar sizes"
        if file_format(stage) in COLUMNAR_FORMATS
        else "The input is uneven. Store it as files of similar size that Spark can split (Parquet, not gzip)"
    ) + f", or call repartition({count}) straight after reading."
    return {
        PartitionSource.RDD_SHUFFLE: "One key has too many rows. Use reduceByKey or aggregateByKey rather than "
        f"groupByKey, or add a salt such as the CRC32 of an id modulo {count} to the key and combine the parts "
        f"afterwards. {STABLE_SALT}",
        PartitionSource.JDBC: "Choose a partitionColumn whose values are spread evenly between its bounds.",
        PartitionSource.SQL_FILES: files,
        PartitionSource.HADOOP_FILES: files,
    }.get(source, f"The stage's partitions are uneven. Call repartition({count}) on its data first.")


def _join_advice(context: RuleContext, stage: Stage, largest_bytes: float, median_bytes: float) -> tuple[str, Settings]:
    """From 3.0, adaptive execution can split a join's skewed partition, if its settings let it."""
    conf = sql_conf(context.run, stage)
    settings = {} if conf.is_adaptive else {f"{ADAPTIVE}.enabled": "true"}
    if not is_enabled(conf.settings, f"{ADAPTIVE}.skewJoin.enabled", default=True):
        settings[f"{ADAPTIVE}.skewJoin.enabled"] = "true"
    threshold = f"{ADAPTIVE}.skewJoin.skewedPartitionThresholdInBytes"
    if largest_bytes < conf.size(threshold, _SKEW_JOIN_THRESHOLD_BYTES):
        value = size_value(min(max(2 * median_bytes, largest_bytes / 8), largest_bytes / 2))
        settings |= {threshold: value, f"{ADAPTIVE}.advisoryPartitionSizeInBytes": value}
    if not settings and conf.version >= (3, 3) and not is_enabled(conf.settings, f"{ADAPTIVE}.forceOptimizeSkewedJoin"):
        settings[f"{ADAPTIVE}.forceOptimizeSkewedJoin"] = "true"
    if settings and conf.version >= (3, 0):
        return "", settings
    return (
        "Spark cannot split this join's hot key. Join that key apart from the rest, "
        "or add a salt such as pmod(hash(id), 16) to it on one side and repeat the other side's rows for each salt. "
        f"{STABLE_SALT}"
    ), {}
