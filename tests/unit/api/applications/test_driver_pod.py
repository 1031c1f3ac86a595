import json

import pytest

from elbowroom.api.applications.driver_pod import decode_driver, submitted_conf, with_spark_conf
from tests.builders import driver_pod

END = "2027-01-15T08:00:30Z"


def read(status=None, metadata=None, **fields):
    pod = driver_pod(**fields) | {"status": status or {}}
    pod["metadata"] |= metadata or {}
    return decode_driver(json.dumps(pod).encode()).application


def exited(code, phase):
    state = {"terminated": {"exitCode": code, "finishedAt": END}}
    return {"phase": phase, "containerStatuses": [{"name": "spark-kubernetes-driver", "state": state}]}


@pytest.mark.parametrize(
    ("fields", "job"),
    [
        ({"labels": {"spark-app-name": "orders-2027-01-02"}}, "orders"),
        ({"labels": {"spark-app-name": ""}, "name": "orders-3f2a9c1b7d4e5f60-driver"}, "orders"),
        ({"labels": {"dag_id": "sales", "task_id": "load"}}, "sales/load"),
        ({"annotations": {"elbowroom.io/job": "Nightly ETL"}}, "nightly-etl"),
    ],
)
def test_the_job_is_named_from_labels_and_the_applications_name(fields, job):
    assert read(**fields).job == job


def test_airflows_default_name_does_not_merge_different_programs():
    jobs = [read(labels={"spark-app-name": "arrow-spark"}, file=f"s3a://code/{name}.py").job for name in "aab"]
    assert jobs[0] == jobs[1] != jobs[2]


@pytest.mark.parametrize(
    "fields",
    [{"env": []}, {"labels": {"spark-app-selector": "anothers"}}, {"labels": {"spark.operator/spark-app-name": "x"}}],
)
def test_forged_labels_or_an_operators_make_no_plain_pod(fields):
    assert read(**fields) is None


@pytest.mark.parametrize(
    ("status", "deleted", "state"),
    [
        ({"phase": "Pending"}, None, "Starting"),
        (exited(0, "Running"), None, "Completed"),
        (exited(1, "Failed"), None, "Failed"),
        ({"phase": "Failed"}, None, "Failed"),
        (exited(143, "Failed"), "2027-01-15T08:00:55Z", "Running"),
        (exited(1, "Failed"), "2027-01-15T09:00:00Z", "Failed"),
    ],
)
def test_sparks_container_decides_the_state_unless_a_deletion_stopped_it(status, deleted, state):
    assert read(status, {"deletionTimestamp": deleted, "deletionGracePeriodSeconds": 30}).state == state


def test_a_server_is_known_by_its_class_or_by_its_settings():
    server = ["driver", "--class", "org.apache.kyuubi.engine.spark.SparkSQLEngine", "local:///engine.jar"]
    connect = with_spark_conf(read(), {"spark.connect.grpc.binding.port": "15002"}, {})
    assert [each.is_server for each in (read(), read(args=server), connect)] == [False, True, True]


def test_what_was_submitted_is_remembered_without_the_preset_or_any_secret():
    args = ["driver", "--conf", "spark.executor.memory=2g", "local:///job.jar"]
    application = read(args=args, annotations={"elbowroom.io/tuned": "spark.executor.memory: 512m -> 2g"})
    effective = {"spark.executor.memory": "2g", "spark.executor.extraJavaOptions": "-Dpassword=hunter2 -Xms1g"}
    reported = with_spark_conf(application, effective, {})
    assert (reported.sizing.executors, reported.manifest_conf.untuned) == (2, {"spark.executor.memory": "512m"})
    remembered = {"spark.executor.memory": "512m", "spark.executor.extraJavaOptions": "-Xms1024m"}
    assert submitted_conf(application, effective) == remembered
