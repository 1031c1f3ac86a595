"""The rule for input that several stages read and parse anew."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from elbowroom.analysis.advice import format_bytes
from elbowroom.analysis.arrays import Indices
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.rules.context import PlanMatch, RuleContext, spread_savings
from elbowroom.analysis.rules.plans.tree import dataset_name, is_file_scan, may_infer_schema, shorten_path
from elbowroom.analysis.spark_conf import COLUMNAR_FORMATS, PartitionSource, file_format, is_streaming
from elbowroom.analysis.tasks import TaskTable, TimeComponent
from elbowroom.spark.run import Stage
from elbowroom.units import MIB

_MIN_BYTES = 64 * MIB
_SLOWEST_PARSING = 5 * MIB  # In bytes per second. Beyond that time, a task does more than scan.
# As shares of a scan's time.
_CACHE_WRITE_SHARE = 0.5
_CACHE_READ_SHARE = 0.15
_MAX_NAMED_STAGES = 4
_MAX_COMPARED = 20  # Earlier inputs of about one size, so that a loop over many does not take quadratic time.


class _Scan(Struct, frozen=True):
    stage: Stage
    rows: Indices
    size: float
    records: float
    dataset: str


def repeated_scans(context: RuleContext) -> Iterator[PlanMatch]:
    groups = [group for group in _same_scans(context) if len(group) > 1]
    if groups and not is_streaming(context.run):
        yield from (_match(context, group) for group in groups)


def _same_scans(context: RuleContext) -> list[list[_Scan]]:
    """Groups the scans that read as many bytes and rows, in as many tasks, unless their plans name different data."""
    table = context.table
    sizes, records = (
        np.bincount(table.stage, table.column(name) * table.succeeded) for name in ("input_bytes", "input_records")
    )
    names = defaultdict(list)
    for node in (node for query in table.run.queries for node in query.plan if is_file_scan(node)):
        for stage_id in node.stages[:1]:
            names[stage_id].append((node.file_bytes or 0, dataset_name(node)))
    groups: dict[tuple[int, str], list[list[_Scan]]] = defaultdict(list)
    for number in np.flatnonzero(sizes >= _MIN_BYTES):
        stage, rows = table.stages[number], table.rows[number]
        reads_files = context.partition_sources[number] in (PartitionSource.SQL_FILES, PartitionSource.HADOOP_FILES)
        is_known = records[number] and (file_format(stage) or names[stage.id])
        if reads_files and is_known and not stage.cached_rdds and table.in_complete_stage[rows].any():
            scan = _Scan(stage, rows, sizes[number], records[number], max(names[stage.id], default=(0, ""))[1])
            similar = groups[stage.task_count, f"{scan.records:.2g}"]
            if same := next((group for group in similar[-_MAX_COMPARED:] if _is_same(group[-1], scan)), None):
                same.append(scan)
            else:
                similar.append([scan])
    return [group for similar in groups.values() for group in similar]


def _is_same(first: _Scan, second: _Scan) -> bool:
    """Inferring a schema also counts each file's header as a row."""
    headers = first.stage.task_count if may_infer_schema(first.stage) else 0
    have_one_name = first.dataset == second.dataset or not (first.dataset and second.dataset)
    have_one_size = math.isclose(first.size, second.size, rel_tol=0.01)
    return have_one_name and have_one_size and 0 <= first.records - second.records <= 100 * headers


def _match(context: RuleContext, scans: list[_Scan]) -> PlanMatch:
    table, size = context.table, scans[0].size
    inferences = [scan for scan in scans[:-1] if may_infer_schema(scan.stage) and scan.stage.query is None]
    inferences = [
        scan for scan in inferences if not table.column("output_bytes", "shuffle_write_bytes")[scan.rows].any()
    ]
    uses = [scan for scan in scans if not any(scan is inference for inference in inferences)]
    stored_as = file_format(scans[-1].stage)
    if stored_as in COLUMNAR_FORMATS:  # Decoding it is as fast as reading a cache, so only the wait can be saved.
        seconds = min(float(table.parts[TimeComponent.INPUT][scan.rows].sum()) for scan in uses)
    else:  # The quickest stage does the least besides scanning.
        seconds = min(size / _SLOWEST_PARSING, *(float(context.warm_seconds[scan.rows].sum()) for scan in scans))
    repeats = len(uses) - 1
    saved = seconds * (repeats * (1 - _CACHE_READ_SHARE) - _CACHE_WRITE_SHARE) if repeats else 0
    savings = [(scan.rows, context.warm_seconds[scan.rows]) for scan in inferences]
    savings += [spread_savings(context, scan.rows, saved / repeats) for scan in uses[1:]]
    advice = ["Give the reader a schema, so that Spark does not read everything to infer one."] * bool(inferences)
    if repeats:
        convert = "" if stored_as in (*COLUMNAR_FORMATS, "") else ", or convert the files to Parquet once"
        advice.append(f"Call persist() on the data that these stages share, after its filters and selects{convert}.")
    dataset = next((scan.dataset for scan in scans if scan.dataset), "") or _dataset_of_size(table, size)
    ids = [scan.stage.id for scan in scans]
    listed = (
        f"Stages {', '.join(map(str, ids[:-1]))} and {ids[-1]}"
        if len(ids) <= _MAX_NAMED_STAGES
        else f"{len(ids)} stages"
    )
    kind = {"csv": "CSV", "json": "JSON", "xml": "XML", "orc": "ORC"}.get(stored_as, stored_as.capitalize()) or "input"
    return PlanMatch(
        reason=Reason.REPEATED_SCAN,
        operation="dataset",
        stages=ids,
        savings=savings,
        evidence=f"{listed} each read the same {format_bytes(size)} of {kind}{f' from {dataset}' if dataset else ''}"
        + (f", stage {inferences[0].stage.id} only to infer its schema" if inferences else ""),
        advice=" ".join(advice),
        subject=dataset,
    )


def _dataset_of_size(table: TaskTable, size: float) -> str:
    """Stages of the RDD API have no plan, but a query that sampled the same files has their size and their path."""
    scans = (node for query in table.run.queries for node in query.plan if is_file_scan(node) and node.path)
    node = next((node for node in scans if math.isclose(node.file_bytes or 0, size, rel_tol=0.01)), None)
    return shorten_path(node.path.partition("/part-")[0]) if node else ""
