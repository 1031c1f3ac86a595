"""Pods' statuses are written by hand here, for what the lab's nodes and Spark operator cannot be made to do."""

import time
from datetime import UTC, datetime

from lab import replay, scenario
from lab.install import CHART
from lab.processes import wait_for
from tests.cluster.stand_ins import add_node, add_pod
from tests.cluster.world import condition, executor_pod

DIAGNOSIS = "elbowroom.io/diagnosis"


def labels(world, role="driver"):
    return {"spark-role": role, "sparkoperator.k8s.io/submission-id": world.name}


def start(world):
    world.submit(sparkConf={"spark.eventLog.enabled": "false"})
    add_node(world, world.name, {})
    driver = add_pod(world, f"{world.name}-driver", world.name, labels(world))
    set_container(world, running={"startedAt": now()})
    replay.set_state(world.lab, world.name, "RUNNING", submissionID=world.name, sparkApplicationId="spark-1")
    world.status_when(lambda status: status.get("sparkApplicationId") == "spark-1")
    return driver


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def set_container(world, **state):
    container = {"name": "spark", "image": "none", "imageID": "", "ready": False, "restartCount": 0, "state": state}
    path = f"{scenario.PODS}/{world.name}-driver/status"
    world.api.call("PATCH", path, {"status": {"containerStatuses": [container]}})


def end_driver(world, code, reason):
    set_container(world, terminated={"exitCode": code, "reason": reason, "startedAt": now(), "finishedAt": now()})


def test_the_cause_is_kept_though_airflow_deletes_everything_before_the_operator_says_failed(world):
    start(world)
    end_driver(world, 137, "OOMKilled")
    world.api.call("DELETE", f"{scenario.PODS}/{world.name}-driver?gracePeriodSeconds=0")
    world.api.call("DELETE", world.path)
    status = world.ended("spark-1")
    assert (status["phase"], status["summary"]["cause"]) == ("Failed", "OutOfMemory")


def test_a_success_is_one_though_the_application_is_deleted_before_the_operator_says_so(world):
    start(world)
    end_driver(world, 0, "Completed")
    world.api.call("DELETE", world.path)
    status = world.ended("spark-1")
    assert (status["phase"], status["findings"]) == ("Completed", [])


def test_an_application_that_is_deleted_mid_run_has_not_failed(world):
    start(world)
    world.api.call("DELETE", f"{scenario.PODS}/{world.name}-driver")
    world.api.call("DELETE", world.path)
    status = world.ended("spark-1")
    assert (status["phase"], status["findings"]) == ("Stopped", [])


def test_a_lost_node_is_told_as_an_event_on_an_application_that_is_to_be_retried(world):
    start(world)
    world.api.call("DELETE", f"/api/v1/nodes/{world.name}")
    world.api.call("DELETE", f"{scenario.PODS}/{world.name}-driver?gracePeriodSeconds=0")
    replay.set_state(world.lab, world.name, "FAILING")
    replay.set_state(world.lab, world.name, "PENDING_RERUN")
    version = world.api.get(world.path)["metadata"]["resourceVersion"]
    assert world.ended("spark-1")["summary"]["cause"] == "NodeLost"
    assert [reason for reason, _ in world.events()] == ["NodeLost"]
    assert world.api.get(world.path)["metadata"]["resourceVersion"] == version


def test_an_evicted_executor_is_told_while_the_run_goes_on(world):
    driver = start(world)
    add_pod(world, f"{world.name}-exec-1", world.name, labels(world, "executor") | {"spark-exec-id": "1"}, driver)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": f"{world.name}-exec-1"}}
    world.api.call("POST", f"{scenario.PODS}/{world.name}-exec-1/eviction", eviction)
    wait_for("the annotation", lambda: world.annotations().get(DIAGNOSIS, "").startswith("Evicted: Executor 1 on "))
    assert [reason for reason, _ in world.events()] == ["Evicted"]


def test_a_driver_that_the_scheduler_refuses_is_told_and_is_the_cause_once_it_is_given_up(world):
    world.submit()
    driver = executor_pod(world, "driver", "driver", nodeSelector={"pool": "none"})
    driver["metadata"]["labels"] |= labels(world)
    world.create(scenario.PODS, driver)
    created = time.monotonic()
    replay.set_state(world.lab, world.name, "SUBMITTED", submissionID=world.name, sparkApplicationId="spark-1")
    assert [reason for reason, _ in wait_for("the Event", world.events)] == ["Unschedulable"]
    assert DIAGNOSIS not in world.annotations()
    time.sleep(max(created + 11 - time.monotonic(), 0))  # A shorter wait is no cause.
    world.api.call("DELETE", world.path)
    world.api.call("DELETE", f"{scenario.PODS}/{world.name}-driver")
    status = world.ended("spark-1")
    assert (status["phase"], status["summary"]["cause"]) == ("Stopped", "Unschedulable")


def test_a_rejected_submission_is_an_event_at_once_and_an_annotation_once_that_is_safe(world):
    world.submit()
    state = {"state": "SUBMISSION_FAILED", "errorMessage": "failed to run spark-submit: Error: Missing application"}
    replay.set_state(world.lab, world.name, "", applicationState=state, submissionID=world.name)
    assert world.status_when(lambda status: "ended" in status)["phase"] == "Failed"
    ((reason, message),) = world.events()
    assert (reason, "Missing application" in message) == ("SubmissionFailed", True)
    assert DIAGNOSIS not in world.annotations()
    replay.set_state(world.lab, world.name, "FAILED")
    wait_for("the annotation", lambda: world.annotations().get(DIAGNOSIS, "").startswith("SubmissionFailed: "))


def test_the_right_to_read_logs_can_be_withheld(world):
    binding = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
    granted = world.api.call("GET", f"{binding}/elbowroom-driver-logs")
    del granted["metadata"]["resourceVersion"]
    world.api.call("DELETE", f"{binding}/elbowroom-driver-logs")
    world.cleanups.append(lambda: world.api.call("POST", binding, granted))
    start(world)
    end_driver(world, 1, "Error")
    status = world.finish("spark-1", None, "FAILED")
    assert (condition(status, "DriverLog")["reason"], status["summary"]["cause"]) == ("NotAllowed", "UnknownFailure")
    chart = ("template", CHART, "--set", "image.repository=r")
    counts = [
        world.lab.helm(*chart, "--set", f"controller.readDriverLogs={on}").count("elbowroom-driver-logs")
        for on in ("true", "false")
    ]
    assert counts == [3, 1]
