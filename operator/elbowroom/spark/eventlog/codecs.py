"""Decompresses a log by its magic bytes, whatever its name, and splits it into lines.

Spark's lz4, snappy and lzf are the block streams of lz4-java, snappy-java and compress-lzf, which differ from the
formats of the command-line tools.
"""

import gzip
import struct
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from io import BufferedReader, BytesIO

import cramjam
import xxhash
import zstandard

from elbowroom.errors import InputError
from elbowroom.units import format_size

_CHUNK_BYTES = 64 * 1024  # Above 128 KiB, malloc maps fresh pages for each chunk, and reading slows by a fifth.
_ZSTD_READ_BYTES = 512  # This decompresses to at most 16 MiB.
_MAX_BLOCK_BYTES = 33 * 2**20  # Spark's default is 32 KiB, and lz4-java allows 32 MiB.

_LZ4_MAGIC = b"LZ4Block"
_SNAPPY_MAGIC = b"\x82SNAPPY\0"
_LZ4_HEADER = struct.Struct("<8sBIII")
_LZ4_STORED, _LZ4_COMPRESSED = 0x10, 0x20
_LZ4_SEED = 0x9747B28C


class _BlockError(Exception):
    pass


_CODEC_ERRORS = (zstandard.ZstdError, gzip.BadGzipFile, zlib.error, cramjam.DecompressionError, _BlockError)


def decompress(file: BufferedReader) -> Iterator[bytes]:
    """Yields the content in chunks of bounded size. Raises EOFError after the last chunk if the stream is truncated."""
    head = file.peek(8)
    for name, magic, chunks in _CODECS:
        if head.startswith(magic):
            try:
                for chunk in chunks(file):
                    for start in range(0, len(chunk), _CHUNK_BYTES):
                        yield chunk[start : start + _CHUNK_BYTES]
            except _CODEC_ERRORS as error:
                raise InputError(f"the {name} stream is damaged: {error}") from None
            return
    yield from iter(partial(file.read, _CHUNK_BYTES), b"")


def split_lines(chunks: Iterator[bytes], max_bytes: int) -> Iterator[list[bytes]]:
    """Yields the lines that each chunk completes. They come in batches, to avoid a generator call for each line."""
    unfinished: list[bytes] = []
    unfinished_size = count = 0
    for chunk in filter(None, chunks):
        lines = BytesIO(chunk).readlines()
        if unfinished_size + len(lines[0]) > max_bytes or (len(chunk) > max_bytes and max(map(len, lines)) > max_bytes):
            sizes = [unfinished_size + len(lines[0]), *map(len, lines[1:])]
            number = count + next(index for index, size in enumerate(sizes, start=1) if size > max_bytes)
            raise InputError(f"line {number} is longer than {format_size(max_bytes)}B, the limit for one line")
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


def _zstd(file: BufferedReader) -> Iterator[bytes]:
    """Decodes frame by frame. Spark ends a frame at each flush, and `stream_reader` does not report truncation."""
    decompressor = zstandard.ZstdDecompressor()
    frame = None
    for data in iter(partial(file.read, _ZSTD_READ_BYTES), b""):
        unread = data
        while unread:
            frame = frame or decompressor.decompressobj()
            yield frame.decompress(unread)
            frame, unread = (None, frame.unused_data) if frame.eof else (frame, b"")
    if frame:
        raise EOFError


def _gzip(file: BufferedReader) -> Iterator[bytes]:
    with gzip.GzipFile(fileobj=file) as stream:
        yield from iter(partial(stream.read1, _CHUNK_BYTES), b"")  # read() would lose what precedes a cut.


def _lz4(file: BufferedReader) -> Iterator[bytes]:
    while file.peek(1):
        magic, token, stored_size, size, checksum = _LZ4_HEADER.unpack(_read_exactly(file, _LZ4_HEADER.size))
        if magic != _LZ4_MAGIC or token & 0xF0 not in (_LZ4_STORED, _LZ4_COMPRESSED):
            raise _BlockError("a block has no header")
        block = _read_exactly(file, stored_size)
        if token & 0xF0 == _LZ4_COMPRESSED:
            block = bytes(cramjam.lz4.decompress_block(block, output_len=_bounded(size)))
        if size and xxhash.xxh32_intdigest(block, _LZ4_SEED) & 0xFFFFFFF != checksum:
            raise _BlockError("a block does not match its checksum")
        yield block


def _snappy(file: BufferedReader) -> Iterator[bytes]:
    while file.peek(1):
        word = _read_exactly(file, 4)
        if word == _SNAPPY_MAGIC[:4]:
            _read_exactly(file, 12)  # The rest of the magic, and two version numbers.
            continue
        block = _read_exactly(file, int.from_bytes(word))
        _bounded(cramjam.snappy.decompress_raw_len(block))
        yield bytes(cramjam.snappy.decompress_raw(block))


def _lzf(file: BufferedReader) -> Iterator[bytes]:
    while file.peek(1):
        magic, compressed, stored_size = struct.unpack(">2sBH", _read_exactly(file, 5))
        if magic != b"ZV" or compressed > 1:
            raise _BlockError("a block has no header")
        if compressed:
            size = int.from_bytes(_read_exactly(file, 2))
            yield _expand_lzf(_read_exactly(file, stored_size), size)
        else:
            yield _read_exactly(file, stored_size)


def _expand_lzf(block: bytes, size: int) -> bytes:
    """Decodes an LZF block in Python, because the bindings of liblzf need a C compiler."""
    output = bytearray()
    position, end = 0, len(block)
    try:
        while position < end:
            control = block[position]
            if control < 32:
                output += block[position + 1 : position + control + 2]
                position += control + 2
                continue
            length = (control >> 5) + 2
            if length == 9:
                position += 1
                length += block[position]
            distance = ((control & 31) << 8) + block[position + 1] + 1
            position += 2
            start = len(output) - distance
            if start < 0:
                raise _BlockError("a block refers to data before its start")
            if length <= distance:
                output += output[start : start + length]
            else:
                output += (output[start:] * (length // distance + 1))[:length]
    except IndexError:
        raise _BlockError("a block ends within a reference") from None
    if len(output) != size:
        raise _BlockError("a block does not have its declared size")
    return bytes(output)


def _read_exactly(file: BufferedReader, size: int) -> bytes:
    data = file.read(_bounded(size))
    if len(data) < size:
        raise EOFError
    return data


def _bounded(size: int) -> int:
    if size > _MAX_BLOCK_BYTES:
        raise _BlockError(f"a block claims {size:,} bytes")
    return size


_CODECS: tuple[tuple[str, bytes | tuple[bytes, ...], Callable[[BufferedReader], Iterator[bytes]]], ...] = (
    ("zstd", (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"), _zstd),  # pzstd starts with a skippable frame.
    ("gzip", b"\x1f\x8b", _gzip),
    ("lz4", _LZ4_MAGIC, _lz4),
    ("snappy", _SNAPPY_MAGIC, _snappy),
    ("lzf", (b"ZV\0", b"ZV\1"), _lzf),
)
