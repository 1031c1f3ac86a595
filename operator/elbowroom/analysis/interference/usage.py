"""What a node and its pods have used over time, as its kubelet measured it."""

from bisect import bisect_left
from enum import StrEnum

from msgspec import Struct, field

WHOLE_NODE = ""
KEPT_SECONDS = 600


class Meter(StrEnum):
    """All but `MEMORY` only ever count up."""

    CPU = "cpu"  # Seconds.
    PERIODS = "periods"  # Of a CPU limit's enforcement.
    THROTTLED = "throttled"  # The periods in which the limit was reached.
    MEMORY = "memory"  # Bytes that cannot be dropped as cached files can.
    DISK = "disk"  # Bytes, read and written.
    RECEIVED = "received"
    CPU_STALL = "cpuStall"  # Seconds of pressure stall. Always zero on cgroup v1.
    MEMORY_STALL = "memoryStall"
    DISK_STALL = "diskStall"


class Series(Struct, array_like=True, gc=False):
    times: list[float] = []
    values: list[float] = []


Meters = dict[Meter, Series]


class NodeUsage(Struct):
    cores: float
    memory_bytes: float
    users: dict[str, Meters] = field(default_factory=dict)  # By `namespace/name` of the pod, and `WHOLE_NODE`.

    def extend(self, later: "NodeUsage") -> None:
        for user, meters in later.users.items():
            for meter, news in meters.items():
                series = self.users.setdefault(user, {}).setdefault(meter, Series())
                for moment, value in zip(news.times, news.values, strict=True):
                    if series.times and moment <= series.times[-1]:
                        continue
                    if meter is not Meter.MEMORY and series.values and value < series.values[-1]:
                        # A container restarted, or a pod took the name of another.
                        series.times, series.values = [], []
                    series.times.append(moment)
                    series.values.append(value)

    def between(self, began: float, ended: float) -> "NodeUsage":
        users: dict[str, Meters] = {}
        for user, meters in self.users.items():
            for meter, series in meters.items():
                kept = slice(bisect_left(series.times, began), bisect_left(series.times, ended))
                if series.times[kept]:
                    users.setdefault(user, {})[meter] = Series(series.times[kept], series.values[kept])
        return NodeUsage(self.cores, self.memory_bytes, users)
