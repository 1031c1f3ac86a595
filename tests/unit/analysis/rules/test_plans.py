"""Real jobs with a planted problem, their fixed twins, and the same runs with one thing changed."""

from contextlib import suppress

import pytest
from msgspec.structs import replace

from elbowroom.analysis.advice import manifest_fields
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.interference.detector import load_detector
from elbowroom.analysis.rules.context import RuleContext
from elbowroom.analysis.rules.plans.findings import plan_findings
from elbowroom.analysis.spark_conf import BROADCAST_THRESHOLD, broadcast_threshold
from elbowroom.analysis.tasks import task_table
from elbowroom.errors import InputError
from elbowroom.prediction.baseline import diagnose_logs
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.redaction.redact import redact_run

MIB = 1024**2
PLANTED = {
    "small_files_read": (Reason.SMALL_FILES, "read 4,000 files that average", "from file:/job/events", "of listing"),
    "small_files_rdd": (Reason.SMALL_FILES, "read 400 files that average 9.3KiB from lines"),
    "small_files_write": (Reason.SMALL_FILES, "wrote 1,200 files", "to file:/job/orders", "about 300 files"),
    "large_broadcast": (Reason.LARGE_BROADCAST, "of 8,000,000 rows", "other side of the join"),
    "missed_broadcast": (
        Reason.MISSED_BROADCAST,
        "(24,000,000 rows) for a sort-merge join",
        f"{BROADCAST_THRESHOLD}=10m",
    ),
    "missing_statistics": (Reason.MISSING_STATISTICS, "ANALYZE TABLE default.shops COMPUTE STATISTICS"),
    "cross_join": (Reason.CROSS_JOIN, "100,000 rows with 20,000: up to 2,000,000,000 pairs, and kept 100,000"),
    "cross_join_cartesian": (Reason.CROSS_JOIN, "cartesian product of 300,000,000 pairs of rows, and kept 20,000"),
}
TWINNED = [name for name in PLANTED if name != "cross_join_cartesian"]


@pytest.fixture
def planted(logs):
    return lambda name: read_run(str(logs.parent / "planted" / f"{name}.zstd"))


def found(run):
    return plan_findings(RuleContext(task_table(run), manifest_fields(run)))


def reasons(run):
    return [one.reason for one in found(run)]


def changed(run, where, **fields):
    """The run, with these fields set on the nodes of its last plan that `where` picks."""
    query = run.queries[-1]
    assert any(map(where, query.plan))
    query.plan = tuple(replace(node, **fields) if where(node) else node for node in query.plan)
    return run


def is_join(node):
    return bool(node.join_type)


@pytest.mark.parametrize("name", PLANTED)
def test_planted_problem_comes_first(planted, name):
    first = diagnose_logs(planted(name), load_detector()).findings[0]
    reason, *phrases = PLANTED[name]
    assert first.reason == reason
    assert [one for one in phrases if one not in f"{first.message} {first.advice}"] == []
    assert len(first.message) < 450 and len(first.advice) < 300


@pytest.mark.parametrize("name", TWINNED)
def test_fixed_twin_has_no_finding(planted, name):
    assert diagnose_logs(planted(f"{name}_fixed"), load_detector()).findings == []


@pytest.mark.parametrize("name", TWINNED)
def test_cost_is_near_what_the_twin_saved(planted, name):
    run, twin = planted(name), planted(f"{name}_fixed")
    (finding,) = found(run)
    assert finding.lost_seconds == pytest.approx(task_table(run).span - task_table(twin).span, rel=0.5)


@pytest.mark.parametrize(
    ("join_type", "small_side", "can_broadcast"),
    [
        *((kind, "right", True) for kind in ("Inner", "LeftOuter", "LeftSemi", "LeftAnti", "ExistenceJoin")),
        *((kind, "left", True) for kind in ("Inner", "RightOuter")),
        *((kind, "right", False) for kind in ("RightOuter", "FullOuter")),
        *((kind, "left", False) for kind in ("LeftOuter", "LeftSemi", "LeftAnti", "FullOuter")),
    ],
)
def test_only_a_side_that_spark_can_broadcast_is_proposed(planted, join_type, small_side, can_broadcast):
    run = planted("missed_broadcast")
    children = run.queries[-1].joins[0].children[:: 1 if small_side == "right" else -1]
    changed(run, is_join, join_type=join_type, children=children)
    assert reasons(run) == [Reason.MISSED_BROADCAST] * can_broadcast


def test_side_too_large_to_broadcast(planted):
    run = changed(planted("missed_broadcast"), lambda node: node.rows == 20_000, data_bytes=200 * MIB)
    assert reasons(run) == []


def test_shuffle_that_a_window_needs_anyway(planted):
    assert reasons(changed(planted("missed_broadcast"), lambda node: node.name == "HashAggregate", name="Window")) == []


@pytest.mark.parametrize(
    ("scan", "settings", "reason"),
    [
        ({"sized_by_catalog": True, "file_bytes": MIB}, {}, Reason.MISSING_STATISTICS),
        ({"sized_by_catalog": True, "file_bytes": MIB}, {BROADCAST_THRESHOLD: "-1"}, Reason.MISSED_BROADCAST),
        ({"sized_by_catalog": True, "file_bytes": 50 * MIB}, {}, Reason.MISSED_BROADCAST),
        ({"sized_by_catalog": False, "file_bytes": MIB}, {}, Reason.MISSED_BROADCAST),
    ],
)
def test_statistics_are_blamed_only_where_they_would_have_changed_the_plan(planted, scan, settings, reason):
    run = planted("missed_broadcast")
    run.queries[-1].settings = {BROADCAST_THRESHOLD: "10m"} | settings
    changed(run, lambda node: node.name == "Range" and node.rows == 20_000, name="Scan", table="shops", **scan)
    assert reasons(run) == [reason]


def test_join_that_spark_fixed_itself_is_no_missed_broadcast(planted):
    assert reasons(changed(planted("missing_statistics"), lambda node: node.table, sized_by_catalog=False)) == []


@pytest.mark.parametrize(("text", "size"), [("-1", 0), (" 20MB ", 20 * MIB), ("1048576b", MIB), ("much", 10 * MIB)])
def test_threshold_as_people_write_it(planted, text, size):
    run = planted("cross_join")
    run.settings[BROADCAST_THRESHOLD] = text
    assert broadcast_threshold(run, run.queries[-1]) == size


def test_cross_join_with_a_short_list_is_no_finding(planted):
    assert reasons(changed(planted("cross_join"), lambda node: node.rows == 20_000, rows=12)) == []


def test_many_large_files_are_no_finding(planted):
    assert reasons(changed(planted("small_files_read"), lambda node: node.files, file_bytes=4000 * 64 * MIB)) == []


def test_small_files_in_a_stage_that_is_busy_with_its_rows_are_no_finding(planted):
    run = changed(planted("small_files_write"), lambda node: node.files, files=100)
    for task in run.tasks:
        task.finished = task.launched + 100
        task.run_seconds = task.cpu_seconds = 100
    assert reasons(run) == []


def test_splits_of_one_file_are_not_small_files(planted):
    run = planted("small_files_rdd")
    for task in run.tasks:
        task.input_bytes = 65536
    assert reasons(run) == []


def test_names_stay_text_and_keep_secrets(planted):
    run = changed(planted("small_files_read"), lambda node: node.files, path="s3a://b/hunter2/\x1b[2J\n" + "x" * 150)
    run.settings["spark.my.token"] = "hunter2"
    redact_run(run)
    (finding,) = found(run)
    assert finding.message.isprintable() and len(finding.message) < 450
    assert "s3a://b/***/" in finding.message


def test_broadcast_that_other_tasks_hid_cost_nothing(planted):
    run = planted("large_broadcast")
    run.tasks.append(replace(run.tasks[0], id=99, stage=99, finished=run.tasks[-1].finished))
    assert reasons(run) == []


def test_broadcast_under_a_raised_threshold_names_the_setting(planted):
    run = changed(planted("large_broadcast"), is_join, join_type="LeftOuter")
    run.settings[BROADCAST_THRESHOLD] = "2g"
    assert found(run)[0].advice.startswith(f"Set {BROADCAST_THRESHOLD} back to 10m")


def test_filter_that_the_optimizer_misjudged_asks_for_column_statistics(planted):
    run = changed(planted("missing_statistics"), lambda node: node.table, sized_by_catalog=False, file_bytes=500 * MIB)
    assert reasons(run) == []
    run.settings["spark.sql.cbo.enabled"] = "True"
    assert "COMPUTE STATISTICS FOR ALL COLUMNS" in found(run)[0].advice


@pytest.mark.filterwarnings("error")
def test_public_logs_have_readable_plans_and_one_finding_from_them(shared):
    queries = []
    for log in (shared / "data" / "event-logs" / "rapids-tools").rglob("*.zstd"):
        with suppress(InputError):
            run = read_run(str(log))
            queries += [query for query in run.queries if query.stages]
            assert not run.tasks or reasons(run) == [Reason.EXPLODING_JOIN] * ("q72" in log.name), log.name
    assert len(queries) > 50 and all(query.plan for query in queries)


def test_wider_rows_cost_more_to_shuffle(planted):
    wide = changed(planted("missed_broadcast"), lambda node: node.rows_read == 24_000_000, data_bytes=4096 * MIB)
    assert found(wide)[0].lost_seconds > found(planted("missed_broadcast"))[0].lost_seconds
