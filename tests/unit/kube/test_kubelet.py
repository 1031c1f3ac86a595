import asyncio
import ssl
import time

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer as LocalServer

from elbowroom.kube.certificates import TlsSecretData, rotate
from elbowroom.kube.client import TLS_BUFFER_BYTES, SmallBufferConnector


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
