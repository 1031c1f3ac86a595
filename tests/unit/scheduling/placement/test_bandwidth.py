import pytest

from elbowroom.analysis.interference.usage import WHOLE_NODE, UsageMetric
from elbowroom.api.node_load import Bottleneck
from elbowroom.scheduling.placement.bandwidth import bandwidth_capacities, node_throughput, saturation_rate
from tests.builders import GIB, START, node, node_evidence


def traffic(rates):
    """A node whose pods each receive at one rate for 100 s and then at another, in MB/s."""
    meters = {
        (user, UsageMetric.RECEIVED): lambda time, pair=pair: pair[time >= 100] * 1e6 for user, pair in rates.items()
    }
    return node_evidence(0.1, meters=meters).usage


def test_an_administrators_capacity_beats_a_learned_one_unless_it_is_no_size():
    labels = {"elbowroom.io/disk-capacity": "1Gi", "elbowroom.io/network-capacity": "fast"}
    assert bandwidth_capacities(node("a", labels), {Bottleneck.DISK: 5, Bottleneck.NETWORK: 7}) == {
        "disk": GIB,
        "network": 7,
    }


@pytest.mark.parametrize(
    ("executor", "neighbour", "capacity"),
    [
        pytest.param((60, 20), (0, 100), 120e6, id="displaced"),
        pytest.param((120, 60), (0, 60), 120e6, id="was saturated alone"),
        pytest.param((5, 5), (30, 30), None, id="steady neighbour"),
        pytest.param((5, 5), (0, 30), None, id="harmless newcomer"),
        pytest.param((8, 2), (100, 102), None, id="slow source beside a busy neighbour"),
        pytest.param((100, 20), (0, 45), None, id="carried more before"),
        pytest.param((4, 1), (0, 4), None, id="lightly loaded"),
    ],
)
def test_a_link_is_saturated_only_if_other_traffic_displaced_the_executors(executor, neighbour, capacity):
    usage = traffic({"spark/exec-1": executor, "spark/other": neighbour})
    assert saturation_rate(usage, Bottleneck.NETWORK, "spark/exec-1", START + 200) == capacity


def test_a_nodes_throughput_includes_the_hosts_traffic_but_not_that_of_ended_pods():
    usage = traffic({WHOLE_NODE: (90, 90), "spark/running": (10, 10), "spark/ended": (50, 50)})
    assert node_throughput(usage, Bottleneck.NETWORK, {"spark/running"}, START + 200) == 40e6
