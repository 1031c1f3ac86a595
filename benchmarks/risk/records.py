"""The recordings: what the controller would have known of a node beside each load, and the runs that then met it."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from benchmarks.storage import ALL_RECORDS, read_records
from elbowroom.analysis.interference.recordings import InjectedLoad, Recording
from elbowroom.analysis.interference.usage import NodeUsage
from elbowroom.api.core import Node, Pod
from elbowroom.scheduling.placement.pressure import NodeReading

RECORDS = ALL_RECORDS / "risk"


class Snapshot(Struct, kw_only=True):
    """Taken before the application exists."""

    loads: tuple[InjectedLoad, ...]
    time: float
    node: Node
    pods: list[Pod]
    readings: list[NodeReading]
    usage: NodeUsage


class RiskRecording(Struct, kw_only=True):
    version: Literal[1] = 1
    snapshots: list[Snapshot]
    runs: Recording


def load_all(folder: Path = RECORDS) -> list[RiskRecording]:
    return read_records(folder, RiskRecording)
