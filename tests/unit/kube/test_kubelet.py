import asyncio
import contextlib
import json
import ssl
import time
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import msgspec
import pytest
import trustme
import zstandard
from aiohttp import web
from aiohttp.test_utils import TestServer as LocalServer

from elbowroom.api.core import Node
from elbowroom.kube.certificates import TlsSecretData, rotate
from elbowroom.kube.client import TLS_BUFFER_BYTES, ApiError, SmallBufferConnector
from elbowroom.kube.fetch import UnavailableError
from elbowroom.kube.kubelet import CaBundle, KubeletAccess, KubeletClient, ServiceAccountToken, decode_summary
from tests.unit.controller.harness import in_event_loop
from tests.unit.kube.fakes import FakeClock


def test_a_real_summary_gives_each_pods_stall_and_the_nodes_memory():
    with zstandard.open(Path(__file__).parents[2] / "data/kubelet/lab-v2-contended-2.json.zst", "rb") as file:
        reading = decode_summary(file.read())
    stalls = {name.partition("/")[2]: share for name, share in reading.cpu_stalls.items()}
    assert stalls == pytest.approx({"victim": 0.7692, "neighbour": 0.3422})
    assert (reading.memory, reading.working_set, reading.disk_stall) == (98910208, 160055296, 0)


@pytest.mark.parametrize(
    ("io", "stall"), [("{}", 0), ('{"psi": null}', 0), ('{"psi": {"some": {"avg10": 80}, "full": {"avg10": 5}}}', 0.8)]
)
def test_a_disk_stall_is_zero_unless_the_kubelet_reports_one(io, stall):
    reply = f'{{"node": {{"cpu": {{"time": "2026-01-01T00:00:00Z", "usageNanoCores": 1}}, "io": {io}}}}}'
    assert decode_summary(reply.encode()).disk_stall == stall


def test_an_api_connection_has_a_small_buffer_reads_a_large_body_and_leaves_other_connections_alone(tmp_path):
    secret, body = rotate(TlsSecretData(), "127.0.0.1", 3600, time.time(), is_trusted=False), b"x" * 2**20
    (tmp_path / "pair.pem").write_bytes(secret.certificate + secret.key)
    serving, trusting = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.create_default_context(cadata=secret.trusted.decode()),
    )
    serving.load_cert_chain(tmp_path / "pair.pem")

    async def respond(_):
        return web.Response(body=body)

    async def buffer_size(connector_class):
        (application := web.Application()).router.add_get("/", respond)
        await (server := LocalServer(application)).start_server(ssl=serving)
        async with server, aiohttp.ClientSession(connector=connector_class(ssl=trusting)) as session:
            response = await session.get(server.make_url("/"))
            protocol = response.connection.transport._ssl_protocol
            assert await response.read() == body
            return len(protocol.get_buffer(-1))

    assert asyncio.run(buffer_size(SmallBufferConnector)) == TLS_BUFFER_BYTES
    assert asyncio.run(buffer_size(aiohttp.TCPConnector)) > TLS_BUFFER_BYTES


class TokenIssuer:
    """An API server that numbers its tokens."""

    def __init__(self, ca_file=None):
        self.configuration, self.requests, self.is_down = SimpleNamespace(ssl_ca_cert=ca_file), 0, False

    async def create(self, path, body):
        self.requests += 1
        if self.is_down:
            raise ApiError(503, "a planted fault")
        return json.dumps({"status": {"token": str(self.requests)}}).encode()


@in_event_loop
async def test_a_token_is_shared_renewed_and_used_until_it_expires_if_renewal_fails():
    async def tokens_after(seconds):
        clock.time += seconds
        return {header["Authorization"] for header in await asyncio.gather(*(token.authorization() for _ in range(9)))}

    token = ServiceAccountToken(issuer := TokenIssuer(), "elbowroom", "reader", clock := FakeClock())
    assert [await tokens_after(seconds) for seconds in (0, 290, 20)] == [{"Bearer 1"}, {"Bearer 1"}, {"Bearer 2"}]
    issuer.is_down = True
    assert (await tokens_after(310), issuer.requests) == ({"Bearer 2"}, 3)
    with pytest.raises(UnavailableError, match="no token for the service account reader"):
        await tokens_after(300)


CLUSTER_CA, OTHER_CA = trustme.CA(), trustme.CA()


@contextlib.asynccontextmanager
async def kubelet_client(access):
    """Gives the client, and a function that reads a node whose kubelet now has a certificate from some CA."""

    async def read(authority):
        async def respond(request):
            assert request.headers["Authorization"] == "Bearer 1"
            return web.json_response({"node": {"cpu": {"time": "2026-01-01T00:00:00Z", "usageNanoCores": 10**9}}})

        authority.issue_cert("127.0.0.1").configure_cert(serving := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        (application := web.Application()).router.add_get("/stats/summary", respond)
        await (server := LocalServer(application)).start_server(ssl=serving)
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.port}},
        }
        async with server:
            try:
                return (
                    await client.read_summary(msgspec.convert({"metadata": {"uid": "a"}, "status": status}, Node))
                ).cpu
            except UnavailableError as error:
                return str(error)

    with CLUSTER_CA.cert_pem.tempfile() as ca_file:
        issuer = TokenIssuer(ca_file)
        client = KubeletClient(issuer, access, ServiceAccountToken(issuer, "elbowroom", "reader", FakeClock()))
    async with contextlib.aclosing(client):
        yield client, read


UNTRUSTED = "its certificate is not trusted"


@pytest.mark.parametrize(
    ("access", "authorities", "results"),
    [
        ("auto", [OTHER_CA, OTHER_CA], [1, 1]),
        ("auto", [CLUSTER_CA, OTHER_CA], [1, UNTRUSTED]),
        ("direct", [OTHER_CA, CLUSTER_CA], [UNTRUSTED, 1]),
        ("direct-insecure", [CLUSTER_CA, OTHER_CA], [1, 1]),
    ],
)
@in_event_loop
async def test_which_certificates_are_accepted(access, authorities, results):
    async with kubelet_client(KubeletAccess(access)) as (_, read):
        assert [await read(authority) for authority in authorities] == results


@pytest.mark.parametrize("access", [KubeletAccess.AUTO, KubeletAccess.DIRECT])
@in_event_loop
async def test_once_its_ca_is_known_a_kubelet_is_verified(access):
    async with kubelet_client(access) as (client, read):
        await read(OTHER_CA)
        client.on_ca_bundle(CaBundle(data={"ca-bundle.crt": OTHER_CA.cert_pem.bytes().decode()}), is_deleted=False)
        assert [await read(OTHER_CA), await read(trustme.CA())] == [1, UNTRUSTED]
