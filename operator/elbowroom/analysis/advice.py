"""Figures as findings state them, and values as their advice proposes them."""

import math

from elbowroom.analysis.tasks import TaskTable
from elbowroom.text import printable
from elbowroom.units import MIB, format_duration, format_size


def format_bytes(count: float) -> str:
    unit = 1024 ** int(math.log2(max(count, 1)) // 10)
    return f"{format_size(round(count / unit, 1 if count < 10 * unit else 0) * unit)}B"


def format_seconds(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    return f"{seconds:.1f}s" if seconds < 9.95 else format_duration(seconds)


def stage_of_task(work: TaskTable, row: int) -> str:
    """`stage 3 (collect at job.py:12)`"""
    stage = work.stages[work.stage[row]]
    action, _, place = stage.name.partition(" at ")
    file = place.rpartition("/")[2]
    is_users = file and not action.startswith("$") and not file.endswith(":0")
    return f"stage {stage.id} ({printable(f'{action} at {file}', 60)})" if is_users else f"stage {stage.id}"


def memory_value(count: float) -> str:
    """Rounded up, as a manifest takes it."""
    mib = max(math.ceil(count / MIB / 256), 2) * 256
    return f"{mib}m" if mib < 2048 and mib != 1024 else f"{math.ceil(mib / 1024)}g"


def size_value(count: float) -> str:
    """As a Spark setting takes it."""
    return f"{round(count / MIB)}m" if count >= MIB else f"{max(round(count / 1024), 1)}k"


def partition_count(least: float, slots: float) -> int:
    """Whole waves, and at least two."""
    return round(slots) * max(math.ceil(least / round(slots)), 2)
