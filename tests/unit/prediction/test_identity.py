import pytest

from elbowroom.api.applications.identity import job_name
from elbowroom.spark.identity import job_of_run
from elbowroom.spark.run import Run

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
