"""The controller's Prometheus metrics."""

import math
from collections.abc import Callable

from prometheus_client import Counter, Gauge, Histogram

from elbowroom.api.advice import Prices
from elbowroom.api.diagnosis import DiagnosisStatus
from elbowroom.api.reasons import DiagnosisCondition
from elbowroom.api.runtime_model import RuntimeEstimate
from elbowroom.controller.context import Context
from elbowroom.controller.diagnosis_status import find_condition

_OVERDUE_SECONDS = 60

EVICTIONS = Counter(
    "elbowroom_evictions", "Executor evictions that Elbowroom attempted, by outcome: Evicted or Refused.", ["outcome"]
)
RESIZES = Counter(
    "elbowroom_resizes",
    "In-place resizes, by action and by outcome: Resized, Deferred, Infeasible or Refused.",
    ["action", "outcome"],
)
_ATTEMPTS_ENDED = Counter(
    "elbowroom_attempts_ended",
    "Attempts that ended, by final phase and by the reason of their EventLog condition.",
    ["phase", "event_log"],
)
_LOST_SECONDS = Counter(
    "elbowroom_lost_seconds", "Estimated seconds that findings cost the attempts that ended, by reason.", ["reason"]
)
_SAVED_CORE_SECONDS = Counter(
    "elbowroom_right_sizing_core_seconds",
    "Requested core-seconds that right-sizing saved in ended attempts, or could have, by state: saved or savable.",
    ["state"],
)
_SAVED_COST = Counter(
    "elbowroom_right_sizing_cost", "The cost of those core-seconds, at each policy's advice.prices.", ["state"]
)
_RUNTIME_RATIO = Histogram(
    "elbowroom_runtime_actual_over_predicted",
    "Actual runtime divided by predicted runtime, for each completed run. Contention or a move makes a run disturbed.",
    ["job_namespace", "disturbed"],
    buckets=(0.5, 0.67, 0.8, 0.9, 0.95, 1, 1.05, 1.1, 1.25, 1.5, 2, 4),
)
_INSIDE_INTERVAL = Counter(
    "elbowroom_runtime_inside_interval",
    "Completed runs whose runtime fell inside the 90% prediction interval.",
    ["job_namespace", "disturbed"],
)
_LEADER = Gauge("elbowroom_leader", "1 if this controller replica is the leader, otherwise 0.")
_ATTEMPTS = Gauge("elbowroom_attempts", "Number of attempts that the controller is tracking.")
_RUNNING_ATTEMPTS = Gauge("elbowroom_running_attempts", "Number of running attempts whose drivers are polled.")
_HELD = Gauge("elbowroom_held_applications", "Number of applications that Elbowroom is holding.")
_OVERDUE_HOLDS = Gauge("elbowroom_overdue_holds", "Number of holds that are over a minute past their time limit.")
_NODES = Gauge("elbowroom_nodes", "Number of nodes whose load the controller tracks.")
_PRESSURED_NODES = Gauge("elbowroom_short_nodes", "Number of nodes under CPU, memory, disk or network pressure.")
_SILENT_NODES = Gauge("elbowroom_silent_nodes", "Number of nodes whose kubelet returns no statistics.")


def bind_gauges(context: Context, is_leader: Callable[[], bool]) -> None:
    def count_holds(expiring_by: float = math.inf) -> int:
        limits = (application.suspension.held_until for application in context.state.applications.values())
        return sum(limit is not None and limit <= expiring_by for limit in limits)

    _LEADER.set_function(is_leader)
    _ATTEMPTS.set_function(lambda: context.poll_budget.attempts)
    _RUNNING_ATTEMPTS.set_function(lambda: context.poll_budget.running)
    _HELD.set_function(count_holds)
    _OVERDUE_HOLDS.set_function(lambda: count_holds(context.clock.now() - _OVERDUE_SECONDS))
    _NODES.set_function(lambda: len(context.nodes.loads))
    _PRESSURED_NODES.set_function(lambda: sum(bool(load.pressured_resources) for load in context.nodes.loads.values()))
    _SILENT_NODES.set_function(lambda: context.nodes.silent_count)


def observe_prediction(namespace: str, predicted: RuntimeEstimate, seconds: float, *, disturbed: bool) -> None:
    labels = namespace, str(disturbed).lower()
    _RUNTIME_RATIO.labels(*labels).observe(seconds / max(predicted.seconds, 0.001))
    _INSIDE_INTERVAL.labels(*labels).inc(predicted.low <= seconds <= predicted.high)


def observe_attempt_end(status: DiagnosisStatus, prices: Prices | None) -> None:
    if savings := status.savings:
        for state, seconds in (("saved", savings.saved_core_seconds), ("savable", savings.savable_core_seconds)):
            _SAVED_CORE_SECONDS.labels(state).inc(seconds)
            _SAVED_COST.labels(state).inc(seconds / 3600 * (prices.core_hour if prices else 0))
    event_log = find_condition(status, DiagnosisCondition.EVENT_LOG)
    _ATTEMPTS_ENDED.labels(status.phase, event_log.reason if event_log else "").inc()
    for finding in status.current_findings:
        _LOST_SECONDS.labels(finding.reason).inc(max(finding.lost_seconds, 0))
