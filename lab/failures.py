"""Applications that really fail or get stuck in the lab, for the end-to-end tests and the unit tests' recordings."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lab import scenario
from lab.cluster import NAMESPACE, Lab
from lab.processes import wait_for
from lab.scenario import evict, running_pod, state_of

_SMALL_DISK = {"name": "scratch", "emptyDir": {"medium": "Memory", "sizeLimit": "5Mi"}}
_LIMITED_DISK = {"name": "scratch", "emptyDir": {"sizeLimit": "5Mi"}}
_SCRATCH = {"volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}]}
_NO_SUCH_NODE = {"nodeSelector": {"pool": "gpu"}}
_NO_REGISTRY = {"spark.kubernetes.container.image.pullPolicy": "Never"}


@dataclass(frozen=True)
class Failure:
    """One way for an application to fail."""

    function: str  # A function in jobs/fail.py.
    spec: dict[str, Any] = field(default_factory=dict)
    disrupt: Callable[[Lab, str], None] = lambda lab, name: None  # Called once the application is applied.
    is_stuck: bool = False  # It never ends by itself.


def manifest(name: str, *, event_log: bool) -> dict[str, Any]:
    return manifest_of(name, FAILURES[name], event_log=event_log)


def manifest_of(name: str, failure: Failure, *, event_log: bool) -> dict[str, Any]:
    job = scenario.manifest("pseudonymise.yaml")
    job["metadata"] = {"name": name, "namespace": NAMESPACE}
    spec = job["spec"] | {"mainApplicationFile": "local:///opt/jobs/fail.py", "arguments": [failure.function]}
    spec["sparkConf"] = {"spark.eventLog.enabled": str(event_log).lower(), "spark.eventLog.dir": "file:///spark-events"}
    spec["driver"]["coreRequest"] = spec["executor"]["coreRequest"] = "20m"
    spec["executor"]["javaOptions"] = spec["driver"]["javaOptions"]
    return job | {"spec": _merged(spec, failure.spec)}


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return old + new if isinstance(old, list) else new


def _evict_driver(lab: Lab, name: str) -> None:
    evict(lab, running_pod(lab, name, "driver"))


def _preempt_driver(lab: Lab, name: str) -> None:
    """Starts a higher-priority pod that needs the driver's node and cannot share it with the driver."""
    running_pod(lab, name, "driver")
    lab.apply({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "vip"}, "value": 9})
    pod = scenario.manifest("neighbour.yaml")
    driver = {"labelSelector": {"matchLabels": {"sparkoperator.k8s.io/app-name": name}}}
    rule = {"requiredDuringSchedulingIgnoredDuringExecution": [driver | {"topologyKey": "kubernetes.io/hostname"}]}
    pod["spec"] |= {
        "priorityClassName": "vip",
        "affinity": {"podAntiAffinity": rule},
        "nodeSelector": {"kubernetes.io/hostname": running_pod(lab, name, "driver")["spec"]["nodeName"]},
        "containers": [{"name": "vip", "image": pod["spec"]["containers"][0]["image"], "command": ["true"]}],
    }
    lab.apply(pod)


def _consolidate_executor(lab: Lab, name: str) -> None:
    """Taints an executor's node and evicts the executor, as Karpenter does when it consolidates."""
    wait_for("the first tasks", lambda: scenario.finished_tasks(lab, name) >= 15, 400, pause=1)
    pod = running_pod(lab, name, "executor")
    lab.kubectl("taint", "node", pod["spec"]["nodeName"], "karpenter.sh/disrupted:NoSchedule")
    evict(lab, pod)
    wait_for("the executor to go", lambda: not lab.api.get(f"{scenario.PODS}/{pod['metadata']['name']}"), 120)
    lab.kubectl("taint", "node", pod["spec"]["nodeName"], "karpenter.sh/disrupted-")


def _add_capacity_late(lab: Lab, name: str) -> None:
    wait_for(
        "Spark to report that it has no executor",
        lambda: "has not accepted" in scenario.driver_log(lab, name),
        400,
        pause=1,
    )
    lab.kubectl("patch", "node", "node-1", "--patch", json.dumps({"metadata": {"labels": {"pool": "late"}}}))


FAILURES = {
    "driver-exception": Failure("raise_in_driver"),
    "driver-oom-kill": Failure("fill_container"),
    "driver-heap": Failure("fill_driver_heap"),
    "driver-disk-full": Failure("fill_driver_disk", {"volumes": [_SMALL_DISK], "driver": _SCRATCH}),
    "driver-over-storage": Failure("fill_driver_disk", {"volumes": [_LIMITED_DISK], "driver": _SCRATCH}),
    "driver-evicted": Failure("idle", disrupt=_evict_driver),
    "driver-preempted": Failure("idle", disrupt=_preempt_driver),
    "driver-too-large": Failure("idle", {"driver": {"memory": "900g"}}, is_stuck=True),
    "missing-image": Failure("idle", {"image": "lab.local/spark:typo", "sparkConf": _NO_REGISTRY}, is_stuck=True),
    "bad-submission": Failure("idle", {"driver": {"serviceAccount": "nobody"}}),
    "executor-heap": Failure("fill_executor_heap", {"sparkConf": {"spark.task.maxFailures": "2"}}),
    "executor-oom-kill": Failure(
        "fill_executor_heap", {"executor": {"memoryOverhead": "1m"}, "sparkConf": {"spark.task.maxFailures": "1"}}
    ),
    "python-oom-kill": Failure("fill_python_worker", {"sparkConf": {"spark.task.maxFailures": "1"}}),
    "executor-nowhere": Failure("shuffle", {"executor": _NO_SUCH_NODE}, is_stuck=True),
    "executor-late": Failure("shuffle", {"executor": {"nodeSelector": {"pool": "late"}}}, disrupt=_add_capacity_late),
    "executor-consolidated": Failure("shuffle", disrupt=_consolidate_executor),
}


def run_failure(lab: Lab, name: str, *, event_log: bool) -> None:
    """Applies the named application, and waits until it has ended.

    For one that gets stuck, it waits until submission.
    """
    failure = FAILURES[name]
    lab.apply(manifest(name, event_log=event_log))
    failure.disrupt(lab, name)
    awaited = ("SUBMITTED", "RUNNING") if failure.is_stuck else ("COMPLETED", "FAILED")
    wait_for(name, lambda: state_of(lab, name) in awaited, 400, pause=1)
