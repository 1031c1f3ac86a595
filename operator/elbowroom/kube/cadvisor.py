"""Decodes a kubelet's `/metrics/cadvisor`. It is megabytes of text, so only the wanted lines are looked at."""

import math
import re
from collections import defaultdict

from elbowroom.analysis.interference.usage import WHOLE_NODE, NodeUsage, Series, UsageMetric, UsageSeries

_METERS = {
    "cpu_usage_seconds_total": UsageMetric.CPU,
    "cpu_cfs_periods_total": UsageMetric.PERIODS,
    "cpu_cfs_throttled_periods_total": UsageMetric.THROTTLED,
    "memory_rss": UsageMetric.MEMORY,
    "fs_reads_bytes_total": UsageMetric.DISK,
    "fs_writes_bytes_total": UsageMetric.DISK,
    "network_receive_bytes_total": UsageMetric.RECEIVED,
    "pressure_cpu_waiting_seconds_total": UsageMetric.CPU_STALL,
    "pressure_memory_waiting_seconds_total": UsageMetric.MEMORY_STALL,
    "pressure_io_waiting_seconds_total": UsageMetric.DISK_STALL,
}
_LINE = re.compile(rf"\ncontainer_({'|'.join(_METERS)})\{{(.*)\}} ([\d.e+-]{{1,30}}) (\d{{1,15}})(?=\n)")
_LABEL = re.compile(r'(?:^|,)(id|interface|namespace|pod)="([^"]{0,500})"')
_MACHINE = re.compile(r"\nmachine_(cpu_cores|memory_bytes)(?:\{.*\})? ([\d.e+]{1,30})(?=\s)")


def decode_usage(reply: bytes) -> NodeUsage:
    """One reading of each meter. Raises ValueError for what is not cAdvisor's."""
    text = "\n" + reply.decode(errors="replace")
    machine = {name: float(value) for name, value in _MACHINE.findall(text)}
    if len(machine) < 2 or not all(0 < value < math.inf for value in machine.values()):
        raise ValueError("it does not describe the machine")
    totals: dict[tuple[str, UsageMetric, str, float], float] = defaultdict(float)
    interfaces: dict[str, set[str]] = defaultdict(set)
    moments: dict[str, float] = {}  # Readings are kept for minutes, so those taken together share one float.
    for name, listed, value, milliseconds in _LINE.findall(text):
        labels = dict(_LABEL.findall(listed))
        if (labels.get("pod") or labels.get("id") == "/") and math.isfinite(float(value)):
            user = f"{labels.get('namespace')}/{labels['pod']}" if labels.get("pod") else WHOLE_NODE
            moment = moments.setdefault(milliseconds, int(milliseconds) / 1e3)
            totals[user, _METERS[name], labels.get("id", ""), moment] += float(value)
            if "interface" in labels:
                interfaces[user].add(labels["interface"])
    users: dict[str, UsageSeries] = defaultdict(dict)
    # A pod's own cgroup has the shortest id, and includes its containers'. A meter that it lacks comes from those.
    for (user, meter, _, moment), value in sorted(totals.items(), key=lambda item: (-len(item[0][2]), item[1])):
        shows_the_node = user != WHOLE_NODE and len(interfaces[user]) > 1 and interfaces[user] >= interfaces[WHOLE_NODE]
        if not (shows_the_node and meter is UsageMetric.RECEIVED):  # It is on the host's network.
            users[user][meter] = Series([moment], [round(value, 3)])
    return NodeUsage(machine["cpu_cores"], machine["memory_bytes"], dict(users))
