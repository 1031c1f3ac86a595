"""Keeps a tenant's location within the prefixes that the administrator allows."""

import os
import re
from collections.abc import Sequence
from urllib.parse import unquote

from elbowroom.spark.eventlog.failures import LogError
from elbowroom.spark.eventlog.location import Location, parse_location

# We take globs and chains literally, but Hadoop and fsspec do not. Nothing that has two readings passes.
_TWO_READINGS = re.compile(r"[*?\[\]{}\\]|::|(?:^|/)\.\.(?:/|$)")


class NotAllowedError(LogError):
    pass


def is_allowed(location: str, allowed: Sequence[str]) -> bool:
    """Whether the location is at or under one of the prefixes. Symbolic links count as where they lead."""
    try:
        place = parse_location(location)
    except LogError:
        return False
    if not place.path.isprintable() or _TWO_READINGS.search(unquote(place.path)):
        return False
    address = _address(place)
    return address is not None and any(address[: len(prefix)] == prefix for prefix in _prefixes(allowed))


def require_allowed(location: str, allowed: Sequence[str] | None) -> None:
    """None allows everything, and an empty list nothing."""
    if allowed is not None and not is_allowed(location, allowed):
        raise NotAllowedError(location, "is outside the locations that the administrator allows")


def resolve_allowed(path: str, allowed: Sequence[str]) -> str:
    """The path with no link left in it. It is this very text that was checked, so open it without following links."""
    require_allowed(path, allowed)
    resolved = os.path.realpath(path)
    address = ["file", "", *filter(None, resolved.split("/"))]
    if not any(address[: len(prefix)] == prefix for prefix in _prefixes(allowed)):
        raise NotAllowedError(path, "is outside the locations that the administrator allows")
    return resolved


def _prefixes(allowed: Sequence[str]) -> list[list[str]]:
    addresses = []
    for prefix in [allowed] if isinstance(allowed, str) else allowed:  # Or its "/" would allow every file.
        try:
            addresses.append(_address(parse_location(prefix)))
        except LogError:
            continue  # A mistyped prefix allows nothing, and spoils no other.
    return [address for address in addresses if address]


def _address(place: Location) -> list[str] | None:
    if place.scheme != "file":
        return [place.scheme, place.authority, *place.segments]
    if not place.path.startswith("/"):
        return None  # Relative to the driver's directory, which is not ours.
    return ["file", "", *filter(None, os.path.realpath(place.path).split("/"))]
