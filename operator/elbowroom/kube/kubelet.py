"""A client for kubelets: `/stats/summary` for a node's load, and `/metrics/cadvisor` for each pod's usage."""

import asyncio
import math
import re
import ssl
from collections import defaultdict
from datetime import datetime
from enum import StrEnum

import aiohttp
import msgspec
from msgspec import field
from yarl import URL

from elbowroom.analysis.interference.usage import WHOLE_NODE, NodeUsage, Series, UsageMetric, UsageSeries
from elbowroom.api import names
from elbowroom.api.core import MetadataView, Node, View
from elbowroom.kube.client import TRANSIENT_ERRORS, KubeClient, SmallBufferConnector, resource_path
from elbowroom.kube.fetch import UnavailableError, fetch
from elbowroom.scheduling.placement.pressure import NodeReading

_METRICS = {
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
_LINE = re.compile(rf"\ncontainer_({'|'.join(_METRICS)})\{{(.*)\}} ([\d.e+-]{{1,30}}) (\d{{1,15}})(?=\n)")
_LABEL = re.compile(r'(?:^|,)(id|interface|namespace|pod)="([^"]{0,500})"')
_MACHINE = re.compile(r"\nmachine_(cpu_cores|memory_bytes)(?:\{.*\})? ([\d.e+]{1,30})(?=\s)")


def decode_cadvisor(reply: bytes) -> NodeUsage:
    """Decodes one sample of each metric. The text runs to megabytes, so only the wanted lines are parsed. Raises
    ValueError if it is not cAdvisor's."""
    text = "\n" + reply.decode(errors="replace")
    machine = {name: float(value) for name, value in _MACHINE.findall(text)}
    if len(machine) < 2 or not all(0 < value < math.inf for value in machine.values()):
        raise ValueError("it does not describe the machine")
    totals: dict[tuple[str, UsageMetric, str, float], float] = defaultdict(float)
    interfaces: dict[str, set[str]] = defaultdict(set)
    timestamps: dict[str, float] = {}  # Readings are kept for minutes, so those taken together share one float.
    for name, listed, value, milliseconds in _LINE.findall(text):
        labels = dict(_LABEL.findall(listed))
        if (labels.get("pod") or labels.get("id") == "/") and math.isfinite(float(value)):
            user = f"{labels.get('namespace')}/{labels['pod']}" if labels.get("pod") else WHOLE_NODE
            timestamp = timestamps.setdefault(milliseconds, int(milliseconds) / 1e3)
            totals[user, _METRICS[name], labels.get("id", ""), timestamp] += float(value)
            if "interface" in labels:
                interfaces[user].add(labels["interface"])
    users: dict[str, UsageSeries] = defaultdict(dict)
    # A pod's own cgroup has the shortest id, and includes its containers'. They supply any metric it lacks.
    for (user, metric, _, timestamp), value in sorted(totals.items(), key=lambda item: (-len(item[0][2]), item[1])):
        is_host_network = (
            user != WHOLE_NODE and len(interfaces[user]) > 1 and interfaces[user] >= interfaces[WHOLE_NODE]
        )
        if not (is_host_network and metric is UsageMetric.RECEIVED):  # Such a pod reports the whole node's traffic.
            users[user][metric] = Series([timestamp], [round(value, 3)])
    return NodeUsage(machine["cpu_cores"], machine["memory_bytes"], dict(users))


class KubeletAccess(StrEnum):
    """How the controller reaches kubelets: directly, with or without verifying their certificates, or through the API
    server."""

    DIRECT = "direct"
    DIRECT_INSECURE = "direct-insecure"
    PROXY = "proxy"
    OFF = "off"


class _Cpu(View):
    time: datetime | None = None
    usage_nano_cores: int | None = None


class _Memory(View):
    rss_bytes: int | None = None


class _Node(View):
    cpu: _Cpu = field(default_factory=_Cpu)
    memory: _Memory = field(default_factory=_Memory)


class _Pod(View):
    pod_ref: MetadataView
    cpu: _Cpu = field(default_factory=_Cpu)


class _Summary(View):
    node: _Node
    pods: list[_Pod] | None = None


class KubeletClient:
    def __init__(self, cluster: KubeClient, access: KubeletAccess) -> None:
        self._cluster = cluster
        self._access = access
        self.is_enabled = access is not KubeletAccess.OFF
        trust = access is not KubeletAccess.DIRECT_INSECURE and ssl.create_default_context(
            cafile=cluster.configuration.ssl_ca_cert
        )
        self._session = aiohttp.ClientSession(connector=SmallBufferConnector(ssl=trust))

    async def aclose(self) -> None:
        await self._session.close()

    async def read_summary(self, node: Node) -> NodeReading:
        """Reads the node's CPU and memory use. Raises UnavailableError."""
        return decode_summary(await self._get(node, "stats/summary", only_cpu_and_memory="true"))

    async def read_usage(self, node: Node) -> NodeUsage:
        """Reads cAdvisor's counters for every pod on the node. Raises UnavailableError."""
        try:
            return await asyncio.to_thread(decode_cadvisor, await self._get(node, "metrics/cadvisor"))
        except ValueError:
            raise UnavailableError("its response is not in cAdvisor's format") from None

    async def _get(self, node: Node, route: str, **query: str) -> bytes:
        if not self.is_enabled:
            raise UnavailableError("node statistics are turned off")
        if self._access is KubeletAccess.PROXY:
            try:
                path = resource_path(names.NODE, name=node.metadata.name, subresource=f"proxy/{route}")
                return await self._cluster.get(path, **query)
            except TRANSIENT_ERRORS:
                raise UnavailableError("the API server could not reach it") from None
        address = next((address.address for address in node.status.addresses if address.type == "InternalIP"), None)
        if not address or not (port := node.status.daemon_endpoints.kubelet_endpoint.port):
            raise UnavailableError("the node has no InternalIP address")
        url = URL.build(scheme="https", host=address, port=port, path=f"/{route}", query=query)
        return await fetch(self._session, url, await self._cluster.authorization())


def decode_summary(reply: bytes) -> NodeReading:
    try:
        summary = msgspec.json.decode(reply, type=_Summary)
    except ValueError:
        raise UnavailableError("its response is not a valid stats summary") from None
    cpu = summary.node.cpu
    if cpu.time is None or cpu.usage_nano_cores is None:
        raise UnavailableError("it has not reported CPU usage yet")
    pods = {f"{pod.pod_ref.namespace}/{pod.pod_ref.name}": pod.cpu.usage_nano_cores or 0 for pod in summary.pods or []}
    cores = {name: used / 1e9 for name, used in pods.items()}
    return NodeReading(cpu.time.timestamp(), cpu.usage_nano_cores / 1e9, summary.node.memory.rss_bytes, cores)
