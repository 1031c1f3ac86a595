"""What the real scheduler makes of steered pods, on 100 Node objects."""

from collections import Counter

import pytest

from elbowroom.api.node_load import Bottleneck
from elbowroom.scheduling.placement.steering import label_changes
from lab import scenario
from lab.processes import wait_for
from tests import builders
from tests.cluster.world import World, executor_pod, is_steered

NODES = [f"many-{number:02}" for number in range(100)]
SHORT = set(NODES[:20])
ROOMY = NODES[-1]  # Left alone, the scheduler would pile pods on it.


@pytest.fixture(scope="module")
def world(installation):
    world = World(*installation, __name__)
    world.set_policy(mode="Steer")
    world.submit()
    wait_for("steering", lambda: is_steered(world, executor_pod(world)))
    # These nodes have no kubelets, so the controller would take their labels off.
    world.cleanups.append(world.controller.start)
    world.controller.stop()
    for name in NODES:
        lack = list(Bottleneck)[NODES.index(name) % len(Bottleneck)]
        labels = label_changes(builders.node(name), [lack] * (name in SHORT), ["FixedPools"])
        labels |= {"kubernetes.io/hostname": name, "pool": "short" if name in SHORT else "calm"}
        room = {"cpu": "512" if name == ROOMY else "8", "memory": "64Gi", "pods": "250"}
        world.create("/api/v1/nodes", {"metadata": {"name": name, "labels": labels}, "status": {"capacity": room}})
        world.api.call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": None}})
    yield world
    world.close()


def burst(world, count, cpu="1", **spec):
    """Gives the pods on each node, once all are scheduled, and removes them."""
    lease = "/apis/coordination.k8s.io/v1/namespaces/elbowroom/leases/elbowroom-node-load"
    world.api.call("PATCH", lease, {"spec": {"renewTime": "2999-01-01T00:00:00.000000Z"}})
    ours = f"{scenario.PODS}?labelSelector=sparkoperator.k8s.io/app-name={world.name}"
    containers = [{"name": "spark", "image": "none", "resources": {"requests": {"cpu": cpu}}}]
    try:
        for number in range(count):
            world.api.call("POST", scenario.PODS, executor_pod(world, name=number, containers=containers, **spec))
        wait_for("every pod to be scheduled", lambda: all("nodeName" in pod["spec"] for pod in world.api.items(ours)))
        return Counter(pod["spec"]["nodeName"] for pod in world.api.items(ours))
    finally:
        world.api.call("DELETE", f"{ours}&gracePeriodSeconds=0")


def test_a_burst_of_200_avoids_short_nodes_and_does_not_herd(world):
    placed = burst(world, 200)
    assert SHORT.isdisjoint(placed)
    assert len(placed) == 80
    assert max(placed.values()) <= 4


def test_a_pod_that_can_only_use_short_nodes_is_scheduled_there(world):
    assert burst(world, 20, nodeSelector={"pool": "short"}).keys() <= SHORT


@pytest.mark.parametrize(("cpu", "expected"), [("1", [0, 0, 3, 3]), ("4", [1, 1, 2, 2])])
def test_empty_short_nodes_take_only_what_the_calm_ones_cannot(world, cpu, expected):
    few = NODES[18:22]  # The first two are short of disk and network speed, while the job's bottleneck is CPU.
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": few}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    placed = burst(world, 6, cpu=cpu, affinity=affinity)
    assert [placed[name] for name in few] == expected
