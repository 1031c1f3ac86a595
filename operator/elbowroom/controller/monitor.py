"""Monitors one running attempt: reads its pods, its driver and its nodes, and detects slowed executors."""

import asyncio
import math

from msgspec.structs import replace

from elbowroom.analysis.interference.columns import with_running_tasks
from elbowroom.analysis.interference.comparison import StageBaselines
from elbowroom.analysis.interference.findings import finding_key, interference_findings, reportable
from elbowroom.analysis.interference.slowdowns import SlowdownInterval, find_slowdowns
from elbowroom.analysis.interference.usage import RETENTION_SECONDS, NodeEvidence
from elbowroom.api import names
from elbowroom.api.applications.adapters import attempt_id_of_pod, attempt_id_of_submission
from elbowroom.api.applications.application import Application
from elbowroom.api.core import Pod
from elbowroom.api.diagnosis import DiagnosisStatus, FindingState, SparkDiagnosis
from elbowroom.api.policy import PolicySpec
from elbowroom.api.reasons import DiagnosisCondition, LiveMetricsReason, NodeStatisticsReason
from elbowroom.controller import diagnosis_status
from elbowroom.controller.completion import load_history
from elbowroom.controller.context import Context
from elbowroom.controller.finding_tracker import FindingTracker
from elbowroom.controller.polling import DriverThrottle
from elbowroom.controller.task_history import TaskHistory
from elbowroom.kube.driver import DriverClient, driver_url
from elbowroom.kube.fetch import UnavailableError
from elbowroom.scheduling.remediation.outcomes import is_in_progress
from elbowroom.scheduling.thresholds import MAX_EVIDENCE_AGE_SECONDS
from elbowroom.spark.eventlog.access import is_allowed

NEW_PRESSURE_POLLS = 8  # For this long after a node comes under pressure, its attempts are read in every poll.
REPORTED_SLOWDOWN_POLLS = 3  # How often an attempt is read at least while a slowdown that was reported lasts.


class AttemptMonitor:
    def __init__(self, context: Context) -> None:
        self.driver = DriverClient(context.driver_session, context.clock)
        self.executors: dict[int, Pod] = {}  # By executor id.
        self._context = context
        self._placements: dict[str, NodeEvidence] = {}  # Outlives the pods, for the analysis at the end.
        self._throttle = DriverThrottle(context.poll_seconds)
        self._findings = FindingTracker(context.poll_seconds)
        self._history = TaskHistory()
        self._baselines: StageBaselines | None = None
        self._next_read = math.inf  # When a slowdown or a remedy needs the attempt to be read again.

    async def poll(self, application: Application, status: DiagnosisStatus, now: float) -> DiagnosisStatus:
        """Gathers new evidence, and updates the LiveMetrics and NodeStatistics conditions."""
        driver = self._context.pods.get(application.driver_pod, application.namespace)
        if driver and not _is_driver(driver, application):
            driver = None
        if driver:
            self._find_executors(driver, application)
        for node in self._nodes():
            self._context.usage.request(node, urgent=self._has_new_pressure(node, now))
        if now >= self._throttle.next_call:
            status = await self._poll_driver(driver, application, status, now)
        return self._with_node_statistics_condition(status, now)

    async def detect(
        self,
        application: Application,
        diagnosis: SparkDiagnosis,
        status: DiagnosisStatus,
        policy: PolicySpec,
        now: float,
    ) -> tuple[DiagnosisStatus, list[SlowdownInterval]]:
        """Runs the detector on recent tasks. Returns the status with updated findings, and the reportable slowdowns."""
        context, horizon = self._context, now - RETENTION_SECONDS
        if self._baselines is None:
            async with context.poll_queue.load_limiter:
                self._baselines = (await load_history(context, diagnosis)).habits
        async with context.poll_queue.detector_limiter:
            nodes, recent = self.node_evidence(), self.driver.run_so_far(horizon)
            ended = self._history.restore(recent)
            run = with_running_tasks(ended, self.driver.running_tasks, nodes, self.driver.last_read)
            detection = context.detector_thread.submit(find_slowdowns, run, context.detector, nodes, self._baselines)
            slowdowns = await asyncio.wrap_future(detection)
        evidence_since = max(min((task.launched for task in recent.tasks), default=now), horizon)

        current = [slowdown for slowdown in slowdowns if self.is_still_slow(slowdown, now)]
        for slowdown in current:
            if slowdown.node_evidence:
                context.usage.request(slowdown.node_evidence.node, urgent=True)
        ongoing = set(map(finding_key, reportable(run, current)))
        found = interference_findings(
            run,
            slowdowns,
            earlier_seconds=self._history.dropped_seconds,
            name_other_namespaces=policy.diagnoses.name_other_namespaces,
            application_kind=application.kind,
        )
        self._history.record(ended, slowdowns, current, found.findings)
        status = diagnosis_status.with_live_findings(status, found.findings, final=False, ongoing=ongoing)
        status = self._findings.update(status, slowdowns, ongoing, evidence_since, now)
        if run.tasks or status.findings:
            inconclusive = interference_findings(run, current).inconclusive
            status = diagnosis_status.with_interference_condition(status, inconclusive, now, final=False)
        is_resizing = any(resize.is_pending and self.executor_pod(resize.executor) for resize in status.resizes)
        if is_resizing or any(is_in_progress(move, now) for move in status.moves):
            self._next_read = now
        elif any(finding.state is FindingState.ONGOING for finding in status.findings):
            self._next_read = now + (REPORTED_SLOWDOWN_POLLS - 0.5) * context.poll_seconds
        else:
            self._next_read = now if current else math.inf
        return status, reportable(run, slowdowns)

    def needs_attention(self, now: float) -> bool:
        """Whether the attempt must be read in this poll, however large the cluster is."""
        return now >= self._next_read or any(self._has_new_pressure(node, now) for node in self._nodes())

    def has_recent_tasks(self, now: float) -> bool:
        return self.driver.last_finished >= now - RETENTION_SECONDS

    def executor_pod(self, executor: str) -> Pod | None:
        return self.executors.get(_executor_number(executor))

    def is_still_slow(self, slowdown: SlowdownInterval, now: float) -> bool:
        pod = self.executor_pod(slowdown.executor)
        is_busy = any(task.executor == slowdown.executor for task in self.driver.running_tasks)
        is_recent = is_busy or now - slowdown.ended < MAX_EVIDENCE_AGE_SECONDS
        return slowdown.is_open and is_recent and pod is not None and not pod.metadata.deletion_timestamp

    def node_evidence(self) -> dict[str, NodeEvidence]:
        """Each executor's node and that node's recent usage, by executor id."""
        nodes = {placed.node for placed in self._placements.values()}
        usage = {node: self._context.usage.of_node(node) for node in nodes}
        return {executor: replace(placed, usage=usage[placed.node]) for executor, placed in self._placements.items()}

    async def _poll_driver(
        self, pod: Pod | None, application: Application, status: DiagnosisStatus, now: float
    ) -> DiagnosisStatus:
        allowed = self._context.state.policy(application).spec.event_logs.allowed_for(application.namespace)
        directory = application.event_log_directory
        keeps_record = not (application.is_server or (directory and is_allowed(directory, allowed)))
        try:
            if not pod:
                raise UnavailableError("its pod was not found")
            url = driver_url(pod, application.ui_port, application.spark_id)
            await self.driver.poll(url, self._context.poll_budget.tasks_per_driver, keeps_record=keeps_record)
        except UnavailableError as error:
            self._record_response(now, failed=True)
            if not self._throttle.is_failing and application.ui_port is not None:
                return status
            reason, message = (
                LiveMetricsReason.DRIVER_UNAVAILABLE,
                f"the controller cannot read task metrics from the driver: {error}",
            )
        else:
            self._record_response(now, failed=False)
            reason, message = LiveMetricsReason.READ, "the controller read the driver's task metrics"
            if self._throttle.is_slow:
                reason = LiveMetricsReason.DRIVER_SLOW
                message = "the driver responds slowly, so the controller polls it less often"
        is_read = reason is not LiveMetricsReason.DRIVER_UNAVAILABLE
        return diagnosis_status.set_condition(status, DiagnosisCondition.LIVE_METRICS, is_read, reason, message, now)

    def _record_response(self, started: float, *, failed: bool) -> None:
        context = self._context
        self._throttle.record(started, context.clock.now(), failed=failed, is_timed=not context.poll_queue.is_lagging)

    def _find_executors(self, driver: Pod, application: Application) -> None:
        """Finds the executors by their owner reference, because any pod can carry Spark's labels."""
        self.executors = {}
        for pod in self._context.pods.executors_of(driver.metadata.uid):
            metadata = pod.metadata
            number = _executor_number(metadata.labels.get(names.SPARK_EXECUTOR_ID, ""))
            # A client-mode pod may run several applications.
            is_own = not application.is_plain_pod or attempt_id_of_pod(metadata.labels) == application.spark_id
            if number >= 0 and is_own and metadata.namespace == driver.metadata.namespace:
                self.executors[number] = pod
                if pod.spec.node_name:
                    node = self._context.state.nodes.get(pod.spec.node_name)
                    earlier = self._placements.get(str(number))
                    self._placements[str(number)] = NodeEvidence(
                        namespace=metadata.namespace,
                        pod=metadata.name,
                        node=pod.spec.node_name,
                        instance_type=node.metadata.labels.get(names.INSTANCE_TYPE, "") if node else "",
                        driver=driver.metadata.name,
                        cpu_limit=earlier.cpu_limit if earlier else pod.cpu_limit,  # As before any resize.
                    )

    def _with_node_statistics_condition(self, status: DiagnosisStatus, now: float) -> DiagnosisStatus:
        nodes, usage = self._nodes(), self._context.usage
        if silent := next((node for node in nodes if node in usage.errors), None):
            reason = NodeStatisticsReason.KUBELET_UNAVAILABLE
            message = f"the controller cannot read statistics from the kubelet on {silent}: {usage.errors[silent]}"
        elif any(map(usage.has_read, nodes)):
            reason, message = NodeStatisticsReason.READ, "the controller read statistics from the executors' nodes"
        else:
            return status
        return diagnosis_status.set_condition(
            status, DiagnosisCondition.NODE_STATISTICS, not silent, reason, message, now
        )

    def _has_new_pressure(self, node: str, now: float) -> bool:
        """Whether the node recently came under pressure. On a well-used cluster, most nodes are under some."""
        return now - self._context.nodes.pressure_since.get(node, 0) < NEW_PRESSURE_POLLS * self._context.poll_seconds

    def _nodes(self) -> list[str]:
        return sorted({pod.spec.node_name for pod in self.executors.values()} - {""})


def _is_driver(pod: Pod, application: Application) -> bool:
    """Whether the pod is this attempt's driver, and not an earlier or later one of the same name."""
    if application.is_plain_pod:
        return pod.metadata.uid == application.uid
    return attempt_id_of_pod(pod.metadata.labels) == attempt_id_of_submission(application.submission)


def _executor_number(executor: str) -> int:
    """The executor id as a number, or -1 if it is not one."""
    return int(executor) if executor.isascii() and executor.isdecimal() and len(executor) < 10 else -1
