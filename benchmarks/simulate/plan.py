"""What is recorded: each scene under three or four policies, in a seeded random order."""

from random import Random

from msgspec.structs import replace

from benchmarks.placement.manifests import FIRST_CHOICE
from benchmarks.placement.plan import Arm, Batch, Scene
from benchmarks.storage import ALL_RECORDS

RECORDS = ALL_RECORDS / "simulate"
POLICIES = (Arm.DEFAULT, Arm.ELBOWROOM, Arm.BIN_PACKING, Arm.RANDOM, Arm.HOLD)

_BEFORE = Scene(name="before", workload="digest", work=30, neighbour="cpu")
_PAIR = Scene(name="pair", workload="digest", work=50, executors=2)
_MID_RUN = Scene(name="mid-run", workload="digest", work=75, neighbour="cpu", arrives=8, neighbour_node=FIRST_CHOICE)
_PLACING = POLICIES[:4]
DEVELOPMENT = dict.fromkeys((_BEFORE, _PAIR, _MID_RUN), _PLACING)  # The simulator was mended with these in view.
UNSEEN = {
    replace(_BEFORE, name="python-before", workload="python"): _PLACING,
    # The calm node has no room, and the neighbour leaves by itself.
    replace(_BEFORE, name="passing", work=40, neighbour_seconds=120, service_request="600m"): (*POLICIES[:2], Arm.HOLD),
    replace(_PAIR, name="python-pair", workload="python", core_request="200m"): _PLACING,
    replace(_MID_RUN, name="python-mid-run", workload="python", work=70, arrives=12): _PLACING,
    replace(_BEFORE, name="network-before", workload="remote", work=10, neighbour="network"): (
        *POLICIES[:2],
        Arm.RANDOM,
    ),
}


def batches() -> list[Batch]:
    return [
        Batch(scene.name, 1, tuple((scene, arm) for arm in Random(scene.name).sample(arms, len(arms))))
        for scene, arms in (DEVELOPMENT | UNSEEN).items()
    ]
