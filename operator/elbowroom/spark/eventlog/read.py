"""From a location to the run that its log describes."""

from collections.abc import Sequence

from elbowroom.spark.eventlog.allowed import require_allowed
from elbowroom.spark.eventlog.archive import ZIP_MAGIC, ArchiveNode, open_archive
from elbowroom.spark.eventlog.failures import LogError, LogNotFoundError, NotALogError, errors_at
from elbowroom.spark.eventlog.limits import DEFAULT_LIMITS, ReadLimits
from elbowroom.spark.eventlog.location import parse_location
from elbowroom.spark.eventlog.names import IN_PROGRESS, is_hidden, is_part, order_parts
from elbowroom.spark.eventlog.node import StorePath
from elbowroom.spark.eventlog.scan import Scan
from elbowroom.spark.eventlog.sources import children_of, node_at
from elbowroom.spark.events import ApplicationStart
from elbowroom.spark.replay import RunBuilder
from elbowroom.spark.run import Run

_MOST_ATTEMPTS = 100
_MOST_LEVELS = 8


def read_run(location: str, allowed: Sequence[str] | None = None, *, limits: ReadLimits = DEFAULT_LIMITS) -> Run:
    """The run in a file, a rolled directory, a zip archive or a History Server; of several attempts, the last.

    With `allowed`, nothing outside those prefixes is opened. Raises InputError.
    """
    try:
        return _read_at(location, allowed, limits)
    except LogNotFoundError as missing:
        # Spark renames a log when it ends, and compaction deletes parts. Either can happen under our hands.
        try:
            return _read_at(location.removesuffix(IN_PROGRESS), allowed, limits)
        except LogNotFoundError:
            raise missing from None


def read_head(location: str) -> Run:
    """Only as far as the application's start, which gives its id, name and settings."""
    return _read_at(location, None, DEFAULT_LIMITS, head=True)


def _read_at(location: str, allowed: Sequence[str] | None, limits: ReadLimits, *, head: bool = False) -> Run:
    place = parse_location(location)
    require_allowed(location, allowed)
    if not place.is_server:
        return _read(node_at(place, allowed), limits, head)
    from elbowroom.spark.eventlog.history import download  # HTTP and TLS are slow to import.

    with errors_at(location), download(place, allowed, limits) as file:
        return _read(open_archive(file, location), limits, head)


def _read(node: StorePath, limits: ReadLimits, head: bool, level: int = 0) -> Run:
    scan, replay = Scan(limits), RunBuilder()
    if not node.is_folder:
        with errors_at(node.location), node.open() as file:
            if file.peek(4).startswith(ZIP_MAGIC) and not isinstance(node, ArchiveNode):
                return _read(open_archive(file, node.location), limits, head)
            scan.play(node, file, replay, until_start=head)
        return _finish(node, scan, replay, compacted=node.name.endswith(".compact"))
    inside = [child for child in children_of(node) if not is_hidden(child.name)]
    parts, compacted = _parts(node, inside)
    if not parts:
        return _read(_only_log(node, inside, limits, level), limits, head, level + 1)
    for part in parts[:1] if head else parts:
        with errors_at(part.location), part.open() as file:
            scan.play(part, file, replay, until_start=head)
    return _finish(node, scan, replay, compacted=compacted)


def _finish(log: StorePath, scan: Scan, replay: RunBuilder, *, compacted: bool) -> Run:
    if not scan.found_events:
        raise LogError(log.location, "holds no events: it is empty so far, or cut off within its first line")
    if replay.start is None and is_part(log.name) and not log.is_folder:
        raise LogError(log.location, "is a later part of a rolled log; give its folder instead")
    with errors_at(log.location):
        run = replay.build()
    run.compacted = compacted
    if scan.cut:
        run.partial_reason = "the log is cut off"
    elif compacted and run.complete:
        run.partial_reason = "the History Server compacted the log, which drops finished jobs"
    return run


def _parts(folder: StorePath, inside: Sequence[StorePath]) -> tuple[list[StorePath], bool]:
    files = {child.name: child for child in inside if not child.is_folder}
    with errors_at(folder.location):
        names, compacted = order_parts(files)
    return [files[name] for name in names], compacted


def _only_log(folder: StorePath, inside: Sequence[StorePath], limits: ReadLimits, level: int) -> StorePath:
    """Attempts are told from applications by what they hold, since people rename the files."""
    if len(inside) == 1 and level < _MOST_LEVELS:
        return inside[0]
    several = LogError(folder.location, "holds the logs of several applications; name one of them")
    if len(inside) > _MOST_ATTEMPTS:
        raise several
    scan = Scan(limits)
    attempts: list[tuple[ApplicationStart, StorePath]] = []
    for node in sorted(inside, key=lambda node: node.name):
        if start := _start_of(node, scan):
            if attempts and start.app_id != attempts[0][0].app_id:
                raise several
            attempts.append((start, node))
    if not attempts:
        raise NotALogError(folder.location, "holds no Spark event log")
    return max(attempts, key=lambda attempt: _recency(*attempt))[1]


def _start_of(log: StorePath, scan: Scan) -> ApplicationStart | None:
    replay = RunBuilder()
    scan.cut = None
    for part in _parts(log, children_of(log))[0][:1] if log.is_folder else [log]:
        try:
            with errors_at(part.location), part.open() as file:
                scan.play(part, file, replay, until_start=True)
        except NotALogError:
            return None
    return replay.start


def _recency(start: ApplicationStart, log: StorePath) -> tuple[int, int, bool]:
    number = str(start.app_attempt_id)
    return int(number) if number.isdecimal() else 0, start.timestamp, not log.name.endswith(IN_PROGRESS)
