"""What every rule is given, what it returns, and which findings are symptoms of which."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
from msgspec import Struct

from elbowroom.analysis.advice import ManifestFields
from elbowroom.analysis.arrays import Indices, Mask, Vector
from elbowroom.analysis.breakdown.replay import Replay, lost_seconds
from elbowroom.analysis.breakdown.warm_up import first_wave_warm_up
from elbowroom.analysis.finding import Finding, Reason
from elbowroom.analysis.spark_conf import PartitionSource, partition_sources
from elbowroom.analysis.tasks import TaskTable

_MEMORY_SYMPTOMS = (Reason.GC_PRESSURE, Reason.SPILL)
_IDLE_SYMPTOMS = (Reason.IDLE_CORES, Reason.LARGE_PARTITIONS)
# For each cause, the findings that are only its symptoms where they concern the same stage.
SYMPTOMS: dict[Reason, tuple[Reason, ...]] = {
    Reason.OUT_OF_MEMORY: _MEMORY_SYMPTOMS,
    Reason.SMALL_FILES: (Reason.TINY_TASKS, Reason.IDLE_CORES, Reason.REPEATED_SCAN),
    Reason.EXPLODING_JOIN: (*_IDLE_SYMPTOMS, *_MEMORY_SYMPTOMS),
    Reason.CROSS_JOIN: (Reason.DATA_SKEW, Reason.TINY_TASKS, *_IDLE_SYMPTOMS, *_MEMORY_SYMPTOMS),
    Reason.LARGE_BROADCAST: (Reason.IDLE_CORES, *_MEMORY_SYMPTOMS),
    # A skewed join's shuffle is slow because of the skew, so a missed broadcast would count that time again.
    Reason.DATA_SKEW: (*_IDLE_SYMPTOMS, Reason.SHUFFLE_FETCH_WAIT, Reason.MISSED_BROADCAST, Reason.MISSING_STATISTICS),
    Reason.LARGE_PARTITIONS: (Reason.IDLE_CORES,),
    Reason.TINY_TASKS: (Reason.SHUFFLE_FETCH_WAIT,),
}

TaskSavings = tuple[Indices, Vector]  # Rows of the task table, and the seconds that each would save.
Interval = tuple[float, float]


class RuleContext:
    """A run under examination, with the replay that estimates the cost of what is found in it."""

    def __init__(
        self, table: TaskTable, fields: ManifestFields, task_losses: Iterable[Mapping[int, float]] = ()
    ) -> None:
        self.run = table.run
        self.table = table
        self.fields = fields
        self.slowed_seconds = lost_seconds(table, *task_losses)  # What interference and throttling cost each task.

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.table)

    @cached_property
    def warm_seconds(self) -> Vector:
        """Each task's time without its warm-up, which no change of plan removes."""
        return self.table.seconds - first_wave_warm_up(self.table, self.table.seconds)

    @cached_property
    def partition_sources(self) -> list[PartitionSource]:
        """One for each of the table's stages."""
        return partition_sources(self.table)

    def stage_savings(self, removable: Vector) -> Vector:
        """Returns about how much shorter each of the table's stages would be."""
        table = self.table
        share = np.bincount(table.stage, removable * table.seconds) / np.bincount(table.stage, table.seconds).clip(1e-9)
        savings: Vector = share * (table.graph.ended - table.graph.first_launch)
        return savings

    def worst_stage(self, removable: Vector) -> Indices:
        """Returns the rows of the stage that would save the most time."""
        return self.table.rows[self.stage_savings(removable).argmax()]


class RuleMatch(Struct, frozen=True, kw_only=True):
    """A problem that a rule found in task metrics. It becomes a Finding if a replay shows that it cost enough."""

    reason: Reason
    removable: Vector  # The share of each task's time that following the advice would remove.
    tasks: Mask  # The tasks at fault.
    evidence: str
    advice: str
    settings: dict[str, str] = {}  # An alternative to the advice.


def explained_stages(symptom: Reason, findings: Iterable[Finding]) -> set[int]:
    """Returns the ids of the stages in which one of the findings is a cause of `symptom`."""
    return {stage for finding in findings if symptom in SYMPTOMS.get(finding.reason, ()) for stage in finding.stages}


class PlanMatch(Struct, frozen=True, kw_only=True):
    """One join, scan or write with a problem. The matches of one reason and operation make one Finding."""

    reason: Reason
    operation: str  # "join", "broadcast", "scan" or "write".
    stages: list[int]
    savings: list[TaskSavings]
    driver_work: list[Interval] = []  # When the driver was busy with it.
    evidence: str
    advice: str
    settings: dict[str, str] = {}
    subject: str = ""  # The table or path at fault.


def spread_savings(context: RuleContext, rows: Indices, seconds: float) -> TaskSavings:
    """Divides a saving among tasks in proportion to how long each took."""
    warm = context.warm_seconds[rows]
    return rows, warm * min(max(seconds, 0) / max(float(warm.sum()), 1e-9), 1)
