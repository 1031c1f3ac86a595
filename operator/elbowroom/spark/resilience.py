"""What an application's settings say about how it takes the loss of an executor."""

from msgspec import Struct

from elbowroom.errors import InputError
from elbowroom.spark.settings import Settings, is_on, parse_count

DECOMMISSIONING = ("spark.decommission.enabled", "spark.storage.decommission.enabled")


class Resilience(Struct, frozen=True, kw_only=True):
    """How an application takes the loss of an executor."""

    migrates_shuffle: bool = False  # An evicted executor hands its shuffle files to its peers.
    migrates_cache: bool = False
    is_dynamic: bool = False
    is_streaming: bool = False
    most_executor_failures: int = 3
    most_task_failures: int = 4
    most_stage_attempts: int = 4


def resilience_of(settings: Settings, executors: int) -> Resilience:
    def limit(name: str, default: int) -> int:
        try:
            return int(parse_count(settings.get(name, str(default))))
        except InputError:
            return 0

    migrates = all(is_on(settings, name) for name in DECOMMISSIONING)
    return Resilience(
        migrates_shuffle=migrates and is_on(settings, "spark.storage.decommission.shuffleBlocks.enabled", True),
        migrates_cache=migrates and is_on(settings, "spark.storage.decommission.rddBlocks.enabled", True),
        is_dynamic=is_on(settings, "spark.dynamicAllocation.enabled"),
        is_streaming=any(name.startswith(("spark.streaming.", "spark.sql.streaming.")) for name in settings),
        most_executor_failures=limit("spark.executor.maxNumFailures", max(3, 2 * executors)),
        most_task_failures=limit("spark.task.maxFailures", 4),
        most_stage_attempts=limit("spark.stage.maxConsecutiveAttempts", 4),
    )
