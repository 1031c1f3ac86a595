"""The controller's Prometheus metrics."""

import math
import time
from collections.abc import Callable

from prometheus_client import Counter, Gauge, Histogram

from elbowroom.api.diagnosis import DiagnosisStatus
from elbowroom.api.runtime_model import RuntimeEstimate
from elbowroom.controller import diagnosis_status
from elbowroom.controller.context import Context

EVICTIONS = Counter("elbowroom_evictions", "Evictions that were asked for, to move an executor.", ["outcome"])
_ENDED = Counter(
    "elbowroom_attempts_ended", "Attempts, by how they and the reading of their log ended.", ["phase", "event_log"]
)
_LOST = Counter("elbowroom_lost_seconds", "Time that ended attempts lost.", ["reason"])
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


def score_prediction(namespace: str, predicted: RuntimeEstimate, seconds: float, *, disturbed: bool) -> None:
    labels = namespace, str(disturbed).lower()
    _RATIO.labels(*labels).observe(seconds / max(predicted.seconds, 0.001))
    _INSIDE.labels(*labels).inc(predicted.low <= seconds <= predicted.high)


def count_ending(status: DiagnosisStatus) -> None:
    _ENDED.labels(
        status.phase, next((one.reason for one in status.conditions if one.type == diagnosis_status.EVENT_LOG), "")
    ).inc()
    for finding in status.current_findings:
        _LOST.labels(finding.reason).inc(max(finding.lost_seconds, 0))


def add_gauges(context: Context, is_leading: Callable[[], bool]) -> None:
    def gauge(name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(f"elbowroom_{name}", meaning).set_function(read)

    def held(until: float = math.inf) -> int:
        limits = (one.suspension.held_until for one in context.state.applications.values())
        return sum(limit is not None and limit <= until for limit in limits)

    gauge("leader", "1 in the controller that acts.", is_leading)
    gauge("attempts", "Attempts that are followed.", lambda: context.pace.followed)
    gauge("running_attempts", "Attempts whose drivers are polled.", lambda: context.pace.running)
    gauge("held_applications", "Applications that Elbowroom holds.", held)
    gauge("overdue_holds", "Holds that are over a minute past their limit.", lambda: held(time.time() - 60))
    gauge("nodes", "Nodes that are surveyed.", lambda: len(context.nodes.loads))
    gauge("short_nodes", "Nodes that are short of something.", lambda: len(context.nodes.pressed))
    gauge("silent_nodes", "Nodes whose kubelet gives no statistics.", lambda: context.nodes.silent_count)
