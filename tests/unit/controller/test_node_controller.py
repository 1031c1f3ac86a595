from elbowroom.api import names
from elbowroom.scheduling.placement.pressure import NodeReading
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
