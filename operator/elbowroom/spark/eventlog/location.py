"""One meaning for each spelling of a location. What is checked and what is opened both come from here."""

import re
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

from elbowroom.spark.eventlog.failures import LogError

_SCHEMES = {
    spelling: scheme
    for scheme, spellings in {
        "file": "file",
        "s3": "s3 s3a s3n",
        "gs": "gs gcs",
        "abfs": "abfs abfss wasb wasbs",
        "http": "http",
        "https": "https",
    }.items()
    for spelling in spellings.split()
}
_SERVER_SCHEMES = ("http", "https")
_URL = re.compile(r"(?P<scheme>[a-z][a-z0-9+.:-]*?)://(?P<authority>[^/]*)(?P<path>.*)", re.IGNORECASE | re.DOTALL)
_BUCKET = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)
_CONTAINER = re.compile(r"([a-z0-9$][a-z0-9-]*@[a-z0-9]+)\.(?:dfs|blob)\.([a-z0-9.-]+)")
_SERVER = re.compile(r"(?:[a-z0-9_][a-z0-9_.-]*|\[[0-9a-f:.]+\])(?::\d{1,5})?", re.ASCII)
# Cloud clients read "?" and "#" as the start of a version, and some servers read "\" as "/" or drop a ";" and the rest.
_AMBIGUOUS = re.compile(r"[?#\\]|^\.\.?(?:;|$)")


@dataclass(frozen=True)
class Location:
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

    def child(self, name: str) -> "Location":
        return replace(self, path=f"{self.path.rstrip('/')}/{name}" if self.path else name)


def is_plain_segment(name: str) -> bool:
    """Whether every client and server takes this for just a name."""
    return name.isprintable() and not _AMBIGUOUS.search(name)


def parse_location(text: str) -> Location:
    """As in Spark, a URL is percent-decoded once and a bare path is taken as it is."""
    url = _URL.fullmatch(re.sub(r"(?i)^file:/(?!/)", "file:///", text))
    if not url:
        return _file(text, text)
    scheme, authority = _SCHEMES.get(url["scheme"].lower()), url["authority"]
    if scheme != "abfs" and "@" in url["authority"] + (url["path"] if ":" in authority else ""):
        raise LogError(f"{url['scheme']}://...", "credentials do not belong in a location; set them in the environment")
    shown = re.sub(r"(?s)\?.+", "?...", text)  # A query may be a signature.
    if scheme is None:
        raise LogError(
            shown, "this kind of location is not supported; use a path, s3a://, gs://, abfss:// or http(s)://"
        )
    if scheme == "file":
        if authority.lower() not in ("", "localhost"):
            raise LogError(shown, "names another host; a local file is spelled file:///path")
        return _file(shown, unquote(url["path"]))
    path = re.split("[?#]", url["path"])[0] if scheme in _SERVER_SCHEMES else url["path"]  # A page's own parameters.
    segments = [segment for segment in unquote(path).split("/") if segment]
    if not all(map(is_plain_segment, segments)):
        raise LogError(shown, 'a URL may not hold "..", "?", "#", "\\" or control characters')
    return Location(scheme, _authority(shown, scheme, authority), "/".join(segments), f"{url['scheme']}://{authority}")


def _file(shown: str, path: str) -> Location:
    if not path or "\0" in path or re.search("[\ud800-\udc7f\udd00-\udfff]", path):
        raise LogError(shown or '""', "is not a path")
    return Location("file", "", path)


def _authority(shown: str, scheme: str, authority: str) -> str:
    if scheme == "abfs":
        if container := _CONTAINER.fullmatch(authority.lower()):
            return ".blob.".join(container.groups())
        raise LogError(shown, "an Azure location is spelled abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/path")
    if scheme in ("s3", "gs"):
        if _BUCKET.fullmatch(authority):
            return authority
        raise LogError(shown, "does not name a bucket")
    if _SERVER.fullmatch(authority.lower()):
        return authority.lower().removesuffix(":80" if scheme == "http" else ":443")
    raise LogError(shown, "does not name a server")
