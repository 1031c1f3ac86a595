"""The settings that are tuned, as numbers and as Spark writes them."""

import math
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from elbowroom.analysis.interference.windows import Indices, Mask
from elbowroom.api.conf.settings import LEAST_OVERHEAD, Settings, memory_overhead, parse_count, parse_memory
from elbowroom.errors import InputError
from elbowroom.prediction.numbers import Vector
from elbowroom.units import MIB, parse_size


class Knob(StrEnum):
    EXECUTORS = "executors"
    CORES = "cores"
    MEMORY = "memory"
    OVERHEAD = "memoryOverhead"
    PARTITIONS = "shufflePartitions"
    SPLIT = "splitSize"
    BROADCAST = "broadcastThreshold"
    DRIVER_MEMORY = "driverMemory"
    DRIVER_OVERHEAD = "driverMemoryOverhead"


Setting = dict[Knob, int]  # Sizes are in MiB. A broadcast threshold of 0 is off.
Grid = dict[Knob, Vector]  # Many settings at once.

_LEAST = {knob: int(knob is not Knob.BROADCAST) for knob in Knob}


def _whole(setting: Setting) -> Setting:
    """A setting is read back from a resource that people can edit, and whose keys the API server sorts."""
    whole = {knob: value for knob, least in _LEAST.items() if least <= (value := setting.get(knob, -1)) < 2**53}
    if len(whole) < len(_LEAST):
        raise ValueError("a setting needs a positive value for each of " + ", ".join(Knob))
    return whole


StoredSetting = Annotated[Setting, AfterValidator(_whole)]

SPARK_NAMES = {
    Knob.EXECUTORS: "spark.executor.instances",
    Knob.CORES: "spark.executor.cores",
    Knob.MEMORY: "spark.executor.memory",
    Knob.OVERHEAD: "spark.executor.memoryOverhead",
    Knob.PARTITIONS: "spark.sql.shuffle.partitions",
    Knob.SPLIT: "spark.sql.files.maxPartitionBytes",
    Knob.BROADCAST: "spark.sql.autoBroadcastJoinThreshold",
    Knob.DRIVER_MEMORY: "spark.driver.memory",
    Knob.DRIVER_OVERHEAD: "spark.driver.memoryOverhead",
}
# Spark still reads these, on any cluster manager, where the current name is not set.
DEPRECATED_NAMES = {
    Knob.OVERHEAD: "spark.yarn.executor.memoryOverhead",
    Knob.DRIVER_OVERHEAD: "spark.yarn.driver.memoryOverhead",
}
COUNTS = (Knob.EXECUTORS, Knob.CORES, Knob.PARTITIONS)
OVERHEAD_OF = {Knob.MEMORY: Knob.OVERHEAD, Knob.DRIVER_MEMORY: Knob.DRIVER_OVERHEAD}
MEMORIES = (*OVERHEAD_OF, *OVERHEAD_OF.values())
USUAL_OVERHEAD = LEAST_OVERHEAD // MIB
LEAST_HEAP = 512  # Spark refuses to start with much less.
MIB_PER_CORE = 8 * 1024  # This much memory costs about as much as a core.
# Without these, Spark samples the heap every ten seconds, and nothing outside it.
MEASURING = {"spark.executor.metrics.pollingInterval": "1s", "spark.executor.processTreeMetrics.enabled": "true"}

_LARGEST = 2**40
_UNSET = {
    Knob.EXECUTORS: 1,
    Knob.CORES: 1,
    Knob.MEMORY: 1024,
    Knob.PARTITIONS: 200,
    Knob.SPLIT: 128,
    Knob.BROADCAST: 10,
    Knob.DRIVER_MEMORY: 1024,
}


def stated_in(settings: Settings) -> Setting:
    """Raises InputError, naming the setting that cannot be read."""
    stated = {}
    for knob, name in SPARK_NAMES.items():
        try:
            if settings.get(name, "auto").strip().lower() != "auto":  # As Databricks allows for partitions.
                stated[knob] = parse_value(knob, settings[name])
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    return stated


def setting_of(settings: Settings, *, runs_on_jvm: bool) -> Setting:
    """With Spark's defaults for what is not stated. Raises InputError."""
    setting = _UNSET | stated_in(settings)
    for role, heap in (("executor", Knob.MEMORY), ("driver", Knob.DRIVER_MEMORY)):
        if (overhead := OVERHEAD_OF[heap]) not in setting:
            deprecated = settings.get(DEPRECATED_NAMES[overhead])
            implied = memory_overhead(settings, role, runs_on_jvm=runs_on_jvm) // MIB
            setting[overhead] = parse_value(overhead, deprecated) if deprecated else max(implied, 1)
    return {knob: min(setting[knob], _LARGEST) for knob in Knob}


def parse_value(knob: Knob, text: str) -> int:
    if knob in COUNTS:
        return max(int(parse_count(text)), 1)
    if knob is Knob.BROADCAST:
        return 0 if text.strip().startswith("-") else math.ceil(parse_size(text) / MIB)
    return max(math.ceil((parse_memory if knob in MEMORIES else parse_size)(text) / MIB), 1)


def as_text(knob: Knob, value: int) -> str:
    if knob in COUNTS:
        return str(value)
    return "-1" if not value else f"{value}m" if value % 1024 else f"{value // 1024}g"


def spark_settings(setting: Mapping[Knob, int]) -> dict[str, str]:
    return {SPARK_NAMES[knob]: as_text(knob, value) for knob, value in setting.items()}


def differences(old: Setting, new: Setting) -> Setting:
    """With the overhead of a heap that changes, since Spark's default for it would change too."""
    changed = {knob for knob in Knob if old[knob] != new[knob]}
    changed |= {overhead for heap, overhead in OVERHEAD_OF.items() if heap in changed}
    return {knob: new[knob] for knob in Knob if knob in changed}


def total_cores(setting: Setting) -> int:
    return setting[Knob.EXECUTORS] * setting[Knob.CORES]


def grid_of(settings: Sequence[Setting]) -> Grid:
    return {knob: np.array([one[knob] for one in settings], float) for knob in Knob}


def row_of(grid: Grid, row: int) -> Setting:
    return {knob: int(grid[knob][row]) for knob in Knob}


def rows_of(grid: Grid, rows: Indices | Mask) -> Grid:
    return {knob: values[rows] for knob, values in grid.items()}


def memory_in(grid: Grid) -> Vector:
    """Of all executors and the driver."""
    executors = grid[Knob.EXECUTORS] * (grid[Knob.MEMORY] + grid[Knob.OVERHEAD])
    return executors + grid[Knob.DRIVER_MEMORY] + grid[Knob.DRIVER_OVERHEAD]


def cores_in(grid: Grid) -> Vector:
    return grid[Knob.EXECUTORS] * grid[Knob.CORES]


def cost_rate(grid: Grid) -> Vector:
    """What a second costs, in cores. The driver counts as one."""
    return cores_in(grid) + 1 + memory_in(grid) / MIB_PER_CORE
