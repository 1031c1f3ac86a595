"""What an application's settings and Spark version say about how it takes the loss of an executor."""

import re

from msgspec import Struct

from elbowroom.api.conf.settings import Settings, is_on, parse_count
from elbowroom.errors import InputError

Version = tuple[int, ...]

DECOMMISSIONING = ("spark.decommission.enabled", "spark.storage.decommission.enabled")

_REMOTE_SHUFFLE_MANAGER = re.compile(r"\.celeborn\.|RssShuffleManager$")  # The second is Uniffle's.
_CHECKSUM_SETTINGS = (
    "spark.sql.shuffle.orderIndependentChecksum.enabled",
    "spark.sql.shuffle.orderIndependentChecksum.enableFullRetryOnMismatch",
)
_COMMITTER_ALGORITHM = "spark.hadoop.mapreduce.fileoutputcommitter.algorithm.version"
_CHECKSUM_SINCE, _CHECKSUM_BY_DEFAULT_SINCE = (4, 1), (4, 3)
# Before, losing a task while it committed could duplicate its files or fail the stage (SPARK-39195, SPARK-48292).
_COMMIT_RETRY_SINCE = (3, 5, 2)
_MIGRATION_BY_DEFAULT_SINCE = (3, 4)


class Resilience(Struct, frozen=True, kw_only=True):
    """How an application takes the loss of an executor. Traces store it, under these field names."""

    migrates_shuffle: bool = False  # An evicted executor tries to hand its shuffle files to its peers.
    migrates_cache: bool = False
    has_remote_shuffle: bool = False
    rolls_back_on_checksum_mismatch: bool = False  # Stages rerun whole if a recomputed SQL shuffle has changed.
    can_retry_commit: bool = False  # A task that is lost while it commits its files can safely run again.
    is_dynamic: bool = False
    is_streaming: bool = False
    most_executor_failures: int = 3
    most_task_failures: int = 4
    most_stage_attempts: int = 4


def resilience_of(settings: Settings, executors: int, version: Version = ()) -> Resilience:
    """Without a `version`, no safeguard that depends on it is counted on."""

    def limit(name: str, default: int) -> int:
        try:
            return int(parse_count(settings.get(name, str(default))))
        except InputError:
            return 0

    def migrates(blocks: str) -> bool:
        is_default = not version or version >= _MIGRATION_BY_DEFAULT_SINCE
        is_wanted = is_on(settings, f"spark.storage.decommission.{blocks}.enabled", is_default)
        return is_wanted and all(is_on(settings, name) for name in DECOMMISSIONING)

    return Resilience(
        migrates_shuffle=migrates("shuffleBlocks"),
        migrates_cache=migrates("rddBlocks"),
        has_remote_shuffle=bool(_REMOTE_SHUFFLE_MANAGER.search(settings.get("spark.shuffle.manager", "").strip())),
        rolls_back_on_checksum_mismatch=(
            version >= _CHECKSUM_SINCE
            and all(is_on(settings, name, version >= _CHECKSUM_BY_DEFAULT_SINCE) for name in _CHECKSUM_SETTINGS)
            and not is_on(settings, "spark.shuffle.push.enabled")
            and not is_on(settings, "spark.shuffle.useOldFetchProtocol")
            and "spark.plugins" not in settings  # One that replaces the exchanges, such as RAPIDS, has no checksums.
        ),
        can_retry_commit=version >= _COMMIT_RETRY_SINCE and limit(_COMMITTER_ALGORITHM, 1) == 1,
        is_dynamic=is_on(settings, "spark.dynamicAllocation.enabled"),
        is_streaming=any(name.startswith(("spark.streaming.", "spark.sql.streaming.")) for name in settings),
        most_executor_failures=limit("spark.executor.maxNumFailures", max(3, 2 * executors)),
        most_task_failures=limit("spark.task.maxFailures", 4),
        most_stage_attempts=min(limit("spark.stage.maxConsecutiveAttempts", 4), limit("spark.stage.maxAttempts", 999)),
    )
