"""Drivers that have no SparkApplication, on the real API server. The drivers and the kubelets are stand-ins."""

import json
import time

import pytest
import zstandard

from lab import replay, scenario
from lab.processes import wait_for
from tests import builders
from tests.cluster.commands import command
from tests.cluster.stand_ins import add_node, add_pod, requesting, serve, stamp, starved_driver
from tests.cluster.world import condition, is_steered

SETTINGS = {"spark.executor.instances": "1", "spark.kubernetes.executor.request.cores": "100m"}


class PlainRun:
    """The driver pod is named after the test, so that the world finds its diagnosis and its Events."""

    def __init__(self, world, settings=(), is_starved=False, is_client_mode=False):
        self.world, self.spark_id, self.path = world, f"spark-{time.time_ns()}", f"{scenario.PODS}/{world.name}"
        self.labels = {"spark-app-selector": self.spark_id, "spark-app-name": world.name, "test": world.name}
        self.executor = f"{world.name}-exec-1"
        if not world.api.get(f"/api/v1/nodes/{world.name}"):
            add_node(world, world.name, {self.executor: 0.3, "hog": 0.7} if is_starved else {self.executor: 0.9})
        if is_starved:
            add_pod(world, "hog", world.name, {}, **requesting("150m"))
        self.is_up, answer = True, starved_driver(lambda: is_starved, settings=(SETTINGS | dict(settings)).items())
        port = serve(world, lambda url: answer(url) if self.is_up else (404, {}))
        pod = builders.driver_pod(spark_id=self.spark_id, ports=[{"name": "spark-ui", "containerPort": port}])
        labels = {} if is_client_mode else self.labels | {"spark-role": "driver"}
        self.driver = add_pod(world, world.name, world.name, labels, containers=pod["spec"]["containers"])
        self.add_executor()
        world.status_when(
            lambda status: status.get("sparkApplicationId") == self.spark_id and condition(status, "LiveMetrics")
        )

    def add_executor(self):
        labels = self.labels | {"spark-role": "executor", "spark-exec-id": "1"}
        add_pod(self.world, self.executor, self.world.name, labels, self.driver, **requesting("100m"))

    def exit(self, code=0):
        times = {"startedAt": stamp(time.time() - 65), "finishedAt": stamp(time.time())}
        container = {"name": "spark-kubernetes-driver", "state": {"terminated": times | {"exitCode": code}}}
        status = {"phase": "Failed" if code else "Succeeded", "containerStatuses": [container]}
        self.world.api.call("PATCH", f"{self.path}/status", {"status": status})
        return self.world.ended(self.spark_id)

    def delete(self, *names):
        for name in names:
            self.world.api.call("DELETE", f"{scenario.PODS}/{name}?gracePeriodSeconds=0")

    def annotations(self):
        return self.world.api.get(self.path)["metadata"].get("annotations", {})

    def next_executor(self):
        owner = {"apiVersion": "v1", "kind": "Pod", "name": self.driver["name"], "uid": self.driver["uid"]}
        metadata = {"name": "next", "namespace": "spark", "labels": self.labels | {"spark-role": "executor"}}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata | {"ownerReferences": [owner]}} | {
            "spec": requesting("100m")
        }


def test_with_no_policy_and_no_log_a_run_is_diagnosed_listed_and_predicts_the_next(world):
    def run(*arguments):
        return command(world.lab.layout.kubeconfig, *arguments, "-n", "spark", "-o", "json").json

    first = PlainRun(world)
    assert world.name in [row["application"] for row in run("top")["running"]]
    status = first.exit()
    assert (status["phase"], status["time"]["source"]) == ("Completed", "RestApi")
    assert status["actualSeconds"] == pytest.approx(65, abs=8)
    assert status["usage"]["coreSeconds"] > 0
    assert "Took 1m" in first.annotations()["elbowroom.io/diagnosis"]
    assert run("explain", f"pod/{world.name}")["spec"]["applicationKind"] == "Pod"
    assert run("history", world.name)["jobs"][0]["runs"][0]["seconds"] == status["actualSeconds"]
    assert run("advise")["namespaces"][0]["coreHours"] > 0
    assert world.profile()["submittedConf"] == SETTINGS
    preview = builders.driver_pod("next", {"spark-app-name": world.name})
    wait_for("a prediction", lambda: "from 1 earlier run" in str(world.dry_run(preview)["metadata"]["annotations"]))


@pytest.mark.parametrize("is_client_mode", [False, True], ids=["cluster-mode", "client-mode"])
def test_it_is_only_observed_until_a_policy_includes_it(world, is_client_mode):
    world.set_policy(mode="Enforce", admission={"rules": [{"action": "Deny", "risk": "Medium"}]})
    run = PlainRun(world, is_starved=True, is_client_mode=is_client_mode)
    status = world.status_when(lambda status: condition(status, "Resize"))
    assert (condition(status, "Placement")["reason"], status["resizes"]) == ("NotIncluded", [])
    assert not is_steered(world, run.next_executor())
    world.set_policy(mode="Steer", includePlainPods=True)
    wait_for("steering", lambda: is_steered(world, run.next_executor()))
    assert world.status_when(lambda status: status["resizes"])["resizes"][0]["action"] == "RaiseRequest"
    assert "CPUContention" in dict(world.events())
    assert run.annotations()["elbowroom.io/diagnosis"].startswith("CPUContention")


@pytest.mark.parametrize(("namespace", "reason"), [("spark", "Read"), ("another-tenant", "NotFound")])
def test_the_log_is_found_from_the_drivers_environment_but_only_its_own_namespaces(world, namespace, reason, tmp_path):
    world.set_policy()
    folder = world.lab.layout.event_logs
    run = PlainRun(world, {"spark.eventLog.enabled": "true", "spark.eventLog.dir": folder.as_uri()})
    wait_for("the directory", lambda: "eventLogDirectory" in scenario.diagnoses_of(world.lab, world.name)[0]["spec"])
    with zstandard.open(replay.RECORDINGS / "clean.zstd", "rt") as file:
        events = [json.loads(line) for line in file]
    for event in events:
        event.get("Spark Properties", {})["spark.kubernetes.namespace"] = namespace
    (folder / run.spark_id).write_text("".join(json.dumps(event) + "\n" for event in events))
    assert condition(run.exit(), "EventLog")["reason"] == reason
    command(world.lab.layout.kubeconfig, "export", tmp_path, "-n", "spark")
    assert len(list(tmp_path.rglob(f"*{world.name}*"))) == (reason == "Read")


def test_a_server_in_client_mode_has_no_runtime_to_learn_and_outlives_its_executors(world):
    run = PlainRun(world, {"spark.connect.grpc.binding.port": "15002"}, is_client_mode=True)
    world.status_when(lambda status: "it is a server" in status["prediction"]["message"])
    run.delete(run.executor)
    time.sleep(5)  # Longer than the twelve polls after which it would end.
    assert world.status_when(bool)["phase"] == "Running"
    run.is_up = False
    status = world.ended(run.spark_id)
    assert (status["phase"], status["findings"]) == ("Stopped", [])
    assert "so far" not in run.annotations()["elbowroom.io/diagnosis"]
    run.is_up = True
    run.add_executor()
    wait_for("a new attempt", lambda: len(scenario.diagnoses_of(world.lab, world.name)) == 2)


def test_a_pod_that_only_has_a_drivers_labels_is_not_followed(world):
    forged = builders.driver_pod(f"{world.name}-forged", env=[])
    assert not world.create(scenario.PODS, forged)["metadata"].get("annotations")
    PlainRun(world)  # The same watch has brought a later pod.
    assert not scenario.diagnoses_of(world.lab, f"{world.name}-forged")
