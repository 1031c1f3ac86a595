"""What a driver, a kubelet and the detector would tell the controller of a replayed run."""

from collections.abc import Sequence

from elbowroom.api.objects import (
    Amounts,
    Container,
    DisruptionMarks,
    Pod,
    PodMeta,
    PodSpec,
    PodStatus,
    Resources,
    Spread,
)
from elbowroom.diagnose.causes import Slowed
from elbowroom.diagnose.findings import Reason
from elbowroom.simulate.engine.attempt import Attempt
from elbowroom.simulate.engine.worker import Worker
from elbowroom.spark.records import Executor, Run, RunningTask, Task
from elbowroom.spark.rest import LiveStage

_LATEST_TASKS = 100
_LATEST_OWN_TASKS = 500


def spell_of(worker: Worker, reason: Reason, now: float) -> Slowed:
    first = (worker.done or worker.running)[0].launched
    began = max(worker.slowed_since, first)
    seconds = max(now - began, 0.001) * worker.slots
    return Slowed(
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
        containers=[Container(Resources(Amounts(cpu=f"{worker.guest.cpu_request:f}")))],
        termination_grace_period_seconds=seen.grace_seconds,
        topology_spread_constraints=(Spread("DoNotSchedule"),) * seen.is_tied,
    )
    marks = DisruptionMarks(karpenter="true" * seen.asks_not_to_be_disrupted)
    return Pod(PodMeta(annotations=marks), spec, PodStatus(phase="Running"))


def run_of(attempt: Attempt, slowed: Worker) -> Run:
    """Without tasks."""
    steps = attempt.script.steps
    sizes = {source: steps[source].bytes_per_task for source in {work.source for work in slowed.done}}
    own = Executor(
        id=str(slowed.number),
        cores=slowed.slots,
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
    return [LiveStage(step, 0, "ACTIVE", size, size - stages.left[step]) for step, size in sizes.items()]
