import asyncio
import contextlib
import gzip
import ssl

import pytest
import trustme

from elbowroom.kube import kubelet_connections
from elbowroom.kube.fetch import MAX_RESPONSE_BYTES, TIMED_OUT, TOO_LARGE, UnavailableError
from elbowroom.kube.kubelet_connections import Endpoint, KubeletConnections
from tests.unit.controller.harness import in_event_loop

CA = trustme.CA()


def response(body, status="200 OK", headers=""):
    return f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\n{headers}\r\n".encode() + body


@contextlib.asynccontextmanager
async def kubelet(respond):
    """Gives a function that makes a request, and the server's open and closed connections."""
    writers, handlers = [], []

    async def serve(reader, writer):
        writers.append(writer)
        handlers.append(asyncio.current_task())
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, OSError):
            while await reader.readuntil(b"\r\n\r\n"):
                await respond(writer)

    async def get():
        try:
            return (await connections.get("a", endpoint, "/", {})).inflated()
        except UnavailableError as error:
            return str(error)

    CA.issue_cert("127.0.0.1").configure_cert(serving := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    CA.configure_trust(trusting := ssl.create_default_context())
    async with await asyncio.start_server(serve, "127.0.0.1", ssl=serving) as server:
        connections, endpoint = KubeletConnections(), Endpoint(*server.sockets[0].getsockname(), trusting)
        yield get, writers
        connections.close()
        await asyncio.wait_for(asyncio.gather(*handlers), 10)  # No thread may still hold a connection.


@in_event_loop
async def test_a_connection_is_kept_and_replaced_once_the_kubelet_has_closed_it():
    async def respond(writer):
        writer.write(response(b"ok"))

    async with kubelet(respond) as (get, opened):
        assert ([await get(), await get()], len(opened)) == ([b"ok", b"ok"], 1)
        opened[0].transport.abort()
        assert (await get(), len(opened)) == (b"ok", 2)
        assert await asyncio.gather(get(), get()) == [b"ok", b"ok"]


GZIP = "Content-Encoding: gzip\r\n"


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        (lambda: response(gzip.compress(b"ok"), headers=GZIP), b"ok"),
        (lambda: b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", b"ok"),
        (lambda: response(b"ok", headers=GZIP), "its response is not valid gzip"),
        (lambda: response(gzip.compress(bytes(range(256)))[:-30], headers=GZIP), "its response is not valid gzip"),
        (lambda: response(gzip.compress(bytes(MAX_RESPONSE_BYTES + 1), 1), headers=GZIP), TOO_LARGE),
        (lambda: response(bytes(MAX_RESPONSE_BYTES + 1)), TOO_LARGE),
        (lambda: response(b"secret", "302 Found", "Location: /elsewhere\r\n"), "it returned HTTP 302"),
        (lambda: response(b"cut off")[:-2], "the connection failed"),
        (lambda: b"not HTTP\r\n", "the connection failed"),
    ],
)
@in_event_loop
async def test_a_response_is_inflated_or_refused(reply, result):
    async def respond(writer):
        writer.write(reply())
        await writer.drain()
        writer.close()

    async with kubelet(respond) as (get, _):
        assert await get() == result


@pytest.mark.parametrize("headers", ["", "Connection: close\r\n"])
@in_event_loop
async def test_a_response_that_trickles_times_out_and_frees_its_thread(headers, monkeypatch):
    async def respond(writer):
        writer.write(response(bytes(10**6), headers=headers)[:200])
        while True:
            writer.write(b"x")
            await writer.drain()
            await asyncio.sleep(0.01)

    monkeypatch.setattr(kubelet_connections, "TIMEOUT_SECONDS", 0.5)
    async with kubelet(respond) as (get, _):
        assert await get() == TIMED_OUT


@in_event_loop
async def test_a_handshake_that_is_cut_off_does_not_make_the_certificate_untrusted():
    async def hang_up(reader, writer):
        await reader.read(2**16)
        writer.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1") as server:
        endpoint = Endpoint(*server.sockets[0].getsockname(), ssl.create_default_context())
        with pytest.raises(UnavailableError, match="the connection failed"):
            await KubeletConnections().get("a", endpoint, "/", {})
