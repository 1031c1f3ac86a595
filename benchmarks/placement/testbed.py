"""The placement testbed: a lab with Elbowroom installed from its chart, which runs one trial at a time."""

import contextlib
import json
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random
from statistics import quantiles
from typing import Any

from benchmarks.interference import pods
from benchmarks.placement import job, manifests
from benchmarks.placement.baseline import pod_to_evict
from benchmarks.placement.dataset import Arm, Arrival, Experiment, Job, Trial
from benchmarks.recording import compact, core_times, steal_since
from elbowroom.kube.kubelet import decode_summary
from elbowroom.scheduling.placement.pressure import NodeReading
from lab import scenario
from lab.cache import LabError, log_progress
from lab.cluster import NAMESPACE, Lab, temporary_lab, why_no_nodes
from lab.confinement import LINK_BITS_PER_SECOND, link_limit
from lab.install import install_in_pods
from lab.layout import NODES
from lab.processes import wait_for

LEAD_SECONDS = 20  # How long before the job an early neighbour starts.
_READING_SECONDS = 5  # The lab's API server takes its CPU from the nodes, so it is polled rarely.
_ENDED = ("COMPLETED", "FAILED")
_SIZING_TASKS = 36
_LINK_QUEUE = "2ms"  # Behind a longer one, the store's small buffers would get next to nothing.
_SIZED_LIKE = {"skewed": "shuffle"}


@contextlib.contextmanager
def running_testbed() -> Iterator["Testbed"]:
    if reason := why_no_nodes():
        raise LabError(f"cannot record: {reason}")
    with temporary_lab(with_nodes=True) as lab:
        install_in_pods(lab, *manifests.PINNED_TO_DRIVER_NODE)
        lab.kubectl("label", "nodes", "--all", f"elbowroom.io/network-capacity={LINK_BITS_PER_SECOND // 8}")
        for node in NODES:
            subprocess.run(lab.in_network_namespace(link_limit(node, _LINK_QUEUE)), check=True)
        shared, helpers = lab.layout.event_logs, Path(pods.__file__).parent
        for script in (Path(job.__file__), helpers / "loads.py"):
            shutil.copy(script, shared)
        (shared / "blob").write_bytes(Random(0).randbytes(job.REMOTE_BYTES))
        (shared / "no-delay").touch()
        store: list[str | Path] = [sys.executable, helpers / "store.py", shared, shared / "no-delay"]
        with subprocess.Popen(lab.in_network_namespace(store), stdin=subprocess.PIPE):
            yield Testbed(lab)


class Testbed:
    """Runs trials, and sizes each job to this machine's speed."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._runs = 0
        self._task_seconds: dict[Experiment, float] = {}

    def run(self, experiment: Experiment, arm: Arm) -> Trial:
        workload = _SIZED_LIKE.get(experiment.workload, experiment.workload)
        like = Experiment(name="sizing", workload=workload, work=0, is_spark_3=experiment.is_spark_3)
        if like not in self._task_seconds:  # This run also gives the job a profile, as a recurring one has.
            (sizing,) = self._run(like, Arm.UNDISTURBED, _SIZING_TASKS).jobs
            warm = sizing.run.tasks[_SIZING_TASKS // 2 : _SIZING_TASKS]
            self._task_seconds[like] = quantiles(task.finished - task.launched for task in warm)[0]
        return self._run(experiment, arm, round(experiment.work / self._task_seconds[like]))

    def _run(self, experiment: Experiment, arm: Arm, tasks: int) -> Trial:
        self._runs += 1
        trial = TrialRunner(self._lab, f"run-{self._runs}", experiment, arm, tasks).run()
        outcomes = (
            f"{result.state} in {result.seconds:.0f}s on {' then '.join(result.nodes.values())}"
            for result in trial.jobs
        )
        log_progress(f"  {experiment.name}, {arm}, {tasks} tasks: {'; '.join(outcomes)}; {trial.stolen:.0%} steal")
        return trial


class TrialRunner:
    """Runs one experiment under one policy, and collects the results."""

    def __init__(self, lab: Lab, name: str, experiment: Experiment, arm: Arm, tasks: int) -> None:
        self._lab = lab
        self._name = name
        self._experiment = experiment
        self._arm = arm
        self._tasks = tasks
        self._applied: dict[str, float] = {}
        self._nodes: dict[str, dict[str, str]] = {}
        self._neighbours: list[Arrival] = []
        self._readings: dict[str, list[NodeReading]] = {node.name: [] for node in NODES}
        self._evictions: list[float] = []
        self._next_reading = 0.0

    def run(self) -> Trial:
        experiment, before = self._experiment, core_times()
        scenario.patch_policy(self._lab, **manifests.policy(self._arm)["spec"])
        is_disturbed = bool(experiment.neighbour) and self._arm is not Arm.UNDISTURBED
        if experiment.neighbour and experiment.arrives is None:
            self._lab.api.call("POST", scenario.PODS, manifests.idle_service(experiment.service_request))
        if is_disturbed and experiment.arrives is None:
            self._disturb(manifests.PREFERRED_NODE)
            time.sleep(LEAD_SECONDS)
        self._apply(self._name)
        if is_disturbed and experiment.arrives is not None:
            due = self._tasks * experiment.arrives / experiment.work
            wait_for("the time to start the neighbour", lambda: self._finished_tasks() >= due, 600, pause=2)
            self._disturb(experiment.neighbour_node or self._nodes[self._name]["1"])
        wait_for("the end of the run", self._has_ended, 1800, _READING_SECONDS)
        stolen = steal_since(before)
        self._lab.api.call("DELETE", f"{scenario.PODS}?labelSelector={manifests.BACKGROUND}")
        jobs = [self._gather(name) for name in self._applied]
        self._clean_up()
        return Trial(
            experiment=experiment,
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
            "POST", scenario.APPLICATION_LIST, manifests.application(name, self._experiment, self._arm, self._tasks)
        )

    def _disturb(self, node: str) -> None:
        kind = self._experiment.neighbour
        if kind == "spark":
            self._apply(f"{self._name}-second")
            return
        hog = manifests.cpu_neighbour(node, self._experiment.neighbour_request, self._experiment.neighbour_seconds)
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
            self._run_baseline(executors)
        return all(scenario.state_of(self._lab, name) in _ENDED for name in self._applied)

    def _read_nodes(self) -> None:
        for node, readings in self._readings.items():
            summary = self._lab.api.get(f"/api/v1/nodes/{node}/proxy/stats/summary?only_cpu_and_memory=true")
            reading = decode_summary(json.dumps(summary).encode())
            if not readings or readings[-1].time != reading.time:
                readings.append(reading)

    def _run_baseline(self, executors: list[dict[str, Any]]) -> None:
        running = (pod for pod in executors if pod["status"]["phase"] == "Running")
        nodes = {f"{NAMESPACE}/{pod['metadata']['name']}": pod["spec"]["nodeName"] for pod in running}
        if chosen := pod_to_evict(self._readings, nodes, self._evictions, time.time()):
            self._evictions.append(time.time())
            if self._arm is Arm.EVICT_BUSIEST:
                scenario.evict(self._lab, {"metadata": {"name": chosen.partition("/")[2]}})

    def _gather(self, name: str) -> Job:
        printed = re.search("^RESULT .*", scenario.driver_log(self._lab, name), re.MULTILINE)
        diagnosis = scenario.wait_for_diagnosis(self._lab, name)
        return Job(
            uid=diagnosis["spec"]["applicationUid"],
            tasks=self._tasks,
            applied=self._applied[name],
            state=scenario.state_of(self._lab, name),
            result=printed[0] if printed else "",
            nodes=self._nodes[name],
            diagnosis=diagnosis["status"],
            run=compact(scenario.run_of(self._lab, name)),
        )

    def _clean_up(self) -> None:
        """Deletes the trial's objects.

        The diagnoses go too, so that its actions do not count against the next trial's budget.
        """

        def is_idle() -> bool:
            labels = (label for node in self._lab.api.items("/api/v1/nodes") for label in node["metadata"]["labels"])
            return not self._lab.api.items(scenario.PODS) and not any(label.endswith("-pressure") for label in labels)

        for collection in (scenario.APPLICATION_LIST, scenario.PODS, f"{scenario.ELBOWROOM_API}/sparkdiagnoses"):
            self._lab.api.call("DELETE", collection)
        wait_for("the nodes to be idle", is_idle, 180, pause=1)
