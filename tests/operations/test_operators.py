"""Both operators' kinds, with their real CRDs where the public data has them."""

import json
import re
import time
from datetime import UTC, datetime

import pytest
import yaml
import zstandard

from elbowroom.api import names
from elbowroom.api.applications.adapters import adapter_for
from lab import cluster, replay, scenario
from lab.processes import wait_for
from tests.builders import conf_options, driver_pod
from tests.cluster.commands import command
from tests.cluster.stand_ins import add_busy_node, add_node, add_pod, serve, starved_driver
from tests.cluster.world import condition, executor_pod, is_steered

OPERATORS = cluster.UPSTREAM_CRD.parents[2]
APACHES = "/apis/spark.apache.org/v1/namespaces/spark/sparkapplications"
MIB = 1024**2

# Executors, cores, requested cores and requested MiB, by reading each example.
USUAL = {"kubeflow": (1, 1, 1, 896), "apache": (2, 1, 1, 1408)}
SIZINGS = {
    "spark-pi-custom-resource": (1, 1, 1.2, 896),
    "spark-pi-dynamic-allocation": (5, 1, 1, 896),
    "spark-pi-pod-template": (1, 1, 1, 1536),
    **dict.fromkeys(("spark-pi-kube-scheduler", "spark-pi-volcano", "spark-pi-yunikorn"), (2, 1, 1, 896)),
    **dict.fromkeys(("pi", "pi-statefulset", "pi-with-instanceconfig"), (3, 1, 1, 1408)),
    "pi-python": (2, 1, 1, 1433),
}


def apaches_crd():
    if (real := OPERATORS / "apache/crds/sparkapplications.spark.apache.org-v1.yaml").exists():
        return real.read_text()
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    kind = {"kind": "SparkApplication", "plural": "sparkapplications"}
    spec = {"group": "spark.apache.org", "scope": "Namespaced", "names": kind, "versions": [version]}
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    return json.dumps(crd | {"metadata": {"name": "sparkapplications.spark.apache.org"}})


class Apache:
    """Plays that operator's part."""

    def __init__(self, world):
        self.world, self.path = world, f"{APACHES}/{world.name}"
        if not world.api.get(APACHES):
            world.lab.kubectl("create", "-f", "-", stdin=apaches_crd())
            world.lab.wait_for_kinds()

    def manifest(self, **settings):
        spec = {
            "sparkConf": self.world.manifest()["spec"]["sparkConf"] | settings,
            "runtimeVersions": {"sparkVersion": "4.2.0"},
        }
        return self.world.manifest() | {"apiVersion": "spark.apache.org/v1", "spec": spec}

    def submit(self, **settings):
        self.history = {}
        return self.world.create(APACHES, self.manifest(**settings))

    def go_through(self, *states, attempt=0):
        for state in states:
            now = {"currentStateSummary": state, "lastTransitionTime": datetime.now(UTC).isoformat(), "message": state}
            self.history[str(len(self.history))] = now
            status = {"currentState": now, "stateTransitionHistory": self.history}
            status["currentAttemptSummary"] = {"attemptInfo": {"id": attempt}}
            self.world.api.call("PATCH", f"{self.path}/status", {"status": status})

    def start(self, attempt=0):
        self.go_through(
            "ScheduledToRestart" if attempt else "Submitted", "DriverRequested", "RunningHealthy", attempt=attempt
        )
        spark_id = f"{self.world.name}-{attempt}"
        self.world.status_when(
            lambda status: (status["phase"], status.get("sparkApplicationId")) == ("Running", spark_id)
        )
        return spark_id

    def leave_log(self, spark_id):
        """Of a run that ends about now."""
        with zstandard.open(replay.RECORDINGS / "clean.zstd", "rt") as file:
            text = file.read()
        shift = int(time.time() * 1000) - json.loads(text.splitlines()[-1])["Timestamp"]
        (self.world.lab.layout.event_logs / spark_id).write_text(
            re.sub(r"(?<=:)1\d{12}(?=[,}])", lambda at: str(int(at[0]) + shift), text)
        )

    def diagnosis(self):
        return self.world.api.get(self.path)["metadata"]["annotations"].get(names.DIAGNOSIS, "")


def test_apaches_application_is_held_and_released_where_its_crd_has_suspend(world):
    apache, crd = Apache(world), "crd/sparkapplications.spark.apache.org"
    schema = json.loads(world.lab.kubectl("get", crd, "-o", "json"))["spec"]["versions"]
    index = [version["name"] for version in schema].index("v1")
    if "properties" not in schema[index]["schema"]["openAPIV3Schema"]:
        pytest.skip("the public data, with Apache's CRD, is absent")
    field = {"path": f"/spec/versions/{index}/schema/openAPIV3Schema/properties/spec/properties/suspend"}

    def change(words, **operation):
        world.lab.kubectl("patch", crd, "--type=json", "--patch", json.dumps([operation | field]))
        wait_for(words, lambda: words in world.kubectl("create", manifest, "--dry-run=server").stderr)

    use, manifest = add_busy_node(world), apache.manifest(**{"spark.kubernetes.executor.request.cores": "100m"})
    world.set_policy(mode="Enforce", admission={"rules": [{"action": "Hold", "risk": "High"}], "releaseInterval": "1s"})
    change("Expect a wait", op="add", value={"type": "boolean", "default": False})
    try:
        assert world.create(APACHES, manifest)["spec"]["suspend"]
        use["hog"] = 0
        wait_for("the release", lambda: not world.api.get(apache.path)["spec"]["suspend"])
    finally:
        world.lab.kubectl("patch", crd, "--type=json", "--patch", json.dumps([field | {"op": "remove"}]))


def test_it_starts_with_neither_kind_and_notices_each_when_it_comes(world):
    crds = [f"sparkapplications.{group}" for group in ("sparkoperator.k8s.io", "spark.apache.org")]
    world.lab.kubectl("delete", "crd", "--ignore-not-found", *crds)
    for part in (world.webhook, world.controller):
        part.stop()
        part.start()
    try:
        world.set_policy()
        assert "it answered a dry run" in command(world.lab.layout.kubeconfig, "doctor", "--job-namespace=spark").out
        apache = Apache(world)
        assert "no earlier runs" in apache.submit()["metadata"]["annotations"][names.PREDICTED_RUNTIME]
        apache.start()
        checks = command(world.lab.layout.kubeconfig, "doctor", "--job-namespace=spark", "-o", "json").out
        assert "Apache's SparkApplication is served" in checks
        assert "it answered a dry run" in checks
    finally:
        world.lab.kubectl(
            "create", "-f", cluster.UPSTREAM_CRD if cluster.UPSTREAM_CRD.exists() else cluster.MINIMAL_CRD
        )
        world.lab.wait_for_kinds()
    world.submit()
    assert world.finish(world.start(), replay.RECORDINGS / "clean.zstd")["phase"] == "Completed"


@pytest.mark.parametrize("operator", USUAL)
def test_every_example_is_admitted_with_its_sizing(shared, world, operator):
    Apache(world)
    found, expected = {}, {}
    for example in sorted((OPERATORS / operator / "examples").iterdir()):
        text = re.sub(r"\{IMAGE_\w+\}", "example", example.read_text())  # For the reader to fill in.
        manifest = next(one for one in yaml.safe_load_all(text) if "SparkApplication" in one["kind"])
        if manifest["kind"] == "ScheduledSparkApplication":
            manifest |= {"kind": "SparkApplication", "spec": manifest["spec"]["template"]}
        admitted = world.dry_run(manifest)
        assert admitted["metadata"]["annotations"][names.PREDICTED_RUNTIME].startswith("not known: no earlier runs")
        sizing = adapter_for(admitted["apiVersion"].replace("v1beta1", "v1")).read(admitted).sizing
        found[example.stem] = sizing.executors, sizing.cores, sizing.cpu_request, sizing.memory_request // MIB
        expected[example.stem] = SIZINGS.get(example.stem, USUAL[operator])
    assert len(found) >= 9
    assert found == expected


def test_a_schedules_runs_are_one_job_that_its_labels_opt_in_to_tuning(world):
    def child(moment):
        manifest = world.manifest()
        labels = {"sparkoperator.k8s.io/scheduled-app-name": world.name, names.TUNE: "true", "test": world.name}
        return manifest | {"metadata": {"name": f"{world.name}-{moment}", "namespace": "spark", "labels": labels}}

    world.set_policy(mode="Enforce", tuning={"apply": True})
    name = world.create(scenario.APPLICATION_LIST, child(1800000000000000000))["metadata"]["name"]
    replay.write_event_log(world.lab, replay.RECORDINGS / "clean.zstd", replay.start_attempt(world.lab, name))
    replay.set_state(world.lab, name, "COMPLETED")
    wait_for("the prediction", lambda: "from 1 earlier run" in str(world.dry_run(child(1800003600000000000))))
    assert (
        "recommendations only" not in world.dry_run(child(1800003600000000000))["metadata"]["annotations"][names.TUNING]
    )


def test_each_of_apaches_attempts_is_diagnosed_and_the_job_is_learned(world):
    world.set_policy()
    apache = Apache(world)
    apache.submit()
    first = apache.start()
    apache.go_through("DriverEvicted")
    second = apache.start(attempt=1)
    apache.leave_log(second)
    apache.go_through("Succeeded", "ResourceReleased", attempt=1)
    assert [world.ended(one)["phase"] for one in (first, second)] == ["Failed", "Completed"]
    wait_for("the annotation", lambda: "Took " in apache.diagnosis())
    assert (world.profile()["runCount"], world.api.get(apache.path)["metadata"]["generation"]) == (1, 1)
    assert world.name in command(world.lab.layout.kubeconfig, "explain", world.name, "-n", "spark").out


def test_the_log_of_an_earlier_application_of_the_same_name_is_not_taken_for_its_own(world):
    world.set_policy()
    apache = Apache(world)
    apache.submit()
    replay.write_event_log(world.lab, replay.RECORDINGS / "clean.zstd", spark_id := apache.start())
    apache.go_through("Failed", "TerminatedWithoutReleaseResources")
    assert "belongs to an earlier run" in condition(world.ended(spark_id), "EventLog")["message"]


def test_apaches_driver_pod_gets_the_defaults_that_its_application_leaves_unset(world):
    world.set_policy(mode="Enforce", defaults={"executors": 1, "memory": "3g"})
    Apache(world).submit(**{"spark.executor.memory": "2g"})
    pod = driver_pod(labels={"spark.operator/spark-app-name": world.name})
    assert wait_for("the default", lambda: conf_options(world.dry_run(pod))) == {"spark.executor.instances": "1"}


def test_apaches_executors_are_steered_and_moved(world):
    world.set_policy(mode="Steer")
    apache, hot, calm, executor = Apache(world), f"{world.name}-hot", f"{world.name}-calm", f"{world.name}-exec-1"
    add_node(world, hot, {executor: 0.3, "hog": 0.7})
    add_pod(world, "hog", hot, {})
    add_node(world, calm, {"other": 0})
    apache.submit(**{"spark.ui.port": str(serve(world, starved_driver()))})
    labels = {"spark.operator/spark-app-name": world.name, "spark-app-selector": f"{world.name}-0"}
    driver = add_pod(world, f"{world.name}-0-driver", calm, labels | {"spark-role": "driver"})
    add_pod(world, executor, hot, labels | {"spark-role": "executor", "spark-exec-id": "1"}, driver)
    apache.start()
    world.status_when(lambda status: [move["phase"] for move in status["moves"]] == ["Evicted"])
    replacement = executor_pod(world)
    replacement["metadata"]["labels"] = labels | {"spark-role": "executor"}
    assert is_steered(world, replacement)
    assert not is_steered(world, executor_pod(world))  # Kubeflow has no application of this name.
