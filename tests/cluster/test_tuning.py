"""Defaults, tuning, probes and advice, on the real API server. Recorded logs stand in for the runs."""

import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
import zstandard

from elbowroom.api.applications import kubeflow
from lab import replay, scenario
from lab.processes import wait_for
from tests.builders import conf_options
from tests.cluster.commands import command, kubeconfig_of
from tests.cluster.filler import fill_defaults_first
from tests.cluster.stand_ins import stamp
from tests.cluster.world import POLICIES, condition, driver_pod, settings_for_driver

TUNED, DEFAULTED, TUNING = "elbowroom.io/tuned", "elbowroom.io/defaulted", "elbowroom.io/tuning"
AS_RECORDED = {
    "type": "Python",
    "driver": {"memory": "512m"},
    "executor": {"instances": 1, "cores": 1, "coreRequest": "250m", "memory": "512m"},
    "sparkConf": {"spark.sql.shuffle.partitions": "4"},
}
OUT_OF_HEAP = replay.RECORDINGS.parent / "failures/executor-heap.zstd"
HEALTHY = replay.RECORDINGS / "orders-large.zstd"


def apply(world, *options, verb="apply", annotations=None, **spec):
    world.cleanups.append(lambda: world.api.call("DELETE", world.path))
    result = world.kubectl(verb, world.manifest(annotations, **spec), *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def run(world, recording, state="COMPLETED", name=None):
    """The log says that the run had the settings of the application and of its driver pod."""
    name, submission = name or world.name, uuid.uuid4().hex[:8]
    settings = kubeflow.read_application(world.api.get(scenario.application_path(name))).manifest_conf.settings
    pod = world.create(scenario.PODS, driver_pod(world, submission, name))
    settings |= conf_options(pod)
    started = {"name": "spark-kubernetes-driver", "state": {"running": {"startedAt": stamp(time.time())}}}
    world.api.call(
        "PATCH", f"{scenario.PODS}/{pod['metadata']['name']}/status", {"status": {"containerStatuses": [started]}}
    )
    spark_id = replay.start_attempt(world.lab, name, submission)
    with zstandard.open(recording, "rt") as file:
        events = [json.loads(line) for line in file]
    for event in events:
        if "Spark Properties" in event:
            event["Spark Properties"] |= {"spark.sql.shuffle.partitions": "200"} | settings
        event.update({"App ID": spark_id} if "App ID" in event else {})
        event.pop("modifiedConfigs", None)
    (world.lab.layout.event_logs / spark_id).write_text("".join(json.dumps(one) + "\n" for one in events))
    replay.set_state(world.lab, name, state)

    def ended():
        statuses = (one["status"] for one in scenario.diagnoses_of(world.lab, name))
        return next((one for one in statuses if "ended" in one and one["sparkApplicationId"] == spark_id), None)

    return wait_for("the diagnosis", ended)


def out_of_heap(world):
    world.set_policy(mode="Enforce", tuning={"apply": True})
    options = {"annotations": {"elbowroom.io/tune": "true"}, **AS_RECORDED}
    wait_for("the policy", lambda: TUNED in apply(world, "--dry-run=server", **options)["metadata"]["annotations"])
    apply(world, **options)
    status = run(world, OUT_OF_HEAP, "FAILED")
    wait_for("the repair", lambda: settings_for_driver(world).get("spark.executor.memory") == "1g")
    return status, options


def test_a_retry_gets_its_repair_and_no_kind_of_sync_sees_a_change(world):
    status, options = out_of_heap(world)
    assert status["recommendation"] == world.profile()["tuning"]["recommendation"]
    run(world, HEALTHY)
    wait_for("the annotation", lambda: "spark.executor.memory: 512m -> 1g" in world.annotations()[TUNED])
    assert "ran out of memory" in world.annotations()[TUNING]
    tuning = world.profile()["tuning"]
    assert tuning["written"]["memory"] == 512
    assert {trial["setting"]["memory"] for trial in tuning["trials"]} == {512, 1024}
    for how in ({}, {"verb": "replace"}):
        assert apply(world, **how, **options)["metadata"]["generation"] == 1
    assert apply(world, "--server-side", **options)["spec"] == world.manifest(**options)["spec"]
    assert (
        f'"action": "set", "kind": "Pod", "namespace": "spark", "name": "{world.name}-' in world.webhook.log.read_text()
    )
    assert "dry-run-driver" not in world.webhook.log.read_text()


def test_a_repair_reaches_only_the_same_program_and_another_program_starts_afresh(world):
    _, options = out_of_heap(world)
    world.api.call("DELETE", world.path)
    before = world.profile()["tuning"]["program"]
    apply(world, arguments=["other-table"], **options)
    assert "arguments differ" in world.annotations()[TUNING]
    assert "too little history" in command(world.lab.layout.kubeconfig, "tune", world.name, "-n", "spark").refusal
    run(world, HEALTHY)
    wait_for("a new search", lambda: world.profile()["tuning"]["program"] != before)
    assert [trial["setting"]["memory"] for trial in world.profile()["tuning"]["trials"]] == [512]
    assert "other-table" not in json.dumps(world.profile())


def test_a_viewer_gets_a_patch_that_kubectl_takes(world):
    world.set_policy()
    apply(world, **AS_RECORDED)
    viewer = kubeconfig_of(world.lab, "elbowroom-view")
    assert "no job or application" in command(viewer, "tune", world.name).refusal
    assert "too little history" in command(world.lab.layout.kubeconfig, "tune", world.name, "-n", "spark").refusal
    run(world, OUT_OF_HEAP, "FAILED")
    patch = command(viewer, "tune", world.name).out
    assert "Set spark.executor.memory=1g" in command(viewer, "explain", world.name).words
    world.lab.kubectl("patch", "sparkapplication", "-n", "spark", world.name, "--type=merge", "--patch", patch)
    assert world.api.get(world.path)["spec"]["executor"].items() >= yaml.safe_load(patch)["spec"]["executor"].items()
    assert world.api.get(world.path)["spec"]["executor"]["memory"] == "1g"


def test_defaults_fill_what_the_author_left_unset_though_another_webhook_has_filled_it(world):
    fill_defaults_first(world)
    world.set_policy(mode="Enforce", defaults={"executors": 3, "cores": 2, "memory": "2Gi", "shufflePartitions": 16})
    assert apply(world, executor={"cores": 1})["spec"]["executor"] == {"instances": 1, "cores": 1, "memory": "1g"}
    assert wait_for("the defaults", lambda: settings_for_driver(world)) == {
        "spark.executor.instances": "3",
        "spark.executor.memory": "2g",
        "spark.sql.shuffle.partitions": "16",
    }


def test_a_policy_that_cannot_be_met_says_so_and_changes_nothing(world):
    world.set_policy(
        mode="Enforce",
        tuning={"apply": True, "bounds": {"executors": {"min": 4, "max": 2}}},
        defaults={"memory": "100m"},
    )
    said = condition(world.api.get(f"{POLICIES}/{world.name}")["status"], "Tuning")
    assert said["status"] == "False"
    assert "executors.min (4) is over executors.max (2); defaults.memory is under the 512m" in said["message"]
    manifest = world.manifest({"elbowroom.io/tune": "true"})
    wait_for("the warning", lambda: "cannot be met" in world.kubectl("create", manifest, "--dry-run=server").stderr)
    assert not world.dry_run(manifest)["metadata"]["annotations"].keys() & {TUNED, DEFAULTED}


def test_probes_run_copies_of_a_job_that_is_safe_to_rerun_and_leave_none(world):
    def probe(*options):
        return command(
            world.lab.layout.kubeconfig, "tune", world.name, "-n", "spark", "--probe", "-o", "json", *options
        )

    def copies():
        return world.api.items(f"{scenario.APPLICATION_LIST}?labelSelector=elbowroom.io/probe={world.name}")

    world.set_policy()
    apply(world, **AS_RECORDED)
    assert "elbowroom.io/safe-to-rerun" in probe().refusal
    apply(world, annotations={"elbowroom.io/safe-to-rerun": "true"}, **AS_RECORDED)
    played = []
    with ThreadPoolExecutor(1) as pool:
        probing = pool.submit(probe, "--runs", "2")
        for recording, state in ((OUT_OF_HEAP, "FAILED"), (HEALTHY, "COMPLETED")):
            (copy,) = wait_for("a copy", lambda: [one for one in copies() if "status" not in one])
            played.append(copy["spec"]["executor"]["memory"])
            run(world, recording, state, copy["metadata"]["name"])
        found = json.loads(probing.result().out)
    assert (played, copies()) == (["512m", "1g"], [])
    assert (found["evidence"], found["patch"]["spec"]["executor"]["memory"]) == ("Verified", "1g")
    assert world.api.get(world.path)["metadata"]["generation"] == 1


def test_advice_is_in_the_policys_status_and_from_the_command(world):
    world.set_policy(advice={"prices": {"coreHour": 100}})
    apply(world, **AS_RECORDED)
    usage = run(world, OUT_OF_HEAP, "FAILED")["usage"]

    def advice():
        return world.api.get(f"{POLICIES}/{world.name}")["status"].get("advice", {})

    wait_for("the advice", lambda: advice().get("runs") == 1, 120)
    (loss,), (use,) = advice()["losses"], advice()["namespaces"]
    assert (loss["job"], list(loss["causes"])) == (f"spark/{world.name}", ["OutOfMemory"])
    assert use["cost"] == pytest.approx(100 * usage["coreSeconds"] / 3600, rel=0.01)
    assert "too little history" in advice()["defaults"]["message"]
    printed = command(kubeconfig_of(world.lab, "elbowroom-view"), "advise", "-n", "spark", "-o", "json")
    assert loss in printed.json["losses"]
