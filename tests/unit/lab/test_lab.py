import json
from itertools import pairwise
from pathlib import Path

import pytest

from lab.cluster import is_established
from lab.fake_operator_webhook import mutate_pod, set_defaults
from lab.safety import Outcome, failure_reason, find_harm, summarize
from lab.scenario import large_size, manifest
from lab.spark_submit import submit_arguments


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        (None, False),
        ([{"type": "NamesAccepted", "status": "True"}, {"type": "Established", "status": "False"}], False),
        ([{"type": "NamesAccepted", "status": "True"}, {"type": "Established", "status": "True"}], True),
    ],
)
def test_a_crd_is_served_only_once_it_says_so(conditions, expected):
    assert is_established({"status": {"conditions": conditions}}) is expected


@pytest.mark.parametrize(("fastest", "orders"), [(350, 2_000_000), (1000, 900_000)])
def test_the_large_run_lasts_long_enough_for_a_move_on_a_fast_machine(fastest, orders):
    line = "INFO TaskSetManager: Finished task 1.0 in stage {}.0 (TID 1) in {} ms on 10.0.0.2 (executor 1) (2/10)\n"
    assert large_size(line.format(0, 3000) + line.format(0, fastest) + line.format(2, 40)) == orders


@pytest.fixture
def application():
    job = manifest("orders-jvm.yaml")
    job["metadata"] |= {"uid": "1", "labels": {"team": "sales", "kueue.x-k8s.io/queue-name": "batch"}}
    return job


def submitted_settings(application, scratch):
    arguments = submit_arguments(application, "submission", "https://127.0.0.1", scratch)
    return dict(value.split("=", 1) for option, value in pairwise(arguments) if option == "--conf")


def test_the_application_owns_both_kinds_of_pod_but_controls_only_the_driver(application, tmp_path):
    settings = submitted_settings(application, tmp_path)
    for role, is_controller in (("driver", True), ("executor", None)):
        template = json.loads(Path(settings[f"spark.kubernetes.{role}.podTemplateFile"]).read_text())
        (owner,) = template["metadata"]["ownerReferences"]
        assert (owner["kind"], owner.get("controller")) == ("SparkApplication", is_controller)


def test_pods_inherit_the_applications_labels_except_those_of_kueue(application, tmp_path):
    settings = submitted_settings(application, tmp_path)
    assert settings["spark.kubernetes.executor.label.team"] == "sales"
    assert not [name for name in settings if "kueue" in name]


def test_a_default_does_not_override_spark_conf(application):
    del application["spec"]["executor"]["memory"], application["spec"]["driver"]["memory"]
    application["spec"]["sparkConf"]["spark.executor.memory"] = "4g"
    set_defaults(application)
    driver, executor = application["spec"]["driver"], application["spec"]["executor"]
    assert (driver["memory"], executor.get("memory"), executor["instances"]) == ("1g", None, 1)


def test_the_fake_operators_webhook_appends_to_sparks_container_and_replaces_affinity(application):
    application["spec"]["driver"] |= {"sidecars": [{"name": "proxy"}], "affinity": {"podAffinity": {}}}
    spark = {"name": "spark-kubernetes-driver", "volumeMounts": [{"name": "conf"}]}
    spec = {"containers": [{"name": "log-shipper"}, spark], "affinity": {"nodeAffinity": {}}}
    mutate_pod({"metadata": {"labels": {"spark-role": "driver"}}, "spec": spec}, application)
    assert [container["name"] for container in spec["containers"]] == ["log-shipper", spark["name"], "proxy"]
    assert [mount["name"] for mount in spark["volumeMounts"]] == ["conf", "events"]
    assert spec["affinity"] == {"podAffinity": {}}


@pytest.mark.parametrize(
    ("state", "log", "harm"),
    [
        ("COMPLETED", "RESULT rows=2000 distinct=2000\n", None),
        ("COMPLETED", "RESULT rows=2000 distinct=1990\n", "of 2,000 rows, 10 were lost and 10 duplicated"),
        ("COMPLETED", "RESULT rows=2005 distinct=2000\n", "of 2,000 rows, 0 were lost and 5 duplicated"),
        ("COMPLETED", "", "the job printed no result"),
        ("FAILED", "Job aborted due to stage failure: block not found\n\tat x", "the job failed: block not found"),
    ],
)
def test_a_job_is_harmed_unless_it_completes_with_every_row_once(state, log, harm):
    assert find_harm(state, log, 2000) == harm


@pytest.mark.parametrize(
    ("steered", "control", "failure"),
    [
        (Outcome(None, {"stays": [{"reason": "BarrierStage"}]}), Outcome("failed"), None),
        (Outcome("failed", {"moves": [{}]}), Outcome("failed"), "harmed under Steer"),
        (Outcome(None, {"stays": [{"reason": "BarrierStage"}]}), Outcome(None), "blind eviction harmed no job"),
        (Outcome(None, {"stays": [{"reason": "TooSoon"}]}), Outcome("failed"), "never considered a move"),
    ],
)
def test_the_safety_check_fails_on_harm_and_on_runs_that_prove_nothing(steered, control, failure):
    reason = failure_reason(summarize([steered], [control]))
    assert failure in reason if failure else reason is None
