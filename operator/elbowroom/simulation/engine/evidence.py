"""What a driver, a kubelet and the detector would tell the controller of a replayed run."""

from collections.abc import Sequence

from elbowroom.analysis.finding import Reason
from elbowroom.analysis.interference.slowdowns import SlowdownInterval
from elbowroom.api.core import (
    Container,
    DisruptionAnnotations,
    Pod,
    PodMetadata,
    PodSpec,
    PodStatus,
    ResourceRequirements,
    TopologySpreadConstraint,
)
from elbowroom.simulation.engine.attempt import Attempt
from elbowroom.simulation.engine.worker import Worker
from elbowroom.spark.driver_state import DriverState, StageKind, StageState
from elbowroom.spark.rest import LiveStage
from elbowroom.spark.run import Executor, Run, RunningTask, Task

_LATEST_TASKS = 100
_LATEST_OWN_TASKS = 500


def spell_of(worker: Worker, reason: Reason, now: float) -> SlowdownInterval:
    first = (worker.done or worker.running)[0].launched
    began = max(worker.slowed_since, first)
    seconds = max(now - began, 0.001) * worker.slots
    return SlowdownInterval(
        executor=str(worker.number),
        reason=reason,
        stages=[],
        began=began,
        ended=now,
        confidence=1,
        slots=worker.slots,
        task_seconds=seconds,
        lost_task_seconds=seconds * (1 - worker.luck / worker.factor),
        share=1 / worker.factor,
        is_open=True,
        is_latest=True,
        is_measured=True,
    )


def pod_of(attempt: Attempt, worker: Worker) -> Pod:
    seen = attempt.script.trace.circumstances
    spec = PodSpec(
        node_name=worker.member.name if worker.member else "",
        containers=[Container(ResourceRequirements({"cpu": f"{worker.guest.cpu_request:f}"}))],
        termination_grace_period_seconds=seen.grace_seconds,
        topology_spread_constraints=(TopologySpreadConstraint("DoNotSchedule"),) * seen.is_tied,
    )
    marks = DisruptionAnnotations(karpenter="true" * seen.asks_not_to_be_disrupted)
    return Pod(PodMetadata(annotations=marks), spec, PodStatus(phase="Running"))


def run_of(attempt: Attempt, slowed: Worker) -> Run:
    """Without tasks."""
    steps = attempt.script.steps
    sizes = {source: steps[source].bytes_per_task for source in {work.source for work in slowed.done}}
    own = Executor(
        id=str(slowed.number),
        cores=slowed.slots,
        added=slowed.added,
        cached_blocks=sum(steps[work.source].stage.caches for work in slowed.done),
        task_seconds=sum(work.end - work.launched for work in slowed.done),
        shuffle_write_bytes=sum(sizes[work.source] for work in slowed.done),
    )
    others = (one for one in attempt.workers if one is not slowed and one.added is not None)
    executors = [own, *(Executor(id=str(one.number), cores=one.slots) for one in others)]
    return Run(id="", name="", started=0, ended=0, complete=False, executors=executors)


def latest_tasks(attempt: Attempt, workers: Sequence[Worker], slowed: Worker | None = None) -> list[Task]:
    steps, each = attempt.script.steps, max(_LATEST_TASKS // max(len(workers), 1), 1)
    tasks = [
        Task(
            id=work.task,
            stage=work.step,
            executor=str(worker.number),
            launched=work.launched,
            finished=work.end,
            run_seconds=work.end - work.launched,
            shuffle_write_bytes=steps[work.source].bytes_per_task,
        )
        for worker in workers
        for work in worker.done[-(_LATEST_OWN_TASKS if worker is slowed else each) :]
    ]
    return sorted(tasks, key=lambda task: task.finished)


def running_tasks(worker: Worker) -> list[RunningTask]:
    return [RunningTask(work.task, work.step, str(worker.number), work.launched) for work in worker.running]


def open_stages(attempt: Attempt) -> list[LiveStage]:
    stages = attempt.stages
    sizes = {step: max(len(attempt.script.steps[step].tasks), stages.left[step]) for step in stages.open}
    return [
        LiveStage(step, 0, "ACTIVE", size, size - stages.left[step], stages.left[step] - stages.pending(step))
        for step, size in sizes.items()
    ]


def driver_state(attempt: Attempt, run: Run, now: float) -> DriverState:
    """A trace does not say what a result stage writes, so each is taken to be safe to rerun."""
    stages, resilience = attempt.stages, attempt.subject.application.resilience
    slots = sum(executor.cores for executor in run.executors)

    def state_of(place: int) -> StageState:
        step = attempt.script.steps[place]
        is_map, is_active = bool(step.stage.shuffle_write_bytes), place not in stages.ended
        return StageState(
            id=place,
            kind=StageKind.MAP if is_map else StageKind.READ_ONLY,
            pending_tasks=stages.pending(place),
            ended=stages.ended.get(place),
            reads_shuffle=bool(step.stage.shuffle_read_bytes),
            may_be_barrier=len(step.tasks) <= slots and not resilience.is_dynamic,
            is_query_stage=is_map,
            is_in_active_job=is_active or any(reader not in stages.ended for reader in step.readers),
        )

    started = [state_of(place) for place in (*stages.ended, *stages.open)]
    return DriverState(read_at=now, resilience=resilience, executors=run.executors, stages=started)
