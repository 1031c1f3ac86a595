"""An executor that a neighbour slows, in a context in which it is moved."""

from msgspec.structs import replace

from elbowroom.analysis.interference.slowdowns import find_slowdowns
from elbowroom.api.diagnosis import Move
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.node_load import Bottleneck
from elbowroom.scheduling.contention import ResourceProfile
from elbowroom.scheduling.placement.node_fit import FeasibleNode
from elbowroom.scheduling.placement.rollout import decide_rollout
from elbowroom.scheduling.remediation.context import EvictionContext
from elbowroom.spark.driver_state import DriverState, StageKind, StageState
from elbowroom.spark.rest import LiveStage
from elbowroom.spark.run import Executor
from tests.builders import START, application, load, node, node_evidence, pod, policy, run, tasks, threshold_detector

# Nine tasks of a second, then ten of three.
TASKS = tasks([0.9] * 9 + [0.3] * 10, shuffle_write_bytes=1)
NOW = START + 42
(SLOWED,) = find_slowdowns(run(TASKS), threshold_detector(), {"1": node_evidence(0.3, {"spark/hog": 0.7})}, {})
DECOMMISSIONING = {"spark.decommission.enabled": "true", "spark.storage.decommission.enabled": "true"}
PEER = Executor(id="2", cores=1)


def move(phase, ago=700, **fields):
    usual = {"executor": "1", "node": "a", "newest_executor": 2, "message": ""}
    return Move(phase=phase, time=kubernetes_time(NOW - ago), **usual | fields)


def stage(remaining, **fields):
    usual = {"stage_id": 0, "attempt_id": 0, "status": "ACTIVE", "num_complete_tasks": len(TASKS)}
    return LiveStage(num_tasks=len(TASKS) + remaining, **usual | fields)


def context_for(rules=None, settings=None, peers=(), own=None, **changes):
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
        feasible_nodes=lambda: [FeasibleNode("b", 1, frozenset())],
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
