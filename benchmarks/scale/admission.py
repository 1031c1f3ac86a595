"""Compares the latency of creating objects through Elbowroom's webhook and through one that does nothing."""

import asyncio
import copy
import json
import os
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from benchmarks.scale import objects, plan
from benchmarks.scale.testbed import Testbed, concurrently
from elbowroom.kube import webhook_config
from lab import scenario
from lab.install import WEBHOOK_CONFIGURATIONS

_IDLE = "idle-webhook"


class Latency(NamedTuple):
    p99: float
    idle_p99: float
    median_ratio: float
    created: int
    unpatched: int


class _Resource(NamedTuple):
    collection: str
    body: Callable[[int], objects.Body]
    patched_with: str


_RESOURCES = {
    "applications": _Resource(
        scenario.APPLICATION_LIST,
        lambda number: objects.application(number, "/logs"),
        "90% between",  # A prediction, and not just a remark that there is none.
    ),
    "executors": _Resource(
        scenario.PODS,
        lambda number: objects.spark_pod(plan.APPLICATIONS // 2 + number % (plan.APPLICATIONS // 2), number),
        "-pressure",
    ),
}


async def measure_admission(testbed: Testbed) -> dict[str, Latency]:
    """Alternates between the webhooks in short rounds, so that the API server's pauses affect both alike."""
    os.setpriority(os.PRIO_PROCESS, testbed.controller.pid, 19)  # On a cluster it has cores of its own.
    await _add_idle_webhooks(testbed)
    numbers = count(10_000)
    results: dict[tuple[str, bool], list[tuple[float, bool]]] = defaultdict(list)
    for name, resource in _RESOURCES.items():
        for turn in range(1 + plan.ROUNDS[name]):
            for is_ours in (turn % 2 == 0, turn % 2 == 1):
                bodies = [resource.body(next(numbers)) for _ in range(plan.CREATED_IN_A_ROUND)]
                for body in () if is_ours else bodies:
                    body["metadata"].setdefault("labels", {})[_IDLE] = "true"
                timed = await _create(testbed, resource, bodies)
                results[name, is_ours] += timed if turn else []  # The first opens the connections.
    return {name: _latency(results[name, True], results[name, False]) for name in _RESOURCES}


def _latency(ours: list[tuple[float, bool]], idle: list[tuple[float, bool]]) -> Latency:
    (median, p99), (idle_median, idle_p99) = (
        np.quantile([seconds for seconds, _ in timed], [0.5, 0.99]).tolist() for timed in (ours, idle)
    )
    return Latency(p99, idle_p99, median / idle_median, len(ours), sum(not is_patched for _, is_patched in ours))


async def _add_idle_webhooks(testbed: Testbed) -> None:
    """Registers no-op copies of Elbowroom's webhooks, and routes the objects that have a label to them."""
    for name in webhook_config.REVIEWED_RESOURCES:
        ours = await testbed.call("GET", f"{WEBHOOK_CONFIGURATIONS}/{name}")
        (hook,) = ours["webhooks"]
        idle = copy.deepcopy(hook)
        idle["clientConfig"]["url"] = f"https://127.0.0.1:{testbed.idle_webhook_port}"
        for webhook, operator in ((hook, "DoesNotExist"), (idle, "Exists")):
            webhook["objectSelector"]["matchExpressions"] = [{"key": _IDLE, "operator": operator}]
        await testbed.call("PUT", f"{WEBHOOK_CONFIGURATIONS}/{name}", ours)
        await testbed.call("POST", WEBHOOK_CONFIGURATIONS, {"metadata": {"name": f"{name}-idle"}, "webhooks": [idle]})
    await asyncio.sleep(2)


async def _create(testbed: Testbed, resource: _Resource, bodies: list[objects.Body]) -> list[tuple[float, bool]]:
    async def create(body: objects.Body) -> tuple[float, bool]:
        began = time.monotonic()
        made = await testbed.call("POST", resource.collection, body)
        return time.monotonic() - began, resource.patched_with in json.dumps(made)

    return await concurrently(create, bodies, plan.CLIENTS)
