"""What a rule on SQL plans returns."""

from msgspec import Struct

from elbowroom.analysis.arrays import Indices, Vector
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.rules.context import RuleContext

TaskSavings = tuple[Indices, Vector]  # Rows of the task table, and the seconds that each would save.
Interval = tuple[float, float]


class PlanMatch(Struct, frozen=True, kw_only=True):
    """One join, scan or write with a problem. The matches of one reason and operation make one Finding."""

    reason: Reason
    operation: str  # "join", "broadcast", "scan" or "write".
    stages: list[int]
    savings: list[TaskSavings]
    driver_work: list[Interval] = []  # When the driver was busy with it.
    evidence: str
    advice: str
    subject: str = ""  # The table or path at fault.


def spread_savings(context: RuleContext, rows: Indices, seconds: float) -> TaskSavings:
    """Divides a saving among tasks in proportion to how long each took."""
    warm = context.warm_seconds[rows]
    return rows, warm * min(max(seconds, 0) / max(float(warm.sum()), 1e-9), 1)
