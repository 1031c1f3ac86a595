import re
from pathlib import Path
from random import Random

import pytest

from elbowroom.api import names
from elbowroom.api.node_load import SHARD_NAMES, NodeLoad, merge_shards
from elbowroom.controller.node_summary import (
    MAX_CARRIED_NODES,
    MAX_CHANGES_PER_SHARD,
    SummaryPublisher,
    shards_to_write,
)
from tests.unit.controller.harness import Harness, in_event_loop


def free(cores):
    return NodeLoad(free_cpu=cores, free_memory=0)


def cluster_of(size):
    return {f"node-{number}": free(0) for number in range(size)}


def publish(shards, loads, nodes=None):
    written = list(shards_to_write(shards.values(), loads, nodes or loads))
    shards |= {shard.name: shard for shard in written}
    return written


@pytest.mark.parametrize("size", [30, 500, 5000])
def test_a_write_holds_the_changes_and_few_other_nodes_whatever_the_clusters_size(size):
    random, loads, shards = Random(1), cluster_of(size), {}
    assert max(len(shard.nodes) for shard in publish(shards, loads)) <= MAX_CHANGES_PER_SHARD
    for turn in range(1, 150):
        loads |= dict.fromkeys(random.sample(sorted(loads), 20), free(turn))
        (written,) = publish(shards, loads)
        assert 20 <= len(written.nodes) <= 20 + MAX_CARRIED_NODES
    assert (merge_shards(shards.values()), publish(shards, loads)) == (loads, [])


def test_a_cluster_that_fills_every_shard_is_still_published_whole():
    loads, shards = {}, {}
    for batch in range(len(SHARD_NAMES) + 5):
        loads |= {f"node-{batch}-{number}": free(0) for number in range(MAX_CARRIED_NODES + 1)}
        publish(shards, loads)
    assert (merge_shards(shards.values()), shards.keys()) == (loads, set(SHARD_NAMES))


def test_no_node_is_missing_between_two_writes():
    loads, shards = cluster_of(1200), {}
    publish(shards, loads)
    for turn in range(1, 5):
        for shard in shards_to_write(list(shards.values()), dict.fromkeys(loads, free(turn)), loads):
            shards[shard.name] = shard
            merged = merge_shards(shards.values())
            assert (merged.keys(), min(load.free_cpu for load in merged.values()) >= turn - 1) == (loads.keys(), True)


def test_writes_from_a_stale_cache_and_a_deleted_shard_are_repaired():
    random, loads, shards = Random(2), cluster_of(300), {}
    for turn in range(200):
        stale = dict(shards)
        for _ in range(2):
            loads |= dict.fromkeys(random.sample(sorted(loads), 30), free(turn + random.random()))
            shards |= {shard.name: shard for shard in publish(dict(stale), loads)}
        if turn % 10 == 0:
            del shards[random.choice(sorted(shards))]
        publish(shards, loads)
        assert merge_shards(shards.values()) == loads


def test_an_unread_node_keeps_its_load_and_a_deleted_one_is_dropped_with_the_next_write():
    publish(shards := {}, cluster_of(3))
    publish(shards, {"node-0": free(1)}, nodes={"node-0", "node-1"})
    assert merge_shards(shards.values()) == {"node-0": free(1), "node-1": free(0)}


@in_event_loop
async def test_the_webhook_gets_no_loads_until_most_nodes_have_been_read_and_the_released_format_is_overwritten():
    harness, loads = Harness(), cluster_of(4)
    released = '{"version": 1, "changed": "2026-01-01T00:00:00Z", "nodes": {}}'
    metadata = {"name": names.NODE_LOAD, "namespace": "elbowroom"}
    harness.cluster.add(names.CONFIG_MAP, {"metadata": metadata, "data": {"load.json": released}})
    publisher, seen = SummaryPublisher(harness.state), []
    for read in (cluster_of(1), loads):
        await publisher.publish(read, loads, harness.clock.time)
        await harness.sync()
        seen.append(harness.state.loads(harness.clock.time))
    assert (seen, len(harness.cluster.items(names.CONFIG_MAP))) == ([None, loads], 1)


def test_the_chart_permits_every_shard():
    helpers = (Path(__file__).parents[3] / "charts/elbowroom/templates/_helpers.tpl").read_text()
    assert re.findall(r"elbowroom-node-load{{ range untilStep 1 (\d+) 1 }}", helpers) == [str(len(SHARD_NAMES))]
