"""The Prometheus metrics that the webhook and the controller both have, and the route that serves them."""

from collections.abc import Iterator

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from elbowroom.kube.state import ClusterState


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
