"""Steady churn, and a count of what Elbowroom writes because of it."""

import asyncio
import contextlib
import itertools
import json
import random
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import NamedTuple

from benchmarks.scale import objects, plan
from benchmarks.scale.testbed import Testbed
from elbowroom.api import names
from lab import scenario
from lab.cache import LabError

_WRITTEN = {
    "summary": "/api/v1/namespaces/elbowroom/configmaps",
    "leases": "/apis/coordination.k8s.io/v1/namespaces/elbowroom/leases",
    "nodes": "/api/v1/nodes",
    "policies": "/apis/elbowroom.io/v1alpha1/sparkpolicies",
    "diagnoses": f"{scenario.ELBOWROOM_API}/sparkdiagnoses",
    "profiles": f"{scenario.ELBOWROOM_API}/sparkprofiles",
    "events": "/api/v1/namespaces/spark/events",
    "applications": scenario.APPLICATION_LIST,
}
OF_RUNS = ("diagnoses", "profiles", "events", "applications")


class Churn:
    """Ends runs and starts others in their place, replaces other pods, and changes the load of nodes."""

    def __init__(self, testbed: Testbed) -> None:
        self.ended_runs = 0
        self._testbed = testbed
        self._random = random.Random(1)
        self._applications = iter(plan.CHURNED_APPLICATIONS)
        self._nodes = itertools.cycle(self._random.sample(plan.CHURNED_NODES, len(plan.CHURNED_NODES)))

    @contextlib.asynccontextmanager
    async def running(self, *, ends_runs: bool = True) -> AsyncIterator[None]:
        """Leaving the block waits for the changes that have begun."""
        async with asyncio.TaskGroup() as changes:

            async def repeat(change: Callable[[], Coroutine[None, None, None]], seconds: float) -> None:
                while True:
                    changes.create_task(change())
                    await asyncio.sleep(seconds)

            timers = [
                changes.create_task(repeat(self._replace_other_pod, plan.SECONDS_PER_OTHER_POD)),
                changes.create_task(repeat(self._change_load, plan.SECONDS_PER_LOAD_CHANGE)),
            ]
            if ends_runs:
                timers.append(changes.create_task(repeat(self._replace_run, plan.SECONDS_PER_RUN)))
            yield
            for timer in timers:
                timer.cancel()

    async def _replace_run(self) -> None:
        testbed, number = self._testbed, next(self._applications)
        name = plan.application_name(number)
        for executor in range(1, plan.EXECUTORS + 1):
            await testbed.delete_pod(plan.executor_name(number, executor))
        await testbed.complete(number, pause=2)
        self.ended_runs += 1
        await testbed.call("DELETE", scenario.application_path(name))
        await testbed.delete_pod(f"{name}-driver")
        await testbed.add_application(number, run=1)
        await testbed.add_spark_pods(number, run=1)

    async def _replace_other_pod(self) -> None:
        node, number = next(self._nodes), plan.OTHER_PODS - 1
        await self._testbed.delete_pod(plan.other_pod_name(node, number))
        await asyncio.sleep(10)
        await self._testbed.add_pod(objects.other_pod(node, number), node)

    async def _change_load(self) -> None:
        await self._testbed.control(node=self._random.choice(plan.CHURNED_NODES), cores=self._random.uniform(0.2, 8))


class Writes(NamedTuple):
    """By the keys of `_WRITTEN`. The bytes are those of the objects as JSON, which etcd keeps until it is compacted."""

    number: Counter[str]
    size: Counter[str]


@contextlib.asynccontextmanager
async def counting_writes(testbed: Testbed) -> AsyncIterator[Writes]:
    """Watches every kind that Elbowroom writes. The churn itself writes only applications, and never a diagnosis."""
    writes = Writes(Counter(), Counter())

    async def count(kind: str, path: str, version: str) -> None:
        url = f"{testbed.lab.layout.host_url}{path}?watch=true&resourceVersion={version}"
        async with testbed.session.get(url, read_bufsize=2**20) as reply:
            async for line in reply.content:
                event = json.loads(line)
                is_deleted, annotations = event["type"] == "DELETED", event["object"]["metadata"].get("annotations", {})
                if kind != "applications" or (names.DIAGNOSIS in annotations and not is_deleted):
                    writes.number[kind] += 1
                    writes.size[kind] += 0 if is_deleted else len(line)
        raise LabError(f"the watch on {kind} ended, so writes went uncounted")

    async with asyncio.TaskGroup() as group:
        watches = []
        for kind, path in _WRITTEN.items():
            version = (await testbed.call("GET", f"{path}?limit=1"))["metadata"]["resourceVersion"]
            watches.append(group.create_task(count(kind, path, version)))
        yield writes
        for watch in watches:
            watch.cancel()
