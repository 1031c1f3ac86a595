"""Commits, exploding joins and repeated scans, in real runs with one thing changed."""

import pytest
from msgspec.structs import replace

from benchmarks.advice.record import RECORDS, Trial
from benchmarks.recording import read_record
from elbowroom.analysis.diagnose import diagnose


def run_of(case):
    return read_record(RECORDS, f"{case}-4.3.0", Trial).planted


def finding(run, reason):
    return next((each for each in diagnose(run).findings if each.reason == reason), None)


def change_nodes(run, where, **fields):
    for query in run.queries:
        query.plan = tuple(replace(node, **fields) if where(node) else node for node in query.plan)


@pytest.mark.parametrize(
    ("path", "settings", "advice"),
    [
        ("s3a://lake/out", {}, "committer.name=magic"),
        ("s3a://lake/out", {"spark.sql.sources.partitionOverwriteMode": "DYNAMIC"}, "Iceberg or Delta"),
        ("s3a://lake/out", {"spark.hadoop.fs.s3a.committer.name": "magic"}, "Write fewer files and partitions, and"),
        ("gs://lake/out", {}, "Iceberg or Delta"),
    ],
)
def test_advice_on_a_commit_fits_the_store_and_its_committer(path, settings, advice):
    run = run_of("hive-insert")
    run.settings |= settings
    change_nodes(run, lambda node: "Insert" in node.name, name="InsertIntoHadoopFsRelationCommand", path=path)
    assert advice in finding(run, "SlowCommit").advice
    assert len(finding(run, "SlowCommit").advice) <= 350


def test_a_query_that_writes_nothing_has_no_commit():
    run = run_of("hive-insert")
    change_nodes(run, lambda node: "Insert" in node.name, name="AppendColumns")
    assert finding(run, "SlowCommit") is None


def test_an_unfinished_query_is_not_said_to_have_dropped_rows():
    run = run_of("joins-in-the-wrong-order")
    assert "a later join kept only" in finding(run, "ExplodingJoin").message
    run.queries[-1].ended = None
    assert "later" not in finding(run, "ExplodingJoin").message


def test_a_retried_task_does_not_hide_a_repeated_scan_and_a_cache_ends_it():
    run = run_of("rereading-json")
    stages = finding(run, "RepeatedScan").stages
    run.tasks += [replace(task, id=-task.id - 1, succeeded=False) for task in run.tasks if task.index == 0]
    assert finding(run, "RepeatedScan").stages == stages
    for stage in run.stages:
        stage.cached_rdds = (1,)
    assert finding(run, "RepeatedScan") is None
