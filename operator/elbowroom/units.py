"""Parses and formats sizes, durations and Kubernetes quantities."""

import re
from functools import lru_cache

from elbowroom.errors import InputError
from elbowroom.text import printable

MIB = 1024**2
GIB = 1024**3

_NUMBER = r"(\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})"
_SIZE = re.compile(rf"{_NUMBER}(e[+-]?\d{{1,2}})? *(?:([kmgtp])i?)?b?", re.ASCII)
_DURATION_PART = re.compile(rf"{_NUMBER} *([a-z]+) *", re.ASCII)
_SECONDS_IN = {
    name: seconds
    for seconds, names in (
        (0.001, "ms"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
    )
    for name in names.split()
}
_QUANTITY = re.compile(r"\+?(\d+(?:\.\d*)?|\.\d+)(?:([eE][+-]?\d+)|([KMGTPE]i|[numkMGTPE]))?", re.ASCII)
_MAX_QUANTITY = 2.0**63  # The API server stores larger ones, such as 1e400, which would be infinite here.
_QUANTITY_SCALE = {"n": 1e-9, "u": 1e-6, "m": 1e-3} | {
    suffix: float(base**power)
    for base, suffixes in ((1000, "k M G T P E"), (1024, "Ki Mi Gi Ti Pi Ei"))
    for power, suffix in enumerate(suffixes.split(), start=1)
}


def parse_size(text: str) -> float:
    """Parses a size into bytes, or a bare count. Units are binary as in Spark, so `4g`, `4GB` and `4Gi` are equal."""
    match = _SIZE.fullmatch(text.strip().lower())
    if not match:
        raise InputError(f'"{printable(text, 40)}" is not a size; write it like 120Gi, 4g or 1000000')
    number, exponent, unit = match.groups()
    return float(number + (exponent or "")) * float(1024 ** (" kmgtp".index(unit or " ")))


def parse_duration(text: str) -> float:
    """Parses `90s`, `1h30m` or `2 hours` into seconds. A bare number is refused, because its unit is ambiguous."""
    cleaned = text.strip().lower()
    parts = _DURATION_PART.findall(cleaned[:100])
    if not parts or _DURATION_PART.sub("", cleaned[:101]) or any(unit not in _SECONDS_IN for _, unit in parts):
        raise InputError(f'"{printable(text, 40)}" is not a duration; write it with a unit, like 90s, 30m or 1h30m')
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in parts)


@lru_cache(4096)  # The controller adds up every pod's requests each time that it polls the nodes.
def parse_quantity(text: str) -> float:
    """Parses a Kubernetes quantity, such as `300m` of a core or `2Gi` of memory. Case matters: `m` is not `M`."""
    match = _QUANTITY.fullmatch(text.strip())
    if not match:
        raise InputError(f'"{printable(text, 40)}" is not a Kubernetes quantity; write it like 500m, 2 or 4Gi')
    number, exponent, suffix = match.groups()
    return min(float(number + (exponent or "")) * _QUANTITY_SCALE.get(suffix, 1.0), _MAX_QUANTITY)


def format_duration(seconds: float) -> str:
    """Formats seconds as `45s`, `2m10s`, `38m` or `2h5m`. From ten minutes on, it rounds to whole minutes."""
    whole = round(seconds)
    if whole < 60:
        return f"{whole}s"
    if whole < 600:
        return f"{whole // 60}m{whole % 60}s" if whole % 60 else f"{whole // 60}m"
    hours, minutes = divmod(round(seconds / 60), 60)
    return (f"{hours}h" if hours else "") + (f"{minutes}m" if minutes else "")


def format_cores(cores: float) -> str:
    """Formats CPU as a Kubernetes quantity, such as `850m` or `2`."""
    whole, millicores = divmod(round(cores * 1000), 1000)
    return f"{whole * 1000 + millicores}m" if millicores else str(whole)


def format_size(size: float) -> str:
    """Formats bytes with a binary suffix, such as `1.5Gi`."""
    power = next((power for power in range(5, 0, -1) if size >= 1024**power), 0)
    return f"{size / 1024**power:.4g}{' KMGTP'[power]}i" if power else f"{size:g}"
