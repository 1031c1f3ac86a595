"""The resource usage of a node and its pods over time, from the kubelet, and the neighbour that it implicates."""

from bisect import bisect_left
from collections.abc import MutableMapping
from enum import StrEnum

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from elbowroom.analysis.arrays import Vector
from elbowroom.analysis.finding import CONTENDED_RESOURCE, Reason
from elbowroom.api.node_load import Bottleneck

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
    Bottleneck.CPU: UsageMetric.CPU,
    Bottleneck.MEMORY: UsageMetric.MEMORY,
    Bottleneck.DISK: UsageMetric.DISK,
    Bottleneck.NETWORK: UsageMetric.RECEIVED,
}
_COMPARED_SECONDS = 30
_MIN_USAGE = {UsageMetric.CPU: 0.15, UsageMetric.MEMORY: 2**28, UsageMetric.DISK: 10**6, UsageMetric.RECEIVED: 10**6}
_MIN_SHARE = 0.4  # Of all that the other pods used, or began to use.


class NodeUsage(Struct):
    cores: float
    memory_bytes: float
    # By `namespace/name` of the pod, and `WHOLE_NODE`.
    users: MutableMapping[str, UsageSeries] = field(default_factory=dict)

    def extend(self, later: "NodeUsage") -> None:
        for user, metrics in later.users.items():
            for metric, samples in metrics.items():
                series = self.users.setdefault(user, {}).setdefault(metric, Series())
                for moment, value in zip(samples.times, samples.values, strict=True):
                    if series.times and moment <= series.times[-1]:
                        continue
                    if metric is not UsageMetric.MEMORY and series.values and value < series.values[-1]:
                        # A container restarted, or a device went. Shifting the earlier samples keeps their rates.
                        series.values = [earlier - series.values[-1] + value for earlier in series.values]
                    series.times.append(moment)
                    series.values.append(value)

    def peak_cores(self, user: str, since: float, min_seconds: float = 0) -> float | None:
        """Returns the highest CPU use between two samples since a time, if they cover at least `min_seconds`."""
        series = self.users.get(user, {}).get(UsageMetric.CPU) or Series()
        first = max(bisect_left(series.times, since) - 1, 0)
        times, values = np.array(series.times[first:]), np.array(series.values[first:])
        if times.size <= 1 or times[-1] < since or times[-1] - times[0] < min_seconds:
            return None
        return float((np.diff(values) / np.diff(times).clip(min=_SAME_SAMPLE_SECONDS)).max())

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
    instance_type: str = ""
    driver: str = ""  # The driver's pod, which is not a neighbour even if it shares the node.
    cpu_limit: float | None = None
    usage: NodeUsage | None = None

    @property
    def user(self) -> str:
        return f"{self.namespace}/{self.pod}"

    def series(self, metric: UsageMetric, user: str | None = None) -> Series | None:
        """Returns the samples of a pod, by default the executor's, if there are enough to give a rate."""
        found = self.usage and self.usage.users.get(self.user if user is None else user, {}).get(metric)
        return found if found and len(found.times) > 1 else None


class PeriodUsage(Struct, frozen=True):
    """One node's usage over a period, as seen from one executor."""

    evidence: NodeEvidence
    began: float
    ended: float
    siblings: frozenset[str] = frozenset()  # The application's other executors on the node.

    @property
    def measured_share(self) -> float:
        """The share of the period for which both the executor and the node have been measured."""
        own, node = self.evidence.series(UsageMetric.CPU), self.evidence.series(UsageMetric.CPU, WHOLE_NODE)
        if not (own and node):
            return 0
        measured = min(own.times[-1], node.times[-1], self.ended) - max(own.times[0], node.times[0], self.began)
        return max(measured / max(self.ended - self.began, _SAME_SAMPLE_SECONDS), 0)

    def use(self, metric: UsageMetric, user: str | None = None) -> float:
        """Returns a gauge's mean or a counter's rate. It is zero for a pod that was not there."""
        if not (series := self.evidence.series(metric, user)):
            return 0
        if metric is UsageMetric.MEMORY:
            return float(
                np.interp(np.linspace(self.began, self.ended, 5)[1:], series.times, series.values, left=0).mean()
            )
        if series.values[0] == series.values[-1]:
            return 0
        if (
            metric is UsageMetric.RECEIVED
            and user != WHOLE_NODE
            and (cpu := self.evidence.series(UsageMetric.CPU, user))
        ):
            series = _interpolated_by_cpu(cpu, series)
        times, values = series.times, series.values
        # A pod that was first sampled at zero, or long after its node, had not started. Others' earlier use is unknown.
        node = self.evidence.series(UsageMetric.CPU, WHOLE_NODE)
        delay = 0 if metric is UsageMetric.CPU and not values[0] else _EXTRAPOLATION_SECONDS
        has_arrived = user and node and times[0] > node.times[0] + delay
        began = self.began if has_arrived else max(self.began, times[0])
        ended = max(self.ended, began + 0.01)
        extrapolated = (values[-1] - values[-2]) / (times[-1] - times[-2]) * _EXTRAPOLATION_SECONDS
        before, after = np.interp(
            (began, ended), [*times, times[-1] + _EXTRAPOLATION_SECONDS], [*values, values[-1] + extrapolated]
        )
        return float(after - before) / (ended - began)

    def of_application(self, metric: UsageMetric) -> float:
        return self.use(metric) + sum(self.use(metric, user) for user in self.siblings)

    def of_neighbours(self, metric: UsageMetric) -> dict[str, float]:
        """Returns each other pod's use. The application's own executors compete with it only for CPU."""
        evidence = self.evidence
        excluded = {WHOLE_NODE, evidence.user, f"{evidence.namespace}/{evidence.driver}"}
        excluded |= set() if metric is UsageMetric.CPU else self.siblings
        return (
            {user: self.use(metric, user) for user in evidence.usage.users.keys() - excluded} if evidence.usage else {}
        )

    def before(self) -> "PeriodUsage":
        """Returns the period just before this one, up to the last sample that this one cannot have affected."""
        node = self.evidence.series(UsageMetric.CPU, WHOLE_NODE)
        ended = max((time for time in node.times if time <= self.began), default=self.began) if node else self.began
        return replace(self, began=ended - _COMPARED_SECONDS, ended=ended)


class Neighbour(Struct, frozen=True):
    pod: str  # As `namespace/name`.
    use: float  # Cores, bytes of memory, or bytes per second.


def likely_neighbour(usage: PeriodUsage, reason: Reason) -> Neighbour | None:
    """Returns the pod whose usage rose most when the executor slowed, or else the heaviest user, after CPI2."""
    metric = _METRICS[CONTENDED_RESOURCE[reason]]
    during, before = usage.of_neighbours(metric), usage.before().of_neighbours(metric)
    rises = {pod: during[pod] - before[pod] for pod in during}
    for scores in (rises, during):
        if scores and scores[pod := max(sorted(scores), key=scores.__getitem__)] >= _MIN_USAGE[metric]:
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
