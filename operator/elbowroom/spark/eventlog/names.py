"""What Spark and its vendors call their log files."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from elbowroom.errors import InputError

ROLLED_PREFIX = "eventlog_v2_"
IN_PROGRESS = ".inprogress"

_ROLLED_PART = re.compile(r"events_(\d{1,9})_.+")
_SPARK_1_PART = re.compile(r"EVENT_LOG_(\d{1,9})")
_DATABRICKS_PART = re.compile(r"eventlog(?:-(\d{4}-\d\d-\d\d--\d\d-\d\d[\d-]*))?(?:\.gz)?")
_MARKERS = ("appstatus_", "SPARK_VERSION_", "COMPRESSION_CODEC_", "APPLICATION_COMPLETE")
_AFTER_THE_ID = re.compile(r"(?:_([1-9]\d{0,2}))?(?:\.(?:zstd|zst|lz4|snappy|lzf|gz))?(?:\.inprogress)?")


class Parts(NamedTuple):
    names: list[str]  # In reading order.
    compacted: bool = False


def is_hidden(name: str) -> bool:
    """Checksums, markers such as _SUCCESS and __MACOSX, and Hadoop's stand-ins for folders."""
    return name.startswith((".", "_")) or name.endswith((".crc", "_$folder$"))


def is_part(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (_ROLLED_PART, _SPARK_1_PART, _DATABRICKS_PART))


def is_one_log(folder_name: str, names: Sequence[str]) -> bool:
    """Strict, because one stray part in a shared folder must not hide the logs beside it."""
    only_its_own = all(is_part(name) or name.startswith(_MARKERS) for name in names)
    return folder_name.startswith(ROLLED_PREFIX) or (only_its_own and any(map(is_part, names)))


def order_parts(names: Iterable[str]) -> Parts:
    """The files that make up one log, of those in its folder. No names if the folder is not one log."""
    visible = sorted(name for name in names if not is_hidden(name))
    for pattern in (_ROLLED_PART, _SPARK_1_PART):
        if numbered := [(int(match[1]), name) for name in visible if (match := pattern.fullmatch(name))]:
            return _order_numbered(numbered)
    # Databricks dates a part when it rolls, so the undated one is last. Of a part and its .gz, one is enough.
    dated = {match[1] or "now": name for name in visible if (match := _DATABRICKS_PART.fullmatch(name))}
    is_just_a_name = list(dated) == ["now"] and len(visible) > 1
    return Parts([] if is_just_a_name else [dated[date] for date in sorted(dated)])


def _order_numbered(numbered: list[tuple[int, str]]) -> Parts:
    if len({name.split("_", 2)[2].partition(".")[0] for _, name in numbered if name.startswith("events_")}) > 1:
        raise InputError("holds parts of several rolled logs; give each its own folder")
    # A compacted part replaces those up to its number, which may not have been deleted yet.
    compacted = [(number, name) for number, name in numbered if name.endswith(".compact")]
    first = max(compacted) if compacted else None
    start = first[0] + 1 if first else 1
    later = {number: name for number, name in numbered if number >= start and ".compact" not in name}
    for expected, number in enumerate(sorted(later), start=start):
        if number != expected:
            raise InputError(f"part {expected} of this rolled log is missing")
    return Parts(([first[1]] if first else []) + [later[number] for number in sorted(later)], first is not None)


def file_stem(application_id: str) -> str:
    """The id as Spark puts it in a file name. No separator or dot survives."""
    return re.sub(r"[.${}'\"]", "_", re.sub(r"[ :/]", "-", application_id)).lower()


def attempt_in_name(name: str, stem: str) -> int | None:
    """The attempt's number, or 0 if it has none. None if `name` is not a log of that application."""
    rest = name.removeprefix(ROLLED_PREFIX)
    match = _AFTER_THE_ID.fullmatch(rest, len(stem)) if rest.startswith(stem) else None
    return int(match[1] or 0) if match else None
