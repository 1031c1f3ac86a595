"""The recorded re-runs."""

from msgspec import Struct

from benchmarks.storage import ALL_RECORDS
from benchmarks.whatif.plan import SetUp
from elbowroom.spark.run import Run

RECORDS = ALL_RECORDS / "whatif"


class Episode(Struct, frozen=True):
    workload: str
    began: float
    ended: float
    stolen: float  # The share of a core that the hypervisor took.


class Recording(Struct, frozen=True):
    series: str
    set_up: SetUp
    run: Run
    episodes: list[Episode]
