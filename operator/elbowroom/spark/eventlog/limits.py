"""How much one log may cost. A tenant writes the log, and a few kilobytes can unpack to many gigabytes."""

from dataclasses import dataclass

from elbowroom.errors import InputError
from elbowroom.units import format_size

_ANY_LOG_MAY_UNPACK_TO = 128 * 2**20
_ANY_LOG_MAY_HAVE_LINES = 500_000
_SHORTEST_MEAN_LINE = 100  # A task's start, the shortest common event, takes 250 bytes.


class LimitError(InputError):
    pass


@dataclass(frozen=True, kw_only=True)
class ReadLimits:
    line_bytes: int = 64 * 2**20
    total_bytes: int = 16 * 2**30
    expansion: int = 2000
    lines: int = 20_000_000
    records: int = 3_000_000  # Tasks, stages and executors: what stays in memory.

    def check_size(self, unpacked: int, stored: int) -> None:
        """`stored` is how much it took to unpack so far, or 0 when that is not known."""
        if unpacked > self.total_bytes:
            raise LimitError(f"holds more than {format_size(self.total_bytes)}B of events, the limit for one log")
        if stored and unpacked > max(_ANY_LOG_MAY_UNPACK_TO, stored * self.expansion):
            raise LimitError(f"unpacks to more than {self.expansion} times its size, the limit for one log")

    def check_counts(self, unpacked: int, lines: int, records: int) -> None:
        if lines > max(_ANY_LOG_MAY_HAVE_LINES, unpacked // _SHORTEST_MEAN_LINE):
            raise LimitError(f"has more than {_ANY_LOG_MAY_HAVE_LINES:,} lines that are too short to be Spark's events")
        if lines > self.lines:
            raise LimitError(f"has more than {self.lines:,} lines, the limit for one log")
        if records > self.records:
            raise LimitError(f"has more than {self.records:,} tasks, stages and executors, the limit for one log")


DEFAULT_LIMITS = ReadLimits()
