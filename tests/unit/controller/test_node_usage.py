import pickle

from tests.builders import node_evidence
from tests.unit.controller.harness import Harness, in_event_loop


@in_event_loop
async def test_a_nodes_usage_is_returned_whole_and_can_be_sent_to_a_worker():
    collector, usage = Harness().context.usage, node_evidence(0.3).usage
    collector.record("a", usage)
    assert len(usage.users) > 1
    assert pickle.loads(pickle.dumps(collector.of_node("a"))) == collector.of_node("a") == usage
    assert collector.of_node("a").users.get("spark/absent") is None
