"""Decompresses by what a file starts with, whatever it is called."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from io import BufferedReader

import zstandard

from elbowroom.errors import InputError
from elbowroom.logs import java_blocks

_CHUNK_BYTES = 256 * 1024


def decompress(file: BufferedReader) -> Iterator[bytes]:
    """The content, in chunks of a bounded size. Raises EOFError after the last of them if the stream is cut off."""
    head = file.peek(8)
    for name, magic, chunks in _CODECS:
        if head.startswith(magic):
            try:
                yield from chunks(file)
            except (zstandard.ZstdError, gzip.BadGzipFile, zlib.error, java_blocks.BlockError) as error:
                raise InputError(f"its {name} stream is damaged: {error}") from None
            return
    yield from iter(partial(file.read, _CHUNK_BYTES), b"")


def _zstd(file: BufferedReader) -> Iterator[bytes]:
    # Spark ends a frame at each flush.
    with zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True, closefd=False) as stream:
        yield from iter(partial(stream.read, _CHUNK_BYTES), b"")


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
