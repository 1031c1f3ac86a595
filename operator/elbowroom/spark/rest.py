"""Decodes the replies of a live driver's REST API into the same records as an event log.

Each decoder raises ValueError for a reply that is not Spark's.
"""

import re
import sys
from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Struct, field
from msgspec.structs import asdict

from elbowroom.spark.run import Executor, RunningTask, Stage, Task

Amount = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_NEGATIVE_NUMBER = re.compile(rb'("\s*:\s*)-\d+')
_ExecutorId = Annotated[str, msgspec.Meta(pattern=r"^[\w-]{1,20}$")]
_MAX_NAME_LENGTH = 200
StageKey = tuple[int, int]  # Its id and its attempt.


class _Counters(Struct, rename="camel"):
    """A row whose negative numbers count as zero. Spark writes -1 for "no metrics", and its sums can fall below zero
    once its listener has dropped events."""

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if type(value) is int and value < 0:
                setattr(self, name, 0)


class LiveStage(_Counters):
    stage_id: Amount
    attempt_id: Amount
    status: str
    num_tasks: Amount
    num_complete_tasks: Amount
    num_active_tasks: Amount = 0
    description: str | None = None

    @property
    def pending_tasks(self) -> int:
        return max(self.num_tasks - self.num_complete_tasks - self.num_active_tasks, 0)

    @property
    def is_streaming(self) -> bool:
        """Whether its description is that of a Structured Streaming or DStream batch."""
        return any(marker in (self.description or "") for marker in ("runId = ", "Streaming job from"))


class StageProgress(LiveStage):
    """A stage with the sums of its tasks' metrics."""

    name: str = ""
    details: str = ""  # The call stack.
    submission_time: str | None = None
    first_task_launched_time: str | None = None
    completion_time: str | None = None
    executor_run_time: Amount = 0
    executor_cpu_time: Amount = 0
    executor_deserialize_time: Amount = 0
    jvm_gc_time: Amount = 0
    shuffle_fetch_wait_time: Amount = 0
    shuffle_write_time: Amount = 0
    input_bytes: Amount = 0
    input_records: Amount = 0
    output_bytes: Amount = 0
    shuffle_read_bytes: Amount = 0
    shuffle_read_records: Amount = 0
    shuffle_remote_bytes_read: Amount = 0
    shuffle_write_bytes: Amount = 0
    memory_bytes_spilled: Amount = 0
    disk_bytes_spilled: Amount = 0

    @property
    def stage(self) -> Stage:
        """The REST API names no operators, so those that choose advice are inferred from the stack and the bytes."""
        is_sql = "org.apache.spark.sql." in self.details
        inferred = {
            "WholeStageCodegen": is_sql,
            "FileScanRDD": is_sql and self.input_bytes > 0,
            "PythonRDD": "org.apache.spark.api.python." in self.details and not is_sql,
            "MicroBatchScan": self.is_streaming,
        }
        return Stage(
            id=self.stage_id,
            attempt=self.attempt_id,
            name=self.name[:_MAX_NAME_LENGTH],
            task_count=self.num_tasks,
            submitted=parse_time(self.submission_time) if self.submission_time else None,
            completed=parse_time(self.completion_time) if self.completion_time else None,
            failed=self.status == "FAILED",
            operators=tuple(name for name, applies in inferred.items() if applies),
        )

    @property
    def totals(self) -> Task:
        """The sums, as one task that was launched with the stage's first."""
        launched = parse_time(self.first_task_launched_time) if self.first_task_launched_time else 0
        return Task(
            id=0,
            stage=self.stage_id,
            stage_attempt=self.attempt_id,
            executor="",
            launched=launched,
            finished=launched,
            run_seconds=self.executor_run_time / 1e3,
            cpu_seconds=self.executor_cpu_time / 1e9,
            deserialize_seconds=self.executor_deserialize_time / 1e3,
            gc_seconds=self.jvm_gc_time / 1e3,
            fetch_wait_seconds=self.shuffle_fetch_wait_time / 1e3,
            shuffle_write_seconds=self.shuffle_write_time / 1e9,
            input_bytes=self.input_bytes,
            input_records=self.input_records,
            output_bytes=self.output_bytes,
            shuffle_read_bytes=self.shuffle_read_bytes,
            shuffle_read_records=self.shuffle_read_records,
            shuffle_remote_bytes=self.shuffle_remote_bytes_read,
            shuffle_write_bytes=self.shuffle_write_bytes,
            memory_spill_bytes=self.memory_bytes_spilled,
            disk_spill_bytes=self.disk_bytes_spilled,
        )


class _Executor(_Counters):
    id: _ExecutorId
    total_cores: Amount
    add_time: str | None = None
    remove_time: str | None = None
    remove_reason: str | None = None
    rdd_blocks: Amount = 0
    memory_used: Amount = 0
    disk_used: Amount = 0
    total_duration: Amount = 0
    total_shuffle_write: Amount = 0


class _IoMetrics(Struct, rename="camel", gc=False):
    bytes_read: _Count = 0
    bytes_written: _Count = 0
    fetch_wait_time: _Count = 0
    write_time: _Count = 0
    records_read: _Count = 0
    local_bytes_read: _Count = 0
    remote_bytes_read: _Count = 0


class _Metrics(Struct, rename="camel", gc=False):
    executor_run_time: _Count = 0
    executor_cpu_time: _Count = 0
    executor_deserialize_time: _Count = 0
    executor_deserialize_cpu_time: _Count = 0
    jvm_gc_time: _Count = 0
    memory_bytes_spilled: _Count = 0
    disk_bytes_spilled: _Count = 0
    input_metrics: _IoMetrics = field(default_factory=_IoMetrics)
    output_metrics: _IoMetrics = field(default_factory=_IoMetrics)
    shuffle_read_metrics: _IoMetrics = field(default_factory=_IoMetrics)
    shuffle_write_metrics: _IoMetrics = field(default_factory=_IoMetrics)


class _Task(Struct, rename="camel", gc=False):
    task_id: _Count
    index: _Count
    executor_id: _ExecutorId
    launch_time: str
    status: str
    attempt: _Count = 0
    duration: _Count = 0
    task_metrics: _Metrics = field(default_factory=_Metrics)


def decode_stages(reply: bytes) -> list[StageProgress]:
    return msgspec.json.decode(reply, type=list[StageProgress])


def decode_executors(reply: bytes) -> list[Executor]:
    return [
        Executor(
            id=row.id,
            cores=max(row.total_cores, 1),
            added=parse_time(row.add_time) if row.add_time else None,
            removed=parse_time(row.remove_time) if row.remove_time else None,
            removal_reason=row.remove_reason and row.remove_reason[:300],
            cached_blocks=row.rdd_blocks,
            cached_bytes=row.memory_used + row.disk_used,
            task_seconds=row.total_duration / 1e3,
            shuffle_write_bytes=row.total_shuffle_write,
        )
        for row in msgspec.json.decode(reply, type=list[_Executor])
        if row.id != "driver"
    ]


def decode_tasks(reply: bytes, stage: StageKey) -> list[Task | RunningTask]:
    """Decodes a `taskList` into one entry for each row, in order."""
    try:
        rows = msgspec.json.decode(reply, type=list[_Task])
    except msgspec.ValidationError:  # Negative numbers count as zero here too. Checking each row would double the cost.
        rows = msgspec.json.decode(_NEGATIVE_NUMBER.sub(rb"\g<1>0", reply), type=list[_Task])
    return [_task(row, stage) for row in rows]


def parse_time(text: str) -> float:
    return datetime.fromisoformat(text.replace("GMT", "Z")).timestamp()


def _task(row: _Task, stage: StageKey) -> Task | RunningTask:
    launched = parse_time(row.launch_time)
    if row.status in ("RUNNING", "GET RESULT"):
        return RunningTask(row.task_id, stage[0], row.executor_id, launched, row.attempt)
    metrics, fetched = row.task_metrics, row.task_metrics.shuffle_read_metrics
    return Task(
        id=row.task_id,
        stage=stage[0],
        stage_attempt=stage[1],
        index=row.index,
        executor=sys.intern(row.executor_id),
        launched=launched,
        finished=launched + row.duration / 1e3,
        succeeded=row.status == "SUCCESS",
        run_seconds=metrics.executor_run_time / 1e3,
        cpu_seconds=metrics.executor_cpu_time / 1e9,
        # "or 0.0" shares one zero among the kept tasks, as the log reader does.
        deserialize_seconds=metrics.executor_deserialize_time / 1e3 or 0.0,
        deserialize_cpu_seconds=metrics.executor_deserialize_cpu_time / 1e9,
        gc_seconds=metrics.jvm_gc_time / 1e3 or 0.0,
        fetch_wait_seconds=fetched.fetch_wait_time / 1e3 or 0.0,
        shuffle_write_seconds=metrics.shuffle_write_metrics.write_time / 1e9 or 0.0,
        input_bytes=metrics.input_metrics.bytes_read,
        input_records=metrics.input_metrics.records_read,
        shuffle_read_bytes=fetched.local_bytes_read + fetched.remote_bytes_read,
        shuffle_read_records=fetched.records_read,
        output_bytes=metrics.output_metrics.bytes_written,
        shuffle_write_bytes=metrics.shuffle_write_metrics.bytes_written,
        shuffle_remote_bytes=fetched.remote_bytes_read,
        memory_spill_bytes=metrics.memory_bytes_spilled,
        disk_spill_bytes=metrics.disk_bytes_spilled,
    )
