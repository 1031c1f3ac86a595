"""What tests/cluster/test_doctor.py cannot bring about on a control plane alone."""

import re

import msgspec
import pytest

from elbowroom.api import names
from elbowroom.api.applications import adapters
from elbowroom.api.meta import kubernetes_time, with_condition
from elbowroom.api.node_load import Heartbeat
from elbowroom.api.policy import PolicyStatus
from elbowroom.cli.doctor.checks import (
    CheckStatus,
    check_node_statistics,
    check_policies,
    check_spark_operator,
    check_webhook,
)
from elbowroom.cli.doctor.installation import Deployment, DryRun, Installation, Unavailable, is_spark_operator
from tests.builders import START, load, policy

KUBEFLOW = names.KUBEFLOW_APPLICATION.api_version


def installation(**known):
    hidden = dict.fromkeys(Installation.__struct_fields__, Unavailable("not allowed"))
    basics = {"now": START, "namespace": "elbowroom", "served": {KUBEFLOW: ["sparkapplications"]}}
    return Installation(**hidden | basics | {"crds": {adapters.KUBEFLOW.crd_name: Unavailable("not allowed")}} | known)


def deployment(image, *args, **labels):
    spec = {"template": {"spec": {"containers": [{"image": image, "args": args}]}}}
    metadata = {"name": "it", "namespace": "ops", "labels": {f"app.kubernetes.io/{key}": labels[key] for key in labels}}
    return msgspec.convert({"metadata": metadata, "spec": spec, "status": {"readyReplicas": 1}}, Deployment)


@pytest.mark.parametrize(
    ("operator", "status", "message"),
    [
        (deployment("a/spark-operator/controller:2.10.0"), CheckStatus.OK, "version 2.10.0"),
        (
            deployment("a/spark-operator/controller:2.3.0@sha256:0a", version="2.5.0"),
            CheckStatus.WARNING,
            "version 2.3.0",
        ),
        (deployment("a/own@sha256:0a", name="spark-operator", version="2.5.0-rc.0"), CheckStatus.OK, "version 2.5.0"),
        (deployment("a:5000/spark-operator:latest"), CheckStatus.UNKNOWN, "give a version"),
    ],
)
def test_the_operators_version_comes_from_its_tag_or_else_its_label(operator, status, message):
    assert is_spark_operator(operator)
    result = check_spark_operator(installation(spark_operators=[operator]))
    assert result.status is status
    assert message in result.message


def test_neither_its_webhook_nor_apaches_operator_is_taken_for_it():
    assert not is_spark_operator(deployment("a/spark-operator/controller:2.5.0", "webhook", "start"))
    assert not is_spark_operator(deployment("apache/spark-kubernetes-operator:0.5.0"))


@pytest.mark.parametrize(("apaches", "words"), [(["sparkapplications"], "Apache's"), ([], "spark-submit")])
def test_apaches_kind_or_none_is_enough(apaches, words):
    result = check_spark_operator(installation(served={KUBEFLOW: [], "spark.apache.org/v1": apaches}))
    assert (result.status, words in result.message) == (CheckStatus.OK, True)


def test_statistics_that_were_turned_off_are_no_failure():
    heartbeat = msgspec.convert({"metadata": {}, "spec": {"renewTime": kubernetes_time(START).isoformat()}}, Heartbeat)
    silent = {"a": load(busy=None)}

    def result(access):
        controller = deployment("elbowroom", f"--kubelet-access={access}")
        return check_node_statistics(installation(heartbeat=heartbeat, loads=silent, controller=controller))

    assert (result("off").status, result("direct").status) == (CheckStatus.WARNING, CheckStatus.FAILED)
    assert ["--set controller.kubeletAccess=auto`" in result(access).advice for access in ("direct", "auto")] == [
        True,
        False,
    ]


def test_a_policy_that_has_stopped_steering_says_why():
    conditions = with_condition([], "Ready", True, "InForce", "in force", START, 1)
    conditions = with_condition(conditions, "Steering", False, "WorseThanControls", "they were slower", START, 1)
    result = check_policies(
        installation(policies=[policy().model_copy(update={"status": PolicyStatus(conditions=conditions)})])
    )
    assert (result.status, result.message) == (CheckStatus.WARNING, "p has stopped steering: they were slower")


def unanswered(port, host_network=False, refusal=None):
    spec = {"containers": [{"args": [f"--port={port}"]}], "hostNetwork": host_network}
    failure = {"type": "ReplicaFailure", "status": "True", "message": f'pods "a" is forbidden: {refusal}'}
    status = {"conditions": [failure]} if refusal else {"readyReplicas": 1}
    body = {"metadata": {"name": "elbowroom-webhook"}, "spec": {"template": {"spec": spec}}, "status": status}
    known = {"webhook_configs": {}, "dry_run": DryRun("spark", is_answered=False), "is_paused": False}
    return check_webhook(installation(webhook=msgspec.convert(body, Deployment), **known))


def test_an_unreachable_webhook_gets_the_fixes_that_are_left_to_try():
    def fixes(*arguments):
        return re.findall(r"--set (\S+)`", unanswered(*arguments).advice)

    assert fixes(8443) == ["webhook.port=10250", "webhook.hostNetwork=true"]
    assert fixes(10250) == ["webhook.port=8443", "webhook.hostNetwork=true"]
    assert fixes(9443, True) == []
    assert "port 9443 of the nodes" in unanswered(9443, True).advice


@pytest.mark.parametrize(
    ("refusal", "fix"),
    [
        ("violates PodSecurity: host namespaces", "namespace elbowroom pod-security.kubernetes.io/enforce=privileged"),
        ("unable to validate against any security context constraint", "hostnetwork-v2 -z elbowroom-webhook"),
    ],
)
def test_refused_host_network_pods_get_the_command_that_admits_them(refusal, fix):
    result = unanswered(9443, True, refusal)
    assert (result.message, fix in result.advice) == (f"its pods are refused: {refusal}", True)


def test_a_policy_that_asks_for_a_disabled_feature_gets_the_command_that_enables_it():
    status = PolicyStatus(conditions=with_condition([], "Ready", True, "InForce", "in force", START, 1))
    controller = deployment("elbowroom", "--disable=moves", "--disable=enforce")
    policies = [policy(mode="Steer").model_copy(update={"status": status})]
    result = check_policies(installation(policies=policies, controller=controller))
    assert result.message == "p asks for moves, which the chart turns off"
    assert result.advice.endswith("--set observeOnly=false,features.moves=true`.")
