"""Replies from a proxy in front of a History Server, or from a server that is not one."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from elbowroom.errors import InputError
from elbowroom.spark.eventlog.discovery import list_logs
from tests.unit.spark.builders import read_error


class Canned(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        self.wfile.write(self.server.reply)


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Canned) as server:
        server.requested_paths, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"HTTP/1.0 302 Found\r\nLocation: /login\r\n\r\n", "answered 302 Found; redirects are not followed"),
        (b"HTTP/1.0 403 Forbidden\r\n\r\n", "answered 403 Forbidden"),
        (b"HTTP/1.0 200 OK\r\n\r\n<html>Sign in</html>", "the reply is not from a Spark History Server"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nff\r\nPK", "the HTTP request failed"),
        (b"not HTTP\r\n", "the HTTP request failed"),
    ],
)
def test_one_line_and_no_second_request(server, reply, cause):
    server.reply = reply
    assert cause in read_error(f"{server.url}/spark/history/app/jobs/?page=2")
    with pytest.raises(InputError, match=cause):
        list(list_logs(f"{server.url}/spark"))
    assert server.requested_paths == ["/spark/api/v1/applications/app/logs", "/spark/api/v1/applications"]


def test_server_outside_the_prefixes_is_not_called(server):
    assert "outside the policy's eventLogs.allowedLocations" in read_error(
        f"{server.url}/b/history/app", [f"{server.url}/a"]
    )
    assert server.requested_paths == []


def test_listed_ids_cannot_change_the_route(server):
    server.reply = (
        b'HTTP/1.0 200 OK\r\n\r\n[{"id":"../x","attempts":[{}]},{"id":"a b","attempts":[{"lastUpdatedEpoch":5000}]}]'
    )
    assert list(list_logs(server.url)) == [(f"{server.url}/api/v1/applications/a%20b", 5.0, False)]
