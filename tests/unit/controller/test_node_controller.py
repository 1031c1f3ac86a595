import asyncio

import pytest

from elbowroom.analysis.interference.usage import UsageMetric
from elbowroom.api import names
from elbowroom.api.node_load import Bottleneck
from elbowroom.controller import node_controller
from elbowroom.kube.fetch import UnavailableError
from elbowroom.scheduling.placement.pressure import NodeReading
from tests.builders import GIB, START, node_evidence, pod
from tests.unit.controller.harness import Harness, in_event_loop
from tests.unit.kube.fakes import suppressed_errors


@in_event_loop
async def test_a_busy_node_is_labelled_and_published_though_another_nodes_kubelet_breaks():
    harness, before = Harness(), suppressed_errors("node")
    harness.add_policy(mode="Steer")
    resources = {key: {"cpu": "8", "memory": "32Gi"} for key in ("allocatable", "capacity")}
    for name in ("broken", "busy"):
        path = harness.cluster.add(names.NODE, {"metadata": {"name": name}, "status": resources})
    for _ in range(3):
        harness.clock.time += 10
        harness.kubelets.summaries = {"broken": ZeroDivisionError(), "busy": NodeReading(harness.clock.time, 8, 0, {})}
        await harness.sync()
        await harness.context.nodes.reconcile()
    await harness.sync()
    assert harness.cluster.objects[path]["metadata"]["labels"]["elbowroom.io/cpu-pressure"] == "true"
    assert harness.state.loads(harness.clock.time).keys() == {"broken", "busy"}
    assert suppressed_errors("node") - before == 3


class OneNode(Harness):
    """A cluster of one node, "a", with 8 cores."""

    def __init__(self):
        super().__init__()
        self.add_policy(mode="Steer")
        resources = {key: {"cpu": "8", "memory": "32Gi"} for key in ("allocatable", "capacity")}
        self.path = self.cluster.add(names.NODE, {"metadata": {"name": "a"}, "status": resources})
        self.nodes = self.context.nodes

    async def poll(self, cores=2, seconds=10, **fields):
        """Reconciles once after this many seconds, and returns the resources that the node is labelled with."""
        self.clock.time += seconds
        self.kubelets.summaries = {"a": NodeReading(self.clock.time, cores, **fields)}
        await self.sync()
        await self.nodes.reconcile()
        labels = self.cluster.objects[self.path]["metadata"].get("labels", {})
        return {resource for resource in Bottleneck if resource.pressure_label in labels}

    def receive(self, executor, neighbour):
        """Sets the traffic of two pods, in MB/s, as functions of the seconds since the start."""
        meters = {
            ("spark/exec-1", UsageMetric.RECEIVED): lambda time: 1e6 * executor(time),
            ("spark/other", UsageMetric.RECEIVED): lambda time: 1e6 * neighbour(time),
        }
        self.context.usage.record("a", node_evidence(0.1, meters=meters, seconds=int(self.clock.time - START)).usage)

    def link_capacity(self):
        link = self.nodes.loads["a"].usage_by_resource.get(Bottleneck.NETWORK)
        return link and link.capacity


@pytest.mark.parametrize("resource", list(Bottleneck))
@pytest.mark.parametrize("cores", [2.4, 6.2])  # The second is between the thresholds of the hysteresis.
@in_event_loop
async def test_a_node_that_slows_an_executor_is_labelled_at_once_and_for_a_bounded_time(resource, cores):
    harness = OneNode()
    assert await harness.poll(cores) == set()
    harness.nodes.record_contention("a", resource, harness.clock.time)
    labels = [await harness.poll(cores) for _ in range(11)]
    assert labels == [{resource}] * 11
    assert harness.nodes.loads["a"].stalls == {resource: 0.5}
    assert await harness.poll(cores) == set()


@in_event_loop
async def test_a_slowdown_that_the_nodes_use_explained_ends_with_that_use():
    harness = OneNode()
    assert [await harness.poll(8) for _ in range(2)] == [set(), {"cpu"}]
    harness.nodes.record_contention("a", Bottleneck.CPU, harness.clock.time)
    assert [await harness.poll(1) for _ in range(2)] == [{"cpu"}, set()]


@in_event_loop
async def test_a_capacity_is_learned_only_from_saturation_and_rises_when_more_is_seen(monkeypatch):
    harness = OneNode()
    pods = [pod("exec-1", labels={"spark-exec-id": "1"}), pod("other")]
    monkeypatch.setattr(harness.nodes._pods, "_by_node", {"a": pods})
    harness.clock.time = START + 190
    await harness.poll()
    capacities = []
    for executor, neighbour, is_reported in [
        (lambda _: 5, lambda _: 30, True),
        (lambda time: 60 if time < 100 else 20, lambda time: 0 if time < 100 else 100, True),
        (lambda _: 60, lambda _: 340, False),
        (lambda time: 60 if time < 100 else 20, lambda time: 0 if time < 100 else 100, True),
    ]:
        harness.receive(executor, neighbour)
        if is_reported:
            harness.nodes.record_contention("a", Bottleneck.NETWORK, harness.clock.time)
        await harness.poll()
        capacities.append(harness.link_capacity())
    assert capacities == [None, 120e6, 400e6, 400e6]
    await harness.poll(seconds=6 * 3600)
    assert harness.link_capacity() is None


@pytest.mark.parametrize(
    ("fields", "is_read"),
    [
        ({"memory": 4 * GIB, "working_set": 5 * GIB}, False),
        ({"memory": 4 * GIB, "working_set": 30 * GIB}, True),
        ({"memory": 30 * GIB, "working_set": 30 * GIB}, False),
        ({"disk_stall": 0.8}, True),
    ],
)
@in_event_loop
async def test_cadvisor_is_read_only_when_the_summary_leaves_pressure_in_doubt(fields, is_read, monkeypatch):
    harness, requested = OneNode(), []
    monkeypatch.setattr(harness.context.usage, "request", lambda node, **_: requested.append(node))
    await harness.poll(**fields)
    assert requested == ["a"] * is_read


@in_event_loop
async def test_a_node_is_labelled_only_while_a_policy_steers():
    node = OneNode()
    assert [await node.poll(8) for _ in range(2)][-1] == {"cpu"}
    node.add_policy(mode="Observe")
    assert (await node.poll(8), node.nodes.loads["a"].pressured_resources) == (set(), {"cpu"})


class ManyNodes(Harness):
    """Nodes of 8 cores, of which two are read in a poll."""

    def __init__(self, monkeypatch, node_names):
        super().__init__()
        monkeypatch.setattr(node_controller, "SUMMARIES_PER_POLL", 2)
        self.nodes, self.cores, self.read, self.hanging = self.context.nodes, {}, [], set()
        self.kubelets.read_summary = self._read_summary
        resources = {key: {"cpu": "8", "memory": "32Gi"} for key in ("allocatable", "capacity")}
        for name in node_names:
            self.cluster.add(names.NODE, {"metadata": {"name": name}, "status": resources})

    async def _read_summary(self, node):
        self.read.append(name := node.metadata.name)
        if name in self.hanging:
            await asyncio.Event().wait()
        return NodeReading(self.clock.time, self.cores.get(name, 1))

    async def poll(self):
        """Returns the nodes that were read."""
        self.clock.time, self.read = self.clock.time + 5, []
        await self.sync()
        await self.nodes.reconcile()
        return "".join(sorted(self.read))


@in_event_loop
async def test_nodes_are_read_in_turn_but_one_high_reading_is_followed_up_at_once(monkeypatch):
    harness = ManyNodes(monkeypatch, "abcdef")
    assert [await harness.poll() for _ in range(4)] == ["abcdef", "ab", "cd", "ef"]
    harness.cores["a"] = 8
    assert (await harness.poll(), harness.nodes.pressure_since) == ("ab", {"a": harness.clock.time})
    assert (await harness.poll(), harness.nodes.loads["a"].pressured_resources) == ("acd", {"cpu"})
    assert await harness.poll() == "ef"


@in_event_loop
async def test_a_kubelet_that_hangs_delays_no_other_node(monkeypatch):
    harness = ManyNodes(monkeypatch, "ab")
    harness.hanging, harness.nodes._poll_seconds = {"a"}, 0.1
    assert [await harness.poll() for _ in range(2)] == ["ab", "b"]
    await harness.sync()
    assert harness.state.loads(harness.clock.time).keys() == {"b"}


@in_event_loop
async def test_a_pod_changes_its_nodes_room_before_the_nodes_turn(monkeypatch):
    harness = ManyNodes(monkeypatch, "abc")
    await harness.poll()
    spec = {"nodeName": "c", "containers": [{"name": "main", "resources": {"requests": {"cpu": "3"}}}]}
    path = harness.cluster.add(names.POD, {"metadata": {"name": "new", "namespace": "spark"}, "spec": spec})
    assert (await harness.poll(), harness.nodes.loads["c"].free_cpu) == ("ab", 5)
    await harness.cluster.delete(path)
    await harness.poll()
    assert (harness.nodes.loads["c"].free_cpu, harness.context.pods.by_node) == (8, {})


@in_event_loop
async def test_kubelets_that_hang_give_up_their_turn_and_their_readings_expire(monkeypatch):
    monkeypatch.setattr(node_controller, "MAX_CONCURRENT_READS", 1)
    monkeypatch.setattr(node_controller, "_SLOW_READ_SECONDS", 0)
    harness = ManyNodes(monkeypatch, "ab")
    await harness.poll()
    harness.hanging, harness.nodes._poll_seconds = {"a"}, 0.1
    harness.clock.time += 90
    await harness.poll()
    assert {name: bool(load.usage_by_resource) for name, load in harness.nodes.loads.items()} == {"a": False, "b": True}


@in_event_loop
async def test_a_node_keeps_its_labels_while_its_read_is_late_but_not_once_it_has_failed(monkeypatch):
    harness, answer = ManyNodes(monkeypatch, "ab"), asyncio.Event()
    harness.add_policy(mode="Steer")
    harness.nodes._poll_seconds, read_summary = 0.1, harness.kubelets.read_summary

    async def labels_after_poll():
        await harness.poll()
        await harness.sync()
        return set(harness.state.nodes.get("a").metadata.labels)

    async def read_late(node):
        if node.metadata.name == "a":
            await answer.wait()
            raise UnavailableError("the connection failed")
        return await read_summary(node)

    assert "elbowroom.io/cpu-room" in (labels := await labels_after_poll())
    harness.kubelets.read_summary = read_late
    harness.clock.time += 90
    assert await labels_after_poll() == labels
    answer.set()
    assert "elbowroom.io/cpu-room" not in await labels_after_poll()
