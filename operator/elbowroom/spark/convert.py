"""Turns one event into one record."""

import re
import sys
from functools import lru_cache

import msgspec

from elbowroom.api.conf.secrets import without_redacted
from elbowroom.spark.events import EndReason, RddInfo, StageInfo, TaskEnd, TaskMetrics, lenient_decoder
from elbowroom.spark.places import place_of
from elbowroom.spark.records import Stage, Task, TaskFailure

_NO_METRICS = TaskMetrics()
_NAME_LENGTH = 200
_MESSAGE_LENGTH = 600
LOSS_LENGTH = 1500  # Kubernetes describes a whole pod, with the cause in the middle or at the end.
_STACK_FRAME = re.compile(r"\s+(?:at |\.\.\. \d+ more|File \")|    ")
_LISTING = re.compile(r"Listing leaf files and directories for (\d{1,9}) paths", re.ASCII)


def task_of(event: TaskEnd) -> Task:
    info, metrics = event.task_info, event.task_metrics or _NO_METRICS
    read, written = metrics.shuffle_read_metrics, metrics.shuffle_write_metrics
    succeeded = event.task_end_reason.reason == "Success"
    # By position, because CPython sends a call with this many keywords through a dict, at three times the cost.
    return Task(
        info.task_id,
        event.stage_id,
        sys.intern(info.executor_id),
        info.launch_time / 1e3,
        (info.finish_time if info.finish_time > info.launch_time else info.launch_time) / 1e3,
        event.stage_attempt_id,
        info.index,
        succeeded,
        metrics.executor_run_time / 1e3,
        None if metrics.cpu_nanoseconds is None else metrics.cpu_nanoseconds / 1e9,
        # "or 0.0" shares one zero among a million tasks, where a division makes a new object for each.
        metrics.executor_deserialize_time / 1e3 or 0.0,
        metrics.gc_time / 1e3 or 0.0,
        read.fetch_wait_time / 1e3 or 0.0,
        written.nanoseconds / 1e9 or 0.0,
        metrics.input_metrics.bytes_read,
        metrics.input_metrics.records_read,
        metrics.output_metrics.bytes_written,
        read.remote_bytes_read + read.local_bytes_read,
        written.shuffle_bytes_written,
        metrics.disk_bytes_spilled,
        metrics.memory_bytes_spilled,
        metrics.output_metrics.records_written,
        read.total_records_read,
        written.shuffle_records_written,
        read.remote_bytes_read,
        metrics.peak_execution_memory,
        metrics.result_size,
        info.attempt,
        info.speculative,
        None if succeeded else _failure_of(event.task_end_reason),
        metrics.deserialize_cpu_nanoseconds / 1e9,
    )


def stage_of(info: StageInfo) -> Stage:
    operators, cached_rdds = _describe(info.rdd_info)
    return Stage(
        id=info.stage_id,
        attempt=info.stage_attempt_id,
        name=info.stage_name[:_NAME_LENGTH],
        task_count=info.task_count,
        submitted=info.submission_time / 1e3 if info.submission_time else None,
        completed=info.completion_time / 1e3 if info.completion_time else None,
        failed=info.failure_reason is not None,
        parents=info.parents,
        operators=operators,
        failure=None if info.failure_reason is None else gist(info.failure_reason),
        cached_rdds=cached_rdds,
        is_barrier=any(rdd.barrier for rdd in info.rdd_info),
    )


class _Properties(msgspec.Struct, frozen=True):
    query: str = msgspec.field(default="", name="spark.sql.execution.id")
    description: str = msgspec.field(default="", name="spark.job.description")


_decode_properties = lenient_decoder(_Properties)


def purpose_of(properties: msgspec.Raw) -> tuple[int | None, int]:
    """A stage's query, and how many paths it lists."""
    known = _decode_properties(properties) or _Properties()
    listing = _LISTING.match(known.description)
    is_number = known.query.isdecimal() and len(known.query) < 19
    return int(known.query) if is_number else None, int(listing[1]) if listing else 0


_decode_section = lenient_decoder(dict[str, str | int | float | bool | None])


def properties_of(section: msgspec.Raw) -> dict[str, str]:
    """Returns the text values of one section of the environment, without those that Spark redacted."""
    return without_redacted(
        {key: value for key, value in (_decode_section(section) or {}).items() if isinstance(value, str)}
    )


def gist(text: str, length: int = _MESSAGE_LENGTH) -> str:
    """An error on one line, without its stack frames. Causes come last in Java and Python, so the end is kept too."""
    kept = (line.strip() for line in text.splitlines() if not _STACK_FRAME.match(line))
    line = " ".join(dict.fromkeys(filter(None, kept))).removesuffix(" Driver stacktrace:")
    if len(line) <= length:
        return line
    # Cut between words, because half of a secret would no longer be recognised.
    head, tail = line[: length // 2].rpartition(" ")[0], line[5 - length // 2 :].partition(" ")[2]
    return f"{head} ... {tail}"


def _failure_of(reason: EndReason) -> TaskFailure:
    exception = ": ".join(filter(None, (reason.class_name, reason.description)))
    text = reason.full_stack_trace or exception or reason.message or reason.loss_reason or reason.kill_reason or ""
    source = reason.block_manager_address
    message = gist(text, LOSS_LENGTH if reason.loss_reason else _MESSAGE_LENGTH)
    return _shared_failure(reason.reason, message, source.executor_id if source else None, place_of(text))


_shared_failure = lru_cache(maxsize=256)(TaskFailure)  # Thousands of tasks fail in the same words.


@lru_cache(maxsize=4)  # A stage's end repeats the RDDs of its start.
def _describe(rdd_info: tuple[RddInfo, ...]) -> tuple[tuple[str, ...], tuple[int, ...]]:
    rdds = sorted(rdd_info, key=lambda rdd: rdd.rdd_id)
    names = [name[:_NAME_LENGTH].strip() for rdd in rdds for name in (rdd.name or "", _scope_name(rdd.scope))]
    cached = [rdd.rdd_id for rdd in rdds if rdd.storage_level.use_memory or rdd.storage_level.use_disk]
    return tuple(dict.fromkeys(map(sys.intern, filter(None, names)))), tuple(cached)


class _Scope(msgspec.Struct):
    name: str


_decode_scope = msgspec.json.Decoder(_Scope).decode


def _scope_name(scope: str | None) -> str:
    try:
        return _decode_scope(scope).name if scope else ""
    except (ValueError, RecursionError):  # Anonymisers mangle it, and a label is not worth refusing a log for.
        return ""
