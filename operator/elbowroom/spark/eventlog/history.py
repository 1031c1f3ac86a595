"""A Spark History Server. We take the log from its download route, which is whole and costs it no replay."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from http.client import HTTPException, HTTPResponse
from typing import IO, Any
from urllib.error import HTTPError, URLError
from urllib.request import HTTPRedirectHandler, build_opener

import msgspec

from elbowroom.errors import InputError
from elbowroom.spark.eventlog.allowed import require_allowed
from elbowroom.spark.eventlog.archive import ZIP_MAGIC
from elbowroom.spark.eventlog.failures import LogNotFoundError, errors_at
from elbowroom.spark.eventlog.limits import ReadLimits
from elbowroom.spark.eventlog.location import Location, is_plain_segment
from elbowroom.spark.eventlog.node import EventLogInfo

_API = ["api", "v1", "applications"]
_TIMEOUT_SECONDS = 60
_LONGEST_LISTING = 256 * 2**20
_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Route:
    server: Location  # With the base path of a proxy, if there is one.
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
    attempts: list[_Attempt]  # The last comes first.


def route_of(place: Location) -> Route:
    """From the server's address, a route of its REST API, or the page of an application as a browser shows it."""
    segments = place.segments
    for marker in (_API, ["history"]):
        for start in reversed(range(len(segments))):
            rest = segments[start + len(marker) :]
            # A bare "/history" is a base path: the server has no such page.
            if segments[start : start + len(marker)] == marker and (rest or marker is _API):
                attempt = rest[1] if len(rest) > 1 and rest[1].isdecimal() else None
                return Route(replace(place, path="/".join(segments[:start])), rest[0] if rest else None, attempt)
    return Route(place)


def list_attempts(route: Route, allowed: Sequence[str] | None = None) -> list[EventLogInfo]:
    url = replace(route, attempt=None).url()
    with errors_at(url), _get(url, allowed) as reply:
        body = reply.read(_LONGEST_LISTING)
        try:
            if route.application:
                applications = [msgspec.json.decode(body, type=_Application)]
            else:
                applications = msgspec.json.decode(body, type=list[_Application])
        except (ValueError, RecursionError):
            raise InputError("does not answer like a Spark History Server") from None
    return [
        EventLogInfo(
            Route(route.server, one.id, each.attempt_id).url(), each.last_updated_epoch / 1e3, not each.completed
        )
        for one in applications
        for each in one.attempts
        if route.attempt in (None, each.attempt_id) and _is_name(one.id) and _is_name(each.attempt_id or "1")
    ]


def find_last_attempt(place: Location, application_id: str, allowed: Sequence[str] | None) -> str | None:
    if not _is_name(application_id):
        return None
    try:
        attempts = list_attempts(Route(route_of(place).server, application_id), allowed)
    except LogNotFoundError:
        return None
    return attempts[0].location if attempts else None


@contextmanager
def download(place: Location, allowed: Sequence[str] | None, limits: ReadLimits) -> Iterator[IO[bytes]]:
    """The zip archive, in a temporary file because its index comes last."""
    route = route_of(place)
    if route.application is None:
        raise InputError("names no application; on a History Server, that is /history/APPLICATION-ID")
    with tempfile.TemporaryFile() as file:
        with _get(route.url("logs"), allowed) as reply:
            while chunk := reply.read(_CHUNK_BYTES):
                if file.tell() == 0 and not chunk.startswith(ZIP_MAGIC):
                    raise InputError("does not answer like a Spark History Server")
                limits.check_size(file.tell() + len(chunk), 0)
                file.write(chunk)
        yield file


def _is_name(text: str) -> bool:
    return bool(text) and "/" not in text and is_plain_segment(text)


class _NoRedirects(HTTPRedirectHandler):
    """A redirect could lead anywhere, and usually leads to a login page."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


@contextmanager
def _get(url: str, allowed: Sequence[str] | None) -> Iterator[HTTPResponse]:
    require_allowed(url, allowed)
    try:
        with build_opener(_NoRedirects).open(url, timeout=_TIMEOUT_SECONDS) as reply:
            yield reply
    except HTTPError as error:
        error.close()
        if error.code == 404:
            raise LogNotFoundError(url, "the server does not know it (404)") from None
        hint = "; redirects are not followed" if 300 <= error.code < 400 else ""
        raise OSError(f"the server answered {error.code} {error.reason}{hint}") from None
    except URLError as error:
        raise OSError(getattr(error.reason, "strerror", None) or str(error.reason)) from None
    except (HTTPException, UnicodeError) as error:
        raise OSError(f"the exchange broke off ({type(error).__name__})") from None
