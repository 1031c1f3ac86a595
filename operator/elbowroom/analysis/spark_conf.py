"""How a run was configured, as far as its event log shows. Advice needs this to name the right setting."""

import re
from contextlib import suppress
from enum import Enum, auto

import numpy as np
from msgspec import Struct

from elbowroom.analysis.stages import has_operator
from elbowroom.analysis.tasks import TaskTable
from elbowroom.api.applications.identity import is_server_class
from elbowroom.api.conf.properties import is_enabled, is_interactive, parse_memory
from elbowroom.errors import InputError
from elbowroom.spark.run import FixedPartitioning, Query, Run, Stage
from elbowroom.units import MIB, parse_size

BROADCAST_THRESHOLD = "spark.sql.autoBroadcastJoinThreshold"
DEFAULT_BROADCAST_BYTES = 10 * MIB
COLUMNAR_FORMATS = ("parquet", "orc")

_SQL = re.compile(r"ShuffledRowRDD|FileScanRDD|Exchange|WholeStageCodegen|SQLExecutionRDD")
_JOIN = re.compile(r"ZippedPartitionsRDD|CoGroupedRDD|(SortMerge|ShuffledHash)Join")
_SCAN = re.compile(r"\w*Scan (parquet|orc|avro|csv|json|text|xml)\b", re.IGNORECASE)
_HADOOP_INPUT = re.compile(r"HadoopRDD|^(?:text|hadoop|newAPIHadoop|sequence)File$")
_STREAM = re.compile(r"MicroBatchScan|StateStore|StreamingRelation|EventTimeWatermark|@ \d\d:\d\d:\d\d|^start at ")


class SqlConf(Struct, frozen=True, kw_only=True):
    """The settings under which Spark SQL planned one stage."""

    version: tuple[int, ...]
    settings: dict[str, str]
    is_adaptive: bool

    def size(self, name: str, default: float) -> float:
        with suppress(InputError):
            return parse_size(self.settings.get(name, ""))
        return default


def sql_conf(run: Run, stage: Stage) -> SqlConf:
    session = next((query.settings for query in run.queries if query.id == stage.query), {})
    version = tuple(map(int, re.findall(r"\d{1,4}", run.spark_version or "")[:2]))
    settings = run.settings | session
    return SqlConf(
        version=version,
        settings=settings,
        is_adaptive=has_operator(stage, "AQEShuffleRead")
        or is_enabled(settings, "spark.sql.adaptive.enabled", version >= (3, 2)),
    )


def settings_in_code(run: Run) -> dict[str, str]:
    """The planner settings that the job's code set, which override its configuration."""
    changed = (setting for query in run.queries for setting in query.settings.items())
    return {name: value for name, value in changed if run.settings.get(name) != value}


def broadcast_threshold(run: Run, query: Query) -> float:
    """Returns the size up to which the query's planner broadcasts, or 0 if broadcasts are disabled."""
    text = query.settings.get(BROADCAST_THRESHOLD, run.settings.get(BROADCAST_THRESHOLD, "")).strip()
    try:
        return 0 if text.startswith("-") else parse_size(text)
    except InputError:
        return DEFAULT_BROADCAST_BYTES


class PartitionSource(Enum):
    """What determines a stage's number of partitions."""

    SQL_SHUFFLE = auto()
    REPARTITION = auto()  # With a number, which no setting overrides.
    COALESCE = auto()
    SINGLE_PARTITION = auto()  # An operator needs all rows at once.
    RDD_SHUFFLE = auto()
    SQL_FILES = auto()
    HADOOP_FILES = auto()
    FILE_LISTING = auto()
    JDBC = auto()
    CODE = auto()


def partition_sources(table: TaskTable) -> list[PartitionSource]:
    """Returns the source of each of the table's stages."""
    exchanges = (node for query in table.run.queries for node in query.plan if node.partitioning)
    fixed = {stage: node.partitioning for node in exchanges for stage in node.stages[1:]}
    shuffled = np.bincount(table.stage, table.column("shuffle_read_bytes") - table.column("input_bytes")) > 0
    return [_source(stage, fixed.get(stage.id), reads) for stage, reads in zip(table.stages, shuffled, strict=True)]


def _source(stage: Stage, fixed: FixedPartitioning | None, reads_shuffle: bool) -> PartitionSource:
    if stage.listed_paths:
        return PartitionSource.FILE_LISTING
    if has_operator(stage, "CoalescedRDD"):  # An RDD's repartition is a shuffle and a coalesce.
        return PartitionSource.REPARTITION if has_operator(stage, "ShuffledRDD") else PartitionSource.COALESCE
    if has_operator(stage, "JDBC"):
        return PartitionSource.JDBC
    if fixed:
        return PartitionSource.REPARTITION if fixed is FixedPartitioning.BY_NUMBER else PartitionSource.SINGLE_PARTITION
    if reads_shuffle:
        return PartitionSource.SQL_SHUFFLE if any(map(_SQL.search, stage.operators)) else PartitionSource.RDD_SHUFFLE
    if has_operator(stage, "FileScanRDD"):
        return PartitionSource.SQL_FILES
    return PartitionSource.HADOOP_FILES if any(map(_HADOOP_INPUT.search, stage.operators)) else PartitionSource.CODE


def file_format(stage: Stage) -> str:
    """The format of the files that a stage scans, or nothing if the log does not say."""
    return next((found[1].lower() for name in stage.operators if (found := _SCAN.match(name))), "")


def is_join(stage: Stage) -> bool:
    return any(map(_JOIN.search, stage.operators))


def is_interactive_or_streaming(run: Run) -> bool:
    """Whether the run is a shell, a server or a stream. Those wait for work, so their idle time is not a fault."""
    if is_interactive(run.settings, run.name) or any(map(is_server_class, run.command.split())):
        return True
    return is_streaming(run)


def is_streaming(run: Run) -> bool:
    return any(map(_STREAM.search, {name for stage in run.stages for name in (stage.name, *stage.operators)}))


def is_local_mode(run: Run) -> bool:
    return bool(re.fullmatch(r"local(\[.*)?", run.settings.get("spark.master", "")))


class Heap(Struct, frozen=True):
    size: float
    role: str  # "executor", or "driver" under a local master.


def task_heap(run: Run) -> Heap | None:
    """Returns the heap of the JVMs that ran tasks, or None if the log does not say."""
    role = "driver" if is_local_mode(run) else "executor"
    if run.settings:
        with suppress(InputError):
            size = parse_memory(run.settings.get(f"spark.{role}.memory", "1g"))
            return Heap(size, role) if size else None
    return None
