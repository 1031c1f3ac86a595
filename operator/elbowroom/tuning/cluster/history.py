"""What advice is drawn from: each ended run in brief, and each job's tuning."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from elbowroom.api.diagnosis import RunUsage
from elbowroom.api.tuning import TuningState

HOUR = 3600


class JobKey(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return "/".join(filter(None, self))


class FindingCost(Struct, frozen=True, gc=False):
    reason: str
    seconds: float
    subject: str | None = None  # A table or a path.
    is_fatal: bool = False


class UsageRecord(Struct, frozen=True):
    job: JobKey
    usage: RunUsage
    losses: Sequence[FindingCost] = ()

    def core_seconds_lost(self) -> list[tuple[FindingCost, float]]:
        """A delay holds all of the run's cores. A failure loses the whole run, and whatever else it had lost."""
        usage = self.usage
        if fatal := [one for one in self.losses if one.is_fatal]:
            return [(fatal[0], usage.core_seconds)]
        whole = max(usage.seconds, sum(one.seconds for one in self.losses), 0.001)
        return [(one, usage.core_seconds * one.seconds / whole) for one in self.losses]

    def unexplained_idle(self) -> float:
        """Cores also lie idle while a straggler runs, and that is counted already."""
        return max(self.usage.idle_core_seconds - sum(lost for _, lost in self.core_seconds_lost()), 0)


class ClusterHistory(Struct, frozen=True):
    runs: Sequence[UsageRecord]
    tunings: Mapping[JobKey, TuningState]


def runs_by_job(runs: Sequence[UsageRecord]) -> dict[JobKey, list[UsageRecord]]:
    grouped = defaultdict(list)
    for run in runs:
        grouped[run.job].append(run)
    return dict(sorted(grouped.items()))
