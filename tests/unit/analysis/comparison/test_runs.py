import json

import pytest

from elbowroom.analysis.comparison.runs import compare_runs
from elbowroom.analysis.comparison.settings import HIDDEN, changed_settings
from tests.unit.cli.builders import lines_of
from tests.unit.prediction.builders import reduce, run_of, scan


def test_stages_pair_by_what_they_do_whatever_their_numbers():
    before = run_of(scan(8), reduce(8), reduce(8))
    after = run_of(reduce(4, name="sample"), scan(8), reduce(8), reduce(40))
    pairs = [
        (pair.before and pair.before.stages, pair.after.stages, pair.added_seconds)
        for pair in compare_runs(before, after).stages
    ]
    assert pairs == [([2], [3], 32), (None, [0], 4), ([0], [1], 0), ([1], [2], 0)]


def test_a_loop_that_ran_more_often_is_one_pair():
    loop = compare_runs(run_of(scan(8), *[reduce(8)] * 2), run_of(scan(8), *[reduce(8)] * 5)).stages[0]
    assert (len(loop.before.stages), len(loop.after.stages), loop.added_seconds) == (2, 5, 24)


def test_a_run_without_tasks_can_be_compared():
    assert compare_runs(run_of(), run_of(scan(8))).before.wall_seconds is None


@pytest.mark.parametrize(("before", "after"), [("4g", "4096m"), ("4G", "4Gi"), ("TRUE", " true"), ("200", "200 ")])
def test_the_same_setting_typed_otherwise_is_no_change(before, after):
    assert changed_settings({"spark.x": before}, {"spark.x": after}) == []


def test_cores_are_compared_as_kubernetes_counts_them():
    limit = "spark.kubernetes.executor.limit.cores"
    assert changed_settings({limit: "1"}, {limit: "1000m"}) == []
    assert changed_settings({limit: "1"}, {limit: "500m"}) != []


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("spark.executor.memory", "4g", "4g"),
        ("spark.sql.autoBroadcastJoinThreshold", "-1", "-1"),
        ("spark.kubernetes.container.image", "example.com/etl:1.2", "example.com/etl:1.2"),
        ("spark.authenticate", "true", "true"),
        ("spark.hadoop.fs.s3a.secret.key", "abc", HIDDEN),
        ("spark.sql.catalog.shop.PASSWORD", "123456", HIDDEN),
        ("spark.executorEnv.PIN", "1234", HIDDEN),
        ("spark.sql.catalog.shop.url", "jdbc:postgresql://ann:hunter2@db/shop", HIDDEN),
        ("spark.executor.extraJavaOptions", "-Dlogin=hunter2", HIDDEN),
    ],
)
def test_a_value_that_may_be_a_secret_is_hidden(name, value, shown):
    (change,) = changed_settings({}, {name: value})
    assert (change.name, change.before, change.after) == (name, None, shown)


def test_two_real_runs_differ_by_their_neighbour_and_not_by_their_ids(elbowroom, logs):
    result = json.loads(elbowroom("compare", logs / "clean.zstd", logs / "noisy.zstd", "-o", "json").stdout)
    assert result["settings"] == []
    assert [[one["reason"] for one in result[side]["findings"]] for side in ("before", "after")] == [
        [],
        ["CPUContention"],
    ]
    assert result["stages"][0]["after"]["seconds"] > 2 * result["stages"][0]["before"]["seconds"]


def test_what_the_operator_names_for_each_submission_is_no_change(elbowroom, logs):
    result = elbowroom("compare", logs / "orders-small.zstd", logs / "orders-medium.zstd", "-o", "json")
    assert json.loads(result.stdout)["settings"] == []


def test_a_run_does_not_differ_from_itself(elbowroom, logs):
    shown = elbowroom("compare", logs / "clean.zstd", logs / "clean.zstd").stdout
    assert shown.startswith("B took about as long as A: ") and shown.count("\n") == 3


def test_a_settings_name_stays_text(elbowroom, logs, tmp_path):
    text = "".join(lines_of(logs / "noisy.zstd")).replace('"spark.master"', r'"\u001b[2J":"1","spark.master"')
    (log := tmp_path / "log").write_text(text)
    shown = elbowroom("compare", logs / "clean.zstd", log).stdout
    assert r"\x1b[2J" in shown
    assert "\x1b" not in shown
