"""The lab's isolated network, and the relay that lets the host reach its API server."""

import asyncio
import contextlib
import socket
import subprocess
from pathlib import Path

from lab.debian import debian
from lab.layout import API_SERVICE_ADDRESS, BRIDGE_ADDRESS, NodeLayout


def ip(*commands: str) -> None:
    subprocess.run([debian() / "bin/ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def forward_packets() -> None:
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")  # per network namespace


def make_bridge() -> None:
    ip(
        "link set lo up",
        f"address add {API_SERVICE_ADDRESS}/32 dev lo",
        "link add lab type bridge",
        f"address add {BRIDGE_ADDRESS}/24 dev lab",
        "link set lab up",
    )
    forward_packets()


def attach(node: NodeLayout, process_id: int) -> None:
    ip(
        f"link add {node.name} type veth peer name eth0 netns {process_id}",
        f"link set {node.name} master lab up",
        f"route add {node.pod_range} via {node.address}",
    )


async def relay_to_api_server(listener: socket.socket) -> None:
    """Forwards connections to the API server.

    `listener` was opened on the host, so it stays in the host's network namespace.
    """

    async def copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
        with contextlib.closing(target), contextlib.suppress(OSError):
            while data := await source.read(1 << 16):
                target.write(data)
                await target.drain()

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError):
            inside_reader, inside_writer = await asyncio.open_connection(BRIDGE_ADDRESS, 443)
            await asyncio.gather(copy(reader, inside_writer), copy(inside_reader, writer))

    await (await asyncio.start_server(relay, sock=listener)).serve_forever()
