"""Runs whose right answers can be worked out on paper."""

from elbowroom.analysis.diagnose import Evidence
from elbowroom.analysis.finding import Diagnosis
from elbowroom.analysis.tasks import task_table
from elbowroom.spark.run import Executor, Run, Stage, Task
from tests.builders import COMPUTING, START

MIB = 1024**2
NO_INTERFERENCE = Evidence(interference=Diagnosis([]))


def step(seconds, cpu=None, **metrics):
    """One task, which by default computes throughout."""
    return {"run_seconds": seconds, "cpu_seconds": seconds if cpu is None else cpu} | metrics


def run_of(*stages, cores=1, gap=0, operators=COMPUTING, settings=None):
    """Each stage is a list of steps. They run in turn on one executor, with `gap` seconds of driver before each."""
    tasks, records, now = [], [], START
    for number, steps in enumerate(stages):
        free = [submitted := now + gap] * cores
        for one in steps:
            launched = free.pop(free.index(min(free)))
            free.append(launched + one["run_seconds"])
            tasks.append(Task(id=len(tasks), stage=number, executor="1", launched=launched, finished=free[-1], **one))
        now = max(free)
        records.append(Stage(id=number, task_count=len(steps), submitted=submitted, completed=now, operators=operators))
    executors = [Executor(id="1", cores=cores, added=START)]
    known = {"settings": settings or {}, "stages": records, "executors": executors, "tasks": tasks}
    return Run(id="app", name="etl", started=START, ended=now, complete=True, **known)


def table_of(*stages, **options):
    return task_table(run_of(*stages, **options))


def with_a_replacement(wait):
    """Eight tasks of a second. After four the executor leaves, and another comes `wait` seconds later."""
    run = run_of([step(1)] * 8)
    run.executors[0].removed = START + 4
    run.executors.append(Executor(id="2", added=START + 4 + wait))
    for task in run.tasks[4:]:
        task.executor, task.launched, task.finished = "2", task.launched + wait, task.finished + wait
    run.ended = run.stages[0].completed = run.tasks[-1].finished
    return task_table(run)
