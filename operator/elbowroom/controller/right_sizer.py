"""Right-sizes one attempt's executors once they have started, and measures their CPU use and the savings."""

import math
from collections import Counter
from collections.abc import Collection, Mapping

from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.core import Pod, spark_container
from elbowroom.api.diagnosis import DiagnosisStatus, Savings
from elbowroom.api.reasons import DiagnosisCondition
from elbowroom.api.resizes import CpuResources
from elbowroom.controller import diagnosis_status
from elbowroom.controller.context import Context
from elbowroom.kube import resizer
from elbowroom.kube.retry import suppress_errors
from elbowroom.scheduling.right_sizing import (
    MeasuredRun,
    RightSizingDecision,
    lowered_request,
    resize_after_startup,
    use_percentile,
)
from elbowroom.scheduling.thresholds import EXECUTOR_STARTUP_SECONDS


class RightSizer:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._samples: Counter[int] = Counter()  # By percent of an executor's cores.
        self._running_since: dict[int, float] = {}  # By executor id.
        self._started: set[int] = set()
        self._last_observed: float | None = None
        self._saw_start = False
        self._saved = self._savable = 0.0  # In core-seconds.

    def observe(
        self, application: Application, executors: Mapping[int, Pod], status: DiagnosisStatus, now: float
    ) -> DiagnosisStatus:
        """Takes one sample of each executor, and updates the RightSizing condition."""
        if self._last_observed is None:
            self._saw_start = not diagnosis_status.find_condition(status, DiagnosisCondition.RIGHT_SIZING)
        seconds, self._last_observed = now - (self._last_observed or now), now
        decision, sizing = self._context.assessor.right_sizing(application, now), application.sizing
        running = {number: pod for number, pod in executors.items() if pod.status.phase == "Running"}
        self._running_since = {number: self._running_since.get(number, now) for number in running}
        for number, pod in running.items():
            cores, age = self._context.nodes.cores_used_by(pod), now - self._running_since[number]
            if cores is not None and age >= EXECUTOR_STARTUP_SECONDS and not isinstance(sizing, str):
                self._samples[math.ceil(100 * cores / sizing.cores)] += 1
            self._count_savings(application, pod, decision, seconds)
        type_ = DiagnosisCondition.RIGHT_SIZING
        if (previous := diagnosis_status.find_condition(status, type_)) and previous.reason == decision.reason:
            return status
        return diagnosis_status.set_condition(
            status, type_, decision.is_applied, decision.reason, decision.message, now
        )

    async def lower_started(
        self, application: Application, executors: Mapping[int, Pod], working: Collection[str], now: float
    ) -> None:
        """Ends each executor's starting request, once. `working` has the ids of those that have finished a task."""
        context, earlier = self._context, self._started
        self._started = {
            number
            for number, since in self._running_since.items()
            if str(number) in working or now - since >= EXECUTOR_STARTUP_SECONDS or number in earlier
        }
        if not (started := [executors[number] for number in self._started - earlier]):
            return
        decision = context.assessor.right_sizing(application, now)
        ranges = context.state.limit_ranges_of(application.namespace)
        for pod in started:
            load = context.nodes.loads.get(pod.spec.node_name)
            may_lower = (
                decision.is_applied and load and load.has_reserve and not context.resizes.changes_to(pod.metadata.uid)
            )
            if may_lower and (change := resize_after_startup(pod, application, decision.request or 0, ranges)):
                with suppress_errors("resize", f"lower the CPU request of pod {pod.full_name}"):
                    await resizer.resize(context.cluster, change, change.after)

    def measured_run(self, application: Application, *, has_completed: bool, was_read: bool) -> MeasuredRun:
        """`was_read` says that the driver's REST API answered."""
        use = use_percentile(self._samples) if has_completed and was_read and self._saw_start else None
        return MeasuredRun(code=application.code, use=use, was_unmonitored=has_completed and not was_read)

    @property
    def savings(self) -> Savings | None:
        saved, savable = round(self._saved, 1), round(self._savable, 1)
        return Savings(saved_core_seconds=saved, savable_core_seconds=savable) if saved or savable else None

    def _count_savings(self, application: Application, pod: Pod, decision: RightSizingDecision, seconds: float) -> None:
        sizing, request = application.sizing, CpuResources.of(spark_container(pod.spec.containers)).request
        if isinstance(sizing, str):
            return
        if names.RIGHT_SIZED in pod.metadata.labels:
            self._saved += max(sizing.cpu_request - request, 0) * seconds
        elif decision.request and not decision.is_applied:
            ranges = self._context.state.limit_ranges_of(application.namespace)
            lowered = lowered_request(pod.spec, pod.metadata.labels, application, decision.request, ranges)
            self._savable += (request - (lowered or request)) * seconds
