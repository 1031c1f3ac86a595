import json

import msgspec
import pytest
from msgspec.structs import replace

from elbowroom.analysis.failures.pods import ContainerExit, StatusReason, termination_cause
from elbowroom.api.core import Node, Pod
from elbowroom.controller.attempt_pods import is_driver_of
from elbowroom.controller.pod_tracker import (
    MAX_DELETED_PODS,
    PodObservation,
    PodTracker,
    decode_observation,
    merge_observations,
)
from elbowroom.kube.clock import Clock
from tests.builders import START, application
from tests.paths import DATA
from tests.unit.analysis.failures.builders import pod, recording

ATTEMPT = "spark", "first"
EVICTED = {"left": START + 9, "was_deleted": True, "disruption": StatusReason("EvictionByEvictionAPI")}


def observation(executor=None, owner="driver", **fields):
    return PodObservation(ATTEMPT, executor or "driver", (owner,) if executor else (), pod(executor, **fields), False)


def subscribed():
    tracker = PodTracker(Clock())
    tracker.subscribe(ATTEMPT, bool)
    tracker.on_pod(observation(), False)
    return tracker


def spot_node(tainted=False, deleted=False):
    metadata = {"name": "node-7", "labels": {"karpenter.sh/capacity-type": "spot"}}
    metadata |= {"deletionTimestamp": "2027-01-15T08:00:00Z"} if deleted else {}
    taints = [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}] * tainted
    return msgspec.convert({"metadata": metadata, "spec": {"taints": taints}}, Node)


def kind_after(*nodes):
    tracker = subscribed()
    for node in nodes:
        tracker.on_node(node, False)
    tracker.on_pod(observation("1", **EVICTED), True)
    return termination_cause(tracker.pods_of(ATTEMPT)[1][0]).kind.name


def test_karpenter_taints_first_by_choice_and_deletes_first_for_a_spot_interruption():
    assert kind_after(spot_node(tainted=True), spot_node(tainted=True, deleted=True)) == "CONSOLIDATED"
    assert kind_after(spot_node(deleted=True), spot_node(tainted=True, deleted=True)) == "SPOT"


def test_a_node_that_has_gone_is_remembered_as_a_spot_node():
    tracker = subscribed()
    tracker.on_node(spot_node(), False)
    tracker.on_pod(observation("1"), False)
    tracker.on_node(spot_node(), True)
    tracker.on_pod(observation("1"), True)
    assert termination_cause(tracker.pods_of(ATTEMPT)[1][0]).kind.name == "SPOT"


def test_an_eviction_after_its_end_is_not_why_a_pod_ended():
    tracker, killed = subscribed(), ContainerExit(137, "OOMKilled")
    tracker.on_pod(observation("1", left=START + 9, exit=killed), False)
    tracker.on_pod(observation("1", exit=killed, **EVICTED), True)
    assert termination_cause(tracker.pods_of(ATTEMPT)[1][0]).kind.name == "OOM_KILL"


def test_gone_pods_are_bounded_with_failures_kept_and_forgotten_with_their_attempt():
    tracker = subscribed()
    tracker.on_node(spot_node(), False)
    tracker.on_pod(observation("1", **EVICTED), True)
    for number in range(2, 2 * MAX_DELETED_PODS):
        tracker.on_pod(observation(str(number), left=START + 20, was_deleted=True), True)
    executors = tracker.pods_of(ATTEMPT)[1]
    assert (len(executors), executors[0].executor) == (MAX_DELETED_PODS, "1")
    tracker.unsubscribe(ATTEMPT, bool)
    tracker.on_pod(observation(), True)
    assert tracker.pods_of(ATTEMPT) == (None, ())


def test_a_pod_that_only_carries_the_labels_is_no_executor():
    tracker = subscribed()
    tracker.on_pod(replace(observation("1"), owners=("another",)), False)
    assert tracker.pods_of(ATTEMPT)[1] == ()


def test_sidecars_are_not_taken_for_spark_or_for_an_obstacle():
    killed = [one["object"] for one in recording("driver-oom-kill")["changes"] if one["object"]["kind"] == "Pod"][-1]
    killed["spec"]["containers"].insert(0, {"name": "spark-log-shipper"})
    killed["status"]["initContainerStatuses"] = [{"name": "proxy", "state": {"terminated": {"exitCode": 143}}}]
    lifecycle = decode_observation(msgspec.json.encode(killed)).lifecycle
    assert (lifecycle.exit.reason, lifecycle.waiting) == ("OOMKilled", None)


def test_why_a_pull_failed_outlives_the_back_off():
    refused = StatusReason("ErrImagePull", "401 Unauthorized")
    assert merge_observations(pod(waiting=refused), pod(waiting=StatusReason("ImagePullBackOff"))).waiting == refused


def test_only_the_pod_that_the_application_names_and_that_is_no_older_has_its_log_read():
    submitted = replace(application(), driver_pod="etl-pod", created=START)
    assert is_driver_of(submitted, pod())
    assert not is_driver_of(submitted, replace(pod(), name="payroll"))
    assert not is_driver_of(submitted, pod(created=START - 1))
    assert not is_driver_of(None, pod())


def kubeflow_executor():
    return json.loads((DATA / "pods/executor-with-two-owners.json").read_text())


@pytest.mark.parametrize("order", [1, -1])
def test_an_executor_with_two_owners_belongs_to_its_driver(order):
    body = kubeflow_executor()
    body["metadata"]["ownerReferences"] = body["metadata"]["ownerReferences"][::order]
    executor = decode_observation(json.dumps(body).encode())
    tracker = PodTracker(Clock())
    tracker.on_pod(
        PodObservation(executor.attempt, "f12c8dc8-49af-443f-b679-0eedb2758ba5", (), pod(None), False), False
    )
    tracker.on_pod(executor, False)
    assert [lifecycle.executor for lifecycle in tracker.pods_of(executor.attempt)[1]] == ["1"]


@pytest.mark.parametrize("name", ["spark-kubernetes-executor", "named-by-a-template"])
def test_sparks_container_is_found_among_sidecars(name):
    body = kubeflow_executor()
    spark = body["spec"]["containers"][0] | {"name": name, "resources": {"limits": {"cpu": "2"}}}
    sidecars = [{"name": sidecar, "resources": {"limits": {"cpu": "100m"}}} for sidecar in ("logs", "proxy")]
    body["spec"]["containers"] = [sidecars[0], spark, sidecars[1]]
    assert decode_observation(json.dumps(body).encode()).lifecycle.container == name
    assert msgspec.convert(body, Pod).cpu_limit == 2
