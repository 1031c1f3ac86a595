import pytest
import zstandard
from msgspec.structs import replace

from elbowroom.analysis.interference.usage import WHOLE_NODE, UsageMetric
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.node_load import Bottleneck
from elbowroom.kube.kubelet import decode_summary
from elbowroom.scheduling.placement.pressure import (
    NodeReading,
    has_changed_significantly,
    node_load,
    with_imminent_pressure,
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


def on_large_node(cores, used, requested, labels=None, memory=None):
    machine = node("a", labels)
    machine.status.capacity = machine.status.allocatable = {"cpu": str(cores), "memory": "768Gi"}
    readings = [NodeReading(START + second, used, memory, {"spark/big": used}) for second in (0, 10)]
    return node_load(machine, [pod("big", cpu=str(requested))], readings, None, {}, START + 20)


@pytest.mark.parametrize(
    ("cores", "used", "requested", "has_pressure"),
    [
        (96, 82, 82, False),
        (96, 82, 10, False),
        (96, 93, 93, False),
        (96, 93, 10, True),
        (96, 95.5, 95.5, True),
        (16, 14, 14, False),
        (16, 14, 2, True),
        (16, 16, 15.9, True),
    ],
)
def test_cpu_pressure_is_a_lack_of_headroom_for_another_executor(cores, used, requested, has_pressure):
    found = on_large_node(cores, used, requested)
    assert bool(found.pressured_resources) is has_pressure
    assert bool(with_imminent_pressure(found).pressured_resources) is has_pressure


@pytest.mark.parametrize(("cores", "used"), [(96, 82), (16, 14)])
def test_a_node_recovers_once_its_pods_use_what_they_request(cores, used):
    assert on_large_node(cores, used, used, PRESSURE).pressured_resources == set()


@pytest.mark.parametrize(("gibibytes", "pressured"), [(700, set()), (760, {"memory"})])
def test_a_large_node_has_memory_headroom_at_a_high_utilization(gibibytes, pressured):
    assert on_large_node(96, 1, 1, memory=gibibytes * GIB).pressured_resources == pressured


@pytest.mark.parametrize(("unreclaimable", "pressured"), [(30, {"memory"}), (5, set())])
def test_tmpfs_counts_as_memory_and_the_page_cache_does_not(unreclaimable, pressured):
    usage = node_evidence(0.1, meters={(WHOLE_NODE, UsageMetric.MEMORY): unreclaimable * GIB}, seconds=30).usage
    assert measured([1, 1], usage=usage, memory=4 * GIB, working_set=31 * GIB).pressured_resources == pressured


LIMITED = {"containers": [{"name": "main"}, {"name": "sidecar", "resources": {"limits": {"cpu": "100m"}}}]}


@pytest.mark.parametrize(
    ("stalls", "spec", "expected"),
    [
        ((0.6, 0.7), None, {"cpu": 0.7}),
        ((0.1, 0.7), None, {}),
        ((0.13, 0.13), None, {}),
        ((0.6, 0.7), LIMITED, {}),
        ((0.6, 0.7), {"resources": {"limits": {"cpu": "1"}}}, {}),
    ],
)
def test_an_idle_node_is_under_pressure_while_pods_without_a_limit_stall(stalls, spec, expected):
    readings = [
        NodeReading(START + 10 * number, 2, pods={"spark/web": 2}, cpu_stalls={"spark/web": stall})
        for number, stall in enumerate(stalls)
    ]
    found = node_load(node("a"), [pod("web", spec=spec)], readings, None, {}, START + 20)
    assert (found.stalls, found.pressured_resources) == (expected, set(expected))


def test_a_real_node_whose_pods_are_throttled_is_not_under_pressure(shared):
    with zstandard.open(shared / "data/kubelet/1.35-summary.json.zst", "rb") as file:
        reading = decode_summary(file.read())  # The node's own stall is 76%, with half a core in use.

    def pressure_if(spec):
        pods = [
            pod(name, namespace=namespace, cpu="10m", spec=spec if name.startswith("e2e") else None)
            for namespace, name in (full_name.split("/") for full_name in reading.pods)
        ]
        return node_load(node("a"), pods, [reading] * 2, None, {}, reading.time).pressured_resources

    assert (pressure_if(LIMITED), pressure_if(None)) == (set(), {"cpu"})


def test_the_stall_that_an_ended_pod_caused_is_no_pressure():
    cores, stalls = {"spark/hog": 7, "spark/web": 1}, {"spark/web": 0.7}
    readings = [NodeReading(START + second, 8, pods=cores, cpu_stalls=stalls) for second in (0, 10)]
    assert node_load(node("a"), [pod("web")], readings, None, {}, START + 20).pressured_resources == set()


@pytest.mark.parametrize(
    ("stall", "rate", "pressured"), [(0.9, 25e6, {"disk"}), (0, 25e6, set()), (0.1, 400e6, set()), (0.9, 1e6, set())]
)
def test_a_disk_of_unknown_capacity_is_under_pressure_while_it_is_busy_and_stalls_the_node(stall, rate, pressured):
    usage = node_evidence(0.1, meters={(WHOLE_NODE, UsageMetric.DISK): rate}, seconds=30).usage
    assert measured([1, 1], usage=usage, disk_stall=stall).pressured_resources == pressured


def test_a_change_of_stall_is_published():
    stalled = [replace(load(2), stalls={Bottleneck.CPU: stall}) for stall in (0.3, 0.32, 0.6)]
    assert [has_changed_significantly(stalled[0], new) for new in stalled[1:]] == [False, True]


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
