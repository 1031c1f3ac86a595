"""Plays a log's SQL events into queries. What passes a limit here is left out, and the log is still read."""

from msgspec import Raw, Struct, field

from elbowroom.api.conf.secrets import is_secret
from elbowroom.spark import sql_events
from elbowroom.spark.convert import gist
from elbowroom.spark.events import Long, lenient_decoder
from elbowroom.spark.places import place_of
from elbowroom.spark.plan import Total, plan_of
from elbowroom.spark.queries import Query

PLANNER_SETTINGS = (
    "spark.sql.adaptive.",
    "spark.sql.autoBroadcastJoinThreshold",
    "spark.sql.cbo.enabled",
    "spark.sql.files.",
    "spark.sql.join.",
    "spark.sql.shuffle.partitions",
)

MOST_QUERIES = 50_000
MOST_NODES = 100_000
LARGEST_PART = 8 * 2**20  # A plan, or a list of metrics, as JSON.
MOST_WAITING_BYTES = 32 * 2**20  # Held for the queries that have not ended.
_TOTAL_BYTES = 200
_MAX_DESCRIPTION_LENGTH = 600
_MAX_SECRET_SETTINGS = 200
_MOST_SETTINGS = 30
_MOST_SETTING_SETS = 1000
_MOST_STAGES_OF_A_TOTAL = 8


class _Accumulable(Struct, gc=False):
    id: Long = field(name="ID")
    value: Raw = field(default=sql_events.NOTHING, name="Value")
    metadata: str | None = field(default=None, name="Metadata")


_decode_accumulables = lenient_decoder(list[_Accumulable])
_decode_updates = lenient_decoder(list[tuple[Long, Long]])
_decode_settings = lenient_decoder(dict[str, str])


class _Open(Struct):
    query: Query
    tree: Raw = sql_events.NOTHING  # Adaptive execution sends it anew after each stage, so only the last is decoded.
    totals: dict[int, Total] = {}
    stages: dict[int, None] = {}

    @property
    def size(self) -> int:
        return len(self.tree) + _TOTAL_BYTES * len(self.totals)


class QueryReplay:
    def __init__(self) -> None:
        self._queries: dict[int, Query] = {}
        self._open: dict[int, _Open] = {}
        self._settings: dict[tuple[tuple[str, str], ...], dict[str, str]] = {}  # Most queries share theirs.
        self._waiting_bytes = self._nodes = 0
        self.secret_settings: dict[str, str] = {}  # Those that the job set in code.

    def play(self, event: sql_events.SqlEvent) -> None:
        number = event.execution_id
        if isinstance(event, sql_events.SQLExecutionStart):
            self._start(event)
        elif isinstance(event, sql_events.SQLExecutionEnd) and number in self._queries:
            self._end(self._queries[number], event)
        elif isinstance(event, sql_events.SQLAdaptiveExecutionUpdate):
            self._plan(number, event.spark_plan_info)
        elif isinstance(event, sql_events.DriverAccumUpdates) and number in self._open:
            self._count(number, _decode_updates(_bounded(event.accum_updates)) or [], ())

    def submit_stage(self, number: int, stage: int) -> None:
        if number in self._open:
            self._open[number].stages[stage] = None

    def complete_stage(self, number: int, stage: int, accumulables: Raw) -> None:
        if number in self._open:
            listed = _decode_accumulables(_bounded(accumulables)) or []
            values = ((one.id, bytes(one.value).strip(b'"')) for one in listed if one.metadata == "sql")
            self._count(
                number, [(key, int(text)) for key, text in values if text.isdigit() and len(text) < 20], (stage,)
            )

    def queries(self) -> list[Query]:
        for number in list(self._open):
            self._close(number)
        return list(self._queries.values())

    def _start(self, event: sql_events.SQLExecutionStart) -> None:
        number = event.execution_id
        if number in self._queries:
            return
        if len(self._queries) >= MOST_QUERIES:  # The last always has a place, since it may be why the run failed.
            self._close(self._queries.popitem()[0])
        changed = _decode_settings(_bounded(event.modified_configs)) or {}
        self._keep_secrets(changed)
        self._queries[number] = query = Query(
            id=number,
            description=(event.description or "")[:_MAX_DESCRIPTION_LENGTH],
            started=event.time / 1e3,
            settings=self._planner_settings(changed),
        )
        self._open[number] = _Open(query)
        self._waiting_bytes += self._open[number].size
        self._plan(number, event.spark_plan_info)

    def _keep_secrets(self, changed: dict[str, str]) -> None:
        for name, value in changed.items():
            is_new = is_secret(name) and value not in self.secret_settings.values()
            if is_new and len(self.secret_settings) < _MAX_SECRET_SETTINGS:
                # Sessions may give one setting different values.
                self.secret_settings[f"{len(self.secret_settings)}.{name}"] = value[:_MAX_DESCRIPTION_LENGTH]

    def _planner_settings(self, changed: dict[str, str]) -> dict[str, str]:
        kept = [(name[:100], value[:40]) for name, value in changed.items() if name.startswith(PLANNER_SETTINGS)]
        key = tuple(kept[:_MOST_SETTINGS])
        if key not in self._settings and len(self._settings) >= _MOST_SETTING_SETS:
            return {}
        return self._settings.setdefault(key, dict(key))

    def _end(self, query: Query, event: sql_events.SQLExecutionEnd) -> None:
        query.ended = max(event.time / 1e3, query.started)
        if error := event.error_message:
            query.error, query.error_place = gist(error), place_of(error)
        self._close(query.id)

    def _plan(self, number: int, tree: Raw) -> None:
        if one := self._open.get(number):
            before = one.size
            one.tree = _bounded(tree).copy()  # Or it would hold on to its whole line.
            self._grow(one.size - before)

    def _count(self, number: int, values: list[tuple[int, int]], stage: tuple[int, ...]) -> None:
        """A value is the accumulator's total so far, and not what one stage added."""
        one = self._open[number]
        before = one.size
        for key, value in values:
            stages = one.totals[key].stages if key in one.totals else ()
            one.totals[key] = Total(max(value, 0), (stages + stage)[:_MOST_STAGES_OF_A_TOTAL])
        self._grow(one.size - before)

    def _grow(self, size: int) -> None:
        self._waiting_bytes += size
        while self._waiting_bytes > MOST_WAITING_BYTES:
            self._close(next(iter(self._open)))  # A busy driver drops events, so the oldest may never end.

    def _close(self, number: int) -> None:
        if one := self._open.pop(number, None):
            self._waiting_bytes -= one.size
            one.query.stages = tuple(one.stages)
            if one.stages and self._nodes < MOST_NODES:
                plan = plan_of(one.tree, one.totals)
                self._nodes += len(plan) + sum(len(node.children) + len(node.stages) for node in plan) // 16
                one.query.plan = plan if self._nodes <= MOST_NODES else ()


def _bounded(part: Raw) -> Raw:
    return part if len(part) <= LARGEST_PART else sql_events.NOTHING
