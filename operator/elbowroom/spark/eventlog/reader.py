"""Reads the event log at a location into a `Run`."""

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import BufferedReader
from itertools import chain

from elbowroom.errors import InputError
from elbowroom.spark.eventlog import history_server
from elbowroom.spark.eventlog.access import DEFAULT_LIMITS, ReadLimits, parse_location, require_allowed
from elbowroom.spark.eventlog.codecs import decompress, split_lines
from elbowroom.spark.eventlog.discovery import IN_PROGRESS, is_hidden, is_part, order_parts
from elbowroom.spark.eventlog.errors import LogError, LogNotFoundError, NotALogError, errors_at
from elbowroom.spark.eventlog.stores import (
    MAX_DEPTH,
    ZIP_ERRORS,
    ZIP_MAGIC,
    StorePath,
    ZipPath,
    list_directory,
    open_archive,
    store_path,
)
from elbowroom.spark.events import ApplicationStart, MalformedLineError, decode_event, is_task_start
from elbowroom.spark.replay import RunBuilder
from elbowroom.spark.run import Run
from elbowroom.text import counted

_MAX_ATTEMPTS = 100


def read_run(location: str, allowed: Sequence[str] | None = None, *, limits: ReadLimits = DEFAULT_LIMITS) -> Run:
    """Reads the last attempt in a file, a rolled directory, a zip archive or a History Server.

    With `allowed`, nothing outside those prefixes is opened. Raises InputError.
    """
    try:
        return _read_location(location, allowed, limits)
    except LogNotFoundError as not_found:
        # Spark renames a log when it ends, and compaction deletes parts. Either can happen during the read.
        try:
            return _read_location(location.removesuffix(IN_PROGRESS), allowed, limits)
        except LogNotFoundError:
            raise not_found from None


def read_head(location: str) -> Run:
    """Reads only as far as the application's start, which gives its id, name and settings."""
    return _read_location(location, None, DEFAULT_LIMITS, head=True)


class _LineReader:
    """Feeds the lines of a log's files to a `RunBuilder`. The limits cover all the files that one instance reads."""

    def __init__(self, limits: ReadLimits) -> None:
        # Truncation is harmless at the very end of a log. It is raised as damage if another line follows.
        self.truncation: LogError | None = None
        self.found_events = False
        self._limits = limits
        self._stored = self._decompressed = self._lines = 0
        self._is_stream_truncated = False

    def read(self, part: StorePath, file: BufferedReader, builder: RunBuilder, *, head: bool) -> None:
        self._limits.check_size(self._decompressed + part.size, 0)
        number, seen_event, last_start = 0, False, b""
        for lines in split_lines(self._chunks(part, file), self._limits.line_bytes):
            for line in lines:
                number += 1
                if self.truncation and not line.isspace():
                    raise self.truncation
                if is_task_start(line):
                    seen_event, last_start = True, line
                    continue
                try:
                    if (event := decode_event(line)) is not None:
                        builder.play(event)
                    seen_event = seen_event or not line.isspace()
                except InputError as error:
                    self._handle_bad_line(part, number, line, error, is_first=not seen_event)
            if head and builder.start:
                self.found_events = True
                return
            self._lines += len(lines)
            self._limits.check_counts(self._decompressed, self._lines, builder.records)
        with suppress(InputError):  # The last task start only moves the end of an unfinished run.
            if last_start and (event := decode_event(last_start)):
                builder.play(event)
        self.found_events |= seen_event
        if self._is_stream_truncated or not seen_event:
            self.truncation = self.truncation or LogError(
                part.location, f"the file is truncated after {counted(number, 'line')}"
            )

    def _handle_bad_line(self, part: StorePath, number: int, line: bytes, error: InputError, *, is_first: bool) -> None:
        if is_first and line.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):  # Windows PowerShell's `>` writes UTF-16.
            raise NotALogError(part.location, "the file is in UTF-16; convert it to UTF-8, which Spark writes")
        if is_first and not (b'"Event"' in line[:20] or b'{"Event"'.startswith(line)):
            raise NotALogError(part.location, f"the file is not a Spark event log: line {number} is not an event")
        if not isinstance(error, MalformedLineError):
            raise LogError(part.location, f"line {number} {error}")
        self.truncation = LogError(part.location, f"the log is damaged: line {number} {error}")

    def _chunks(self, part: StorePath, file: BufferedReader) -> Iterator[bytes]:
        self._is_stream_truncated = False
        earlier_parts = self._stored
        with errors_at(part.location):
            try:
                chunks = filter(None, decompress(file))
                first = next(chunks, b"").removeprefix(BOM_UTF8)  # Windows editors add a byte order mark.
                for chunk in chain([first], chunks):
                    self._decompressed += len(chunk)
                    if part.size:  # A pipe has no position. Within a zip, a position can exceed the stored size.
                        self._stored = earlier_parts + min(file.tell(), part.size)
                    self._limits.check_size(self._decompressed, self._stored)
                    yield chunk
            except EOFError:
                self._is_stream_truncated = True
            except ZIP_ERRORS as error:
                raise InputError(f"the zip entry is damaged: {error}") from None


def _read_location(location: str, allowed: Sequence[str] | None, limits: ReadLimits, *, head: bool = False) -> Run:
    parsed = parse_location(location)
    require_allowed(location, allowed)
    if not parsed.is_server:
        return _read_path(store_path(parsed, allowed), limits, head)
    with errors_at(location), history_server.download(parsed, allowed, limits) as file:
        return _read_path(open_archive(file, location), limits, head)


def _read_path(path: StorePath, limits: ReadLimits, head: bool, depth: int = 0) -> Run:
    reader, builder = _LineReader(limits), RunBuilder()
    if not path.is_directory:
        with errors_at(path.location), path.open() as file:
            if file.peek(4).startswith(ZIP_MAGIC) and not isinstance(path, ZipPath):
                return _read_path(open_archive(file, path.location), limits, head)
            reader.read(path, file, builder, head=head)
        return _build_run(path, reader, builder, compacted=path.name.endswith(".compact"))
    children = [child for child in list_directory(path) if not is_hidden(child.name)]
    parts, compacted = _parts(path, children)
    if not parts:
        return _read_path(_last_attempt(path, children, limits, depth), limits, head, depth + 1)
    for part in parts[:1] if head else parts:
        with errors_at(part.location), part.open() as file:
            reader.read(part, file, builder, head=head)
    return _build_run(path, reader, builder, compacted=compacted)


def _build_run(log: StorePath, reader: _LineReader, builder: RunBuilder, *, compacted: bool) -> Run:
    if not reader.found_events:
        raise LogError(log.location, "the log has no events: it is still empty, or truncated in its first line")
    if builder.start is None and is_part(log.name) and not log.is_directory:
        raise LogError(log.location, "the file is a later part of a rolled log; pass its directory instead")
    with errors_at(log.location):
        run = builder.build()
    run.compacted = compacted
    if reader.truncation:
        run.partial_reason = "the log is truncated"
    elif compacted and run.complete:
        run.partial_reason = "the History Server compacted the log, which drops finished jobs"
    return run


def _parts(directory: StorePath, children: Sequence[StorePath]) -> tuple[list[StorePath], bool]:
    files = {child.name: child for child in children if not child.is_directory}
    with errors_at(directory.location):
        names, compacted = order_parts(files)
    return [files[name] for name in names], compacted


def _last_attempt(directory: StorePath, children: Sequence[StorePath], limits: ReadLimits, depth: int) -> StorePath:
    """Picks the last attempt among a directory's logs. It goes by their content, because people rename the files."""
    if len(children) == 1 and depth < MAX_DEPTH:
        return children[0]
    ambiguous = LogError(directory.location, "the directory has the logs of several applications; pass one of them")
    if len(children) > _MAX_ATTEMPTS:
        raise ambiguous
    reader = _LineReader(limits)
    attempts: list[tuple[ApplicationStart, StorePath]] = []
    for log in sorted(children, key=lambda child: child.name):
        if start := _application_start(log, reader):
            if attempts and start.app_id != attempts[0][0].app_id:
                raise ambiguous
            attempts.append((start, log))
    if not attempts:
        raise NotALogError(directory.location, "the directory has no Spark event log")
    return max(attempts, key=lambda attempt: _recency(*attempt))[1]


def _application_start(log: StorePath, reader: _LineReader) -> ApplicationStart | None:
    builder = RunBuilder()
    reader.truncation = None
    for part in _parts(log, list_directory(log))[0][:1] if log.is_directory else [log]:
        with suppress(NotALogError), errors_at(part.location), part.open() as file:
            reader.read(part, file, builder, head=True)
    return builder.start


def _recency(start: ApplicationStart, log: StorePath) -> tuple[int, int, bool]:
    number = str(start.app_attempt_id)
    return int(number) if number.isdecimal() else 0, start.timestamp, not log.name.endswith(IN_PROGRESS)
