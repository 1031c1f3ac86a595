"""A zip archive as a folder. Nothing is extracted, so its names never reach the disk."""

import zipfile
import zlib
from dataclasses import dataclass, field
from io import BufferedReader, RawIOBase
from typing import IO, cast

from elbowroom.errors import InputError

ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error)
_MOST_LEVELS = 8
_LARGEST_INDEX = 2**20  # About 5,000 files.


@dataclass(frozen=True)
class ArchiveNode:
    archive: zipfile.ZipFile
    location: str
    name: str
    member: zipfile.ZipInfo | None = None
    inside: dict[str, "ArchiveNode"] = field(default_factory=dict)
    modified: float = 0.0

    @property
    def is_folder(self) -> bool:
        return self.member is None

    @property
    def size(self) -> int:
        return self.member.compress_size if self.member else 0

    def children(self, prefix: str = "") -> list["ArchiveNode"]:
        return [node for name, node in self.inside.items() if name.startswith(prefix)]

    def open(self) -> BufferedReader:
        assert self.member
        if self.member.flag_bits & 1:
            raise InputError("is encrypted; unzip it first")
        # zipfile unpacks the other methods without a bound on memory.
        if self.member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError("is zipped with a method other than deflate; unzip it first")
        try:
            return BufferedReader(cast(RawIOBase, self.archive.open(self.member)))
        except (*ZIP_DAMAGE, NotImplementedError, ValueError) as error:
            raise InputError(f"is damaged within its zip archive: {error}") from None


class _SmallReads:
    """zipfile takes an archive's whole index in one read, and then needs ten times its size in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable

    def read(self, size: int = -1) -> bytes:
        if size > _LARGEST_INDEX:
            raise InputError("is a zip archive with too many files in it")
        return self._file.read(size)


def open_archive(file: IO[bytes], location: str) -> ArchiveNode:
    if not file.seekable():
        raise InputError("a zip archive cannot be read from a pipe; save it to a file first")
    try:
        archive = zipfile.ZipFile(cast(IO[bytes], _SmallReads(file)))
    except InputError:
        raise
    except (*ZIP_DAMAGE, NotImplementedError, ValueError):
        raise InputError("is a zip archive that is cut off or damaged") from None
    root = ArchiveNode(archive, f"{location}!", name="")
    for member in archive.infolist():
        *folders, name = member.filename.replace("\\", "/").split("/", _MOST_LEVELS)
        parent = root
        for folder in filter(None, folders):
            parent = parent.inside.setdefault(folder, ArchiveNode(archive, f"{parent.location}/{folder}", folder))
        if name:
            parent.inside[name] = ArchiveNode(archive, f"{parent.location}/{name}", name, member)
    return root
