"""An object store that can be throttled: `FOLDER DELAY_FILE`. It ends when its standard input closes.

It speaks the part of WebHDFS that reading takes, since Spark ships that client and none for S3. It also stands in
for a remote service.
"""

import contextlib
import json
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

ADDRESS = ("10.200.0.1", 9870)
CHUNK = 2**18
SERVICE_SECONDS = 0.025


class Store(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query, path = dict(parse_qsl(url.query)), Path(sys.argv[1] + url.path.removeprefix("/webhdfs/v1"))
        with contextlib.suppress(ConnectionError):
            if url.path == "/endless":
                while True:
                    self.connection.sendall(bytes(CHUNK))
            elif url.path == "/service":
                time.sleep(SERVICE_SECONDS)
                self._reply({})
            elif not path.is_file():
                missing = {"exception": "FileNotFoundException", "javaClassName": "java.io.FileNotFoundException"}
                self._reply({"RemoteException": missing | {"message": url.path}}, 404)
            elif query["op"] == "OPEN":
                self._send(path, int(query.get("offset", 0)))
            else:
                self._describe(path, query["op"])

    def _describe(self, path: Path, operation: str) -> None:
        status = dict.fromkeys(("owner", "group", "pathSuffix"), "") | {"type": "FILE", "permission": "644"}
        numbers = {"length": path.stat().st_size, "blockSize": 2**27, "replication": 1}
        file = status | numbers | {"accessTime": 0, "modificationTime": 0}
        replies = {"GETFILESTATUS": {"FileStatus": file}, "LISTSTATUS": {"FileStatuses": {"FileStatus": [file]}}}
        self._reply(replies.get(operation, {"BlockLocations": {"BlockLocation": []}}))

    def _reply(self, document: object, status: int = 200) -> None:
        self.send_response(status)
        self.end_headers()  # With no content type, which the client lacks a library to parse.
        self.wfile.write(json.dumps(document).encode())

    def _send(self, path: Path, offset: int) -> None:
        size = path.stat().st_size
        # The client names no end, and hangs up when it has enough. What is queued by then would still use the link.
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**16)
        self.send_response(200)
        self.send_header("Content-Length", str(size - offset))
        self.end_headers()
        with path.open("rb") as file:
            for start in range(offset, size, CHUNK):
                time.sleep(float(Path(sys.argv[2]).read_text() or 0))
                self.connection.sendfile(file, start, CHUNK)

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    threading.Thread(target=ThreadingHTTPServer(ADDRESS, Store).serve_forever, daemon=True).start()
    sys.stdin.read()
