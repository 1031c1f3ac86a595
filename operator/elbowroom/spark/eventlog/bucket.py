"""S3, Google Cloud Storage and Azure, through fsspec. Credentials and endpoints come from the environment."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from io import BufferedReader, RawIOBase
from typing import Any

from elbowroom.errors import InputError
from elbowroom.spark.eventlog.location import Location, is_plain_segment

_BLOCK_BYTES = 8 * 2**20
_TIMEOUT_SECONDS = 60
# A client is built by class and given bare keys. fsspec's URL functions would follow "::" chains and expand globs.
_CLIENTS = {
    "s3": ("s3", "s3fs", "S3FileSystem"),
    "gs": ("gcs", "gcsfs.core", "GCSFileSystem"),  # The top-level class needs more rights, to ask for a bucket's type.
    "abfs": ("azure", "adlfs", "AzureBlobFileSystem"),
}
# The account's domain decides who is sent our credentials.
_AZURE_DOMAINS = ("core.windows.net", "core.usgovcloudapi.net", "core.chinacloudapi.cn")


@dataclass(frozen=True)
class BucketNode:
    client: Any
    place: Location
    is_folder: bool
    size: int = 0
    modified: float = 0.0

    @classmethod
    def at(cls, place: Location) -> "BucketNode":
        client = _client(place)
        if not place.path:  # Asking about a bucket itself takes more rights than listing it.
            return cls(client, place, is_folder=True)
        with _as_os_errors():
            return _described(client, place, client.info(_key(place)))

    @property
    def location(self) -> str:
        return str(self.place)

    @property
    def name(self) -> str:
        return self.place.path.rpartition("/")[2]

    def children(self, prefix: str = "") -> list["BucketNode"]:
        key = _key(self.place)
        with _as_os_errors():
            if prefix:  # Filtered by the store, since one folder often holds years of logs.
                listed = list(self.client.find(key, prefix=prefix, detail=True).values())
            else:
                listed = self.client.ls(key, detail=True)
        found = {}
        for info in listed:
            name, deeper, _ = info["name"].removeprefix(f"{key}/").partition("/")
            if info["name"].startswith(f"{key}/{prefix}") and name and is_plain_segment(name):
                found[name] = _described(self.client, self.place.child(name), {"type": "directory"} if deeper else info)
        return list(found.values())

    def open(self) -> BufferedReader:
        with _as_os_errors():
            file = self.client.open(_key(self.place), "rb", block_size=_BLOCK_BYTES, cache_type="readahead")
        return BufferedReader(_Download(file))


class _Download(RawIOBase):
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


def _client(place: Location) -> Any:
    extra, module, name = _CLIENTS[place.scheme]
    options = _options(place)
    try:
        client_class = getattr(importlib.import_module(module), name)
    except ImportError:
        raise InputError(f"reading from here needs an extra: pip install 'elbowroom[{extra}]'") from None
    with _as_os_errors():
        return client_class(use_listings_cache=False, **options)  # Or a controller would never see a new log.


def _options(place: Location) -> dict[str, object]:
    if place.scheme == "gs":
        return {"requests_timeout": _TIMEOUT_SECONDS}
    if place.scheme == "s3":
        return {}  # s3fs has timeouts of its own.
    host = place.authority.partition("@")[2]
    account, _, domain = host.partition(".blob.")
    if domain not in _AZURE_DOMAINS:
        raise InputError(f"{domain} is not a domain of Azure Storage")
    timeouts = {"connection_timeout": _TIMEOUT_SECONDS, "read_timeout": _TIMEOUT_SECONDS}
    return {"account_name": account, "account_host": host, **timeouts}


def _key(place: Location) -> str:
    return "/".join([place.authority.partition("@")[0], *place.segments])


def _described(client: Any, place: Location, info: dict[str, Any]) -> BucketNode:
    moment = info.get("LastModified") or info.get("mtime") or info.get("last_modified")
    modified = moment.timestamp() if isinstance(moment, datetime) else 0.0
    return BucketNode(client, place, info["type"] == "directory", int(info.get("size") or 0), modified)


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError:
        raise
    except Exception as error:  # The three clients' errors share no base class.
        raise OSError(str(error).strip().partition("\n")[0] or type(error).__name__) from error
