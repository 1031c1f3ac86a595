"""A client for kubelets: `/stats/summary` for a node's load, and `/metrics/cadvisor` for each pod's usage."""

import asyncio
import logging
import ssl
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from enum import StrEnum

import msgspec
from msgspec import field

from elbowroom.analysis.interference.usage import NodeUsage
from elbowroom.api import names
from elbowroom.api.core import MetadataView, Node, Pod, View
from elbowroom.kube.cadvisor import decode_cadvisor
from elbowroom.kube.client import TRANSIENT_ERRORS, KubeClient, resource_path
from elbowroom.kube.clock import Clock
from elbowroom.kube.fetch import UnavailableError
from elbowroom.kube.kubelet_connections import Endpoint, KubeletConnections, Reply, UntrustedError
from elbowroom.kube.retry import suppress_errors
from elbowroom.scheduling.placement.pressure import NodeReading

_MIN_KEPT_STALL = 0.05  # Most pods are below this, and leaving them out keeps a reading small.
TOKEN_SECONDS = 600  # The shortest life that the API server allows.
_TOKEN_RETRY_SECONDS = 5

logger = logging.getLogger(__name__)


class KubeletAccess(StrEnum):
    """How the controller reaches kubelets: directly, with or without verifying their certificates, or through the API
    server. AUTO verifies each kubelet that has ever shown a trusted certificate."""

    AUTO = "auto"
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


class CaBundle(View):
    """A ConfigMap whose values are CA certificates."""

    data: dict[str, str] = field(default_factory=dict)


class _TokenStatus(View):
    token: str


class _TokenRequest(View):
    status: _TokenStatus


class ServiceAccountToken:
    """A short-lived token of another service account, which is renewed halfway through its life."""

    def __init__(self, cluster: KubeClient, namespace: str, name: str, clock: Clock) -> None:
        self._cluster = cluster
        self._name = name
        self._path = resource_path(names.SERVICE_ACCOUNT, namespace, name, "token")
        self._clock = clock
        self._token = ""
        self._expires = self._renews = 0.0
        self._lock = asyncio.Lock()

    async def authorization(self) -> dict[str, str]:
        """Returns the Authorization header. Raises UnavailableError."""
        async with self._lock:
            if (now := self._clock.now()) >= self._renews:
                with suppress_errors("node", f"get a token for the service account {self._name}"):
                    try:
                        reply = await self._cluster.create(self._path, {"spec": {"expirationSeconds": TOKEN_SECONDS}})
                    finally:  # After a failure, the other nodes' reads must not each try again.
                        self._renews = self._clock.now() + _TOKEN_RETRY_SECONDS
                    self._token = msgspec.json.decode(reply, type=_TokenRequest).status.token
                    self._expires, self._renews = now + TOKEN_SECONDS, now + TOKEN_SECONDS / 2
        if now >= self._expires:
            raise UnavailableError(f"the API server issued no token for the service account {self._name}")
        return {"Authorization": f"Bearer {self._token}"}


class KubeletClient:
    """Without a `token`, it sends kubelets the controller's own credentials."""

    def __init__(self, cluster: KubeClient, access: KubeletAccess, token: ServiceAccountToken | None = None) -> None:
        self._cluster = cluster
        self._access = access
        self.is_enabled = access is not KubeletAccess.OFF
        self._credentials = token or cluster
        self._trust = ssl.create_default_context(cafile=cluster.configuration.ssl_ca_cert)
        self._trust.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13 sets it, and many clusters' CAs fail it.
        self._unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._unverified.check_hostname, self._unverified.verify_mode = False, ssl.CERT_NONE
        self._connections = KubeletConnections()
        self._decoder = ThreadPoolExecutor(1, "cadvisor")
        self._is_trusted: dict[str, bool] = {}  # By node uid, once its kubelet has shown a certificate.

    async def aclose(self) -> None:
        self._connections.close()

    def on_node(self, node: Node, is_deleted: bool) -> None:
        if is_deleted:
            self._is_trusted.pop(node.metadata.uid, None)

    def on_ca_bundle(self, bundle: CaBundle, is_deleted: bool) -> None:
        """Trusts these CAs too, until the process ends."""
        if not is_deleted:
            self._trust.load_verify_locations(cadata="\n".join(bundle.data.values()))
            self._is_trusted = {uid: True for uid, is_trusted in self._is_trusted.items() if is_trusted}

    async def read_summary(self, node: Node) -> NodeReading:
        """Reads the node's use and stalls. Only the full summary has I/O stalls. Raises UnavailableError."""
        return decode_summary((await self._get(node, "stats/summary")).inflated())

    async def read_usage(self, node: Node, pods: Sequence[Pod]) -> NodeUsage:
        """Reads cAdvisor's counters for every pod on the node. Raises UnavailableError."""
        reply = await self._get(node, "metrics/cadvisor")
        try:
            return await asyncio.wrap_future(self._decoder.submit(lambda: decode_cadvisor(reply.inflated(), pods)))
        except ValueError:
            raise UnavailableError("its response is not in cAdvisor's format") from None

    async def _get(self, node: Node, route: str) -> Reply:
        if not self.is_enabled:
            raise UnavailableError("node statistics are turned off")
        if self._access is KubeletAccess.PROXY:
            try:
                path = resource_path(names.NODE, name=node.metadata.name, subresource=f"proxy/{route}")
                return Reply(await self._cluster.get(path))
            except TRANSIENT_ERRORS:
                raise UnavailableError("the API server could not reach it") from None
        address = next((address.address for address in node.status.addresses if address.type == "InternalIP"), None)
        if not address or not (port := node.status.daemon_endpoints.kubelet_endpoint.port):
            raise UnavailableError("the node has no InternalIP address")
        return await self._fetch(node, Endpoint(address, port, self._trust), f"/{route}")

    async def _fetch(self, node: Node, endpoint: Endpoint, path: str) -> Reply:
        uid, headers = node.metadata.uid, await self._credentials.authorization()
        if self._is_trusted.get(uid, self._access is not KubeletAccess.DIRECT_INSECURE):
            try:
                reply = await self._connections.get(uid, endpoint, path, headers)
            except UntrustedError:
                if self._access is not KubeletAccess.AUTO or self._is_trusted.get(uid):
                    raise
                logger.info("Reading the kubelet on %s without verifying its certificate", node.metadata.name)
                self._is_trusted[uid] = False
            else:
                self._is_trusted[uid] = True
                return reply
        return await self._connections.get(uid, endpoint._replace(tls=self._unverified), path, headers)


def decode_summary(reply: bytes) -> NodeReading:
    try:
        summary = msgspec.json.decode(reply, type=_Summary)
    except ValueError:
        raise UnavailableError("its response is not a valid stats summary") from None
    cpu = summary.node.cpu
    if cpu.time is None or cpu.usage_nano_cores is None:
        raise UnavailableError("it has not reported CPU usage yet")
    pods = {sys.intern(f"{pod.pod_ref.namespace}/{pod.pod_ref.name}"): pod.cpu for pod in summary.pods or []}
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
