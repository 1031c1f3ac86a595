import pytest
from msgspec.structs import replace

from elbowroom.api.diagnosis import MovePhase
from elbowroom.api.node_load import Bottleneck
from elbowroom.api.runtime_model import RuntimeEstimate
from elbowroom.scheduling.placement.node_fit import FeasibleNode
from elbowroom.scheduling.remediation.decision import decide_move
from elbowroom.spark.run import RunningTask
from tests.builders import START, application, node, pod
from tests.unit.scheduling.remediation.builders import (
    DECOMMISSIONING,
    NOW,
    PEER,
    SLOWED,
    context_for,
    move,
    stage,
)

DYNAMIC = {"spark.dynamicAllocation.enabled": "true"}
APART = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "kubernetes.io/hostname"}]}
LONG_JOB, SUBMITTED = RuntimeEstimate(seconds=4000, low=3000, high=5000), replace(application(), submitted=START)


def lost(ago, reason="The pod was deleted"):
    return replace(PEER, removed=NOW - ago, removal_reason=reason)


def test_a_slowed_executor_with_much_work_left_is_moved():
    decision = decide_move(context_for())
    assert (decision.move, decision.message) == (
        True,
        "moving executor 1 is expected to save 3m20s of runtime at a cost of 49s",
    )


def test_the_settings_in_effect_overrule_the_manifest():
    usual = context_for()
    in_code = replace(usual.driver, resilience=replace(usual.driver.resilience, max_task_failures=1))
    assert decide_move(replace(usual, driver=in_code)).message.endswith("too close to spark.task.maxFailures")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"rules": {"mode": "Observe"}}, "WouldMove"),
        ({"rules": {"moves": {"enabled": False}}}, "WouldMove"),
        ({"rules": {"moves": {"percent": 0}}}, "WouldMove"),
        ({"rules": {"placement": {"enabled": False}}}, "WouldMove"),
        ({"rules": {"moves": {"maxPerAttempt": 0}}}, "BudgetSpent"),
        ({"stages": [stage(20)]}, "NotWorthIt"),
        ({"stages": []}, "NotWorthIt"),
        ({"now": NOW + 60}, "NoFreshEvidence"),
        ({"slowed": replace(SLOWED, is_measured=False)}, "NoNodeStatistics"),
        ({"slowed": replace(SLOWED, began=SLOWED.ended - 5)}, "TooSoon"),
        ({"node": node("a")}, "NodeNotLabelled"),
        ({"feasible_nodes": lambda: []}, "NoBetterNode"),
        (
            {
                "feasible_nodes": lambda: [
                    FeasibleNode("b", 1, frozenset({Bottleneck.DISK})),
                    FeasibleNode("c", 1, None),
                ]
            },
            "NoBetterNode",
        ),
        ({"moves": [move(MovePhase.MOVED, node="b")]}, "NoBetterNode"),
        ({"pod": pod(annotations={"karpenter.sh/do-not-disrupt": "true"})}, "DoNotDisrupt"),
        ({"stages": [stage(100, description="id = 1\nrunId = 2\nbatch = 3")]}, "Streaming"),
        ({"moves": [move(MovePhase.EVICTED)]}, "MoveUnderWay"),
        ({"moves": [move(MovePhase.FAILED)]}, "EarlierMoveFailed"),
        ({"moves": [move(MovePhase.MOVED, helped=False)]}, "EarlierMoveFailed"),
        ({"moves": [move(MovePhase.MOVED)] * 2}, "BudgetSpent"),
        ({"moves": [move(MovePhase.MOVED)], "peers": [lost(500)]}, "BudgetSpent"),
        ({"moves": [move(MovePhase.REFUSED, ago=30)]}, "CoolingDown"),
        ({"peers": [lost(30)]}, "CoolingDown"),
        ({"leaving": ["2"]}, "ExecutorLeaving"),
        ({"own": {"cached_blocks": 1}}, "CachedBlocks"),
        ({"own": {"cached_blocks": 1}, "peers": [PEER], "settings": DECOMMISSIONING}, "CachedBlocks"),
        ({"driver": "it answered 500"}, "DriverStateUnknown"),
        ({"can_steer": False}, "WebhookUnavailable"),
        ({"failed_attempt": "etl-1"}, "EarlierRunFailed"),
        ({"pod": pod(spec={"terminationGracePeriodSeconds": 300})}, "StageEnding"),
        ({"starting_executors": 1}, "StageEnding"),
        ({"stages": [stage(10)], "estimate": LONG_JOB, "application": SUBMITTED}, "StageEnding"),
        ({"stages": [], "estimate": LONG_JOB, "application": SUBMITTED}, "StageEnding"),
        ({"pod": pod(spec={"affinity": {"podAntiAffinity": APART}})}, "TiedToOtherPods"),
        ({"pod": pod(spec={"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]})}, "TiedToOtherPods"),
        ({"cluster_moves": [move(MovePhase.MOVED, 30)]}, "NodeSettling"),
        ({"cluster_moves": [move(MovePhase.EVICTED, 5, node="z")]}, "RoomSpokenFor"),
        ({"cluster_moves": [move(MovePhase.MOVED, 60)] * 2}, "NodeBudgetSpent"),
        ({"cluster_moves": [move(MovePhase.MOVED, 60, node="z")] * 10}, "ClusterBudgetSpent"),
        ({"cluster_moves": [move(MovePhase.MOVED, 900 - n, helped=False) for n in range(4)]}, "MovesDoNotHelp"),
        ({"settings": {"spark.executor.maxNumFailures": "2"}}, "NearFailureLimit"),
        ({"running": [RunningTask(99, 0, "1", NOW, attempt=2)]}, "NearFailureLimit"),
        ({"stages": [stage(100, attempt_id=2)]}, "NearFailureLimit"),
        ({"settings": DYNAMIC, "stages": [stage(1)]}, "NoReplacement"),
    ],
)
def test_each_reason_not_to_move(changes, reason):
    decision = decide_move(context_for(**changes))
    assert (decision.move, decision.reason) == (False, reason)


@pytest.mark.parametrize(
    "changes",
    [
        {"settings": DYNAMIC, "peers": [lost(5, "Executor killed by driver.")]},
        {"cluster_moves": [move(MovePhase.MOVED)] * 20 + [move(MovePhase.REFUSED, 60)] * 20},
        {"cluster_moves": [move(MovePhase.MOVED, 90), move(MovePhase.EVICTED, 400, node="z")]},
        {"stages": [stage(16)], "estimate": LONG_JOB, "application": SUBMITTED},
        {"own": {"cached_blocks": 1}, "rules": {"moves": {"despiteCachedBlocks": True}}},
        {"pod": pod(spec={"topologySpreadConstraints": [{"whenUnsatisfiable": "ScheduleAnyway"}]})},
        {"rules": {"moves": {"streaming": True}}, "stages": [stage(100, description="runId = 2")]},
    ],
)
def test_what_does_not_prevent_a_move(changes):
    assert decide_move(context_for(**changes)).move
