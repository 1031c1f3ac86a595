import pytest

from elbowroom.api.diagnosis import MovePhase
from elbowroom.scheduling.remediation.outcomes import advance_move, evaluate_move
from tests.builders import pod, tasks
from tests.unit.scheduling.remediation.builders import (
    NOW,
    TASKS,
    move,
)


@pytest.mark.parametrize(
    ("shares", "still_slowed", "outcome"),
    [
        ([0.9] * 30, {}, (True, 3)),
        ([0.3] * 30, {}, (False, 1)),
        ([0.9] * 30, {"3": True}, (False, 3)),
        ([0.9] * 30, {"3": False}, (None, None)),
        ([0.3] * 4, {}, (None, None)),
    ],
)
def test_whether_a_move_helped(shares, still_slowed, outcome):
    after = evaluate_move(
        move(MovePhase.MOVED, 0, replacement="3"), TASKS + tasks(shares, "3", start=NOW + 9), still_slowed
    )
    assert (after.helped, after.speedup) == outcome


@pytest.mark.parametrize(
    ("before", "executors", "phase", "message"),
    [
        (move(MovePhase.EVICTED, 5), {2: pod(on="b"), 3: pod(on="b", phase="Pending")}, MovePhase.EVICTED, ""),
        (
            move(MovePhase.EVICTED),
            {3: pod(on="b")},
            MovePhase.MOVED,
            "executor 1 was evicted from a, and executor 3 replaced it on b",
        ),
        (move(MovePhase.EVICTED), {3: pod(on="a")}, MovePhase.FAILED, "executor 3 replaced it on the same node"),
        (move(MovePhase.EVICTED), {}, MovePhase.FAILED, "no replacement started"),
        (move(MovePhase.REQUESTED, 5), {}, MovePhase.EVICTED, ""),
        (move(MovePhase.REQUESTED, 5), {1: pod()}, MovePhase.REQUESTED, ""),
        (move(MovePhase.REQUESTED), {1: pod()}, MovePhase.REFUSED, "interrupted during the eviction request"),
    ],
)
def test_how_a_move_turns_out(before, executors, phase, message):
    after = advance_move(before, executors, NOW)
    assert after.phase is phase
    assert after.message.endswith(message)
