"""The files that stages read and wrote: from plans, and for the RDD API and Hive tables from the tasks."""

import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from elbowroom.analysis.rules.plans.sides import is_file_scan
from elbowroom.analysis.rules.plans.waste import Tasks, name_of, shown_place
from elbowroom.spark.redaction.locations import redact_location
from elbowroom.spark.run import PlanNode, Query, Stage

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


def file_sets(tasks: Tasks) -> Iterator[FileSet]:
    """Those of many files."""
    counted: set[int] = set()
    tables: dict[int, PlanNode] = {}
    for query in tasks.work.run.queries:
        tables |= {stage: node for node in query.plan if is_file_scan(node) for stage in node.stages}
        for one in (*_scanned(tasks, query), *_written(tasks, query)):
            counted.update(one.stages)
            yield one
    for stage in tasks.work.stages:
        may_have_many = stage.task_count >= MANY_FILES or _FILE_BY_RECORD.intersection(stage.operators)
        if may_have_many and stage.id not in counted and not stage.attempt:
            yield from (one for one in _by_tasks(tasks, stage, tables.get(stage.id)) if one.files >= MANY_FILES)


def _scanned(tasks: Tasks, query: Query) -> Iterator[FileSet]:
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
            place=name_of(max(scans, key=lambda node: node.files or 0)),
            files=files,
            size=sum(node.file_bytes or 0 for node in scans) or tasks.metric(rows, "input_bytes").sum(),
            stages=stages,
            query=query,
            driver_seconds=sum(node.driver_seconds or 0 for node in scans),
        )


def _written(tasks: Tasks, query: Query) -> Iterator[FileSet]:
    node = next((node for node in query.plan if node.files and "Scan" not in node.name), None)
    if node and node.files and node.files >= MANY_FILES and len(tasks.of(stages := query.stages[-1:])):
        yield FileSet(
            is_written=True,
            place=name_of(node),
            files=node.files,
            size=node.file_bytes or tasks.metric(tasks.of(stages), "output_bytes").sum(),
            stages=stages,
            query=query,
            driver_seconds=node.driver_seconds or 0,
        )


def _by_tasks(tasks: Tasks, stage: Stage, scan: PlanNode | None) -> Iterator[FileSet]:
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
        place = name_of(scan, shown_place(redact_location(path)))
        yield FileSet(place=place, files=int(files.sum()), size=read.sum(), stages=stages)
