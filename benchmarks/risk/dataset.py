"""The risk data set: each workload of a batch beside each load, in a seeded order, with clean runs among them."""

from pathlib import Path
from random import Random
from typing import Literal

from msgspec import Struct

from benchmarks.interference.dataset import NODES, WARM_UP, Batch
from benchmarks.recording import ALL_RECORDS, read_record, record_path
from elbowroom.analysis.interference.recordings import SMALL, InjectedLoad, Recording, RunSpec
from elbowroom.analysis.interference.usage import NodeUsage
from elbowroom.api.core import Node, Pod
from elbowroom.scheduling.placement.pressure import NodeReading

RECORDS = ALL_RECORDS / "risk"
NODE = NODES[0]
HELD_OUT = "held-out"
_OUTLASTS_THE_RUN = 10  # In clean runtimes.
# Disk loads come last, because a stall takes a while to fade from the kubelet's average.
LOADS = tuple(
    InjectedLoad(resource, strength, (NODE,), stops=_OUTLASTS_THE_RUN)
    for resource, strengths in {
        "cpu": ("meek", "light", "even", "heavy", "bursts"),
        "network": ("light", "heavy"),
        "disk": ("light", "heavy"),
    }.items()
    for strength in strengths
)
# Each batch's size of run, and its workloads. No rule or constant may be chosen by looking at the held-out batch.
_BATCHES = {
    "development": (2, ("hashing", "cold_scan", "store_scan", "sort")),
    "development-2": (2, ("python_udf", "cold_search", "store_json", "merge_join")),
    HELD_OUT: (SMALL, ("percentiles", "python_titles", "cold_totals", "store_clerks")),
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


def load_recordings(folder: Path = RECORDS) -> dict[str, RiskRecording]:
    """Returns the batches that have been recorded, by name."""
    return {name: read_record(folder, name, RiskRecording) for name in _BATCHES if record_path(folder, name).exists()}


def batches() -> list[Batch]:
    return [
        Batch(
            name=name, executors=1, trials=tuple(trial for workload in workloads for trial in _trials(workload, size))
        )
        for name, (size, workloads) in _BATCHES.items()
    ]


def _trials(workload: str, size: int) -> list[RunSpec]:
    clean = RunSpec(workload, size)
    loaded = [RunSpec(workload, size, (load,)) for load in Random(workload).sample(LOADS, len(LOADS))]
    return [*[RunSpec(workload, SMALL, twist=WARM_UP)] * 4, clean, *loaded[:4], clean, *loaded[4:], clean]
