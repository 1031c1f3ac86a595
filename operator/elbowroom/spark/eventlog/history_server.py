"""A client of the Spark History Server. It uses the download route, which gives the whole log without a replay."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO, Any

import msgspec

from elbowroom.errors import InputError
from elbowroom.spark.eventlog.access import LogLocation, ReadLimits, is_plain_segment, require_allowed
from elbowroom.spark.eventlog.archives import ZIP_MAGIC
from elbowroom.spark.eventlog.errors import LogNotFoundError, errors_at
from elbowroom.spark.eventlog.stores import EventLogInfo

_API = ["api", "v1", "applications"]
_TIMEOUT_SECONDS = 60
_MAX_LISTING_BYTES = 256 * 2**20
_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class HistoryServerRoute:
    server: LogLocation  # With the base path of a proxy, if there is one.
    application: str | None = None
    attempt: str | None = None

    def url(self, *more: str) -> str:
        segments = [*self.server.segments, *_API, self.application, self.attempt, *more]
        return str(replace(self.server, path="/".join(filter(None, segments))))


class _Attempt(msgspec.Struct, rename="camel"):
    attempt_id: str | None = None
    last_updated_epoch: int = 0
    completed: bool = True


class _Application(msgspec.Struct):
    id: str
    attempts: list[_Attempt]  # The latest comes first.


def route_of(location: LogLocation) -> HistoryServerRoute:
    """Parses the server's address, a route of its REST API, or the URL of an application's page."""
    segments = location.segments
    for marker in (_API, ["history"]):
        for start in reversed(range(len(segments))):
            rest = segments[start + len(marker) :]
            # A bare "/history" is a base path: the server has no such page.
            if segments[start : start + len(marker)] == marker and (rest or marker is _API):
                attempt = rest[1] if len(rest) > 1 and rest[1].isdecimal() else None
                return HistoryServerRoute(
                    replace(location, path="/".join(segments[:start])), rest[0] if rest else None, attempt
                )
    return HistoryServerRoute(location)


def list_attempts(route: HistoryServerRoute, allowed: Sequence[str] | None = None) -> list[EventLogInfo]:
    url = replace(route, attempt=None).url()
    with errors_at(url), _get(url, allowed) as reply:
        body = reply.read(_MAX_LISTING_BYTES)
        try:
            if route.application:
                applications = [msgspec.json.decode(body, type=_Application)]
            else:
                applications = msgspec.json.decode(body, type=list[_Application])
        except (ValueError, RecursionError):
            raise InputError("the reply is not from a Spark History Server") from None
    return [
        EventLogInfo(
            HistoryServerRoute(route.server, application.id, attempt.attempt_id).url(),
            attempt.last_updated_epoch / 1e3,
            not attempt.completed,
        )
        for application in applications
        for attempt in application.attempts
        if route.attempt in (None, attempt.attempt_id)
        and _is_name(application.id)
        and _is_name(attempt.attempt_id or "1")
    ]


def find_last_attempt(location: LogLocation, application_id: str, allowed: Sequence[str] | None) -> str | None:
    if not _is_name(application_id):
        return None
    try:
        attempts = list_attempts(HistoryServerRoute(route_of(location).server, application_id), allowed)
    except LogNotFoundError:
        return None
    return attempts[0].location if attempts else None


@contextmanager
def download(location: LogLocation, allowed: Sequence[str] | None, limits: ReadLimits) -> Iterator[IO[bytes]]:
    """Downloads an application's logs as a zip archive. It goes to a temporary file, because its index comes last."""
    route = route_of(location)
    if route.application is None:
        raise InputError("the URL names no application; add /history/APPLICATION-ID")
    with tempfile.TemporaryFile() as file:
        with _get(route.url("logs"), allowed) as reply:
            while chunk := reply.read(_CHUNK_BYTES):
                if file.tell() == 0 and not chunk.startswith(ZIP_MAGIC):
                    raise InputError("the reply is not from a Spark History Server")
                limits.check_size(file.tell() + len(chunk), 0)
                file.write(chunk)
        yield file


def _is_name(text: str) -> bool:
    return bool(text) and "/" not in text and is_plain_segment(text)


@contextmanager
def _get(url: str, allowed: Sequence[str] | None) -> Iterator[IO[bytes]]:
    # HTTP and TLS are slow to import, and most commands read local files.
    from http.client import HTTPException
    from urllib.error import HTTPError, URLError
    from urllib.request import HTTPRedirectHandler, build_opener

    class NoRedirects(HTTPRedirectHandler):
        """A redirect could lead outside the allowed locations, and usually leads to a login page."""

        def redirect_request(self, *_: Any, **__: Any) -> None:
            return None

    require_allowed(url, allowed)
    try:
        with build_opener(NoRedirects).open(url, timeout=_TIMEOUT_SECONDS) as reply:
            yield reply
    except HTTPError as error:
        error.close()
        if error.code == 404:
            raise LogNotFoundError(url, "the server answered 404 Not Found") from None
        hint = "; redirects are not followed" if 300 <= error.code < 400 else ""
        raise OSError(f"the server answered {error.code} {error.reason}{hint}") from None
    except URLError as error:
        raise OSError(getattr(error.reason, "strerror", None) or str(error.reason)) from None
    except (HTTPException, UnicodeError) as error:
        raise OSError(f"the HTTP request failed ({type(error).__name__})") from None
