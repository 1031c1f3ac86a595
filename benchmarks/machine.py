"""How much of this machine's time its hypervisor gave to other guests."""

import os
from pathlib import Path


def core_times() -> list[tuple[int, int]]:
    """For each of our cores, the ticks that were stolen, and all ticks."""
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    return [(int(row[8]), sum(map(int, row[1:9]))) for row in rows if row[0] in ours]


def stolen_since(before: list[tuple[int, int]]) -> float:
    """As a share of the time of the core that lost most."""
    return round(max((s - s0) / (t - t0) for (s0, t0), (s, t) in zip(before, core_times(), strict=True)), 3)
