"""Advice on how to change a stage's number of partitions. It depends on what determined that number."""

import math

from elbowroom.analysis.advice import size_value
from elbowroom.analysis.rules.context import RuleContext
from elbowroom.analysis.spark_conf import COLUMNAR_FORMATS, PartitionSource, file_format, sql_conf
from elbowroom.analysis.stages import has_operator
from elbowroom.analysis.tasks import TaskTable
from elbowroom.spark.run import Stage
from elbowroom.units import MIB

ADAPTIVE = "spark.sql.adaptive"
TARGET_BYTES = 128 * MIB
_SHUFFLE_PARTITIONS = "spark.sql.shuffle.partitions"
_SPLIT_SIZE = "spark.sql.files.maxPartitionBytes"
_MIN_SPLIT_BYTES, _MAX_SPLIT_BYTES = 4 * MIB, 1024 * MIB
_ADVISORY_BYTES = 64 * MIB  # Spark's default, up to which it merges partitions.
_MIN_FILE_BYTES = 32 * MIB  # Each task of a write makes a file, and more of them must not become small files.
_HARMLESS_FILES = 32

Settings = dict[str, str]


def repartition_advice(context: RuleContext, row: int, at_least: float) -> tuple[str, Settings]:
    """Says how to give the stage of a task at least this many partitions: in the code, with settings, or both."""
    table, stage = context.table, context.table.stage_of(row)
    count = partition_count(at_least, table.stage_slots[row])
    if written := table.column("output_bytes")[table.rows[table.stage[row]]].sum():
        count = min(
            count, max(math.ceil(written / _MIN_FILE_BYTES), math.ceil(at_least), 2 * stage.task_count, _HARMLESS_FILES)
        )
    source, is_fewer = context.partition_sources[table.stage[row]], count < stage.task_count
    if source is PartitionSource.SQL_SHUFFLE:
        return _shuffle_advice(context, row, count)
    if source is PartitionSource.FILE_LISTING:
        return "", {"spark.sql.sources.parallelPartitionDiscovery.parallelism": str(count)}
    call = f"{'coalesce' if is_fewer else 'repartition'}({count})"
    one_file = " If one file is required, merge the parts afterwards." if written and stage.task_count == 1 else ""
    advice = {
        PartitionSource.REPARTITION: f"Change repartition({stage.task_count}) to repartition({count}): no setting "
        f"overrides that number.{one_file}",
        PartitionSource.COALESCE: f"Change coalesce({stage.task_count}) to {call}."
        + ("" if is_fewer else f" A coalesce also narrows the steps before it.{one_file}"),
        PartitionSource.SINGLE_PARTITION: _single_partition_advice(stage, count),
        PartitionSource.RDD_SHUFFLE: f"Pass numPartitions={count} to the shuffle.",
        PartitionSource.JDBC: f"Read the table with numPartitions={count}, partitionColumn, lowerBound and upperBound.",
        PartitionSource.SQL_FILES: f"Call {call} straight after reading.",
        PartitionSource.HADOOP_FILES: f"Call {call} straight after reading.",
        PartitionSource.CODE: f"Create its data with {count} partitions, or call {call} on it first.",
    }[source]
    if source is PartitionSource.SQL_FILES and is_fewer:  # Tasks may read only some columns, so bytes say little.
        split = sql_conf(context.run, stage).size(_SPLIT_SIZE, TARGET_BYTES) * stage.task_count / count
        return advice, {_SPLIT_SIZE: size_value(min(split, _MAX_SPLIT_BYTES))}
    size = stage_bytes(table, row) / count
    if source is PartitionSource.SQL_FILES and size >= _MIN_SPLIT_BYTES and _is_splittable(context, row, count):
        return "", {_SPLIT_SIZE: size_value(size)}
    return advice, {"spark.default.parallelism": str(count)} if source is PartitionSource.RDD_SHUFFLE else {}


def partition_count(at_least: float, slots: float) -> int:
    """Rounds a number of partitions up to whole waves, and to at least two of them."""
    return round(slots) * max(math.ceil(at_least / round(slots)), 2)


def stage_bytes(table: TaskTable, row: int) -> float:
    return float(table.read_bytes[table.rows[table.stage[row]]].sum())


def _single_partition_advice(stage: Stage, count: int) -> str:
    if has_operator(stage, "Window"):
        return "Give the window a partitionBy: without one, all rows go to one task."
    if has_operator(stage, "Aggregate"):
        return "An aggregation with no key ends in one task. Aggregate by some key first, and then combine the results."
    return f"An operator such as limit puts all rows in one task. Call repartition({count}) straight after it."


def _shuffle_advice(context: RuleContext, row: int, count: int) -> tuple[str, Settings]:
    """Only settings decide how many partitions the planner gives a shuffle."""
    table, stage = context.table, context.table.stage_of(row)
    size, conf = stage_bytes(table, row) / count, sql_conf(context.run, stage)
    # Adaptive execution only merges the partitions that it is given.
    if has_operator(stage, "AQEShuffleRead") and stage.task_count <= count:
        name = "coalescePartitions.minPartitionSize" if size < MIB else "advisoryPartitionSizeInBytes"
        more = {_SHUFFLE_PARTITIONS: str(count)} if count > conf.size(_SHUFFLE_PARTITIONS, 200) else {}
        return "", more | ({} if more and size >= _ADVISORY_BYTES else {f"{ADAPTIVE}.{name}": size_value(size)})
    largest_shuffle = table.stage_sum(table.column("shuffle_read_bytes")).max()
    if count >= stage.task_count or largest_shuffle <= 2 * count * TARGET_BYTES:
        return "", {_SHUFFLE_PARTITIONS: str(count)}
    if conf.version >= (3, 0) and not conf.is_adaptive:
        return "", {f"{ADAPTIVE}.enabled": "true"}
    return f"Set {_SHUFFLE_PARTITIONS}={count} in the code, for that query alone: other shuffles need more.", {}


def _is_splittable(context: RuleContext, row: int, count: int) -> bool:
    """Whether smaller splits would give a scan more tasks.

    Spark already cuts a small input into a split for each core. So a narrower scan has files that cannot be cut, such
    as gzip files. A columnar file is cut only between row groups, which are 128 MiB by default.
    """
    table, stage = context.table, context.table.stage_of(row)
    if stage.task_count < round(table.stage_slots[row]):
        return False
    return file_format(stage) not in COLUMNAR_FORMATS or stage_bytes(table, row) / count >= TARGET_BYTES / 2
