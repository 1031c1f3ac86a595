"""Builds queries and their physical plans from a log's SQL events.

Only names are taken from a plan's text, because it may hold logins, options and literals. Whatever exceeds a limit here
is left out, and the log is still read.
"""

import re
import sys
from typing import Any

from msgspec import Raw, Struct, field

from elbowroom.api.conf.secrets import is_secret_name
from elbowroom.spark import events
from elbowroom.spark.events import Long, lenient_decoder
from elbowroom.spark.run import FixedPartitioning, PlanNode, Query
from elbowroom.spark.stack_trace import summarize_error, user_frame

_MAX_PATH_LENGTH = 600
_OPERATOR = re.compile(r"(?:Execute )?(\w{1,60})")
_JOIN_TYPE = re.compile(r"\b(?:Inner|Cross|(?:Left|Right|Full)Outer|Left(?:Semi|Anti|Single)|ExistenceJoin)\b(?!#)")
_TABLE = r"([\w`.-]{1,200})(?![\w`.:/(-])"
_SCANNED_TABLE = re.compile(rf"(?:\w*Scan (?!ExistingRDD)\w+|BatchScan) {_TABLE} *$")
_WRITTEN_TABLE = re.compile(rf"Execute \w{{0,40}}Table\w{{0,40}} {_TABLE}")
_SCANNED_PATH = re.compile(r"\[([^,\]]*)")
_FORMAT = re.compile(r"\w*Scan (?i:(parquet|orc|avro|csv|json|text|xml|hive))\b")
# Before Spark 3.1 a plan does not say who asked for a shuffle, but only the code asks for a round robin.
_BY_NUMBER = re.compile(
    r"REPARTITION_(?:BY|WITH)_NUM|^\w+ RoundRobinPartitioning(?!.*(?:REBALANCE|BY_COL))|\), false, \["
)
_WRITTEN_PATH = re.compile(r"Execute \w*HadoopFsRelationCommand ([^,]*)")

# The field of PlanNode that each metric feeds. Spark 2 appends a unit to the metric's name.
_FIELDS = {
    "number of output rows": "rows",
    "shuffle records written": "rows",
    "records read": "rows_read",
    "data size": "data_bytes",
    "number of files": "files",
    "number of files read": "files",
    "number of written files": "files",
    "number of result data files": "files",  # Iceberg.
    "size of files read": "file_bytes",
    "written output": "file_bytes",
    "bytes of written output": "file_bytes",
    "total data file size": "file_bytes",
    "scan time": "task_seconds",
    "sort time": "task_seconds",
    "time in aggregation build": "task_seconds",
    "time to build hash map": "task_seconds",
    "shuffle write time": "task_seconds",
    "fetch wait time": "task_seconds",
    "task commit time": "task_seconds",
    "time to run Python workers": "task_seconds",
    "metadata time": "driver_seconds",
    "job commit time": "driver_seconds",
    "time to build": "driver_seconds",
    "time to broadcast": "driver_seconds",
    "time to collect": "collect_seconds",
}
_UNITS = (" total (min, med, max)", " (ms)", " (bytes)")
_FIELD_OF = {name + unit: field for name, field in _FIELDS.items() for unit in ("", *_UNITS)}
_WRAPPERS = ("WholeStageCodegen", "InputAdapter", "QueryStage", "ColumnarToRow", "AdaptiveSparkPlan", "ReusedExchange")

_PLANNER_SETTINGS = (
    "spark.sql.adaptive.",
    "spark.sql.autoBroadcastJoinThreshold",
    "spark.sql.cbo.enabled",
    "spark.sql.files.",
    "spark.sql.join.",
    "spark.sql.shuffle.partitions",
)

MAX_QUERIES = 50_000
MAX_PLAN_NODES = 100_000
MAX_JSON_BYTES = 8 * 2**20  # A plan, or a list of metrics, as JSON.
MAX_OPEN_BYTES = 32 * 2**20  # For all queries that have not ended.
_ACCUMULATOR_BYTES = 200
_MAX_DESCRIPTION_LENGTH = 600
_MAX_SECRET_SETTINGS = 200
_MAX_SETTINGS = 30
_MAX_SETTING_SETS = 1000
_MAX_ACCUMULATOR_STAGES = 8


class _Accumulator(Struct, gc=False):
    """The total of one SQL metric, and the stages that updated it."""

    value: int
    stages: tuple[int, ...] = ()


class _Accumulable(Struct, gc=False):
    id: Long = field(name="ID")
    value: Raw = field(default=events.RAW_NULL, name="Value")
    metadata: str | None = field(default=None, name="Metadata")


class _Metric(Struct, rename="camel", gc=False):
    name: str
    accumulator_id: int
    metric_type: str = ""


class _Metadata(Struct, frozen=True, gc=False):
    location: str = field(default="", name="Location")


class _Operator(Struct, rename="camel", gc=False):
    node_name: str
    simple_string: str
    children: tuple["_Operator", ...]
    metrics: tuple[_Metric, ...] = ()
    metadata: _Metadata | None = None


class _OpenQuery(Struct):
    query: Query
    tree: Raw = events.RAW_NULL  # Adaptive execution sends it anew after each stage, so only the last is decoded.
    totals: dict[int, _Accumulator] = {}
    stages: dict[int, None] = {}

    @property
    def size(self) -> int:
        return len(self.tree) + _ACCUMULATOR_BYTES * len(self.totals)


_decode_plan = lenient_decoder(_Operator)
_decode_accumulables = lenient_decoder(list[_Accumulable])
_decode_updates = lenient_decoder(list[tuple[Long, Long]])
_decode_settings = lenient_decoder(dict[str, str])


class QueryCollector:
    """Collects the SQL events of one log."""

    def __init__(self) -> None:
        self._queries: dict[int, Query] = {}
        self._open: dict[int, _OpenQuery] = {}
        self._settings: dict[tuple[tuple[str, str], ...], dict[str, str]] = {}  # Most queries share their settings.
        self._open_bytes = self._nodes = 0
        self.secret_settings: dict[str, str] = {}  # Those that the job set in code.

    def play(self, event: events.SqlEvent) -> None:
        query_id = event.execution_id
        if isinstance(event, events.SQLExecutionStart):
            self._start(event)
        elif isinstance(event, events.SQLExecutionEnd) and query_id in self._queries:
            self._end(self._queries[query_id], event)
        elif isinstance(event, events.SQLAdaptiveExecutionUpdate):
            self._set_plan(query_id, event.spark_plan_info)
        elif isinstance(event, events.DriverAccumUpdates) and query_id in self._open:
            self._set_totals(query_id, _decode_updates(_bounded(event.accum_updates)) or [], ())

    def submit_stage(self, query_id: int, stage: int) -> None:
        if query_id in self._open:
            self._open[query_id].stages[stage] = None

    def complete_stage(self, query_id: int, stage: int, accumulables: Raw) -> None:
        if query_id in self._open:
            listed = _decode_accumulables(_bounded(accumulables)) or []
            values = ((item.id, bytes(item.value).strip(b'"')) for item in listed if item.metadata == "sql")
            self._set_totals(
                query_id, [(key, int(text)) for key, text in values if text.isdigit() and len(text) < 20], (stage,)
            )

    def queries(self) -> list[Query]:
        for query_id in list(self._open):
            self._close(query_id)
        return list(self._queries.values())

    def _start(self, event: events.SQLExecutionStart) -> None:
        query_id = event.execution_id
        if query_id in self._queries:
            return
        if len(self._queries) >= MAX_QUERIES:  # The last query is always kept, because it may be why the run failed.
            self._close(self._queries.popitem()[0])
        changed = _decode_settings(_bounded(event.modified_configs)) or {}
        self._keep_secrets(changed)
        self._queries[query_id] = query = Query(
            id=query_id,
            description=(event.description or "")[:_MAX_DESCRIPTION_LENGTH],
            started=event.time / 1e3,
            settings=self._planner_settings(changed),
        )
        self._open[query_id] = _OpenQuery(query)
        self._open_bytes += self._open[query_id].size
        self._set_plan(query_id, event.spark_plan_info)

    def _keep_secrets(self, changed: dict[str, str]) -> None:
        for name, value in changed.items():
            is_new = is_secret_name(name) and value not in self.secret_settings.values()
            if is_new and len(self.secret_settings) < _MAX_SECRET_SETTINGS:
                # Sessions may give one setting different values.
                self.secret_settings[f"{len(self.secret_settings)}.{name}"] = value[:_MAX_DESCRIPTION_LENGTH]

    def _planner_settings(self, changed: dict[str, str]) -> dict[str, str]:
        kept = [(name[:100], value[:40]) for name, value in changed.items() if name.startswith(_PLANNER_SETTINGS)]
        key = tuple(kept[:_MAX_SETTINGS])
        if key not in self._settings and len(self._settings) >= _MAX_SETTING_SETS:
            return {}
        return self._settings.setdefault(key, dict(key))

    def _end(self, query: Query, event: events.SQLExecutionEnd) -> None:
        query.ended = max(event.time / 1e3, query.started)
        if error := event.error_message:
            query.error, query.error_place = summarize_error(error), user_frame(error)
        self._close(query.id)

    def _set_plan(self, query_id: int, tree: Raw) -> None:
        if state := self._open.get(query_id):
            before = state.size
            state.tree = _bounded(tree).copy()  # Without the copy, its whole line would stay in memory.
            self._grow(state.size - before)

    def _set_totals(self, query_id: int, values: list[tuple[int, int]], stage: tuple[int, ...]) -> None:
        """Records accumulator values. Each is the total so far, and not what one stage added."""
        state = self._open[query_id]
        before = state.size
        for key, value in values:
            stages = state.totals[key].stages if key in state.totals else ()
            state.totals[key] = _Accumulator(max(value, 0), (stages + stage)[:_MAX_ACCUMULATOR_STAGES])
        self._grow(state.size - before)

    def _grow(self, size: int) -> None:
        self._open_bytes += size
        while self._open_bytes > MAX_OPEN_BYTES:
            self._close(next(iter(self._open)))  # A busy driver drops events, so the oldest may never end.

    def _close(self, query_id: int) -> None:
        if state := self._open.pop(query_id, None):
            self._open_bytes -= state.size
            state.query.stages = tuple(state.stages)
            if state.stages and self._nodes < MAX_PLAN_NODES:
                plan = _flatten_plan(state.tree, state.totals)
                self._nodes += len(plan) + sum(len(node.children) + len(node.stages) for node in plan) // 16
                state.query.plan = plan if self._nodes <= MAX_PLAN_NODES else ()


def operator_of(node_name: str) -> str:
    match = _OPERATOR.match(node_name)
    return match[1] if match else ""


def join_type_of(operator: str, text: str) -> str:
    if operator.endswith(("CartesianProduct", "CartesianProductExec")):
        return "Cross"
    match = _JOIN_TYPE.search(text) if operator.endswith("Join") else None
    return match[0] if match else ""


def table_of(node_name: str, text: str) -> str:
    match = _SCANNED_TABLE.match(node_name) or _WRITTEN_TABLE.match(text)
    return match[1].replace("`", "").removeprefix("spark_catalog.") if match else ""


def path_of(location: str, text: str) -> str:
    """The first path that an operator reads or writes. It may hold a login until `redact_run` removes it."""
    match = _SCANNED_PATH.search(location) or _WRITTEN_PATH.match(text)
    return match[1][:_MAX_PATH_LENGTH] if match else ""


def _flatten_plan(tree: Raw, totals: dict[int, _Accumulator]) -> tuple[PlanNode, ...]:
    """Flattens an operator tree. A reused subtree appears once, and an unreadable tree gives an empty plan."""
    root = _decode_plan(tree)
    indices: dict[tuple[int, PlanNode], int] = {}

    def visit(operator: _Operator, outer_stages: tuple[int, ...]) -> int:
        name = operator_of(operator.node_name)
        reported = [
            (metric, totals[metric.accumulator_id]) for metric in operator.metrics if metric.accumulator_id in totals
        ]
        stages = tuple(sorted({stage for _, total in reported for stage in total.stages}))
        if name.endswith(_WRAPPERS) and len(operator.children) == 1:
            return visit(operator.children[0], stages)
        # An operator with no rows to count reports nothing, but the generated code around it does.
        children = tuple([visit(child, outer_stages) for child in operator.children])
        node = _node_of(operator, name, children, stages or outer_stages, reported)
        return indices.setdefault((operator.metrics[0].accumulator_id if operator.metrics else -1, node), len(indices))

    try:
        if root:
            visit(root, ())
    except RecursionError:
        return ()
    return tuple(node for _, node in indices)


def _node_of(
    operator: _Operator,
    name: str,
    children: tuple[int, ...],
    stages: tuple[int, ...],
    reported: list[tuple[_Metric, _Accumulator]],
) -> PlanNode:
    # Spark leaves out a count that stayed at zero.
    fields: dict[str, Any] = (
        {"rows": 0} if any(_FIELD_OF.get(metric.name) == "rows" for metric in operator.metrics) else {}
    )
    for metric, total in reported:
        if (key := _FIELD_OF.get(metric.name)) and key.endswith("seconds"):
            fields[key] = fields.get(key, 0) + total.value / (1e9 if metric.metric_type == "nsTiming" else 1e3)
        elif key:
            fields[key] = max(fields.get(key, 0), total.value)
    text = operator.simple_string
    if not children or "Scan" in name or text.startswith("Execute "):  # A scan's children are subqueries.
        location = operator.metadata.location if operator.metadata else ""
        fields["table"] = sys.intern(table_of(operator.node_name, text))
        fields["path"] = sys.intern(path_of(location, text))
        fields["sized_by_catalog"] = location.startswith("CatalogFileIndex") or "HiveTableRelation" in text
        fields["file_format"] = sys.intern(found[1].lower()) if (found := _FORMAT.match(operator.node_name)) else ""
    if name.endswith("Exchange") and _BY_NUMBER.search(text):
        fields["partitioning"] = FixedPartitioning.BY_NUMBER
    elif name.endswith("Exchange") and "SinglePartition" in text:
        fields["partitioning"] = FixedPartitioning.SINGLE
    join_type = join_type_of(name, text) if len(children) > 1 else ""
    return PlanNode(name=sys.intern(name), children=children, stages=stages, join_type=sys.intern(join_type), **fields)


def _bounded(part: Raw) -> Raw:
    return part if len(part) <= MAX_JSON_BYTES else events.RAW_NULL
