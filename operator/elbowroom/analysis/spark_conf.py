"""How a run was configured, as far as its event log shows. Advice needs this to name the right setting."""

import re
from contextlib import suppress
from enum import Enum, auto

from msgspec import Struct

from elbowroom.analysis.stages import has_operator
from elbowroom.api.applications.identity import is_server_class
from elbowroom.api.conf.properties import is_enabled, is_interactive, parse_memory
from elbowroom.errors import InputError
from elbowroom.spark.run import Query, Run, Stage, Task
from elbowroom.units import MIB, parse_size

BROADCAST_THRESHOLD = "spark.sql.autoBroadcastJoinThreshold"
DEFAULT_BROADCAST_BYTES = 10 * MIB

_SQL = re.compile(r"ShuffledRowRDD|FileScanRDD|Exchange|WholeStageCodegen|SQLExecutionRDD")
_JOIN = re.compile(r"ZippedPartitionsRDD|CoGroupedRDD|(SortMerge|ShuffledHash)Join")
_STREAM = re.compile(r"MicroBatchScan|StateStore|StreamingRelation|EventTimeWatermark|@ \d\d:\d\d:\d\d|^start at ")


class SqlConf(Struct, frozen=True, kw_only=True):
    """The settings under which Spark SQL planned one stage."""

    version: tuple[int, ...]
    settings: dict[str, str]
    set_in_code: set[str]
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
        set_in_code={name for name, value in session.items() if run.settings.get(name) != value},
        is_adaptive=has_operator(stage, "AQEShuffleRead")
        or is_enabled(settings, "spark.sql.adaptive.enabled", version >= (3, 2)),
    )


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
    RDD_SHUFFLE = auto()
    SQL_FILES = auto()
    JDBC = auto()
    CODE = auto()


def partition_source(stage: Stage, task: Task) -> PartitionSource:
    if has_operator(stage, "JDBC"):
        return PartitionSource.JDBC
    if task.shuffle_read_bytes > task.input_bytes:
        return PartitionSource.SQL_SHUFFLE if any(map(_SQL.search, stage.operators)) else PartitionSource.RDD_SHUFFLE
    return PartitionSource.SQL_FILES if has_operator(stage, "FileScanRDD") else PartitionSource.CODE


def is_join(stage: Stage) -> bool:
    return any(map(_JOIN.search, stage.operators))


def is_interactive_or_streaming(run: Run) -> bool:
    """Whether the run is a shell, a server or a stream. Those wait for work, so their idle time is not a fault."""
    if is_interactive(run.settings, run.name) or any(map(is_server_class, run.command.split())):
        return True
    return any(_STREAM.search(name) for stage in run.stages for name in (stage.name, *stage.operators))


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
