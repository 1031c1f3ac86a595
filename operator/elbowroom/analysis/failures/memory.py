"""The memory that a driver or an executor had, and what to ask for instead."""

import math

from msgspec import Struct

from elbowroom.api.conf.properties import MIN_OVERHEAD, SparkConf, memory_overhead, memory_setting
from elbowroom.errors import InputError
from elbowroom.units import MIB


class Memory(Struct, frozen=True):
    heap: float
    overhead: float

    @property
    def more_heap(self) -> str:
        return as_setting(2 * self.heap)

    @property
    def more_overhead(self) -> str:
        return as_setting(max(2 * self.overhead, self.heap / 4, 1024 * MIB))


def memory_of(settings: SparkConf, role: str, pod_limit: float = 0, spark_version: str = "") -> Memory:
    """A pod's limit is the better evidence of the overhead, whose default depends on the job's language."""
    heap = memory_setting(settings, f"spark.{role}.memory", 1024 * MIB)
    runs_on_jvm = settings.get("spark.kubernetes.resource.type", "java") == "java"
    try:
        implied = memory_overhead(settings, role, runs_on_jvm=runs_on_jvm, spark_version=spark_version)
    except InputError:
        implied = MIN_OVERHEAD
    stated = memory_setting(
        settings, f"spark.yarn.{role}.memoryOverhead", pod_limit - heap if pod_limit > heap else implied
    )
    return Memory(heap, memory_setting(settings, f"spark.{role}.memoryOverhead", stated))


def as_setting(size: float) -> str:
    mebibytes = math.ceil(size / MIB)
    return f"{math.ceil(mebibytes / 1024)}g" if mebibytes % 1024 == 0 or mebibytes > 8192 else f"{mebibytes}m"
