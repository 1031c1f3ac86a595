"""Starting the lab's programs, and waiting for things."""

import contextlib
import secrets
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from lab.cache import LabError

T = TypeVar("T")

# Below the ephemeral range, where another socket could take the port of a program that is being restarted.
_PORTS = range(11_000, 32_768)
_given_ports: set[int] = set()


def start(
    command: Sequence[str | Path], log: Path, environment: Mapping[str, str] | None = None
) -> subprocess.Popen[bytes]:
    with log.open("ab") as output:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment)


def flags(**values: object) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]


def free_port() -> int:
    """Never returns a port twice, because the program that was given it may not be listening yet."""
    while True:
        if (port := secrets.choice(_PORTS)) not in _given_ports:
            with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
                _given_ports.add(port)
                return port


def wait_for(what: str, check: Callable[[], T | None], seconds: float = 60, pause: float = 0.3) -> T:
    """Polls `check` until it returns a true value, and returns that value."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        if time.monotonic() > deadline:
            raise LabError(f"gave up waiting for {what} after {seconds:.0f}s")
        time.sleep(pause)
    return value
