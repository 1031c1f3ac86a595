"""Fake kubelets and drivers, each on its own loopback port, or a webhook that does nothing.

Run as `python -m benchmarks.scale.fakes KEYS (cluster | webhook)`. It prints its ports, and runs until stdin closes.
"""

import asyncio
import json
import resource
import socket
import ssl
import sys
from asyncio import sslproto
from pathlib import Path

from aiohttp import web

from benchmarks.scale import plan
from benchmarks.scale.fake_cluster import FakeCluster

_IDLE_TIMEOUT_SECONDS = 90  # A kubelet's.


def _control(cluster: FakeCluster, request: web.Request) -> int:
    if "cores" in request.query:
        cluster.set_load(int(request.query["node"]), float(request.query["cores"]))
    if "starve" in request.query:
        cluster.starve(int(request.query["starve"]))
    if "measured_since" in request.query:
        return cluster.applications_measured_since(float(request.query["measured_since"]))
    return cluster.drivers_polled_since(float(request.query["since"])) if "since" in request.query else 0


async def _listen(runner: web.BaseRunner, count: int, tls: ssl.SSLContext | None) -> list[int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    for listener in sockets:
        await web.SockSite(runner, listener, ssl_context=tls).start()
    return [listener.getsockname()[1] for listener in sockets]


async def _serve(keys: Path, role: str) -> None:
    tls, cluster = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), FakeCluster()
    tls.load_cert_chain(keys / "loopback.crt", keys / "loopback.key")
    numbers: dict[int, int] = {}

    async def answer(request: web.Request) -> web.Response:
        if request.method == "POST":
            review = await request.json()
            return web.json_response({"response": {"uid": review.pop("request")["uid"], "allowed": True}} | review)
        number = numbers[request.get_extra_info("sockname")[1]]
        if request.path.startswith("/api/"):
            return web.Response(text=cluster.driver(number, request.path, dict(request.query)))
        if request.path == "/control":
            return web.json_response(_control(cluster, request))
        await asyncio.sleep(plan.SUMMARY_SECONDS if "summary" in request.path else plan.CADVISOR_SECONDS)
        if "summary" in request.path:
            return web.Response(body=cluster.summary(number))
        return web.Response(body=cluster.counters(number), headers={"Content-Encoding": "gzip"})

    application = web.Application()
    application.router.add_route("*", "/{path:.*}", answer)
    await (runner := web.AppRunner(application, access_log=None, keepalive_timeout=_IDLE_TIMEOUT_SECONDS)).setup()
    counts = (plan.NODES, plan.APPLICATIONS) if role == "cluster" else (1, 0)
    ports = [await _listen(runner, counts[0], tls), await _listen(runner, counts[1], None)]
    numbers |= {port: number for kind in ports for number, port in enumerate(kind)}
    print(json.dumps(ports), flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    sslproto.SSLProtocol.max_size = 16 * 1024  # Each of the connections would otherwise take 256 KiB.
    asyncio.run(_serve(Path(sys.argv[1]), sys.argv[2]))
