"""The few Spark settings that shape a run's time. A missing or malformed one reads as Spark's default."""

from elbowroom.api.conf.properties import is_enabled, memory_setting
from elbowroom.spark.run import Run
from elbowroom.units import MIB

_RESERVED_HEAP = 300 * MIB


def count_setting(run: Run, key: str) -> int | None:
    value = run.settings.get(key, "").strip()
    return int(value) or None if value.isascii() and value.isdigit() and len(value) < 10 else None


def cores_per_task(run: Run) -> int:
    return count_setting(run, "spark.task.cpus") or 1


def shuffle_partitions(run: Run) -> int:
    """The count that adaptive execution starts from, and so the most that it leaves."""
    initial = count_setting(run, "spark.sql.adaptive.coalescePartitions.initialPartitionNum")
    return initial or count_setting(run, "spark.sql.shuffle.partitions") or 200


def is_dynamic(run: Run) -> bool:
    return is_enabled(run.settings, "spark.dynamicAllocation.enabled")


def cache_bytes_per_executor(run: Run) -> float:
    local = all(executor.id == "driver" for executor in run.executors)
    heap = memory_setting(run.settings, "spark.driver.memory" if local else "spark.executor.memory", 1024 * MIB)
    try:
        fraction = float(run.settings.get("spark.memory.fraction", ""))
    except ValueError:
        fraction = 0
    return max(heap - _RESERVED_HEAP, MIB) * (fraction if 0 < fraction <= 1 else 0.6)
