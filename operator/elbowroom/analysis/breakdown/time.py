"""Breaks a run's wall time down, and names each stage's bottleneck. Field names here are JSON keys."""

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import StepFunction
from elbowroom.analysis.breakdown.replay import Replay
from elbowroom.analysis.breakdown.stragglers import StragglerCause, classify_stragglers
from elbowroom.analysis.tasks import TaskResource, TaskTable, TimeComponent
from elbowroom.spark.stage_names import stage_description

_MIN_CAVEAT_SHARE = 0.05  # Of all task time.


class WallTime(Struct, frozen=True, kw_only=True, rename="camel"):
    """Seconds that add up to the run's duration."""

    tasks: float
    waiting_for_executors: float
    scheduling: float  # A stage was open and there were executors, yet no task ran.
    driver_only: float


class StageBreakdown(Struct, frozen=True, kw_only=True, rename="camel"):
    id: int
    attempt: int
    name: str
    description: str  # Its call site, query, operators and tables, as far as the log has them.
    tasks: int
    seconds: float
    ideal_seconds: dict[TaskResource, float]  # Its tasks' time on each resource, spread evenly over the slots.
    unexplained_seconds: float  # Spread in the same way.
    bottleneck: TaskResource | None  # None where more time is unexplained than any resource took.
    is_critical: bool


class StragglerGroup(Struct, frozen=True, kw_only=True, rename="camel"):
    cause: StragglerCause
    tasks: int
    excess_seconds: float  # Task time beyond their stages' medians.
    stages: list[int]


class RunBreakdown(Struct, frozen=True, kw_only=True, rename="camel"):
    wall_seconds: WallTime
    stages: list[StageBreakdown]
    blocked_seconds: dict[TimeComponent, float]  # How much sooner the run would end if no task spent time on it.
    stragglers: list[StragglerGroup]
    unmeasured: list[str]


def break_down(table: TaskTable) -> RunBreakdown:
    replay = Replay(table)
    blocked = {
        part: round(table.span - replay.span(table.seconds - seconds), 3)
        for part, seconds in table.parts.items()
        if seconds.any()
    }
    return RunBreakdown(
        wall_seconds=wall_time(table),
        stages=stage_breakdowns(table),
        blocked_seconds=dict(sorted(blocked.items(), key=lambda item: -item[1])),
        stragglers=sorted(_straggler_groups(table), key=lambda group: -group.excess_seconds),
        unmeasured=measurement_caveats(table),
    )


def wall_time(table: TaskTable) -> WallTime:
    run, graph, slots, running = table.run, table.graph, table.slots, table.running
    lifetimes = [(stage.submitted, stage.completed or run.ended) for stage in run.stages if stage.submitted]
    open_stages = StepFunction.of(*np.array([*lifetimes, *zip(graph.submitted, graph.ended, strict=True)]).T)
    edges = np.concatenate([[run.started, run.ended], running.moments, open_stages.moments, slots.moments])
    edges = np.unique(edges.clip(run.started, run.ended))
    moments, lengths = edges[:-1], np.diff(edges)
    is_busy, is_open = running.at(moments) > 0, open_stages.at(moments) > 0
    # On Kubernetes the driver's own code does not begin until executors have registered.
    lacks_executors = ~is_busy & (slots.at(moments) == 0) & (is_open | (moments < slots.moments[0]))
    is_idle = ~is_busy & ~lacks_executors
    return WallTime(
        tasks=round(float(lengths @ is_busy), 3),
        waiting_for_executors=round(float(lengths @ lacks_executors), 3),
        scheduling=round(float(lengths @ (is_idle & is_open)), 3),
        driver_only=round(float(lengths @ (is_idle & ~is_open)), 3),
    )


def stage_breakdowns(table: TaskTable) -> list[StageBreakdown]:
    graph, slots = table.graph, np.maximum(table.slots.at(table.launched), 1)
    ideal = {resource: np.bincount(table.stage, table.seconds_on(resource) / slots) for resource in TaskResource}
    unexplained = np.bincount(table.stage, table.parts[TimeComponent.UNEXPLAINED] / slots)
    critical, breakdowns = set(graph.critical_path()), []
    for number, stage in enumerate(table.stages):
        by_resource = {resource: round(float(seconds[number]), 3) for resource, seconds in ideal.items()}
        largest = max(by_resource, key=by_resource.__getitem__)
        breakdown = StageBreakdown(
            id=stage.id,
            attempt=stage.attempt,
            name=stage.name,
            description=stage_description(stage),
            tasks=len(table.rows[number]),
            seconds=round(float(graph.ended[number] - graph.submitted[number]), 3),
            ideal_seconds=by_resource,
            unexplained_seconds=round(float(unexplained[number]), 3),
            bottleneck=largest if by_resource[largest] > unexplained[number] else None,
            is_critical=number in critical,
        )
        breakdowns.append(breakdown)
    return breakdowns


def measurement_caveats(table: TaskTable) -> list[str]:
    """Returns a sentence for each thing that Spark did not measure and that matters in this run."""

    def matters(*parts: TimeComponent) -> bool:
        return bool(sum(table.parts[part].sum() for part in parts) > _MIN_CAVEAT_SHARE * table.seconds.sum())

    storage = "the local disk" if table.storage is TaskResource.DISK else "the network"
    caveats = {
        "The run's last job failed, so this covers only the work up to that failure.": table.run.failed,
        f"This is a partial result: {table.run.partial_reason}.": bool(table.run.partial_reason),
        "The log has no CPU times, which Spark records from version 2.1.": not table.has_cpu_times,
        f"Spark does not time input or output. Those tasks' time off the CPU is attributed to {storage}.": matters(
            TimeComponent.INPUT, TimeComponent.OUTPUT
        ),
        "Spark does not time spills. Spilling tasks' time off the CPU is attributed to the disk.": matters(
            TimeComponent.SPILL
        ),
        "Spark does not time Python workers or other processes. Waiting for them counts as CPU.": matters(
            TimeComponent.OTHER_PROCESS
        ),
        "Spark does not record whether a task waits for a CPU, a lock or a service, so that time is unexplained.": (
            table.has_cpu_times and matters(TimeComponent.UNEXPLAINED)
        ),
    }
    return [caveat for caveat, applies in caveats.items() if applies]


def _straggler_groups(table: TaskTable) -> list[StragglerGroup]:
    return [
        StragglerGroup(
            cause=cause,
            tasks=int(np.count_nonzero(excess)),
            excess_seconds=round(float(excess.sum()), 3),
            stages=sorted({table.stages[number].id for number in np.unique(table.stage[excess > 0])}),
        )
        for cause, excess in classify_stragglers(table).items()
        if excess.any()
    ]


# The terminal and the HTML report share these labels.
COMPONENT_LABELS = {
    TimeComponent.CPU: "computing",
    TimeComponent.GC: "garbage collection",
    TimeComponent.LAUNCH: "launching tasks",
    TimeComponent.OTHER_PROCESS: "Python or other processes",
    TimeComponent.SHUFFLE_FETCH: "fetching shuffle blocks",
    TimeComponent.SHUFFLE_WRITE: "writing shuffle files",
    TimeComponent.SPILL: "spilling",
    TimeComponent.INPUT: "reading input",
    TimeComponent.OUTPUT: "writing output",
    TimeComponent.UNEXPLAINED: "unexplained waits",
}
CAUSE_LABELS = {
    StragglerCause.DATA_SKEW: "more data",
    StragglerCause.WARM_UP: "warm-up",
    StragglerCause.GC: COMPONENT_LABELS[TimeComponent.GC],
    StragglerCause.LAUNCH: "a slow launch",
    StragglerCause.DISK: "the disk",
    StragglerCause.NETWORK: "the network",
    StragglerCause.WAITING: COMPONENT_LABELS[TimeComponent.UNEXPLAINED],
    StragglerCause.UNKNOWN: "no single cause",
}


def label_wall_time(wall: WallTime) -> dict[str, float]:
    return {
        "running tasks": wall.tasks,
        "waiting for executors": wall.waiting_for_executors,
        "scheduling": wall.scheduling,
        "on the driver alone": wall.driver_only,
    }
