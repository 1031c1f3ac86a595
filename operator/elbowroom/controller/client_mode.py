"""Finds the applications whose driver runs in client mode in a pod, such as a notebook or a Spark Connect server.

Such a pod has none of Spark's labels. It is known by the executors that it owns, which needs the driver to set
spark.kubernetes.driver.pod.name.
"""

from itertools import count

import msgspec
from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.applications.adapters import application_of_pod
from elbowroom.api.applications.application import Application
from elbowroom.api.applications.driver_pod import client_mode_application
from elbowroom.api.core import Pod
from elbowroom.api.diagnosis import diagnosis_name
from elbowroom.api.spark_pod import SparkPod
from elbowroom.controller.context import Context
from elbowroom.controller.pod_tracker import AttemptKey, PodObservation, decode_observation
from elbowroom.controller.polling import GRACE_POLLS
from elbowroom.controller.workqueue import run_periodically
from elbowroom.kube.driver import driver_url
from elbowroom.kube.fetch import UnavailableError, fetch
from elbowroom.kube.informer import Informer
from elbowroom.kube.retry import suppress_errors


class _Client(msgspec.Struct):
    executor: SparkPod
    application: Application
    driver: PodObservation
    last_active: float


class ClientModeReconciler:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._applications = context.state.applications
        self._clients: dict[AttemptKey, _Client] = {}
        self._examined: set[AttemptKey] = set()  # Those that still have executors.

    async def run(self) -> None:
        await run_periodically("client_mode", self.reconcile, self._context.clock, lambda: self._context.poll_seconds)

    async def reconcile(self) -> None:
        executors = {
            key: pod
            for key, pod in self._context.pods.executor_by_application().items()
            if self._context.covers(pod.metadata.namespace) and not application_of_pod(pod.metadata.labels)
        }
        self._examined &= executors.keys()
        for key in executors.keys() - self._examined:
            with suppress_errors("client_mode", f"find the driver of {'/'.join(key)}"):
                if not self._applications.plain_pod(*key):
                    await self._discover(key, executors[key])
                self._examined.add(key)
        for key, client in list(self._clients.items()):
            with suppress_errors("client_mode", f"follow the driver of {'/'.join(key)}"):
                await self._follow(key, client, has_executors=key in executors)

    async def _discover(self, key: AttemptKey, pod: Pod) -> None:
        if not (body := await self._read_pod(key[0], pod.metadata.name)):
            return
        executor = msgspec.json.decode(body, type=SparkPod)
        if found := await self._read_driver(key, executor):
            self._clients[key] = _Client(executor, self._as_open_attempt(found[0]), found[1], self._context.clock.now())
            self._publish(self._clients[key], is_deleted=False)

    def _as_open_attempt(self, application: Application) -> Application:
        """Numbers a new attempt for an application that was taken to have stopped, and has executors again."""
        for number in count(1):
            name = diagnosis_name(application.name, application.uid, application.submission)
            diagnosis = self._context.diagnoses.get(name, application.namespace)
            if application.state.is_final or not (diagnosis and diagnosis.status.phase.is_final):
                break
            application = replace(application, submission=f"{number}/{application.spark_id}")
        return application

    async def _follow(self, key: AttemptKey, client: _Client, *, has_executors: bool) -> None:
        """Ends an application with its pod, or once it has had neither an executor nor a REST API for a while."""
        context, application, now = self._context, client.application, self._context.clock.now()
        pod = context.pods.get(application.name, application.namespace)
        if pod and pod.metadata.uid == application.uid:
            if has_executors or await self._is_answering(pod, application):
                client.last_active = now
            if now - client.last_active < GRACE_POLLS * context.poll_seconds:
                return
        # Only the pod's exit code tells a success from a crash. Without one, the attempt counts as stopped.
        if found := await self._read_driver(key, client.executor):
            client.application, client.driver = replace(found[0], submission=application.submission), found[1]
            self._publish(client, is_deleted=False)
        self._publish(self._clients.pop(key), is_deleted=True)

    async def _is_answering(self, pod: Pod, application: Application) -> bool:
        try:
            await fetch(self._context.driver_session, driver_url(pod, application.ui_port, application.spark_id))
        except UnavailableError:
            return False
        return True

    async def _read_driver(self, key: AttemptKey, executor: SparkPod) -> tuple[Application, PodObservation] | None:
        if not (executor.owner and (body := await self._read_pod(key[0], executor.owner.name))):
            return None
        driver, observation = msgspec.json.decode(body, type=SparkPod), decode_observation(body)
        is_other = driver.metadata.uid != executor.owner.uid or driver.is_cluster_mode_driver
        if is_other or not (application := client_mode_application(executor, driver)):
            return None
        lifecycle = replace(observation.lifecycle, executor=None)
        return application, replace(observation, attempt=key, lifecycle=lifecycle)

    async def _read_pod(self, namespace: str, name: str) -> bytes | None:
        """Lists it by name, because the controller has no permission to get pods."""
        pods = Informer(self._context.cluster, names.POD, bytes, namespace, fieldSelector=f"metadata.name={name}")
        await pods.fill()
        return pods.get(name, namespace)

    def _publish(self, client: _Client, *, is_deleted: bool) -> None:
        self._context.pod_tracker.on_pod(client.driver, is_deleted)
        self._applications.update_plain_pod(client.application, is_deleted)
