"""What the kubelet saw on an executor's node while the executor was slow."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median

from msgspec import Struct

BUSY_SHARE = 0.85
# The kubelet measures every 10 to 20 s, and each reading is a mean over the time before it.
_READING_SECONDS = 10.0
_LATEST_READING_SECONDS = 20.0
_WAIT_FOR_NEIGHBOUR_SECONDS = 45.0


class PodReading(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    time: float
    cores: float


class NodeReading(Struct, frozen=True, kw_only=True):
    time: float
    cores: float
    capacity: float
    pods: tuple[PodReading, ...]

    @property
    def busy_share(self) -> float:
        return self.cores / self.capacity


class Surroundings(Struct, frozen=True, kw_only=True):
    """One executor's pod and node."""

    namespace: str
    pod: str
    node: str
    cpu_limit: float | None = None
    readings: Sequence[NodeReading] = ()  # Empty without node statistics.


class Crowding(Struct, frozen=True, kw_only=True):
    is_full: bool
    capacity: float
    own_cores: float = 0.0
    other_cores: float = 0.0
    neighbour: PodReading | None = None  # The hungriest other pod, if it is hungry enough to matter.


def crowding(around: Surroundings, began: float, ended: float) -> Crowding | None:
    """None until readings from within that time have come in."""
    since = began + _READING_SECONDS
    readings = [reading for reading in around.readings if since <= reading.time <= ended + _READING_SECONDS / 2]
    if not readings:
        return None
    capacity, used = readings[-1].capacity, median(reading.cores for reading in readings)
    if used < BUSY_SHARE * capacity:
        return Crowding(is_full=False, capacity=capacity)
    pods = _mean_use(around.readings, since, ended)
    own = pods.pop((around.namespace, around.pod), None)
    is_accounted_for = own is not None and own + sum(pods.values()) >= 0.8 * used
    if own is None or (not is_accounted_for and ended - began < _WAIT_FOR_NEIGHBOUR_SECONDS):
        return None
    hungriest = max(pods, key=lambda pod: pods[pod], default=None)
    neighbour = PodReading(*hungriest, ended, pods[hungriest]) if hungriest else None
    return Crowding(
        is_full=True,
        capacity=capacity,
        own_cores=own,
        other_cores=used - own,
        neighbour=neighbour if neighbour and neighbour.cores >= 0.15 * capacity else None,
    )


def _mean_use(readings: Sequence[NodeReading], since: float, until: float) -> dict[tuple[str, str], float]:
    """A pod that has no reading within the time is given its next one, if that follows closely."""
    seen: dict[tuple[str, str], dict[float, float]] = defaultdict(dict)
    for reading in readings:
        for pod in reading.pods:
            if since <= pod.time <= until + _LATEST_READING_SECONDS:
                seen[pod.namespace, pod.name][pod.time] = pod.cores
    return {
        pod: fmean([cores for time, cores in use.items() if time <= until] or [use[min(use)]])
        for pod, use in seen.items()
    }
