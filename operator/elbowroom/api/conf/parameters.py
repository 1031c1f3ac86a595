"""The settings that are tuned, as numbers and as Spark writes them."""

import math
import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated

from msgspec import Struct
from pydantic import AfterValidator

from elbowroom.api.conf.properties import (
    MIN_OVERHEAD,
    SparkConf,
    cores_per_task,
    is_enabled,
    memory_overhead,
    memory_setting,
    min_overhead,
    overhead_factor,
    parse_count,
    parse_memory,
)
from elbowroom.errors import InputError
from elbowroom.units import MIB, parse_size


class Parameter(StrEnum):
    EXECUTORS = "executors"
    CORES = "cores"
    MEMORY = "memory"
    OVERHEAD = "memoryOverhead"
    PARTITIONS = "shufflePartitions"
    SPLIT = "splitSize"
    BROADCAST = "broadcastThreshold"
    DRIVER_MEMORY = "driverMemory"
    DRIVER_OVERHEAD = "driverMemoryOverhead"


Configuration = dict[Parameter, int]  # Sizes are in MiB. A broadcast threshold of 0 is off.

_LEAST = {knob: int(knob is not Parameter.BROADCAST) for knob in Parameter}


def _whole(setting: Configuration) -> Configuration:
    """A setting is read back from a resource that people can edit, and whose keys the API server sorts."""
    whole = {knob: value for knob, least in _LEAST.items() if least <= (value := setting.get(knob, -1)) < 2**53}
    if len(whole) < len(_LEAST):
        raise ValueError("a setting needs a positive value for each of " + ", ".join(Parameter))
    return whole


StoredConfiguration = Annotated[Configuration, AfterValidator(_whole)]

PROPERTY_NAMES = {
    Parameter.EXECUTORS: "spark.executor.instances",
    Parameter.CORES: "spark.executor.cores",
    Parameter.MEMORY: "spark.executor.memory",
    Parameter.OVERHEAD: "spark.executor.memoryOverhead",
    Parameter.PARTITIONS: "spark.sql.shuffle.partitions",
    Parameter.SPLIT: "spark.sql.files.maxPartitionBytes",
    Parameter.BROADCAST: "spark.sql.autoBroadcastJoinThreshold",
    Parameter.DRIVER_MEMORY: "spark.driver.memory",
    Parameter.DRIVER_OVERHEAD: "spark.driver.memoryOverhead",
}
# Spark still reads these, on any cluster manager, where the current name is not set.
DEPRECATED_NAMES = {
    Parameter.OVERHEAD: "spark.yarn.executor.memoryOverhead",
    Parameter.DRIVER_OVERHEAD: "spark.yarn.driver.memoryOverhead",
}
COUNT_PARAMETERS = (Parameter.EXECUTORS, Parameter.CORES, Parameter.PARTITIONS)
OVERHEAD_OF = {Parameter.MEMORY: Parameter.OVERHEAD, Parameter.DRIVER_MEMORY: Parameter.DRIVER_OVERHEAD}
MEMORY_PARAMETERS = (*OVERHEAD_OF, *OVERHEAD_OF.values())
MIN_OVERHEAD_MIB = MIN_OVERHEAD // MIB
MIN_HEAP_MIB = 512  # Spark refuses to start with much less.
# Without these, Spark samples the heap every ten seconds, and nothing outside it.
MEMORY_METRICS_CONF = {
    "spark.executor.metrics.pollingInterval": "1s",
    "spark.executor.processTreeMetrics.enabled": "true",
}

_LARGEST = 2**40
_UNSET = {
    Parameter.EXECUTORS: 1,
    Parameter.CORES: 1,
    Parameter.MEMORY: 1024,
    Parameter.PARTITIONS: 200,
    Parameter.SPLIT: 128,
    Parameter.BROADCAST: 10,
    Parameter.DRIVER_MEMORY: 1024,
}


def parse_parameters(settings: SparkConf) -> Configuration:
    """Raises InputError, naming the setting that cannot be read."""
    stated = {}
    for knob, name in PROPERTY_NAMES.items():
        try:
            if settings.get(name, "auto").strip().lower() != "auto":  # As Databricks allows for partitions.
                stated[knob] = parse_value(knob, settings[name])
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    return stated


def configuration_of(settings: SparkConf, *, runs_on_jvm: bool) -> Configuration:
    """With Spark's defaults for what is not stated. Raises InputError."""
    setting = _UNSET | parse_parameters(settings)
    for role, heap in (("executor", Parameter.MEMORY), ("driver", Parameter.DRIVER_MEMORY)):
        if (overhead := OVERHEAD_OF[heap]) not in setting:
            deprecated = settings.get(DEPRECATED_NAMES[overhead])
            implied = memory_overhead(settings, role, runs_on_jvm=runs_on_jvm) // MIB
            setting[overhead] = parse_value(overhead, deprecated) if deprecated else max(implied, 1)
    return {knob: min(setting[knob], _LARGEST) for knob in Parameter}


def parse_value(knob: Parameter, text: str) -> int:
    if knob in COUNT_PARAMETERS:
        return max(int(parse_count(text)), 1)
    if knob is Parameter.BROADCAST:
        return 0 if text.strip().startswith("-") else math.ceil(parse_size(text) / MIB)
    return max(math.ceil((parse_memory if knob in MEMORY_PARAMETERS else parse_size)(text) / MIB), 1)


def format_value(knob: Parameter, value: int) -> str:
    if knob in COUNT_PARAMETERS:
        return str(value)
    return "-1" if not value else f"{value}m" if value % 1024 else f"{value // 1024}g"


def to_spark_conf(setting: Mapping[Parameter, int]) -> dict[str, str]:
    return {PROPERTY_NAMES[knob]: format_value(knob, value) for knob, value in setting.items()}


def changed_parameters(old: Configuration, new: Configuration) -> Configuration:
    """With the overhead of a heap that changes, since Spark's default for it would change too."""
    changed = {knob for knob in Parameter if old[knob] != new[knob]}
    changed |= {overhead for heap, overhead in OVERHEAD_OF.items() if heap in changed}
    return {knob: new[knob] for knob in Parameter if knob in changed}


def total_cores(setting: Configuration) -> int:
    return setting[Parameter.EXECUTORS] * setting[Parameter.CORES]


TUNING_PROPERTIES = frozenset(
    [
        *PROPERTY_NAMES.values(),
        *DEPRECATED_NAMES.values(),
        *("spark.executor.minMemoryOverhead", "spark.driver.minMemoryOverhead"),
        *(f"spark.{part}.memoryOverheadFactor" for part in ("executor", "driver", "kubernetes")),
        *("spark.kubernetes.executor.request.cores", "spark.kubernetes.driver.request.cores", "spark.driver.cores"),
        "spark.kubernetes.executor.limit.cores",
        *("spark.executor.pyspark.memory", "spark.memory.offHeap.enabled", "spark.memory.offHeap.size"),
    ]
)
_INITIAL_HEAP = re.compile(r"(?:-Xms|-XX:InitialHeapSize=|-XX:MinHeapSize=)(\d{1,12})([kmgt]?)\b", re.IGNORECASE)


class ManifestConf(Struct, frozen=True, kw_only=True):
    """The settings are by Spark's names."""

    settings: dict[str, str] = {}
    untuned: dict[str, str] = {}  # Before tuning changed any, but with a policy's defaults.
    authored: dict[str, str] = {}  # Without those either.
    unset: frozenset[Parameter] = frozenset()  # By its author.
    pinned: frozenset[Parameter] = frozenset()  # Those that something else in the manifest depends on.
    runs_on_jvm: bool = True
    implied: dict[str, str] = {}  # What its operator makes of a setting that is left out.
    program: str | None = None  # The digest of its main class, file and arguments.
    initial_heap: int = 0  # An executor's -Xms, in MiB.

    @property
    def configuration(self) -> Configuration:
        """Raises InputError, like the next two."""
        return self.configuration_of(self.settings)

    @property
    def untuned_configuration(self) -> Configuration:
        return self.configuration_of(self.untuned)

    def configuration_of(self, settings: SparkConf) -> Configuration:
        return configuration_of({**self.implied, **settings}, runs_on_jvm=self.runs_on_jvm)

    @property
    def overhead_factor(self) -> float | None:
        is_stated = self.untuned.keys() & {PROPERTY_NAMES[Parameter.OVERHEAD], DEPRECATED_NAMES[Parameter.OVERHEAD]}
        return None if is_stated else overhead_factor(self.untuned, "executor", runs_on_jvm=self.runs_on_jvm)

    @property
    def min_overhead(self) -> int:
        """The floor of an executor's implied overhead, in MiB. Raises InputError."""
        return min_overhead(self.untuned, "executor") // MIB

    @property
    def extra_memory(self) -> int:
        """An executor's off-heap and PySpark memory, in MiB. Raises InputError."""
        extra = 0 if self.runs_on_jvm else memory_setting(self.settings, "spark.executor.pyspark.memory", 0)
        if is_enabled(self.settings, "spark.memory.offHeap.enabled"):
            extra += parse_size(self.settings.get("spark.memory.offHeap.size", "0"))
        return int(extra // MIB)


def initial_heap_in(settings: SparkConf) -> int:
    """The heap that an executor's Java options start it with, in MiB. The JVM refuses a smaller maximum."""
    options = " ".join(settings.get(f"spark.executor.{kind}JavaOptions", "") for kind in ("default", "extra"))
    sizes = [int(digits) * 1024 ** " kmgt".index(unit.lower()) for digits, unit in _INITIAL_HEAP.findall(options)]
    return max(sizes, default=0) // MIB


def pinned_parameters(settings: SparkConf) -> frozenset[Parameter]:
    has_devices = any(name.startswith("spark.executor.resource.") for name in settings)
    if has_devices or is_enabled(settings, "spark.dynamicAllocation.enabled"):
        return frozenset({Parameter.EXECUTORS, Parameter.CORES})
    return frozenset({Parameter.CORES} if cores_per_task(settings) > 1 else ())
