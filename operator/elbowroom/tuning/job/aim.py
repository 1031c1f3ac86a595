"""What tuning is after, and how far it may go."""

import math
import re
from enum import StrEnum
from typing import Annotated

import numpy as np
from pydantic import Field

from elbowroom.analysis.interference.windows import Mask
from elbowroom.api.conf.setting import LEAST_HEAP, Grid, Knob, Setting, as_text, cores_in, parse_value, total_cores
from elbowroom.api.schema import Schema
from elbowroom.errors import InputError
from elbowroom.text import printable

MOST_TRIALS = 10

Size = Annotated[str, Field(max_length=16, pattern=r"^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$")]
Count = Annotated[int, Field(ge=1, le=1_000_000)]

_CORES_GROWTH = 4
_MEMORY_GROWTH = 8


class Goal(StrEnum):
    FASTEST = "Fastest"
    CHEAPEST = "Cheapest"
    WITHIN_DEADLINE = "CheapestWithinDeadline"


class CountRange(Schema):
    min: Count | None = None
    """The least."""
    max: Count | None = None
    """The most."""


class SizeRange(Schema):
    min: Size | None = None
    """The least, such as 512m or 4Gi."""
    max: Size | None = None
    """The most."""


class Bounds(Schema):
    """The values that tuning may set. One that a job states itself may stay outside them."""

    executors: CountRange | None = None
    """Without a max, all cores together may grow to four times the job's own."""
    cores: CountRange | None = None
    """Of one executor. Without a max, 8."""
    max_total_cores: Count | None = None
    """Executors times cores."""
    memory: SizeRange | None = None
    """An executor's heap. Without a max, eight times the job's own, as for the other memories."""
    memory_overhead: SizeRange | None = None
    """An executor's memory outside the heap."""
    shuffle_partitions: CountRange | None = None
    """spark.sql.shuffle.partitions. Without a max, 20,000."""
    split_size: SizeRange | None = None
    """spark.sql.files.maxPartitionBytes. Without them, 16m to 1g."""
    broadcast_threshold: SizeRange | None = None
    """spark.sql.autoBroadcastJoinThreshold, where 0m is off. Without a max, 256m."""
    driver_memory: SizeRange | None = None
    """It is changed only after the driver has run out of it."""
    driver_memory_overhead: SizeRange | None = None
    """Likewise."""

    def stated(self, knob: Knob, end: str) -> int | None:
        value = (self.model_dump(exclude_none=True).get(knob) or {}).get(end)
        return None if value is None else parse_value(knob, str(value))

    @property
    def contradiction(self) -> str | None:
        for knob in Knob:
            least, most = self.stated(knob, "min"), self.stated(knob, "max")
            if least is not None and most is not None and least > most:
                return f"{knob}.min ({as_text(knob, least)}) is over {knob}.max ({as_text(knob, most)})"
            if knob in (Knob.MEMORY, Knob.DRIVER_MEMORY) and most is not None and most < LEAST_HEAP:
                return f"{knob}.max ({as_text(knob, most)}) is under the {LEAST_HEAP}m that Spark needs"
        fewest = (self.stated(Knob.EXECUTORS, "min") or 1) * (self.stated(Knob.CORES, "min") or 1)
        if fewest > (self.max_total_cores or math.inf):
            return f"executors.min times cores.min ({fewest}) is over maxTotalCores ({self.max_total_cores})"
        return None


class Aim(Schema):
    """What the job and its policy asked for, at its latest run."""

    goal: Goal = Goal.WITHIN_DEADLINE
    """What to optimise."""
    deadline_seconds: float | None = Field(default=None, gt=0)
    """Without one, CheapestWithinDeadline allows 10% over the job's own runtime."""
    bounds: Bounds = Bounds()
    """From the policy."""
    max_trials: int = Field(default=MOST_TRIALS, ge=1, le=MOST_TRIALS)
    """From the policy."""
    node_cores: float | None = None
    """The most that an executor could request on any of its nodes."""
    node_memory: float | None = None
    """Likewise, in MiB."""

    def range_of(self, knob: Knob, own: Setting) -> tuple[int, int]:
        """`own` is the job's setting before any tuning."""
        least, most = {
            Knob.EXECUTORS: (1, _CORES_GROWTH * total_cores(own)),
            Knob.CORES: (1, 8),
            Knob.MEMORY: (LEAST_HEAP, _MEMORY_GROWTH * own[knob]),
            Knob.DRIVER_MEMORY: (LEAST_HEAP, _MEMORY_GROWTH * own[knob]),
            Knob.PARTITIONS: (1, 20_000),
            Knob.SPLIT: (16, 1024),
            Knob.BROADCAST: (0, 256),
        }.get(knob, (1, max(_MEMORY_GROWTH * own[knob], 4096)))
        low, high = self.bounds.stated(knob, "min"), self.bounds.stated(knob, "max")
        if knob in (Knob.MEMORY, Knob.DRIVER_MEMORY):
            low = max(low or 0, LEAST_HEAP)
        high = max(most, own[knob], low or 0) if high is None else high
        return min(least, high) if low is None else low, high

    def allows(self, grid: Grid, written: Setting, own: Setting) -> Mask:
        """What the manifest says is always allowed."""
        is_allowed: Mask = np.ones(len(grid[Knob.CORES]), bool)
        for knob, values in grid.items():
            least, most = self.range_of(knob, own)
            is_allowed &= (values == written[knob]) | ((least <= values) & (values <= most))
        fewest = self.range_of(Knob.EXECUTORS, own)[0] * self.range_of(Knob.CORES, own)[0]
        usual = math.inf if self.bounds.stated(Knob.EXECUTORS, "max") else _CORES_GROWTH * total_cores(own)
        is_allowed &= cores_in(grid) <= max(self.bounds.max_total_cores or max(usual, fewest), total_cores(written))
        return is_allowed


def parse_goal(text: str) -> Goal:
    goals = {goal.lower(): goal for goal in Goal} | {"deadline": Goal.WITHIN_DEADLINE}
    if goal := goals.get(re.sub(r"[\s_-]+", "", text.lower())):
        return goal
    raise InputError(f'"{printable(text, 40)}" is not a goal; write fastest, cheapest or cheapest-within-deadline')
