"""What is recorded: every workload of a batch beside every load, in a seeded order, with clean twins among them."""

from random import Random

from benchmarks.interference.plan import NODES, WARM_UP, Batch
from elbowroom.analysis.interference.recordings import SMALL, InjectedLoad, RunSpec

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


def batches() -> list[Batch]:
    return [
        Batch(name=name, executors=1, trials=tuple(trial for workload in workloads for trial in _trials(workload)))
        for name, workloads in _WORKLOADS.items()
    ]


def _trials(workload: str) -> list[RunSpec]:
    clean = RunSpec(workload, _SIZE)
    loaded = [RunSpec(workload, _SIZE, (load,)) for load in Random(workload).sample(LOADS, len(LOADS))]
    return [*[RunSpec(workload, SMALL, twist=WARM_UP)] * 3, clean, *loaded[:4], clean, *loaded[4:], clean]
