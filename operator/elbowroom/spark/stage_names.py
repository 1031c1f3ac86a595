"""Says what each stage did. Spark names a stage by its call site, which for SQL and PySpark is in Spark's own code."""

import re
from collections import defaultdict
from collections.abc import Iterable

from elbowroom.spark.run import PlanNode, Query, Run, Stage
from elbowroom.text import printable

_MAX_STEPS = 3
_MAX_DATASET_LENGTH = 32
_SPARKS_FILE = re.compile(r" at (?:\S*:0|(?:Thread|Future|Completable|ForkJoin)\w*\.java:\d+)$")
_SCAN_SCOPE = re.compile(r"\w*Scan (parquet|orc|avro|csv|json|text|xml|hive|JDBC)", re.IGNORECASE)
# The operators that tell stages apart, by a part of their name. The most telling come first.
_OPERATORS = {
    "CartesianProduct": "cartesian product",
    "NestedLoopJoin": "nested-loop join",
    "SortMergeJoin": "sort-merge join",
    "ShuffledHashJoin": "shuffled hash join",
    "Window": "window",
    "EvalPython": "Python UDF",
    "InPandas": "pandas UDF",
    "BroadcastHashJoin": "broadcast join",
    "Generate": "explode",
    "Aggregate": "aggregation",
    "Sort": "sort",
}


def name_work(run: Run) -> None:
    """Sets each stage's `work`. The run's tables and paths must have been redacted."""
    steps: dict[int, list[str]] = {}
    for query in run.queries:
        steps |= _steps_by_stage(query)
    for stage in run.stages:
        work = ", ".join(steps.get(stage.id) or _steps_of_rdds(stage))
        stage.work = ": ".join(filter(None, ("" if stage.query is None else f"query {stage.query}", work)))


def call_site(name: str) -> str:
    """Returns `collect at job.py:12`, or nothing if the call site is not in the job's own code."""
    action, _, path = name.partition(" at ")
    file = path.rpartition("/")[2]
    is_sparks = action.startswith("$") or _SPARKS_FILE.search(name)
    return printable(f"{action} at {file}", 60) if file and not is_sparks else ""


def stage_description(stage: Stage) -> str:
    """The call site and the work, or else what is telling in Spark's name."""
    site = call_site(stage.name) if " at " in stage.name else printable(stage.name, 200)  # A name that the job set.
    action = "" if stage.name.startswith("$") else stage.name.partition(" at ")[0]
    return "; ".join(filter(None, (site, stage.work))) or printable(action, 60)


def short_dataset_name(node: PlanNode) -> str:
    """The table, or the end of the path without its partition directories and part files."""
    if node.table:
        return printable(node.table, 2 * _MAX_DATASET_LENGTH)
    segments = [segment for segment in node.path.split("/") if not re.match(r"part-\d|.*=|\w+:$|$", segment)]
    name = "/".join(segments[-2:])
    return printable(name if len(name) <= _MAX_DATASET_LENGTH else segments[-1], _MAX_DATASET_LENGTH)


def _steps_by_stage(query: Query) -> dict[int, list[str]]:
    nodes = defaultdict(list)
    for node in query.plan:
        for stage in node.stages:
            nodes[stage].append(node)
    write = query.write
    return {stage: _steps(nodes[stage], write if stage == query.stages[-1] else None) for stage in query.stages}


def _steps(nodes: list[PlanNode], write: PlanNode | None) -> list[str]:
    scanned = list(dict.fromkeys(filter(None, (short_dataset_name(node) for node in nodes if "Scan" in node.name))))
    scan = [f"scan of {scanned[0]}{f' and {len(scanned) - 1} more' if scanned[1:] else ''}"] if scanned else []
    written = [f"write to {name}" if (name := short_dataset_name(write)) else "write"] if write else []
    operators = _operators(node.name for node in nodes)[: _MAX_STEPS - 1 - len(scan + written) or 1]
    return scan + operators + written


def _steps_of_rdds(stage: Stage) -> list[str]:
    if stage.listed_paths:
        return ["listing files"]
    scans = [f"{found[1]} scan" for name in stage.operators if (found := _SCAN_SCOPE.match(name))]
    return scans[:1] + _operators(name for name in stage.operators if "/" not in name)[: _MAX_STEPS - 1]


def _operators(names: Iterable[str]) -> list[str]:
    found = {next((part for part in _OPERATORS if part in name and not name[0].islower()), "") for name in names}
    if "SortMergeJoin" in found or "Window" in found:
        found.discard("Sort")
    return [label for part, label in _OPERATORS.items() if part in found]
