"""The resource usage of a node and its pods over time, from the kubelet, and the neighbour that it implicates."""

from bisect import bisect_left
from enum import StrEnum

import numpy as np
from msgspec import Struct, field

from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.analysis.finding import Reason

WHOLE_NODE = ""
RETENTION_SECONDS = 600

_EXTRAPOLATION_SECONDS = 25.0  # A stock kubelet measures each pod every 10 to 20 s, at moments of its own.
_SAME_SAMPLE_SECONDS = 1
_IDLE_CORES = 0.001


class UsageMetric(StrEnum):
    """`MEMORY` is a gauge, and the others are counters."""

    CPU = "cpu"  # CPU seconds.
    MEMORY = "memory"  # Bytes that the kernel cannot reclaim: with tmpfs, and without the page cache.
    DISK = "disk"  # Bytes, read and written.
    RECEIVED = "received"
    # The rest are kept only for executors, and are those of Spark's container.
    PERIODS = "periods"  # CFS periods.
    THROTTLED = "throttled"  # The periods in which the limit was reached.
    CPU_STALL = "cpuStall"  # Seconds in which all its threads were stalled (PSI). Always zero on cgroup v1.
    MEMORY_STALL = "memoryStall"
    DISK_STALL = "diskStall"


class Series(Struct, array_like=True, gc=False):
    times: list[float] = []
    values: list[float] = []


UsageSeries = dict[UsageMetric, Series]

# How a neighbour is chosen.
_METRICS = {
    Reason.CPU_CONTENTION: UsageMetric.CPU,
    Reason.MEMORY_CONTENTION: UsageMetric.MEMORY,
    Reason.DISK_CONTENTION: UsageMetric.DISK,
    Reason.NETWORK_CONTENTION: UsageMetric.RECEIVED,
}
_MIN_USAGE = {UsageMetric.CPU: 0.15, UsageMetric.MEMORY: 2**28, UsageMetric.DISK: 10**6, UsageMetric.RECEIVED: 10**6}
_MIN_SHARE = 0.4  # Of all that the other pods used, or began to use.


class NodeUsage(Struct):
    cores: float
    memory_bytes: float
    users: dict[str, UsageSeries] = field(default_factory=dict)  # By `namespace/name` of the pod, and `WHOLE_NODE`.

    def extend(self, later: "NodeUsage") -> None:
        for user, metrics in later.users.items():
            for metric, samples in metrics.items():
                series = self.users.setdefault(user, {}).setdefault(metric, Series())
                for moment, value in zip(samples.times, samples.values, strict=True):
                    if series.times and moment <= series.times[-1]:
                        continue
                    if metric is not UsageMetric.MEMORY and series.values and value < series.values[-1]:
                        # A container restarted, or a pod took the name of another.
                        series.times, series.values = [], []
                    series.times.append(moment)
                    series.values.append(value)

    def between(self, began: float, ended: float) -> "NodeUsage":
        users: dict[str, UsageSeries] = {}
        for user, metrics in self.users.items():
            for metric, series in metrics.items():
                kept = slice(bisect_left(series.times, began), bisect_left(series.times, ended))
                if series.times[kept]:
                    users.setdefault(user, {})[metric] = Series(series.times[kept], series.values[kept])
        return NodeUsage(self.cores, self.memory_bytes, users)


class NodeEvidence(Struct, frozen=True, kw_only=True):
    """Where an executor ran, and the usage of that node."""

    namespace: str
    pod: str
    node: str
    driver: str = ""  # The driver's pod, which is not a neighbour even if it shares the node.
    cpu_limit: float | None = None
    usage: NodeUsage | None = None

    @property
    def user(self) -> str:
        return f"{self.namespace}/{self.pod}"

    def window_usage(self, began: Vector, ended: Vector) -> "WindowUsage | None":
        return (
            WindowUsage(self.usage, self.user, began, ended, f"{self.namespace}/{self.driver}") if self.usage else None
        )


class WindowUsage:
    """One node's usage over a list of windows, as seen from one pod. `user` defaults to that pod."""

    def __init__(self, usage: NodeUsage, user: str, began: Vector, ended: Vector, driver: str = WHOLE_NODE) -> None:
        self.usage = usage
        self.user, self.driver = user, driver
        self.began, self.ended = began, np.maximum(ended, began + 0.01)
        self.middle = (self.began + self.ended) / 2

    def series(self, metric: UsageMetric, user: str | None = None) -> Series | None:
        found = self.usage.users.get(self.user if user is None else user, {}).get(metric)
        return found if found and len(found.times) > 1 else None

    def covered(self) -> Mask:
        """Returns the windows in which both the pod and the node were measured."""
        own, node = self.series(UsageMetric.CPU), self.series(UsageMetric.CPU, WHOLE_NODE)
        if not (own and node):
            return np.zeros(len(self.began), bool)
        return (self.middle >= max(own.times[0], node.times[0])) & (self.middle <= min(own.times[-1], node.times[-1]))

    def rate(self, metric: UsageMetric, user: str | None = None) -> Vector:
        """Returns a counter's increase per second, which is zero for a pod that was not there."""
        if not (series := self.series(metric, user)) or series.values[0] == series.values[-1]:
            return np.zeros(len(self.began))
        if metric is UsageMetric.RECEIVED and (cpu := self.series(UsageMetric.CPU, user)):
            series = _interpolated_by_cpu(cpu, series)
        times, values = series.times, series.values
        extrapolated = (values[-1] - values[-2]) / (times[-1] - times[-2]) * _EXTRAPOLATION_SECONDS
        known = [*times, times[-1] + _EXTRAPOLATION_SECONDS], [*values, values[-1] + extrapolated]
        rate: Vector = (np.interp(self.ended, *known) - np.interp(self.began, *known)) / (self.ended - self.began)
        return rate

    def level(self, metric: UsageMetric, user: str | None = None) -> Vector:
        series = self.series(metric, user)
        return np.interp(self.middle, series.times, series.values, left=0) if series else np.zeros(len(self.began))

    def of_others(self, metric: UsageMetric) -> dict[str, Vector]:
        measure = self.level if metric is UsageMetric.MEMORY else self.rate
        return {
            user: measure(metric, user) for user in self.usage.users if user not in (WHOLE_NODE, self.user, self.driver)
        }

    def others(self, metric: UsageMetric) -> Vector:
        return sum(self.of_others(metric).values(), np.zeros(len(self.began)))

    def resolution(self) -> Vector:
        """Returns the seconds between the pod's two samples on either side of each window's middle."""
        times = np.array(series.times if (series := self.series(UsageMetric.CPU)) else [0.0, np.inf])
        gaps: Vector = np.diff(times)[np.clip(np.searchsorted(times, self.middle) - 1, 0, len(times) - 2)]
        return gaps


class Neighbour(Struct, frozen=True):
    pod: str  # As `namespace/name`.
    use: float  # Cores, bytes of memory, or bytes per second.


def likely_neighbour(usage: WindowUsage, reason: Reason, slow: Mask, healthy: Mask) -> Neighbour | None:
    """Returns the pod whose usage rose most when the executor was slow, or else the heaviest user, after CPI2."""
    metric, seconds = _METRICS[reason], usage.ended - usage.began
    use = usage.of_others(metric)
    during = {pod: float(np.average(amounts[slow], weights=seconds[slow])) for pod, amounts in use.items()}
    rises = {}
    if healthy.any():
        rises = {pod: during[pod] - float(np.average(use[pod][healthy], weights=seconds[healthy])) for pod in use}
    for scores in (rises, during):
        if scores and scores[pod := max(scores, key=scores.__getitem__)] >= _MIN_USAGE[metric]:
            stands_out = scores[pod] >= _MIN_SHARE * sum(max(score, 0) for score in scores.values())
            return Neighbour(pod, during[pod]) if stands_out else None
    return None


def _interpolated_by_cpu(cpu: Series, received: Series) -> Series:
    """Fills in a pod's network counter, which can go unsampled for half a minute.

    Receiving takes CPU, so the CPU counter shows when the bytes arrived.
    """
    first, last = received.times[0], received.times[-1]
    times = np.union1d(received.times, [time for time in cpu.times if first < time < last - _SAME_SAMPLE_SECONDS])

    def cpu_seconds(moments: Vector) -> Vector:
        return np.interp(moments, cpu.times, cpu.values) + _IDLE_CORES * (moments - first)

    return Series(
        times.tolist(), np.interp(cpu_seconds(times), cpu_seconds(np.array(received.times)), received.values).tolist()
    )
