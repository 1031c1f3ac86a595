"""Measures how soon the controller acts."""

import asyncio
import math
import time
from statistics import median
from typing import NamedTuple

import zstandard

from benchmarks.large_log import repeat_jobs
from benchmarks.scale import objects, plan
from benchmarks.scale.churn import Writes, counting_writes
from benchmarks.scale.fake_cluster import OVERLOAD_CORES
from benchmarks.scale.memory import is_read_by_worker
from benchmarks.scale.testbed import RECORDING, Testbed, concurrently, seconds_until

_ONSET_TIMEOUT_SECONDS = 200
_SECONDS_BETWEEN_ONSETS = 2
_SMALL_LOGS = 5
_DRIVER_INTERVAL_SECONDS = 45
_MAX_SETTLING_SECONDS = 1500
_MAX_QUIETING_SECONDS = 180


async def start(testbed: Testbed, applications: int, nodes: int) -> None:
    """Starts the controller, and waits until it has polled every driver and read every kubelet."""
    since = time.time()
    await asyncio.to_thread(testbed.controller.start)

    async def has_read_all() -> bool:
        if await testbed.control(since=since) < applications:
            return False
        metric = testbed.controller.metric
        return await asyncio.to_thread(lambda: metric("elbowroom_nodes") - metric("elbowroom_silent_nodes") >= nodes)

    await seconds_until(has_read_all)


async def settle(testbed: Testbed, applications: int) -> None:
    """Waits until every diagnosis notes that node statistics were read, and the controller has stopped writing."""
    since = time.time() - uptime(testbed)

    async def is_measured() -> bool:
        return await testbed.control(measured_since=since) >= applications

    await seconds_until(is_measured, _MAX_SETTLING_SECONDS)
    async with counting_writes(testbed) as writes:
        await wait_until_quiet(writes, _DRIVER_INTERVAL_SECONDS)


async def wait_until_quiet(writes: Writes, seconds: float) -> None:
    """Waits until only Leases have been written for this long. It goes on regardless after a few minutes."""
    began = changed = time.monotonic()
    while time.monotonic() < min(changed + seconds, began + _MAX_QUIETING_SECONDS):
        before = writes.number.total() - writes.number["leases"]
        await asyncio.sleep(1)
        if writes.number.total() - writes.number["leases"] > before:
            changed = time.monotonic()


def uptime(testbed: Testbed) -> float:
    return time.time() - testbed.controller.metric("process_start_time_seconds")


async def restart_seconds(testbed: Testbed, ended: int) -> float:
    """Times a restart: from a kill until everything is read again, and a run that ended meanwhile is diagnosed.

    `ended` applications were completed before.
    """
    began = time.monotonic()
    testbed.controller.stop()
    await asyncio.gather(testbed.complete(20, pause=1), start(testbed, plan.APPLICATIONS - ended - 1, plan.NODES))
    return time.monotonic() - began


class Onsets(NamedTuple):
    """Each affected application's seconds until its Event, or infinity."""

    visible: list[float]  # The node's kubelet reports the load.
    hidden: list[float]


async def onsets(testbed: Testbed) -> Onsets:
    began: dict[bool, dict[str, float]] = {False: {}, True: {}}  # By whether the load is hidden.
    reported: dict[str, float] = {}
    pending = sorted([*plan.OVERLOADED_NODES, *plan.HIDDEN_OVERLOADED_NODES])
    events = "/api/v1/namespaces/spark/events?fieldSelector=reason=CPUContention"
    deadline = time.time() + _ONSET_TIMEOUT_SECONDS
    while (pending or {*began[False], *began[True]} - reported.keys()) and time.time() < deadline:
        if pending:
            is_hidden = (node := pending.pop()) in plan.HIDDEN_OVERLOADED_NODES
            await (testbed.control(starve=node) if is_hidden else testbed.control(node=node, cores=OVERLOAD_CORES))
            for number, _ in plan.executors_by_node()[node]:
                began[is_hidden][plan.application_name(number)] = time.time()
        await asyncio.sleep(_SECONDS_BETWEEN_ONSETS)
        for event in (await testbed.call("GET", events))["items"]:
            reported.setdefault(event["involvedObject"]["name"], time.time())
    return Onsets(*([reported.get(name, math.inf) - at for name, at in times.items()] for times in began.values()))


class LargeLog(NamedTuple):
    alone_seconds: float  # From a small run's end to its diagnosis.
    beside_seconds: float  # The same, while the large log is read.
    large_seconds: float  # From the large run's end to its diagnosis.
    ended_runs: int


async def large_log(testbed: Testbed) -> LargeLog:
    """Measures whether reading a large event log delays the diagnosis of small runs."""
    path = testbed.lab.layout.event_logs / objects.spark_id(0)

    def write_log() -> None:
        with zstandard.open(RECORDING) as file, path.open("wb") as large:
            small = file.read()
            once, twice = (sum(map(len, repeat_jobs(small, copies))) for copies in (1, 2))
            large.writelines(repeat_jobs(small, plan.LARGE_LOG_BYTES // (twice - once) + 1))

    await asyncio.to_thread(write_log)
    alone = await concurrently(testbed.complete, range(1, 1 + _SMALL_LOGS), 1)
    ending, beside = asyncio.create_task(testbed.complete(0, has_log=True, pause=1)), list[float]()
    await seconds_until(lambda: asyncio.to_thread(is_read_by_worker, testbed.controller.pid, path), pause=0.2)
    while not ending.done() and len(beside) < _SMALL_LOGS:
        beside.append(await testbed.complete(1 + _SMALL_LOGS + len(beside)))
    return LargeLog(median(alone), median(beside), await ending, 1 + len(alone) + len(beside))
