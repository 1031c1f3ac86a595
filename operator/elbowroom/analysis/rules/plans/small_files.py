"""Reading or writing many small files."""

import math
import re
from collections import defaultdict, deque
from collections.abc import Iterator

from msgspec import Struct

from elbowroom.analysis.advice import format_bytes, format_seconds
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.rules.plans.match import PlanMatch, StageTasks, TaskSavings
from elbowroom.analysis.rules.plans.tree import dataset_name, is_file_scan, shorten_path
from elbowroom.analysis.tasks import TimeComponent
from elbowroom.spark.redaction.locations import redact_location
from elbowroom.spark.run import PlanNode, Query, Stage
from elbowroom.units import MIB

# MERGED: The files that stages read and wrote: from plans, and for the RDD API and Hive tables from the tasks.

MANY_FILES = 100

_FILE_BY_TASK = {"textFile", "hadoopFile", "newAPIHadoopFile", "sequenceFile", "objectFile", "HadoopRDD"}
_FILE_BY_RECORD = {"wholeTextFiles", "binaryFiles"}
_ONE_FILE = re.compile(r"[^*?{,]*\.(?:txt|csv|tsv|json|jsonl|log|dat|seq|bz2)", re.IGNORECASE)
_BUFFER_BYTES = 4096


class FileSet(Struct, frozen=True, kw_only=True):
    is_written: bool = False
    place: str  # For people. Empty if not known.
    files: int
    size: float
    stages: tuple[int, ...]
    query: Query | None = None  # None where the figures come from tasks.
    driver_seconds: float = 0


def file_sets(tasks: StageTasks) -> Iterator[FileSet]:
    """Those of many files."""
    counted: set[int] = set()
    tables: dict[int, PlanNode] = {}
    for query in tasks.work.run.queries:
        tables |= {stage: node for node in query.plan if is_file_scan(node) for stage in node.stages}
        for one in (*_scanned_files(tasks, query), *_written_files(tasks, query)):
            counted.update(one.stages)
            yield one
    for stage in tasks.work.stages:
        may_have_many = stage.task_count >= MANY_FILES or _FILE_BY_RECORD.intersection(stage.operators)
        if may_have_many and stage.id not in counted and not stage.attempt:
            yield from (one for one in _by_tasks(tasks, stage, tables.get(stage.id)) if one.files >= MANY_FILES)


def _scanned_files(tasks: StageTasks, query: Query) -> Iterator[FileSet]:
    together: dict[tuple[int, ...], list[PlanNode]] = defaultdict(list)  # A union's scans share a stage.
    for node in query.plan:
        if node.files and node.stages and is_file_scan(node):
            together[node.stages].append(node)
    for stages, scans in together.items():
        if (files := sum(node.files or 0 for node in scans)) < MANY_FILES or not len(rows := tasks.of(stages)):
            continue
        if len(rows) == 1 and query.plan[-1].name == "CollectLimit":  # It counts all the files, and opens the first.
            continue
        yield FileSet(
            place=dataset_name(max(scans, key=lambda node: node.files or 0)),
            files=files,
            size=sum(node.file_bytes or 0 for node in scans) or tasks.metric(rows, "input_bytes").sum(),
            stages=stages,
            query=query,
            driver_seconds=sum(node.driver_seconds or 0 for node in scans),
        )


def _written_files(tasks: StageTasks, query: Query) -> Iterator[FileSet]:
    node = next((node for node in query.plan if node.files and "Scan" not in node.name), None)
    if node and node.files and node.files >= MANY_FILES and len(tasks.of(stages := query.stages[-1:])):
        yield FileSet(
            is_written=True,
            place=dataset_name(node),
            files=node.files,
            size=node.file_bytes or tasks.metric(tasks.of(stages), "output_bytes").sum(),
            stages=stages,
            query=query,
            driver_seconds=node.driver_seconds or 0,
        )


def _by_tasks(tasks: StageTasks, stage: Stage, scan: PlanNode | None) -> Iterator[FileSet]:
    rows = tasks.of(stages := (stage.id,))
    rows = rows[tasks.metric(rows, "succeeded") > 0]
    if any(name.startswith("saveAs") for name in stage.operators):
        written = tasks.metric(rows, "output_bytes")
        yield FileSet(is_written=True, place="", files=int((written > 0).sum()), size=written.sum(), stages=stages)
    api = next((name for name in stage.operators if name in _FILE_BY_TASK | _FILE_BY_RECORD), None)
    path = stage.operators[0] if api and stage.operators[1:2] == (api,) else ""  # Such an RDD is named by its path.
    if api and not _ONE_FILE.fullmatch(path):
        read = tasks.metric(rows, "input_bytes")
        # A task that stops within a file has read whole buffers.
        files = tasks.metric(rows, "input_records") if api in _FILE_BY_RECORD else read % _BUFFER_BYTES > 0
        place = dataset_name(scan, shorten_path(redact_location(path)))
        yield FileSet(place=place, files=int(files.sum()), size=read.sum(), stages=stages)


_SMALL_BYTES = 3 * MIB
_GOOD_BYTES = 128 * MIB
_LEAST_SHARE = 0.3  # Of the stage's time. Below it the stage is busy with its rows, and the bounds are too loose.
_BYTES_PER_SECOND = 20 * MIB  # From or to large files, on one core.

# The most that is put down to one file.
_READ_CPU_SECONDS = 0.02
_WRITE_CPU_SECONDS = 0.04
_WAIT_SECONDS = 0.3  # A few requests to an object store, or handing a task to a Python worker.
_LISTING_SECONDS = 0.00025  # On the driver, where Spark does not time it.


def small_files(tasks: StageTasks) -> Iterator[PlanMatch]:
    preludes = deque(stage for stage in tasks.work.stages if stage.listed_paths or _may_infer_schema(stage))
    for found in file_sets(tasks):
        if 0 < found.size < found.files * _SMALL_BYTES:
            yield _written(tasks, found) if found.is_written else _read(tasks, found, preludes)


def _read(tasks: StageTasks, found: FileSet, preludes: deque[Stage]) -> PlanMatch:
    began = float(tasks.work.launched[tasks.of(found.stages)].min())
    own = []
    while found.query and preludes and (preludes[0].completed or 0) <= began:
        if _prepares(tasks, stage := preludes.popleft(), found):
            own.append(stage)
    listings = [stage for stage in own if stage.listed_paths]
    removals = [_overhead(tasks, found, found.stages)]
    removals += [_overhead(tasks, found, (stage.id,)) for stage in own if not stage.listed_paths]
    removals += [(rows := tasks.of([stage.id for stage in listings]), tasks.seconds[rows])]
    listing = sum((one.completed or 0) - (one.submitted or 0) for one in listings)
    listed = f", after {format_seconds(listing)} of listing them" if listings else ""
    inferred = ", and once more to infer their schema" if len(own) > len(listings) else ""
    pauses = [(began - found.driver_seconds, began)]
    if found.query and not listings:
        listed_by = min([found.query.started, *(stage.submitted or began for stage in own)])
        pauses.append((listed_by - found.files * _LISTING_SECONDS, listed_by))
    count = math.ceil(found.size / _GOOD_BYTES)
    also = " Give the reader a schema." * bool(inferred) + " Partition by fewer or coarser columns." * bool(listings)
    also += " Until then, spark.read packs many files into each task." * (not found.query)
    return PlanMatch(
        reason=Reason.SMALL_FILES,
        kind="scan",
        stages=[*found.stages, *(stage.id for stage in own)],
        removals=removals,
        pauses=pauses,
        evidence=f"Stage {found.stages[0]} read {_counted(found, 'from')}{inferred}{listed}",
        advice=f"Compact them into {_few(count)}: rewrite them once with repartition({count}), and have the job that "
        f"writes them do the same.{also}",
        subject=found.place,
    )


def _written(tasks: StageTasks, found: FileSet) -> PlanMatch:
    rows = tasks.of(found.stages)
    ended, count = float(tasks.work.finished[rows].max()), math.ceil(found.size / _GOOD_BYTES)
    commit = f", and the driver took {format_seconds(found.driver_seconds)} to commit them" * (
        found.driver_seconds >= 0.5
    )
    if found.files > 1.5 * len(rows):
        advice = (
            f"Each task wrote about {found.files / len(rows):,.0f} files. Call repartition on the partitionBy columns "
            "before the write, or partition by fewer or coarser columns; check maxRecordsPerFile too."
        )
    else:
        advice = f"Each task wrote one file. Call repartition({count}) or coalesce({count}) just before the write."
    return PlanMatch(
        reason=Reason.SMALL_FILES,
        kind="write",
        stages=list(found.stages),
        removals=[_overhead(tasks, found, found.stages)],
        pauses=[(ended, ended + found.driver_seconds)],
        evidence=f"Stage {found.stages[0]} wrote {_counted(found, 'to')}{commit}",
        advice=advice,
        subject=found.place,
    )


def _overhead(tasks: StageTasks, found: FileSet, stages: tuple[int, ...]) -> TaskSavings:
    """The tasks' time beyond what their bytes need, as far as so many files can explain it."""
    rows = tasks.of(stages)
    took = float(tasks.steady[rows].sum())
    waits = tasks.spent(
        rows, TimeComponent.OUTPUT if found.is_written else TimeComponent.INPUT, TimeComponent.UNEXPLAINED
    )
    waits += min(tasks.spent(rows, TimeComponent.OTHER_PROCESS), len(rows) * _WAIT_SECONDS)
    most = found.files * (_WRITE_CPU_SECONDS if found.is_written else _READ_CPU_SECONDS)
    most += min(waits, found.files * _WAIT_SECONDS) + tasks.spent(rows, TimeComponent.LAUNCH)
    seconds = min(took - found.size / _BYTES_PER_SECOND, most)
    return tasks.spread(rows, seconds if seconds >= _LEAST_SHARE * took else 0)


def _may_infer_schema(stage: Stage) -> bool:
    return stage.name.startswith(("json at", "csv at", "load at")) and "FileScanRDD" in stage.operators


def _prepares(tasks: StageTasks, stage: Stage, found: FileSet) -> bool:
    """Whether this earlier stage could have been about the same files."""
    if not stage.completed:
        return False
    if stage.listed_paths:
        return stage.listed_paths <= found.files
    return math.isclose(tasks.metric(tasks.of([stage.id]), "input_bytes").sum(), found.size, rel_tol=0.1)


def _counted(found: FileSet, preposition: str) -> str:
    place = f" {preposition} {found.place}" if found.place else ""
    return f"{found.files:,} files that average {format_bytes(found.size / found.files)}{place}"


def _few(count: int) -> str:
    return "one file" if count == 1 else f"{count:,} files of about {format_bytes(_GOOD_BYTES)}"
