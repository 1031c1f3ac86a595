"""What a manifest says of the settings that are tuned."""

from msgspec import Struct

from elbowroom.spark.settings import Settings, cores_per_task, is_on, overhead_factor
from elbowroom.tune.setting import SPARK_NAMES, Knob, Setting, setting_of

READ_SETTINGS = frozenset(
    [
        *SPARK_NAMES.values(),
        *(f"spark.{part}.memoryOverheadFactor" for part in ("executor", "driver", "kubernetes")),
        *("spark.kubernetes.executor.request.cores", "spark.kubernetes.driver.request.cores", "spark.driver.cores"),
        "spark.kubernetes.executor.limit.cores",
        *("spark.executor.pyspark.memory", "spark.memory.offHeap.enabled", "spark.memory.offHeap.size"),
    ]
)


class Asked(Struct, frozen=True, kw_only=True):
    """The settings are by Spark's names."""

    settings: dict[str, str] = {}
    untuned: dict[str, str] = {}  # Before tuning changed any, but with a policy's defaults.
    authored: dict[str, str] = {}  # Without those either.
    unset: frozenset[Knob] = frozenset()  # By its author.
    pinned: frozenset[Knob] = frozenset()  # Those that something else in the manifest depends on.
    runs_on_jvm: bool = True
    implied: dict[str, str] = {}  # What its operator makes of a setting that is left out.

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
        is_stated = SPARK_NAMES[Knob.OVERHEAD] in self.untuned
        return None if is_stated else overhead_factor(self.untuned, "executor", runs_on_jvm=self.runs_on_jvm)


def pinned_by(settings: Settings) -> frozenset[Knob]:
    has_devices = any(name.startswith("spark.executor.resource.") for name in settings)
    if has_devices or is_on(settings, "spark.dynamicAllocation.enabled"):
        return frozenset({Knob.EXECUTORS, Knob.CORES})
    return frozenset({Knob.CORES} if cores_per_task(settings) > 1 else ())
