"""Reads kubelets: a small summary for how busy a node is, and cAdvisor's counters for what each pod uses."""

import asyncio
import asyncio.sslproto
import ssl
from datetime import datetime
from enum import StrEnum

import aiohttp
import msgspec
from msgspec import field
from yarl import URL

from elbowroom.analysis.interference.usage import NodeUsage
from elbowroom.api import names
from elbowroom.api.core import MetadataView, Node, View
from elbowroom.kube.cadvisor import decode_usage
from elbowroom.kube.client import TROUBLE, Cluster, path_of
from elbowroom.kube.fetch import UnavailableError, fetch
from elbowroom.scheduling.placement.pressure import NodeReading

# asyncio gives each TLS connection a buffer of 256 KiB, and we keep one open to every node.
asyncio.sslproto.SSLProtocol.max_size = 16 * 1024


class Access(StrEnum):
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


class Kubelets:
    def __init__(self, cluster: Cluster, access: Access) -> None:
        self._cluster = cluster
        self._access = access
        self.is_on = access is not Access.OFF
        trust = access is not Access.DIRECT_INSECURE and ssl.create_default_context(
            cafile=cluster.configuration.ssl_ca_cert
        )
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=trust))

    async def aclose(self) -> None:
        await self._session.close()

    async def read(self, node: Node) -> NodeReading:
        """Raises UnavailableError, like the next."""
        return decode_summary(await self._get(node, "stats/summary", only_cpu_and_memory="true"))

    async def read_usage(self, node: Node) -> NodeUsage:
        try:
            return await asyncio.to_thread(decode_usage, await self._get(node, "metrics/cadvisor"))
        except ValueError:
            raise UnavailableError("its reply is not cAdvisor's") from None

    async def _get(self, node: Node, route: str, **query: str) -> bytes:
        if not self.is_on:
            raise UnavailableError("node statistics are turned off")
        if self._access is Access.PROXY:
            try:
                path = path_of(names.NODE, name=node.metadata.name, subresource=f"proxy/{route}")
                return await self._cluster.get(path, **query)
            except TROUBLE:
                raise UnavailableError("the API server could not reach it") from None
        address = next((one.address for one in node.status.addresses if one.type == "InternalIP"), None)
        if not address or not (port := node.status.daemon_endpoints.kubelet_endpoint.port):
            raise UnavailableError("the node has no internal address")
        url = URL.build(scheme="https", host=address, port=port, path=f"/{route}", query=query)
        return await fetch(self._session, url, await self._cluster.authorization())


def decode_summary(reply: bytes) -> NodeReading:
    try:
        summary = msgspec.json.decode(reply, type=_Summary)
    except ValueError:
        raise UnavailableError("its reply is not a summary") from None
    cpu = summary.node.cpu
    if cpu.time is None or cpu.usage_nano_cores is None:
        raise UnavailableError("it has not measured the CPU yet")
    pods = {f"{one.pod_ref.namespace}/{one.pod_ref.name}": one.cpu.usage_nano_cores or 0 for one in summary.pods or []}
    cores = {name: used / 1e9 for name, used in pods.items()}
    return NodeReading(cpu.time.timestamp(), cpu.usage_nano_cores / 1e9, summary.node.memory.rss_bytes, cores)
