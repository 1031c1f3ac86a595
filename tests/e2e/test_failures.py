"""Real failures on real kubelets, with no event log, as `kubectl describe` tells them."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import failures, repairs, scenario
from lab.cluster import temporary_lab
from lab.install import install_in_pods
from lab.processes import wait_for

ENDED = {
    "executor-oom-kill": r"OutOfMemory: executor 1 on node-\d outgrew .* Raise spec.executor.memoryOverhead from 1m",
    "driver-exception": r"UserException: the driver .* at fail.py:\d+ in raise_in_driver: KeyError: 'CHF'",
    "driver-evicted": r"Evicted: the driver on node-\d got evicted",
    "bad-submission": r'SubmissionFailed: .* serviceaccount "nobody" not found',
}
STUCK = {
    "driver-too-large": r"Warning Unschedulable .* 2 Insufficient memory.*spec.driver.memory",
    "missing-image": r"Warning ImagePullFailure .* \"lab.local/spark:typo\" .* spec.image",
}


@pytest.fixture(scope="module")
def lab():
    with temporary_lab(with_nodes=True) as lab, ThreadPoolExecutor(len(ENDED | STUCK)) as pool:
        try:
            install_in_pods(lab, "--set", "controller.pollSeconds=2", "--set", "webhook.replicas=1")
            list(pool.map(lambda name: failures.play(lab, name, event_log=False), ENDED | STUCK))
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
def test_a_stuck_application_is_told_without_being_written_to_and_its_diagnosis_outlives_it(lab, name):
    wait_for("the Event", lambda: " Warning " in described(lab, name))
    assert re.search(STUCK[name], described(lab, name))
    assert "elbowroom.io/diagnosis" not in described(lab, name)
    lab.kubectl("delete", "-n", "spark", "sparkapplication", name)
    status = scenario.wait_for_diagnosis(lab, name, 60)["status"]
    assert (status["phase"], status["summary"]["cause"]) == ("Stopped", STUCK[name].split()[1])


def test_a_job_that_ran_out_of_memory_is_repaired_at_its_next_admission(lab):
    repairs.allow_tuning(lab)
    failed, repaired = repairs.play(lab, "short-of-overhead")
    assert (failed.phase, failed.step, failed.recommended) == (
        "Failed",
        "Repair",
        {"spark.executor.memoryOverhead": "1g"},
    )
    assert repaired.phase == "Completed"
    assert "spark.executor.memoryOverhead: unset -> 1g" in described(lab, "short-of-overhead-2")
