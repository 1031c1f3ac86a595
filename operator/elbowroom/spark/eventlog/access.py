"""The rules for what may be read: how a location is parsed, which prefixes are allowed, and how large a log may be.

A tenant chooses the location and writes the log, so both are untrusted. What is checked and what is opened both come
from `parse_location`, so that no spelling can mean one thing to the check and another to the store.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

from elbowroom.spark.eventlog.errors import LimitError, LogError
from elbowroom.units import format_size

_SCHEMES = {
    "file": "file",
    **dict.fromkeys(("s3", "s3a", "s3n"), "s3"),
    **dict.fromkeys(("gs", "gcs"), "gs"),
    **dict.fromkeys(("abfs", "abfss", "wasb", "wasbs"), "abfs"),
    "http": "http",
    "https": "https",
}
_SERVER_SCHEMES = ("http", "https")
_URL = re.compile(r"(?P<scheme>[a-z][a-z0-9+.:-]*?)://(?P<authority>[^/]*)(?P<path>.*)", re.IGNORECASE | re.DOTALL)
_BUCKET = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)
_CONTAINER = re.compile(r"([a-z0-9$][a-z0-9-]*@[a-z0-9]+)\.(?:dfs|blob)\.([a-z0-9.-]+)")
_SERVER = re.compile(r"(?:[a-z0-9_][a-z0-9_.-]*|\[[0-9a-f:.]+\])(?::\d{1,5})?", re.ASCII)
# Cloud clients read "?" and "#" as the start of a version, and some servers read "\" as "/" or drop a ";" and the rest.
_AMBIGUOUS_SEGMENT = re.compile(r"[?#\\]|^\.\.?(?:;|$)")
# Elbowroom takes globs and "::" chains literally, but Hadoop and fsspec do not, so a path with either is refused.
_AMBIGUOUS_PATH = re.compile(r"[*?\[\]{}\\]|::|(?:^|/)\.\.(?:/|$)")
_NOT_ALLOWED = "the location is outside the policy's eventLogs.allowedLocations"

# The limits on ratios apply only to a log that is larger than this.
_EXEMPT_BYTES = 128 * 2**20
_EXEMPT_LINES = 500_000
_MIN_MEAN_LINE_BYTES = 100  # A task's start, the shortest common event, takes 250 bytes.


@dataclass(frozen=True)
class LogLocation:
    scheme: str  # "file", "s3", "gs", "abfs", "http" or "https"
    authority: str  # A bucket, "container@account.blob.domain" or "host:port". Empty for a file.
    path: str  # Decoded. For a file, as the operating system takes it; otherwise with no slash at either end.
    origin: str = ""  # Scheme and authority as they were spelled.

    def __str__(self) -> str:
        return self.path if self.scheme == "file" else f"{self.origin}/{quote(self.path, safe='/=@+,:')}".rstrip("/")

    @property
    def is_server(self) -> bool:
        return self.scheme in _SERVER_SCHEMES

    @property
    def segments(self) -> list[str]:
        return [segment for segment in self.path.split("/") if segment]

    def child(self, name: str) -> "LogLocation":
        return replace(self, path=f"{self.path.rstrip('/')}/{name}" if self.path else name)


@dataclass(frozen=True, kw_only=True)
class ReadLimits:
    """How large one log may be. A few kilobytes can decompress to many gigabytes."""

    line_bytes: int = 64 * 2**20
    total_bytes: int = 16 * 2**30
    expansion: int = 2000
    lines: int = 20_000_000
    records: int = 3_000_000  # Tasks, stages and executors, which stay in memory.

    def check_size(self, decompressed: int, stored: int) -> None:
        """Raises LimitError. `stored` is the number of compressed bytes read so far, or 0 if that is not known."""
        if decompressed > self.total_bytes:
            raise LimitError(f"the log exceeds the limit of {format_size(self.total_bytes)}B of events")
        if stored and decompressed > max(_EXEMPT_BYTES, stored * self.expansion):
            raise LimitError(f"the log exceeds the limit of decompressing to {self.expansion} times its size")

    def check_counts(self, decompressed: int, lines: int, records: int) -> None:
        if lines > max(_EXEMPT_LINES, decompressed // _MIN_MEAN_LINE_BYTES):
            raise LimitError(f"the log has over {_EXEMPT_LINES:,} lines that are too short to be Spark's events")
        if lines > self.lines:
            raise LimitError(f"the log exceeds the limit of {self.lines:,} lines")
        if records > self.records:
            raise LimitError(f"the log exceeds the limit of {self.records:,} tasks, stages and executors")


DEFAULT_LIMITS = ReadLimits()


def parse_location(text: str) -> LogLocation:
    """Parses a path or a URL. As in Spark, a URL is percent-decoded once and a bare path is taken literally."""
    url = _URL.fullmatch(re.sub(r"(?i)^file:/(?!/)", "file:///", text))
    if not url:
        return _file_location(text, text)
    scheme, authority = _SCHEMES.get(url["scheme"].lower()), url["authority"]
    if scheme != "abfs" and "@" in url["authority"] + (url["path"] if ":" in authority else ""):
        raise LogError(f"{url['scheme']}://...", "a location may not contain credentials; set them in the environment")
    shown = re.sub(r"(?s)\?.+", "?...", text)  # A query may be a signature.
    if scheme is None:
        raise LogError(
            shown, "this kind of location is not supported; use a path, s3a://, gs://, abfss:// or http(s)://"
        )
    if scheme == "file":
        if authority.lower() not in ("", "localhost"):
            raise LogError(shown, "the URL names another host; write a local file as file:///path")
        return _file_location(shown, unquote(url["path"]))
    path = re.split("[?#]", url["path"])[0] if scheme in _SERVER_SCHEMES else url["path"]  # A page's own parameters.
    segments = [segment for segment in unquote(path).split("/") if segment]
    if not all(map(is_plain_segment, segments)):
        raise LogError(shown, 'a URL may not contain "..", "?", "#", "\\" or control characters')
    return LogLocation(
        scheme, _authority(shown, scheme, authority), "/".join(segments), f"{url['scheme']}://{authority}"
    )


def is_plain_segment(name: str) -> bool:
    """Whether every client and server treats this path segment as a literal name."""
    return name.isprintable() and not _AMBIGUOUS_SEGMENT.search(name)


def is_allowed(location: str, allowed: Sequence[str]) -> bool:
    """Whether the location is at or under one of the prefixes. A symbolic link counts as its target."""
    try:
        parsed = parse_location(location)
    except LogError:
        return False
    if not parsed.path.isprintable() or _AMBIGUOUS_PATH.search(unquote(parsed.path)):
        return False
    return _has_prefix(_components(parsed), allowed)


def require_allowed(location: str, allowed: Sequence[str] | None) -> None:
    """Raises LogError unless the location is allowed. None allows everything, and an empty list nothing."""
    if allowed is not None and not is_allowed(location, allowed):
        raise LogError(location, _NOT_ALLOWED)


def resolve_allowed(path: str, allowed: Sequence[str]) -> str:
    """Resolves a local path's links and checks the result. The caller must open it without following links."""
    require_allowed(path, allowed)
    resolved = os.path.realpath(path)
    if not _has_prefix(_file_components(resolved), allowed):
        raise LogError(path, _NOT_ALLOWED)
    return resolved


def _has_prefix(components: list[str], allowed: Sequence[str]) -> bool:
    for text in [allowed] if isinstance(allowed, str) else allowed:  # Iterating a string would allow "/".
        try:
            prefix = _components(parse_location(text))
        except LogError:
            continue  # A mistyped prefix allows nothing, and does not affect the others.
        if prefix and components[: len(prefix)] == prefix:
            return True
    return False


def _components(location: LogLocation) -> list[str]:
    """The scheme, authority and path segments. Empty for a relative path, which only the driver could resolve."""
    if location.scheme != "file":
        return [location.scheme, location.authority, *location.segments]
    return _file_components(os.path.realpath(location.path)) if location.path.startswith("/") else []


def _file_components(real_path: str) -> list[str]:
    return ["file", "", *filter(None, real_path.split("/"))]


def _file_location(shown: str, path: str) -> LogLocation:
    if not path or "\0" in path or re.search("[\ud800-\udc7f\udd00-\udfff]", path):
        raise LogError(shown or '""', "the path is not valid")
    return LogLocation("file", "", path)


def _authority(shown: str, scheme: str, authority: str) -> str:
    if scheme == "abfs":
        if container := _CONTAINER.fullmatch(authority.lower()):
            return ".blob.".join(container.groups())
        raise LogError(shown, "write an Azure location as abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/path")
    if scheme in ("s3", "gs"):
        if _BUCKET.fullmatch(authority):
            return authority
        raise LogError(shown, "the URL has no valid bucket name")
    if _SERVER.fullmatch(authority.lower()):
        return authority.lower().removesuffix(":80" if scheme == "http" else ":443")
    raise LogError(shown, "the URL has no valid host name")
