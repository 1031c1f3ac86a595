"""Measures Elbowroom on a real API server, with the cluster and the churn that `plan` describes."""

import asyncio
import json
import math
import sys
import time
from typing import Any

import numpy as np

from benchmarks.scale import controller, plan, population
from benchmarks.scale.admission import measure_admission
from benchmarks.scale.churn import OF_RUNS, Churn, Writes, counting_writes
from benchmarks.scale.fake_cluster import KUBELET_REPLIES
from benchmarks.scale.memory import ANALYSIS_LIBRARIES, peak_mb, sampling_workers
from benchmarks.scale.polling import polling_share
from benchmarks.scale.testbed import Testbed, running_testbed
from benchmarks.targets import format_targets
from elbowroom.analysis.interference.usage import RETENTION_SECONDS

Figures = dict[str, Any]

_IDLE_SECONDS = 30
_COUNTED_SECONDS = 90

_LIMITS = {
    "p99_ratio": 1.25,
    "unpatched": 0,
    "controller_mb": 1000,  # The main process. Its workers are reported apart, and have no target.
    "webhook_mb": 300,
    "memory_growth": 2,
    "idle_writes": 0,
    "write_growth": 1.25,
    "large_log_delay_ratio": 1.25,
    "restart_seconds": 90,
    "onset_p95": 60,
    "driver_core_share": 0.02,
}


def _say(text: str) -> None:
    print(text, flush=True)


def _memory(testbed: Testbed) -> list[float]:
    return [peak_mb(testbed.controller.pid), peak_mb(testbed.webhook.pid)]


async def _grow(testbed: Testbed, which: int) -> list[float]:
    """Adds half of the cluster, and returns the memory of fresh processes that have taken it up."""
    testbed.webhook.stop()
    testbed.controller.stop()
    await population.add_half(testbed, which)
    await asyncio.to_thread(testbed.webhook.start)
    await controller.start(testbed, plan.half(plan.APPLICATIONS, which).stop, plan.half(plan.NODES, which).stop)
    await controller.settle(testbed, plan.half(plan.APPLICATIONS, which).stop)
    memory = _memory(testbed)
    _say(f"Settled at {memory[0]:.0f} MB in the controller and {memory[1]:.0f} MB in the webhook.")
    return memory


async def _idle(testbed: Testbed) -> Figures:
    async with counting_writes(testbed) as writes:
        await asyncio.sleep(_IDLE_SECONDS)
    shards = await testbed.call("GET", "/api/v1/namespaces/elbowroom/configmaps?labelSelector=elbowroom.io/node-load")
    _say(f"Without churn for {_IDLE_SECONDS}s, it wrote {dict(writes.number)}.")
    return {
        "idle_writes": writes.number.total() - writes.number["leases"],
        "summary_bytes": sum(len(shard["data"]["load.json"]) for shard in shards["items"]),
    }


async def _churn_writes(testbed: Testbed, churn: Churn) -> tuple[Writes, int]:
    """Returns the writes that a fixed amount of churn causes, and the runs that it ended."""
    before = churn.ended_runs
    async with counting_writes(testbed) as writes:
        async with churn.running():
            await asyncio.sleep(_COUNTED_SECONDS)
        await controller.wait_until_quiet(writes, _IDLE_SECONDS)
    kinds = ", ".join(f"{kind} {count} ({writes.size[kind] / 1e3:.0f} kB)" for kind, count in writes.number.items())
    _say(f"{_COUNTED_SECONDS}s of churn ended {churn.ended_runs - before} runs, and caused these writes: {kinds}.")
    return writes, churn.ended_runs - before


def _write_figures(half: Writes, whole: Writes, runs: int) -> Figures:
    return {
        "write_growth": whole.size.total() / half.size.total(),
        "writes_per_second": whole.number.total() / _COUNTED_SECONDS,
        "etcd_kb_per_second": whole.size.total() / 1e3 / _COUNTED_SECONDS,
        "summary_kb_per_second": whole.size["summary"] / 1e3 / _COUNTED_SECONDS,
        "writes_per_run": sum(whole.number[kind] for kind in OF_RUNS) / runs,
        "etcd_kb_per_run": sum(whole.size[kind] for kind in OF_RUNS) / 1e3 / runs,
    }


async def _fill_buffers(testbed: Testbed, until: float) -> Figures:
    """The runs that end meanwhile have profiles, so the worker diagnoses each run and refits its job's models."""
    began, before = time.monotonic(), testbed.controller.metric("process_cpu_seconds_total")
    async with sampling_workers(testbed.controller.pid) as workers:
        await asyncio.sleep(max(until - began, _COUNTED_SECONDS))
    cores = (testbed.controller.metric("process_cpu_seconds_total") - before) / (time.monotonic() - began)
    _say(f"Under churn it used {cores:.2f} cores, and its analysis worker peaked at {workers.peak_mb:.0f} MB.")
    return {
        "controller_cores": cores,
        "worker_mb": workers.peak_mb,
        "worker_missing_libraries": len(ANALYSIS_LIBRARIES - workers.libraries),
    }


async def _detection(testbed: Testbed) -> Figures:
    onsets = await controller.onsets(testbed)
    for kind, found in onsets._asdict().items():
        _say(f"Seconds from a {kind} onset to its Event: {' '.join(f'{seconds:.0f}' for seconds in sorted(found))}")
    visible, hidden = (float(np.quantile(found, 0.95, method="higher")) for found in onsets)
    return {"onset_p95": visible, "onset_p95_seconds": visible, "hidden_onset_p95": hidden}


async def _large_log(testbed: Testbed) -> tuple[Figures, int]:
    async with sampling_workers(testbed.controller.pid) as workers:
        large = await controller.large_log(testbed)
    _say(
        f"A small run was diagnosed in {large.alone_seconds:.1f}s, and in {large.beside_seconds:.1f}s beside a "
        f"{plan.LARGE_LOG_BYTES / 1e6:.0f} MB log. That log took {large.large_seconds:.0f}s, in a worker of "
        f"{workers.peak_mb:.0f} MB, and all workers together used {workers.total_mb:.0f} MB."
    )
    ratio = large.beside_seconds / large.alone_seconds
    figures = {"large_log_delay_ratio": ratio, "large_log_mb": workers.peak_mb, "all_workers_mb": workers.total_mb}
    return figures, large.ended_runs


async def _admission(testbed: Testbed, churn: Churn) -> Figures:
    async with churn.running(ends_runs=False):
        latencies = await measure_admission(testbed)
    for name, latency in latencies.items():
        _say(
            f"Creating {name}: p99 {latency.p99 * 1e3:.0f} ms, against {latency.idle_p99 * 1e3:.0f} ms "
            f"through a webhook that does nothing. The median is {latency.median_ratio:.2f} times as long. "
            f"{latency.unpatched} of {latency.created} lack our patch."
        )
    return {
        "p99_ratio": max(latency.p99 / latency.idle_p99 for latency in latencies.values()),
        "unpatched": sum(latency.unpatched for latency in latencies.values()),
    }


async def measure() -> Figures:
    async with running_testbed() as testbed:
        churn, half_memory = Churn(testbed), await _grow(testbed, 0)
        half_writes, _ = await _churn_writes(testbed, churn)
        memory = await _grow(testbed, 1)
        buffers_full = time.monotonic() + RETENTION_SECONDS - controller.uptime(testbed)
        figures: Figures = {"nodes": testbed.controller.metric("elbowroom_nodes"), "pods": plan.PODS}
        figures["memory_growth"] = max(whole / half for half, whole in zip(half_memory, memory, strict=True))
        figures |= await _idle(testbed) | _write_figures(half_writes, *await _churn_writes(testbed, churn))
        large_log, ended = await _large_log(testbed)
        async with churn.running():
            figures |= large_log | await _fill_buffers(testbed, buffers_full) | await _detection(testbed)
            controller_mb = _memory(testbed)[0]
            figures["restart_seconds"] = await controller.restart_seconds(testbed, ended)
        figures["controller_mb"] = max(controller_mb, _memory(testbed)[0])
        figures |= await _admission(testbed, churn)  # Last, since it triples the applications.
        figures["webhook_mb"] = _memory(testbed)[1]
    return figures | {"driver_core_share": await polling_share()}


def main() -> None:
    if not KUBELET_REPLIES.is_dir():
        sys.exit(f"This benchmark needs real kubelets' replies, in {KUBELET_REPLIES}.")
    figures = asyncio.run(measure())
    targets = {f"{name} at most {limit}": figures[name] <= limit for name, limit in _LIMITS.items()}
    targets["worker_mb includes pandas and scikit-learn"] = not figures.pop("worker_missing_libraries")
    print("Targets:", format_targets(targets))
    print(json.dumps({name: round(value, 3) if math.isfinite(value) else None for name, value in figures.items()}))


if __name__ == "__main__":
    main()
