import asyncio
import ssl
import time
from pathlib import Path

import aiohttp
import pytest
import zstandard
from aiohttp import web
from aiohttp.test_utils import TestServer as LocalServer

from elbowroom.kube.certificates import TlsSecretData, rotate
from elbowroom.kube.client import TLS_BUFFER_BYTES, SmallBufferConnector
from elbowroom.kube.kubelet import decode_summary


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


def test_a_kubelet_connection_has_a_small_buffer_reads_a_large_body_and_leaves_other_connections_alone(tmp_path):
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
