"""Turns one event into one record."""

import re
import sys
from functools import lru_cache

import msgspec

from elbowroom.spark.events import EndReason, StageInfo, TaskEnd, TaskMetrics
from elbowroom.spark.records import Stage, Task, TaskFailure

_NAME_LENGTH = 200
_MESSAGE_LENGTH = 600
_STACK_FRAME = re.compile(r"\s+(?:at |\.\.\. \d+ more|File \")|    ")


def task_of(event: TaskEnd) -> Task:
    # Filled in steps because CPython sends a call of over 15 keywords through a dict, which doubles its cost.
    info = event.task_info
    task = Task(
        id=info.task_id,
        stage=event.stage_id,
        stage_attempt=event.stage_attempt_id,
        index=info.index,
        executor=sys.intern(info.executor_id),
        launched=info.launch_time / 1e3,
        finished=(info.finish_time if info.finish_time > info.launch_time else info.launch_time) / 1e3,
        attempt=info.attempt,
        speculative=info.speculative,
    )
    if event.task_end_reason.reason != "Success":
        task.succeeded, task.failure = False, _failure_of(event.task_end_reason)
    if event.task_metrics is not None:
        _add_metrics(task, event.task_metrics)
    return task


def _add_metrics(task: Task, metrics: TaskMetrics) -> None:
    read, written = metrics.shuffle_read_metrics, metrics.shuffle_write_metrics
    task.run_seconds = metrics.executor_run_time / 1e3
    task.cpu_seconds = None if metrics.cpu_nanoseconds is None else metrics.cpu_nanoseconds / 1e9
    # "or 0.0" shares one zero among a million tasks, where a division makes a new object for each.
    task.deserialize_seconds = metrics.executor_deserialize_time / 1e3 or 0.0
    task.gc_seconds = metrics.gc_time / 1e3 or 0.0
    task.fetch_wait_seconds = read.fetch_wait_time / 1e3 or 0.0
    task.shuffle_write_seconds = written.nanoseconds / 1e9 or 0.0
    task.input_bytes = metrics.input_metrics.bytes_read
    task.input_records = metrics.input_metrics.records_read
    task.output_bytes = metrics.output_metrics.bytes_written
    task.output_records = metrics.output_metrics.records_written
    task.shuffle_read_bytes = read.remote_bytes_read + read.local_bytes_read
    task.shuffle_read_records = read.total_records_read
    task.shuffle_remote_bytes = read.remote_bytes_read
    task.shuffle_write_bytes = written.shuffle_bytes_written
    task.shuffle_write_records = written.shuffle_records_written
    task.disk_spill_bytes = metrics.disk_bytes_spilled
    task.memory_spill_bytes = metrics.memory_bytes_spilled
    task.peak_memory_bytes = metrics.peak_execution_memory
    task.result_bytes = metrics.result_size


def stage_of(info: StageInfo) -> Stage:
    rdds = sorted(info.rdd_info, key=lambda rdd: rdd.rdd_id)
    names = (name[:_NAME_LENGTH].strip() for rdd in rdds for name in (rdd.name or "", _scope_name(rdd.scope)))
    return Stage(
        id=info.stage_id,
        attempt=info.stage_attempt_id,
        name=info.stage_name[:_NAME_LENGTH],
        task_count=info.task_count,
        submitted=info.submission_time / 1e3 if info.submission_time else None,
        completed=info.completion_time / 1e3 if info.completion_time else None,
        failed=info.failure_reason is not None,
        parents=info.parents,
        operators=tuple(dict.fromkeys(sys.intern(name) for name in names if name)),
        failure=None if info.failure_reason is None else gist(info.failure_reason),
        cached_rdds=tuple(rdd.rdd_id for rdd in rdds if rdd.storage_level.use_memory or rdd.storage_level.use_disk),
    )


def gist(text: str) -> str:
    """An error on one line, without its stack frames. Causes come last in Java and Python, so the end is kept too."""
    kept = (line.strip() for line in text.splitlines() if not _STACK_FRAME.match(line))
    line = " ".join(dict.fromkeys(filter(None, kept))).removesuffix(" Driver stacktrace:")
    half = _MESSAGE_LENGTH // 2
    return line if len(line) <= _MESSAGE_LENGTH else f"{line[:half]} ... {line[5 - half :]}"


def _failure_of(reason: EndReason) -> TaskFailure:
    exception = ": ".join(filter(None, (reason.class_name, reason.description)))
    text = reason.full_stack_trace or exception or reason.message or reason.loss_reason or reason.kill_reason or ""
    source = reason.block_manager_address
    return _shared_failure(reason.reason, gist(text), source.executor_id if source else None)


_shared_failure = lru_cache(maxsize=256)(TaskFailure)  # Thousands of tasks fail in the same words.


class _Scope(msgspec.Struct):
    name: str


_decode_scope = msgspec.json.Decoder(_Scope).decode


def _scope_name(scope: str | None) -> str:
    try:
        return _decode_scope(scope).name if scope else ""
    except (ValueError, RecursionError):  # Anonymisers mangle it, and a label is not worth refusing a log for.
        return ""
