"""Finds logs without reading them."""

import os
from collections.abc import Iterator, Sequence

from elbowroom.spark.eventlog import history
from elbowroom.spark.eventlog.allowed import require_allowed
from elbowroom.spark.eventlog.disk import LocalPath
from elbowroom.spark.eventlog.failures import LogError, LogNotFoundError
from elbowroom.spark.eventlog.location import is_plain_segment, parse_location
from elbowroom.spark.eventlog.names import IN_PROGRESS, ROLLED_PREFIX, attempt_in_name, file_stem, is_hidden, is_one_log
from elbowroom.spark.eventlog.node import EventLogInfo, StorePath
from elbowroom.spark.eventlog.sources import children_of, node_at

__all__ = ["EventLogInfo", "find_log", "list_logs"]

_MOST_LEVELS = 8
_LONGEST_ID = 200


def find_log(directory: str, application_id: str, allowed: Sequence[str] | None = None) -> str | None:
    """The log of the application's last attempt under a `spark.eventLog.dir`, finished if there is such a one."""
    place = parse_location(directory)
    require_allowed(directory, allowed)
    stem = file_stem(application_id)
    if not 0 < len(stem) <= _LONGEST_ID or not is_plain_segment(stem):
        return None
    if place.is_server:
        return history.find_last_attempt(place, application_id, allowed)
    try:
        folder = node_at(place, allowed)
        return _best([*children_of(folder, stem), *children_of(folder, ROLLED_PREFIX + stem)], stem)
    except LogNotFoundError:
        return None


def list_logs(location: str) -> Iterator[EventLogInfo]:
    """Each attempt's log at or under the location. Nothing is opened, so any visible file is taken for a log."""
    place = parse_location(location)
    if place.is_server:
        yield from history.list_attempts(history.route_of(place))
    else:
        yield from _walk(node_at(place, None), level=0, visited=set())


def _best(candidates: Sequence[StorePath], stem: str) -> str | None:
    ranked = []
    for node in candidates:
        if (attempt := attempt_in_name(node.name, stem)) is not None:
            entry = _rolled_entry(node, children_of(node)) if node.is_folder else _file_entry(node)
            # The exact name wins: "etl_2" may be the second attempt of "etl", or another application.
            ranked.append((attempt == 0, attempt, not entry.in_progress, entry.modified, entry.location))
    return max(ranked)[-1] if ranked else None


def _walk(node: StorePath, level: int, visited: set[str]) -> Iterator[EventLogInfo]:
    if isinstance(node, LocalPath):  # Links can form loops, and show one log under two names.
        if (real := os.path.realpath(node.location)) in visited:
            return
        visited.add(real)
    if not node.is_folder:
        yield _file_entry(node)
        return
    try:
        inside = sorted((child for child in children_of(node) if not is_hidden(child.name)), key=lambda one: one.name)
    except LogError:
        if level == 0:
            raise
        yield EventLogInfo(node.location, node.modified)  # Reading it says what is wrong, and the walk goes on.
        return
    if is_one_log(node.name, [child.name + "/" * child.is_folder for child in inside]):
        yield _rolled_entry(node, inside)
    elif level < _MOST_LEVELS:
        for child in inside:
            yield from _walk(child, level + 1, visited)


def _file_entry(file: StorePath) -> EventLogInfo:
    return EventLogInfo(file.location, file.modified, file.name.endswith(IN_PROGRESS))


def _rolled_entry(folder: StorePath, inside: Sequence[StorePath]) -> EventLogInfo:
    in_progress = any(child.name.startswith("appstatus_") and child.name.endswith(IN_PROGRESS) for child in inside)
    return EventLogInfo(
        folder.location, max((child.modified for child in inside), default=folder.modified), in_progress
    )
