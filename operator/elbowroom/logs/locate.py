"""Finds logs without reading them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from elbowroom.logs.allowed import require_allowed
from elbowroom.logs.failures import LogError, MissingError
from elbowroom.logs.location import is_plain_segment, parse_location
from elbowroom.logs.names import IN_PROGRESS, ROLLED_PREFIX, attempt_and_progress, file_stem, is_hidden, is_part
from elbowroom.logs.node import Node
from elbowroom.logs.sources import children_of, node_at

_MOST_LEVELS = 8  # Also ends a loop of symbolic links.
_LONGEST_ID = 200


class LogEntry(NamedTuple):
    location: str  # For `read_run`.
    modified: float  # Seconds since the epoch.
    in_progress: bool = False


def find_log(directory: str, application_id: str, allowed: Sequence[str] | None = None) -> str | None:
    """The log of the application's last attempt under a `spark.eventLog.dir`, finished if there is such a one."""
    place = parse_location(directory)
    require_allowed(directory, allowed)
    stem = file_stem(application_id)
    if not 0 < len(stem) <= _LONGEST_ID or not is_plain_segment(stem):
        return None
    try:
        folder = node_at(place, allowed)
        nodes = {node.name: node for prefix in (stem, ROLLED_PREFIX + stem) for node in children_of(folder, prefix)}
    except MissingError:
        return None
    ranked = []
    for name, node in nodes.items():
        if match := attempt_and_progress(name, stem):
            attempt, in_progress = match
            if node.is_folder:
                in_progress = _rolled_entry(node, children_of(node)).in_progress
            # The exact name wins: "etl_2" may be the second attempt of "etl", or another application.
            ranked.append((attempt is None, attempt or 0, not in_progress, node.modified, node.location))
    return max(ranked)[-1] if ranked else None


def list_logs(location: str) -> Iterator[LogEntry]:
    """Each attempt's log at or under the location, in name order. Any visible file is taken for a log."""
    yield from _walk(node_at(parse_location(location), None), level=0)


def _walk(node: Node, level: int) -> Iterator[LogEntry]:
    if not node.is_folder:
        yield LogEntry(node.location, node.modified, node.name.endswith(IN_PROGRESS))
        return
    try:
        inside = sorted((child for child in children_of(node) if not is_hidden(child.name)), key=lambda one: one.name)
    except LogError:
        if level == 0:
            raise
        yield LogEntry(node.location, node.modified)  # Reading it says what is wrong, and the walk goes on.
        return
    if node.name.startswith(ROLLED_PREFIX) or any(is_part(child.name) and not child.is_folder for child in inside):
        yield _rolled_entry(node, inside)
    elif level < _MOST_LEVELS:
        for child in inside:
            yield from _walk(child, level + 1)


def _rolled_entry(folder: Node, inside: Sequence[Node]) -> LogEntry:
    in_progress = any(child.name.startswith("appstatus_") and child.name.endswith(IN_PROGRESS) for child in inside)
    return LogEntry(folder.location, max((child.modified for child in inside), default=folder.modified), in_progress)
