"""What Spark properties say about an application's executors, event log and UI."""

import re
from collections.abc import Callable, Mapping

from msgspec import Struct

from elbowroom.errors import InputError
from elbowroom.text import printable
from elbowroom.units import MIB, parse_quantity, parse_size

Settings = Mapping[str, str]

_LARGEST_INT = 2**31 - 1
LEAST_OVERHEAD = 384 * MIB
_DEFAULT_UI_PORT = 4040
_MAX_EXECUTORS = "spark.dynamicAllocation.maxExecutors"
# Spark starts with the largest of these and `spark.executor.instances`.
_INITIAL_EXECUTORS = ("spark.dynamicAllocation.initialExecutors", "spark.dynamicAllocation.minExecutors")
# A secret key may hold slashes. Azure's `container@account` has no colon, and `host:8020/ann@corp` has a port.
_LOGIN = re.compile(r"://[^/:\[]*:(?!\d{1,5}/).*@", re.DOTALL)


class Sizing(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Traces store this, so a new field needs a default."""

    executors: int  # Under dynamic allocation: `maxExecutors`, or the initial count if there is no ceiling.
    cores: int  # For each executor, as are the requests.
    cpu_request: float
    memory_request: float
    initial_executors: int | None = None  # Only under dynamic allocation.
    has_ceiling: bool = True

    @property
    def total_cores(self) -> int:
        return self.executors * self.cores


def is_on(settings: Settings, name: str, default: bool = False) -> bool:
    return settings.get(name, str(default)).strip().lower() == "true"


def sizing_of(settings: Settings, *, runs_on_jvm: bool, spark_version: str = "") -> Sizing:
    """Raises InputError, naming the setting, where Spark would refuse it too."""
    executors = _read(settings, "spark.executor.instances", parse_count, 1)
    initial, has_ceiling = None, True
    if is_on(settings, "spark.dynamicAllocation.enabled"):
        initial = int(max(1, executors, *(_read(settings, name, parse_count, 0) for name in _INITIAL_EXECUTORS)))
        executors, has_ceiling = _read(settings, _MAX_EXECUTORS, parse_count, initial), _MAX_EXECUTORS in settings
    cores = _read(settings, "spark.executor.cores", parse_count, 1)
    memory = _heap(settings, "executor")
    memory += memory_overhead(settings, "executor", runs_on_jvm=runs_on_jvm, spark_version=spark_version)
    if not runs_on_jvm and settings.get("spark.kubernetes.resource.type", "python") == "python":
        memory += _whole_mib(_read(settings, "spark.executor.pyspark.memory", parse_memory, 0))
    if is_on(settings, "spark.memory.offHeap.enabled"):
        memory += _whole_mib(_read(settings, "spark.memory.offHeap.size", parse_size, 0))
    return Sizing(
        executors=max(int(executors), 1),
        cores=max(int(cores), 1),
        cpu_request=_read(settings, "spark.kubernetes.executor.request.cores", parse_quantity, cores),
        memory_request=memory,
        initial_executors=initial,
        has_ceiling=has_ceiling,
    )


def memory_overhead(settings: Settings, role: str, *, runs_on_jvm: bool, spark_version: str = "") -> int:
    """The bytes that Spark adds to the heap of the "driver" or an "executor" when it sizes the pod.

    An explicit `memoryOverhead` wins, even below the minimum. Otherwise it is the factor times the heap, and at least
    the minimum. Raises InputError, naming the setting.
    """
    implied = overhead_factor(settings, role, runs_on_jvm=runs_on_jvm) * _heap(settings, role)
    default = max(implied, min_overhead(settings, role, spark_version))
    return _whole_mib(_read(settings, f"spark.{role}.memoryOverhead", parse_memory, default))


def min_overhead(settings: Settings, role: str, spark_version: str = "") -> int:
    """The floor of a role's implied overhead, in bytes. Raises InputError, naming the setting.

    Spark reads `minMemoryOverhead` from version 4. If the version is not known, the setting is taken to apply.
    """
    if re.match(r"v?[123]\.", spark_version.strip()):
        return LEAST_OVERHEAD
    return _whole_mib(_read(settings, f"spark.{role}.minMemoryOverhead", parse_memory, LEAST_OVERHEAD))


def overhead_factor(settings: Settings, role: str, *, runs_on_jvm: bool) -> float:
    """For the "driver" or an "executor". Raises InputError, naming the setting."""
    shared = _read(settings, "spark.kubernetes.memoryOverheadFactor", parse_quantity, 0.1 if runs_on_jvm else 0.4)
    return _read(settings, f"spark.{role}.memoryOverheadFactor", parse_quantity, shared)


def size_of(settings: Settings, name: str, default: float) -> float:
    try:
        return parse_memory(settings.get(name, ""))
    except InputError:
        return default


def cpu_limit(settings: Settings) -> float | None:
    """The executor pods' own limit, in cores."""
    try:
        return parse_quantity(settings.get("spark.kubernetes.executor.limit.cores", "")) or None
    except InputError:
        return None


def cores_per_task(settings: Settings) -> int:
    try:
        return max(int(_read(settings, "spark.task.cpus", parse_count, 1)), 1)
    except InputError:
        return 1


def event_log_directory(settings: Settings) -> str | None:
    """None where no log is written. A password or signature in the location is dropped: we use our own access."""
    if not is_on(settings, "spark.eventLog.enabled"):
        return None
    directory = settings.get("spark.eventLog.dir", "/tmp/spark-events").strip().partition("?")[0]
    return _LOGIN.sub("://", directory, count=1)


def ui_port(settings: Settings) -> int | None:
    """None where the UI is off, or its port cannot be known beforehand."""
    port = settings.get("spark.ui.port", str(_DEFAULT_UI_PORT)).strip()
    usable = port.isascii() and port.isdecimal() and len(port) <= 5 and 1024 <= int(port) <= 65535
    return int(port) if usable and is_on(settings, "spark.ui.enabled", default=True) else None


def _heap(settings: Settings, role: str) -> int:
    return _whole_mib(_read(settings, f"spark.{role}.memory", parse_memory, 1024 * MIB))


def _whole_mib(size: float) -> int:
    """Spark rounds each term of a pod's memory down to whole MiB before it adds them."""
    return int(size // MIB) * MIB


def _read(settings: Settings, name: str, parse: Callable[[str], float], default: float) -> float:
    try:
        return parse(settings[name]) if name in settings else default
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def parse_count(text: str) -> float:
    digits = text.strip()
    if not (digits.isascii() and digits.isdecimal() and len(digits) <= 10):
        raise InputError(f'"{printable(text, 40)}" is not a whole number')
    if int(digits) > _LARGEST_INT:
        raise InputError(f"{digits} is over Spark's limit of {_LARGEST_INT}")
    return int(digits)


def parse_memory(text: str) -> float:
    return parse_size(text) * (MIB if text.strip().isdecimal() else 1)  # Spark reads a bare number as MiB.
