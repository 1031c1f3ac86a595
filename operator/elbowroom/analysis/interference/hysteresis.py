"""Joins slow windows into ranges, with hysteresis: evidence must build up to open one, and drain to close it."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Indices, Vector
from elbowroom.analysis.interference.windows import OVERLAP_SECONDS, Windows

# Evidence is measured in seconds at full certainty.
_OPEN_LEVEL = 0.5
_MAX_LEVEL = 4.0
_MAX_PER_WINDOW = 5.0
_MIN_TASKS = 3  # Otherwise one odd task would count as a slowdown.
_LONG_TASK_SECONDS = 30.0


class WindowRange(Struct, frozen=True):
    rows: Indices  # Windows of one executor, the first and the last of them slow.
    is_open: bool  # Too few healthy windows have followed to close it.


def find_ranges(windows: Windows, probabilities: Vector, threshold: float) -> Iterator[WindowRange]:
    """Yields the ranges. A window is evidence for or against one by its probability's distance from the threshold."""
    margin = np.where(
        probabilities > threshold,
        (probabilities - threshold) / (1 - threshold),
        (probabilities - threshold) / threshold,
    )
    evidence = margin * np.minimum(windows.seconds, _MAX_PER_WINDOW)
    for executor in np.unique(windows.executor[margin > 0]):
        rows = np.flatnonzero(windows.executor == executor)
        for first, last, is_open in _stretches(evidence[rows].tolist()):
            selected = rows[first : last + 1]
            is_long = windows.ended[selected[-1]] - windows.began[selected].min() >= _LONG_TASK_SECONDS
            # Tasks that ran side by side may all have waited for one thing, such as a broadcast.
            later = selected[windows.began[selected] > windows.ended[selected[0]] - OVERLAP_SECONDS]
            recurs = np.maximum(evidence[later], 0).sum() >= _OPEN_LEVEL / 2
            if is_long or (recurs and windows.tasks[selected].sum() >= _MIN_TASKS):
                yield WindowRange(selected, is_open)


def _stretches(evidence: list[float]) -> Iterator[tuple[int, int, bool]]:
    first = last = 0
    level, is_open = 0.0, False
    for row, weight in enumerate(evidence):
        first = first if level else row
        last = row if weight > 0 else last
        level = min(max(level + weight, 0), _MAX_LEVEL)
        if is_open and not level:
            is_open = False
            yield first, last, False
        elif not is_open and level >= _OPEN_LEVEL:
            level, is_open = _MAX_LEVEL, True
    if is_open:
        yield first, last, True
