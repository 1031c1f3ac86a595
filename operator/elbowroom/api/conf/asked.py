"""What a manifest says of the settings that are tuned."""

import re

from msgspec import Struct

from elbowroom.api.conf.setting import DEPRECATED_NAMES, SPARK_NAMES, Knob, Setting, setting_of
from elbowroom.api.conf.settings import Settings, cores_per_task, is_on, min_overhead, overhead_factor, size_of
from elbowroom.units import MIB, parse_size

READ_SETTINGS = frozenset(
    [
        *SPARK_NAMES.values(),
        *DEPRECATED_NAMES.values(),
        *("spark.executor.minMemoryOverhead", "spark.driver.minMemoryOverhead"),
        *(f"spark.{part}.memoryOverheadFactor" for part in ("executor", "driver", "kubernetes")),
        *("spark.kubernetes.executor.request.cores", "spark.kubernetes.driver.request.cores", "spark.driver.cores"),
        "spark.kubernetes.executor.limit.cores",
        *("spark.executor.pyspark.memory", "spark.memory.offHeap.enabled", "spark.memory.offHeap.size"),
    ]
)
_INITIAL_HEAP = re.compile(r"(?:-Xms|-XX:InitialHeapSize=|-XX:MinHeapSize=)(\d{1,12})([kmgt]?)\b", re.IGNORECASE)


class Asked(Struct, frozen=True, kw_only=True):
    """The settings are by Spark's names."""

    settings: dict[str, str] = {}
    untuned: dict[str, str] = {}  # Before tuning changed any, but with a policy's defaults.
    authored: dict[str, str] = {}  # Without those either.
    unset: frozenset[Knob] = frozenset()  # By its author.
    pinned: frozenset[Knob] = frozenset()  # Those that something else in the manifest depends on.
    runs_on_jvm: bool = True
    implied: dict[str, str] = {}  # What its operator makes of a setting that is left out.
    program: str | None = None  # The digest of its main class, file and arguments.
    initial_heap: int = 0  # An executor's -Xms, in MiB.

    @property
    def setting(self) -> Setting:
        """Raises InputError, like the next two."""
        return self.setting_in(self.settings)

    @property
    def written(self) -> Setting:
        return self.setting_in(self.untuned)

    def setting_in(self, settings: Settings) -> Setting:
        return setting_of({**self.implied, **settings}, runs_on_jvm=self.runs_on_jvm)

    @property
    def overhead_factor(self) -> float | None:
        is_stated = self.untuned.keys() & {SPARK_NAMES[Knob.OVERHEAD], DEPRECATED_NAMES[Knob.OVERHEAD]}
        return None if is_stated else overhead_factor(self.untuned, "executor", runs_on_jvm=self.runs_on_jvm)

    @property
    def min_overhead(self) -> int:
        """The floor of an executor's implied overhead, in MiB. Raises InputError."""
        return min_overhead(self.untuned, "executor") // MIB

    @property
    def extra_memory(self) -> int:
        """An executor's off-heap and PySpark memory, in MiB. Raises InputError."""
        extra = 0 if self.runs_on_jvm else size_of(self.settings, "spark.executor.pyspark.memory", 0)
        if is_on(self.settings, "spark.memory.offHeap.enabled"):
            extra += parse_size(self.settings.get("spark.memory.offHeap.size", "0"))
        return int(extra // MIB)


def initial_heap_in(settings: Settings) -> int:
    """The heap that an executor's Java options start it with, in MiB. The JVM refuses a smaller maximum."""
    options = " ".join(settings.get(f"spark.executor.{kind}JavaOptions", "") for kind in ("default", "extra"))
    sizes = [int(digits) * 1024 ** " kmgt".index(unit.lower()) for digits, unit in _INITIAL_HEAP.findall(options)]
    return max(sizes, default=0) // MIB


def pinned_by(settings: Settings) -> frozenset[Knob]:
    has_devices = any(name.startswith("spark.executor.resource.") for name in settings)
    if has_devices or is_on(settings, "spark.dynamicAllocation.enabled"):
        return frozenset({Knob.EXECUTORS, Knob.CORES})
    return frozenset({Knob.CORES} if cores_per_task(settings) > 1 else ())
