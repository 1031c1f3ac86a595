"""Defaults, tuning, probes and advice, on the real API server. Recorded logs stand in for the runs."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
import zstandard

from elbowroom.api.applications import kubeflow
from lab import replay, scenario
from lab.processes import wait_for
from tests.cluster.commands import command, kubeconfig_of
from tests.cluster.filler import fill_defaults_first
from tests.cluster.world import POLICIES, condition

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
    """The log says that the run had the application's settings, and that it began now."""
    name = name or world.name
    settings = kubeflow.read_application(world.api.get(scenario.application_path(name))).manifest_conf.settings
    spark_id = replay.start_attempt(world.lab, name)
    with zstandard.open(recording, "rt") as file:
        events = [json.loads(line) for line in file]
    for event in events:
        if "Spark Properties" in event:
            event["Spark Properties"] |= {"spark.sql.shuffle.partitions": "200"} | settings
        event.update({"App ID": spark_id} if "App ID" in event else {})
        event.pop("modifiedConfigs", None)
    (world.lab.layout.event_logs / spark_id).write_text("".join(json.dumps(one) + "\n" for one in events))
    replay.set_state(world.lab, name, state)
    return scenario.wait_for_diagnosis(world.lab, name, 60)["status"]


def repaired(world, *how):
    """Runs out of heap, and is then made anew from the same manifest."""
    world.set_policy(mode="Enforce", tuning={"apply": True})
    options = {"annotations": {"elbowroom.io/tune": "true"}, **AS_RECORDED}
    wait_for("the policy", lambda: TUNED in apply(world, "--dry-run=server", **options)["metadata"]["annotations"])
    apply(world, **options)
    status = run(world, OUT_OF_HEAP, "FAILED")
    wait_for(
        "the annotation",
        lambda: "Tuning: Set spark.executor.memory=1g" in world.annotations().get("elbowroom.io/diagnosis", ""),
    )
    world.api.call("DELETE", world.path)
    wait_for("the repair", lambda: apply(world, "--dry-run=server", **options)["spec"]["executor"]["memory"] == "1g")
    apply(world, *how, **options)
    return status, options


def test_a_repair_is_recommended_applied_and_recorded_and_survives_every_kind_of_sync(world):
    status, options = repaired(world)
    assert status["recommendation"] == world.profile()["tuning"]["recommendation"]
    assert "spark.executor.memory: 512m -> 1g" in world.annotations()[TUNED]
    assert "ran out of memory" in world.annotations()[TUNING]
    world.set_policy(mode="Observe")
    for how in ({}, {"verb": "replace"}, {}):
        assert apply(world, **how, **options)["metadata"]["generation"] == 1
    assert apply(world, "--server-side", "--force-conflicts", **options)["metadata"]["generation"] == 1
    assert "spark.executor.memory: 512m -> 1g" in world.annotations()[TUNED]

    changed = apply(world, arguments=["tomorrow"], **options)
    assert (changed["spec"]["executor"], TUNED in world.annotations()) == (AS_RECORDED["executor"], False)
    assert "recommendations only" in world.annotations()[TUNING]


def test_a_repair_reaches_only_the_same_program_and_another_program_starts_afresh(world):
    _, options = repaired(world)
    world.api.call("DELETE", world.path)
    before = world.profile()["tuning"]["program"]
    assert apply(world, arguments=["other-table"], **options)["spec"]["executor"]["memory"] == "512m"
    assert "arguments differ" in world.annotations()[TUNING]
    assert "too little history" in command(world.lab.layout.kubeconfig, "tune", world.name, "-n", "spark").refusal
    run(world, HEALTHY)
    wait_for("a new search", lambda: world.profile()["tuning"]["program"] != before)
    assert [trial["result"] for trial in world.profile()["tuning"]["trials"]] == ["Succeeded"]
    assert "other-table" not in json.dumps(world.profile())


@pytest.mark.parametrize("how", [(), ("--server-side", "--force-conflicts")])
def test_a_value_that_the_author_takes_up_stays_when_tuning_is_turned_off(world, how):
    _, options = repaired(world, *how)
    options |= {"executor": AS_RECORDED["executor"] | {"memory": "1g"}}
    assert apply(world, *how, **options)["metadata"]["generation"] == 1
    executor = apply(world, *how, arguments=["tomorrow"], **options | {"annotations": {"elbowroom.io/tune": "no"}})[
        "spec"
    ]["executor"]
    assert executor == options["executor"]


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
    wait_for("the defaults", lambda: world.dry_run(world.manifest())["spec"]["executor"]["cores"] == 2)
    made = apply(world, executor={"cores": 1})
    assert made["spec"]["executor"] == {"instances": 3, "cores": 1, "memory": "2g"}
    assert made["spec"]["sparkConf"]["spark.sql.shuffle.partitions"] == "16"
    assert "spark.executor.instances: unset -> 3" in world.annotations()[DEFAULTED]
    world.set_policy(mode="Enforce", defaults={"memory": "3g"})
    for verb in ("apply", "replace"):
        assert apply(world, verb=verb, executor={"cores": 1})["metadata"]["generation"] == 1
    rerun = apply(world, executor={"cores": 1}, arguments=["tomorrow"])["spec"]
    assert (rerun["executor"], "spark.sql.shuffle.partitions" in rerun["sparkConf"]) == (
        {"instances": 1, "cores": 1, "memory": "3g"},
        False,
    )


def test_a_queue_that_starts_a_job_gets_the_size_that_it_admitted(world):
    world.set_policy(mode="Enforce", defaults={"executors": 3})
    wait_for("the default", lambda: world.dry_run(world.manifest())["spec"]["executor"])
    apply(world, suspend=True)
    world.set_policy(mode="Enforce", defaults={"executors": 9})
    wait_for(
        "the new default",
        lambda: (
            "9" in apply(world, "--dry-run=server", suspend=True, arguments=["x"])["metadata"]["annotations"][DEFAULTED]
        ),
    )
    started = world.api.call("PATCH", world.path, {"spec": {"suspend": False, "nodeSelector": {"flavor": "spot"}}})
    assert started["spec"]["executor"] == {"instances": 3}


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
    assert world.dry_run(manifest)["spec"] == manifest["spec"]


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
