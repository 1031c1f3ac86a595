"""Advice that depends on what kind of stage it is, and on how Spark SQL was set up for it."""

from elbowroom.analysis.advice import size_value
from elbowroom.analysis.rules.spark_conf import PartitionSource, SqlConf, has_operator, partition_source, sql_conf
from elbowroom.api.conf.properties import is_enabled
from elbowroom.spark.run import Run, Stage, Task
from elbowroom.units import MIB

# Spark reruns only the lost map tasks. If they salt a row differently, finished reducers have lost or repeated it.
STABLE_SALT = "Hash stable columns that vary within the key: a nondeterministic salt can lose rows when a task reruns."

_ADAPTIVE = "spark.sql.adaptive"
_PARTITIONS = "spark.sql.shuffle.partitions"
_LEAST_SPLIT_BYTES = 4 * MIB
_SKEW_THRESHOLD_BYTES = 256 * MIB  # Spark's default, below which it splits nothing.


def repartition(run: Run, stage: Stage, task: Task, count: int, stage_bytes: float) -> str:
    """How to give a stage about `count` partitions."""
    each, sql = stage_bytes / count, sql_conf(run, stage)
    source, is_fewer = partition_source(stage, task), count < stage.task_count
    if has_operator(stage, "CoalescedRDD") and not has_operator(stage, "ShuffledRDD") and not is_fewer:
        return f"Replace coalesce with repartition({count}): coalesce also narrows the work before it."
    if source is PartitionSource.SQL_SHUFFLE:
        # Adaptive execution only merges the partitions that it is given.
        if has_operator(stage, "AQEShuffleRead") and stage.task_count <= count <= sql.size(_PARTITIONS, 200):
            name = "coalescePartitions.minPartitionSize" if each < MIB else "advisoryPartitionSizeInBytes"
            settings = {f"{_ADAPTIVE}.{name}": size_value(each)}
        else:
            can_merge = is_fewer and sql.version >= (3, 0) and not sql.is_adaptive
            settings = {_PARTITIONS: str(count)} | ({f"{_ADAPTIVE}.enabled": "true"} if can_merge else {})
        return f"Set {_assigned(sql, settings)}, or call repartition({count}) before it."
    if source is PartitionSource.SQL_FILES and each >= _LEAST_SPLIT_BYTES:
        gzip = "" if is_fewer else f" Gzip cannot be split: call repartition({count}) after reading that."
        return f"Set {_assigned(sql, {'spark.sql.files.maxPartitionBytes': size_value(each)})}.{gzip}"
    call = f"{'coalesce' if is_fewer else 'repartition'}({count})"
    return {
        PartitionSource.RDD_SHUFFLE: f"Pass numPartitions={count} to the shuffle, or set spark.default.parallelism={count}.",
        PartitionSource.JDBC: f"Read the table with numPartitions={count}, partitionColumn, lowerBound and upperBound.",
        PartitionSource.SQL_FILES: f"Call {call} straight after reading.",
        PartitionSource.CODE: f"Create its data with {count} partitions, or call {call} on it first.",
    }[source]


def split_hot_key(run: Run, stage: Stage, largest_bytes: float, median_bytes: float) -> str:
    """For a skewed join. Spark can split one from 3.0."""
    sql = sql_conf(run, stage)
    settings = {} if sql.is_adaptive else {f"{_ADAPTIVE}.enabled": "true"}
    if not is_enabled(sql.settings, f"{_ADAPTIVE}.skewJoin.enabled", default=True):
        settings[f"{_ADAPTIVE}.skewJoin.enabled"] = "true"
    threshold = f"{_ADAPTIVE}.skewJoin.skewedPartitionThresholdInBytes"
    if largest_bytes < sql.size(threshold, _SKEW_THRESHOLD_BYTES):
        value = size_value(min(max(2 * median_bytes, largest_bytes / 8), largest_bytes / 2))
        settings |= {threshold: value, f"{_ADAPTIVE}.advisoryPartitionSizeInBytes": value}
    if not settings and sql.version >= (3, 3) and not is_enabled(sql.settings, f"{_ADAPTIVE}.forceOptimizeSkewedJoin"):
        settings[f"{_ADAPTIVE}.forceOptimizeSkewedJoin"] = "true"
    if settings and sql.version >= (3, 0):
        return f"Have Spark split the join's hot key: set {_assigned(sql, settings)}. Or broadcast one side."
    return (
        "Spark cannot split this join's hot key. Broadcast the smaller side, join that key apart from the rest, "
        "or add a salt such as pmod(hash(id), 16) to it on one side and repeat the other side's rows for each salt. "
        f"{STABLE_SALT}"
    )


def _assigned(sql: SqlConf, settings: dict[str, str]) -> str:
    """What the code sets overrides the manifest."""
    place = "in the code" if sql.set_in_code & settings.keys() else "in spec.sparkConf"
    return f"{', '.join(f'{name}={value}' for name, value in settings.items())} {place}"
