"""The recordings: for each batch, its tasks' metrics, its nodes' counters, and what was done to each run and when."""

from pathlib import Path
from typing import Literal

import msgspec
import zstandard
from msgspec import Struct

from benchmarks.interference.plan import Load, Trial
from elbowroom.diagnose.usage import NodeUsage
from elbowroom.spark.records import Run

RECORDS = Path(__file__).parent.parent / "records" / "interference"
_KEPT_SETTINGS = ("spark.kubernetes.executor.limit.cores", "spark.executor.cores", "spark.executor.instances")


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


def path_of(name: str, folder: Path = RECORDS) -> Path:
    return folder / f"{name}.json.zst"


def save(recording: Recording, folder: Path = RECORDS) -> None:
    run = recording.run
    run.settings = {name: value for name, value in run.settings.items() if name in _KEPT_SETTINGS}
    for stage in run.stages:
        stage.name = stage.name.partition(" at ")[0]
        stage.operators = tuple(dict.fromkeys(name[:60] for name in stage.operators))
    folder.mkdir(parents=True, exist_ok=True)
    path_of(recording.name, folder).write_bytes(zstandard.compress(msgspec.json.encode(recording), 19))


def load_all(folder: Path = RECORDS) -> list[Recording]:
    files = sorted(folder.glob("*.json.zst"))
    return [msgspec.json.decode(zstandard.decompress(file.read_bytes()), type=Recording) for file in files]
