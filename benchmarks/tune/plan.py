"""What is run, and how a run is valued. All of it was fixed before the first measurement."""

import math
from random import Random

from elbowroom.api.conf.setting import Knob, Setting, cost_rate, grid_of
from elbowroom.tuning.job.aim import Aim, Bounds, Goal

TUNED_RUNS = 8  # The first is the starting setting's.
RANDOM_RUNS = 24
RANDOM_BATCH = 8
REPEATS = 3

START = {Knob.EXECUTORS: 2, Knob.CORES: 2, Knob.MEMORY: 2048}
BOUNDS = Bounds.model_validate(
    {
        "executors": {"min": 1, "max": 4},
        "cores": {"min": 1, "max": 4},
        "memory": {"min": "512m", "max": "4g"},
        "shufflePartitions": {"min": 2, "max": 512},
        "splitSize": {"min": "2m", "max": "256m"},
        "broadcastThreshold": {"min": "0m", "max": "64m"},
    }
)
AIMS = {
    "join": Aim(goal=Goal.FASTEST, bounds=BOUNDS),
    "sessions": Aim(goal=Goal.CHEAPEST, bounds=BOUNDS),
    "geocode": Aim(goal=Goal.WITHIN_DEADLINE, deadline_seconds=13, bounds=BOUNDS),
}

MIX = (
    *("daily_totals", "regions", "export", "top_shops", "python_scores"),
    *("converge", "poll_regions", "fetch_pages", "backfill"),
)
OVERSIZED = {Knob.EXECUTORS: 4, Knob.CORES: 4, Knob.MEMORY: 8192}
HALVED = OVERSIZED | {Knob.CORES: 2, Knob.MEMORY: 4096}  # Each pod requests half as much.
STOCK = {Knob.EXECUTORS: 2, Knob.CORES: 1, Knob.MEMORY: 1024}
OWN_SIZING = {"backfill": {Knob.EXECUTORS: 3, Knob.CORES: 6, Knob.MEMORY: 2048}}  # No default reaches it.
STARTS = {"oversized": OVERSIZED, "stock": STOCK}
RIVALS = {"oversized": {"start": OVERSIZED, "halved": HALVED}, "stock": {"start": STOCK}}
MIX_REPEATS = {"oversized": 2, "stock": 1}
POOL_CORES = 100


def random_settings(job: str) -> list[Setting]:
    """Within the same bounds: counts evenly, and the rest evenly in their logarithm."""
    random = Random(job)

    def between(least: int, most: int) -> int:
        return round(math.exp(random.uniform(math.log(least), math.log(most))))

    return [
        {
            Knob.EXECUTORS: random.randint(1, 4),
            Knob.CORES: random.randint(1, 4),
            Knob.MEMORY: between(512, 4096),
            Knob.PARTITIONS: between(2, 512),
            Knob.SPLIT: between(2, 256),
            Knob.BROADCAST: between(1, 64) if random.random() < 0.75 else 0,
        }
        for _ in range(RANDOM_RUNS)
    ]


def value_of(aim: Aim, setting: Setting, seconds: float) -> float:
    """Less is better. Seconds, or core-seconds with 8 GiB as a core, or infinity past a deadline."""
    if seconds > (aim.deadline_seconds or math.inf):
        return math.inf
    return seconds if aim.goal is Goal.FASTEST else seconds * float(cost_rate(grid_of([setting]))[0])
