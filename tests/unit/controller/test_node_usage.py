import asyncio
import pickle

from elbowroom.api import names
from tests.builders import node_evidence
from tests.unit.controller.harness import Harness, in_event_loop


@in_event_loop
async def test_a_nodes_usage_is_returned_whole_and_can_be_sent_to_a_worker():
    collector, usage = Harness().context.usage, node_evidence(0.3).usage
    collector.record("a", usage)
    assert len(usage.users) > 1
    assert pickle.loads(pickle.dumps(collector.of_node("a"))) == collector.of_node("a") == usage
    assert collector.of_node("a").users.get("spark/absent") is None


@in_event_loop
async def test_only_routine_reads_wait_while_the_controller_is_behind():
    harness, read = Harness(), set()
    collector, limiter = harness.context.usage, harness.context.poll_queue.detector_limiter
    for name in ("routine", "urgent", "bandwidth"):
        harness.cluster.add(names.NODE, {"metadata": {"name": name}})
    await harness.sync()

    async def read_usage(node, pods):
        read.add(node.metadata.name)
        return node_evidence(0.3).usage

    async def nodes_read_in_a_minute():
        read.clear()
        until = harness.clock.time + 60
        while harness.clock.time < until:
            for name in ("routine", "urgent", "bandwidth"):
                collector.request(name, urgent=name == "urgent", for_bandwidth=name == "bandwidth")
            await asyncio.sleep(0)
        return read

    harness.kubelets.read_usage = read_usage
    while not limiter.locked():
        await limiter.acquire()
    running = asyncio.create_task(collector.run())
    assert await nodes_read_in_a_minute() == {"urgent", "bandwidth"}
    limiter.release()
    assert await nodes_read_in_a_minute() == {"urgent", "bandwidth", "routine"}
    running.cancel()
