"""The rule for reading or writing many small files.

File counts come from SQL plans. For the RDD API and Hive tables, they are inferred from the tasks.
"""

import math
import re
from collections import defaultdict, deque
from collections.abc import Iterator

from msgspec import Struct

from elbowroom.analysis.advice import format_bytes, format_seconds
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.rules.context import PlanMatch, RuleContext, TaskSavings, spread_savings
from elbowroom.analysis.rules.plans.tree import dataset_name, is_file_scan, may_infer_schema, shorten_path
from elbowroom.analysis.tasks import TaskTable, TimeComponent
from elbowroom.spark.redaction.locations import redact_location
from elbowroom.spark.run import PlanNode, Query, Stage
from elbowroom.units import MIB

_MIN_FILES = 100
_SMALL_BYTES = 3 * MIB
_TARGET_BYTES = 128 * MIB
_MIN_OVERHEAD_SHARE = 0.3  # Of the stage's time. Below it the stage is busy with rows, and the bounds are too loose.
_BYTES_PER_SECOND = 20 * MIB  # From or to large files, on one core.
# The most time that is attributed to one file.
_READ_CPU_SECONDS = 0.02
_WRITE_CPU_SECONDS = 0.04
_WAIT_SECONDS = 0.3  # A few requests to an object store, or handing a task to a Python worker.
_LISTING_SECONDS = 0.00025  # On the driver, where Spark does not time it.

_FILE_PER_TASK = {"textFile", "hadoopFile", "newAPIHadoopFile", "sequenceFile", "objectFile", "HadoopRDD"}
_FILE_PER_RECORD = {"wholeTextFiles", "binaryFiles"}
_SINGLE_FILE = re.compile(r"[^*?{,]*\.(?:txt|csv|tsv|json|jsonl|log|dat|seq|bz2)", re.IGNORECASE)
_BUFFER_BYTES = 4096


class _FileSet(Struct, frozen=True, kw_only=True):
    is_written: bool = False
    dataset: str  # Empty if it is not known.
    files: int
    size: float
    stages: tuple[int, ...]
    query: Query | None = None  # None where the figures come from tasks.
    driver_seconds: float = 0

    @property
    def target_files(self) -> int:
        return math.ceil(self.size / _TARGET_BYTES)

    def describe(self, preposition: str) -> str:
        where = f" {preposition} {self.dataset}" if self.dataset else ""
        return f"{self.files:,} files that average {format_bytes(self.size / self.files)}{where}"


def small_files(context: RuleContext) -> Iterator[PlanMatch]:
    # Stages that list files or infer their schema run before the scan that they prepare.
    preparations = deque(stage for stage in context.table.stages if stage.listed_paths or may_infer_schema(stage))
    for file_set in _file_sets(context.table):
        if 0 < file_set.size < file_set.files * _SMALL_BYTES:
            yield _write(context, file_set) if file_set.is_written else _scan(context, file_set, preparations)


def _scan(context: RuleContext, file_set: _FileSet, preparations: deque[Stage]) -> PlanMatch:
    table = context.table
    began = float(table.launched[table.rows_of(file_set.stages)].min())
    prepared = []
    while file_set.query and preparations and (preparations[0].completed or 0) <= began:
        if _may_prepare(table, stage := preparations.popleft(), file_set):
            prepared.append(stage)
    listings = [stage for stage in prepared if stage.listed_paths]
    inferences = [stage for stage in prepared if not stage.listed_paths]
    savings = [_overhead(context, file_set, file_set.stages)]
    savings += [_overhead(context, file_set, (stage.id,)) for stage in inferences]
    savings += [(rows := table.rows_of(stage.id for stage in listings), table.seconds[rows])]
    driver_work = [(began - file_set.driver_seconds, began)]
    if file_set.query and not listings:
        listed_by = min([file_set.query.started, *(stage.submitted or began for stage in prepared)])
        driver_work.append((listed_by - file_set.files * _LISTING_SECONDS, listed_by))
    count = file_set.target_files
    target = "one file" if count == 1 else f"{count:,} files of about {format_bytes(_TARGET_BYTES)}"
    evidence = f"Stage {file_set.stages[0]} read {file_set.describe('from')}"
    advice = (
        f"Compact them into {target}: rewrite them once with repartition({count}), and have the job that writes them "
        "do the same."
    )
    if inferences:
        evidence += ", and once more to infer their schema"
        advice += " Give the reader a schema."
    if listings:
        listing = sum((stage.completed or 0) - (stage.submitted or 0) for stage in listings)
        evidence += f", after {format_seconds(listing)} of listing them"
        advice += " Partition by fewer or coarser columns."
    if not file_set.query:
        advice += " Until then, spark.read packs many files into each task."
    return PlanMatch(
        reason=Reason.SMALL_FILES,
        operation="scan",
        stages=[*file_set.stages, *(stage.id for stage in prepared)],
        savings=savings,
        driver_work=driver_work,
        evidence=evidence,
        advice=advice,
        subject=file_set.dataset,
    )


def _write(context: RuleContext, file_set: _FileSet) -> PlanMatch:
    rows = context.table.rows_of(file_set.stages)
    ended, count = float(context.table.finished[rows].max()), file_set.target_files
    evidence = f"Stage {file_set.stages[0]} wrote {file_set.describe('to')}"
    if file_set.driver_seconds >= 0.5:
        evidence += f", and the driver took {format_seconds(file_set.driver_seconds)} to commit them"
    if file_set.files > 1.5 * len(rows):
        advice = (
            f"Each task wrote about {file_set.files / len(rows):,.0f} files. Call repartition on the partitionBy "
            "columns before the write, or partition by fewer or coarser columns; check maxRecordsPerFile too."
        )
    else:
        advice = f"Each task wrote one file. Call repartition({count}) or coalesce({count}) just before the write."
    return PlanMatch(
        reason=Reason.SMALL_FILES,
        operation="write",
        stages=list(file_set.stages),
        savings=[_overhead(context, file_set, file_set.stages)],
        driver_work=[(ended, ended + file_set.driver_seconds)],
        evidence=evidence,
        advice=advice,
        subject=file_set.dataset,
    )


def _overhead(context: RuleContext, file_set: _FileSet, stages: tuple[int, ...]) -> TaskSavings:
    """Returns the tasks' time beyond what their bytes need, as far as so many files can explain it."""
    rows = context.table.rows_of(stages)
    spent = {part: float(seconds[rows].sum()) for part, seconds in context.table.parts.items()}
    waits = spent[TimeComponent.OUTPUT if file_set.is_written else TimeComponent.INPUT]
    waits += spent[TimeComponent.UNEXPLAINED] + min(spent[TimeComponent.OTHER_PROCESS], len(rows) * _WAIT_SECONDS)
    limit = file_set.files * (_WRITE_CPU_SECONDS if file_set.is_written else _READ_CPU_SECONDS)
    limit += min(waits, file_set.files * _WAIT_SECONDS) + spent[TimeComponent.LAUNCH]
    total = float(context.warm_seconds[rows].sum())
    seconds = min(total - file_set.size / _BYTES_PER_SECOND, limit)
    return spread_savings(context, rows, seconds if seconds >= _MIN_OVERHEAD_SHARE * total else 0)


def _may_prepare(table: TaskTable, stage: Stage, file_set: _FileSet) -> bool:
    """Whether this earlier stage could have listed or sampled the same files."""
    if not stage.completed:
        return False
    if stage.listed_paths:
        return stage.listed_paths <= file_set.files
    return math.isclose(table.column("input_bytes")[table.rows_of([stage.id])].sum(), file_set.size, rel_tol=0.1)


def _file_sets(table: TaskTable) -> Iterator[_FileSet]:
    """Yields the sets of many files that the run read or wrote."""
    in_plans: set[int] = set()
    scans: dict[int, PlanNode] = {}
    for query in table.run.queries:
        scans |= {stage: node for node in query.plan if is_file_scan(node) for stage in node.stages}
        for file_set in (*_scanned_files(table, query), *_written_files(table, query)):
            in_plans.update(file_set.stages)
            yield file_set
    for stage in table.stages:
        may_have_many = stage.task_count >= _MIN_FILES or _FILE_PER_RECORD.intersection(stage.operators)
        if may_have_many and stage.id not in in_plans and not stage.attempt:
            yield from (found for found in _rdd_files(table, stage, scans.get(stage.id)) if found.files >= _MIN_FILES)


def _scanned_files(table: TaskTable, query: Query) -> Iterator[_FileSet]:
    by_stages: dict[tuple[int, ...], list[PlanNode]] = defaultdict(list)  # A union's scans share a stage.
    for node in query.plan:
        if node.files and node.stages and is_file_scan(node):
            by_stages[node.stages].append(node)
    for stages, scans in by_stages.items():
        if (files := sum(node.files or 0 for node in scans)) < _MIN_FILES or not len(rows := table.rows_of(stages)):
            continue
        if len(rows) == 1 and query.plan[-1].name == "CollectLimit":  # It counts all the files, and opens the first.
            continue
        yield _FileSet(
            dataset=dataset_name(max(scans, key=lambda node: node.files or 0)),
            files=files,
            size=sum(node.file_bytes or 0 for node in scans) or table.column("input_bytes")[rows].sum(),
            stages=stages,
            query=query,
            driver_seconds=sum(node.driver_seconds or 0 for node in scans),
        )


def _written_files(table: TaskTable, query: Query) -> Iterator[_FileSet]:
    node = next((node for node in query.plan if node.files and "Scan" not in node.name), None)
    if node and node.files and node.files >= _MIN_FILES and len(rows := table.rows_of(query.stages[-1:])):
        yield _FileSet(
            is_written=True,
            dataset=dataset_name(node),
            files=node.files,
            size=node.file_bytes or table.column("output_bytes")[rows].sum(),
            stages=query.stages[-1:],
            query=query,
            driver_seconds=node.driver_seconds or 0,
        )


def _rdd_files(table: TaskTable, stage: Stage, scan: PlanNode | None) -> Iterator[_FileSet]:
    rows = table.rows_of(stages := (stage.id,))
    rows = rows[table.succeeded[rows]]
    if any(name.startswith("saveAs") for name in stage.operators):
        written = table.column("output_bytes")[rows]
        yield _FileSet(is_written=True, dataset="", files=int((written > 0).sum()), size=written.sum(), stages=stages)
    reader = next((name for name in stage.operators if name in _FILE_PER_TASK | _FILE_PER_RECORD), None)
    path = stage.operators[0] if reader and stage.operators[1:2] == (reader,) else ""  # The RDD is named by its path.
    if reader and not _SINGLE_FILE.fullmatch(path):
        read = table.column("input_bytes")[rows]
        # A task that stops within a file has read whole buffers.
        files = table.column("input_records")[rows] if reader in _FILE_PER_RECORD else read % _BUFFER_BYTES > 0
        dataset = dataset_name(scan, shorten_path(redact_location(path)))
        yield _FileSet(dataset=dataset, files=int(files.sum()), size=read.sum(), stages=stages)
