"""Decodes a kubelet's `/metrics/cadvisor` into the usage of its node, its pods and its executors' containers."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

from elbowroom.analysis.interference.usage import WHOLE_NODE, NodeUsage, Series, UsageMetric, UsageSeries
from elbowroom.api import names
from elbowroom.api.core import Pod, spark_container

_OF_PODS = {
    "cpu_usage_seconds_total": UsageMetric.CPU,
    "memory_working_set_bytes": UsageMetric.MEMORY,
    "memory_total_active_file_bytes": UsageMetric.MEMORY,
    "fs_reads_bytes_total": UsageMetric.DISK,
    "fs_writes_bytes_total": UsageMetric.DISK,
    "network_receive_bytes_total": UsageMetric.RECEIVED,
}
# The kernel counts throttling against each cgroup's own quota, so a pod's figure says nothing about its containers.
# "Stalled" is PSI's `full` figure. The `some` figure also counts a container's threads waiting for each other.
_OF_SPARK_CONTAINERS = {
    "cpu_cfs_periods_total": UsageMetric.PERIODS,
    "cpu_cfs_throttled_periods_total": UsageMetric.THROTTLED,
    "pressure_cpu_stalled_seconds_total": UsageMetric.CPU_STALL,
    "pressure_memory_stalled_seconds_total": UsageMetric.MEMORY_STALL,
    "pressure_io_stalled_seconds_total": UsageMetric.DISK_STALL,
}
_METRICS = _OF_PODS | _OF_SPARK_CONTAINERS
# Without its active page cache, the working set is what the kernel cannot reclaim. Unlike RSS, that includes tmpfs.
_SUBTRACTED = "memory_total_active_file_bytes"
_NEW_POD_SECONDS = 60

_LINE = re.compile(rf"\ncontainer_({'|'.join(_METRICS)})\{{(.*)\}} ([\d.e+-]{{1,30}}) (\d{{1,15}})(?=\n)")
_STARTED = re.compile(r'\ncontainer_start_time_seconds\{.*\bid="([^"]{0,500})".*\} ([\d.e+]{1,30})(?=\s)')
_LABEL = re.compile(r'(?:^|,)(container|device|id|interface|namespace|pod)="([^"]{0,500})"')
_MACHINE = re.compile(r"\nmachine_(cpu_cores|memory_bytes)(?:\{.*\})? ([\d.e+]{1,30})(?=\s)")
_STACKED_DISK = re.compile(r"/dev/(md|dm-|mapper/)")
_PHYSICAL_INTERFACE = re.compile(r"eth\d|en[opsxP]|ib\d")


def decode_cadvisor(reply: bytes, pods: Sequence[Pod]) -> NodeUsage:
    """Decodes one sample of each metric, and a new pod's zero at its start. `pods` are those on the node.

    The text runs to megabytes, so only the wanted lines are parsed. Raises ValueError if it is not cAdvisor's.
    """
    text = "\n" + reply.decode(errors="replace")
    machine = {name: float(value) for name, value in _MACHINE.findall(text)}
    if len(machine) < 2 or not all(0 < value < math.inf for value in machine.values()):
        raise ValueError("it does not describe the machine")
    executors = [pod for pod in pods if names.SPARK_EXECUTOR_ID in pod.metadata.labels and pod.spec.containers]
    spark_containers = {pod.full_name: spark_container(pod.spec.containers).name for pod in executors}
    on_host_network = {pod.full_name for pod in pods if pod.spec.host_network}  # These show the whole node's traffic.

    by_device: dict[tuple[str, UsageMetric, str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    parse_labels = cache(lambda listed: dict(_LABEL.findall(listed)))  # Many metrics have the same labels.
    for name, listed, value, milliseconds in _LINE.findall(text):
        labels, metric = parse_labels(listed), _METRICS[name]
        cgroup = labels.get("id", "")
        user = f"{labels.get('namespace')}/{labels['pod']}" if labels.get("pod") else WHOLE_NODE
        if name in _OF_SPARK_CONTAINERS:
            is_wanted = spark_containers.get(user) in (labels.get("container", ""), cgroup.rpartition("/")[2])
        else:
            is_wanted = bool(user or cgroup == "/") and not (user in on_host_network and "interface" in labels)
        if is_wanted and math.isfinite(float(value)):
            device = labels.get("device") or labels.get("interface", "")
            by_device[user, metric, cgroup, milliseconds][device] += float(value) * (-1 if name == _SUBTRACTED else 1)

    users: dict[str, UsageSeries] = defaultdict(dict)
    cgroups: dict[str, str] = {}
    timestamps: dict[str, float] = {}  # Readings are kept for minutes, so those taken together share one float.
    # A pod's own cgroup has the shortest id, and includes its containers'. They supply any metric it lacks.
    for key in sorted(by_device, key=lambda key: (-len(key[2]), int(key[3]))):
        user, metric, cgroups[user], milliseconds = key
        timestamp = timestamps.setdefault(milliseconds, int(milliseconds) / 1e3)
        users[user][metric] = Series([timestamp], [round(_total(metric, by_device[key]), 3)])
    started = dict(_STARTED.findall(text))
    for user in users.keys() - {WHOLE_NODE}:
        _count_from_start(users[user], float(started.get(cgroups[user], 0)), machine["cpu_cores"])
    return NodeUsage(machine["cpu_cores"], machine["memory_bytes"], dict(users))


def _count_from_start(usage: UsageSeries, started: float, node_cores: float) -> None:
    """Adds a zero to a new pod's counters. A resize can end a slowdown before its cause has been sampled twice.

    The start is a timestamp of the cgroup's files, so it is trusted only if the CPU time fits into the pod's age.
    """
    cpu = usage.get(UsageMetric.CPU)
    if cpu and cpu.values[0] / node_cores <= cpu.times[0] - started <= _NEW_POD_SECONDS:
        for metric in (UsageMetric.CPU, UsageMetric.DISK, UsageMetric.RECEIVED):
            if (series := usage.get(metric)) and series.times[0] >= started + 1:  # The start is in whole seconds.
                usage[metric] = Series([started, *series.times], [0, *series.values])


def _total(metric: UsageMetric, by_device: Mapping[str, float]) -> float:
    """Adds up a cgroup's devices. RAID and LVM devices, bridges and tunnels repeat the bytes of those beneath them."""
    total = sum(by_device.values())
    if metric is UsageMetric.DISK:
        stacked = (value for device, value in by_device.items() if _STACKED_DISK.match(device))
        return total - (repeated := sum(stacked)) or repeated
    if metric is UsageMetric.RECEIVED:
        return sum(value for device, value in by_device.items() if _PHYSICAL_INTERFACE.match(device)) or total
    return total
