"""What is recorded: batches of runs that are compared with each other, each batch in a seeded random order."""

from enum import StrEnum
from random import Random

from msgspec import Struct

REPEATS = 3


class Arm(StrEnum):
    UNDISTURBED = "undisturbed"  # No neighbour, and Elbowroom steers.
    DEFAULT = "default"  # Elbowroom only observes, here and in the next.
    EVICT_BUSIEST = "evict-busiest"
    ELBOWROOM = "elbowroom"
    BIN_PACKING = "bin-packing"  # This and the next two are for the simulator's benchmark.
    RANDOM = "random"
    HOLD = "hold"  # Elbowroom steers, and holds an application whose risk is High.


ARMS = (Arm.UNDISTURBED, Arm.DEFAULT, Arm.EVICT_BUSIEST, Arm.ELBOWROOM)


class Scene(Struct, frozen=True, kw_only=True):
    name: str
    workload: str = "shuffle"  # A function of `job.py`.
    work: float  # Seconds of tasks when undisturbed.
    neighbour: str = ""  # "cpu", "network", "cpu everywhere", or "spark" for a second run of the same job.
    arrives: float | None = None  # After this much of the work. None is before the job.
    core_limit: str = ""
    core_request: str = "300m"
    executors: int = 1
    neighbour_seconds: int = 900
    service_request: str = "350m"  # Of the idle pod on the calm node, where the neighbour comes before the job.
    neighbour_node: str = ""  # For one that arrives mid-run. Empty is wherever the first executor is.


class Batch(Struct, frozen=True):
    name: str
    repeat: int
    trials: tuple[tuple[Scene, Arm], ...]

    @property
    def file_stem(self) -> str:
        return f"{self.name}-{self.repeat}"


BEFORE = Scene(name="before", work=45, neighbour="cpu")
MID_RUN = Scene(name="mid-run", work=205, neighbour="cpu", arrives=15)
OTHERS = (
    Scene(name="network", workload="remote", work=70, neighbour="network", arrives=12),
    Scene(name="python", workload="python", work=80, neighbour="cpu", arrives=12),
    Scene(name="two-jobs", work=100, neighbour="spark", arrives=1),
)
COMPARED = (BEFORE, MID_RUN, *OTHERS)
# All but the nearly finished one are long enough for a move to pay, were a neighbour the cause and a node calm.
QUIET = (
    Scene(name="skewed", workload="skewed", work=60),
    Scene(name="self-throttled", work=45, core_limit="500m"),
    Scene(name="nearly-finished", work=40, neighbour="cpu", arrives=26),
    Scene(name="all-busy", work=60, neighbour="cpu everywhere", arrives=8),
)


def batches() -> list[Batch]:
    """The targets' batches come first."""
    compared = {scene.name: [(scene, arm) for arm in ARMS] for scene in COMPARED}
    trials = compared | {"quiet": [(scene, Arm.ELBOWROOM) for scene in QUIET]}
    return [
        Batch(name, repeat, tuple(Random(f"{name} {repeat}").sample(trials[name], len(trials[name]))))
        for names in ((BEFORE.name, MID_RUN.name, "quiet"), [scene.name for scene in OTHERS])
        for repeat in range(1, REPEATS + 1)
        for name in names
    ]
