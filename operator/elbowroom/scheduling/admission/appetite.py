"""What a job's executors need of a node, from its profile."""

from msgspec import Struct

from elbowroom.analysis.finding import CONTENDED_RESOURCE
from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.node_load import Bottleneck
from elbowroom.api.profile import ProfileDigest, ResourceDemand

_USUAL_CPU = 0.9
_LEAST_CPU = 0.2
_CPU_BOUND = 0.6
_LEAST_RATE = 2e6  # Bytes a second.


class Appetite(Struct, frozen=True, kw_only=True):
    """Of one running task, in cores and bytes a second. The defaults are for a job that has never run."""

    cpu: float = _USUAL_CPU
    disk: float = 0
    network: float = 0
    needs: frozenset[Bottleneck] = frozenset(Bottleneck)
    slowed_by: frozenset[Bottleneck] = frozenset()

    @property
    def bottleneck(self) -> Bottleneck | None:
        """None for a job that mostly waits for something outside the node."""
        if self.cpu >= _CPU_BOUND:
            return Bottleneck.CPU
        rate, busiest = max((self.disk, Bottleneck.DISK), (self.network, Bottleneck.NETWORK))
        return busiest if rate >= _LEAST_RATE else None


def appetite_of(application: Application, profile: ProfileDigest | None) -> Appetite:
    if not (profile and (demand := profile.status.demand)):
        return Appetite()
    # What slows this very run counts too, or a moved executor's replacement could meet it again.
    said = application.annotations.get(names.DIAGNOSIS, "")
    slowed_by = {
        CONTENDED_RESOURCE[one] for one in CONTENDED_RESOURCE if one in profile.status.slowed_by or f"{one}:" in said
    }
    return appetite_for(demand, frozenset(slowed_by))


def appetite_for(demand: ResourceDemand, slowed_by: frozenset[Bottleneck] = frozenset()) -> Appetite:
    cpu = _USUAL_CPU if demand.cpu_cores is None else min(demand.cpu_cores, 1)
    disk, network = demand.disk_bytes_per_second, demand.network_bytes_per_second
    uses = {
        Bottleneck.CPU: cpu >= _LEAST_CPU,
        Bottleneck.MEMORY: disk >= _LEAST_RATE,  # To cache its shuffle files.
        Bottleneck.DISK: disk >= _LEAST_RATE,
        Bottleneck.NETWORK: network >= _LEAST_RATE,
    }
    needs = frozenset(filter(uses.__getitem__, uses)) | slowed_by
    return Appetite(cpu=cpu, disk=disk, network=network, needs=needs, slowed_by=slowed_by)
