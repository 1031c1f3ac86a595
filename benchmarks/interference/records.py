"""The recordings: for each batch, its tasks' metrics, its nodes' counters, and what was done to each run and when."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from benchmarks.interference.plan import Load, Trial
from benchmarks.storage import ALL_RECORDS, read_records
from elbowroom.analysis.interference.usage import NodeUsage
from elbowroom.spark.run import Run

RECORDS = ALL_RECORDS / "interference"


class Injection(Struct):
    load: Load
    began: float
    ended: float


class Episode(Struct):
    trial: Trial
    began: float
    ended: float
    injections: list[Injection] = []
    stolen: float = 0  # The share of the busiest core's time that the hypervisor gave to other machines.
    failure: str = ""


class Placement(Struct):
    pod: str
    node: str


class Recording(Struct, kw_only=True):
    version: Literal[1] = 1
    name: str
    executors: int
    look_alike: str = ""
    cpu_limit: float | None = None
    run: Run
    episodes: list[Episode]
    placements: dict[str, Placement] = {}  # By executor.
    usage: dict[str, NodeUsage] = {}  # By node.


def load_all(folder: Path = RECORDS) -> list[Recording]:
    return read_records(folder, Recording)
