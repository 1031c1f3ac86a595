"""A policy's defaults, for what a job leaves unset."""

from collections.abc import Mapping

from elbowroom.api.conf.setting import COUNTS, LEAST_HEAP, OVERHEAD_OF, Knob, Setting, as_text, parse_value
from elbowroom.api.schema import Schema
from elbowroom.tuning.job.aim import Count, Size


class Defaults(Schema):
    """In Enforce, each is set at admission where an application states no value of its own."""

    executors: Count | None = None
    """Not under dynamic allocation."""
    cores: Count | None = None
    """Of one executor."""
    memory: Size | None = None
    """An executor's heap, such as 2g or 2Gi."""
    memory_overhead: Size | None = None
    """An executor's memory outside the heap."""
    shuffle_partitions: Count | None = None
    """spark.sql.shuffle.partitions."""
    split_size: Size | None = None
    """spark.sql.files.maxPartitionBytes."""
    broadcast_threshold: Size | None = None
    """spark.sql.autoBroadcastJoinThreshold, where 0m is off."""
    driver_memory: Size | None = None
    """The driver's heap."""
    driver_memory_overhead: Size | None = None
    """The driver's memory outside the heap."""

    @property
    def setting(self) -> Setting:
        stated = self.model_dump(exclude_none=True)
        return {knob: parse_value(knob, str(stated[knob])) for knob in Knob if knob in stated}

    @property
    def contradiction(self) -> str | None:
        too_small = (knob for knob, size in self.setting.items() if knob in OVERHEAD_OF and size < LEAST_HEAP)
        return next((f"{knob} is under the {LEAST_HEAP}m that Spark needs" for knob in too_small), None)


def defaults_of(setting: Mapping[Knob, int]) -> Defaults:
    return Defaults.model_validate({knob: n if knob in COUNTS else as_text(knob, n) for knob, n in setting.items()})
