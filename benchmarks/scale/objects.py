"""The cluster's objects, which are as large as real ones. Spark's pods and the diagnoses are copies of real ones."""

import copy
import json
import time
from functools import cache
from typing import Any

import zstandard

from benchmarks.scale import plan
from elbowroom.api import names
from elbowroom.api.meta import ObjectMeta, kubernetes_time
from elbowroom.api.profile import JobHistory, ProfileSpec, ProfileStatus, SparkProfile
from elbowroom.api.tuning import Objective
from elbowroom.prediction.history import record_run
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.tuning.job.observation import observe
from elbowroom.tuning.job.trials import learn
from lab import replay, scenario
from lab.cache import CHECKOUT

Body = dict[str, Any]

_CORES, _MEMORIES = (1, 2, 4), ("1g", "2g", "3g", "4g", "6g")
_EXECUTOR = json.loads((CHECKOUT / "tests/data/pods/executor-with-two-owners.json").read_text())
_STORED = CHECKOUT / "tests/data/stored-9ad592b/objects.json.zst"
_IMAGES_PER_NODE = 20


def node(number: int, port: int) -> Body:
    name, room = plan.node_name(number), {"cpu": str(plan.NODE_CORES), "memory": "64Gi", "pods": "110"}
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    labels |= {"topology.kubernetes.io/zone": f"zone-{number % 3}", "node.kubernetes.io/instance-type": "large"}
    address = {"type": "InternalIP", "address": "127.0.0.1"}
    images = [{"names": [f"lab.local/image@sha256:{image:064}"]} for image in range(_IMAGES_PER_NODE)]
    status = {"capacity": room, "addresses": [address], "daemonEndpoints": {"kubeletEndpoint": {"Port": port}}}
    return {"metadata": {"name": name, "labels": labels}, "status": status | {"images": images}}


def application(number: int, logs: str, port: int = 4040) -> Body:
    body = scenario.orders_job(plan.application_name(number), 100_000 + 1000 * (number % 700))
    body["metadata"]["annotations"][names.JOB] = plan.job_name(number)
    body["spec"]["sparkConf"] |= {"spark.eventLog.dir": logs, "spark.ui.port": str(port)}
    sizing = {"instances": plan.EXECUTORS, "cores": _CORES[number % 3], "memory": _MEMORIES[number % 5]}
    body["spec"]["executor"] |= sizing | {"coreRequest": str(sizing["cores"])}
    return body


def spark_id(number: int, run: int = 0) -> str:
    return f"spark-{plan.application_name(number)}-{run}"


def application_status(number: int, state: str, run: int = 0) -> Body:
    name = plan.application_name(number)
    status: Body = {"applicationState": {"state": state}, "submissionID": f"{name}-{run}"}
    status |= {"driverInfo": {"podName": f"{name}-driver"}, "sparkApplicationId": spark_id(number, run)}
    executors = {plan.executor_name(number, executor): "RUNNING" for executor in range(1, plan.EXECUTORS + 1)}
    return {"status": status | {"executorState": executors}}


def spark_pod(number: int, executor: int = 0, driver_uid: str = "", run: int = 0) -> Body:
    """An executor, or the driver for 0, before it is admitted or scheduled."""
    name, spec = plan.application_name(number), copy.deepcopy(_EXECUTOR["spec"])
    for field in ("affinity", "topologySpreadConstraints", "nodeName", "hostname"):
        del spec[field]
    labels = {key: value for key, value in _EXECUTOR["metadata"]["labels"].items() if "exec" not in key}
    labels |= {"sparkoperator.k8s.io/app-name": name, "sparkoperator.k8s.io/submission-id": f"{name}-{run}"}
    labels |= {"spark-app-selector": spark_id(number, run)}
    del labels[names.BOTTLENECK]
    spec["containers"][0]["resources"]["requests"]["cpu"] = "1"
    if not executor:
        return {"metadata": {"name": f"{name}-driver", "labels": labels | {"spark-role": "driver"}}, "spec": spec}
    owner = {"apiVersion": "v1", "kind": "Pod", "name": f"{name}-driver", "uid": driver_uid}
    metadata = {"name": plan.executor_name(number, executor), "labels": labels | {"spark-exec-id": str(executor)}}
    return {"metadata": metadata | {"ownerReferences": [owner] if driver_uid else []}, "spec": spec}


def other_pod(node_number: int, number: int) -> Body:
    container = {"name": "main", "image": "service:1", "resources": {"requests": {"cpu": "400m", "memory": "1Gi"}}}
    metadata = {"name": plan.other_pod_name(node_number, number), "labels": {"app.kubernetes.io/name": "service"}}
    return {"metadata": metadata, "spec": {"containers": [container]}}


def running_status(pod: Body) -> Body:
    """The status of a pod whose kubelet cannot resize it, because the fake ones would never apply a resize."""
    status, since = copy.deepcopy(_EXECUTOR["status"]), pod["metadata"]["creationTimestamp"]
    (container,) = status["containerStatuses"]
    container |= {"name": pod["spec"]["containers"][0]["name"], "state": {"running": {"startedAt": since}}}
    del container["resources"], container["allocatedResources"]
    return {"status": status | {"podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]}}


def ended_diagnosis(name: str, job: str) -> Body:
    """The largest diagnosis in the stored samples, as of an hour ago and without its move."""
    with zstandard.open(_STORED) as file:
        stored = next(item for item in json.load(file)["items"] if item["spec"].get("application") == "orders-large")
    ended = kubernetes_time(time.time() - 3600).isoformat()
    status = stored["status"] | {"moves": [], "policy": "lab", "policyGeneration": 1, "ended": ended}
    return dict(stored, metadata={"name": name}, spec=stored["spec"] | {"job": job}, status=status)


def profile(job: str) -> Body:
    metadata = ObjectMeta(name=names.profile_name(job))
    return SparkProfile(metadata=metadata, spec=ProfileSpec(job=job), status=_learned()).manifest()


@cache
def _learned() -> ProfileStatus:
    """Returns a profile's status, learned from the lab's six recorded runs."""
    history, tuning = JobHistory(), None
    sizes = scenario.SMALL_SIZES | {scenario.LARGE_NAME: scenario.LARGE_SIZE}
    for log in sorted(replay.RECORDINGS.iterdir()):
        run = read_run(str(log))
        history = record_run(history, run, input_size=sizes.get(log.stem, 400_000), contended=False)
        tuning = learn(tuning, observe(run, []), Objective(), history.model)
    return ProfileStatus(tuning=tuning).with_history(history)
