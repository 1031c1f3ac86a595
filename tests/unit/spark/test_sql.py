import json

import msgspec
import pytest

from elbowroom.spark import sql as query_replay
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.run import PlanNode, Run
from elbowroom.spark.sql import join_type_of, operator_of, path_of, table_of
from tests.unit.spark.builders import EPOCH, at, end, event, start, task_end


def sql(kind, id=0, **fields):
    return {"Event": f"org.apache.spark.sql.execution.ui.SparkListener{kind}", "executionId": id} | fields


def operator(name, *children, text=None, location=None, **metrics):
    listed = [{"name": key.replace("_", " "), "accumulatorId": id, "metricType": "sum"} for key, id in metrics.items()]
    known = {"nodeName": name, "simpleString": text or name, "children": children, "metrics": listed}
    return known | {"metadata": {"Location": location} if location else {}}


def sql_start(plan, id=0, **fields):
    return sql("SQLExecutionStart", id, **{"description": "count", "sparkPlanInfo": plan, "time": at(1)} | fields)


def ended(id=0):
    return sql("SQLExecutionEnd", id, time=at(9))


def stage(id=0, query=0, totals=None):
    info = {"Stage ID": id, "Number of Tasks": 1}
    listed = [{"ID": key, "Value": str(value), "Metadata": "sql"} for key, value in (totals or {}).items()]
    return [
        event("StageSubmitted", Stage_Info=info, Properties={"spark.sql.execution.id": str(query)}),
        event("StageCompleted", Stage_Info=info | {"Accumulables": listed}),
    ]


@pytest.fixture
def read(write):
    return lambda *events: read_run(write("log", [start(), *events, task_end(), end()]))


@pytest.fixture(scope="module")
def replanned(logs):
    return read_run(str(logs.parent / "planted" / "missing_statistics.zstd"))


def test_real_query_has_its_last_plan_with_totals_from_stages_and_the_driver(replanned):
    query = replanned.queries[-1]
    (join,) = query.joins
    (scan,) = (node for node in query.plan if node.table)
    assert (join.name, join.join_type, join.rows) == ("BroadcastHashJoin", "Inner", 60_000_000)
    assert (scan.table, scan.files, scan.rows, scan.sized_by_catalog) == ("default.shops", 4, 20_000, True)
    assert scan.path.startswith("file:/") and scan.path.endswith("/spark-warehouse/shops")
    assert query.stages == tuple(item.id for item in replanned.stages if item.query == query.id)
    assert {*join.stages, *scan.stages} < set(query.stages)


def test_run_with_queries_survives_being_stored(replanned):
    assert msgspec.json.decode(msgspec.json.encode(replanned), type=Run) == replanned


def test_total_is_the_last_value_and_not_a_sum(read):
    plan = operator("Range", number_of_output_rows=7)
    (query,) = read(sql_start(plan), *stage(0, totals={7: 10}), *stage(1, totals={7: 25}), ended()).queries
    assert query.plan == (PlanNode(name="Range", stages=(0, 1), rows=25),)
    assert (query.started, query.ended) == (EPOCH + 1, EPOCH + 9)


def test_queries_that_overlap_or_never_end_keep_their_own_figures(read):
    plans = [sql_start(operator("Range", number_of_output_rows=id), id) for id in (1, 2)]
    run = read(*plans, *stage(0, 2, {2: 20}), *stage(1, 1, {1: 10}), ended(2))
    assert [(item.stages, item.plan[0].rows, item.ended) for item in run.queries] == [
        ((1,), 10, None),
        ((0,), 20, EPOCH + 9),
    ]


def test_reused_exchange_is_in_the_plan_once(read):
    exchange = operator("Exchange", operator("Range", number_of_output_rows=1), data_size=2)
    plan = operator(
        "SortMergeJoin", exchange, operator("ReusedExchange", exchange), text="SortMergeJoin [a], [b], Inner"
    )
    (query,) = read(sql_start(plan), *stage(totals={1: 5, 2: 80})).queries
    assert [(node.name, node.children) for node in query.plan] == [
        ("Range", ()),
        ("Exchange", (0,)),
        ("SortMergeJoin", (1, 1)),
    ]


@pytest.mark.parametrize(
    "odd",
    [
        sql_start("no tree"),
        sql_start({"nodeName": 3}),
        sql_start(None),
        sql_start(operator("Range"), time="noon"),
        sql_start(operator("Range"), id=-1),
        sql("DriverAccumUpdates", accumUpdates=[[1, 2, 3]]),
        sql("SQLAdaptiveExecutionUpdate", sparkPlanInfo=[]),
        sql("SQLExecutionEnd"),
    ],
)
def test_odd_sql_event_leaves_the_log_readable(read, odd):
    run = read(odd, *stage())
    assert (len(run.tasks), run.partial_reason) == (1, None)
    assert not any(query.plan for query in run.queries)


@pytest.mark.parametrize("odd", [None, 3, [3], [{"ID": "x"}], [{"ID": 1, "Value": [1], "Metadata": "sql"}]])
def test_odd_accumulables_and_properties_leave_the_log_readable(read, odd):
    submitted, completed = stage()
    completed["Stage Info"]["Accumulables"] = odd
    other = stage(1)[0] | {"Properties": odd}
    run = read(sql_start(operator("Range", number_of_output_rows=1)), submitted, completed, other)
    assert run.queries[0].plan == (PlanNode(name="Range", rows=0),)
    assert [item.query for item in run.stages] == [0, None]


@pytest.mark.parametrize(("depth", "nodes"), [(200, 201), (50_000, 0)])
def test_deep_plan(write, depth, nodes):
    tree = '{"nodeName":"Project","simpleString":"","children":[' * depth + json.dumps(operator("Range")) + "]}" * depth
    lines = [json.dumps(item, separators=(",", ":")) for item in (start(), sql_start("TREE"), *stage(), end())]
    run = read_run(write("log", "\n".join(lines).replace('"TREE"', tree).encode()))
    assert run.complete
    assert sum(len(query.plan) for query in run.queries) == nodes


def test_text_cut_within_a_surrogate_pair_keeps_its_plan(read):
    assert read(sql_start(operator("Range", text="Range \ud83d...")), *stage()).queries[0].plan[0].name == "Range"


@pytest.mark.parametrize(
    ("limit", "value", "plans"),
    [("MAX_QUERIES", 2, [1, 1]), ("MAX_PLAN_NODES", 2, [1, 1, 0]), ("MAX_JSON_BYTES", 50, [0, 0, 0])],
)
def test_what_passes_a_limit_is_left_out(read, monkeypatch, limit, value, plans):
    monkeypatch.setattr(query_replay, limit, value)
    run = read(*(item for id in range(3) for item in (sql_start(operator("Range"), id), *stage(id, id), ended(id))))
    assert [len(query.plan) for query in run.queries] == plans
    assert len(run.stages) == 3


def test_queries_that_never_end_make_room_for_later_ones(read, monkeypatch):
    monkeypatch.setattr(query_replay, "MAX_OPEN_BYTES", 1000)
    run = read(*(sql_start(operator("Range"), id) for id in range(100)), *stage(0, 0), *stage(1, 99))
    assert [query.id for query in run.queries if query.plan] == [99]


def test_last_querys_error_is_kept_past_the_limit(read, monkeypatch):
    monkeypatch.setattr(query_replay, "MAX_QUERIES", 2)
    failed = ended(4) | {"errorMessage": "java.lang.OutOfMemoryError: Java heap space\n\tat a.B.c(B.java:1)"}
    run = read(*(sql_start(operator("Range"), id) for id in range(5)), ended(0) | {"errorMessage": ""}, failed)
    assert [(item.id, item.error, item.error_place) for item in run.queries] == [
        (0, "", ""),
        (4, "java.lang.OutOfMemoryError: Java heap space", "B.java:1"),
    ]


def test_each_query_has_the_planners_settings_of_its_session(read):
    changed = [{"spark.sql.shuffle.partitions": "16"}, {"spark.sql.adaptive.enabled": "false"}, {}]
    run = read(*(sql_start(operator("Range"), id, modifiedConfigs=item) for id, item in enumerate(changed)))
    assert [query.settings for query in run.queries] == changed


def test_no_secret_is_kept(read):
    plan = operator(
        "Execute SaveIntoDataSourceCommand",
        operator("Scan JDBCRelation((select 'hunter2') t) [numPartitions=1] "),
        operator("Scan parquet ", location="InMemoryFileIndex(1 paths)[s3a://key:hunter2@bucket/a?sig=hunter2]"),
        operator("Scan parquet ", location="InMemoryFileIndex(1 paths)[s3a://key:hunter2/hunt..."),
        text="Execute SaveIntoDataSourceCommand Map(url -> jdbc:postgresql://db?password=hunter2)",
    )
    description = "CREATE TABLE t USING jdbc OPTIONS (password 'hunter2')"
    settings = {"fs.s3a.secret.key": "hunter2", "spark.sql.cbo.enabled": "true"}
    (query,) = read(sql_start(plan, description=description, modifiedConfigs=settings), *stage()).queries
    assert "hunt" not in repr(query)
    assert query.description.startswith("CREATE TABLE t USING jdbc")
    assert (query.plan[1].path, query.settings) == ("s3a://bucket/a", {"spark.sql.cbo.enabled": "true"})


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("Scan parquet spark_catalog.sales.orders", "sales.orders"),
        ("Scan hive default.orders", "default.orders"),
        ("BatchScan lake.sales.orders", "lake.sales.orders"),
        ("BatchScan parquet file:/data/orders", ""),
        ("Scan parquet ", ""),
        ("Scan ExistingRDD Delta Table State #3", ""),
        ("Scan JDBCRelation(orders) [numPartitions=1]", ""),
    ],
)
def test_table_names(name, table):
    assert table_of(name, "") == table


def test_other_names():
    assert table_of("", "Execute CreateDataSourceTableAsSelectCommand `sales`.`sums`, Overwrite") == "sales.sums"
    write = "Execute InsertIntoHadoopFsRelationCommand hdfs://nn:8020/out, false, Parquet"
    assert (operator_of(write), path_of("", write)) == ("InsertIntoHadoopFsRelationCommand", "hdfs://nn:8020/out")
    assert path_of("InMemoryFileIndex(2 paths)[file:/a, file:/b]", "") == "file:/a"
    assert join_type_of("SortMergeJoin", "SortMergeJoin(skew=true) [Inner#1], [b#2], LeftAnti") == "LeftAnti"
