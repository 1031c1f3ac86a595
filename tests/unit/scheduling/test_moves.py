import pytest
from msgspec.structs import replace

from elbowroom.analysis.interference.slowdowns import find_slowdowns
from elbowroom.api.diagnosis import Move, MovePhase
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.node_load import Bottleneck, ResourceUsage
from elbowroom.api.runtime_model import RuntimeEstimate
from elbowroom.scheduling.contention import ResourceProfile
from elbowroom.scheduling.placement.node_fit import FeasibleNode
from elbowroom.scheduling.placement.rollout import decide_rollout
from elbowroom.scheduling.remediation.context import EvictionContext, gain_and_cost
from elbowroom.scheduling.remediation.decision import decide_move
from elbowroom.scheduling.remediation.outcomes import advance_move, evaluate_move
from elbowroom.spark.driver_state import DriverState, StageKind, StageState
from elbowroom.spark.rest import LiveStage
from elbowroom.spark.run import Executor, RunningTask
from tests.builders import START, application, load, node, node_evidence, pod, policy, run, tasks, threshold_detector

# Nine tasks of a second, then ten of three.
TASKS = tasks([0.9] * 9 + [0.3] * 10, shuffle_write_bytes=1)
NOW = START + 42
(SLOWED,) = find_slowdowns(run(TASKS), threshold_detector(), {"1": node_evidence(0.3, {"spark/hog": 0.7})}, {})
DECOMMISSIONING = {"spark.decommission.enabled": "true", "spark.storage.decommission.enabled": "true"}
DYNAMIC = {"spark.dynamicAllocation.enabled": "true"}
APART = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "kubernetes.io/hostname"}]}
PEER = Executor(id="2", cores=1)
LONG_JOB, SUBMITTED = RuntimeEstimate(seconds=4000, low=3000, high=5000), replace(application(), submitted=START)


def move(phase, ago=700, **fields):
    usual = {"executor": "1", "node": "a", "newest_executor": 2, "message": ""}
    return Move(phase=phase, time=kubernetes_time(NOW - ago), **usual | fields)


def lost(ago, reason="The pod was deleted"):
    return replace(PEER, removed=NOW - ago, removal_reason=reason)


def stage(remaining, **fields):
    usual = {"stage_id": 0, "attempt_id": 0, "status": "ACTIVE", "num_complete_tasks": len(TASKS)}
    return LiveStage(num_tasks=len(TASKS) + remaining, **usual | fields)


def situation(rules=None, settings=None, peers=(), own=None, **changes):
    job = application(sparkConf={"spark.executor.maxNumFailures": "10"} | (settings or {}))
    executors = [Executor(id="1", cores=1, **own or {}), *peers]
    active = [
        StageState(id=live.stage_id, attempt=live.attempt_id, kind=StageKind.MAP, pending_tasks=live.pending_tasks)
        for live in changes.get("stages", [stage(100)])
    ]
    usual = EvictionContext(
        now=NOW,
        application=job,
        policy=policy(**rules or {}).spec,
        rollout=decide_rollout(job, policy(**rules or {}), is_paused=False),
        profile=ResourceProfile(),
        estimate=None,
        slowed=SLOWED,
        pod=pod(),
        node=node("a", {Bottleneck.CPU.pressure_label: "true"}),
        feasible_nodes=[FeasibleNode("b", 1, frozenset())],
        loads={"b": load()},
        moves=[],
        cluster_moves=[],
        leaving=[],
        run=replace(run(TASKS), executors=executors),
        stages=[stage(100)],
        running=[],
        driver=DriverState(read_at=NOW, resilience=job.resilience, executors=executors, stages=active),
    )
    return replace(usual, **changes)


def test_a_slowed_executor_with_much_work_left_is_moved():
    verdict = decide_move(situation())
    assert (verdict.move, verdict.message) == (
        True,
        "moving executor 1 is expected to save 3m20s of runtime at a cost of 49s",
    )


def test_shuffle_output_is_a_cost_unless_a_peer_can_take_it():
    assert gain_and_cost(situation(peers=[PEER], settings=DECOMMISSIONING)) == pytest.approx((25, 15))
    assert gain_and_cost(situation(peers=[PEER])) == pytest.approx((25, 24.5))


@pytest.mark.parametrize(("grace", "cost"), [(30, 19.75), (60, 15)])
def test_only_what_can_be_handed_over_within_the_grace_period_is_saved(grace, cost):
    leaving = {"own": {"shuffle_write_bytes": 3 * 10**9}, "pod": pod(spec={"terminationGracePeriodSeconds": grace})}
    assert gain_and_cost(situation(peers=[PEER], settings=DECOMMISSIONING, **leaving))[1] == pytest.approx(cost)


def test_a_destination_with_little_to_spare_gains_less():
    crowded = {"b": load(0.6, requested=1, cpu=ResourceUsage(1, 0.6))}
    assert gain_and_cost(situation(loads=crowded, pod=pod(cpu="100m")))[0] == pytest.approx(65)


@pytest.mark.parametrize(("written", "cost"), [(len(TASKS), 49), (10**9, 1049)])
def test_shuffle_output_of_tasks_that_are_no_longer_kept_is_a_cost(written, cost):
    seconds = 1000 + sum(task.finished - task.launched for task in TASKS)
    own = Executor(id="1", task_seconds=seconds, shuffle_write_bytes=written)
    assert gain_and_cost(situation(run=replace(run(TASKS), executors=[own])))[1] == pytest.approx(cost)


def test_cached_blocks_and_running_tasks_are_costs():
    assert gain_and_cost(situation(own={"cached_blocks": 10}))[1] == pytest.approx(59)
    assert gain_and_cost(situation(running=[RunningTask(99, 0, "1", NOW - 30)]))[1] == pytest.approx(59)


def test_a_remote_shuffle_service_keeps_the_shuffle_output():
    celeborn = {"spark.shuffle.manager": "org.apache.spark.shuffle.celeborn.SparkShuffleManager"}
    assert gain_and_cost(situation(settings=celeborn))[1] == pytest.approx(30)


def test_in_the_last_wave_the_stage_waits_for_the_whole_of_the_longest_lost_task():
    peers = [Executor(id=str(number), cores=1) for number in range(2, 11)]
    running = [RunningTask(99, 0, "1", NOW - 300), RunningTask(100, 0, "1", NOW - 30)]

    def added_cost(stages):
        with_tasks, without = (situation(peers=peers, stages=stages, running=tasks) for tasks in (running, []))
        return gain_and_cost(with_tasks)[1] - gain_and_cost(without)[1]

    assert added_cost([stage(100, num_active_tasks=2)]) == pytest.approx(11)
    assert added_cost([stage(2, num_active_tasks=2)]) == pytest.approx(100)


def test_the_settings_in_effect_overrule_the_manifest():
    usual = situation()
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
        ({"feasible_nodes": []}, "NoBetterNode"),
        (
            {"feasible_nodes": [FeasibleNode("b", 1, frozenset({Bottleneck.DISK})), FeasibleNode("c", 1, None)]},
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
        ({"cluster_moves": [move(MovePhase.MOVED, helped=False)] * 4}, "MovesDoNotHelp"),
        ({"settings": {"spark.executor.maxNumFailures": "2"}}, "NearFailureLimit"),
        ({"running": [RunningTask(99, 0, "1", NOW, attempt=2)]}, "NearFailureLimit"),
        ({"stages": [stage(100, attempt_id=2)]}, "NearFailureLimit"),
        ({"settings": DYNAMIC, "stages": [stage(1)]}, "NoReplacement"),
    ],
)
def test_each_reason_to_stay(changes, reason):
    verdict = decide_move(situation(**changes))
    assert (verdict.move, verdict.reason) == (False, reason)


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
def test_what_is_no_reason_to_stay(changes):
    assert decide_move(situation(**changes)).move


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
