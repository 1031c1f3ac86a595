"""Runs one scene under one policy, and gathers what happened."""

import json
import re
import time
from typing import Any

from benchmarks.machine import core_times, stolen_since
from benchmarks.placement import manifests
from benchmarks.placement.baseline import pod_to_evict
from benchmarks.placement.plan import Arm, Scene
from benchmarks.placement.records import Arrival, Job, Trial
from benchmarks.storage import compact
from elbowroom.kube.kubelet import decode_summary
from elbowroom.scheduling.placement.pressure import NodeReading
from elbowroom.spark.eventlog.reader import read_run
from lab import scenario
from lab.cluster import NAMESPACE, Lab
from lab.layout import NODES
from lab.processes import wait_for

LEAD_SECONDS = 20  # Of a neighbour that is there before the job.
_READING_SECONDS = 5  # The lab's API server takes its CPU from the nodes, so it is asked little.
_ENDED = ("COMPLETED", "FAILED")


class Runner:
    def __init__(self, lab: Lab, name: str, scene: Scene, arm: Arm, tasks: int) -> None:
        self._lab = lab
        self._name = name
        self._scene = scene
        self._arm = arm
        self._tasks = tasks
        self._applied: dict[str, float] = {}
        self._nodes: dict[str, dict[str, str]] = {}
        self._neighbours: list[Arrival] = []
        self._readings: dict[str, list[NodeReading]] = {node.name: [] for node in NODES}
        self._evictions: list[float] = []
        self._next_reading = 0.0

    def run(self) -> Trial:
        scene, before = self._scene, core_times()
        self._lab.kubectl(
            "patch", "sparkpolicy/lab", "--type=merge", "--patch", json.dumps(manifests.policy(self._arm))
        )
        is_disturbed = bool(scene.neighbour) and self._arm is not Arm.UNDISTURBED
        if scene.neighbour and scene.arrives is None:
            self._lab.api.call("POST", scenario.PODS, manifests.idle_service(scene.service_request))
        if is_disturbed and scene.arrives is None:
            self._disturb(manifests.FIRST_CHOICE)
            time.sleep(LEAD_SECONDS)
        self._apply(self._name)
        if is_disturbed and scene.arrives is not None:
            due = self._tasks * scene.arrives / scene.work
            wait_for("the neighbour's turn", lambda: self._finished_tasks() >= due, 600, pause=2)
            self._disturb(scene.neighbour_node or self._nodes[self._name]["1"])
        wait_for("the end of the run", self._has_ended, 1800, _READING_SECONDS)
        stolen = stolen_since(before)
        self._lab.api.call("DELETE", f"{scenario.PODS}?labelSelector={manifests.BACKGROUND}")
        jobs = [self._gather(name) for name in self._applied]
        self._clear_up()
        return Trial(
            scene=scene,
            arm=self._arm,
            jobs=jobs,
            neighbours=self._neighbours,
            readings=self._readings,
            baseline_evictions=self._evictions,
            stolen=stolen,
        )

    def _apply(self, name: str) -> None:
        self._applied[name], self._nodes[name] = time.time(), {}
        self._lab.api.call(
            "POST", scenario.APPLICATION_LIST, manifests.application(name, self._scene, self._arm, self._tasks)
        )

    def _disturb(self, node: str) -> None:
        kind = self._scene.neighbour
        if kind == "spark":
            self._apply(f"{self._name}-second")
            return
        hog = manifests.cpu_neighbour(node, seconds=self._scene.neighbour_seconds)
        pods = [manifests.network_neighbour(node) if kind == "network" else hog]
        if kind == "cpu everywhere":  # Requests that leave room for an executor.
            pods += [manifests.cpu_neighbour(other.name, "300m") for other in NODES if other.name != node]
        for pod in pods:
            self._lab.api.call("POST", scenario.PODS, pod)
            self._neighbours.append(Arrival(pod["metadata"]["name"], pod["spec"]["nodeName"], time.time()))

    def _finished_tasks(self) -> int:
        return self._tasks if self._has_ended() else scenario.finished_tasks(self._lab, self._name)

    def _has_ended(self) -> bool:
        executors = self._lab.api.items(f"{scenario.PODS}?labelSelector=spark-role=executor")
        for pod in (pod for pod in executors if "nodeName" in pod["spec"]):
            labels = pod["metadata"]["labels"]
            self._nodes[labels["sparkoperator.k8s.io/app-name"]][labels["spark-exec-id"]] = pod["spec"]["nodeName"]
        if time.time() >= self._next_reading:
            self._next_reading = time.time() + _READING_SECONDS
            self._read_nodes()
            self._play_baseline(executors)
        return all(self._state(name) in _ENDED for name in self._applied)

    def _read_nodes(self) -> None:
        for node, readings in self._readings.items():
            summary = self._lab.api.get(f"/api/v1/nodes/{node}/proxy/stats/summary?only_cpu_and_memory=true")
            reading = decode_summary(json.dumps(summary).encode())
            if not readings or readings[-1].time != reading.time:
                readings.append(reading)

    def _play_baseline(self, executors: list[dict[str, Any]]) -> None:
        running = (pod for pod in executors if pod["status"]["phase"] == "Running")
        nodes = {f"{NAMESPACE}/{pod['metadata']['name']}": pod["spec"]["nodeName"] for pod in running}
        if chosen := pod_to_evict(self._readings, nodes, self._evictions, time.time()):
            self._evictions.append(time.time())
            if self._arm is Arm.EVICT_BUSIEST:
                name = chosen.partition("/")[2]
                eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
                self._lab.api.call("POST", f"{scenario.PODS}/{name}/eviction", eviction)

    def _status(self, name: str) -> dict[str, Any]:
        return dict(self._lab.api.get(scenario.application_path(name)).get("status", {}))

    def _state(self, name: str) -> str:
        return str(self._status(name).get("applicationState", {}).get("state", ""))

    def _gather(self, name: str) -> Job:
        log = self._lab.layout.event_logs / f"eventlog_v2_{self._status(name)['sparkApplicationId']}"
        printed = re.search("^RESULT .*", scenario.driver_log(self._lab, name), re.MULTILINE)
        diagnosis = scenario.wait_for_diagnosis(self._lab, name)
        return Job(
            uid=diagnosis["spec"]["applicationUid"],
            tasks=self._tasks,
            applied=self._applied[name],
            state=self._state(name),
            result=printed[0] if printed else "",
            nodes=self._nodes[name],
            diagnosis=diagnosis["status"],
            run=compact(read_run(str(log))),
        )

    def _clear_up(self) -> None:
        """The diagnoses go too, so that one run's moves are not charged to the next one's budget."""

        def is_calm() -> bool:
            labels = (label for node in self._lab.api.items("/api/v1/nodes") for label in node["metadata"]["labels"])
            return not self._lab.api.items(scenario.PODS) and not any(one.endswith("-pressure") for one in labels)

        for collection in (scenario.APPLICATION_LIST, scenario.PODS, f"{scenario.OURS}/sparkdiagnoses"):
            self._lab.api.call("DELETE", collection)
        wait_for("the nodes to be calm", is_calm, 180, pause=1)
