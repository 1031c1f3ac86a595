"""Fake kubelets and drivers, each on its own loopback port, or a webhook that does nothing.

Run as `python -m benchmarks.scale.fakes KEYS (cluster | webhook)`. It prints its ports, and runs until stdin closes.
"""

import asyncio
import json
import resource
import socket
import ssl
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from aiohttp import web

from benchmarks.scale import plan

_HISTORY_SECONDS = 600
_HEALTHY, _STARVED, _IDLE = 0.9, 0.3, 0.2
_OTHER_COUNTERS = ("cpu_cfs_periods_total", "fs_reads_bytes_total", "network_receive_bytes_total")


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


class FakeCluster:
    def __init__(self) -> None:
        self._began = time.time() - _HISTORY_SECONDS
        self._overloaded_since: dict[int, float] = {}
        self._polled: dict[int, float] = {}
        self._executors = plan.executors_by_node()

    def _cpu_usage(self, node: int) -> Iterator[tuple[str, float, float]]:
        """Yields each pod's name, with its CPU usage before and after the node is overloaded."""
        executors = self._executors[node]
        yield from ((f"app-{number}-exec-{executor}", _HEALTHY, _STARVED) for number, executor in executors)
        yield from ((f"other-{node}-{number}", _IDLE, _IDLE) for number in range(1, plan.OTHER_PODS))
        yield f"other-{node}-0", _IDLE, plan.NODE_CORES - len(executors) * _STARVED - (plan.OTHER_PODS - 1) * _IDLE

    def summary(self, node: int) -> str:
        now, uses = (
            _timestamp(time.time()),
            {pod: cores[node in self._overloaded_since] for pod, *cores in self._cpu_usage(node)},
        )

        def cpu(cores: float) -> dict[str, object]:
            return {"cpu": {"time": now, "usageNanoCores": int(cores * 1e9)}, "memory": {"rssBytes": 2**33}}

        pods = [{"podRef": {"namespace": "spark", "name": pod}} | cpu(cores) for pod, cores in uses.items()]
        return json.dumps({"node": cpu(sum(uses.values())), "pods": pods})

    def counters(self, node: int) -> str:
        now, lines, total = time.time(), [f"machine_cpu_cores {plan.NODE_CORES}", "machine_memory_bytes 6.8e+10"], 0.0
        onset, when = self._overloaded_since.get(node, now), f"{now * 1e3:.0f}"
        for pod, before, after in self._cpu_usage(node):
            total += (used := before * (onset - self._began) + after * (now - onset))
            values = {"cpu_usage_seconds_total": used, "memory_working_set_bytes": 2**28} | dict.fromkeys(
                _OTHER_COUNTERS, int(now)
            )
            for group in (f"/kubepods/{pod}", f"/kubepods/{pod}/main"):
                who = f'id="{group}",namespace="spark",pod="{pod}"'
                lines += [f"container_{name}{{{who}}} {value:f} {when}" for name, value in values.items()]
        return "\n".join([*lines, f'container_cpu_usage_seconds_total{{id="/"}} {total:f} {when}', ""])

    def driver(self, application: int, request: web.Request) -> str:
        self._polled[application] = time.time()
        ended = int((time.time() - self._began) / plan.TASK_SECONDS) * plan.EXECUTORS
        if request.path.endswith("/allexecutors"):
            return json.dumps([{"id": str(number + 1), "totalCores": 1} for number in range(plan.EXECUTORS)])
        if request.path.endswith("/stages"):
            stage = {"stageId": 0, "attemptId": 0, "status": "ACTIVE", "numTasks": 20_000, "numCompleteTasks": ended}
            return json.dumps([stage | {"shuffleWriteBytes": ended}])
        if request.path.endswith("/jobs"):
            return json.dumps([{"status": "RUNNING", "stageIds": [0]}])
        if request.path.endswith("/environment"):
            return json.dumps({"sparkProperties": []})
        if not request.query:
            return json.dumps({"attempts": [{"appSparkVersion": "4.3.0"}]})
        first = int(request.query["offset"])
        rows = range(first, min(first + int(request.query["length"]), ended))
        return json.dumps([self._task(application, row) for row in rows])

    def _task(self, application: int, row: int) -> dict[str, object]:
        wave, executor = divmod(row, plan.EXECUTORS)
        launched, milliseconds = self._began + wave * plan.TASK_SECONDS, 1000 * plan.TASK_SECONDS
        is_starved = launched >= self._overloaded_since.get(plan.node_of(application, executor + 1), launched + 1)
        share = _STARVED if is_starved else _HEALTHY
        times = {"executorRunTime": milliseconds, "executorCpuTime": int(share * milliseconds * 1e6)}
        times |= {"executorDeserializeTime": int(4 / share), "executorDeserializeCpuTime": 4_000_000}
        known = {"taskId": row, "index": row, "executorId": str(executor + 1), "status": "SUCCESS"}
        return known | {
            "launchTime": _timestamp(launched).replace("+00:00", "GMT"),
            "duration": milliseconds,
            "taskMetrics": times,
        }

    def control(self, request: web.Request) -> str:
        if "overload" in request.query:
            self._overloaded_since[int(request.query["overload"])] = time.time()
        return json.dumps(sum(polled > float(request.query.get("since", 0)) for polled in self._polled.values()))


async def _listen(runner: web.BaseRunner, count: int, tls: ssl.SSLContext | None) -> list[int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    for listener in sockets:
        await web.SockSite(runner, listener, ssl_context=tls).start()
    return [listener.getsockname()[1] for listener in sockets]


async def _serve(keys: Path, role: str) -> None:
    tls, cluster = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), FakeCluster()
    tls.load_cert_chain(keys / "loopback.crt", keys / "loopback.key")
    numbers: dict[int, int] = {}

    async def answer(request: web.Request) -> web.Response:
        if request.method == "POST":
            review = await request.json()
            return web.json_response({"response": {"uid": review.pop("request")["uid"], "allowed": True}} | review)
        number = numbers[request.get_extra_info("sockname")[1]]
        if request.path.startswith("/api/"):
            return web.Response(text=cluster.driver(number, request))
        if request.path == "/control":
            return web.Response(text=cluster.control(request), content_type="application/json")
        return web.Response(text=cluster.summary(number) if "summary" in request.path else cluster.counters(number))

    application = web.Application()
    application.router.add_route("*", "/{path:.*}", answer)
    await (runner := web.AppRunner(application, access_log=None)).setup()
    counts = (plan.NODES, plan.RUNNING) if role == "cluster" else (1, 0)
    ports = [await _listen(runner, counts[0], tls), await _listen(runner, counts[1], None)]
    numbers |= {port: number for kind in ports for number, port in enumerate(kind)}
    print(json.dumps(ports), flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    asyncio.run(_serve(Path(sys.argv[1]), sys.argv[2]))
