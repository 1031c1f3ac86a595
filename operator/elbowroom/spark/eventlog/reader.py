"""Reads the event log at a location into a `Run`."""

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from io import BufferedReader
from itertools import chain

from elbowroom.errors import InputError
from elbowroom.spark.eventlog import history_server
from elbowroom.spark.eventlog.access import DEFAULT_LIMITS, ReadLimits, parse_location, require_allowed
from elbowroom.spark.eventlog.archives import (
    ARCHIVE_ERRORS,
    ArchivePath,
    is_archive,
    is_named_like_archive,
    is_zip_file,
    open_archive,
    open_zip,
    path_at,
)
from elbowroom.spark.eventlog.codecs import decompress, split_lines
from elbowroom.spark.eventlog.discovery import IN_PROGRESS, is_hidden, is_marker, is_part, order_parts
from elbowroom.spark.eventlog.errors import (
    LogError,
    LogNotFoundError,
    LogTooLargeError,
    NotALogError,
    SeveralLogsError,
    errors_at,
)
from elbowroom.spark.eventlog.stores import MAX_DEPTH, StorePath, list_directory
from elbowroom.spark.events import ApplicationStart, MalformedLineError, decode_event, is_task_start
from elbowroom.spark.imputation import impute_dropped_tasks
from elbowroom.spark.replay import RunBuilder
from elbowroom.spark.run import Run
from elbowroom.text import counted

_MAX_ATTEMPTS = 100


SkipHandler = Callable[[str], None]  # It is told of each file that is left out, and why.


@dataclass(frozen=True)
class _Request:
    limits: ReadLimits = DEFAULT_LIMITS
    on_skip: SkipHandler | None = None
    is_head_only: bool = False
    takes_several: bool = False
    may_unpack: bool = True  # Whether a tar may be copied to disk. A tenant's may not.

    def skip(self, path: StorePath, why: str) -> None:
        if self.on_skip:
            self.on_skip(f"skipped {path.location}: {why}")


def read_run(
    location: str,
    allowed: Sequence[str] | None = None,
    *,
    limits: ReadLimits = DEFAULT_LIMITS,
    on_skip: SkipHandler | None = None,
) -> Run:
    """Reads the last attempt in a file, a rolled directory, an archive or a History Server.

    With `allowed`, nothing outside those prefixes is opened. Raises InputError.
    """
    (run,) = _read_location(location, allowed, _Request(limits, on_skip, may_unpack=allowed is None))
    return run


def read_runs(location: str, on_skip: SkipHandler) -> Iterator[Run]:
    """Like `read_run`, but an archive may hold the logs of several applications."""
    return _read_location(location, None, _Request(on_skip=on_skip, takes_several=True))


def read_head(location: str) -> Run:
    """Reads only as far as the application's start, which gives its id, name and settings."""
    (run,) = _read_location(location, None, _Request(is_head_only=True))
    return run


class _LineReader:
    """Feeds the lines of a log's files to a `RunBuilder`. The limits cover all the files that one instance reads."""

    def __init__(self, limits: ReadLimits) -> None:
        # Truncation is harmless at the very end of a log. It is raised as damage if another line follows.
        self.truncation: LogError | None = None
        self.found_events = False
        self.limits = limits
        self._stored = self._decompressed = self._lines = 0
        self._is_stream_truncated = False

    def read(
        self, part: StorePath, file: BufferedReader, content: Iterator[bytes], builder: RunBuilder, *, head: bool
    ) -> None:
        self.limits.check_size(self._decompressed + part.size, 0)
        number, seen_event, last_start = 0, False, b""
        for lines in split_lines(self._chunks(part, file, content), self.limits.line_bytes):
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
            self.limits.check_counts(self._decompressed, self._lines, builder.records)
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

    def _chunks(self, part: StorePath, file: BufferedReader, content: Iterator[bytes]) -> Iterator[bytes]:
        self._is_stream_truncated = False
        earlier_parts = self._stored
        with errors_at(part.location):
            try:
                chunks = filter(None, content)
                first = next(chunks, b"").removeprefix(BOM_UTF8)  # Windows editors add a byte order mark.
                for chunk in chain([first], chunks):
                    self._decompressed += len(chunk)
                    if part.size:  # A pipe has no position. Within a zip, a position can exceed the stored size.
                        self._stored = earlier_parts + min(file.tell(), part.size)
                    self.limits.check_size(self._decompressed, self._stored)
                    yield chunk
            except EOFError:
                self._is_stream_truncated = True
            except ARCHIVE_ERRORS as error:
                raise InputError(f"the archive's entry is damaged: {error}") from None


def _read_location(location: str, allowed: Sequence[str] | None, request: _Request) -> Iterator[Run]:
    parsed = parse_location(location)
    require_allowed(location, allowed)
    if parsed.is_server:
        with errors_at(location), history_server.download(parsed, allowed, request.limits) as file:
            yield from _read_path(open_zip(file, location), request)
        return
    try:
        yield from _read_path(path_at(parsed, allowed), request)
    except LogNotFoundError as not_found:
        # Spark renames a log when it ends, and compaction deletes parts. Either can happen during the read.
        renamed = location.removesuffix(IN_PROGRESS)
        require_allowed(renamed, allowed)
        try:
            yield from _read_path(path_at(parse_location(renamed), allowed), request)
        except LogNotFoundError:
            raise not_found from None


def _read_path(path: StorePath, request: _Request, depth: int = 0) -> Iterator[Run]:
    if not path.is_directory:
        yield from _read_file(path, request)
        return
    children = [child for child in list_directory(path) if not is_hidden(child.name)]
    parts, compacted = _parts(path, children)
    if not parts:
        yield from _read_applications(path, children, request, depth + 1)
        return
    for child in children:
        if not (is_part(child.name) or is_marker(child.name)):
            request.skip(child, "it is not a part of the rolled log beside it")
    reader, builder = _LineReader(request.limits), RunBuilder()
    for part in parts[:1] if request.is_head_only else parts:
        with errors_at(part.location), part.open() as file:
            reader.read(part, file, decompress(file), builder, head=request.is_head_only)
    yield _build_run(path, reader, builder, compacted=compacted)


def _read_file(path: StorePath, request: _Request) -> Iterator[Run]:
    reader, builder = _LineReader(request.limits), RunBuilder()
    with errors_at(path.location), path.open() as file:
        content: Iterator[bytes] = filter(None, decompress(file))
        if not isinstance(path, ArchivePath):
            first = b""
            with suppress(EOFError):
                first = next(content, b"")
            content = chain([first], content)
            if is_archive(first) and (request.may_unpack or is_zip_file(path, file)):
                yield from _read_path(open_archive(path, file, content, request.limits), request)
                return
        reader.read(path, file, content, builder, head=request.is_head_only)
    yield _build_run(path, reader, builder, compacted=path.name.endswith(".compact"))


def _build_run(log: StorePath, reader: _LineReader, builder: RunBuilder, *, compacted: bool) -> Run:
    if not reader.found_events:
        raise LogError(log.location, "the log has no events: it is still empty, or truncated in its first line")
    if builder.start is None and is_part(log.name) and not log.is_directory:
        raise LogError(log.location, "the file is a later part of a rolled log; pass its directory instead")
    with errors_at(log.location):
        run = builder.build()
        if not compacted:
            impute_dropped_tasks(run, lambda tasks: reader.limits.check_counts(0, 0, builder.records + tasks))
    run.compacted = compacted
    if run.missing_tasks:
        run.partial_reason = (
            f"the events of {counted(run.missing_tasks, 'task')} are missing, so those tasks are estimated. "
            "Spark drops events when its queue is full: raise spark.scheduler.listenerbus.eventqueue.capacity"
        )
    elif reader.truncation:
        run.partial_reason = "the log is truncated"
    elif compacted and run.complete:
        run.partial_reason = "the History Server compacted the log, which drops finished jobs"
    return run


def _parts(directory: StorePath, children: Sequence[StorePath]) -> tuple[list[StorePath], bool]:
    files = {child.name: child for child in children if not child.is_directory}
    with errors_at(directory.location):
        names, compacted = order_parts(files)
    return [files[name] for name in names], compacted


def _read_applications(
    directory: StorePath, children: Sequence[StorePath], request: _Request, depth: int
) -> Iterator[Run]:
    """Reads the last attempt of each application. It goes by the logs' content, because people rename the files."""
    if len(children) == 1 and depth <= MAX_DEPTH:
        yield from _read_path(children[0], request, depth)
        return
    request = replace(request, takes_several=request.takes_several and isinstance(directory, ArchivePath))
    logs, count = _last_attempts(directory, children, request), 0
    for log in logs:
        try:
            for run in _read_path(log, request, depth):
                if (count := count + 1) > 1 and not request.takes_several:
                    raise _several_logs(directory, log)
                yield run
        except LogError as error:
            is_beside_a_log = count and log.is_directory and not isinstance(error, LogTooLargeError | SeveralLogsError)
            if len(logs) == 1 or not (request.takes_several or is_beside_a_log or isinstance(error, NotALogError)):
                raise
            request.skip(log, error.cause)
    if not count:
        raise NotALogError(directory.location, "the directory has no Spark event log")


def _last_attempts(directory: StorePath, children: Sequence[StorePath], request: _Request) -> list[StorePath]:
    """Returns each application's last attempt, and then an archive's directories, which may hold more logs."""
    if len(children) > _MAX_ATTEMPTS and not request.takes_several:
        raise _several_logs(directory, children[0])
    reader, folders = _LineReader(request.limits), []
    attempts: dict[str | None, list[tuple[ApplicationStart, StorePath]]] = {}
    for log in sorted(children, key=lambda child: child.name):
        if start := _application_start(log, reader, request):
            attempts.setdefault(start.app_id, []).append((start, log))
        elif isinstance(log, ArchivePath) and log.is_directory:
            folders.append(log)
        if len(attempts) > 1 and not request.takes_several:
            raise _several_logs(directory, log)
    ordered = [[log for _, log in sorted(same, key=lambda attempt: _recency(*attempt))] for same in attempts.values()]
    for log in (log for same in ordered for log in same[:-1]):
        request.skip(log, "it is an earlier attempt, or a copy")
    return [*(same[-1] for same in ordered), *folders]


def _several_logs(directory: StorePath, example: StorePath) -> LogError:
    can_be_named = not isinstance(example, ArchivePath) or is_named_like_archive(example.location.partition("!")[0])
    advice = f"pass one of them, such as {example.location}" if can_be_named else "unpack it first"
    return SeveralLogsError(directory.location, f"it has the logs of several applications; {advice}")


def _application_start(log: StorePath, reader: _LineReader, request: _Request) -> ApplicationStart | None:
    """Reads the head of a log. A file that has no start is reported as skipped."""
    builder, why = RunBuilder(), "it is not a Spark event log"
    reader.truncation = None
    try:
        for part in _parts(log, list_directory(log))[0][:1] if log.is_directory else [log]:
            with suppress(NotALogError), errors_at(part.location), part.open() as file:
                reader.read(part, file, decompress(file), builder, head=True)
    except LogError as error:
        if not request.takes_several or isinstance(error, LogTooLargeError):
            raise
        builder.start, why = None, error.cause
    if not (builder.start or (isinstance(log, ArchivePath) and log.is_directory)):
        request.skip(log, why)
    return builder.start


def _recency(start: ApplicationStart, log: StorePath) -> tuple[int, int, bool]:
    number = str(start.app_attempt_id)
    return int(number) if number.isdecimal() else 0, start.timestamp, not log.name.endswith(IN_PROGRESS)
