"""Measures Elbowroom on a real API server with 1,000 nodes, 2,000 applications, 20,000 pods and 5,000 profiles."""

import asyncio
import json
import math
import time
from typing import Any

import numpy as np

from benchmarks.scale import controller, plan
from benchmarks.scale.admission import measure_admission
from benchmarks.scale.memory import ANALYSIS_LIBRARIES, peak_mb, sampling_workers
from benchmarks.scale.polling import polling_share
from benchmarks.scale.testbed import Testbed, running_testbed
from benchmarks.targets import format_targets

Figures = dict[str, Any]

_QUIETING_SECONDS = 120  # Until each node's counters have been read once, which each diagnosis notes.

_LIMITS = {
    "p99_ratio": 1.5,
    "unpatched": 0,
    "controller_mb": 500,  # The main process. Its workers are reported apart, and have no target.
    "webhook_mb": 250,
    "memory_growth": 2,
    "idle_writes": 0,
    "large_log_delay_ratio": 1.25,
    "restart_seconds": 60,
    "onset_p95_seconds": 60,
    "driver_core_share": 0.02,
}


def _memory(testbed: Testbed) -> list[float]:
    return [peak_mb(testbed.controller.pid), peak_mb(testbed.webhook.pid)]


async def _fill(testbed: Testbed) -> Figures:
    """Fills the cluster in two halves, and measures memory at each size in fresh processes."""
    sizes = []
    for which in (0, 1):
        testbed.webhook.stop()
        testbed.controller.stop()
        await testbed.add_half(which)
        await controller.settle(testbed, plan.half(plan.RUNNING, which).stop, plan.half(plan.APPLICATIONS, which).stop)
        sizes.append(_memory(testbed))
        print(
            f"Settled at {sizes[-1][0]:.0f} MB in the controller and {sizes[-1][1]:.0f} MB in the webhook.", flush=True
        )
    return {"memory_growth": max(whole / half for half, whole in zip(*sizes, strict=True))}


async def _idle(testbed: Testbed) -> Figures:
    await asyncio.sleep(_QUIETING_SECONDS)
    began, before = time.monotonic(), testbed.controller.metric("process_cpu_seconds_total")
    writes = await controller.idle_writes(testbed)
    cores = (testbed.controller.metric("process_cpu_seconds_total") - before) / (time.monotonic() - began)
    summary = await testbed.call("GET", "/api/v1/namespaces/elbowroom/configmaps/elbowroom-node-load")
    size = len(summary["data"]["load.json"])
    print(f"Idle for {controller.IDLE_SECONDS}s, it wrote {dict(writes)} and used {cores:.2f} cores.", flush=True)
    return {"idle_writes": writes.total() - writes["leases"], "controller_cores": cores, "summary_bytes": size}


async def _analysis(testbed: Testbed) -> Figures:
    """Ends runs of jobs that have profiles, so that the worker diagnoses each run and refits its job's models."""
    async with sampling_workers(testbed.controller.pid) as workers:
        churn = await controller.churn(testbed)
    async with sampling_workers(testbed.controller.pid) as large_workers:
        large = await controller.large_log(testbed)
    print(
        f"After {plan.CHURNED_RUNS} ordinary runs, the analysis worker peaked at {workers.peak_mb:.0f} MB, "
        f"and all workers together at {workers.total_mb:.0f} MB.\n"
        f"A small run was diagnosed in {large.alone_seconds:.1f}s, and in {large.beside_seconds:.1f}s beside a "
        f"{plan.LARGE_LOG_BYTES / 1e6:.0f} MB log. That log took {large.large_seconds:.0f}s, in a worker of "
        f"{large_workers.peak_mb:.0f} MB, and all workers together used {large_workers.total_mb:.0f} MB.",
        flush=True,
    )
    return {
        "writes_per_run": churn.writes,
        "etcd_kb_per_run": churn.etcd_bytes / 1e3,
        "worker_mb": workers.peak_mb,
        "all_workers_mb": max(workers.total_mb, large_workers.total_mb),
        "worker_missing_libraries": len(ANALYSIS_LIBRARIES - workers.libraries),
        "large_log_delay_ratio": large.beside_seconds / large.alone_seconds,
        "large_log_mb": large_workers.peak_mb,
    }


async def _detection(testbed: Testbed) -> Figures:
    onsets = await controller.onsets(testbed)
    print(f"Seconds from onset to Event: {' '.join(f'{seconds:.0f}' for seconds in sorted(onsets))}", flush=True)
    return {"onset_p95_seconds": float(np.quantile(onsets, 0.95, method="higher"))}


async def _admission(testbed: Testbed) -> Figures:
    latencies = await measure_admission(testbed)
    for name, latency in latencies.items():
        print(
            f"Creating {name}: p99 {latency.p99 * 1e3:.0f} ms, against {latency.idle_p99 * 1e3:.0f} ms "
            f"through a webhook that does nothing. {latency.unpatched} of {latency.created} lack our patch.",
            flush=True,
        )
    return {
        "p99_ratio": max(latency.p99 / latency.idle_p99 for latency in latencies.values()),
        "unpatched": sum(latency.unpatched for latency in latencies.values()),
    }


async def measure() -> Figures:
    async with running_testbed() as testbed:
        figures = await _fill(testbed) | await _idle(testbed) | await _analysis(testbed) | await _detection(testbed)
        controller_mb = _memory(testbed)[0]
        figures["restart_seconds"] = await controller.restart_seconds(testbed)
        figures["controller_mb"] = max(controller_mb, _memory(testbed)[0])
        figures |= await _admission(testbed)  # Last, since it nearly triples the applications.
        figures["webhook_mb"] = _memory(testbed)[1]
    return figures | {"driver_core_share": await polling_share()}


def main() -> None:
    figures = asyncio.run(measure())
    targets = {f"{name} at most {limit}": figures[name] <= limit for name, limit in _LIMITS.items()}
    targets["worker_mb includes pandas and scikit-learn"] = not figures.pop("worker_missing_libraries")
    print("Targets:", format_targets(targets))
    print(json.dumps({name: round(value, 3) if math.isfinite(value) else None for name, value in figures.items()}))


if __name__ == "__main__":
    main()
