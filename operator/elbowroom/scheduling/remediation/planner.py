"""Chooses the cheapest remedy for a slowed executor: a resize in place, or else an eviction."""

from msgspec import Struct

from elbowroom.analysis.finding import CONTENDED_RESOURCE
from elbowroom.api.reasons import ResizeReason
from elbowroom.scheduling.remediation.resize import ResizeContext, ResizeDecision, decide_resize

# With these, a resize is made, awaited or still possible.
_PRECEDES_EVICTION = (
    *(ResizeReason.HELPS, ResizeReason.WOULD_RESIZE, ResizeReason.RESIZE_UNDER_WAY, ResizeReason.COOLING_DOWN),
    *(ResizeReason.TOO_SOON, ResizeReason.NO_FRESH_EVIDENCE),
)


class Remedy(Struct, frozen=True):
    resize: ResizeDecision
    may_evict: bool  # No resize can help, so `decide_move` is next. Its inputs are costly to gather.


def plan_remedy(context: ResizeContext) -> Remedy:
    resize = decide_resize(context)
    return Remedy(resize, context.slowed.reason in CONTENDED_RESOURCE and resize.reason not in _PRECEDES_EVICTION)
