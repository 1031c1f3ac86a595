"""A client for kubelets: `/stats/summary` for a node's load, and `/metrics/cadvisor` for each pod's usage."""

import asyncio
import ssl
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum

import aiohttp
import msgspec
from msgspec import field
from yarl import URL

from elbowroom.analysis.interference.usage import NodeUsage
from elbowroom.api import names
from elbowroom.api.core import MetadataView, Node, Pod, View
from elbowroom.kube.cadvisor import decode_cadvisor
from elbowroom.kube.client import TRANSIENT_ERRORS, KubeClient, SmallBufferConnector, resource_path
from elbowroom.kube.fetch import UnavailableError, fetch
from elbowroom.scheduling.placement.pressure import NodeReading

_MIN_KEPT_STALL = 0.05  # Most pods are below this, and leaving them out keeps a reading small.


class KubeletAccess(StrEnum):
    """How the controller reaches kubelets: directly, with or without verifying their certificates, or through the API
    server."""

    DIRECT = "direct"
    DIRECT_INSECURE = "direct-insecure"
    PROXY = "proxy"
    OFF = "off"


class _StallAverages(View):
    avg10: float = 0  # A percentage of the last 10 seconds.

    @property
    def share(self) -> float:
        return min(max(self.avg10 / 100, 0), 1)


class _Psi(View):
    """Pressure stall information. It is absent before Kubernetes 1.34, and always zero on cgroup v1."""

    some: _StallAverages = field(default_factory=_StallAverages)
    full: _StallAverages = field(default_factory=_StallAverages)


class _Cpu(View):
    time: datetime | None = None
    usage_nano_cores: int | None = None
    psi: _Psi | None = None


class _Memory(View):
    rss_bytes: int | None = None
    working_set_bytes: int | None = None


class _Io(View):
    psi: _Psi | None = None


class _Node(View):
    cpu: _Cpu = field(default_factory=_Cpu)
    memory: _Memory = field(default_factory=_Memory)
    io: _Io = field(default_factory=_Io)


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
        """Reads the node's use and stalls. Only the full summary has I/O stalls. Raises UnavailableError."""
        return decode_summary(await self._get(node, "stats/summary"))

    async def read_usage(self, node: Node, pods: Sequence[Pod]) -> NodeUsage:
        """Reads cAdvisor's counters for every pod on the node. Raises UnavailableError."""
        try:
            return await asyncio.to_thread(decode_cadvisor, await self._get(node, "metrics/cadvisor"), pods)
        except ValueError:
            raise UnavailableError("its response is not in cAdvisor's format") from None

    async def _get(self, node: Node, route: str) -> bytes:
        if not self.is_enabled:
            raise UnavailableError("node statistics are turned off")
        if self._access is KubeletAccess.PROXY:
            try:
                path = resource_path(names.NODE, name=node.metadata.name, subresource=f"proxy/{route}")
                return await self._cluster.get(path)
            except TRANSIENT_ERRORS:
                raise UnavailableError("the API server could not reach it") from None
        address = next((address.address for address in node.status.addresses if address.type == "InternalIP"), None)
        if not address or not (port := node.status.daemon_endpoints.kubelet_endpoint.port):
            raise UnavailableError("the node has no InternalIP address")
        url = URL.build(scheme="https", host=address, port=port, path=f"/{route}")
        return await fetch(self._session, url, await self._cluster.authorization())


def decode_summary(reply: bytes) -> NodeReading:
    try:
        summary = msgspec.json.decode(reply, type=_Summary)
    except ValueError:
        raise UnavailableError("its response is not a valid stats summary") from None
    cpu = summary.node.cpu
    if cpu.time is None or cpu.usage_nano_cores is None:
        raise UnavailableError("it has not reported CPU usage yet")
    pods = {f"{pod.pod_ref.namespace}/{pod.pod_ref.name}": pod.cpu for pod in summary.pods or []}
    stalls = {name: pod.psi.full.share for name, pod in pods.items() if pod.psi}
    return NodeReading(
        time=cpu.time.timestamp(),
        cpu=cpu.usage_nano_cores / 1e9,
        memory=summary.node.memory.rss_bytes,
        pods={name: (pod.usage_nano_cores or 0) / 1e9 for name, pod in pods.items()},
        working_set=summary.node.memory.working_set_bytes or 0,
        cpu_stalls={name: share for name, share in stalls.items() if share >= _MIN_KEPT_STALL},
        disk_stall=summary.node.io.psi.some.share if summary.node.io.psi else 0,
    )
