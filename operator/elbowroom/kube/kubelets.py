"""CPU use of nodes and their pods, from each kubelet's summary."""

import ssl
from datetime import datetime
from enum import StrEnum

import aiohttp
import msgspec
from msgspec import field
from yarl import URL

from elbowroom.api import names
from elbowroom.api.objects import Node, View
from elbowroom.diagnose.surroundings import NodeReading, PodReading
from elbowroom.kube.client import TROUBLE, Cluster, path_of
from elbowroom.kube.fetch import UnavailableError, fetch
from elbowroom.units import parse_quantity

_QUERY = {"only_cpu_and_memory": "true"}
_LEAST_POD_CORES = 0.02  # Idle pods are most pods, and explain nothing.


class Access(StrEnum):
    DIRECT = "direct"
    DIRECT_INSECURE = "direct-insecure"
    PROXY = "proxy"
    OFF = "off"


class _Cpu(View):
    time: datetime | None = None
    usage_nano_cores: int | None = None


class _PodRef(View):
    name: str
    namespace: str


class _Node(View):
    cpu: _Cpu = field(default_factory=_Cpu)


class _Pod(View):
    pod_ref: _PodRef
    cpu: _Cpu = field(default_factory=_Cpu)


class _Summary(View):
    node: _Node
    pods: list[_Pod] | None = None


class Kubelets:
    def __init__(self, cluster: Cluster, access: Access) -> None:
        self._cluster = cluster
        self._access = access
        trust = access is not Access.DIRECT_INSECURE and ssl.create_default_context(
            cafile=cluster.configuration.ssl_ca_cert
        )
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=trust))

    async def aclose(self) -> None:
        await self._session.close()

    async def read(self, node: Node) -> NodeReading:
        """Raises UnavailableError."""
        return decode_summary(await self._summary(node), parse_quantity(node.status.capacity.cpu))

    async def _summary(self, node: Node) -> bytes:
        if self._access is Access.OFF:
            raise UnavailableError("node statistics are turned off")
        if self._access is Access.PROXY:
            try:
                path = path_of(names.NODE, name=node.metadata.name, subresource="proxy/stats/summary")
                return await self._cluster.get(path, **_QUERY)
            except TROUBLE:
                raise UnavailableError("the API server could not reach it") from None
        address = next((one.address for one in node.status.addresses if one.type == "InternalIP"), None)
        if not address or not (port := node.status.daemon_endpoints.kubelet_endpoint.port):
            raise UnavailableError("the node has no internal address")
        url = URL.build(scheme="https", host=address, port=port, path="/stats/summary", query=_QUERY)
        return await fetch(self._session, url, await self._cluster.authorization())


def decode_summary(reply: bytes, capacity: float) -> NodeReading:
    try:
        summary = msgspec.json.decode(reply, type=_Summary)
    except ValueError:
        raise UnavailableError("its reply is not a summary") from None
    cpu = summary.node.cpu
    if cpu.time is None or cpu.usage_nano_cores is None or capacity <= 0:
        raise UnavailableError("it has not measured the CPU yet")
    pods = tuple(
        PodReading(pod.pod_ref.namespace, pod.pod_ref.name, pod.cpu.time.timestamp(), cores)
        for pod in summary.pods or []
        if pod.cpu.time and (cores := (pod.cpu.usage_nano_cores or 0) / 1e9) >= _LEAST_POD_CORES
    )
    return NodeReading(time=cpu.time.timestamp(), cores=cpu.usage_nano_cores / 1e9, capacity=capacity, pods=pods)
