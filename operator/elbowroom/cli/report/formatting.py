"""Figures and names as the page shows them."""

import re
from datetime import datetime, timedelta

from elbowroom.units import format_duration

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z][a-z]+|\d+")
_LEAST_SHOWN = 0.05
_LEAST_WHOLE = 9.95
_EPOCH = datetime.fromisoformat("1970-01-01T00:00Z")
_LATEST = 2e11


def title_of(reason: str) -> str:
    """`CPULimitThrottling` becomes `CPU limit throttling`."""
    first, *rest = _WORD.findall(reason) or [reason]
    return " ".join([first, *(word if word.isupper() else word.lower() for word in rest)])


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def no_folders(stage_name: str) -> str:
    """`collect at /opt/jobs/etl.py:22` becomes `collect at etl.py:22`."""
    return re.sub(r"^(\w+ at )\S*/", r"\1", stage_name)


def duration(seconds: float) -> str:
    """With tenths where they matter, since a page also lists short stages."""
    return f"{seconds:.1f}s" if _LEAST_SHOWN <= seconds < _LEAST_WHOLE else format_duration(seconds)


def tick(seconds: float) -> str:
    return f"{seconds:g}s" if seconds < 60 else format_duration(seconds)


def share(part: float, whole: float) -> str:
    ratio = part / whole if whole > 0 else 0
    return "under 1%" if 0 < ratio < 0.005 else f"{ratio:.0%}"


def clock(moment: float, layout: str = "%H:%M:%S") -> str:
    """In UTC. A log may state a time that no calendar has."""
    return (_EPOCH + timedelta(seconds=min(max(moment, 0), _LATEST))).strftime(layout)


def listing(items: list[str] | list[int], most: int = 8) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest
