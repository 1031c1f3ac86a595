"""What the fake kubelets and drivers answer. A kubelet's replies are a real one's, with this cluster's pods in them."""

import json
import math
import re
import time
import zlib
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import zstandard

from benchmarks.recording import PUBLIC_DATA
from benchmarks.scale import plan

KUBELET_REPLIES = PUBLIC_DATA / "kubelet"
OVERLOAD_CORES = 13.5  # A neighbour that uses this much fills the node, and starves its executors.
_HOUSEKEEPING_SECONDS = 12  # A kubelet measures its pods only this often.
_HISTORY_SECONDS = 600
_SLOWDOWN = 3
_HEALTHY, _STARVED, _IDLE = 0.9, 0.9 / _SLOWDOWN, 0.2  # Cores.
_EXECUTORS_PER_NODE = plan.APPLICATIONS * plan.EXECUTORS // plan.NODES
_PODS_PER_NODE = _EXECUTORS_PER_NODE + plan.OTHER_PODS
_CHANGING_METRICS = (
    "container_cpu_usage_seconds_total",
    "container_pressure_cpu_stalled_seconds_total",
    "container_memory_working_set_bytes",
    "container_memory_total_active_file_bytes",
    "container_fs_reads_bytes_total",
    "container_fs_writes_bytes_total",
    "container_network_receive_bytes_total",
    "container_cpu_cfs_",
    "container_pressure_io_stalled",
    "container_pressure_memory_stalled",
)
# Spark's rows have many more fields than Elbowroom reads. This padding gives them their real size.
_TASK_BYTES, _EXECUTOR_BYTES, _STAGE_BYTES, _ENVIRONMENT_BYTES = 1700, 2100, 3600, 33_000


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _padding(size: int) -> str:
    return "".join(f',\n  "unreadField{number:03}" : 0' for number in range(size // 24))


_TASK = (
    '{"taskId": %d, "index": %d, "executorId": "%d", "status": "%s", "launchTime": "%s", "duration": %d, '
    '"taskMetrics": {"executorRunTime": %d, "executorCpuTime": %d, "executorDeserializeTime": %d, '
    '"executorDeserializeCpuTime": 4000000, "jvmGcTime": 7, "inputMetrics": {"bytesRead": 49294, "recordsRead": 10000},'
    '"outputMetrics": {}, "shuffleReadMetrics": {}, "shuffleWriteMetrics": {"bytesWritten": 1710, "writeTime": 3842811}'
    f"{_padding(_TASK_BYTES - 450)}}}}}"
)
_EXECUTORS = ",".join(
    f'{{"id": "{number + 1}", "totalCores": 1{_padding(_EXECUTOR_BYTES)}}}' for number in range(plan.EXECUTORS)
)
_STAGE = (
    '[{"stageId": 0, "attemptId": 0, "status": "ACTIVE", "numTasks": 20000, "numCompleteTasks": %d, '
    f'"numActiveTasks": {plan.EXECUTORS}, "shuffleWriteBytes": %d{_padding(_STAGE_BYTES)}}}]'
)
_ENVIRONMENT = f'{{"sparkProperties": []{_padding(_ENVIRONMENT_BYTES)}}}'


class _Templates(NamedTuple):
    """Format strings for a node. The real node's first pods stand for ours, and its others stay as they were."""

    summary: str
    changing_counters: str
    constant_counters: bytes


def _read_templates() -> _Templates:
    with zstandard.open(KUBELET_REPLIES / "1.35-summary.json.zst") as file:
        summary = json.load(file)
    with zstandard.open(KUBELET_REPLIES / "1.35-cadvisor.prom.zst", "rt") as file:
        lines = re.sub(r"(\nmachine_cpu_cores\S*) \S+", rf"\1 {plan.NODE_CORES}", file.read()).splitlines(True)
    summary["node"]["cpu"] |= {"time": "%(time)s", "usageNanoCores": "<%(node)d>"}
    slots = {}
    for slot, pod in enumerate([pod for pod in summary["pods"] if pod.get("containers")][:_PODS_PER_NODE]):
        slots[pod["podRef"]["name"]] = slot
        pod["podRef"] |= {"namespace": "spark", "name": f"%(name{slot})s"}
        pod["cpu"] |= {"time": "%(time)s", "usageNanoCores": f"<%(cpu{slot})d>"}
        pod["cpu"]["psi"]["full"]["avg10"] = 0  # Some of the real pods are throttled.

    def template(line: str) -> str:
        series, value, _ = line.replace("%", "%%").rsplit(" ", 2)
        pod = re.search(r'namespace="[^"]*",pod="([^"]*)"', series)
        if pod and (slot := slots.get(pod[1])) is not None:
            series = series.replace(pod[0], f'namespace="spark",pod="%(name{slot})s"')
            series = re.sub(r'container="[^"]+"', 'container="spark-kubernetes-executor"', series)
            value = f"%(cpu{slot})f" if "cpu_usage" in series else value
            value = f"%(stall{slot})f" if "cpu_stalled" in series else value
        elif "cpu_usage" in series and 'id="/"' in series:
            value = "%(node)f"
        return f"{series} {value} %(time)d\n"

    return _Templates(
        re.sub(r'"<(%\(\w+\)d)>"', r"\1", json.dumps(summary, indent=1)),
        "".join(template(line) for line in lines if line.startswith(_CHANGING_METRICS)),
        "".join(line for line in lines if not line.startswith(_CHANGING_METRICS)).encode(),
    )


class FakeCluster:
    def __init__(self) -> None:
        self._began = time.time() - _HISTORY_SECONDS
        self._templates = _read_templates()
        self._gzip = zlib.compressobj(1, wbits=zlib.MAX_WBITS | 16)
        self._gzip_prefix = self._gzip.compress(self._templates.constant_counters) + self._gzip.flush(zlib.Z_SYNC_FLUSH)
        self._neighbour_cores = {node: [(self._began, _IDLE)] for node in range(plan.NODES)}  # From each time on.
        self._starved_since: dict[int, float] = {}
        self._polled: dict[int, float] = {}  # These two are by application.
        self._measured: dict[int, float] = {}

    def set_load(self, node: int, cores: float) -> None:
        self._neighbour_cores[node].append((time.time(), cores))
        if cores >= OVERLOAD_CORES:
            self.starve(node)

    def starve(self, node: int) -> None:
        self._starved_since.setdefault(node, time.time())

    def drivers_polled_since(self, since: float) -> int:
        return sum(polled > since for polled in self._polled.values())

    def applications_measured_since(self, since: float) -> int:
        """Those on whose nodes any counters were read."""
        return sum(measured > since for measured in self._measured.values())

    def summary(self, node: int) -> bytes:
        now = self._last_measured(node)
        before, after = (self._cpu_seconds(node, moment) for moment in (now - _HOUSEKEEPING_SECONDS, now))
        rates = [1e9 * (end - start) / _HOUSEKEEPING_SECONDS for start, end in zip(before, after, strict=True)]
        return (self._templates.summary % (self._fields(node, rates) | {"time": _timestamp(now)})).encode()

    def counters(self, node: int) -> bytes:
        """Compressed, as a kubelet sends them."""
        self._measured |= {application: time.time() for application, _ in plan.executors_by_node()[node]}
        now = self._last_measured(node)
        stalled = (_HEALTHY - _STARVED) * self._starved_seconds(node, now)
        stalls = {f"stall{slot}": stalled * (slot < _EXECUTORS_PER_NODE) for slot in range(_PODS_PER_NODE)}
        fields = self._fields(node, self._cpu_seconds(node, now)) | stalls | {"time": now * 1e3}
        gzip = self._gzip.copy()
        return self._gzip_prefix + gzip.compress((self._templates.changing_counters % fields).encode()) + gzip.flush()

    def driver(self, application: int, path: str, query: dict[str, str]) -> str:
        self._polled[application] = time.time()
        started = self._started_tasks(application)
        if path.endswith("/allexecutors"):
            return f"[{_EXECUTORS}]"
        if path.endswith("/stages"):
            return _STAGE % (len(started) - plan.EXECUTORS, len(started))
        if path.endswith("/jobs"):
            return json.dumps([{"status": "RUNNING", "stageIds": [0]}])
        if path.endswith("/environment"):
            return _ENVIRONMENT
        if not query:
            return json.dumps({"attempts": [{"appSparkVersion": "4.3.0"}]})
        first = int(query["offset"])
        rows = range(first, min(first + int(query["length"]), len(started)))
        return f"[{','.join(self._task(application, row, started[row]) for row in rows)}]"

    def _last_measured(self, node: int) -> float:
        now = time.time()
        return now - (now + node) % _HOUSEKEEPING_SECONDS

    def _starved_seconds(self, node: int, until: float) -> float:
        return max(until - self._starved_since.get(node, until), 0)

    def _cpu_seconds(self, node: int, until: float) -> list[float]:
        """The CPU time of the node's executors and then of its other pods, the first of which is the neighbour."""
        age, neighbour, previous = until - self._began, 0.0, 0.0
        for since, cores in self._neighbour_cores[node]:
            neighbour, previous = neighbour + (cores - previous) * max(until - since, 0), cores
        executor = _HEALTHY * age - (_HEALTHY - _STARVED) * self._starved_seconds(node, until)
        return [*[executor] * _EXECUTORS_PER_NODE, neighbour, *[_IDLE * age] * (plan.OTHER_PODS - 1)]

    def _fields(self, node: int, cpu: list[float]) -> dict[str, object]:
        pods = [plan.executor_name(*executor) for executor in plan.executors_by_node()[node]]
        pods += [plan.other_pod_name(node, number) for number in range(plan.OTHER_PODS)]
        fields: dict[str, object] = {"node": sum(cpu)}
        for slot, (name, used) in enumerate(zip(pods, cpu, strict=True)):
            fields[f"name{slot}"], fields[f"cpu{slot}"] = name, used
        return fields

    def _first_starved_wave(self, application: int, executor: int) -> float:
        since = self._starved_since.get(plan.node_of(application, executor + 1))
        return math.ceil((since - self._began) / plan.TASK_SECONDS) if since else math.inf

    def _started_tasks(self, application: int) -> Sequence[int]:
        """Numbered by wave and executor. A starved executor's task lasts several waves."""
        tasks = range((int((time.time() - self._began) / plan.TASK_SECONDS) + 1) * plan.EXECUTORS)
        starved = [self._first_starved_wave(application, executor) for executor in range(plan.EXECUTORS)]
        if min(starved) == math.inf:
            return tasks
        return [
            task for task in tasks if not max(task // plan.EXECUTORS - starved[task % plan.EXECUTORS], 0) % _SLOWDOWN
        ]

    def _task(self, application: int, row: int, task: int) -> str:
        wave, executor = divmod(task, plan.EXECUTORS)
        launched, alone = self._began + wave * plan.TASK_SECONDS, 1000 * plan.TASK_SECONDS - row * 7919 % 400
        slowdown = _SLOWDOWN if wave >= self._first_starved_wave(application, executor) else 1
        status = "SUCCESS" if launched + slowdown * alone / 1e3 < time.time() else "RUNNING"
        launch_time, milliseconds = _timestamp(launched).replace("+00:00", "GMT"), slowdown * alone
        times = milliseconds, milliseconds, _HEALTHY * alone * 1e6, 4 * slowdown
        return _TASK % (row, row, executor + 1, status, launch_time, *times)
