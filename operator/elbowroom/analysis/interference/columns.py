"""A run's successful tasks as NumPy columns, grouped by node, with stand-ins for long tasks that are still running."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, reduce
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from elbowroom.analysis.arrays import (
    Indices,
    Mask,
    Vector,
    compacted,
    group_numbers,
    group_quantile,
    group_sum,
    task_column,
)
from elbowroom.analysis.finding import sorted_executors
from elbowroom.analysis.interference.usage import NodeEvidence, UsageMetric
from elbowroom.api.conf.properties import cores_per_task, cpu_limit
from elbowroom.spark.run import Run, RunningTask, Task

HEALTHY_CPU_SHARE = 0.9  # What a task gets on an idle node, beside the JVM's compiler and collector threads.
OVERLAP_SECONDS = 0.1  # Spark launches a task before it has marked the last one finished.
SILENT_SECONDS = 15.0
TICK = 0.001  # Spark's clock.
IO_KINDS = {
    "input": "input_bytes",
    "fetch": "shuffle_read_bytes",
    "shuffle": "shuffle_write_bytes",
    "output": "output_bytes",
}

_SIZE_CLASSES = 128

_OTHER_PROCESS = re.compile(r"python|pandas|arrow|pipe|^rrdd|inr\b|script|gpu", re.IGNORECASE)
_OTHER_SYSTEM = re.compile(r"jdbc|datasource|kafka|save|insert|foreach|mappartitions$|^mapelements", re.IGNORECASE)
_BUILT_IN_RDD = re.compile(
    r"(MapPartitions|ParallelCollection|Shuffled(Row)?|CoGrouped|ZippedPartitions|Union|SQLExecution|Edge|Vertex)RDD\d?"
)


class TaskColumns:
    """Rows are sorted by node, and then by when the task ended. Every array has one value for each task."""

    def __init__(self, run: Run, tasks: list[Task], nodes: Mapping[str, NodeEvidence]) -> None:
        self.run, self.nodes = run, nodes
        self.executor_ids = sorted_executors(task.executor for task in tasks)
        # On Kubernetes a log's host is the pod's IP, so without `nodes` each executor counts as a node.
        hosts = {executor.id: executor.host for executor in run.executors}
        self.hosts = {
            name: nodes[name].node if name in nodes else hosts.get(name) or name for name in self.executor_ids
        }
        numbers = {name: number for number, name in enumerate(self.executor_ids)}
        executor = np.fromiter((numbers[task.executor] for task in tasks), np.intp, len(tasks))
        node = np.unique(list(self.hosts.values()), return_inverse=True)[1][executor]
        order = np.lexsort((task_column(tasks, "finished"), node))
        self.tasks = [tasks[row] for row in order.tolist()]
        self.executor: Indices = executor[order]  # An index into `executor_ids`.
        self.node: Indices = node[order]

        self.stage: Indices = self.column("stage").astype(np.intp)
        self.launched, self.finished = self.column("launched"), self.column("finished")
        self.is_slice: Mask = np.array([task.id < 0 for task in self.tasks])  # Part of a task that has not ended.
        self.cpu: Vector = np.maximum(self.column("cpu_seconds"), TICK / 10)
        self.gc, self.deserialize_cpu = self.column("gc_seconds"), self.column("deserialize_cpu_seconds")
        self.busy: Vector = np.maximum(self.column("run_seconds") - self.gc, self.cpu)  # Run time outside collections.
        self.fetch, self.write = self.column("fetch_wait_seconds"), self.column("shuffle_write_seconds")
        self.records = self.column("input_records", "shuffle_read_records")
        # Records, or else bytes, or else the task as a whole.
        self.work = np.where(self.records, self.records, self.column("input_bytes", "shuffle_read_bytes").clip(min=1))

        cores, task_cores = {executor.id: executor.cores for executor in run.executors}, cores_per_task(run.settings)
        self.cores = self.by_executor(lambda name: max(cores.get(name, 1), 1))
        self.slots: Vector = np.maximum(self.cores // task_cores, 1)  # Of the task's executor.

    def __len__(self) -> int:
        return len(self.tasks)

    def column(self, *fields: str) -> Vector:
        return compacted(reduce(np.add, (task_column(self.tasks, field) for field in fields)))

    def by_executor(self, value: Callable[[str], float]) -> Vector:
        values: Vector = np.array([value(name) for name in self.executor_ids], float)[self.executor]
        return values

    @cached_property
    def executor_rows(self) -> list[Indices]:
        """Each executor's rows."""
        return np.split(np.argsort(self.executor, kind="stable"), np.cumsum(np.bincount(self.executor))[:-1])

    @cached_property
    def cpu_limit(self) -> Vector:
        """The CPU limit of the task's container, or infinity."""
        stated = cpu_limit(self.run.settings)
        return self.by_executor(lambda name: (self.nodes[name].cpu_limit if name in self.nodes else stated) or np.inf)

    @cached_property
    def node_slots(self) -> Vector:
        """The slots of the executors on the task's node that ran its stage."""
        share = self.slots / group_sum(group_numbers(self.stage, self.executor), np.ones(len(self)))
        return group_sum(group_numbers(self.stage, self.node), share)

    @cached_property
    def kind(self) -> Indices:
        """What the task's stage reads and writes, with a bit for each of `IO_KINDS`."""
        used = (group_sum(self.stage, self.column(field)) > 0 for field in IO_KINDS.values())
        kinds: Indices = np.sum([is_used << bit for bit, is_used in enumerate(used)], axis=0)
        return kinds

    @cached_property
    def size_class(self) -> Indices:
        """How many times the task's records, and its bytes, double those of its stage's median task, as one number."""
        classes, weights = np.zeros(len(self), np.intp), np.where(self.is_slice, TICK, 1)
        for size in (self.work, self.column("input_bytes", "shuffle_read_bytes").clip(min=1)):
            doublings = np.rint(np.log2(size / group_quantile(self.stage, size, weights, 0.5))).astype(np.intp)
            classes = classes * _SIZE_CLASSES + doublings * ~self.is_slice
        return classes

    @cached_property
    def stage_wave(self) -> Indices:
        """Numbers each stage's first wave, and the rest of its tasks."""
        return group_numbers(self.stage, self.is_first_wave, self.is_slice)

    @cached_property
    def is_first_wave(self) -> Mask:
        """Whether the task began before any task of its stage had ended on its executor."""
        first_end = _group_min(group_numbers(self.stage, self.executor), self.finished)
        return (self.launched < first_end - np.minimum(OVERLAP_SECONDS, self.busy / 2)) & ~self.is_slice

    @cached_property
    def executor_age(self) -> Vector:
        """The seconds from the executor's first task to the launch of this one. An idle JVM does not warm up."""
        run = self.run
        earlier = {found.id: found.added for found in run.executors if found.added and found.added < run.started}
        first = np.fmin(
            self.by_executor(lambda name: earlier.get(name, np.nan)), _group_min(self.executor, self.launched)
        )
        age: Vector = self.launched - first
        return age

    @cached_property
    def deserialize_wait(self) -> Vector:
        """The logarithm of the time to deserialise the task over the CPU time that this took.

        Deserialising calls nothing outside Spark, so it shows a lack of CPU whatever the task itself waits for.
        """
        return np.log((self.column("deserialize_seconds") + TICK) / (self.deserialize_cpu + TICK))

    @cached_property
    def lag(self) -> Vector:
        """The logarithm of the time that the task and its result spent in transit."""
        seconds = self.finished - self.launched - self.column("run_seconds", "deserialize_seconds")
        return np.log(np.maximum(seconds / TICK, 1))

    @cached_property
    def wave_totals(self) -> Vector:
        """For each `stage_wave`, a row with its count of tasks, and the sums of their `deserialize_wait` and `lag`."""
        return np.column_stack(
            [np.bincount(self.stage_wave, values) for values in (None, self.deserialize_wait, self.lag)]
        )

    @cached_property
    def other_process(self) -> Vector:
        """1 where the stage runs a process that Spark does not time, such as Python. NaN where that is not known."""
        return self._by_operators(runs_other_process)

    @cached_property
    def other_system(self) -> Vector:
        """1 where the stage reads, writes or calls something outside Spark. NaN where that is not known."""
        has_io = self.column("input_bytes", "output_bytes") > 0
        calls: Vector = np.fmax(np.where(has_io, 1, np.nan), self._by_operators(_calls_other_system))
        return calls

    def container_rate(self, metric: UsageMetric) -> Vector:
        """Returns how fast a counter of the task's executor rose while it ran, or NaN where it has no samples."""
        rates = np.full(len(self), np.nan)
        for name, rows in zip(self.executor_ids, self.executor_rows, strict=True):
            if (node := self.nodes.get(name)) and (series := node.series(metric)) and series.values[-1] > 0:
                began, ended = np.clip((self.launched[rows], self.finished[rows]), series.times[0], series.times[-1])
                rise = np.interp(ended, series.times, series.values) - np.interp(began, series.times, series.values)
                rates[rows] = rise / np.where(ended > began, ended - began, np.nan)
        return rates

    def _by_operators(self, predicate: Callable[[tuple[str, ...]], bool]) -> Vector:
        known = {stage.id: predicate(stage.operators) for stage in self.run.stages if stage.operators}
        stages, rows = np.unique(self.stage, return_inverse=True)
        values: Vector = np.array([known.get(stage, np.nan) for stage in stages.tolist()], float)[rows]
        return values


def task_columns(run: Run, nodes: Mapping[str, NodeEvidence]) -> TaskColumns | None:
    """Returns None if no task succeeded with a CPU time. `nodes` is by executor id."""
    tasks = [task for task in run.tasks if task.succeeded and task.cpu_seconds and task.run_seconds > 0]
    return TaskColumns(run, tasks, nodes) if tasks else None


@lru_cache(maxsize=256)
def runs_other_process(operators: tuple[str, ...]) -> bool:
    return any(map(_OTHER_PROCESS.search, operators))


def with_running_tasks(
    run: Run,
    running: Sequence[RunningTask],
    nodes: Mapping[str, NodeEvidence],
    seen_running: float,
    silent_seconds: float = SILENT_SECONDS,
) -> Run:
    """Adds stand-ins for long tasks that have not ended, from their pod's CPU usage as the kubelet saw it.

    Only executors that have ended no task for a while get them, because ended tasks say more.
    """
    by_executor: dict[str, list[RunningTask]] = defaultdict(list)
    for task in running:
        by_executor[task.executor].append(task)
    last_ends = {task.executor: task.finished for task in sorted(run.tasks, key=lambda task: task.finished)}
    slices: list[Task] = []
    for executor, tasks in by_executor.items():
        since = max(last_ends.get(executor, 0), *(task.launched for task in tasks))
        own = [piece for piece in _slices(tasks, nodes.get(executor), since) if piece.finished <= seen_running]
        slices += own if own and own[-1].finished - since >= silent_seconds else []
    return replace(run, tasks=[*run.tasks, *slices])


def _slices(tasks: list[RunningTask], node: NodeEvidence | None, since: float) -> Iterator[Task]:
    """Yields one slice for each task between each two samples. A task's slices share a negative id."""
    if not (node and (cpu := node.series(UsageMetric.CPU))):
        return
    for (began, before), (ended, after) in pairwise(zip(cpu.times, cpu.values, strict=True)):
        for task in tasks if began >= since else []:
            seconds, used = ended - began, max((after - before) / len(tasks), TICK)
            yield Task(
                -1 - task.id,
                task.stage,
                task.executor,
                began,
                ended,
                run_seconds=seconds,
                cpu_seconds=min(used, seconds),
            )


@lru_cache(maxsize=256)
def _calls_other_system(operators: tuple[str, ...]) -> bool:
    foreign = (name for name in operators if re.fullmatch(r"\w+RDD\d?", name) and not _BUILT_IN_RDD.fullmatch(name))
    return any(map(_OTHER_SYSTEM.search, operators)) or any(name != "PythonRDD" for name in foreign)


def _group_min(groups: Indices, values: Vector) -> Vector:
    least = np.full(groups.max() + 1, np.inf)
    np.minimum.at(least, groups, values)
    return least[groups]
