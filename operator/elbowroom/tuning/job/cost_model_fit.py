"""Draws a run's sketch from its tasks and plans."""

import math
from collections.abc import Iterator

import numpy as np

from elbowroom.analysis.arrays import Indices, StepFunction, Vector
from elbowroom.analysis.breakdown.warm_up import first_wave_warm_up
from elbowroom.analysis.interference.features import runs_other_process
from elbowroom.analysis.rules.memory import spill_share
from elbowroom.analysis.rules.plans.tree import is_file_scan, operator_chain, shuffle_below
from elbowroom.analysis.rules.plans.tree import leaf_node as source_node
from elbowroom.analysis.spark_conf import PartitionSource, partition_source, sql_conf
from elbowroom.analysis.stages import has_operator
from elbowroom.analysis.tasks import TaskTable, TimeComponent
from elbowroom.api.conf.parameters import Configuration, Parameter, total_cores
from elbowroom.api.conf.properties import cores_per_task, is_enabled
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
from elbowroom.prediction.summary import summarize
from elbowroom.spark.run import PlanNode, Query, Stage
from elbowroom.tuning.job.cost_model import COALESCED_SIZE, execution_memory
from elbowroom.tuning.job.search_space import grid_of
from elbowroom.units import MIB

_START_SECONDS = 0.02  # Beside what Spark times: opening a task's reader and writer.
_COLD_SECONDS = 0.5  # Where every task was the first on its core.
_BLOCK_SECONDS = 0.0005
_ROW_GROUP = 128
_MOST_INFLATION = 10  # Of data in memory. A task's peak counts whole pages, which a large heap makes large.
_MOST_SHARE = 0.6
_SHUFFLING_SHARE = 0.4  # Of the time of a join's stages.
_BROADCAST_SECONDS = 0.3
_BROADCAST_MIB_A_SECOND = 30
_SMALL_SIDES = {"Inner": (0, 1), "Cross": (0, 1), "RightOuter": (0,), "FullOuter": ()}


def fit_cost_model(work: TaskTable, setting: Configuration) -> CostModel:
    """Of a run that succeeded."""
    run, slots = work.run, work.max_slots
    running = StepFunction.of(work.launched, work.finished)
    shared = StepFunction(running.moments, (running.counts > 0) / np.maximum(running.counts, 1))
    seconds = np.bincount(work.stage, shared.summed_to(work.finished) - shared.summed_to(work.launched))
    by_id = np.bincount(np.unique([one.id for one in work.stages], return_inverse=True)[1], seconds)
    seconds_of = dict(zip(sorted({one.id for one in work.stages}), by_id.tolist(), strict=True))
    drawer = _Drawer(work, setting, running)
    stages = [
        drawer.stage(number, float(seconds[number])) for number in np.argsort(-seconds)[: 50 * MAX_MODELED_STAGES]
    ]
    joins = [join for query in run.queries for join in _joins(query, setting, seconds_of)]
    by_cores, growth = _from_runtime_model(work, slots * cores_per_task(run.settings))
    is_fixed = not is_enabled(run.settings, "spark.dynamicAllocation.enabled") and cores_per_task(run.settings) == 1
    return CostModel(
        setting=setting,
        seconds=max(round(run.seconds, 3), 0.001),
        slots=slots,
        is_rationed=is_fixed and slots < total_cores(setting),
        caches=any(one.cached_rdds for one in work.stages),
        has_workers=any(runs_other_process(one.operators) for one in work.stages),
        stages=_pooled(stages, float(seconds.sum())),
        joins=sorted(joins, key=lambda join: -abs(join.change))[:MAX_MODELED_JOINS],
        by_cores=by_cores,
        growth=growth,
    )


class _Drawer:
    def __init__(self, work: TaskTable, setting: Configuration, running: StepFunction) -> None:
        self._work = work
        self._setting = setting
        self._running = running
        self._seconds = work.seconds
        self._warm_up = first_wave_warm_up(work, self._seconds)
        self._spill = spill_share(work) * self._seconds
        names = "input_records", "shuffle_write_bytes", "peak_memory_bytes", "memory_spill_bytes"
        self._columns = {name: work.column(name) for name in names}
        self._scans: dict[int, list[PlanNode]] = {}
        for node in (node for query in work.run.queries for node in query.plan if is_file_scan(node)):
            for stage in node.stages:
                self._scans.setdefault(stage, []).append(node)

    def stage(self, number: int, seconds: float) -> StageCost:
        work, rows, stage = self._work, self._work.rows[number], self._work.stages[number]
        took, launch, later = self._seconds[rows], work.parts[TimeComponent.LAUNCH][rows], work.wave[rows] > 0
        if later.sum() >= 2:
            warming, start = self._warm_up[rows], float(np.median(launch[later])) + _START_SECONDS
        else:
            warming, start = (launch + np.minimum((took - launch) / 2, _COLD_SECONDS)) * ~later, _START_SECONDS
        on_data = np.maximum(took - warming - start, 0.001)
        span = np.array([work.launched[rows].min(), work.finished[rows].max()])
        read = float(work.read_bytes[rows].sum()) / MIB
        feed = self._feed(stage, rows, read)
        writes = np.count_nonzero(self._columns["shuffle_write_bytes"][rows]) * (stage.query is not None)
        blocks = min(
            writes * self._setting[Parameter.PARTITIONS] * _BLOCK_SECONDS,
            self._spent(rows, TimeComponent.SHUFFLE_WRITE),
        )
        shares = {"spill": self._spill[rows].sum(), "gc": self._spent(rows, TimeComponent.GC), "blocks": blocks}
        figures = {
            "seconds": seconds,
            "work": on_data.sum(),
            "start": start,
            "cold": np.median(warming[~later]),
            "skew": max(on_data.max() - on_data.mean(), 0),
            "company": np.diff(self._running.summed_to(span))[0] / max(took.sum(), 0.001),
            "read": read,
            "held": self._held(rows, read),
            **{name: min(spent / on_data.sum(), _MOST_SHARE) for name, spent in shares.items()},
        }
        files = self._files(stage, rows, read) if feed is TaskCountSource.FILES else {}
        short = {name: _short(value) for name, value in figures.items()}
        return StageCost.model_validate({"feed": feed, "tasks": len(rows)} | short | files)

    def _spent(self, rows: Indices, part: TimeComponent) -> float:
        return float(self._work.parts[part][rows].sum())

    def _feed(self, stage: Stage, rows: Indices, read: float) -> TaskCountSource:
        work = self._work
        source = partition_source(stage, work.tasks[int(rows[work.read_bytes[rows].argmax()])])
        if source is PartitionSource.SQL_FILES and stage.id in self._scans and not has_operator(stage, "Coalesce"):
            return TaskCountSource.FILES
        if source is not PartitionSource.SQL_SHUFFLE:
            return TaskCountSource.CODE
        has_all = stage.task_count == self._setting[Parameter.PARTITIONS]
        could_coalesce = has_all and read > COALESCED_SIZE * len(rows) and sql_conf(work.run, stage).is_adaptive
        if has_operator(stage, "AQEShuffleRead") or could_coalesce:
            return TaskCountSource.COALESCED
        return TaskCountSource.SHUFFLE if has_all else TaskCountSource.CODE

    def _files(self, stage: Stage, rows: Indices, read: float) -> dict[str, float | None]:
        scans, busy = self._scans[stage.id], int(np.count_nonzero(self._columns["input_records"][rows]))
        files = max(sum(one.files or 0 for one in scans), 1)
        size = sum(one.file_bytes or 0 for one in scans) / MIB or read
        pieces = None
        if 0 < busy < len(rows):
            pieces = max(busy, files)
        elif has_operator(stage, "parquet") or has_operator(stage, "orc"):
            pieces = max(busy, files, math.ceil(size / _ROW_GROUP))
        elif len(rows) <= files and size / files > self._setting[Parameter.SPLIT]:  # Such as gzip.
            pieces = files
        return {"read": _short(size), "files": files, "pieces": pieces}

    def _held(self, rows: Indices, read: float) -> float:
        """Made to agree with whether it spilled."""
        peaks, spilled = (self._columns[name][rows].sum() / MIB for name in ("peak_memory_bytes", "memory_spill_bytes"))
        room = float(execution_memory(grid_of([self._setting]))[0]) * len(rows)
        return float(max(peaks + spilled, 1.5 * room) if spilled else min(peaks, _MOST_INFLATION * read, 0.9 * room))


def _pooled(stages: list[StageCost], total_seconds: float) -> list[StageCost]:
    """Keeps the longest that are unlike each other. `stages` are longest first."""

    def unlikeness(one: StageCost, other: StageCost) -> float:
        by_size = abs(math.log2(one.tasks / other.tasks)) + abs(math.log2(one.work / other.work)) / 3
        return by_size + 3 * (one.feed is not other.feed) + abs(math.log2((one.company + 0.1) / (other.company + 0.1)))

    kept: list[StageCost] = []
    seconds: list[float] = []
    for stage in stages:
        distance, nearest = min(((unlikeness(stage, one), at) for at, one in enumerate(kept)), default=(math.inf, 0))
        if distance > 0.5 and len(kept) < MAX_MODELED_STAGES:
            kept.append(stage)
            seconds.append(stage.seconds)
        else:
            seconds[nearest] += stage.seconds
    scale = total_seconds / (sum(seconds) or 1)
    return [one.model_copy(update={"seconds": _short(part * scale)}) for one, part in zip(kept, seconds, strict=True)]


def _joins(query: Query, setting: Configuration, seconds_of: dict[int, float]) -> Iterator[JoinCost]:
    """One that the threshold does not explain has a hint, and is left out."""
    for join in query.plan:
        sides = [join.children[side] for side in _SMALL_SIDES.get(join.join_type, (1,))] if join.join_type else []
        if join.name == "BroadcastHashJoin":
            sides = [place for place in sides if query.plan[place].name == "BroadcastExchange"]
        elif join.name not in ("SortMergeJoin", "ShuffledHashJoin"):
            continue
        exchanges = {
            place: next((one for one in operator_chain(query, place) if one.data_bytes), None) for place in sides
        }
        if not (sizes := {place: one.data_bytes or 0 for place, one in exchanges.items() if one}):
            continue
        small = min(sizes, key=sizes.__getitem__)
        memory, size = sizes[small] / MIB, (source_node(query, small).file_bytes or sizes[small]) / MIB
        large = shuffle_below(query, next((place for place in join.children if place != small), small))
        stages = {*join.stages, *(large.stages if large else ())}
        shuffling = _SHUFFLING_SHARE * sum(seconds_of.get(stage, 0) for stage in stages)
        is_broadcast = join.name == "BroadcastHashJoin"
        if is_broadcast and not large and size < setting[Parameter.BROADCAST]:
            change = 2 * shuffling - (query.plan[small].driver_seconds or 0)
        elif large and size >= setting[Parameter.BROADCAST]:
            change = _BROADCAST_SECONDS + memory / _BROADCAST_MIB_A_SECOND - shuffling
        else:
            continue
        yield JoinCost(size=_short(size), memory=_short(memory), change=_short(change))


def _from_runtime_model(work: TaskTable, cores: int) -> tuple[list[float], float]:
    if not (model := fit_model([summarize(work.run, input_size=1)])) or model.size_unit is not SizeUnit.DECLARED:
        return [0.0] * len(CORE_FACTORS), 1
    counts = [max(round(cores * factor), 1) for factor in CORE_FACTORS]
    seconds: Vector = np.log([estimate(model, 1, count).seconds for count in counts])
    as_run = seconds[CORE_FACTORS.index(1)]
    growth = (math.log(estimate(model, 2, cores).seconds) - as_run) / math.log(2)
    return [round(float(one), 3) for one in seconds - as_run], round(float(growth), 3)


def _short(value: float) -> float:
    return float(f"{value:.3g}")
