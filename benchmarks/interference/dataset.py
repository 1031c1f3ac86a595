"""The interference data set: short runs to train on, and long runs of other workloads to test on.

Each batch is one Spark application.
"""

from collections.abc import Iterator
from random import Random

from msgspec import Struct

from benchmarks.recording import ALL_RECORDS, read_records
from elbowroom.analysis.interference.recordings import (
    LARGE,
    SMALL,
    InjectedLoad,
    Recording,
    RunSpec,
)
from lab.programs import SPARK_3_VERSION, SPARK_VERSION

RECORDS = ALL_RECORDS / "interference"
HELD_OUT_RECORDS = ALL_RECORDS / "interference-held-out"
NODES = ("node-1", "node-2")
WARM_UP, FRESH = "warm-up", "fresh executors"
OUTSIDE = "outside"  # The strength of a CPU load that runs outside the lab.
# Sizes, in multiples of a small run of about 3.5 s.
MEDIUM, LONG, TWO_MINUTES = 3, 8, 36


class Batch(Struct, frozen=True, kw_only=True):
    name: str
    trials: tuple[RunSpec, ...]
    executors: int = 2
    cores: int = 1  # Of each executor.
    core_request: str = "100m"
    node_cores: int = 1
    spark_version: str = SPARK_VERSION
    look_alike: str = ""  # A cause of slowness, other than a neighbour, that affects the whole application.
    core_limit: str = ""
    jvm_options: str = ""
    jvm_option_executors: tuple[int, ...] = ()  # The executors that get `jvm_options`.
    settings: dict[str, str] = {}


_APPLICATIONS = (
    (1, ("pricing", "reread", "store_scan")),
    (2, ("sort", "cold_scan", "python_udf")),
    (1, ("python_words", "cold_search", "kmeans")),
    (2, ("merge_join", "reread_join", "hashing")),
    (1, ("rdd_distinct", "reread_search", "cold_export", "rollup")),
    (2, ("window", "store_json", "pagerank")),
)
_SHUFFLING = ("sort", "merge_join", "window")
_STRENGTHS = {
    "cpu": ("light", "even", "heavy", "bursts", "spark"),
    "memory": ("even", "heavy"),
    "disk": ("light", "even", "heavy"),
    "network": ("light", "even", "heavy"),
}


def load_recordings() -> list[Recording]:
    return read_records(RECORDS, Recording)


def load_held_out() -> list[Recording]:
    return read_records(HELD_OUT_RECORDS, Recording)


def training_batches() -> list[Batch]:
    return [
        *_sampled_batches(),
        Batch(
            name="whole-core",
            executors=1,
            core_request="1",
            node_cores=2,
            trials=(
                *_beside("many_groups", MEDIUM, "cache stream 0.3", "cache copy 0.3", "cache spin 0.3"),
                *_beside("pricing", MEDIUM, "cache copy 0.3"),
            ),
        ),
        Batch(
            name="two-cores",
            executors=1,
            cores=2,
            node_cores=2,
            spark_version=SPARK_3_VERSION,
            trials=(
                *_beside("hashing", MEDIUM, "cpu heavy 0.3", "cpu even 0", "cpu outside 0.3"),
                *_beside("python_words", MEDIUM, "cpu heavy 0", "cpu even 0.3"),
            ),
        ),
        Batch(
            name="stalls",
            executors=1,
            trials=(
                *_beside("python_udf", MEDIUM, "cpu outside 0.3", "cpu even 0", "disk heavy 0.3"),
                *_beside("reread_checksum", MEDIUM, "memory heavy 0.3", "memory even 0.2", "cpu even 0.3"),
                *_beside("cold_scan", MEDIUM, "disk heavy 0.3", "disk even 0", "cpu outside 0.3"),
                *_beside("store_scan", MEDIUM, "network heavy 0.3", "cpu heavy 0.3", "store heavy 0.3"),
            ),
        ),
        Batch(
            name="service",
            executors=1,
            trials=(
                *_beside("jvm_service", MEDIUM, "cpu heavy 0.3", "cpu even 0"),
                *_beside("reread_digest", MEDIUM, "memory heavy 0.3", "memory even 0.2", "memory heavy 0"),
            ),
        ),
    ]


def held_out_batches() -> list[Batch]:
    return [
        Batch(
            name="whole-core",
            executors=1,
            core_request="1",
            node_cores=2,
            trials=tuple(_beside("lookups", LONG, "cache copy 0.25", "cache spin 0.25", "cache copy 0.35")),
        ),
        Batch(
            name="shared-cache",
            executors=1,
            core_request="1",
            node_cores=2,
            trials=tuple(_beside("dictionary", LONG, "cache copy 0.25", "cache stream 0.25")),
        ),
        Batch(
            name="two-cores",
            executors=1,
            cores=2,
            node_cores=2,
            trials=tuple(_beside("percentiles", LONG, "cpu heavy 0.2", "cpu even 0", "cpu outside 0.2")),
        ),
        Batch(
            name="two-minutes",
            executors=1,
            cores=2,
            node_cores=2,
            spark_version=SPARK_3_VERSION,
            trials=tuple(_beside("java_library", TWO_MINUTES, "cpu even 0.6")[:-1]),
        ),
        Batch(
            name="spark-3",
            spark_version=SPARK_3_VERSION,
            trials=tuple(_beside("shipping", LONG, "network heavy 0.2", "cpu outside 0.2")),
        ),
        Batch(
            name="one-core",
            executors=1,
            trials=(
                *_beside("python_service", LONG, "cpu heavy 0.2", "cpu even 0"),
                *_beside("python_titles", LONG, "cpu bursts 0.2", "cpu even 0"),
                *_beside("cold_totals", LONG, "disk heavy 0.2", "disk even 0"),
                *_beside("store_clerks", LONG, "network heavy 0.2", "network even 0", "store heavy 0.2"),
                *_beside("reread_encode", LONG, "memory heavy 0.2", "memory even 0.2"),
            ),
        ),
    ]


def _beside(workload: str, size: int, *loads: str) -> list[RunSpec]:
    """Plans a workload's warm-up, a small run for its history, and runs alone and beside each load on the first node.

    A load is written as its resource, its strength, and the share of the run after which it starts.
    """
    loaded = [
        RunSpec(workload, size, (InjectedLoad(resource, strength, NODES[:1], float(starts), float(starts) + 1.25),))
        for resource, strength, starts in map(str.split, loads)
    ]
    clean, warm_up = RunSpec(workload, size), [RunSpec(workload, SMALL, twist=WARM_UP)] * 3
    return [*warm_up, RunSpec(workload, SMALL), clean, *loaded, clean]


def _sampled_batches() -> list[Batch]:
    ordinary = [
        Batch(name=workloads[0].replace("_", "-"), executors=executors, trials=tuple(_trials(workloads, executors)))
        for executors, workloads in _APPLICATIONS
    ]
    return [
        *ordinary[:4],
        Batch(name="limit", look_alike="CPU limit", core_limit="400m", trials=_alone("hashing", "python_udf")),
        Batch(
            name="gc",
            look_alike="GC",
            executors=1,
            jvm_options="-Xmn2m",
            jvm_option_executors=(1,),
            trials=_alone("rdd_distinct", "pagerank"),
        ),
        Batch(
            name="spill",
            look_alike="spill",
            executors=1,
            settings={"spark.memory.fraction": "0.1", "spark.buffer.pageSize": "1m"},
            trials=_alone("sort", "window", twist="spill"),
        ),
        # The lab's cores are alike. An executor without the optimising compiler needs more CPU for the same work.
        Batch(
            name="slow-node",
            look_alike="slower node",
            jvm_options="-XX:TieredStopAtLevel=1",
            jvm_option_executors=(1,),
            trials=_alone("pricing", "rollup"),
        ),
        *ordinary[4:],
    ]


def _alone(*workloads: str, twist: str = "") -> tuple[RunSpec, ...]:
    runs = ((SMALL, WARM_UP), (SMALL, WARM_UP), (SMALL, twist), (SMALL, twist), (LARGE, twist))
    return tuple(RunSpec(workload, size, twist=run_twist) for workload in workloads for size, run_twist in runs)


def _trials(workloads: tuple[str, ...], executors: int) -> Iterator[RunSpec]:
    for workload in workloads:
        yield from [RunSpec(workload, SMALL, twist=WARM_UP)] * (4 if workload == workloads[0] else 3)
        for size in (SMALL, LARGE):
            yield from _Sampler(workload, size, executors).trials()
    first, random = workloads[0], Random(workloads[0])
    if executors > 1:
        yield RunSpec(first, SMALL if first == "sort" else LARGE, twist="decommission")
    size = LARGE if first in ("python_words", "merge_join") else SMALL
    for loads in ((), (InjectedLoad("cpu", random.choice(("even", "heavy")), NODES[:executors]),)):
        yield from (RunSpec("restart", SMALL), RunSpec(first, size, loads, FRESH))


class _Sampler:
    """Samples one workload's runs at one size, with clean runs spread among the loaded ones."""

    def __init__(self, workload: str, size: int, executors: int) -> None:
        self._workload, self._size, self._executors = workload, size, executors
        self._chance = Random(f"{workload} {size}")
        kinds = {"cold": "disk", "reread": "memory", "store": "network"}
        self._needed = "network" if workload in _SHUFFLING else kinds.get(workload.partition("_")[0])
        self._strengths = {name: self._chance.sample(levels, len(levels)) * 2 for name, levels in _STRENGTHS.items()}

    def trials(self) -> list[RunSpec]:
        needed, is_small = self._needed, self._size == SMALL
        # A load on what the workload does not use shows that a busy neighbour alone is no finding.
        unneeded = "network" if needed in ("disk", "memory") else self._chance.choice(("disk", "memory"))
        if is_small:
            resources = [needed, "cpu", needed, unneeded, "cpu", needed] if needed else ["cpu", "cpu", unneeded, "cpu"]
        else:
            resources = [needed, "cpu", needed] if needed else ["cpu", self._chance.choice(("cpu", unneeded)), "cpu"]
        found = [self._trial(self._load(resource)) for resource in resources]
        if self._workload in _SHUFFLING:
            found.append(self._trial(twist="skew"))
        if self._workload.startswith("store"):
            found.append(self._trial(InjectedLoad("store", "even", starts=0.3), self._load("disk")))
            found += [self._trial(InjectedLoad("store", "heavy"))] * is_small
        found.insert(2, self._trial())
        return [self._trial(), *found, *[self._trial()] * is_small]

    def _trial(self, *loads: InjectedLoad, twist: str = "") -> RunSpec:
        return RunSpec(self._workload, self._size, loads, twist)

    def _load(self, resource: str) -> InjectedLoad:
        random, strength = self._chance, self._strengths[resource].pop()
        everywhere = self._executors > 1 and (strength == "light" or random.random() < 0.5)
        nodes = NODES if everywhere else (random.choice(NODES[: self._executors]),)
        is_too_short = self._size == SMALL and resource == "memory"  # Taking the memory takes seconds.
        starts = 0 if is_too_short or random.random() < 0.35 else round(random.uniform(0.1, 0.45), 2)
        stops = round(starts + random.uniform(0.8, 1.2), 2) if random.random() < 0.3 else None
        return InjectedLoad(resource, strength, nodes, starts, stops)
