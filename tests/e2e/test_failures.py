"""Real failures on real kubelets, as `kubectl describe` shows them, and jobs on Spark 3.5 that must not fail.

They share one lab, because starting another takes longer than most of them do.
"""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from elbowroom.cli.traces import read_traces
from lab import failures, repairs, scenario
from lab.cluster import temporary_lab
from lab.install import install_in_pods
from lab.processes import wait_for
from tests.cluster.commands import command

ENDED = {
    "executor-oom-kill": r"OutOfMemory: Executor 1 on node-\d outgrew .* Raise spec.executor.memoryOverhead from 1m",
    "driver-exception": r"UserException: The driver .* at fail.py:\d+ in raise_in_driver: KeyError: '\*\*\*'",
    "driver-evicted": r"Evicted: The driver on node-\d was evicted",
    "bad-submission": r'SubmissionFailed: .* serviceaccount "nobody" not found',
}
STUCK = {
    "driver-too-large": r"Warning Unschedulable .* 2 Insufficient memory.*spec.driver.memory",
    "missing-image": r"Warning ImagePullFailure .* \"lab.local/spark:typo\" .* spec.image",
}


def jvm_job():
    job = scenario.manifest("orders-jvm.yaml")
    job["spec"]["executor"]["deleteOnTermination"] = False  # So that a test can read its pod.
    return job


@pytest.fixture(scope="module")
def lab():
    with temporary_lab(with_nodes=True) as lab, ThreadPoolExecutor(len(ENDED | STUCK)) as pool:
        try:
            install_in_pods(lab, "--set", "controller.pollSeconds=2", "--set", "webhook.replicas=1")
            lab.apply(jvm_job())
            list(pool.map(lambda name: failures.run_failure(lab, name, event_log=False), ENDED | STUCK))
            yield lab
        finally:
            print(lab.kubectl("get", "-A", "sparkdiagnoses", "-o", "yaml"))
            print(lab.run("kubectl", "logs", "-n", "elbowroom", "deployment/elbowroom-controller").stdout)


def described(lab, name):
    return " ".join(lab.kubectl("describe", "-n", "spark", "sparkapplication", name).split())


@pytest.mark.parametrize("name", ENDED)
def test_a_failure_is_explained_on_the_application(lab, name):
    (cause, *_) = scenario.wait_for_diagnosis(lab, name, 60)["status"]["findings"]
    wait_for("the annotation", lambda: f"elbowroom.io/diagnosis: {cause['reason']}" in described(lab, name))
    assert cause["fatal"]
    assert re.search(f"elbowroom.io/diagnosis: {ENDED[name]}.* Warning {cause['reason']} ", described(lab, name))


@pytest.mark.parametrize("name", STUCK)
def test_a_stuck_application_is_reported_without_being_written_to_and_its_diagnosis_outlives_it(lab, name):
    wait_for("the Event", lambda: " Warning " in described(lab, name))
    assert re.search(STUCK[name], described(lab, name))
    assert "elbowroom.io/diagnosis" not in described(lab, name)
    lab.kubectl("delete", "-n", "spark", "sparkapplication", name)
    status = scenario.wait_for_diagnosis(lab, name, 60)["status"]
    assert (status["phase"], status["summary"]["cause"]) == ("Stopped", STUCK[name].split()[1])


def test_a_jvm_job_with_jars_and_a_sidecar_is_monitored_on_spark_3(lab, tmp_path):
    status = scenario.wait_for_diagnosis(lab, "orders-jvm")["status"]
    scenario.check_result(lab, "orders-jvm", 100_000)
    assert "Running Spark version 3.5." in scenario.driver_log(lab, "orders-jvm")
    assert status["phase"] == "Completed"

    (pod,) = lab.api.items(f"{scenario.PODS}?labelSelector=spark-role=executor,spark-app-name=orders-jvm")
    assert [owner["kind"] for owner in pod["metadata"]["ownerReferences"]] == ["SparkApplication", "Pod"]
    assert [container["name"] for container in pod["spec"]["containers"]] == [
        "log-shipper",
        "spark-kubernetes-executor",
    ]

    exported = command(lab.layout.kubeconfig, "export", tmp_path, "--logs", lab.layout.event_logs, "-o", "json").json
    assert [skip for skip in exported["skipped"] if "orders-jvm" in skip["run"]] == []
    (environment,) = (trace.environment for trace in read_traces([tmp_path]) if trace.application == "orders-jvm")
    assert [environment.nodes[executor.node].name for executor in environment.executors] == [pod["spec"]["nodeName"]]
    lab.kubectl("delete", "-n", "spark", "sparkapplication", "orders-jvm")  # Its executor's sidecar never ends.


def test_a_job_that_dies_of_memory_succeeds_on_its_own_retry_with_its_spec_unchanged(lab):
    repairs.allow_tuning(lab)
    failed, retried = repairs.run_with_retry(lab, name := "short-of-overhead")
    assert (failed["phase"], failed["recommendation"]["changes"]) == ("Failed", {"spark.executor.memoryOverhead": "1g"})
    assert retried["phase"] == "Completed"
    assert "spark.executor.memoryOverhead: unset -> 1g" in described(lab, name)
    assert lab.api.get(scenario.application_path(name))["metadata"]["generation"] == 1


def test_a_quota_that_blocks_an_executor_is_reported_while_the_job_runs(lab):
    lab.kubectl("delete", "-n", "spark", "sparkapplications,pods", "--all")
    lab.kubectl("create", "-n", "spark", "quota", "team", "--hard=pods=2")
    job = jvm_job()  # Spark 3 keeps waiting, where 4.3 gives up.
    job["metadata"]["name"] = "rationed"
    job["spec"]["executor"]["instances"] = 2
    lab.apply(job)
    wait_for("the Event", lambda: " Warning Unschedulable " in described(lab, "rationed"), 120, pause=1)
    assert re.search("exceeded quota: team.* only 1 of its 2 executors", described(lab, "rationed"))
