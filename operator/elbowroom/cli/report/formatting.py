"""Formats numbers, times and names for the report. The templates use these functions as Jinja filters."""

import re
from datetime import UTC, datetime, timedelta

from elbowroom.units import format_duration

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z][a-z]+|\d+")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_TIMESTAMP = 2e11  # A log can contain a time that datetime cannot represent.


def title_of(reason: str) -> str:
    """Turns `CPULimitThrottling` into `CPU limit throttling`."""
    first, *rest = _WORD.findall(reason) or [reason]
    return " ".join([first, *(word if word.isupper() else word.lower() for word in rest)])


def precise_duration(seconds: float) -> str:
    """Formats a duration with tenths below ten seconds, because the page also lists short stages."""
    return f"{seconds:.1f}s" if 0.05 <= seconds < 9.95 else format_duration(seconds)


def tick_label(seconds: float) -> str:
    return f"{seconds:g}s" if seconds < 60 else format_duration(seconds)


def percentage(part: float, whole: float) -> str:
    ratio = part / whole if whole > 0 else 0
    return "under 1%" if 0 < ratio < 0.005 else f"{ratio:.0%}"


def utc_time(timestamp: float, layout: str = "%H:%M:%S") -> str:
    return (_EPOCH + timedelta(seconds=min(max(timestamp, 0), _MAX_TIMESTAMP))).strftime(layout)
