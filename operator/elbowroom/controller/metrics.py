"""The controller's Prometheus metrics."""

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, Counter, Histogram, generate_latest

from elbowroom.predict.model import Estimate

_RATIO = Histogram(
    "elbowroom_runtime_actual_over_predicted",
    "Each completed run's time over its prediction.",
    ["job_namespace", "disturbed"],
    buckets=(0.5, 0.67, 0.8, 0.9, 0.95, 1, 1.05, 1.1, 1.25, 1.5, 2, 4),
)
_INSIDE = Counter(
    "elbowroom_runtime_inside_interval",
    "Completed runs that ended inside their prediction's 90% interval.",
    ["job_namespace", "disturbed"],
)


def score_prediction(namespace: str, predicted: Estimate, seconds: float, *, disturbed: bool) -> None:
    labels = namespace, str(disturbed).lower()
    _RATIO.labels(*labels).observe(seconds / max(predicted.seconds, 0.001))
    _INSIDE.labels(*labels).inc(predicted.low <= seconds <= predicted.high)


async def serve_metrics(_: web.Request) -> web.Response:
    return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})
