"""Files and directories on a local disk or in an object store, behind one interface."""

import importlib
import os
import stat
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from io import BufferedReader, RawIOBase
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from elbowroom.errors import InputError
from elbowroom.spark.eventlog.access import LogLocation, is_plain_segment, require_allowed, resolve_allowed
from elbowroom.spark.eventlog.errors import errors_at

MAX_DEPTH = 8  # Directories are followed no deeper than this.
STANDARD_INPUT = "-"

_SEARCH_ONLY = getattr(os, "O_PATH", os.O_RDONLY)

_BLOCK_BYTES = 8 * 2**20
_TIMEOUT_SECONDS = 60
# A client is built by class and given bare keys. fsspec's URL functions would follow "::" chains and expand globs.
_CLIENTS = {
    "s3": ("s3", "s3fs", "S3FileSystem"),
    "gs": ("gcs", "gcsfs.core", "GCSFileSystem"),  # The top-level class also needs to read the bucket's type.
    "abfs": ("azure", "adlfs", "AzureBlobFileSystem"),
}
# The account's domain decides who is sent our credentials.
_AZURE_DOMAINS = ("core.windows.net", "core.usgovcloudapi.net", "core.chinacloudapi.cn")


class EventLogInfo(NamedTuple):
    """A log that was found, as far as its directory listing describes it."""

    location: str  # What `read_run` takes.
    modified: float  # Seconds since the epoch.
    in_progress: bool = False


class StorePath(Hashable, Protocol):
    """A file or a directory."""

    @property
    def location(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def is_directory(self) -> bool: ...

    @property
    def size(self) -> int:
        """The stored size in bytes, or 0 if it is not known."""

    @property
    def modified(self) -> float:
        """The modification time in seconds since the epoch, or 0 if it is not known."""

    def children(self, prefix: str = "") -> Sequence["StorePath"]:
        """The directory's entries whose names start with `prefix`."""

    def open(self) -> BufferedReader: ...


def store_path(location: LogLocation, allowed: Sequence[str] | None) -> StorePath:
    if location.path == STANDARD_INPUT and location.scheme == "file":
        return _StandardInput()
    with errors_at(str(location)):
        return LocalPath.at(location.path, allowed) if location.scheme == "file" else BucketPath.at(location)


def list_directory(directory: StorePath, prefix: str = "") -> Sequence[StorePath]:
    with errors_at(directory.location):
        return directory.children(prefix)


@dataclass(frozen=True)
class _StandardInput:
    location: str = STANDARD_INPUT
    name: str = ""
    is_directory: bool = False
    size: int = 0
    modified: float = 0

    def children(self, prefix: str = "") -> list[StorePath]:
        return []

    def open(self) -> BufferedReader:
        if os.isatty(0):
            raise InputError("standard input is a terminal; pipe a log into the command")
        return os.fdopen(0, "rb", closefd=False)


@dataclass(frozen=True)
class LocalPath:
    """A path on a local disk or a mounted volume. Links may lead anywhere, so each use checks `allowed` again."""

    location: str
    is_directory: bool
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
            raise InputError("the path is not a regular file")
        return os.fdopen(descriptor, "rb")

    def _child(self, path: str) -> "LocalPath":
        try:
            return self.at(path, self.allowed)
        except OSError:  # It was just renamed, or is a dangling link. That is an error only if it is opened.
            return LocalPath(path, is_directory=False, size=0, modified=0.0, allowed=self.allowed)


def _open_without_links(path: str) -> int:
    """Opens a file. It fails if a link was swapped in after the check, and does not block on a named pipe."""
    *directories, name = Path(path).parts
    parent = os.open(directories[0], _SEARCH_ONLY)
    try:
        for directory in directories[1:]:
            child = os.open(directory, _SEARCH_ONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            os.close(parent)
            parent = child
        return os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    finally:
        os.close(parent)


@dataclass(frozen=True)
class BucketPath:
    """A key in S3, Google Cloud Storage or Azure. Credentials and endpoints come from the environment."""

    client: Any
    url: LogLocation
    is_directory: bool
    size: int = 0
    modified: float = 0.0

    @classmethod
    def at(cls, url: LogLocation) -> "BucketPath":
        client = _client(url)
        if not url.path:  # Getting a bucket needs more permissions than listing it.
            return cls(client, url, is_directory=True)
        with _as_os_errors():
            return _bucket_path(client, url, client.info(_key(url)))

    @property
    def location(self) -> str:
        return str(self.url)

    @property
    def name(self) -> str:
        return self.url.path.rpartition("/")[2]

    def children(self, prefix: str = "") -> list["BucketPath"]:
        key = _key(self.url)
        with _as_os_errors():
            if prefix:  # The store does the filtering, because one directory often holds years of logs.
                listed = list(self.client.find(key, prefix=prefix, detail=True).values())
            else:
                listed = self.client.ls(key, detail=True)
        found = {}
        for info in listed:
            name, deeper, _ = info["name"].removeprefix(f"{key}/").partition("/")
            if info["name"].startswith(f"{key}/{prefix}") and name and is_plain_segment(name):
                found[name] = _bucket_path(self.client, self.url.child(name), {"type": "directory"} if deeper else info)
        return list(found.values())

    def open(self) -> BufferedReader:
        with _as_os_errors():
            file = self.client.open(_key(self.url), "rb", block_size=_BLOCK_BYTES, cache_type="readahead")
        return BufferedReader(_Download(file))


class _Download(RawIOBase):
    """Wraps an fsspec file so that it raises only OSError."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _as_os_errors():
            return int(self._file.readinto(buffer))

    def seek(self, offset: int, whence: int = 0) -> int:
        with _as_os_errors():
            return int(self._file.seek(offset, whence))

    def close(self) -> None:
        self._file.close()
        super().close()


def _client(url: LogLocation) -> Any:
    extra, module, name = _CLIENTS[url.scheme]
    options = _client_options(url)
    try:
        client_class = getattr(importlib.import_module(module), name)
    except ImportError:
        raise InputError(f"this object store needs an optional dependency: pip install 'elbowroom[{extra}]'") from None
    with _as_os_errors():
        return client_class(use_listings_cache=False, **options)  # A cached listing would hide new logs.


def _client_options(url: LogLocation) -> dict[str, object]:
    if url.scheme == "gs":
        return {"requests_timeout": _TIMEOUT_SECONDS}
    if url.scheme == "s3":
        return {}  # s3fs has timeouts of its own.
    host = url.authority.partition("@")[2]
    account, _, domain = host.partition(".blob.")
    if domain not in _AZURE_DOMAINS:
        raise InputError(f"{domain} is not an Azure Storage domain")
    timeouts = {"connection_timeout": _TIMEOUT_SECONDS, "read_timeout": _TIMEOUT_SECONDS}
    return {"account_name": account, "account_host": host, **timeouts}


def _key(url: LogLocation) -> str:
    return "/".join([url.authority.partition("@")[0], *url.segments])


def _bucket_path(client: Any, url: LogLocation, info: dict[str, Any]) -> BucketPath:
    time = info.get("LastModified") or info.get("mtime") or info.get("last_modified")
    modified = time.timestamp() if isinstance(time, datetime) else 0.0
    return BucketPath(client, url, info["type"] == "directory", int(info.get("size") or 0), modified)


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError:
        raise
    except Exception as error:  # The three clients' errors share no base class.
        raise OSError(str(error).strip().partition("\n")[0] or type(error).__name__) from error
