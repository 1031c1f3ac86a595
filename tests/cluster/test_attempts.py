from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from lab import replay, scenario
from lab.processes import wait_for
from tests.cluster.world import condition

DIAGNOSIS = "elbowroom.io/diagnosis"


def test_the_demo_without_root(world):
    world.cleanups.append(lambda: world.lab.kubectl("delete", "sparkpolicy", "lab"))
    jobs = "-n", "spark", "sparkapplication", *scenario.SMALL_SIZES, scenario.LARGE_NAME  # The examples' names too.
    world.cleanups.append(lambda: world.lab.kubectl("delete", "--ignore-not-found", *jobs))
    replay.replay_main_path(world.lab)
    described = world.lab.kubectl("describe", "-n", "spark", "sparkapplication", scenario.LARGE_NAME)
    assert "from 2 earlier runs" in described
    assert "CPUContention: Executor 1 ran " in described
    assert "Warning  CPUContention" in described


def test_a_contended_run_is_diagnosed_and_teaches_its_runtime_without_the_lost_time(world, logs):
    world.set_policy()
    world.submit()
    status = world.finish(world.start(), logs / "noisy.zstd")
    assert (status["phase"], status["summary"]["actual"], status["summary"]["cause"]) == (
        "Completed",
        "2m43s",
        "CPUContention",
    )
    assert world.annotations()[DIAGNOSIS].startswith("CPUContention: Executor 1 ran 2.9x slower")
    assert [reason for reason, _ in world.events()] == ["CPUContention"]
    assert world.profile()["runCount"] == 1
    assert world.profile()["model"]["trust"][0] < 0.5
    assert 163 - world.profile()["runs"][0]["lostSeconds"] == pytest.approx(83, rel=0.25)


def test_the_application_is_not_written_to_while_it_is_being_submitted(world):
    world.submit()
    replay.set_state(world.lab, world.name, "SUBMITTED", submissionID="first")
    version = world.api.get(world.path)["metadata"]["resourceVersion"]
    world.set_policy()
    world.status_when(lambda status: status.get("policy") == world.name)
    assert world.api.get(world.path)["metadata"]["resourceVersion"] == version
    replay.set_state(world.lab, world.name, "RUNNING")
    wait_for("the annotation", lambda: world.annotations().get(DIAGNOSIS, "").startswith("No problems found so far."))
    assert "finalizers" not in world.api.get(world.path)["metadata"]


def test_each_attempt_of_a_retried_application_has_its_own_diagnosis(world, logs):
    world.set_policy()
    world.submit()
    first = world.start()
    replay.write_event_log(world.lab, logs / "moved.zstd", first)
    replay.set_state(world.lab, world.name, "FAILING")
    replay.set_state(world.lab, world.name, "PENDING_RERUN")
    assert world.ended(first)["phase"] == "Failed"
    assert world.finish(world.start(), logs / "clean.zstd")["phase"] == "Completed"
    assert world.annotations()[DIAGNOSIS].startswith("No significant problems found.\nTook 1m23s.")
    assert (world.profile()["runCount"], world.profile()["model"]["runs"]) == (2, 1)


def test_a_failure_that_is_diagnosed_before_the_operator_gives_up_is_annotated_afterwards(world):
    world.submit()
    spark_id = world.start()
    wait_for("the first annotation", lambda: DIAGNOSIS in world.annotations())
    replay.set_state(world.lab, world.name, "FAILING")
    world.ended(spark_id)
    replay.set_state(world.lab, world.name, "FAILED")
    wait_for("the cause", lambda: world.annotations()[DIAGNOSIS].startswith("UnknownFailure"))


def test_a_run_is_learned_though_its_application_is_deleted_as_it_ends(world, logs):
    world.set_policy()
    world.submit()
    spark_id = world.start()
    replay.write_event_log(world.lab, logs / "clean.zstd", spark_id)
    replay.set_state(world.lab, world.name, "COMPLETED")
    world.api.call("DELETE", world.path)
    assert world.ended(spark_id)["phase"] == "Completed"
    assert world.profile()["model"]["runs"] == 1


def test_a_run_that_ends_and_goes_while_the_controller_is_down_is_counted_once(world, logs):
    world.set_policy()
    world.submit()
    spark_id = world.start()
    world.controller.stop()
    replay.write_event_log(world.lab, logs / "clean.zstd", spark_id)
    world.api.call("DELETE", world.path)
    world.controller.start()
    assert world.ended(spark_id)["phase"] == "Completed"

    # As if the controller had been killed between writing the profile and the diagnosis.
    (diagnosis,) = scenario.diagnoses_of(world.lab, world.name)
    path = f"{scenario.ELBOWROOM_API}/sparkdiagnoses/{diagnosis['metadata']['name']}"
    world.api.call("PATCH", path, {"status": {"phase": "Running", "ended": None}})
    assert world.ended(spark_id)["phase"] == "Completed"
    assert (world.profile()["runCount"], world.profile()["model"]["runs"]) == (1, 1)


def test_a_log_outside_the_allowed_locations_is_not_read(world, logs):
    world.set_policy(eventLogs={"allowedLocations": [f"{world.lab.layout.event_logs}/{{namespace}}"]})
    (world.lab.layout.event_logs / "spark").mkdir(exist_ok=True)
    world.submit(sparkConf={"spark.eventLog.dir": f"{world.lab.layout.event_logs}/spark/.."})
    status = world.finish(world.start(), logs / "noisy.zstd")
    assert (condition(status, "EventLog")["reason"], status["findings"], world.profile()) == ("NotAllowed", [], None)
    assert world.annotations()[DIAGNOSIS].startswith("Not known: ")


def test_a_missing_log_is_said_to_be_missing(world):
    world.set_policy()
    world.submit()
    status = world.finish(world.start(), None, "FAILED")
    assert (status["phase"], condition(status, "EventLog")["reason"]) == ("Failed", "NotFound")


def test_an_expired_diagnosis_goes_and_does_not_come_back(world, logs):
    world.set_policy()
    world.submit()
    world.finish(world.start(), logs / "clean.zstd")
    world.set_policy(diagnoses={"retention": "1s"})
    wait_for("the diagnosis to expire", lambda: not scenario.diagnoses_of(world.lab, world.name))
    world.set_policy()
    world.api.call("PATCH", world.path, {"metadata": {"labels": {"touched": "yes"}}})
    later = world.manifest() | {"metadata": {"name": f"{world.name}-later", "namespace": "spark"}}
    world.create(world.path.rpartition("/")[0], later)
    replay.start_attempt(world.lab, f"{world.name}-later")  # The same watch has brought a later change.
    assert not scenario.diagnoses_of(world.lab, world.name)


def test_an_attempt_ends_though_its_annotation_is_refused_and_is_told_once_allowed(world, logs):
    world.set_policy()
    world.submit()
    rules = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["sparkapplications"]}
    matching = {"resourceRules": [rules], "objectSelector": {"matchLabels": {"test": world.name}}}
    admission, named = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic", {"name": world.name}
    refusal = {"matchConstraints": matching, "validations": [{"expression": "false"}]}
    world.create(f"{admission}ies", {"metadata": named, "spec": refusal})
    binding = {"policyName": world.name, "validationActions": ["Deny"]}
    world.create(f"{admission}ybindings", {"metadata": named, "spec": binding})
    edit = ("annotate", "-n", "spark", "sparkapplication", world.name, "a=b", "--dry-run=server")
    wait_for("the refusal", lambda: world.lab.run("kubectl", *edit).returncode)
    assert world.finish(world.start(), logs / "clean.zstd")["phase"] == "Completed"
    assert DIAGNOSIS not in world.annotations()
    world.api.call("DELETE", f"{admission}ybindings/{world.name}")
    wait_for(
        "the annotation", lambda: world.annotations().get(DIAGNOSIS, "").startswith("No significant problems found.\n")
    )


def test_a_prediction_is_scored_in_the_profile_and_as_a_metric(world, logs):
    def scored():
        with urlopen(f"http://127.0.0.1:{world.controller.port}/metrics") as reply:
            families = text_string_to_metric_families(reply.read().decode())
        samples = (sample for family in families for sample in family.samples)
        return sum(one.value for one in samples if one.name == "elbowroom_runtime_actual_over_predicted_count")

    world.set_policy()
    world.submit()
    world.finish(world.start(), logs / "orders-small.zstd")
    before, preview = (
        scored(),
        world.manifest() | {"metadata": {"name": f"{world.name}-20270102", "namespace": "spark"}},
    )
    wait_for("the profile to be cached", lambda: "1 earlier run" in str(world.dry_run(preview)))
    status = world.finish(world.start(), logs / "clean.zstd")
    latest = next(run for run in world.profile()["runs"] if "predicted" in run)
    assert (latest["predicted"], latest["seconds"]) == (status["prediction"]["estimate"], status["actualSeconds"])
    assert (world.profile()["accuracy"]["runs"], scored()) == (1, before + 1)
