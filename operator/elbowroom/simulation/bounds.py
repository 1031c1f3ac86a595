"""Fits a run's circumstances into the room that its SparkDiagnosis has."""

from collections.abc import Iterator

from msgspec.structs import replace

from elbowroom.api.diagnosis import StoredTrace
from elbowroom.simulation.background import thinned
from elbowroom.simulation.circumstances import Circumstances, packed

MOST_OTHER_NODES = 8
MOST_EXECUTORS = 1000
LARGEST_TRACE = 6 * 1024
_USUAL_TRACE = 2048  # So that `kubectl describe` stays readable.
_BYTES_PER_NODE = 120
_SPELLS = (48, 24, 12, 8, 5, 3, 2, 1)
_MOST_NODES, _MOST_SPELLS = 170, 1000  # More never fit, and thinning them would take seconds.


def within(circumstances: Circumstances, room: int) -> StoredTrace | None:
    own = len({one.node for one in circumstances.executors})
    room = min(room, _USUAL_TRACE + _BYTES_PER_NODE * own, LARGEST_TRACE)
    return next((kept for kept in map(packed, _ever_smaller(circumstances)) if len(kept.data) <= room), None)


def _ever_smaller(whole: Circumstances) -> Iterator[Circumstances]:
    """Detail in time goes first, then the nodes that it did not use, and then its later executors."""
    less = _cut(whole, _MOST_NODES, MOST_EXECUTORS)
    for most in _SPELLS:
        if sum(min(len(one.background), most) for one in less.nodes) > _MOST_SPELLS:
            continue
        vaguer = [replace(one, background=thinned(one.background, most, whole.until)) for one in less.nodes]
        yield (less := replace(less, nodes=vaguer))
    while len(less.nodes) > 1 or len(less.executors) > 1:
        nodes, executors = len(less.nodes), len(less.executors)
        has_many_executors = nodes == 1 or executors > 8 * nodes
        yield (
            less := _cut(less, nodes, executors * 4 // 5)
            if has_many_executors
            else _cut(less, nodes * 4 // 5, executors)
        )


def _cut(whole: Circumstances, nodes: int, executors: int) -> Circumstances:
    placed = [one for one in whole.executors[:executors] if one.node < nodes]
    return replace(whole, nodes=whole.nodes[:nodes], executors=placed)
