"""What the two long-running processes share: probes and metrics, and ending on a signal."""

import asyncio
import contextlib
import signal
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable

from aiohttp import web

from elbowroom.kube.metrics import serve_metrics
from elbowroom.kube.state import ClusterState


def status_routes(state: ClusterState, lacking: Callable[[], list[str]] = list) -> list[web.RouteDef]:
    """`lacking` names what else it needs to be ready."""

    def answer(trouble: str, kinds: list[str]) -> web.Response:
        return web.Response(status=503, text=f"{trouble}: {', '.join(kinds)}") if kinds else web.Response(text="ok")

    async def alive(_: web.Request) -> web.Response:
        return answer("nothing heard lately of", state.stale())

    async def ready(_: web.Request) -> web.Response:
        return answer("still waiting for", state.unsynced() + lacking())

    return [web.get("/healthz", alive), web.get("/readyz", ready), web.get("/metrics", serve_metrics)]


@contextlib.asynccontextmanager
async def serving(
    application: web.Application, host: str | None, port: int, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, ssl_context=tls).start()
        yield
    finally:
        await runner.cleanup()


async def run_until_signalled(*loops: Awaitable[object]) -> None:
    """Also ends when any loop does, with its exception: a process that is half alive must not look healthy."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await until_one_ends(*loops, stop.wait())


async def until_one_ends(*loops: Awaitable[object]) -> None:
    tasks = [asyncio.ensure_future(loop) for loop in loops]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=5)
    for task in done:
        task.result()
