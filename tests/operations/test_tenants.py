"""A tenant cannot point Elbowroom at other people's data, or make it repeat a secret."""

import json
import shutil

import pytest

from elbowroom.api import names
from lab import replay, scenario
from lab.install import WEBHOOK_CONFIGURATIONS, LocalProcess, secret_path
from lab.processes import wait_for
from tests.cluster.commands import command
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


def set_path(world, path):
    target = {"url": f"https://127.0.0.1:{world.webhook.port}{path}"}
    patch = {"webhooks": [{"name": "applications.elbowroom.io", "clientConfig": target}]}
    headers = {"Content-Type": "application/strategic-merge-patch+json"}
    world.api.call("PATCH", f"{WEBHOOK_CONFIGURATIONS}/{names.APPLICATION_WEBHOOK}", patch, headers)


def is_reviewed(world):
    return names.PREDICTED_RUNTIME in world.dry_run(world.manifest())["metadata"].get("annotations", {})


def test_the_webhook_answers_only_at_the_secret_path_and_repeats_it_nowhere(world):
    review = {"request": {"uid": "1", "namespace": "spark", "object": world.manifest()}}
    path = secret_path(world.lab, names.APPLICATION_WEBHOOK)
    token = path.rpartition("/")[2]
    guesses = ["/", "/applications", "/applications/", "/executors", "/applications/%C3%A9", "/applications/%FF"]
    guesses += [path[:-1], f"{path}0", f"{path}/", f"/executors/{token}", f"/applications/{'0' * len(token)}"]
    before = world.webhook.metric("elbowroom_unauthenticated_reviews_total")

    assert [world.post_review(review, guess) for guess in guesses] == [None] * len(guesses)

    assert world.webhook.metric("elbowroom_unauthenticated_reviews_total") == before + len(guesses)
    assert world.post_review(review)["response"]["patch"]
    assert is_reviewed(world)
    assert world.webhook.metric("elbowroom_review_seconds_count", resource="applications")
    shown = [text for part in (world.webhook, world.controller) for text in (part.get("metrics"), part.log.read_text())]
    shown += [
        world.api.get("/metrics").decode(),
        str(command(world.lab.layout.kubeconfig, "doctor", "-o", "json").json),
    ]
    world.cleanups.append(world.webhook.start)
    world.webhook.stop()
    unanswered = world.kubectl("create", world.manifest(), "--dry-run=server")
    assert unanswered.returncode == 0
    assert token not in "".join([*shown, unanswered.stdout, unanswered.stderr])


def test_a_guessable_path_is_never_answered_and_the_controller_replaces_it_on_every_replica(world):
    review = {"request": {"uid": "1", "namespace": "spark", "object": world.manifest()}}
    second = LocalProcess(world.lab, "webhook", world.webhook.arguments[0])
    world.cleanups += [world.controller.start, world.controller.stop, second.stop]
    second.start()
    old = secret_path(world.lab, names.APPLICATION_WEBHOOK)
    world.controller.stop()

    set_path(world, "/applications")
    wait_for("the old path to be refused", lambda: world.post_review(review, old) is None)
    assert world.post_review(review, "/applications") is None
    assert not is_reviewed(world)  # It is admitted all the same.
    checks = command(world.lab.layout.kubeconfig, "doctor", "-o", "json").json["checks"]
    [check] = [one for one in checks if one["name"] == "webhook"]
    assert check["status"] == "failed"
    assert check["message"].startswith(f"there is no secret path in {names.APPLICATION_WEBHOOK},")

    world.controller.start()
    wait_for("a review", lambda: is_reviewed(world))
    new = secret_path(world.lab, names.APPLICATION_WEBHOOK)
    wait_for("the other replica to answer", lambda: world.post_review(review, new, second))
    assert world.post_review(review, old, second) is None

    for part in (world.controller, world.webhook):
        part.stop()
        part.start()
    wait_for("a review after the restarts", lambda: is_reviewed(world))
    assert secret_path(world.lab, names.APPLICATION_WEBHOOK) == new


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
