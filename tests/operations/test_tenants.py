"""A tenant cannot point Elbowroom at other people's data, or make it repeat a secret."""

import json
import shutil

import pytest

from elbowroom.api import names
from lab import replay, scenario
from lab.processes import wait_for
from tests.cluster.stand_ins import ContendedRun, add_pod, serve
from tests.cluster.world import condition

NOISY = replay.RECORDINGS / "noisy.zstd"


@pytest.mark.parametrize("way", ["outright", "prefix", "dots", "encoded dots", "folder link", "file link", "id"])
def test_another_namespaces_log_is_not_read(world, way):
    root = world.lab.layout.event_logs / world.name
    own, theirs = root / "spark", root / "spark-payroll"
    own.mkdir(parents=True)
    theirs.mkdir()
    shutil.copy(NOISY, theirs / "spark-1.zstd")
    shutil.copy(NOISY, root.parent / "spark-1.zstd")
    (own / "link").symlink_to(theirs)
    (own / "spark-1.zstd").symlink_to(theirs / "spark-1.zstd")
    directory = {
        "outright": root.parent,
        "prefix": theirs,
        "dots": f"{own}/../spark-payroll",
        "encoded dots": f"file://{own}/%2e%2e/spark-payroll",
        "folder link": own / "link",
    }.get(way, own)
    world.set_policy(eventLogs={"allowedLocations": [f"{root}/{{namespace}}"]})
    world.submit(sparkConf={"spark.eventLog.dir": str(directory)})
    spark_id = "../spark-payroll/spark-1" if way == "id" else "spark-1"
    replay.set_state(world.lab, world.name, "COMPLETED", submissionID="1", sparkApplicationId=spark_id)
    status = world.ended(spark_id)
    assert (condition(status, "EventLog")["status"], status["findings"], world.profile()) == ("False", [], None)


def test_a_log_server_that_redirects_is_not_followed(world):
    asked = []
    elsewhere = serve(world, lambda url: asked.append(url) or [])
    store = (
        f"http://127.0.0.1:{serve(world, lambda url: (302, {'Location': f'http://127.0.0.1:{elsewhere}{url.path}'}))}"
    )
    world.set_policy(eventLogs={"allowedLocations": [store]})
    world.submit(sparkConf={"spark.eventLog.dir": store})
    assert (condition(world.finish(world.start(), None), "EventLog")["status"], asked) == ("False", [])


def test_secrets_in_settings_are_repeated_nowhere(world):
    secret = "hunter2-a8f3c9d1e7"
    settings = {
        "spark.hadoop.fs.s3a.secret.key": secret,
        "spark.eventLog.dir": f"s3a://ann:{secret}@logs/?sig={secret}",
    }
    world.set_policy()
    world.submit(sparkConf=settings)
    spark_id = world.start()
    failed = {"state": "FAILED", "errorMessage": f"the key {secret} was refused"}
    replay.set_state(world.lab, world.name, "FAILED", applicationState=failed)
    status = world.ended(spark_id)
    wait_for("the annotation", lambda: names.DIAGNOSIS in world.annotations())
    assert "was refused" in json.dumps(status)
    written = scenario.diagnoses_of(world.lab, world.name), world.annotations(), world.events(), world.profile()
    assert secret not in json.dumps(written) + world.controller.log.read_text() + world.webhook.log.read_text()


def test_forged_annotations_teach_nothing_and_reach_no_other_namespace(world):
    world.lab.kubectl("create", "namespace", other := f"{world.name}-payroll")
    forged = {names.PREDICTED_RUNTIME: "1s (90% between 1s and 1s), from 9 earlier runs", names.JOB: f"../{other}/etl"}
    world.set_policy()
    world.submit(annotations={names.JOB: forged[names.JOB]})
    world.webhook.stop()
    world.api.call("PATCH", world.path, {"metadata": {"annotations": forged}})
    world.webhook.start()
    assert "estimate" not in world.finish(world.start(), NOISY)["prediction"]
    assert not world.api.items(f"/apis/elbowroom.io/v1alpha1/namespaces/{other}/sparkprofiles")


def test_pods_with_forged_labels_are_neither_called_nor_evicted(world):
    asked = []
    world.set_policy(mode="Steer")
    run = ContendedRun(world)
    world.api.call("DELETE", f"{scenario.PODS}/{run.executor}?gracePeriodSeconds=0")
    labels = {"spark-role": "executor", "spark-exec-id": "1", "sparkoperator.k8s.io/submission-id": world.name}
    add_pod(world, run.executor, run.hot, labels | {"sparkoperator.k8s.io/app-name": world.name})
    run.start()
    world.status_when(lambda status: status["findings"] or condition(status, "Interference").get("status") == "Unknown")
    wait_for("its node's label", lambda: world.controller.metric("elbowroom_short_nodes"))
    status = world.finish("spark-1", None)
    assert (status["moves"], condition(status, "NodeStatistics"), run.is_evicted()) == ([], {}, False)

    # Its status now names a pod of another attempt as the driver.
    port = serve(world, lambda url: asked.append(url) or [])
    world.api.call("PATCH", world.path, {"spec": {"sparkConf": {"spark.ui.port": str(port)}}})
    world.start()
    world.status_when(lambda status: "pod was not found" in condition(status, "LiveMetrics").get("message", ""))
    assert not asked
