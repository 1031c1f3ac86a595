"""What a disk, a bucket and a zip archive have in common."""

from collections.abc import Sequence
from io import BufferedReader
from typing import NamedTuple, Protocol


class EventLogInfo(NamedTuple):
    location: str  # For `read_run`.
    modified: float  # Seconds since the epoch.
    in_progress: bool = False


class StorePath(Protocol):
    """A file or a folder."""

    @property
    def location(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def is_folder(self) -> bool: ...

    @property
    def size(self) -> int:
        """Bytes as stored, or 0 when that is not known."""

    @property
    def modified(self) -> float:
        """Seconds since the epoch, or 0 when that is not known."""

    def children(self, prefix: str = "") -> Sequence["StorePath"]:
        """What is directly inside, of the names that start with `prefix`."""

    def open(self) -> BufferedReader: ...
