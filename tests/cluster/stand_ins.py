"""A driver and kubelets on loopback, for faults that the end-to-end test's real ones cannot be made to have."""

import contextlib
import json
import ssl
import threading
import time
from collections import Counter
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from lab import replay, scenario
from lab.processes import wait_for
from tests.cluster.world import POLICIES


def start_server(server, keys=None):
    """Given the lab's folder of keys, it speaks TLS."""
    if keys:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(keys / "loopback.crt", keys / "loopback.key")
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()


def serve(world, answer, tls=False, is_silent=lambda: False):
    """Gives the port. `answer` maps a URL to a reply in JSON or bytes, or to a status and headers.

    Requests hang while `is_silent`.
    """

    class Handler(BaseHTTPRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError):  # The client gave up, or was killed.
                super().handle()

        def do_GET(self):
            while is_silent():
                time.sleep(0.2)
            reply = answer(urlsplit(self.path))
            status, headers = reply if isinstance(reply, tuple) else (200, {})
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    start_server(server, world.lab.layout.keys if tls else None)
    world.cleanups += [server.server_close, server.shutdown]
    return server.server_port


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def starved_driver(is_starved=lambda: True, executors=1, settings=(), records=(), tasks=500):
    """Tasks take a second each. The executors have run for a minute, and for half of that on 30% of a CPU.

    `records` has how many each executor's tasks read. The stage has `tasks` for each executor.
    """
    began, rows = time.time() - 60, []

    def row(number):
        second, executor = divmod(number, executors)
        # Time to unpack a task is CPU time too, and stretches alike.
        share = 0.3 if second >= 30 and is_starved() else 0.9
        times = {"executorRunTime": 1000, "executorCpuTime": int(share * 1e9)}
        times |= {"executorDeserializeTime": int(4 / share), "executorDeserializeCpuTime": 4_000_000}
        times |= {"inputMetrics": {"recordsRead": records[executor]}} if records else {}
        launched = stamp(began + second).replace("+00:00", "GMT")
        known = {
            "taskId": number,
            "index": number,
            "executorId": str(executor + 1),
            "launchTime": launched,
            "duration": 1000,
        }
        return known | {"status": "SUCCESS", "taskMetrics": times}

    def answer(url):
        ended = int(time.time() - began) * executors
        rows.extend(map(row, range(len(rows), ended)))
        if url.path.endswith("/allexecutors"):
            return [
                {"id": "driver", "totalCores": 0},
                *({"id": str(one + 1), "totalCores": 1} for one in range(executors)),
            ]
        if url.path.endswith("/stages"):
            return [
                {
                    "stageId": 0,
                    "attemptId": 0,
                    "status": "ACTIVE",
                    "numTasks": tasks * executors,
                    "numCompleteTasks": ended,
                    "shuffleWriteBytes": ended,
                    "submissionTime": stamp(began),
                    "firstTaskLaunchedTime": stamp(began),
                    "executorRunTime": 1000 * ended,
                }
            ]
        if url.path.endswith("/jobs"):
            return [{"status": "RUNNING", "stageIds": [0]}]
        if url.path.endswith("/environment"):
            return {"sparkProperties": list(settings)}
        if not url.query:
            return {"attempts": [{"appSparkVersion": "3.5.6", "startTimeEpoch": int(1000 * began)}]}
        return rows[int(parse_qs(url.query)["offset"][0]) :]

    return answer


def slow_node_driver():
    """With the same CPU time, executor 1 gets through fewer records than executor 2."""
    return starved_driver(lambda: False, executors=2, records=(7200, 10_000))


def requesting(cpu):
    return {"containers": [{"name": "spark", "image": "none", "resources": {"requests": {"cpu": cpu}}}]} if cpu else {}


def add_node(world, name, use, is_silent=lambda: False):
    """A one-core node whose pods use this many cores each. `use` may change. While it is empty, the kubelet fails."""
    counted, cpu_seconds = time.time(), Counter()

    def cpu(cores):
        return {"time": stamp(time.time()), "usageNanoCores": int(cores * 1e9)}

    def summary(url):
        nonlocal counted
        if not (cores := dict(use)):
            return 500, {}
        now, total = time.time(), sum(cores.values())
        if url.path == "/stats/summary":
            pods = [{"podRef": {"namespace": "spark", "name": pod}, "cpu": cpu(cores[pod])} for pod in cores]
            return {"node": {"cpu": cpu(total)}, "pods": pods}
        users = {'id="/"': total} | {f'id="/{pod}",namespace="spark",pod="{pod}"': cores[pod] for pod in cores}
        elapsed, counted = now - counted, now
        cpu_seconds.update({who: users[who] * elapsed for who in users})
        lines = [f"container_cpu_usage_seconds_total{{{who}}} {cpu_seconds[who]:f} {now * 1e3:.0f}" for who in users]
        return "\n".join([*lines, "machine_cpu_cores 1", "machine_memory_bytes 8e+09", ""]).encode()

    room = {"cpu": "1", "memory": "8Gi", "pods": "10"}
    status = {
        "capacity": room,
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": serve(world, summary, tls=True, is_silent=is_silent)}},
    }
    world.create("/api/v1/nodes", {"metadata": {"name": name, "labels": {"test": world.name}}, "status": status})
    world.api.call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": None}})


def add_pod(world, name, node, labels, owner=None, namespace="spark", **spec):
    """A pod with requests can be resized, because its status reports them as a kubelet with that feature does."""
    pods = f"/api/v1/namespaces/{namespace}/pods"
    owners = [{"apiVersion": "v1", "kind": "Pod", "name": owner["name"], "uid": owner["uid"]}] if owner else []
    body = {
        "metadata": {"name": name, "labels": labels, "ownerReferences": owners},
        "spec": {"nodeName": node, "containers": [{"name": "spark", "image": "none"}]} | spec,
    }
    pod = world.create(pods, body)
    status = {"phase": "Running", "podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]}
    container = {"name": body["spec"]["containers"][0]["name"], "image": "none", "ready": True}
    container |= {"resources": resources} if (resources := pod["spec"]["containers"][0]["resources"]) else {}
    status["containerStatuses"] = [container | {"state": {"running": {"startedAt": stamp(time.time())}}}]
    world.api.call("PATCH", f"{pods}/{name}/status", {"status": status})
    return pod["metadata"]


def add_busy_node(world):
    """Gives what its one pod uses, for the test to change, once the node is labelled."""
    if not world.api.get(f"{POLICIES}/{world.name}"):
        world.set_policy(mode="Steer")  # Nodes are labelled only while a policy steers.
    use = {"hog": 1.0}
    add_node(world, world.name, use)
    add_pod(world, "hog", world.name, {}, **requesting("500m"))
    wait_for("the label", lambda: world.api.items("/api/v1/nodes?labelSelector=elbowroom.io/cpu-pressure"))
    return use


class ContendedRun:
    """Executor 1 shares the node `hot` with a hungry pod. The node `calm` is idle.

    `requests` are those of the executors and of the hungry pod. Without them, no pod can be resized.
    """

    def __init__(self, world, driver=None, requests=(None, None), **driver_spec):
        self._request = requests[0]
        self.world = world
        self.hot, self.calm, self.executor = (f"{world.name}-{part}" for part in ("hot", "calm", "exec-1"))
        self.hot_use, self.calm_use = {self.executor: 0.3, "hog": 0.7}, {"other": 0}
        add_node(world, self.hot, self.hot_use)
        add_pod(world, "hog", self.hot, {}, **requesting(requests[1]))
        add_node(world, self.calm, self.calm_use)
        add_pod(world, "other", self.calm, {})
        world.submit(sparkConf={"spark.ui.port": str(serve(world, driver or starved_driver()))})
        labels = {"spark-role": "driver", "sparkoperator.k8s.io/submission-id": world.name}
        self.driver = add_pod(world, f"{world.name}-driver", self.calm, labels, **driver_spec)
        self.add_executor(1, self.hot)

    def add_executor(self, number, node):
        labels = {"spark-role": "executor", "spark-exec-id": str(number), "test": self.world.name}
        labels["sparkoperator.k8s.io/app-name"] = self.world.name
        add_pod(self.world, f"{self.world.name}-exec-{number}", node, labels, self.driver, **requesting(self._request))

    def start(self):
        status = {"sparkApplicationId": "spark-1", "executorState": {self.executor: "RUNNING"}}
        replay.set_state(self.world.lab, self.world.name, "RUNNING", submissionID=self.world.name, **status)
        return self

    def is_evicted(self):
        return "deletionTimestamp" in self.world.api.get(f"{scenario.PODS}/{self.executor}")["metadata"]
