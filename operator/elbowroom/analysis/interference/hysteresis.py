"""Joins windows into spells, with hysteresis: evidence must build up to open one, and drain away to close it."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Indices, Vector
from elbowroom.analysis.interference.windows import OVERLAP_SECONDS, Windows

# Evidence is in seconds of certainty.
_TO_OPEN = 0.5
_TO_CLOSE = 4.0
_MOST_FROM_A_WINDOW = 5.0
_LEAST_TASKS = 3  # Or one odd task would make a spell.
_LONG_TASK_SECONDS = 30.0


class WindowRange(Struct, frozen=True):
    rows: Indices  # Windows of one executor, the first and the last of them slow.
    is_open: bool  # Too few healthy windows have followed to close it.


def find_ranges(windows: Windows, chances: Vector, bar: float) -> Iterator[WindowRange]:
    """A window counts for a spell by how far its chance is above the bar, and against by how far it is below."""
    leaning = np.where(chances > bar, (chances - bar) / (1 - bar), (chances - bar) / bar)
    evidence = leaning * np.minimum(windows.seconds, _MOST_FROM_A_WINDOW)
    for executor in np.unique(windows.executor[leaning > 0]):
        rows = np.flatnonzero(windows.executor == executor)
        for first, last, is_open in _stretches(evidence[rows].tolist()):
            spell = rows[first : last + 1]
            is_long = windows.ended[spell[-1]] - windows.began[spell].min() >= _LONG_TASK_SECONDS
            # Tasks that ran side by side may all have waited for one thing, such as a broadcast.
            later = spell[windows.began[spell] > windows.ended[spell[0]] - OVERLAP_SECONDS]
            recurs = np.maximum(evidence[later], 0).sum() >= _TO_OPEN / 2
            if is_long or (recurs and windows.tasks[spell].sum() >= _LEAST_TASKS):
                yield WindowRange(spell, is_open)


def _stretches(evidence: list[float]) -> Iterator[tuple[int, int, bool]]:
    first = last = 0
    level, is_open = 0.0, False
    for row, weight in enumerate(evidence):
        first = first if level else row
        last = row if weight > 0 else last
        level = min(max(level + weight, 0), _TO_CLOSE)
        if is_open and not level:
            is_open = False
            yield first, last, False
        elif not is_open and level >= _TO_OPEN:
            level, is_open = _TO_CLOSE, True
    if is_open:
        yield first, last, True
