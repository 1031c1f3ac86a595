"""A run's tasks as columns, in launch order, with each one's time split by what it was spent on."""

from enum import StrEnum
from operator import attrgetter

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Indices, Mask, Vector, group_sum_before
from elbowroom.analysis.interference.features import runs_other_process
from elbowroom.analysis.interference.slowdowns import HEALTHY_CPU_SHARE
from elbowroom.api.conf.properties import cores_per_task, cpu_limit
from elbowroom.errors import InputError
from elbowroom.spark.run import Run, Stage, Task


class TimeComponent(StrEnum):
    """Spark does not time input, output, spills or other processes. They get the time that it leaves unexplained."""

    CPU = "cpu"
    GC = "gc"
    LAUNCH = "launch"  # The scheduler's delay, unpacking the task, and returning its result.
    OTHER_PROCESS = "otherProcess"  # Such as a Python worker.
    SHUFFLE_FETCH = "shuffleFetch"
    SHUFFLE_WRITE = "shuffleWrite"
    SPILL = "spill"
    INPUT = "input"
    OUTPUT = "output"
    UNEXPLAINED = "unexplained"  # Waiting for a CPU, a lock or another service.


class TaskResource(StrEnum):
    CPU = "cpu"
    DISK = "disk"
    NETWORK = "network"


class TaskTable(Struct, frozen=True, kw_only=True):
    run: Run
    tasks: list[Task]
    stages: list[Stage]  # Those with tasks, in the order of their first.
    rows: list[Indices]  # By stage.
    first_launches: dict[str, float]  # By executor.
    stage: Indices  # By task, as are the rest.
    launched: Vector
    finished: Vector
    read_bytes: Vector
    wave: Vector  # How many tasks of its stage its core had run before it.
    is_executors_first: Mask  # The first of any stage on its core.
    parts: dict[TimeComponent, Vector]
    storage: TaskResource  # What its input and output go through.

    @property
    def seconds(self) -> Vector:
        return self.finished - self.launched

    @property
    def is_first_wave(self) -> Mask:
        is_first: Mask = self.wave == 0
        return is_first

    @property
    def span(self) -> float:
        """From the first task to the last."""
        return float(self.finished.max() - self.launched[0])

    @property
    def has_cpu_times(self) -> bool:
        return any(task.cpu_seconds is not None for task in self.tasks)

    def parts_on(self, resource: TaskResource) -> list[TimeComponent]:
        return {
            TaskResource.CPU: [TimeComponent.CPU, TimeComponent.GC, TimeComponent.LAUNCH, TimeComponent.OTHER_PROCESS],
            TaskResource.DISK: [TimeComponent.SHUFFLE_WRITE, TimeComponent.SPILL],
            TaskResource.NETWORK: [TimeComponent.SHUFFLE_FETCH],
        }[resource] + ([TimeComponent.INPUT, TimeComponent.OUTPUT] if resource == self.storage else [])

    def seconds_on(self, resource: TaskResource) -> Vector:
        return sum((self.parts[part] for part in self.parts_on(resource)), np.zeros(len(self.tasks)))


def task_table(run: Run) -> TaskTable:
    if not (tasks := sorted(run.tasks, key=attrgetter("launched"))):
        raise InputError("has no task that ended, so there is nothing to replay")
    numbers: dict[tuple[int, int], int] = {}
    stage = np.array([numbers.setdefault((task.stage, task.stage_attempt), len(numbers)) for task in tasks], np.intp)
    known = {(one.id, one.attempt): one for one in run.stages}
    stages = [known.get(key) or Stage(id=key[0], attempt=key[1], task_count=0) for key in numbers]
    in_other_process = np.array([runs_other_process(one.operators) for one in stages])[stage]
    names: dict[str, int] = {}
    executor = np.array([names.setdefault(task.executor, len(names)) for task in tasks], np.intp)
    cores = {one.id: one.cores for one in run.executors}
    slots = np.maximum(np.array([cores.get(name, 1) for name in names]) // cores_per_task(run.settings), 1)[executor]
    launched, firsts = _column(tasks, "launched"), np.unique(executor, return_index=True)[1]
    return TaskTable(
        run=run,
        tasks=tasks,
        stages=stages,
        rows=np.split(np.argsort(stage, kind="stable"), np.cumsum(np.bincount(stage))[:-1]),
        first_launches=dict(zip(names, launched[firsts].tolist(), strict=True)),
        stage=stage,
        launched=launched,
        finished=_column(tasks, "finished"),
        read_bytes=_column(tasks, "input_bytes") + _column(tasks, "shuffle_read_bytes"),
        wave=_waves(slots, stage * len(names) + executor),
        is_executors_first=_waves(slots, executor) == 0,
        parts=_split(tasks, in_other_process, _core_speed(run)),
        storage=_storage(run),
    )


def task_table_if_any(run: Run | None) -> TaskTable | None:
    return task_table(run) if run and run.tasks else None


def _storage(run: Run) -> TaskResource:
    """Only SQL plans name their files."""
    on_disk = [node.path.startswith("file:") for query in run.queries for node in query.plan if ":" in node.path]
    is_local = all(on_disk) if on_disk else run.settings.get("spark.master", "").startswith("local")
    return TaskResource.DISK if is_local else TaskResource.NETWORK


def _core_speed(run: Run) -> float:
    """A CPU limit below an executor's cores makes each a slower core."""
    cores = max([1, *(one.cores for one in run.executors if one.id != "driver")])
    return min((cpu_limit(run.settings) or cores) / cores, 1)


def _split(tasks: list[Task], in_other_process: Mask, core_speed: float) -> dict[TimeComponent, Vector]:
    """Spark's timers overlap, so each gets at most what those before it left. The parts add up to the task's time."""
    seconds = _column(tasks, "finished") - _column(tasks, "launched")
    is_silent = np.array([not (task.succeeded or task.run_seconds) for task in tasks])  # Lost with its executor.
    left = np.where(is_silent, seconds, np.minimum(_column(tasks, "run_seconds"), seconds))
    parts = {TimeComponent.LAUNCH: seconds - left}
    timers = {
        TimeComponent.SHUFFLE_FETCH: _column(tasks, "fetch_wait_seconds"),
        TimeComponent.GC: _column(tasks, "gc_seconds"),
        TimeComponent.CPU: _column(tasks, "cpu_seconds"),
        TimeComponent.SHUFFLE_WRITE: _column(tasks, "shuffle_write_seconds"),
    }
    for part, timed in timers.items():
        parts[part] = np.minimum(timed, left)
        left = left - parts[part]
    jvm_threads = np.minimum(parts[TimeComponent.CPU] * (1 / HEALTHY_CPU_SHARE / core_speed - 1), left)
    parts[TimeComponent.CPU] += jvm_threads
    parts[TimeComponent.OTHER_PROCESS] = (left - jvm_threads) * in_other_process
    left = left - jvm_threads - parts[TimeComponent.OTHER_PROCESS]
    moved = {
        TimeComponent.INPUT: _column(tasks, "input_bytes"),
        TimeComponent.OUTPUT: _column(tasks, "output_bytes"),
        TimeComponent.SPILL: 2 * _column(tasks, "disk_spill_bytes"),  # Written, and read back.
    }
    total = sum(moved.values())
    is_shared_out = (total > 0) & np.array([task.cpu_seconds is not None for task in tasks])
    parts |= {part: left * is_shared_out * size / np.maximum(total, 1) for part, size in moved.items()}
    return parts | {TimeComponent.UNEXPLAINED: left * ~is_shared_out}


def _waves(slots: Indices, groups: Indices) -> Vector:
    """By task: how many of its group came before it, over its executor's `slots`."""
    waves: Vector = group_sum_before(groups, np.ones(len(groups))) // slots
    return waves


def _column(tasks: list[Task], name: str) -> Vector:
    """None counts as 0. So does a negative timer, which comes of a clock that was set back."""
    column: Vector = np.fmax(np.fromiter(map(attrgetter(name), tasks), float, len(tasks)), 0)
    return column
