"""The risk data set: each workload of a batch beside each load, in a seeded order, with clean runs among them."""

from pathlib import Path
from random import Random
from typing import Literal

from msgspec import Struct

from benchmarks.interference.dataset import NODES, WARM_UP, Batch
from benchmarks.recording import ALL_RECORDS, read_records
from elbowroom.analysis.interference.recordings import SMALL, InjectedLoad, Recording, RunSpec
from elbowroom.analysis.interference.usage import NodeUsage
from elbowroom.api.core import Node, Pod
from elbowroom.scheduling.placement.pressure import NodeReading

RECORDS = ALL_RECORDS / "risk"
NODE = NODES[0]
LOADS = tuple(
    InjectedLoad(resource, strength, (NODE,))
    for resource, strengths in {
        "cpu": ("meek", "light", "even", "heavy", "bursts"),
        "disk": ("light", "heavy"),
        "network": ("light", "heavy"),
    }.items()
    for strength in strengths
)
_SIZE = 2
_WORKLOADS = {
    "development": ("hashing", "cold_scan", "store_scan", "sort"),
    "held-out": ("python_udf", "cold_search", "store_json", "merge_join"),
}


class Snapshot(Struct, kw_only=True):
    """What the controller would have known about the node beside these loads, before the application existed."""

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


def load_recordings(folder: Path = RECORDS) -> list[RiskRecording]:
    return read_records(folder, RiskRecording)


def batches() -> list[Batch]:
    return [
        Batch(name=name, executors=1, trials=tuple(trial for workload in workloads for trial in _trials(workload)))
        for name, workloads in _WORKLOADS.items()
    ]


def _trials(workload: str) -> list[RunSpec]:
    clean = RunSpec(workload, _SIZE)
    loaded = [RunSpec(workload, _SIZE, (load,)) for load in Random(workload).sample(LOADS, len(LOADS))]
    return [*[RunSpec(workload, SMALL, twist=WARM_UP)] * 3, clean, *loaded[:4], clean, *loaded[4:], clean]
