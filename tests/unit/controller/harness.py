"""A controller Context on a fake cluster, and builders for the objects in it."""

import asyncio
import functools

from elbowroom.api import names
from elbowroom.api.applications.adapters import KUBEFLOW
from elbowroom.api.meta import kubernetes_time
from elbowroom.controller import worker_tasks
from elbowroom.controller.context import Context, ControllerOptions
from elbowroom.controller.log_reader import LogReader
from elbowroom.kube.fetch import UnavailableError
from elbowroom.kube.kubelet import KubeletAccess
from elbowroom.kube.state import ClusterState
from tests.builders import START, manifest
from tests.unit.kube.fakes import FakeClock, FakeCluster

DAY = 86400
OPTIONS = ControllerOptions(
    namespace="elbowroom",
    host=None,
    port=0,
    access=KubeletAccess.OFF,
    poll_seconds=5,
    excluded=frozenset({"excluded"}),
    watched=frozenset(),
    identity="test",
    lease_seconds=30,
    webhook_host=None,
    certificate_seconds=3600,
)


def in_event_loop(test):
    """Runs an async test function."""
    return functools.wraps(test)(lambda *arguments, **fixtures: asyncio.run(test(*arguments, **fixtures)))


def timestamp(seconds):
    return kubernetes_time(seconds).isoformat()


class InlineWorker:
    async def call(self, task, *arguments):
        return getattr(worker_tasks, task)(*arguments)


class FakeKubelets:
    is_enabled = True

    def __init__(self):
        self.summaries = {}  # By node name: a reading, or an exception to raise.

    async def read_summary(self, node):
        summary = self.summaries.get(node.metadata.name, UnavailableError("the connection failed"))
        if isinstance(summary, Exception):
            raise summary
        return summary


class Harness:
    def __init__(self):
        self.cluster, self.clock, self.kubelets = FakeCluster(), FakeClock(), FakeKubelets()
        self.state = ClusterState(self.cluster, OPTIONS.namespace)
        self.context = Context(self.state, self.kubelets, None, OPTIONS, self.clock)
        self.context.worker = InlineWorker()
        self.context.logs = LogReader(self.context.worker)

    async def sync(self):
        await self.cluster.sync(self.state)

    async def set_application(self, state, name="etl", submission="first", namespace="spark", **fields):
        """Creates a SparkApplication or changes its status, as the Spark operator would. Returns it as cached."""
        body = manifest(name, namespace, **fields)
        body["metadata"] |= {"uid": f"uid-{name}", "creationTimestamp": timestamp(START)}
        if known := self.state.applications.get(name, namespace):
            body["metadata"].setdefault("annotations", self.annotations(known.name))
        status = {"applicationState": {"state": state}, "submissionID": submission, "sparkApplicationId": "clean"}
        ended = {"terminationTime": timestamp(self.clock.time)} if state in ("COMPLETED", "FAILED") else {}
        self.cluster.add(KUBEFLOW.kind, body | {"status": status | ended if state else {}})
        await self.sync()
        return self.state.applications.get(name, namespace)

    def add_policy(self, name="default", **spec):
        return self.cluster.add(names.SPARK_POLICY, {"metadata": {"name": name, "generation": 1}, "spec": spec})

    def add_diagnosis(self, name, days_ago=None, namespace="spark", spec=None, **status):
        """Adds a diagnosis that completed some days ago, or else one that is still running."""
        ended = {"phase": "Completed", "ended": timestamp(START - (days_ago or 0) * DAY)}
        body = {
            "metadata": {"name": name, "namespace": namespace},
            "spec": {"application": name, "applicationUid": name, "submission": "first", "job": name} | (spec or {}),
            "status": ({"phase": "Running"} if days_ago is None else ended) | status,
        }
        return self.cluster.add(names.SPARK_DIAGNOSIS, body)

    def annotations(self, name="etl"):
        (body,) = (body for body in self.cluster.items(KUBEFLOW.kind) if body["metadata"]["name"] == name)
        return body["metadata"].get("annotations", {})

    def statuses(self):
        return [diagnosis["status"] for diagnosis in self.cluster.items(names.SPARK_DIAGNOSIS)]

    def event_reasons(self):
        return [event["reason"] for event in self.cluster.items(names.EVENT)]


def reasons(status):
    """Each condition's reason, by its type."""
    return {condition["type"]: condition["reason"] for condition in status.get("conditions", [])}
