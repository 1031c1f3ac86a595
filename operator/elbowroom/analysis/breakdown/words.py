"""What the parts of an account are called, in a terminal and on a page."""

from elbowroom.analysis.breakdown.account import WallTime
from elbowroom.analysis.breakdown.stragglers import Cause
from elbowroom.analysis.breakdown.work import Part
from elbowroom.units import format_duration

PARTS = {
    Part.CPU: "computing",
    Part.GC: "garbage collection",
    Part.LAUNCH: "launching tasks",
    Part.OTHER_PROCESS: "Python or other processes",
    Part.SHUFFLE_FETCH: "fetching shuffle blocks",
    Part.SHUFFLE_WRITE: "writing shuffle files",
    Part.SPILL: "spilling",
    Part.INPUT: "reading input",
    Part.OUTPUT: "writing output",
    Part.UNEXPLAINED: "unexplained waits",
}
CAUSES = {
    Cause.DATA_SKEW: "more data",
    Cause.WARM_UP: "warm-up",
    Cause.GC: PARTS[Part.GC],
    Cause.LAUNCH: "a slow launch",
    Cause.DISK: "the disk",
    Cause.NETWORK: "the network",
    Cause.WAITING: PARTS[Part.UNEXPLAINED],
    Cause.UNKNOWN: "no one cause",
}


def wall_parts(wall: WallTime) -> dict[str, float]:
    return {
        "running tasks": wall.tasks,
        "waiting for executors": wall.waiting_for_executors,
        "scheduling": wall.scheduling,
        "on the driver alone": wall.driver_only,
    }


def signed_duration(seconds: float) -> str:
    return f"{'-' if seconds < 0 else '+'}{format_duration(abs(seconds))}" if round(seconds) else "none"
