import json

import pytest

from elbowroom.kube.pods import slim_pod
from elbowroom.scheduling.placement.node_fit import is_in_autoscaled_pool, replacement_nodes
from tests.builders import load, node

GPU = "nvidia.com/gpu"
SHARED_VOLUME = {"volumes": [{"name": "logs", "persistentVolumeClaim": {"claimName": "logs"}}, {"emptyDir": {}}]}


def container(name="spark", **requests):
    return {"name": name, "resources": {"requests": requests}}


def sidecar(**requests):
    return container("sidecar", **requests) | {"restartPolicy": "Always"}


def pod(on="a", namespace="spark", status=None, **spec):
    spec = {"nodeName": on, "containers": [container(cpu="1")]} | spec
    return slim_pod(json.dumps({"metadata": {"namespace": namespace}, "spec": spec, "status": status or {}}).encode())


@pytest.mark.parametrize(
    ("fields", "cores"),
    [
        ({"containers": [container(cpu="1"), container("proxy", cpu="500m")]}, 1.5),
        ({"initContainers": [sidecar(cpu="500m")]}, 1.5),
        ({"initContainers": [container(cpu="3")]}, 3),
        ({"initContainers": [sidecar(cpu="1"), container(cpu="3")]}, 4),
        ({"initContainers": [container(cpu="3"), sidecar(cpu="1")]}, 3),
        ({"overhead": {"cpu": "250m"}}, 1.25),
        ({"resources": {"requests": {"cpu": "2"}}, "overhead": {"cpu": "250m"}}, 2.25),
        ({"resources": {"requests": {"memory": "1Gi"}}}, 1),
        ({"status": {"containerStatuses": [{"name": "spark", "allocatedResources": {"cpu": "2"}}]}}, 2),
        ({"status": {"containerStatuses": [{"name": "spark", "resources": {"requests": {"cpu": "500m"}}}]}}, 1),
    ],
)
def test_a_request_is_counted_as_the_scheduler_counts_it(fields, cores):
    assert pod(**fields).cpu_request == cores


def with_port(number):
    return {"containers": [container(cpu="1") | {"ports": [{"containerPort": 7079, "hostPort": number}]}]}


@pytest.mark.parametrize(
    ("own", "allocatable", "others", "executors"),
    [
        ({}, {}, [], 8),
        ({"initContainers": [container(cpu="9")]}, {}, [], 0),
        ({}, {"pods": "3"}, [{}, {}], 1),
        ({}, {"pods": "2"}, [{}, {}], 0),
        ({"containers": [container(**{GPU: "1"})]}, {}, [], 0),
        ({"containers": [container(**{GPU: "1"})]}, {GPU: "4"}, [{"containers": [container(**{GPU: "2"})]}], 2),
        ({"containers": [container(**{"ephemeral-storage": "60Gi"})]}, {"ephemeral-storage": "100Gi"}, [], 1),
        (with_port(7079), {}, [with_port(7079)], 0),
        (with_port(7079), {}, [with_port(80)], 1),
        (SHARED_VOLUME, {}, [], 0),
        (SHARED_VOLUME, {}, [SHARED_VOLUME | {"namespace": "other"}], 0),
        (SHARED_VOLUME, {}, [SHARED_VOLUME], 8),
        ({"volumes": [{"ephemeral": {"volumeClaimTemplate": {}}}]}, {}, [], 0),
        ({"resourceClaims": [{"name": "gpu"}]}, {}, [], 0),
    ],
)
def test_room_for_a_replacement(own, allocatable, others, executors):
    nodes = [node("a"), node("b")]
    for each in nodes:
        each.status.allocatable |= {"pods": "110"} | allocatable
    present = {"b": [pod("b", **fields) for fields in others]}
    found = replacement_nodes(pod(**own), nodes, {"a": load(), "b": load()}, present)
    assert {room.node: room.executors for room in found} == ({"b": executors} if executors else {})


@pytest.mark.parametrize(
    ("weight", "on", "destinations"), [(50, "spot-1", ["spot-2"]), (1, "spot-1", []), (1, "a", ["spot-1", "spot-2"])]
)
def test_a_replacement_goes_only_where_the_pods_own_preference_lets_it(weight, on, destinations):
    term = {"weight": weight, "preference": {"matchExpressions": [{"key": "spot", "operator": "Exists"}]}}
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}
    nodes = [node("a"), node("spot-1", {"spot": ""}), node("spot-2", {"spot": ""})]
    for each in nodes:
        each.status.allocatable["pods"] = "10"
    loads = {each.metadata.name: load() for each in nodes}
    assert [found.node for found in replacement_nodes(pod(on, affinity=affinity), nodes, loads, {})] == destinations


def test_a_cloud_instance_counts_as_autoscaled_unless_it_is_labelled_otherwise():
    cloud = {"providerID": "aws:///eu-west-1a/i-0123"}
    nodes = node("a"), node("b", **cloud), node("c", {"elbowroom.io/autoscaled": "False"}, **cloud)
    assert list(map(is_in_autoscaled_pool, nodes)) == [False, True, False]
