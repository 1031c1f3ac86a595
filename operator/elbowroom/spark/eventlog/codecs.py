"""Decompresses by what a file starts with, whatever it is called."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from io import BufferedReader

import zstandard

from elbowroom.errors import InputError
from elbowroom.spark.eventlog import java_blocks

_CHUNK_BYTES = 64 * 1024  # Above 128 KiB, malloc maps fresh pages for each chunk, and reading slows by a fifth.
_ZSTD_SIP_BYTES = 512  # Unpacks to 16 MiB at most.


def decompress(file: BufferedReader) -> Iterator[bytes]:
    """The content, in chunks of a bounded size. Raises EOFError after the last of them if the stream is cut off."""
    head = file.peek(8)
    for name, magic, chunks in _CODECS:
        if head.startswith(magic):
            try:
                for chunk in chunks(file):
                    for start in range(0, len(chunk), _CHUNK_BYTES):
                        yield chunk[start : start + _CHUNK_BYTES]
            except (zstandard.ZstdError, gzip.BadGzipFile, zlib.error, java_blocks.BlockError) as error:
                raise InputError(f"its {name} stream is damaged: {error}") from None
            return
    yield from iter(partial(file.read, _CHUNK_BYTES), b"")


def _zstd(file: BufferedReader) -> Iterator[bytes]:
    """Frame by frame, since Spark ends one at each flush and `stream_reader` passes over a cut in silence."""
    decompressor = zstandard.ZstdDecompressor()
    frame = None
    for sip in iter(partial(file.read, _ZSTD_SIP_BYTES), b""):
        unread = sip
        while unread:
            frame = frame or decompressor.decompressobj()
            yield frame.decompress(unread)
            frame, unread = (None, frame.unused_data) if frame.eof else (frame, b"")
    if frame:
        raise EOFError


def _gzip(file: BufferedReader) -> Iterator[bytes]:
    with gzip.GzipFile(fileobj=file) as stream:
        yield from iter(partial(stream.read1, _CHUNK_BYTES), b"")  # read() would lose what precedes a cut.


_CODECS: tuple[tuple[str, bytes | tuple[bytes, ...], Callable[[BufferedReader], Iterator[bytes]]], ...] = (
    ("zstd", (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"), _zstd),  # pzstd starts with a skippable frame.
    ("gzip", b"\x1f\x8b", _gzip),
    ("lz4", java_blocks.LZ4_MAGIC, java_blocks.lz4),
    ("snappy", java_blocks.SNAPPY_MAGIC, java_blocks.snappy),
    ("lzf", (b"ZV\0", b"ZV\1"), java_blocks.lzf),
)
