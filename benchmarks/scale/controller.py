"""Measures how much the controller writes, and how soon it acts."""

import asyncio
import re
import time
from collections import Counter
from pathlib import Path
from statistics import median
from typing import NamedTuple

import zstandard
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.large_log import repeat_jobs
from benchmarks.scale import objects, plan
from benchmarks.scale.memory import is_read_by_worker
from benchmarks.scale.testbed import POLL_SECONDS, Testbed, concurrently, seconds_until
from elbowroom.api import names
from lab import replay, scenario
from lab.api import KubeApi

IDLE_SECONDS = 45
_WRITES = ("POST", "PUT", "PATCH", "APPLY", "DELETE")
_RECORDING = replay.RECORDINGS / "orders-large.zstd"
_ONSET_TIMEOUT_SECONDS = 150
_SMALL_LOGS = 5


async def settle(testbed: Testbed, running: int, attempts: int) -> None:
    """Starts Elbowroom, and waits until every attempt has its SparkDiagnosis and every driver has been polled."""
    since = time.time()
    testbed.webhook.start()
    testbed.controller.start()

    async def is_settled() -> bool:
        diagnoses = testbed.controller.metric("elbowroom_cached_objects", watch="elbowroom.io/v1alpha1/sparkdiagnoses")
        return diagnoses >= attempts and await testbed.control(since=since) >= running

    await seconds_until(is_settled, pause=3)


async def idle_writes(testbed: Testbed) -> Counter[str]:
    """Counts the API server's writes by resource, while nothing in the cluster changes."""
    before = _writes(testbed)
    await asyncio.sleep(IDLE_SECONDS)
    return _writes(testbed) - before


def _writes(testbed: Testbed) -> Counter[str]:
    found: Counter[str] = Counter()
    lines = (
        line for line in testbed.lab.api.get("/metrics").decode().splitlines() if "apiserver_request_total" in line
    )
    for sample in (sample for family in text_string_to_metric_families("\n".join(lines)) for sample in family.samples):
        if sample.labels["verb"] in _WRITES:
            found[sample.labels["resource"]] += int(sample.value)
    return found


async def onsets(testbed: Testbed) -> list[float]:
    """Overloads some nodes, and returns each affected application's seconds until its Event, or infinity."""
    began, executors, reported = dict[str, float](), plan.executors_by_node(), dict[str, float]()
    events = "/api/v1/namespaces/spark/events?fieldSelector=reason=CPUContention"
    pending, deadline = list(plan.OVERLOADED_NODES), time.time() + _ONSET_TIMEOUT_SECONDS
    while (pending or began.keys() - reported.keys()) and time.time() < deadline:
        if pending:
            await testbed.control(overload=(node := pending.pop()))
            began = {f"app-{number}": time.time() for number, _ in executors[node]} | began
        await asyncio.sleep(2)
        reported = {
            event["involvedObject"]["name"]: time.time() for event in (await testbed.call("GET", events))["items"]
        } | reported
    return [reported.get(name, float("inf")) - onset for name, onset in began.items()]


class LargeLog(NamedTuple):
    alone_seconds: float  # From a small run's end to its diagnosis.
    beside_seconds: float  # The same, while the large log is read.
    large_seconds: float  # From the large run's end to its diagnosis.


async def large_log(testbed: Testbed) -> LargeLog:
    """Measures whether reading a large event log delays the diagnosis of small runs."""
    with zstandard.open(_RECORDING) as file:
        small = file.read()
    with (path := testbed.lab.layout.event_logs / "spark-app-0").open("wb") as large:
        once, twice = (sum(map(len, repeat_jobs(small, copies))) for copies in (1, 2))
        large.writelines(repeat_jobs(small, plan.LARGE_LOG_BYTES // (twice - once) + 1))
    alone = await concurrently(lambda number: _end(testbed, f"app-{number}"), range(1, 1 + _SMALL_LOGS), 1)
    ending, beside = asyncio.create_task(_end(testbed, "app-0", has_log=True)), list[float]()
    await seconds_until(lambda: asyncio.to_thread(is_read_by_worker, testbed.controller.pid, path), pause=0.2)
    while not ending.done() and len(beside) < _SMALL_LOGS:
        beside.append(await _end(testbed, f"app-{1 + _SMALL_LOGS + len(beside)}"))
        await asyncio.sleep(0.2)
    return LargeLog(median(alone), median(beside), await ending)


async def _end(testbed: Testbed, name: str, *, has_log: bool = False) -> float:
    """Completes an application, and returns the seconds until its diagnosis annotation appears."""
    if not has_log:
        replay.write_event_log(testbed.lab, _RECORDING, f"spark-{name}")
    await testbed.set_state(name, "COMPLETED")
    return await seconds_until(lambda: _is_diagnosed(testbed, name), pause=0.1)


async def _is_diagnosed(testbed: Testbed, name: str) -> bool:
    application = await testbed.call("GET", scenario.application_path(name))
    return "Took " in application["metadata"]["annotations"].get(names.DIAGNOSIS, "")


async def restart_seconds(testbed: Testbed) -> float:
    """Times a restart: from a kill until every driver is polled and a run that ended meanwhile is diagnosed."""
    running, since = testbed.controller.metric("elbowroom_running_attempts") - 1, time.time()
    testbed.controller.stop()
    await asyncio.gather(_end(testbed, "app-20"), asyncio.to_thread(testbed.controller.start))

    async def has_read_all() -> bool:
        return await testbed.control(since=since + 1) >= running

    await seconds_until(has_read_all)
    return time.time() - since


class Churn(NamedTuple):
    """API writes, and the bytes that they put in etcd."""

    writes: float
    etcd_bytes: float


async def churn(testbed: Testbed) -> Churn:
    """Returns the cost of one run, beyond what the same run costs when Elbowroom ignores it."""
    ours, ignored = await _churn(testbed, "followed", {}), await _churn(testbed, "ignored", {names.IGNORE: "true"})
    return Churn(*((total - baseline) / plan.CHURNED_RUNS for total, baseline in zip(ours, ignored, strict=True)))


async def _churn(testbed: Testbed, prefix: str, annotations: dict[str, str]) -> Churn:
    async def run(number: int) -> None:
        body = objects.application(name := f"{prefix}-{number}", number, str(testbed.lab.layout.event_logs))
        body["metadata"]["annotations"] |= annotations
        await testbed.call("POST", scenario.APPLICATION_LIST, body)
        for state in ("SUBMITTED", "RUNNING"):
            await testbed.set_state(name, state)
            await asyncio.sleep(POLL_SECONDS / 2)
        await (testbed.set_state(name, "COMPLETED") if annotations else _end(testbed, name))
        await asyncio.sleep(1)
        await testbed.call("DELETE", scenario.application_path(name))

    def totals() -> Churn:
        writes = _writes(testbed)
        return Churn(writes.total() - writes["leases"], _etcd_bytes_written(testbed))

    before = totals()
    await concurrently(run, range(3000, 3000 + plan.CHURNED_RUNS), 20)
    return Churn(*(after - earlier for after, earlier in zip(totals(), before, strict=True)))


def _etcd_bytes_written(testbed: Testbed) -> float:
    """Returns the total size of etcd's writes, which is what it grows by until it is compacted."""
    command = Path(f"/proc/{testbed.lab.pid_of('etcd')}/cmdline").read_text()
    (url,) = re.findall(r"--listen-client-urls=([^\0]+)", command)
    (total,) = re.findall(
        r"\netcd_debugging_mvcc_total_put_size_in_bytes (\S+)",
        KubeApi(testbed.lab.layout, url).get("/metrics").decode(),
    )
    return float(total)
