"""Decodes the events of an event log that Elbowroom uses. Fields that are not declared cost no memory.

Times are milliseconds unless a name says otherwise. A field has a default if some Spark version lacks it.
"""

import json
from collections.abc import Callable
from typing import Annotated, TypeVar, get_args

import msgspec
from msgspec import Meta, Raw, Struct, field

from elbowroom.errors import InputError

_SQL_PACKAGE = "org.apache.spark.sql.execution.ui."
RAW_NULL = Raw(b"null")

# Numbers are limited to Java's range, which keeps arithmetic on floats from overflowing.
Long = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Timestamp = Annotated[int, Meta(ge=-1, lt=253_402_300_800_000)]  # Before the year 10000, where dates end.
Name = Annotated[str, Meta(max_length=1024)]
_ExecutionId = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_SqlTimestamp = Annotated[int, Meta(ge=0, lt=253_402_300_800_000)]
_Decoded = TypeVar("_Decoded")


def _spark_name(name: str) -> str:
    return " ".join(word.upper() if word in {"id", "rdd"} else word.title() for word in name.split("_"))


class _JsonObject(Struct, rename=_spark_name, frozen=True, gc=False):
    pass


class _Event(_JsonObject, frozen=True, tag_field="Event", tag=lambda name: f"SparkListener{name}"):
    pass


class InputMetrics(_JsonObject, frozen=True):
    bytes_read: Long = 0
    records_read: Long = 0


class OutputMetrics(_JsonObject, frozen=True):
    bytes_written: Long = 0
    records_written: Long = 0


class ShuffleReadMetrics(_JsonObject, frozen=True):
    fetch_wait_time: Long = 0
    remote_bytes_read: Long = 0
    local_bytes_read: Long = 0
    total_records_read: Long = 0


class ShuffleWriteMetrics(_JsonObject, frozen=True):
    shuffle_bytes_written: Long = 0
    shuffle_records_written: Long = 0
    nanoseconds: Long = field(default=0, name="Shuffle Write Time")


class TaskMetrics(_JsonObject, frozen=True):
    executor_deserialize_time: Long = 0
    deserialize_cpu_nanoseconds: Long = field(default=0, name="Executor Deserialize CPU Time")
    executor_run_time: Long = 0
    cpu_nanoseconds: Long | None = field(default=None, name="Executor CPU Time")
    gc_time: Long = field(default=0, name="JVM GC Time")
    peak_execution_memory: Long = 0
    result_size: Long = 0
    memory_bytes_spilled: Long = 0
    disk_bytes_spilled: Long = 0
    shuffle_read_metrics: ShuffleReadMetrics = ShuffleReadMetrics()
    shuffle_write_metrics: ShuffleWriteMetrics = ShuffleWriteMetrics()
    input_metrics: InputMetrics = InputMetrics()
    output_metrics: OutputMetrics = OutputMetrics()


class MemoryPeaks(_JsonObject, frozen=True):
    heap: Long = field(default=0, name="JVMHeapMemory")
    jvm_resident: Long = field(default=0, name="ProcessTreeJVMRSSMemory")
    python_resident: Long = field(default=0, name="ProcessTreePythonRSSMemory")
    other_resident: Long = field(default=0, name="ProcessTreeOtherRSSMemory")


class TaskInfo(_JsonObject, frozen=True):
    task_id: Long
    launch_time: Timestamp
    executor_id: Name
    finish_time: Timestamp = 0
    index: Long = 0
    attempt: Long = 0
    host: Name = ""
    speculative: bool = False


class TaskLaunch(_JsonObject, frozen=True):
    launch_time: Timestamp


class BlockManager(_JsonObject, frozen=True):
    executor_id: Name


class EndReason(_JsonObject, frozen=True):
    reason: Name
    class_name: str | None = None
    description: str | None = None
    full_stack_trace: str | None = None
    message: str | None = None
    loss_reason: str | None = None
    kill_reason: str | None = None
    block_manager_address: BlockManager | None = None


class StorageLevel(_JsonObject, frozen=True):
    use_disk: bool = False
    use_memory: bool = False


class RddInfo(_JsonObject, frozen=True):
    rdd_id: Long
    name: str | None = None
    scope: str | None = None  # JSON within JSON.
    storage_level: StorageLevel = StorageLevel()
    barrier: bool = False


class StageInfo(_JsonObject, frozen=True):
    stage_id: Long
    task_count: Long = field(name="Number of Tasks")
    stage_attempt_id: Long = 0
    stage_name: str = ""
    rdd_info: tuple[RddInfo, ...] = ()
    parents: tuple[Long, ...] = field(default=(), name="Parent IDs")
    submission_time: Timestamp | None = None
    completion_time: Timestamp | None = None
    failure_reason: str | None = None
    accumulables: Raw = RAW_NULL


class ExecutorInfo(_JsonObject, frozen=True):
    host: Name = ""
    total_cores: Long = 1


class JobException(_JsonObject, frozen=True):
    message: str | None = None


class JobResult(_JsonObject, frozen=True):
    result: str
    exception: JobException = JobException()


class LogStart(_Event, frozen=True):
    spark_version: Name | None = None


class DatabricksLogStart(_Event, frozen=True, tag="DBCEventLoggingListenerMetadata"):
    spark_version: Name | None = None


class EnvironmentUpdate(_Event, frozen=True):
    spark_properties: dict[str, str | int | float | bool | None] = {}
    system_properties: Raw = RAW_NULL
    hadoop_properties: Raw = RAW_NULL


class ApplicationStart(_Event, frozen=True):
    timestamp: Timestamp
    app_name: str = ""
    app_id: Name | None = None
    app_attempt_id: Name | int | None = None


class ApplicationEnd(_Event, frozen=True):
    timestamp: Timestamp
    exit_code: Long | None = field(default=None, name="ExitCode")


class ExecutorAdded(_Event, frozen=True):
    timestamp: Timestamp
    executor_id: Name
    executor_info: ExecutorInfo = ExecutorInfo()


class ExecutorRemoved(_Event, frozen=True):
    timestamp: Timestamp
    executor_id: Name
    removed_reason: str | None = None


class JobStart(_Event, frozen=True):
    submission_time: Timestamp = 0


class JobEnd(_Event, frozen=True):
    job_result: JobResult
    completion_time: Timestamp = 0


class StageSubmitted(_Event, frozen=True):
    stage_info: StageInfo
    properties: Raw = RAW_NULL


class StageCompleted(_Event, frozen=True):
    stage_info: StageInfo


class StageExecutorMetrics(_Event, frozen=True):
    executor_id: Name
    executor_metrics: MemoryPeaks = MemoryPeaks()


class TaskStart(_Event, frozen=True):
    task_info: TaskLaunch


class TaskEnd(_Event, frozen=True):
    stage_id: Long
    task_end_reason: EndReason
    task_info: TaskInfo
    stage_attempt_id: Long = 0
    task_metrics: TaskMetrics | None = None
    task_executor_metrics: MemoryPeaks | None = None


class SqlEvent(
    Struct, frozen=True, rename="camel", tag_field="Event", tag=lambda name: f"{_SQL_PACKAGE}SparkListener{name}"
):
    """An event of Spark SQL. Its bulky parts stay raw JSON until they are needed, and most never are."""

    execution_id: _ExecutionId


class SQLExecutionStart(SqlEvent, frozen=True):
    time: _SqlTimestamp
    description: str | None = None
    spark_plan_info: Raw = RAW_NULL
    modified_configs: Raw = RAW_NULL


class SQLAdaptiveExecutionUpdate(SqlEvent, frozen=True):
    spark_plan_info: Raw = RAW_NULL


class DriverAccumUpdates(SqlEvent, frozen=True):
    accum_updates: Raw = RAW_NULL


class SQLExecutionEnd(SqlEvent, frozen=True):
    time: _SqlTimestamp
    error_message: str | None = None


Event = (
    TaskEnd
    | TaskStart
    | StageSubmitted
    | StageCompleted
    | StageExecutorMetrics
    | JobStart
    | JobEnd
    | ExecutorAdded
    | ExecutorRemoved
    | EnvironmentUpdate
    | ApplicationStart
    | ApplicationEnd
    | LogStart
    | DatabricksLogStart
    | SQLExecutionStart
    | SQLAdaptiveExecutionUpdate
    | DriverAccumUpdates
    | SQLExecutionEnd
)


class _AnyEvent(_JsonObject, frozen=True):
    event: str


_decode = msgspec.json.Decoder(Event).decode
_decode_any = msgspec.json.Decoder(_AnyEvent).decode
_KNOWN = {kind.__struct_config__.tag for kind in get_args(Event)}
_TASK_START = b'{"Event":"SparkListenerTaskStart",'
_SQL_EVENT = b'{"Event":"' + _SQL_PACKAGE.encode()
_OPENING_BRACKET = ord("[")


class MalformedLineError(InputError):
    """A line is not JSON, because the log is damaged or ends there unfinished."""


def decode_event(line: bytes) -> Event | None:
    """Decodes one line. Returns None for a blank line or an event that Elbowroom does not use."""
    event: Event
    try:
        # A task's accumulables are most of a log's bytes and repeat its metrics. Finding their end is much cheaper
        # than parsing to it. A line that is not laid out exactly as Spark writes a plain task is left whole.
        head, _, rest = line.partition(b"[")
        if head.endswith(b',"Accumulables":'):
            accumulables, _, tail = rest.partition(b"]")
            if _OPENING_BRACKET not in accumulables and tail.startswith(b'},"Task '):
                event = _decode(b"[]".join((head, tail)))
                return event
        event = _decode(line)
    except (ValueError, RecursionError):
        return None if line.isspace() else _decode_unusual(line)
    return event


def is_task_start(line: bytes) -> bool:
    """Whether the line is one whole task start. Only a log's last is needed, so the reader skips the others."""
    return len(line) < 600 and line.startswith(_TASK_START) and line.endswith(b'"Accumulables":[]}}\n')


def lenient_decoder(kind: type[_Decoded]) -> Callable[[Raw], _Decoded | None]:
    """Makes a decoder for an optional part of an event. It returns None for what it cannot read."""
    decode = msgspec.json.Decoder(kind).decode

    def decode_or_none(part: Raw) -> _Decoded | None:
        try:
            return _decode_replacing(decode, part)
        except (ValueError, RecursionError):
            return None

    return decode_or_none


def _decode_unusual(line: bytes) -> Event | None:
    """Handles a line that the fast path refused: an unknown event, invalid text, or an error to report."""
    kind = None
    try:
        kind = _decode_replacing(_decode_any, line).event
        event: Event | None = _decode_replacing(_decode, line) if kind in _KNOWN else None
    except msgspec.ValidationError as error:
        if kind and kind.startswith(_SQL_PACKAGE):
            return None
        raise InputError(f"is not a valid {kind}: {error}" if kind else "is not a Spark event") from None
    except (ValueError, RecursionError) as error:
        if isinstance(error, RecursionError) and line.startswith(_SQL_EVENT):  # A plan with hundreds of joins.
            return None
        raise MalformedLineError("is not valid JSON") from None
    return event


def _decode_replacing(decode: Callable[[bytes | Raw], _Decoded], data: bytes | Raw) -> _Decoded:
    """Decodes JSON with its invalid characters replaced, which msgspec has no option for.

    Spark 1.x wrote the platform's character set, and Spark truncates text in the middle of a surrogate pair.
    """
    try:
        return decode(data)
    except msgspec.ValidationError:
        raise
    except ValueError:
        document = json.loads(bytes(data).decode(errors="replace"))
        return decode(json.dumps(document, ensure_ascii=False).encode(errors="replace"))
