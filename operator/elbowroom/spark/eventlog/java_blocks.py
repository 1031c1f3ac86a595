"""The block streams of lz4-java, snappy-java and compress-lzf. They are not the formats of the command-line tools."""

import struct
from collections.abc import Iterator
from io import BufferedReader

import cramjam
import xxhash

LZ4_MAGIC = b"LZ4Block"
SNAPPY_MAGIC = b"\x82SNAPPY\0"

_LARGEST_BLOCK = 33 * 2**20  # Spark's default is 32 KiB, and lz4-java allows 32 MiB.
_LZ4_HEADER = struct.Struct("<8sBIII")
_LZ4_STORED, _LZ4_COMPRESSED = 0x10, 0x20
_LZ4_SEED = 0x9747B28C


class BlockError(Exception):
    pass


def lz4(file: BufferedReader) -> Iterator[bytes]:
    while file.peek(1):
        magic, token, stored_size, size, checksum = _LZ4_HEADER.unpack(_take(file, _LZ4_HEADER.size))
        if magic != LZ4_MAGIC or token & 0xF0 not in (_LZ4_STORED, _LZ4_COMPRESSED):
            raise BlockError("a block has no header")
        block = _take(file, stored_size)
        if token & 0xF0 == _LZ4_COMPRESSED:
            try:
                block = bytes(cramjam.lz4.decompress_block(block, output_len=_bounded(size)))
            except cramjam.DecompressionError as error:
                raise BlockError(error) from None
        if size and xxhash.xxh32_intdigest(block, _LZ4_SEED) & 0xFFFFFFF != checksum:
            raise BlockError("a block does not match its checksum")
        yield block


def snappy(file: BufferedReader) -> Iterator[bytes]:
    while file.peek(1):
        word = _take(file, 4)
        if word == SNAPPY_MAGIC[:4]:
            _take(file, 12)  # The rest of the magic, and two version numbers.
            continue
        block = _take(file, int.from_bytes(word))
        try:
            _bounded(cramjam.snappy.decompress_raw_len(block))
            yield bytes(cramjam.snappy.decompress_raw(block))
        except cramjam.DecompressionError as error:
            raise BlockError(error) from None


def lzf(file: BufferedReader) -> Iterator[bytes]:
    while file.peek(1):
        magic, compressed, stored_size = struct.unpack(">2sBH", _take(file, 5))
        if magic != b"ZV" or compressed > 1:
            raise BlockError("a block has no header")
        if compressed:
            size = int.from_bytes(_take(file, 2))
            yield _expand_lzf(_take(file, stored_size), size)
        else:
            yield _take(file, stored_size)


def _expand_lzf(block: bytes, size: int) -> bytes:
    """Runs of literal bytes and references to earlier output. The Python bindings of liblzf need a C compiler."""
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
                raise BlockError("a block refers to before its start")
            if length <= distance:
                output += output[start : start + length]
            else:
                output += (output[start:] * (length // distance + 1))[:length]
    except IndexError:
        raise BlockError("a block ends within a reference") from None
    if len(output) != size:
        raise BlockError("a block is not of its stated size")
    return bytes(output)


def _take(file: BufferedReader, size: int) -> bytes:
    data = file.read(_bounded(size))
    if len(data) < size:
        raise EOFError
    return data


def _bounded(size: int) -> int:
    if size > _LARGEST_BLOCK:
        raise BlockError(f"a block claims {size:,} bytes")
    return size
