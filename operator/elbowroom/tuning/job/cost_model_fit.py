"""Builds a job's cost model from the tasks and query plans of one run. `cost_model` evaluates it."""

import math
from collections.abc import Iterator

import numpy as np

from elbowroom.analysis.arrays import Indices, StepFunction, Vector
from elbowroom.analysis.breakdown.warm_up import first_wave_warm_up
from elbowroom.analysis.cores import has_dynamic_allocation
from elbowroom.analysis.interference.columns import runs_other_process
from elbowroom.analysis.rules.memory import spill_share
from elbowroom.analysis.rules.plans.tree import is_file_scan, leaf_node, operator_chain, shuffle_below
from elbowroom.analysis.spark_conf import PartitionSource, partition_sources, sql_conf
from elbowroom.analysis.stages import has_operator
from elbowroom.analysis.tasks import TaskTable, TimeComponent
from elbowroom.api.conf.parameters import Configuration, Parameter, total_cores
from elbowroom.api.conf.properties import cores_per_task
from elbowroom.api.cost_model import (
    CORE_FACTORS,
    MAX_MODELED_JOINS,
    MAX_MODELED_STAGES,
    CostModel,
    JoinCost,
    StageCost,
    TaskCountSource,
)
from elbowroom.api.runtime_model import SizeUnit
from elbowroom.prediction.fit import fit_model
from elbowroom.prediction.model import estimate
from elbowroom.prediction.numbers import rounded
from elbowroom.prediction.summary import summarize
from elbowroom.spark.run import PlanNode, Query, Stage
from elbowroom.tuning.job.cost_model import COALESCED_SIZE, execution_memory
from elbowroom.tuning.job.search_space import grid_of
from elbowroom.units import MIB

# These stand in for what the event log does not record. The tuner's trials correct the resulting estimates.
_TASK_START_SECONDS = 0.02  # Opening a task's reader and writer takes this long, beyond what Spark times.
_MAX_WARM_UP_SECONDS = 0.5  # This bounds the warm-up where every task was the first on its core.
_SHUFFLE_BLOCK_SECONDS = 0.0005
_ROW_GROUP_MIB = 128
_MAX_INFLATION = 10  # Data takes at most this many times its size in memory. A task's peak also counts unused pages.
_MAX_SHARE = 0.6  # Spilling, GC and shuffle blocks each count for at most this share of a stage's work.
_JOIN_SHUFFLE_SHARE = 0.4  # The shuffle takes this share of the time of a join's stages.
_BROADCAST_SECONDS = 0.3
_BROADCAST_MIB_PER_SECOND = 30

# The children that Spark can broadcast, by join type. For other types it is the right one.
_BROADCASTABLE_SIDES = {"Inner": (0, 1), "Cross": (0, 1), "RightOuter": (0,), "FullOuter": ()}


def fit_cost_model(table: TaskTable, config: Configuration) -> CostModel:
    """Builds the cost model of a run that succeeded with this configuration."""
    run, slots, running = table.run, table.max_slots, table.running
    # Each moment of the run is divided equally among the tasks that were running then.
    share_per_task = StepFunction(running.moments, (running.counts > 0) / np.maximum(running.counts, 1))
    seconds = np.bincount(table.stage, share_per_task.integral(table.launched, table.finished))
    by_id = np.bincount(np.unique([stage.id for stage in table.stages], return_inverse=True)[1], seconds)
    stage_seconds = dict(zip(sorted({stage.id for stage in table.stages}), by_id.tolist(), strict=True))
    builder = _StageCostBuilder(table, config)
    stages = [
        builder.build(number, float(seconds[number])) for number in np.argsort(-seconds)[: 50 * MAX_MODELED_STAGES]
    ]
    joins = [join for query in run.queries for join in _join_costs(query, config, stage_seconds)]
    by_cores, growth = _scaling_from_runtime_model(table, slots * cores_per_task(run.settings))
    is_fixed = not has_dynamic_allocation(run) and cores_per_task(run.settings) == 1
    return CostModel(
        setting=config,
        seconds=max(round(run.seconds, 3), 0.001),
        slots=slots,
        is_rationed=is_fixed and slots < total_cores(config),
        caches=any(stage.cached_rdds for stage in table.stages),
        has_workers=any(runs_other_process(stage.operators) for stage in table.stages),
        stages=_pool_similar(stages, float(seconds.sum())),
        joins=sorted(joins, key=lambda join: -abs(join.change))[:MAX_MODELED_JOINS],
        by_cores=by_cores,
        growth=growth,
    )


class _StageCostBuilder:
    def __init__(self, table: TaskTable, config: Configuration) -> None:
        self._table = table
        self._config = config
        self._warm_up = first_wave_warm_up(table, table.seconds)
        self._spill = spill_share(table) * table.seconds
        self._sources = partition_sources(table)
        self._scans: dict[int, list[PlanNode]] = {}
        for node in (node for query in table.run.queries for node in query.plan if is_file_scan(node)):
            for stage in node.stages:
                self._scans.setdefault(stage, []).append(node)

    def build(self, number: int, seconds: float) -> StageCost:
        table, rows, stage = self._table, self._table.rows[number], self._table.stages[number]
        durations = table.seconds[rows]
        launch = table.parts[TimeComponent.LAUNCH][rows]
        is_later_wave = table.wave[rows] > 0
        if is_later_wave.sum() >= 2:
            warm_up, start = self._warm_up[rows], float(np.median(launch[is_later_wave])) + _TASK_START_SECONDS
        else:
            warm_up = (launch + np.minimum((durations - launch) / 2, _MAX_WARM_UP_SECONDS)) * ~is_later_wave
            start = _TASK_START_SECONDS
        data_seconds = np.maximum(durations - warm_up - start, 0.001)
        span = np.array([table.launched[rows].min(), table.finished[rows].max()])
        read = float(table.read_bytes[rows].sum()) / MIB
        source = self._task_count_source(stage, rows, read)
        writes = np.count_nonzero(self._table.column("shuffle_write_bytes")[rows]) * (stage.query is not None)
        blocks = min(
            writes * self._config[Parameter.PARTITIONS] * _SHUFFLE_BLOCK_SECONDS,
            self._seconds_in(rows, TimeComponent.SHUFFLE_WRITE),
        )
        shares = {"spill": self._spill[rows].sum(), "gc": self._seconds_in(rows, TimeComponent.GC), "blocks": blocks}
        figures = {
            "seconds": seconds,
            "work": data_seconds.sum(),
            "start": start,
            "cold": np.median(warm_up[~is_later_wave]),
            "skew": max(data_seconds.max() - data_seconds.mean(), 0),
            "company": np.diff(table.running.summed_to(span))[0] / max(durations.sum(), 0.001),
            "read": read,
            "held": self._execution_memory(rows, read),
            **{name: min(spent / data_seconds.sum(), _MAX_SHARE) for name, spent in shares.items()},
        }
        files = self._file_layout(stage, rows, read) if source is TaskCountSource.FILES else {}
        fields = {name: rounded(value, 3) for name, value in figures.items()}
        return StageCost.model_validate({"feed": source, "tasks": len(rows)} | fields | files)

    def _seconds_in(self, rows: Indices, part: TimeComponent) -> float:
        return float(self._table.parts[part][rows].sum())

    def _task_count_source(self, stage: Stage, rows: Indices, read: float) -> TaskCountSource:
        table = self._table
        source = self._sources[table.stage[rows[0]]]
        if source is PartitionSource.SQL_FILES and stage.id in self._scans and not has_operator(stage, "Coalesce"):
            return TaskCountSource.FILES
        if source is not PartitionSource.SQL_SHUFFLE:
            return TaskCountSource.CODE
        has_all_partitions = stage.task_count == self._config[Parameter.PARTITIONS]
        could_coalesce = (
            has_all_partitions and read > COALESCED_SIZE * len(rows) and sql_conf(table.run, stage).is_adaptive
        )
        if has_operator(stage, "AQEShuffleRead") or could_coalesce:
            return TaskCountSource.COALESCED
        return TaskCountSource.SHUFFLE if has_all_partitions else TaskCountSource.CODE

    def _file_layout(self, stage: Stage, rows: Indices, read: float) -> dict[str, float | None]:
        scans, busy = self._scans[stage.id], int(np.count_nonzero(self._table.column("input_records")[rows]))
        files = max(sum(scan.files or 0 for scan in scans), 1)
        size = sum(scan.file_bytes or 0 for scan in scans) / MIB or read
        pieces = None
        if 0 < busy < len(rows):
            pieces = max(busy, files)
        elif has_operator(stage, "parquet") or has_operator(stage, "orc"):
            pieces = max(busy, files, math.ceil(size / _ROW_GROUP_MIB))
        elif len(rows) <= files and size / files > self._config[Parameter.SPLIT]:
            pieces = files  # The files cannot be split, as with gzip.
        return {"read": rounded(size, 3), "files": files, "pieces": pieces}

    def _execution_memory(self, rows: Indices, read: float) -> float:
        """Returns the execution memory that the stage's tasks wanted, adjusted to agree with whether they spilled."""
        peaks, spilled = (
            self._table.column(name)[rows].sum() / MIB for name in ("peak_memory_bytes", "memory_spill_bytes")
        )
        available = float(execution_memory(grid_of([self._config]))[0]) * len(rows)
        return float(
            max(peaks + spilled, 1.5 * available) if spilled else min(peaks, _MAX_INFLATION * read, 0.9 * available)
        )


def _pool_similar(stages: list[StageCost], total_seconds: float) -> list[StageCost]:
    """Keeps the longest stages that differ, and adds each other's time to the nearest. `stages` are longest first."""

    def dissimilarity(stage: StageCost, other: StageCost) -> float:
        by_size = abs(math.log2(stage.tasks / other.tasks)) + abs(math.log2(stage.work / other.work)) / 3
        return (
            by_size + 3 * (stage.feed is not other.feed) + abs(math.log2((stage.company + 0.1) / (other.company + 0.1)))
        )

    kept: list[StageCost] = []
    seconds: list[float] = []
    for stage in stages:
        distance, nearest = min(
            ((dissimilarity(stage, known), index) for index, known in enumerate(kept)), default=(math.inf, 0)
        )
        if distance > 0.5 and len(kept) < MAX_MODELED_STAGES:
            kept.append(stage)
            seconds.append(stage.seconds)
        else:
            seconds[nearest] += stage.seconds
    scale = total_seconds / (sum(seconds) or 1)
    return [
        known.model_copy(update={"seconds": rounded(part * scale, 3)})
        for known, part in zip(kept, seconds, strict=True)
    ]


def _join_costs(query: Query, config: Configuration, stage_seconds: dict[int, float]) -> Iterator[JoinCost]:
    """Yields the joins that another threshold would plan differently. It skips those that follow a hint."""
    for join in query.plan:
        sides = (
            [join.children[side] for side in _BROADCASTABLE_SIDES.get(join.join_type, (1,))] if join.join_type else []
        )
        if join.name == "BroadcastHashJoin":
            sides = [child for child in sides if query.plan[child].name == "BroadcastExchange"]
        elif join.name not in ("SortMergeJoin", "ShuffledHashJoin"):
            continue
        exchanges = {
            child: next((node for node in operator_chain(query, child) if node.data_bytes), None) for child in sides
        }
        if not (sizes := {child: node.data_bytes or 0 for child, node in exchanges.items() if node}):
            continue
        small = min(sizes, key=sizes.__getitem__)
        memory, size = sizes[small] / MIB, (leaf_node(query, small).file_bytes or sizes[small]) / MIB
        large = shuffle_below(query, next((child for child in join.children if child != small), small))
        stages = {*join.stages, *(large.stages if large else ())}
        shuffle_seconds = _JOIN_SHUFFLE_SHARE * sum(stage_seconds.get(stage, 0) for stage in stages)
        is_broadcast = join.name == "BroadcastHashJoin"
        if is_broadcast and not large and size < config[Parameter.BROADCAST]:
            change = 2 * shuffle_seconds - (query.plan[small].driver_seconds or 0)
        elif large and size >= config[Parameter.BROADCAST]:
            change = _BROADCAST_SECONDS + memory / _BROADCAST_MIB_PER_SECOND - shuffle_seconds
        else:
            continue
        yield JoinCost(size=rounded(size, 3), memory=rounded(memory, 3), change=rounded(change, 3))


def _scaling_from_runtime_model(table: TaskTable, cores: int) -> tuple[list[float], float]:
    """Returns the change in log runtime at each of `CORE_FACTORS`, and the power by which it grows with the input."""
    if not (model := fit_model([summarize(table.run, input_size=1)])) or model.size_unit is not SizeUnit.DECLARED:
        return [0.0] * len(CORE_FACTORS), 1
    counts = [max(round(cores * factor), 1) for factor in CORE_FACTORS]
    seconds: Vector = np.log([estimate(model, 1, count).seconds for count in counts])
    as_run = seconds[CORE_FACTORS.index(1)]
    growth = (math.log(estimate(model, 2, cores).seconds) - as_run) / math.log(2)
    return [round(float(change), 3) for change in seconds - as_run], round(float(growth), 3)
