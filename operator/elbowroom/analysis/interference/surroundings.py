"""Where an executor ran, and what it and its neighbours used there during each window."""

import numpy as np
from msgspec import Struct

from elbowroom.analysis.interference.usage import WHOLE_NODE, Meter, NodeUsage, Series
from elbowroom.analysis.interference.windows import Mask, Vector

_STILL_CURRENT_SECONDS = 25.0  # A stock kubelet measures each pod every 10 to 20 s, at moments of its own.
_SAME_READING_SECONDS = 1
_IDLE_CORES = 0.001


class Surroundings(Struct, frozen=True, kw_only=True):
    namespace: str
    pod: str
    node: str
    driver: str = ""  # Its pod, which is no neighbour though it may share the node.
    cpu_limit: float | None = None
    usage: NodeUsage | None = None

    @property
    def user(self) -> str:
        return f"{self.namespace}/{self.pod}"

    def readings(self, began: Vector, ended: Vector) -> "Readings | None":
        return Readings(self.usage, self.user, began, ended, f"{self.namespace}/{self.driver}") if self.usage else None


class Readings:
    """One node's meters over a list of time spans, as seen from one pod."""

    def __init__(self, usage: NodeUsage, user: str, began: Vector, ended: Vector, driver: str = WHOLE_NODE) -> None:
        self.usage = usage
        self.user, self.driver = user, driver
        self.began, self.ended = began, np.maximum(ended, began + 0.01)
        self.middle = (self.began + self.ended) / 2

    def series(self, meter: Meter, user: str | None = None) -> Series | None:
        found = self.usage.users.get(self.user if user is None else user, {}).get(meter)
        return found if found and len(found.times) > 1 else None

    def covered(self) -> Mask:
        """The spans for which both the pod and the node have been measured."""
        own, node = self.series(Meter.CPU), self.series(Meter.CPU, WHOLE_NODE)
        if not (own and node):
            return np.zeros(len(self.began), bool)
        return (self.middle >= max(own.times[0], node.times[0])) & (self.middle <= min(own.times[-1], node.times[-1]))

    def rate(self, meter: Meter, user: str | None = None) -> Vector:
        """For each second. Zero for a pod that was not there."""
        if not (series := self.series(meter, user)) or series.values[0] == series.values[-1]:
            return np.zeros(len(self.began))
        if meter is Meter.RECEIVED and (cpu := self.series(Meter.CPU, user)):
            series = _paced_by(cpu, series)
        times, values = series.times, series.values
        going_on = (values[-1] - values[-2]) / (times[-1] - times[-2]) * _STILL_CURRENT_SECONDS
        known = [*times, times[-1] + _STILL_CURRENT_SECONDS], [*values, values[-1] + going_on]
        rate: Vector = (np.interp(self.ended, *known) - np.interp(self.began, *known)) / (self.ended - self.began)
        return rate

    def level(self, meter: Meter, user: str | None = None) -> Vector:
        series = self.series(meter, user)
        return np.interp(self.middle, series.times, series.values, left=0) if series else np.zeros(len(self.began))

    def of_others(self, meter: Meter) -> dict[str, Vector]:
        measure = self.level if meter is Meter.MEMORY else self.rate
        return {
            user: measure(meter, user) for user in self.usage.users if user not in (WHOLE_NODE, self.user, self.driver)
        }

    def others(self, meter: Meter) -> Vector:
        return sum(self.of_others(meter).values(), np.zeros(len(self.began)))

    def resolution(self) -> Vector:
        """The seconds between the two readings of the pod that each span's middle lies between."""
        times = np.array(series.times if (series := self.series(Meter.CPU)) else [0.0, np.inf])
        gaps: Vector = np.diff(times)[np.clip(np.searchsorted(times, self.middle) - 1, 0, len(times) - 2)]
        return gaps


def _paced_by(cpu: Series, received: Series) -> Series:
    """A pod's network can go unread for half a minute. Receiving takes CPU, so that shows when the bytes came."""
    first, last = received.times[0], received.times[-1]
    times = np.union1d(received.times, [time for time in cpu.times if first < time < last - _SAME_READING_SECONDS])

    def effort(moments: Vector) -> Vector:
        return np.interp(moments, cpu.times, cpu.values) + _IDLE_CORES * (moments - first)

    return Series(times.tolist(), np.interp(effort(times), effort(np.array(received.times)), received.values).tolist())
