"""The what-if data set: a fixed series of workloads, run as one Spark application for each hardware setup."""

from msgspec import Struct, field

from benchmarks.recording import ALL_RECORDS
from elbowroom.spark.run import Run

RECORDS = ALL_RECORDS / "whatif"


class Series(Struct, frozen=True):
    name: str
    scale: int
    workloads: tuple[str, ...]


class Setup(Struct, frozen=True, kw_only=True):
    """The executor count, and the speed of each resource as a fraction of the lab's own."""

    executors: int = 2
    cpu: float = 1
    disk: float = 1
    network: float = 1


class WorkloadRun(Struct, frozen=True):
    workload: str
    began: float
    ended: float
    stolen: float  # The share of a core that the hypervisor took.


class Recording(Struct, frozen=True):
    series: str
    setup: Setup = field(name="set_up")
    run: Run
    episodes: list[WorkloadRun]


# The replay's treatment of warm-up was worked out on the short series, so only the long one is a fair test.
HELD_OUT = Series("long", 5, ("rollup", "python_words", "sort", "cold_export", "rdd_distinct"))
DEVELOPMENT = Series(
    "short",
    2,
    (
        *("pricing", "hashing", "merge_join", "python_udf", "cold_scan"),
        *("store_scan", "window", "cold_search", "store_json", "kmeans"),
    ),
)
BASELINE = Setup()
_SETUPS = {
    "plain-1": BASELINE,
    "one-executor": Setup(executors=1),
    "slow-cpu": Setup(cpu=0.5),
    "slow-network": Setup(network=0.4),
    "slow-disk": Setup(disk=0.4),
    "plain-2": BASELINE,
}
BATCHES = {
    f"{series.name}-{name}": (series, setup) for series in (DEVELOPMENT, HELD_OUT) for name, setup in _SETUPS.items()
}
