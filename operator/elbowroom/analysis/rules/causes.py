"""Which findings are only symptoms of which, where both concern the same stage."""

from collections.abc import Iterable

from elbowroom.analysis.finding import Finding, Reason

_SHORT_OF_MEMORY = (Reason.GC_PRESSURE, Reason.SPILL)
_UNDERUSED = (Reason.IDLE_CORES, Reason.LARGE_PARTITIONS)
SYMPTOMS: dict[Reason, tuple[Reason, ...]] = {
    Reason.OUT_OF_MEMORY: _SHORT_OF_MEMORY,
    Reason.SMALL_FILES: (Reason.TINY_TASKS, Reason.IDLE_CORES),
    Reason.CROSS_JOIN: (Reason.DATA_SKEW, Reason.TINY_TASKS, *_UNDERUSED, *_SHORT_OF_MEMORY),
    Reason.LARGE_BROADCAST: (Reason.IDLE_CORES, *_SHORT_OF_MEMORY),
    # A broadcast is one cure for a skewed join, and the skew's advice says so.
    Reason.DATA_SKEW: (*_UNDERUSED, Reason.MISSED_BROADCAST, Reason.MISSING_STATISTICS),
    Reason.LARGE_PARTITIONS: (Reason.IDLE_CORES,),
}


def explained_stages(symptom: Reason, found: Iterable[Finding]) -> set[int]:
    return {stage for one in found if symptom in SYMPTOMS.get(one.reason, ()) for stage in one.stages}
