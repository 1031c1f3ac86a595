"""Gathers the evidence on one running attempt: its pods, its driver's task metrics, and its nodes' statistics."""

import time
from collections.abc import Iterable

from msgspec.structs import replace

from elbowroom.analysis.interference.slowdowns import SlowdownInterval
from elbowroom.analysis.interference.usage import NodeEvidence
from elbowroom.api import names
from elbowroom.api.applications.adapters import attempt_id_of_pod, attempt_id_of_submission
from elbowroom.api.applications.application import Application
from elbowroom.api.core import Pod
from elbowroom.api.diagnosis import DiagnosisStatus
from elbowroom.controller import diagnosis_status
from elbowroom.controller.context import Context
from elbowroom.controller.polling import DriverThrottle
from elbowroom.kube.driver import DriverClient, driver_url
from elbowroom.kube.fetch import UnavailableError
from elbowroom.scheduling.thresholds import MAX_EVIDENCE_AGE_SECONDS

PRESSED_POLLS = 8


class AttemptMonitor:
    def __init__(self, context: Context) -> None:
        self.driver = DriverClient(context.drivers)
        self.executors: dict[int, Pod] = {}
        self._context = context
        self._placed: dict[str, NodeEvidence] = {}  # Outlives the pods, for the event log at the end.
        self._pacing = DriverThrottle(context.poll_seconds)

    async def poll(self, application: Application, status: DiagnosisStatus, now: float) -> DiagnosisStatus:
        """Gives the status with its conditions on the evidence brought up to date."""
        driver = self._context.pods.get(application.driver_pod, application.namespace)
        if driver and attempt_id_of_pod(driver.metadata.labels) != attempt_id_of_submission(application.submission):
            driver = None
        if driver:
            self._find_executors(driver)
        for node in self._nodes():
            self._context.usage.want(node, urgently=self._is_newly_pressed(node, now))
        if now >= self._pacing.next_call:
            status = await self._call(driver, application, status, now)
        return self._noting_node_statistics(status, now)

    def is_newly_pressed(self, now: float) -> bool:
        return any(self._is_newly_pressed(node, now) for node in self._nodes())

    def look_closer(self, slowed: Iterable[SlowdownInterval]) -> None:
        for one in slowed:
            if one.around:
                self._context.usage.want(one.around.node, urgently=True)

    def pod_of(self, executor: str) -> Pod | None:
        return self.executors.get(_number(executor))

    def is_still_slow(self, slowed: SlowdownInterval, now: float) -> bool:
        pod = self.pod_of(slowed.executor)
        is_busy = any(task.executor == slowed.executor for task in self.driver.running_tasks)
        is_recent = is_busy or now - slowed.ended < MAX_EVIDENCE_AGE_SECONDS
        return slowed.is_open and is_recent and pod is not None and not pod.metadata.deletion_timestamp

    def surroundings(self) -> dict[str, NodeEvidence]:
        return {
            executor: replace(around, usage=self._context.usage.by_node.get(around.node))
            for executor, around in self._placed.items()
        }

    async def _call(
        self, driver: Pod | None, application: Application, status: DiagnosisStatus, now: float
    ) -> DiagnosisStatus:
        try:
            if not driver:
                raise UnavailableError("its pod was not found")
            url = driver_url(driver, application.ui_port, application.spark_id)
            await self.driver.poll(url, self._context.pace.kept_tasks)
        except UnavailableError as error:
            self._pacing.note(now, time.time(), failed=True)
            if self._pacing.is_failing or application.ui_port is None:
                message = f"no task metrics from the driver: {error}"
                return diagnosis_status.set_condition(
                    status, diagnosis_status.LIVE_METRICS, False, "DriverUnavailable", message, now
                )
            return status
        self._pacing.note(now, time.time(), failed=False)
        if self._pacing.is_slow:
            message = "the driver answers slowly, so its task metrics are read less often"
            return diagnosis_status.set_condition(
                status, diagnosis_status.LIVE_METRICS, True, "DriverSlow", message, now
            )
        return diagnosis_status.set_condition(
            status, diagnosis_status.LIVE_METRICS, True, "Read", "the driver's task metrics were read", now
        )

    def _find_executors(self, driver: Pod) -> None:
        """By their owner, since any pod can carry Spark's labels."""
        self.executors = {}
        for pod in self._context.pods.owned_by(driver.metadata.uid):
            metadata = pod.metadata
            number = _number(metadata.labels.get(names.SPARK_EXECUTOR_ID, ""))
            if number >= 0 and metadata.namespace == driver.metadata.namespace:
                self.executors[number] = pod
                if pod.spec.node_name:
                    self._placed[str(number)] = NodeEvidence(
                        namespace=metadata.namespace,
                        pod=metadata.name,
                        node=pod.spec.node_name,
                        driver=driver.metadata.name,
                        cpu_limit=pod.cpu_limit,
                    )

    def _noting_node_statistics(self, status: DiagnosisStatus, now: float) -> DiagnosisStatus:
        nodes, troubles = self._nodes(), self._context.usage.troubles
        if silent := next((node for node in nodes if node in troubles), None):
            message = f"no statistics from the kubelet on {silent}: {troubles[silent]}"
            return diagnosis_status.set_condition(
                status, diagnosis_status.NODE_STATISTICS, False, "KubeletUnavailable", message, now
            )
        message = "the statistics of the executors' nodes were read"
        is_read = any(node in self._context.usage.by_node for node in nodes)
        return (
            diagnosis_status.set_condition(status, diagnosis_status.NODE_STATISTICS, True, "Read", message, now)
            if is_read
            else status
        )

    def _is_newly_pressed(self, node: str, now: float) -> bool:
        """Not just pressed: on a well-used cluster, most nodes are."""
        return now - self._context.nodes.pressed.get(node, 0) < PRESSED_POLLS * self._context.poll_seconds

    def _nodes(self) -> list[str]:
        return sorted({pod.spec.node_name for pod in self.executors.values()} - {""})


def _number(executor: str) -> int:
    return int(executor) if executor.isascii() and executor.isdecimal() and len(executor) < 10 else -1
