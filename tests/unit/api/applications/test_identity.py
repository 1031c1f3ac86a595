import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from elbowroom.api.applications import apache, kubeflow
from elbowroom.api.applications.identity import job_name, program_digest
from elbowroom.spark.identity import job_of_run
from elbowroom.spark.run import Run
from tests.paths import DATA

AIRFLOW = {"dag_id": "sales", "task_id": "load"}


@pytest.mark.parametrize(
    "name",
    [
        "etl",
        "etl-2026-01-31",
        "etl-20260131",
        "etl-20260131-0230",
        "etl-20260131023000",
        "etl-20260131t02",
        "etl-2026-01-31:02",
        "etl.2026.01.31",
        "2026-01-31-etl",
        "etl-1769826600",
        "etl-1769826600123456789",
        "etl-0f8fad5b-d9cb-469f-a165-70867728950e",
        " ETL 2026-01-31T02:30:00Z",
        "etl_2026_01_31",
    ],
)
def test_a_stamp_is_not_part_of_the_name(name):
    assert job_name(name, {}) == "etl"


def test_different_jobs_stay_apart():
    names = ["etl", "etl-1", "etl-2", "etl-v2", "etl-2025", "etl-customer", "etl-products", "etl-db1todb2"]
    names += ["etl-12345678", "etl-20261399", "etl-20260131-01", "etl-20260131-02", "etl-20260131-eu", "etl-9999999999"]
    assert len({job_name(name, {}) for name in names}) == len(names)


def test_a_name_that_is_only_a_stamp_is_kept():
    assert job_name("20260131", {}) == "20260131"


def test_airflow_runs_are_known_by_their_task():
    assert job_name("load-a1b2c3d4", AIRFLOW) == job_name("load-zzkqwert", AIRFLOW | {"map_index": "-1"})
    others = [{"dag_id": "hr"}, {"task_id": "clean"}, {"map_index": "0"}, {"map_index": "1"}, {}]
    assert len({job_name("load-a1b2c3d4", AIRFLOW | other) for other in others}) == len(others)


def test_a_scheduled_child_is_known_by_its_parent():
    assert job_name("etl-20260131-17", {"sparkoperator.k8s.io/scheduled-app-name": "etl-20260131"}) == "etl-20260131"


def test_a_declared_name_wins_unless_blank():
    assert job_name("load-a1b2c3d4", AIRFLOW, " Billing ") == "billing"
    assert job_name("load-a1b2c3d4", AIRFLOW | {"elbowroom.io/job": "billing"}) == "billing"
    assert job_name("etl", {}, " ") == "etl"


@pytest.mark.parametrize(
    ("labels", "declared"),
    [({}, None), (AIRFLOW, None), ({"sparkoperator.k8s.io/scheduled-app-name": "hourly"}, None), (AIRFLOW, "billing")],
)
@pytest.mark.parametrize("name_label", ["sparkoperator.k8s.io/app-name", "spark.operator/spark-app-name"])
def test_a_log_names_the_same_job_as_its_application(labels, declared, name_label):
    on_pod = labels | {name_label: "etl-20260130"}
    settings = {f"spark.kubernetes.driver.label.{key}": value for key, value in on_pod.items()}
    if declared:
        settings["spark.kubernetes.driver.annotation.elbowroom.io/job"] = declared
    run = Run(id="spark-1", name="Set In Code", started=0, ended=1, complete=True, settings=settings)
    assert job_of_run(run) == job_name("etl-20260131", labels, declared)


def test_generated_names_are_one_job_at_admission_and_afterwards():
    manifests = json.loads((DATA / "cases/manifests/generate-name.json").read_text())
    assert [kubeflow.read_application(manifest).job for manifest in manifests] == ["orders"] * 3


@pytest.mark.parametrize("adapter", [kubeflow, apache])
@pytest.mark.parametrize(
    ("generate_name", "name", "job"),
    [
        ("orders", "ordersx7k2p", "orders"),
        ("orders-20260131-", "orders-20260131-x7k2p", "orders"),
        ("orders-1769826600-", "", "orders"),
        ("o" * 60 + "-", "o" * 58 + "x7k2p", "o" * 60),
        ("orders-", "orders-backfill", "orders-backfill"),
        ("", "load-pgsql", "load-pgsql"),
    ],
)
def test_only_the_generated_suffix_is_dropped(adapter, generate_name, name, job):
    assert adapter.read_application({"metadata": {"generateName": generate_name, "name": name}, "spec": {}}).job == job


UUID, OTHER_UUID = "0b8f7c1e-5a3d-4f6b-9c2e-1d4a7b8c9e0f", "7c1e0b8f-4f6b-5a3d-1d4a-7b8c9e0f9c2e"
FORMATS = (
    *("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%Y_%m_%d", "%d.%m.%Y", "%m/%d/%Y", "%Y-%m", "%Y%m%d%H", "%Y%m%d%H%M%S"),
    *("%Y-%m-%dT%H:%M:%S+00:00", "%Y-%m-%d %H:%M:%S.%f", "%Y%m%dT%H%M%SZ", "%Y/%m/%d/%H", "%Y-%m-%d_%H-%M"),
    *("year=%Y/month=%m/day=%d/hour=%H", "dt=%Y-%m-%d/hour=%H"),
)
times = st.datetimes().map(lambda time: time.replace(day=min(time.day, 28), year=2018 + time.year % 15))


def digest(*arguments):
    return program_digest("com.example.Etl", "local:///etl.jar", arguments)


@given(times, times, st.sampled_from(FORMATS), st.sampled_from(["{}", "--at={}", "s3a://in/{}/part", "run_{}.csv"]))
def test_dates_and_times_do_not_count(first, second, form, argument):
    assert digest(argument.format(first.strftime(form))) == digest(argument.format(second.strftime(form)))


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("1798578080", "1798664480", True),
        ("1798578080001", "1798664480999", True),
        (f"--run-id {UUID}", f"--run-id {OTHER_UUID}", True),
        (f"--executionId={UUID}", f"--executionId={OTHER_UUID}", True),
        (f"--tenant-id {UUID}", f"--tenant-id {OTHER_UUID}", False),
        (f"s3a://in/{UUID}/", f"s3a://in/{OTHER_UUID}/", False),
        ("--table orders", "--table clicks", False),
        ("--rows 2000", "--rows 2048", False),
        ("--rows 1500000000", "--rows 2000000000", False),
        ("--days 1", "--days 30", False),
        ("2026-12-29 10", "2026-12-29 20", False),
        ("s3a://in/2026-12-29-01", "s3a://in/2026-12-29-02", False),
    ],
)
def test_other_numbers_and_words_count(first, second, is_same):
    assert (digest(*first.split()) == digest(*second.split())) == is_same
