"""Finds event logs by the file names that Spark and its vendors use, without opening them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from elbowroom.errors import InputError
from elbowroom.spark.eventlog import history_server
from elbowroom.spark.eventlog.access import is_plain_segment, parse_location, require_allowed
from elbowroom.spark.eventlog.archives import archive_at, is_named_like_archive, path_at
from elbowroom.spark.eventlog.errors import LogError, LogNotFoundError, errors_at
from elbowroom.spark.eventlog.stores import MAX_DEPTH, EventLogInfo, LocalPath, StorePath, list_directory, store_path

_ROLLED_PREFIX = "eventlog_v2_"
IN_PROGRESS = ".inprogress"

_ROLLED_PART = re.compile(r"events_(\d{1,9})_.+")
_SPARK_1_PART = re.compile(r"EVENT_LOG_(\d{1,9})")
_DATABRICKS_PART = re.compile(r"eventlog(?:-(\d{4}-\d\d-\d\d--\d\d-\d\d[\d-]*))?(?:\.gz)?")
_MARKERS = ("appstatus_", "SPARK_VERSION_", "COMPRESSION_CODEC_", "APPLICATION_COMPLETE")
_NAME_SUFFIX = re.compile(r"(?:_([1-9]\d{0,2}))?(?:\.(?:zstd|zst|lz4|snappy|lzf|gz))?(?:\.inprogress)?")
_MAX_ID_LENGTH = 200
_SAMPLED_LOGS = 20


class LogParts(NamedTuple):
    names: list[str]  # In reading order.
    compacted: bool = False


def find_log(directory: str, application_id: str, allowed: Sequence[str] | None = None) -> str | None:
    """Finds the log of an application's last attempt under a `spark.eventLog.dir`. A finished log is preferred."""
    parsed = parse_location(directory)
    require_allowed(directory, allowed)
    stem = _file_stem(application_id)
    if not 0 < len(stem) <= _MAX_ID_LENGTH or not is_plain_segment(stem):
        return None
    if parsed.is_server:
        return history_server.find_last_attempt(parsed, application_id, allowed)
    try:
        root = store_path(parsed, allowed)
        return _latest_attempt([*list_directory(root, stem), *list_directory(root, _ROLLED_PREFIX + stem)], stem)
    except LogNotFoundError:
        return None


def list_logs(location: str) -> Iterator[EventLogInfo]:
    """Lists each attempt's log at or under the location. Only an archive is opened, so every file counts as a log."""
    parsed = parse_location(location)
    if parsed.is_server:
        yield from history_server.list_attempts(history_server.route_of(parsed))
        return
    path = path_at(parsed, None)
    if not path.is_directory and is_named_like_archive(location):
        path = archive_at(path)
    yield from _walk(path, depth=0, visited=set())


def local_directory_of(allowed: str) -> str | None:
    """The local directory that holds a policy's allowed location. None for a bucket or a server."""
    fixed, placeholder, _ = allowed.partition("{namespace}")
    try:
        parsed = parse_location(fixed.rpartition("/")[0] + "/" if placeholder else fixed)
    except LogError:
        return None
    return parsed.path if parsed.scheme == "file" else None


def readability_error(directory: str) -> str | None:
    """Why a directory's logs cannot be read, or None. A few logs that their owners made private are no error."""
    try:
        with errors_at(directory), os.scandir(directory) as entries:
            sample = list(islice((entry.path for entry in entries if not is_hidden(entry.name)), _SAMPLED_LOGS))
    except LogError as error:
        return str(error)
    if sample and not any(os.access(path, os.R_OK, effective_ids=True) for path in sample):
        return f"{directory}: permission to read its logs is denied"
    return None


def is_hidden(name: str) -> bool:
    """Whether this is a checksum, a marker such as _SUCCESS or __MACOSX, or Hadoop's placeholder for a directory."""
    return name.startswith((".", "_")) or name.endswith((".crc", "_$folder$"))


def is_part(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (_ROLLED_PART, _SPARK_1_PART, _DATABRICKS_PART))


def is_marker(name: str) -> bool:
    return name.startswith(_MARKERS)


def order_parts(names: Iterable[str]) -> LogParts:
    """Selects and orders the files of a directory that make up one log. There are none if it is not one log."""
    visible = sorted(name for name in names if not is_hidden(name))
    for pattern in (_ROLLED_PART, _SPARK_1_PART):
        if numbered := [(int(match[1]), name) for name in visible if (match := pattern.fullmatch(name))]:
            return _order_numbered(numbered)
    # Databricks dates a part when it rolls, so the undated one is last. Of a part and its .gz, one is enough.
    dated = {match[1] or "now": name for name in visible if (match := _DATABRICKS_PART.fullmatch(name))}
    is_unrelated_file = list(dated) == ["now"] and len(visible) > 1
    return LogParts([] if is_unrelated_file else [dated[date] for date in sorted(dated)])


def _order_numbered(numbered: list[tuple[int, str]]) -> LogParts:
    if len({name.split("_", 2)[2].partition(".")[0] for _, name in numbered if name.startswith("events_")}) > 1:
        raise InputError("the directory has parts of several rolled logs; put each log in its own directory")
    # A compacted part replaces those up to its number, which may not have been deleted yet.
    compacted = [(number, name) for number, name in numbered if name.endswith(".compact")]
    first = max(compacted) if compacted else None
    start = first[0] + 1 if first else 1
    later = {number: name for number, name in numbered if number >= start and ".compact" not in name}
    for expected, number in enumerate(sorted(later), start=start):
        if number != expected:
            raise InputError(f"part {expected} of this rolled log is missing")
    return LogParts(([first[1]] if first else []) + [later[number] for number in sorted(later)], first is not None)


def _is_one_log(directory_name: str, names: Sequence[str]) -> bool:
    """Whether a directory is one log. This is strict, so that a stray part cannot hide the logs beside it."""
    has_only_parts = all(is_part(name) or is_marker(name) for name in names)
    return directory_name.startswith(_ROLLED_PREFIX) or (has_only_parts and any(map(is_part, names)))


def _file_stem(application_id: str) -> str:
    """The id as Spark writes it in a file name, with separators and dots replaced."""
    return re.sub(r"[.${}'\"]", "_", re.sub(r"[ :/]", "-", application_id)).lower()


def _attempt_in_name(name: str, stem: str) -> int | None:
    """The attempt number in a log's name, or 0 if it has none. None if the log is another application's."""
    rest = name.removeprefix(_ROLLED_PREFIX)
    match = _NAME_SUFFIX.fullmatch(rest, len(stem)) if rest.startswith(stem) else None
    return int(match[1] or 0) if match else None


def _latest_attempt(candidates: Sequence[StorePath], stem: str) -> str | None:
    ranked = []
    for path in candidates:
        if (attempt := _attempt_in_name(path.name, stem)) is not None:
            entry = _rolled_info(path, list_directory(path)) if path.is_directory else _file_info(path)
            # The exact name wins: "etl_2" may be the second attempt of "etl", or another application.
            ranked.append((attempt == 0, attempt, not entry.in_progress, entry.modified, entry.location))
    return max(ranked)[-1] if ranked else None


def _walk(path: StorePath, depth: int, visited: set[str]) -> Iterator[EventLogInfo]:
    if isinstance(path, LocalPath):  # Links can form loops, and show one log under two names.
        if (real := os.path.realpath(path.location)) in visited:
            return
        visited.add(real)
    if not path.is_directory:
        yield _file_info(path)
        return
    try:
        children = sorted(
            (child for child in list_directory(path) if not is_hidden(child.name)), key=lambda child: child.name
        )
    except LogError:
        if depth == 0:
            raise
        yield EventLogInfo(path.location, path.modified)  # Reading it reports the error, so the walk continues.
        return
    if _is_one_log(path.name, [child.name + "/" * child.is_directory for child in children]):
        yield _rolled_info(path, children)
    elif depth < MAX_DEPTH:
        for child in children:
            yield from _walk(child, depth + 1, visited)


def _file_info(file: StorePath) -> EventLogInfo:
    return EventLogInfo(file.location, file.modified, file.name.endswith(IN_PROGRESS))


def _rolled_info(directory: StorePath, children: Sequence[StorePath]) -> EventLogInfo:
    in_progress = any(child.name.startswith("appstatus_") and child.name.endswith(IN_PROGRESS) for child in children)
    return EventLogInfo(
        directory.location, max((child.modified for child in children), default=directory.modified), in_progress
    )
