"""What is kept of the runs."""

import math
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from benchmarks.storage import ALL_RECORDS, read_record
from elbowroom.api.conf.parameters import Configuration
from elbowroom.spark.run import Run

RECORDS = ALL_RECORDS / "tune"


class Measured(Struct, kw_only=True):
    job: str
    setting: Configuration
    failed: bool
    stolen: float
    run: Run
    arm: str = ""

    @property
    def seconds(self) -> float:
        return math.inf if self.failed else self.run.seconds

    def labelled(self, arm: str) -> "Measured":
        """Nothing learns from such a run, so its tasks and plans go."""
        return replace(self, arm=arm, run=replace(self.run, tasks=[], stages=[], queries=[]))


@cache
def batch(name: str) -> list[Measured]:
    return read_record(RECORDS, name, list[Measured])
