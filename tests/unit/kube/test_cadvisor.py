import re
from pathlib import Path

import pytest
import zstandard

from elbowroom.analysis.finding import Reason
from elbowroom.analysis.interference.usage import WHOLE_NODE, NodeEvidence, PeriodUsage, UsageMetric, likely_neighbour
from elbowroom.kube.cadvisor import decode_cadvisor
from tests.builders import pod

REPLIES = Path(__file__).parents[2] / "data/kubelet"
MACHINE = 'machine_cpu_cores{boot_id="b"} 8\nmachine_memory_bytes{boot_id="b"} 3.2e+10\n'


def line(name, value, cgroup, pod="", seconds=100, **labels):
    labels |= {"id": cgroup, "namespace": "spark" if pod else "", "pod": pod}
    listed = ",".join(f'{label}="{text}"' for label, text in sorted(labels.items()))
    return f"container_{name}{{{listed}}} {value} {seconds * 1000}\n"


def decode(*lines):
    return decode_cadvisor("".join([*lines, MACHINE]).encode(), [])


def executor(name="exec-1", container="spark"):
    containers = [{"name": "logs"}, {"name": container, "args": ["executor"]}]
    return pod(name, labels={"spark-exec-id": "1"}, spec={"containers": containers})


def latest(reply, *pods):
    """Returns each pod's metrics in one of the stored replies."""
    with (zstandard.open if reply.endswith(".zst") else open)(REPLIES / reply, "rb") as file:
        users = decode_cadvisor(file.read(), pods).users
    return {user: {metric: series.values[-1] for metric, series in metrics.items()} for user, metrics in users.items()}


def test_a_pod_is_not_counted_again_for_its_containers():
    usage = decode(
        line("cpu_usage_seconds_total", 90, "/"),
        line("cpu_usage_seconds_total", 50, "/kubepods"),
        line("cpu_usage_seconds_total", 30, "/kubepods/pod1", "etl"),
        line("cpu_usage_seconds_total", 29, "/kubepods/pod1/container", "etl"),
    )
    assert {user: meters[UsageMetric.CPU].values for user, meters in usage.users.items()} == {
        WHOLE_NODE: [90],
        "spark/etl": [30],
    }
    assert (usage.cores, usage.memory_bytes) == (8, 32e9)


def test_reads_and_writes_of_every_disk_add_up():
    names = ("fs_reads_bytes_total", "fs_writes_bytes_total")
    usage = decode(*(line(name, "1e+06", "/pod1", "etl", device=disk) for name in names for disk in "ab"))
    assert usage.users["spark/etl"][UsageMetric.DISK].values == [4e6]


def test_a_raid_device_does_not_repeat_its_disks():
    assert latest("raid0.prom")["spark/exec-1"][UsageMetric.DISK] == 1e8


def test_a_logical_volume_counts_where_its_disk_is_not_listed():
    usage = decode(line("fs_reads_bytes_total", 7, "/pod1", "etl", device="/dev/dm-0"))
    assert usage.users["spark/etl"][UsageMetric.DISK].values == [7]


@pytest.mark.parametrize(
    "reply", ["a-pod-came-or-went-between-readings", "one-interface-on-the-host", "tunnel-stubs-in-every-pod"]
)
def test_a_pod_on_the_hosts_network_is_not_charged_with_the_nodes_traffic(reply):
    agents = {"kube-proxy": "kube-system", "cni-agent": "kube-system", "node-exporter": "monitoring"}
    pods = [pod(name, namespace=namespace, spec={"hostNetwork": True}) for name, namespace in agents.items()]
    received = {UsageMetric.RECEIVED: 5e9}
    assert latest(f"{reply}.prom", executor(), *pods) == {WHOLE_NODE: received, "spark/exec-1": received}


def test_a_nodes_traffic_is_not_counted_again_on_its_bridges_and_tunnels():
    links = {"ens5": 10, "ens6": 5, "cni0": 4, "eni1a2b": 3, "flannel.1": 9}
    usage = decode(*(line("network_receive_bytes_total", size, "/", interface=link) for link, size in links.items()))
    assert usage.users[WHOLE_NODE][UsageMetric.RECEIVED].values == [15]


def test_throttling_is_that_of_sparks_container():
    always = {UsageMetric.PERIODS: 1000, UsageMetric.THROTTLED: 1000}
    assert latest("sidecar-with-a-limit.prom", executor()) == {"spark/exec-1": always}
    assert latest("only-the-sidecar-is-limited.prom", executor()) == {}


def test_a_real_kubelets_stall_is_the_full_figure_of_sparks_container():
    users = latest("lab-v2-contended-2.prom.zst", executor("victim", "main"))
    assert users["spark/victim"][UsageMetric.CPU_STALL] == pytest.approx(47.12, abs=0.01)  # Its pod has 40.8.
    assert UsageMetric.CPU_STALL not in users["spark/neighbour"]


def test_memory_includes_tmpfs_and_leaves_out_the_page_cache():
    """A tmpfs volume is in the working set, but in neither RSS nor the file lists."""
    sizes = {"memory_rss": 1, "memory_working_set_bytes": 9, "memory_total_active_file_bytes": 2}
    usage = decode(*(line(name, size, "/pod1", "etl") for name, size in sizes.items()))
    assert usage.users["spark/etl"][UsageMetric.MEMORY].values == [7]


def test_a_counter_that_restarts_gives_no_negative_rate_and_a_repeated_reading_counts_once():
    usage = decode()
    for seconds, value in [(100, 50), (110, 60), (120, 2), (130, 9), (130, 9)]:
        usage.extend(decode(line("cpu_usage_seconds_total", value, "/pod1", "etl", seconds)))
    assert usage.users["spark/etl"][UsageMetric.CPU].values == [-8, 2, 2, 9]


def started(pod, seconds):
    return f'container_start_time_seconds{{id="/{pod}",namespace="spark",pod="{pod}"}} {seconds:e}\n'


@pytest.mark.parametrize(("start", "cpu_seconds", "times"), [(90, 6, [90, 100]), (10, 6, [100]), (90, 5000, [100])])
def test_only_a_new_pod_is_counted_from_its_start(start, cpu_seconds, times):
    usage = decode(started("etl", start), line("cpu_usage_seconds_total", cpu_seconds, "/etl", "etl"))
    assert usage.users["spark/etl"][UsageMetric.CPU].times == times


def test_a_real_kubelets_start_times_are_read():
    with zstandard.open(REPLIES / "lab-v2-contended-2.prom.zst", "rt") as file:
        start = re.search(
            r'start_time_seconds{container="",[^}]*image="",[^}]*pod="neighbour"} (\S+)', text := file.read()
        )
    sampled = decode_cadvisor(text.encode(), []).users["spark/neighbour"][UsageMetric.CPU]
    young = decode_cadvisor(text.replace(start[1], str(sampled.times[-1] - 59)).encode(), [])
    assert young.users["spark/neighbour"][UsageMetric.CPU].values == [0, sampled.values[-1]]


def test_a_neighbour_is_named_though_it_was_first_sampled_after_a_resize_had_slowed_it():
    """It takes 0.6 cores from 100 s to 112 s, and then 0.1. An older pod's use rises by 0.2 meanwhile."""
    usage = decode()
    for seconds, agent, hog in [(88, 50, None), (100, 50, None), (112, 52.4, 7.2), (124, 52.4, 8.4)]:
        counters = [("/", "", seconds), ("/agent", "agent", agent), *[("/hog", "hog", hog)] * bool(hog)]
        lines = [line("cpu_usage_seconds_total", value, cgroup, pod, seconds) for cgroup, pod, value in counters]
        usage.extend(decode(started("hog", 100), *lines))
    slowed = PeriodUsage(NodeEvidence(namespace="spark", pod="exec-1", node="a", usage=usage), 100, 112)
    neighbour = likely_neighbour(slowed, Reason.CPU_CONTENTION)
    assert (neighbour.pod, neighbour.use) == ("spark/hog", pytest.approx(0.6))


@pytest.mark.parametrize("reply", [b"", b"<html>", b"\xff" * 100, MACHINE.replace(" 8", " 0").encode()])
def test_other_replies_are_refused(reply):
    with pytest.raises(ValueError, match="machine"):
        decode_cadvisor(reply, [])
