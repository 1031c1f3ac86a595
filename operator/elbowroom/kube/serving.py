"""What the webhook and controller processes share: health probes, metrics, and shutdown on a signal."""

import asyncio
import contextlib
import gc
import signal
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from elbowroom.kube.state import ClusterState

_FULL_COLLECTION_SECONDS = 60


class StateCollector(Collector):
    """Exports the metrics of a ClusterState. They have no samples until `state` is set."""

    state: ClusterState | None = None

    def collect(self) -> Iterator[Metric]:
        objects = GaugeMetricFamily(
            "elbowroom_cached_objects", "Number of objects in each watch's cache.", labels=["watch"]
        )
        silence = GaugeMetricFamily(
            "elbowroom_watch_silent_seconds",
            "Seconds since each watch last heard from the API server.",
            labels=["watch"],
        )
        requests = CounterMetricFamily(
            "elbowroom_api_requests",
            "Requests to the API server, by method and status code.",
            labels=["method", "code"],
        )
        paused = GaugeMetricFamily("elbowroom_paused", "1 while Elbowroom is paused, otherwise 0.")
        if self.state:
            for informer in self.state.informers:
                objects.add_metric([informer.label], len(informer.values()))
                silence.add_metric([informer.label], informer.silent_seconds)
            for (method, status), count in self.state.cluster.response_counts.items():
                requests.add_metric([method, str(status)], count)
            paused.add_metric([], self.state.is_paused)
        yield from (objects, silence, requests, paused)


STATE_COLLECTOR = StateCollector()
REGISTRY.register(STATE_COLLECTOR)


def status_routes(state: ClusterState, missing: Callable[[], list[str]] = list) -> list[web.RouteDef]:
    """The routes /healthz, /readyz and /metrics. `missing` names anything else that readiness is waiting for."""

    def respond(problem: str, subjects: list[str]) -> web.Response:
        if subjects:
            return web.Response(status=503, text=f"{problem}: {', '.join(subjects)}")
        return web.Response(text="ok")

    async def liveness(_: web.Request) -> web.Response:
        return respond("stale watches", state.stale())

    async def readiness(_: web.Request) -> web.Response:
        return respond("still waiting for", state.unsynced() + missing())

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    return [web.get("/healthz", liveness), web.get("/readyz", readiness), web.get("/metrics", metrics)]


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


def stop_on_signal(stop: asyncio.Event) -> None:
    """Makes SIGINT and SIGTERM set `stop`, replacing any earlier handlers."""
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)


async def collect_garbage(state: ClusterState) -> None:
    """Runs full collections on a timer, and exempts the filled caches from them.

    Each stalls the event loop, and Python's own schedule spent 13% of a large cluster's controller on them.
    """
    gc.set_threshold(10_000, 10, 2**30)  # With the default of 700, a poll's objects are examined while still in use.
    freezing = asyncio.create_task(state.wait_until_synced())
    freezing.add_done_callback(lambda _: gc.freeze())
    while True:
        await asyncio.sleep(_FULL_COLLECTION_SECONDS)
        gc.collect()


async def run_until_first_exits(*loops: Awaitable[object]) -> None:
    """Runs the loops until one returns or raises, then cancels the rest. A half-dead process must not look healthy."""
    tasks = [asyncio.ensure_future(loop) for loop in loops]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=5)
    for task in done:
        task.result()
