"""What the two long-running processes share: health probes, and ending on a signal."""

import asyncio
import contextlib
import signal
import ssl
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from aiohttp import web

from elbowroom.kube.state import ClusterState


def probes(state: ClusterState) -> list[web.RouteDef]:
    def answer(trouble: str, kinds: list[str]) -> web.Response:
        return web.Response(status=503, text=f"{trouble}: {', '.join(kinds)}") if kinds else web.Response(text="ok")

    async def alive(_: web.Request) -> web.Response:
        return answer("nothing heard lately of", state.stale())

    async def ready(_: web.Request) -> web.Response:
        return answer("still listing", state.unsynced())

    return [web.get("/healthz", alive), web.get("/readyz", ready)]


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


async def run_until_signalled(*loops: Coroutine[Any, Any, object]) -> None:
    """Also ends when any loop does, with its exception: a process that is half alive must not look healthy."""
    stop = asyncio.Event()
    tasks = [asyncio.create_task(loop) for loop in (*loops, stop.wait())]
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    await asyncio.wait(pending, timeout=5)
    for task in done:
        task.result()
