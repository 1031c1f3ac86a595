"""Keeps one HTTPS connection open to each kubelet, and makes requests on them from threads.

A handshake takes ten times the CPU time of a request, so connections are kept. Threads do the TLS work on other cores,
and a blocking socket takes half the memory of aiohttp's connection, which is 230 MB less at 5,000 nodes.
"""

import asyncio
import contextlib
import resource
import socket
import ssl
import time
import zlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException, HTTPSConnection, IncompleteRead
from typing import NamedTuple

from elbowroom.kube.fetch import (
    MAX_RESPONSE_BYTES,
    TIMED_OUT,
    TIMEOUT_SECONDS,
    TOO_LARGE,
    UnavailableError,
    check_status,
)

_GZIP = zlib.MAX_WBITS | 16
_MAX_THREADS = 340  # They are started as needed. Only kubelets that hang take more than 100.
_IDLE_SECONDS = 90  # A kubelet closes a connection after this long.


class UntrustedError(UnavailableError):
    """Its certificate failed verification, so no request was sent."""


class Endpoint(NamedTuple):
    host: str
    port: int
    tls: ssl.SSLContext


class Reply(NamedTuple):
    """The caller inflates it. Megabytes that passed through many threads would stay in each one's malloc arena."""

    body: bytes
    is_gzip: bool = False

    def inflated(self) -> bytes:
        if not self.is_gzip:
            return self.body
        inflater = zlib.decompressobj(_GZIP)
        with contextlib.suppress(zlib.error):
            body = _within_limit(inflater.decompress(self.body, MAX_RESPONSE_BYTES + 1))
            if inflater.eof:
                return body
        raise UnavailableError("its response is not valid gzip")


def _within_limit(body: bytes) -> bytes:
    if len(body) > MAX_RESPONSE_BYTES:
        raise UnavailableError(TOO_LARGE)
    return body


class _Connection(HTTPSConnection):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint.host, endpoint.port, timeout=TIMEOUT_SECONDS, context=endpoint.tls)
        self.endpoint = endpoint
        self.used_at = 0.0
        self._socket: socket.socket | None = None  # Unlike `sock`, it is kept while a last response is read.

    def connect(self) -> None:
        try:
            super().connect()
        except ssl.SSLCertVerificationError:
            raise UntrustedError("its certificate is not trusted") from None
        self._socket = self.sock

    def get(self, path: str, headers: Mapping[str, str]) -> Reply:
        self.request("GET", path, headers={**headers, "Accept-Encoding": "gzip"})
        with self.getresponse() as response:
            check_status(response.status)
            body = _within_limit(response.read(MAX_RESPONSE_BYTES + 1))
        if response.length:
            raise IncompleteRead(b"")
        return Reply(body, is_gzip=response.getheader("Content-Encoding") == "gzip")

    def interrupt(self) -> None:
        """Ends another thread's `get`. The socket's own timeout starts anew with each byte."""
        if self._socket:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


class KubeletConnections:
    def __init__(self) -> None:
        with contextlib.suppress(ValueError):  # The soft limit on open files is often 1,024.
            resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        self._threads = ThreadPoolExecutor(_MAX_THREADS, "kubelet")
        self._idle: dict[str, _Connection] = {}  # By node, least recently used first.

    def _close(self, node: str) -> None:
        if connection := self._idle.pop(node, None):
            connection.close()

    def close(self) -> None:
        for node in list(self._idle):
            self._close(node)

    async def get(self, node: str, endpoint: Endpoint, path: str, headers: Mapping[str, str]) -> Reply:
        """Raises UnavailableError. It has the same limits as `fetch`."""
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                if node in self._idle and self._idle[node].endpoint == endpoint:
                    with contextlib.suppress(ConnectionError, ssl.SSLError):  # The kubelet may have closed it.
                        return await self._get(node, self._idle.pop(node), path, headers)
                return await self._get(node, _Connection(endpoint), path, headers)
        except TimeoutError:
            raise UnavailableError(TIMED_OUT) from None
        except (OSError, HTTPException):
            raise UnavailableError("the connection failed") from None

    async def _get(self, node: str, connection: _Connection, path: str, headers: Mapping[str, str]) -> Reply:
        request = self._threads.submit(connection.get, path, headers)
        try:
            reply = await asyncio.wrap_future(request)
        except BaseException:
            connection.interrupt()
            request.add_done_callback(lambda _: connection.close())
            raise
        self._close(node)
        self._idle[node], connection.used_at = connection, time.monotonic()
        while self._idle[oldest := next(iter(self._idle))].used_at < connection.used_at - _IDLE_SECONDS:
            self._close(oldest)
        return reply
