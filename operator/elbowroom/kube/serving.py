"""What the two long-running processes share: probes and metrics, and ending on a signal."""

import asyncio
import contextlib
import signal
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from elbowroom.kube.state import ClusterState

# MERGED: The Prometheus metrics that the webhook and the controller both have, and the route that serves them.


class StateCollector(Collector):
    def __init__(self, state: ClusterState) -> None:
        self._state = state

    def collect(self) -> Iterator[Metric]:
        objects = GaugeMetricFamily("elbowroom_cached_objects", "Objects in each watch's cache.", labels=["watch"])
        silence = GaugeMetricFamily(
            "elbowroom_watch_silent_seconds", "Since each watch was last heard.", labels=["watch"]
        )
        for cache in self._state.caches:
            objects.add_metric([cache.label], len(cache.values()))
            silence.add_metric([cache.label], cache.silent_seconds)
        answers = CounterMetricFamily("elbowroom_api_requests", "The API server's answers.", labels=["method", "code"])
        for (method, status), count in self._state.cluster.answers.items():
            answers.add_metric([method, str(status)], count)
        yield from (objects, silence, answers)
        yield GaugeMetricFamily("elbowroom_paused", "1 while Elbowroom is paused.", self._state.is_paused)


async def serve_metrics(_: web.Request) -> web.Response:
    return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})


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
    await run_until_first_exits(*loops, stop.wait())


async def run_until_first_exits(*loops: Awaitable[object]) -> None:
    tasks = [asyncio.ensure_future(loop) for loop in loops]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=5)
    for task in done:
        task.result()
