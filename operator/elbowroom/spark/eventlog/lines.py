"""Chunks of bytes into lines of UTF-8, with a bound on their length."""

import codecs
from collections.abc import Iterator
from io import BytesIO
from itertools import chain

from elbowroom.errors import InputError
from elbowroom.units import format_size


def as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Windows editors add a byte order mark, and PowerShell's `>` writes UTF-16."""
    first = next(filter(None, chunks), b"")
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return (text.encode() for text in codecs.iterdecode(chain([first], chunks), "utf-16", errors="replace"))
    return chain([first.removeprefix(codecs.BOM_UTF8)], chunks)


def split_lines(chunks: Iterator[bytes], longest: int) -> Iterator[list[bytes]]:
    """The lines that each chunk completes. They come in batches so that a line costs no call of ours."""
    unfinished: list[bytes] = []
    unfinished_size = count = 0
    for chunk in filter(None, chunks):
        lines = BytesIO(chunk).readlines()
        if unfinished_size + len(lines[0]) > longest or (len(chunk) > longest and max(map(len, lines)) > longest):
            sizes = [unfinished_size + len(lines[0]), *map(len, lines[1:])]
            number = count + next(index for index, size in enumerate(sizes, start=1) if size > longest)
            raise InputError(f"line {number} is longer than {format_size(longest)}B, the limit for one line")
        rest = b"" if chunk.endswith(b"\n") else lines.pop()
        if lines:
            lines[0] = b"".join([*unfinished, lines[0]])
            unfinished, unfinished_size = [], 0
        unfinished.append(rest)
        unfinished_size += len(rest)
        count += len(lines)
        yield lines
    if unfinished_size:
        yield [b"".join(unfinished)]
