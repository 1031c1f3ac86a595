"""Starts a server on loopback, and stops it."""

import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager


def free_ports(count):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def running_server(command, folder, ready, environment=None):
    """Starts a server, and yields once `ready()` returns a true value. Until then `ready` may also raise OSError."""
    output = folder / "output.txt"
    with output.open("wb") as file:
        server = subprocess.Popen(list(map(str, command)), cwd=folder, env=environment, stdout=file, stderr=file)
    try:
        deadline = time.monotonic() + 120
        while not _is_ready(ready):
            assert server.poll() is None and time.monotonic() < deadline, output.read_text()[-3000:]
            time.sleep(0.2)
        yield
    finally:
        server.kill()
        server.wait()


def is_listening(port):
    socket.create_connection(("127.0.0.1", port), timeout=1).close()
    return True


def _is_ready(ready):
    try:
        return ready()
    except OSError:
        return False
