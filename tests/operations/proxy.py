"""Stands between the controller and the real API server, to refuse requests or to act at one exact request."""

import contextlib
import http.client
import json
import socket
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.cluster.stand_ins import start_server


class Proxy:
    """`before` may give a status to answer with. `after` may give True to lose the real answer."""

    def __init__(self, lab):
        self.before = self.after = lambda method, path, body: None
        self._upstreams = set()
        trust, proxy = ssl.create_default_context(cafile=lab.layout.keys / "ca.crt"), self

        class Handler(BaseHTTPRequestHandler):
            def relay(self):
                request = self.command, self.path, self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if status := proxy.before(*request):
                    return self.refuse(status)
                with (
                    proxy._connect(lab.layout.api_port, trust) as upstream,
                    contextlib.suppress(OSError, http.client.HTTPException),
                ):
                    upstream.request(
                        *request, {name: self.headers[name] for name in self.headers if name != "Accept-Encoding"}
                    )
                    reply = upstream.getresponse()
                    if not proxy.after(*request):
                        self.begin(reply.status)
                        while chunk := reply.read1():
                            self.wfile.write(chunk)
                return None

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

            def begin(self, status):
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()

            def refuse(self, status):
                with contextlib.suppress(OSError):
                    self.begin(status)
                    self.wfile.write(
                        json.dumps({"kind": "Status", "code": status, "message": "a planted fault"}).encode()
                    )

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        self._server = Server(("127.0.0.1", 0), Handler)
        start_server(self._server, lab.layout.keys)
        self.url = f"https://127.0.0.1:{self._server.server_port}"

    @contextlib.contextmanager
    def _connect(self, port, trust):
        upstream = http.client.HTTPSConnection("127.0.0.1", port, context=trust)
        self._upstreams.add(upstream)
        try:
            yield upstream
        finally:
            self._upstreams.remove(upstream)
            upstream.close()

    def drop_connections(self):
        """Cuts every watch, and any other request in flight."""
        for upstream in self._upstreams.copy():
            if connection := upstream.sock:
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)  # Beneath TLS, which another thread is in.

    def close(self):
        self._server.shutdown()
        self._server.server_close()
