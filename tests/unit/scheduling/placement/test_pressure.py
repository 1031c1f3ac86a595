import pytest

from elbowroom.analysis.interference.usage import UsageMetric
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.node_load import Bottleneck
from elbowroom.scheduling.placement.pressure import (
    NodeReading,
    bandwidth_capacities,
    has_changed_significantly,
    node_load,
)
from elbowroom.scheduling.placement.steering import label_changes
from tests.builders import GIB, START, load, node, node_evidence, pod

PRESSURE = {"elbowroom.io/cpu-pressure": "true"}


def measured(cores, labels=None, pods=(), usage=None, now=START + 20, **fields):
    readings = [NodeReading(START + 10 * number, used, **fields) for number, used in enumerate(cores)]
    return node_load(node("a", labels), [pod(name, cpu="1500m") for name in pods], readings, usage, {}, now)


@pytest.mark.parametrize(
    ("busy", "had_pressure", "has_pressure"),
    [
        ([0.2, 0.99], False, False),
        ([0.9, 0.99], False, True),
        ([0.8, 0.8], False, False),
        ([0.8, 0.8], True, True),
        ([0.99, 0.1], True, True),
        ([0.5, 0.1], True, False),
    ],
)
def test_pressure_flips_only_on_two_readings_past_its_threshold(busy, had_pressure, has_pressure):
    assert (
        bool(measured([8 * share for share in busy], PRESSURE if had_pressure else None).pressured_resources)
        is has_pressure
    )


def test_old_readings_say_nothing():
    assert measured([8, 8], PRESSURE, now=START + 200).usage_by_resource == {}


def test_free_room_is_what_pods_have_not_requested():
    found = measured([], pods=["one"])
    assert (found.free_cpu, found.free_memory) == (6.5, 31 * GIB)


def test_a_pod_that_has_ended_causes_no_pressure():
    readings = [NodeReading(START + second, 8, pods={"spark/hog": 7.5}) for second in (0, 10)]
    running, ended = (node_load(node("a"), pods, readings, None, {}, START + 20) for pods in ([pod("hog")], []))
    assert (running.pressured_resources, running.bursting_cpu, running.bursting_requests) == ({"cpu"}, 7.5, 1)
    assert ended.pressured_resources == set()


@pytest.mark.parametrize(("listed", "used"), [({}, 0.5), ({"spark/next": 6}, 6)])
def test_an_ended_pod_that_only_the_nodes_total_includes_causes_no_pressure(listed, used):
    readings = [NodeReading(START, 8, pods={"spark/hog": 7.5}), NodeReading(START + 10, 8, pods=listed)]
    assert node_load(node("a"), [pod("next")], readings, None, {}, START + 20).usage_by_resource["cpu"].used == used


@pytest.mark.parametrize(
    ("role", "age", "has_pressure"), [("driver", 30, False), ("driver", 300, True), ("executor", 30, True)]
)
def test_a_starting_driver_does_not_drive_executors_away(role, age, has_pressure):
    readings = [NodeReading(START + second, 8, pods={"spark/own": 7.5}) for second in (0, 10)]
    own = pod("own", labels={"spark-role": role}, creationTimestamp=kubernetes_time(START + 20 - age).isoformat())
    found = node_load(node("a"), [own], readings, None, {}, START + 20)
    assert (bool(found.pressured_resources), found.free_cpu) == (has_pressure, 7)


def test_memory_is_under_pressure_when_little_is_left_for_files():
    assert measured([1, 1], memory=30 * GIB).pressured_resources == {"memory"}


def test_a_link_is_judged_only_where_its_capacity_is_known():
    usage = node_evidence(0.1, meters={("spark/hog", UsageMetric.RECEIVED): 24e6}, seconds=30).usage
    assert measured([1, 1], pods=["hog"], usage=usage).pressured_resources == set()
    assert measured([1, 1], {"elbowroom.io/network-capacity": "25M"}, ["hog"], usage).pressured_resources == {"network"}


def test_an_administrators_capacity_beats_a_learned_one_unless_it_is_no_size():
    labels = {"elbowroom.io/disk-capacity": "1Gi", "elbowroom.io/network-capacity": "fast"}
    assert bandwidth_capacities(node("a", labels), {Bottleneck.DISK: 5, Bottleneck.NETWORK: 7}) == {
        "disk": GIB,
        "network": 7,
    }


def test_labels_change_only_where_they_are_wrong():
    unpressured = node("a", label_changes(node("a"), [], ["FixedPools"]))
    assert label_changes(unpressured, [], ["FixedPools"]) == {}
    assert label_changes(unpressured, [Bottleneck.CPU], ["Always"]) == PRESSURE | {"elbowroom.io/cpu-room": None}
    assert label_changes(unpressured, [], ["Never"]) == dict.fromkeys(unpressured.metadata.labels)


def test_a_autoscaled_node_without_pressure_gets_no_label_unless_a_policy_spreads_there():
    pooled = node("a", {"eks.amazonaws.com/nodegroup": "batch"})
    assert [bool(label_changes(pooled, [], [spread])) for spread in ("FixedPools", "Always")] == [False, True]


def test_small_changes_of_load_are_not_published():
    assert [has_changed_significantly(load(2), load(cores)) for cores in (2.3, 4)] == [False, True]
