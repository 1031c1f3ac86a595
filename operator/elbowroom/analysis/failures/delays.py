"""What a run lost by waiting for pods, by lacking executors and by running tasks again."""

from collections.abc import Sequence

import numpy as np

from elbowroom.analysis.advice import ManifestFields, manifest_fields
from elbowroom.analysis.arrays import StepFunction
from elbowroom.analysis.breakdown.replay import Replay
from elbowroom.analysis.cores import has_dynamic_allocation
from elbowroom.analysis.failures.pods import PodEvidence, PodLifecycle, scheduler_message
from elbowroom.analysis.finding import MAX_LISTED, Finding, Reason
from elbowroom.analysis.tasks import TaskTable
from elbowroom.api.conf.properties import cores_per_task
from elbowroom.spark.redaction.redact import redact_text
from elbowroom.spark.redaction.secrets import secrets_of_run
from elbowroom.spark.run import Run, Task
from elbowroom.text import capitalised, counted, printable
from elbowroom.units import format_duration

REGISTRATION_SECONDS = 8  # From a container's start until its executor takes tasks.

Gap = tuple[float, float]  # The interval in which one executor was missing.


# An executor takes about the first of these to start, and is late after the second.
_START_SECONDS = {"cluster": (12, 40), "standalone": (5, 30)}
_HELD_BACK_SECONDS = 30  # On Kubernetes and YARN, Spark holds the job's code back this long for its executors.
_SLOW_POD_SECONDS = 60
_MIN_PENDING_SECONDS = 10
_MAX_EXECUTORS = 10_000


def waiting_for_capacity(run: Run | None, pods: PodEvidence, table: TaskTable | None) -> Finding | None:
    """Returns the finding for pods that took much longer than usual to be scheduled or to start."""
    late = [(pod, gap) for pod in (pods.driver, *pods.executors) if pod and (gap := _delay(pod, pods))]
    for_driver = sum(ended - began for pod, (began, ended) in late if pod.executor is None)
    gaps = [gap for pod, gap in late if pod.executor is not None]
    if run and not gaps and not _were_all_created(run, pods):
        gaps = _gaps_in_log(run)
    lost = for_driver + missing_executor_cost(gaps, table, pods) + (_held_back_seconds(run, gaps) if run else 0)
    if lost < _MIN_PENDING_SECONDS / 2:
        return None
    waits = [f"the driver waited {format_duration(for_driver)}"] if for_driver else []
    if gaps:
        longest = format_duration(max(ended - began for began, ended in gaps))
        waits.append(f"{counted(len(gaps), 'executor')} waited {'up to ' * (len(gaps) > 1)}{longest}")
    worst, (_, waited_until) = max(late, key=lambda pair: pair[1][1] - pair[1][0]) if late else (None, (0.0, 0.0))
    # A scheduler can keep a pod pending without marking it unschedulable. That is still a wait for a node.
    is_slow_start = bool(worst and worst.scheduled and not worst.unschedulable and waited_until > worst.scheduled)
    why = printable(redact_text(_wait_reason(worst, is_slow_start), secrets_of_run(run, pods.settings)), 240)
    return Finding(
        reason=Reason.WAITING_FOR_CAPACITY,
        executors=[pod.executor for pod, _ in late if pod.executor][:MAX_LISTED],
        stages=[],
        lost_seconds=round(lost, 1),
        message=f"Waiting for pods cost about {format_duration(lost)}. {capitalised(' and '.join(waits))} {why}.",
        advice=_advice(worst, is_slow_start, manifest_fields(run, pods.application_kind)),
    )


def missing_executor_cost(gaps: Sequence[Gap], table: TaskTable | None, pods: PodEvidence) -> float:
    """Returns how much later the run ended for the executors that it lacked.

    Each second counts by the share of the slots that was missing, and only while tasks were queued for them.
    """
    if not (gaps := [(began, ended) for began, ended in gaps if ended > began]):
        return 0
    missing = StepFunction.of(*np.array(gaps).T)
    if table:
        run = table.run
        present, queued = table.slots, StepFunction.of(table.graph.submitted[table.stage], table.launched)
        slots_each = max(max(executor.cores for executor in run.executors) // cores_per_task(run.settings), 1)
    else:  # Without tasks to tell otherwise, there was work for them all.
        lifetimes = [
            (pod.started + REGISTRATION_SECONDS, pod.left or pods.ended) for pod in pods.executors if pod.started
        ]
        present, queued, slots_each = StepFunction.of(*np.array(lifetimes or [(0, 0)], float).T), missing, 1
    edges = np.unique(np.concatenate([missing.moments, present.moments, queued.moments]))
    lacking = np.minimum(missing.at(edges[:-1]) * slots_each, queued.at(edges[:-1]))
    return float(np.diff(edges) @ (lacking / np.maximum(lacking + present.at(edges[:-1]), 1)))


def rerun_cost(table: TaskTable | None, wasted: Sequence[Task]) -> float:
    """Returns how much later the run ended because these task attempts were thrown away."""
    if not (table and wasted):
        return 0
    return Replay(table).saved(table.seconds * ~np.isin(table.column("id"), [task.id for task in wasted]))


def _advice(pod: PodLifecycle | None, is_slow_start: bool, fields: ManifestFields) -> str:
    if is_slow_start:
        return f"Use a smaller image ({fields.image}), pre-pull it onto the nodes, or shorten the init containers."
    if pod and pod.executor is None:
        less = f"a smaller driver ({fields.driver.core_request}, {fields.driver.memory})"
    else:
        less = (
            f"smaller or fewer executors ({fields.executor.core_request}, {fields.executor.memory}, {fields.instances})"
        )
    return f"Request {less}, loosen the node selector, use a higher priority class, or run when the cluster has room."


def _wait_reason(pod: PodLifecycle | None, is_slow_start: bool) -> str:
    if not pod:
        return "longer than an ordinary start"
    if not is_slow_start:
        return ": ".join(filter(None, ["for a node", scheduler_message(pod)]))
    return f"for the container to start{f' ({pod.waiting.reason})' if pod.waiting else ''}"


def _delay(pod: PodLifecycle, pods: PodEvidence) -> Gap | None:
    given_up = pod.left or pods.ended
    scheduled, started = pod.scheduled or given_up, pod.started or given_up
    if started - scheduled > _SLOW_POD_SECONDS or (pod.waiting and started - scheduled > _MIN_PENDING_SECONDS):
        return pod.created, started
    return (pod.created, scheduled) if scheduled - pod.created > _MIN_PENDING_SECONDS else None


def _were_all_created(run: Run, pods: PodEvidence) -> bool:
    """Whether the pods account for all the executors. Those that a quota blocked show only in the log."""
    in_time = [pod for pod in pods.executors if pod.created < run.started + _START_SECONDS["cluster"][1]]
    return len(in_time) >= max(_requested_executors(run), 1)


def _gaps_in_log(run: Run) -> list[Gap]:
    master = run.settings.get("spark.master", "")
    if (master.startswith("local") and not master.startswith("local-cluster")) or not run.stages:
        return []
    usual, latest = _START_SECONDS["standalone" if master.startswith(("spark://", "local-cluster")) else "cluster"]
    lifetimes = [
        (executor.added, executor.removed or run.ended)
        for executor in run.executors
        if executor.added and executor.id != "driver"
    ]
    if run.tasks and not lifetimes:  # The log does not say when they arrived.
        return []
    alive = StepFunction.of(*np.array(lifetimes or [(0, 0)], float).T)
    if has_dynamic_allocation(run):
        waits = _without_executors(run, alive)
    else:
        reached = np.maximum.accumulate(alive.counts)
        wanted = max(int(reached[-1]), _requested_executors(run), 1)
        arrivals = np.append(alive.moments, run.ended)[np.searchsorted(reached, np.arange(1, wanted + 1))]
        waits = [(run.started, float(arrival)) for arrival in arrivals]
    return [(requested + usual, arrived) for requested, arrived in waits if arrived - requested > latest]


def _requested_executors(run: Run) -> int:
    """Returns spark.executor.instances, which only Kubernetes and YARN respect."""
    text = run.settings.get("spark.executor.instances", "").strip()
    return min(int(text), _MAX_EXECUTORS) if _is_managed(run) and text.isdecimal() and len(text) < 10 else 0


def _is_managed(run: Run) -> bool:
    return run.settings.get("spark.master", "").startswith(("k8s", "yarn"))


def _without_executors(run: Run, alive: StepFunction) -> list[Gap]:
    """Dynamic allocation requests executors when a stage is submitted. The log does not say how many."""
    submitted = np.array(sorted(stage.submitted for stage in run.stages if stage.submitted))
    arrivals = np.append(alive.moments, run.ended)
    first_requested: dict[float, float] = {}
    for moment in submitted[alive.at(submitted) == 0].tolist():
        first_requested.setdefault(float(arrivals[np.searchsorted(alive.moments, moment)]), moment)
    return [(requested, arrived) for arrived, requested in first_requested.items()]


def _held_back_seconds(run: Run, gaps: list[Gap]) -> float:
    """Returns the wait before the job's code starts. No task is queued then, so the gaps' cost leaves it out."""
    if not (run.tasks and _is_managed(run)):
        return 0
    first_stage = min(stage.submitted or run.ended for stage in run.stages)
    has_none = not any(executor.added and executor.added < first_stage for executor in run.executors)
    until = min(run.started + _HELD_BACK_SECONDS, first_stage)
    return max([0, *(min(ended, until) - began for began, ended in gaps if has_none or ended < first_stage)])
