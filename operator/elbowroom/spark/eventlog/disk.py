"""Files and mounted volumes."""

import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path

from elbowroom.errors import InputError
from elbowroom.spark.eventlog.allowed import require_allowed, resolve_allowed

_SEARCH_ONLY = getattr(os, "O_PATH", os.O_RDONLY)


@dataclass(frozen=True)
class LocalPath:
    location: str
    is_folder: bool
    size: int
    modified: float
    allowed: Sequence[str] | None

    @classmethod
    def at(cls, path: str, allowed: Sequence[str] | None) -> "LocalPath":
        status = Path(path).stat()
        size = status.st_size if stat.S_ISREG(status.st_mode) else 0
        return cls(path, stat.S_ISDIR(status.st_mode), size, status.st_mtime, allowed)

    @property
    def name(self) -> str:
        return Path(self.location).name

    def children(self, prefix: str = "") -> list["LocalPath"]:
        require_allowed(self.location, self.allowed)
        with os.scandir(self.location) as entries:
            return [self._child(entry.path) for entry in entries if entry.name.startswith(prefix)]

    def open(self) -> BufferedReader:
        if self.allowed is None:
            return Path(self.location).open("rb")
        descriptor = _open_without_links(resolve_allowed(self.location, self.allowed))
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise InputError("is not a regular file")
        return os.fdopen(descriptor, "rb")

    def _child(self, path: str) -> "LocalPath":
        try:
            return self.at(path, self.allowed)
        except OSError:  # Just renamed, or a dead link. It is an error only for whoever opens it.
            return LocalPath(path, is_folder=False, size=0, modified=0.0, allowed=self.allowed)


def _open_without_links(path: str) -> int:
    """Fails if the tenant swapped in a link after the check, and does not wait on a named pipe."""
    *folders, name = Path(path).parts
    parent = os.open(folders[0], _SEARCH_ONLY)
    try:
        for folder in folders[1:]:
            child = os.open(folder, _SEARCH_ONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            os.close(parent)
            parent = child
        return os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    finally:
        os.close(parent)
