"""Zip and tar archives as directories. Nothing is extracted, so the names in them never reach the disk.

An entry's location is the archive's, `!/` and its name.
"""

import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from io import BufferedReader, RawIOBase
from itertools import chain
from typing import IO, cast

from elbowroom.errors import InputError
from elbowroom.spark.eventlog.access import DEFAULT_LIMITS, LogLocation, ReadLimits
from elbowroom.spark.eventlog.codecs import decompress
from elbowroom.spark.eventlog.errors import LogNotFoundError, NotALogError, errors_at
from elbowroom.spark.eventlog.stores import MAX_DEPTH, StorePath, store_path

ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, tarfile.TarError)
_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.zst")
_MAX_INDEX_BYTES = 2**20  # About 5,000 files in a zip.
_MAX_TAR_ENTRIES = 5000
_MAX_LEVELS = MAX_DEPTH - 1


@dataclass(frozen=True, eq=False)
class ArchivePath:
    """An archive, or one of its entries."""

    location: str
    name: str
    size: int = 0
    opener: Callable[[], BufferedReader] | None = None  # None for a directory.
    entries: dict[str, "ArchivePath"] = field(default_factory=dict)
    modified: float = 0.0

    @property
    def is_directory(self) -> bool:
        return self.opener is None

    def children(self, prefix: str = "") -> list["ArchivePath"]:
        return [path for name, path in self.entries.items() if name.startswith(prefix)]

    def open(self) -> BufferedReader:
        assert self.opener
        return self.opener()


def is_archive(first_chunk: bytes) -> bool:
    return first_chunk.startswith(ZIP_MAGIC) or first_chunk[257:262] == b"ustar"


def is_zip_file(path: StorePath, file: BufferedReader) -> bool:
    """Whether it can be read in place, unlike a zip that is piped or compressed again."""
    if not path.size:
        return False
    position = file.tell()
    file.seek(0)
    head = file.read(4)
    file.seek(position)
    return head.startswith(ZIP_MAGIC)


def is_named_like_archive(location: str) -> bool:
    return location.lower().endswith(_SUFFIXES)


def path_at(location: LogLocation, allowed: Sequence[str] | None) -> StorePath:
    """Returns a file or a directory. Where the user chose the location, it may be within an archive."""
    outer, separator, inner = location.path.partition("!/")
    if allowed is not None or not (separator and is_named_like_archive(outer)):
        return store_path(location, allowed)
    path = archive_at(store_path(replace(location, path=outer), None))
    for name in filter(None, inner.split("/")):
        if name not in path.entries:
            raise LogNotFoundError(str(location), "the archive has no such entry")
        path = path.entries[name]
    return path


@lru_cache(maxsize=1)  # Each of a tar's logs would otherwise decompress all of it.
def archive_at(path: StorePath) -> ArchivePath:
    with errors_at(path.location):
        file = path.open()
        return open_archive(path, file, filter(None, decompress(file)), DEFAULT_LIMITS)


def open_archive(path: StorePath, file: BufferedReader, chunks: Iterator[bytes], limits: ReadLimits) -> ArchivePath:
    """Opens the archive whose decompressed content is `chunks`. Unless it is a zip file, it is copied to `TMPDIR`."""
    try:
        first = next(chunks, b"")
        if is_zip_file(path, file):
            return open_zip(file, path.location)
        copy = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as the entries.
        for chunk in chain([first], chunks):
            limits.check_size(copy.tell() + len(chunk), path.size)
            copy.write(chunk)
    except EOFError:
        raise InputError("the archive is truncated") from None
    return (open_zip if first.startswith(ZIP_MAGIC) else _open_tar)(copy, path.location)


def open_zip(file: IO[bytes], location: str) -> ArchivePath:
    try:
        archive = zipfile.ZipFile(cast(IO[bytes], _BoundedReads(file)))
    except InputError:
        raise
    except (*ARCHIVE_ERRORS, NotImplementedError, ValueError):
        raise InputError("the zip archive is truncated or damaged") from None
    files = (
        (each.filename, each.compress_size, partial(_open_zip_entry, archive, each)) for each in archive.infolist()
    )
    return _tree(location, files)


def _open_zip_entry(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> BufferedReader:
    if member.flag_bits & 1:
        raise InputError("the zip entry is encrypted; unzip it first")
    # zipfile unpacks the other methods without a bound on memory.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError("the zip entry uses a method other than deflate; unzip it first")
    try:
        return BufferedReader(cast(RawIOBase, archive.open(member)))
    except (*ARCHIVE_ERRORS, NotImplementedError, ValueError) as error:
        raise InputError(f"the zip entry is damaged: {error}") from None


def _open_tar(file: IO[bytes], location: str) -> ArchivePath:
    file.seek(0)
    members = []
    try:
        archive = tarfile.TarFile(fileobj=cast(IO[bytes], _BoundedReads(file)))
        for number, member in enumerate(archive):
            if number >= _MAX_TAR_ENTRIES:
                raise InputError("the archive has too many files")
            members += [member] * (not member.isdir())
    except InputError:
        raise
    except (tarfile.TarError, ValueError, RecursionError):
        raise InputError("the tar archive is truncated or damaged") from None
    archive.fileobj = file  # The limit on reads is for the index.
    return _tree(
        location, ((member.name, member.size, partial(_open_tar_entry, archive, member)) for member in members)
    )


def _open_tar_entry(archive: tarfile.TarFile, member: tarfile.TarInfo) -> BufferedReader:
    if not member.isreg() or member.issparse():
        raise NotALogError(member.name, "the entry is a link or a special file")
    return cast(BufferedReader, archive.extractfile(member))


def _tree(location: str, files: Iterable[tuple[str, int, Callable[[], BufferedReader]]]) -> ArchivePath:
    root = ArchivePath(f"{location}!", name="")
    for full_name, size, opener in files:
        *directories, name = full_name.replace("\\", "/").split("/")
        directories = [directory for directory in directories if directory not in ("", ".")]
        if len(directories) >= _MAX_LEVELS:  # The outermost are joined, so that no depth is too much.
            directories = ["\\".join(directories[: 1 - _MAX_LEVELS]), *directories[1 - _MAX_LEVELS :]]
        parent = root
        for directory in directories:
            parent = parent.entries.setdefault(directory, ArchivePath(f"{parent.location}/{directory}", directory))
        if name:
            parent.entries[name] = ArchivePath(f"{parent.location}/{name}", name, size, opener)
    return root


class _BoundedReads:
    """Limits the size of an archive's index, which is read at once and expands tenfold in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable

    def read(self, size: int = -1) -> bytes:
        if size > _MAX_INDEX_BYTES:
            raise InputError("the archive has too many files")
        return self._file.read(size)
