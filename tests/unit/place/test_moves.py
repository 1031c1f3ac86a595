import pytest
from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.diagnosis import Move, MovePhase
from elbowroom.api.policy import PolicySpec
from elbowroom.api.resource import moment
from elbowroom.diagnose.causes import find_slowed
from elbowroom.place.fit import Room
from elbowroom.place.moves import Situation, decide_move, follow_up, gain_and_cost
from tests.builders import START, node, plain_detector, pod, run, surroundings, tasks

# Ten tasks of a second, then ten of three.
TASKS = tasks([0.9] * 9 + [0.3] * 10, shuffle_write_bytes=1)
NOW = START + 42
(SLOWED,) = find_slowed(run(TASKS), plain_detector(), {"1": surroundings(0.3, {"spark/hog": 0.7})}, {})


def policy(**spec):
    return PolicySpec.model_validate({"mode": "Steer"} | spec)


def move(phase, ago=600):
    return Move(phase=phase, time=moment(NOW - ago), executor="1", node="a", newest_executor=2, message="")


def situation(**changes):
    usual = Situation(
        now=NOW,
        policy=policy(),
        slowed=SLOWED,
        pod=pod(),
        node=node("a", {names.CPU_PRESSURE: "true"}),
        rooms=[Room("b", 1, short_of_cpu=False)],
        moves=[],
        executors=1,
        cores=1,
        tasks=TASKS,
        remaining_tasks={0: 100},
        migrates_shuffle=True,
    )
    return replace(usual, **changes)


def test_a_slowed_executor_with_much_work_left_is_moved():
    verdict = decide_move(situation())
    assert (verdict.move, verdict.message) == (True, "moving executor 1 should save 3m20s and cost 49s")


def test_shuffle_output_is_a_cost_unless_a_peer_can_take_it():
    assert gain_and_cost(situation(executors=2)) == pytest.approx((25, 15))
    assert gain_and_cost(situation(executors=2, migrates_shuffle=False)) == pytest.approx((25, 24.5))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"policy": policy(mode="Observe")}, "WouldMove"),
        ({"policy": policy(moves={"enabled": False})}, "WouldMove"),
        ({"policy": policy(placement={"enabled": False})}, "PlacementOff"),
        ({"policy": policy(moves={"maxPerAttempt": 0})}, "BudgetSpent"),
        ({"remaining_tasks": {0: 20}}, "NotWorthIt"),
        ({"remaining_tasks": {}}, "NotWorthIt"),
        ({"now": NOW + 60}, "NoFreshEvidence"),
        ({"slowed": replace(SLOWED, is_measured=False)}, "NoNodeStatistics"),
        ({"slowed": replace(SLOWED, began=SLOWED.ended - 5)}, "TooSoon"),
        ({"node": node("a")}, "NodeNotLabelled"),
        ({"rooms": []}, "NoBetterNode"),
        ({"rooms": [Room("b", 1, True), Room("c", 1, None)]}, "NoBetterNode"),
        ({"pod": pod(annotations={"karpenter.sh/do-not-disrupt": "true"})}, "DoNotDisrupt"),
        ({"moves": [move(MovePhase.EVICTED)]}, "MoveUnderWay"),
        ({"moves": [move(MovePhase.FAILED)]}, "EarlierMoveFailed"),
        ({"moves": [move(MovePhase.MOVED)] * 2}, "BudgetSpent"),
        ({"moves": [move(MovePhase.REFUSED, ago=30)]}, "CoolingDown"),
    ],
)
def test_each_reason_to_stay(changes, reason):
    verdict = decide_move(situation(**changes))
    assert (verdict.move, verdict.reason) == (False, reason)


@pytest.mark.parametrize(
    ("before", "executors", "phase", "message"),
    [
        (move(MovePhase.EVICTED, 5), {2: pod(on="b"), 3: pod(on="b", phase="Pending")}, MovePhase.EVICTED, ""),
        (move(MovePhase.EVICTED), {3: pod(on="b")}, MovePhase.MOVED, "executor 1 left a; executor 3 started on b"),
        (move(MovePhase.EVICTED), {3: pod(on="a")}, MovePhase.FAILED, "executor 3 started on the same node"),
        (move(MovePhase.EVICTED), {}, MovePhase.FAILED, "no replacement started"),
        (move(MovePhase.REQUESTED, 5), {}, MovePhase.EVICTED, ""),
        (move(MovePhase.REQUESTED, 5), {1: pod()}, MovePhase.REQUESTED, ""),
        (move(MovePhase.REQUESTED), {1: pod()}, MovePhase.REFUSED, "the request was interrupted"),
    ],
)
def test_how_a_move_turns_out(before, executors, phase, message):
    after = follow_up(before, executors, NOW)
    assert after.phase is phase
    assert after.message.endswith(message)
