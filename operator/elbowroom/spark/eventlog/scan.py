"""Feeds the files of one log through a replay, and tells a cut-off end from damage."""

from collections.abc import Iterator
from contextlib import suppress
from io import BufferedReader

from elbowroom.errors import InputError
from elbowroom.spark.eventlog.archive import ZIP_DAMAGE
from elbowroom.spark.eventlog.codecs import decompress
from elbowroom.spark.eventlog.failures import LogError, NotALogError, errors_at
from elbowroom.spark.eventlog.limits import ReadLimits
from elbowroom.spark.eventlog.lines import as_utf8, split_lines
from elbowroom.spark.eventlog.node import StorePath
from elbowroom.spark.events import MalformedLineError, decode_event, is_task_start
from elbowroom.spark.replay import RunBuilder
from elbowroom.text import counted


class Scan:
    """One pass over a log, or over the beginnings of several. The limits cover all of it together."""

    def __init__(self, limits: ReadLimits) -> None:
        self.cut: LogError | None = None  # Harmless at the very end of a log, and damage anywhere else.
        self.found_events = False
        self._limits = limits
        self._stored = self._unpacked = self._lines = 0
        self._stream_was_cut = False

    def play(self, part: StorePath, file: BufferedReader, replay: RunBuilder, *, until_start: bool = False) -> None:
        self._limits.check_size(self._unpacked + part.size, 0)
        number, seen_event, last_start = 0, False, b""
        for lines in split_lines(self._chunks(part, file), self._limits.line_bytes):
            for line in lines:
                number += 1
                if self.cut and not line.isspace():
                    raise self.cut
                if is_task_start(line):
                    seen_event, last_start = True, line
                    continue
                try:
                    if (event := decode_event(line)) is not None:
                        replay.play(event)
                    seen_event = seen_event or not line.isspace()
                except InputError as error:
                    self._refuse_or_note(part, number, line, error, first=not seen_event)
            if until_start and replay.start:
                self.found_events = True
                return
            self._lines += len(lines)
            self._limits.check_counts(self._unpacked, self._lines, replay.records)
        with suppress(InputError):  # It only moves the end of an unfinished run.
            if last_start and (event := decode_event(last_start)):
                replay.play(event)
        self.found_events |= seen_event
        if self._stream_was_cut or not seen_event:
            self.cut = self.cut or LogError(part.location, f"is cut off after {counted(number, 'line')}")

    def _refuse_or_note(self, part: StorePath, number: int, line: bytes, error: InputError, *, first: bool) -> None:
        if first and not (b'"Event"' in line[:20] or b'{"Event"'.startswith(line)):
            raise NotALogError(part.location, f"is not a Spark event log: line {number} is no event")
        if not isinstance(error, MalformedLineError):
            raise LogError(part.location, f"line {number} {error}")
        self.cut = LogError(part.location, f"is damaged: line {number} {error}")

    def _chunks(self, part: StorePath, file: BufferedReader) -> Iterator[bytes]:
        self._stream_was_cut = False
        earlier_parts = self._stored
        with errors_at(part.location):
            try:
                for chunk in as_utf8(decompress(file)):
                    self._unpacked += len(chunk)
                    if part.size:  # A pipe has no position. Within a zip, a position can exceed the stored size.
                        self._stored = earlier_parts + min(file.tell(), part.size)
                    self._limits.check_size(self._unpacked, self._stored)
                    yield chunk
            except EOFError:
                self._stream_was_cut = True
            except ZIP_DAMAGE as error:
                raise InputError(f"is damaged within its zip archive: {error}") from None
