"""Records the batches that are missing. Stop it at any time: each batch is saved as it ends.

Executors run on one node of two cores. The drivers and Elbowroom have another node, which shares the same two CPUs. The
drivers start before the node is opened, so that their start-up takes no part of the measured capacity.
"""

import contextlib
import json
import re
import shutil
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from benchmarks.density import job
from benchmarks.density.dataset import (
    RECORDS,
    REPEATS,
    RESERVE,
    TASKS,
    Job,
    JobKind,
    Recording,
    Setup,
    Trial,
    queue,
    setups,
)
from benchmarks.placement import manifests
from benchmarks.recording import core_times, record_missing, steal_since
from elbowroom.units import parse_quantity
from lab import scenario
from lab.cache import LabError, log_progress
from lab.cluster import Lab, temporary_lab, why_no_nodes
from lab.install import OWN_NAMESPACE, install_in_pods
from lab.processes import wait_for

_ON_EXECUTOR_NODE = {"kubernetes.io/hostname": manifests.PREFERRED_NODE}
_EXECUTORS = f"{scenario.PODS}?labelSelector=spark-role=executor"
_SETTLING_SECONDS = 10


@contextlib.contextmanager
def running_testbed() -> Iterator["Testbed"]:
    if reason := why_no_nodes():
        raise LabError(f"cannot record: {reason}")
    with temporary_lab(with_nodes=True, cores_per_node=2) as lab:
        shutil.copy(job.__file__, lab.layout.event_logs)
        yield Testbed(lab)


class Testbed:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._trials = 0
        self._has_profiles = False

    def record(self, repeat: int) -> Recording:
        return Recording(repeat=repeat, trials=[self._run(setup, queue(repeat)) for setup in setups(repeat)])

    def _run(self, setup: Setup, kinds: list[JobKind]) -> Trial:
        if setup is Setup.ELBOWROOM and not self._has_profiles:
            self._run(Setup.FULL, kinds)
        lab, self._trials = self._lab, self._trials + 1
        self._has_profiles |= setup is Setup.FULL
        blocker = self._prepare(setup)
        named = {f"trial-{self._trials}-{number}": kind for number, kind in enumerate(kinds)}
        for name, kind in named.items():
            lab.api.call("POST", scenario.APPLICATION_LIST, _application(name, kind, setup))
        wait_for("the executor pods", lambda: len(lab.api.items(_EXECUTORS)) == len(named), 600, pause=2)
        time.sleep(_SETTLING_SECONDS)
        pods = {pod["metadata"]["labels"]["sparkoperator.k8s.io/app-name"]: pod for pod in lab.api.items(_EXECUTORS)}
        scheduled: dict[str, float] = {}

        def have_ended() -> bool:
            for pod in lab.api.items(f"{_EXECUTORS}&fieldSelector=spec.nodeName={manifests.PREFERRED_NODE}"):
                name = pod["metadata"]["labels"]["sparkoperator.k8s.io/app-name"]
                scheduled.setdefault(name, _scheduled(pod))
                pods[name] = min(pods[name], pod, key=_cpu_request)
            return len(scheduled) == len(named) and not lab.api.items(_EXECUTORS)

        before, released = core_times(), time.time()
        lab.api.call("DELETE", f"{blocker}?gracePeriodSeconds=0")
        wait_for("the end of the queue", have_ended, 1800, pause=5)
        stolen = steal_since(before)
        jobs = [self._gather(name, kind, pods[name], scheduled[name]) for name, kind in named.items()]
        trial = Trial(setup=setup, released=released, jobs=jobs, stolen=stolen)
        runs = "; ".join(f"{run.kind.name} {run.cpu_request:g} {run.seconds:.0f}s" for run in jobs)
        log_progress(f"  {setup}: {trial.jobs_per_hour:.0f} jobs an hour; {runs}; {stolen:.0%} steal")
        for collection in (scenario.APPLICATION_LIST, scenario.PODS, f"{scenario.ELBOWROOM_API}/sparkdiagnoses"):
            lab.api.call("DELETE", collection)
        wait_for("the pods to go", lambda: not lab.api.items(scenario.PODS), 120, pause=1)
        return trial

    def _prepare(self, setup: Setup) -> str:
        """Installs the set-up, and fills the executors' node with an idle pod. Returns that pod's API path."""
        lab, right_sizes = self._lab, setup is Setup.ELBOWROOM
        reserve = {"cpu": RESERVE if right_sizes else "", "nodeSelector": _ON_EXECUTOR_NODE}
        install_in_pods(lab, *manifests.PINNED_TO_DRIVER_NODE, f"--set-json=reserve={json.dumps(reserve)}")
        scenario.patch_policy(lab, mode="Steer" if right_sizes else "Observe", rightSizing={"enabled": right_sizes})
        on_node = f"/api/v1/namespaces/{OWN_NAMESPACE}/pods?fieldSelector=spec.nodeName={manifests.PREFERRED_NODE}"
        wait_for(
            "the reserve",
            lambda: [pod["status"]["phase"] for pod in lab.api.items(on_node)] == ["Running"] * right_sizes,
        )
        blocker = manifests.idle_service(f"{2 - right_sizes * parse_quantity(RESERVE)}", manifests.PREFERRED_NODE)
        lab.api.call("POST", scenario.PODS, blocker)
        return f"{scenario.PODS}/{blocker['metadata']['name']}"

    def _gather(self, name: str, kind: JobKind, pod: dict[str, Any], scheduled: float) -> Job:
        status = scenario.wait_for_diagnosis(self._lab, name)["status"]
        tasks = scenario.run_of(self._lab, name).tasks
        printed = re.search("^RESULT .*", scenario.driver_log(self._lab, name), re.MULTILINE)
        return Job(
            kind=kind,
            state=scenario.state_of(self._lab, name),
            result=printed[0] if printed else "",
            cpu_request=_cpu_request(pod),
            scheduled=scheduled,
            ended=max(task.finished for task in tasks),
            task_seconds=round(sum(task.run_seconds for task in tasks), 2),
            cpu_seconds=round(sum(task.cpu_seconds or 0 for task in tasks), 2),
            resizes=len(status["resizes"]),
            moves=len(status["moves"]),
        )


def _application(name: str, kind: JobKind, setup: Setup) -> dict[str, Any]:
    """Halved runs count as other jobs, so that what they suffer does not make Elbowroom back off."""
    application = scenario.orders_job(name, TASKS)
    application["metadata"]["annotations"]["elbowroom.io/job"] = kind.name + "-halved" * (setup is Setup.HALVED)
    spec = application["spec"] | (scenario.SPARK_3 if kind.is_spark_3 else {})
    spec["mainApplicationFile"] = f"local://{manifests.SHARED}/job.py"
    spec["arguments"] = [str(number) for number in (TASKS, kind.rows, kind.wait_milliseconds)]
    spec["sparkConf"] = {key: value for key, value in spec["sparkConf"].items() if key.startswith("spark.eventLog.")}
    spec["driver"]["nodeSelector"] = manifests.ON_DRIVER_NODE
    spec["executor"] |= {
        "coreRequest": "500m" if setup is Setup.HALVED else "1",
        "nodeSelector": _ON_EXECUTOR_NODE,
        "javaOptions": "-XX:TieredStopAtLevel=1",  # A job this short would otherwise spend most of its CPU compiling.
    }
    return application | {"spec": spec}


def _cpu_request(pod: dict[str, Any]) -> float:
    return parse_quantity(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def _scheduled(pod: dict[str, Any]) -> float:
    (condition,) = (condition for condition in pod["status"]["conditions"] if condition["type"] == "PodScheduled")
    return datetime.fromisoformat(condition["lastTransitionTime"]).timestamp()


if __name__ == "__main__":
    repeats = {f"queue-{repeat}": repeat for repeat in range(1, REPEATS + 1)}
    record_missing(RECORDS, repeats, running_testbed, Testbed.record)
