"""A real control plane with its scheduler stopped, the fake kubelets and drivers, and an async client."""

import asyncio
import contextlib
import json
import os
import signal
import ssl
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import aiohttp

from benchmarks.scale import objects, plan
from elbowroom.api import names
from lab import replay, scenario
from lab.cache import LabError
from lab.cluster import Lab, temporary_lab
from lab.install import LocalProcess, installed_on_loopback, wait_until_executors_are_reviewed

T = TypeVar("T")
R = TypeVar("R")

POLL_SECONDS = 5  # The chart's default.
RECORDING = replay.RECORDINGS / "orders-large.zstd"


@dataclass
class Testbed:
    lab: Lab
    webhook: LocalProcess
    controller: LocalProcess
    session: aiohttp.ClientSession
    kubelet_ports: list[int]
    driver_ports: list[int]
    idle_webhook_port: int

    async def call(self, method: str, path: str, body: object = None) -> Any:
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        async with self.session.request(method, self.lab.layout.host_url + path, json=body, headers=headers) as reply:
            if reply.status >= 300:
                raise LabError(f"{method} {path}: {await reply.text()}")
            return await reply.json()

    async def control(self, **query: float) -> int:
        """Sends a command to the fakes, and returns the count that it asks for."""
        async with self.session.get(f"http://127.0.0.1:{self.driver_ports[0]}/control", params=query) as reply:
            return int(await reply.json())

    async def set_state(self, number: int, state: str, run: int = 0) -> None:
        path = scenario.application_path(plan.application_name(number))
        await self.call("PATCH", f"{path}/status", objects.application_status(number, state, run))

    async def add_application(self, number: int, run: int = 0) -> None:
        body = objects.application(number, str(self.lab.layout.event_logs), self.driver_ports[number])
        await self.call("POST", scenario.APPLICATION_LIST, body)
        await self.set_state(number, "RUNNING", run)

    async def add_spark_pods(self, number: int, run: int = 0) -> list[objects.Body]:
        """Starts an application's driver and then its executors."""
        pods = [await self.add_pod(objects.spark_pod(number, run=run), plan.node_of(number, 0))]
        for executor in range(1, plan.EXECUTORS + 1):
            body = objects.spark_pod(number, executor, pods[0]["metadata"]["uid"], run)
            pods.append(await self.add_pod(body, plan.node_of(number, executor)))
        return pods

    async def add_pod(self, body: objects.Body, node: int) -> objects.Body:
        body["spec"]["nodeName"] = plan.node_name(node)
        pod: objects.Body = await self.call("POST", scenario.PODS, body)
        await self.call("PATCH", f"{scenario.PODS}/{pod['metadata']['name']}/status", objects.running_status(pod))
        return pod

    async def delete_pod(self, name: str) -> None:
        await self.call("DELETE", f"{scenario.PODS}/{name}?gracePeriodSeconds=0")

    async def complete(self, number: int, run: int = 0, *, has_log: bool = False, pause: float = 0.1) -> float:
        """Completes an application, and returns the seconds until its diagnosis annotation appears."""
        if not has_log:
            replay.write_event_log(self.lab, RECORDING, objects.spark_id(number, run))
        await self.set_state(number, "COMPLETED", run)

        async def is_diagnosed() -> bool:
            application = await self.call("GET", scenario.application_path(plan.application_name(number)))
            return "Took " in application["metadata"]["annotations"].get(names.DIAGNOSIS, "")

        return await seconds_until(is_diagnosed, pause=pause)


async def concurrently(work: Callable[[T], Awaitable[R]], items: Iterable[T], clients: int = 16) -> list[R]:
    """Calls `work` on each item, from this many concurrent clients."""
    left = iter(items)

    async def client() -> list[R]:
        return [await work(item) for item in left]

    return [result for results in await asyncio.gather(*(client() for _ in range(clients))) for result in results]


async def seconds_until(check: Callable[[], Awaitable[object]], max_seconds: float = 600, pause: float = 1) -> float:
    began = time.monotonic()
    while not await check():
        if time.monotonic() - began > max_seconds:
            raise LabError(f"gave up after {max_seconds:.0f}s")
        await asyncio.sleep(pause)
    return time.monotonic() - began


@contextlib.contextmanager
def _fakes(lab: Lab, component: str) -> Iterator[list[list[int]]]:
    command = [sys.executable, "-m", "benchmarks.scale.fakes", str(lab.layout.keys), component]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield json.loads(process.stdout.readline())


@contextlib.asynccontextmanager
async def running_testbed() -> AsyncIterator[Testbed]:
    """Yields a testbed in which Elbowroom is installed but stopped."""
    with (
        temporary_lab(with_nodes=False) as lab,
        installed_on_loopback(lab, POLL_SECONDS) as (webhook, controller),
        _fakes(lab, "cluster") as (kubelets, drivers),
        _fakes(lab, "webhook") as ((idle_webhook,), _),
    ):
        policy = scenario.manifest("policy.yaml")
        policy["spec"]["eventLogs"]["allowedLocations"] = [str(lab.layout.event_logs)]
        lab.apply(policy)
        wait_until_executors_are_reviewed(lab)
        webhook.stop()
        controller.stop()
        for component in ("scheduler", "controller-manager"):  # They would take the two cores.
            os.kill(lab.pid_of(component), signal.SIGSTOP)
        # A cluster's control plane has machines of its own, so its garbage collection takes no CPU from Elbowroom.
        os.setpriority(os.PRIO_PGRP, os.getpgid(lab.pid_of("api-server")), 10)
        tls = ssl.create_default_context(cafile=lab.layout.keys / "ca.crt")
        tls.load_cert_chain(lab.layout.keys / "admin.crt", lab.layout.keys / "admin.key")
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls), timeout=aiohttp.ClientTimeout()
        ) as session:
            yield Testbed(lab, webhook, controller, session, kubelets, drivers, idle_webhook)
