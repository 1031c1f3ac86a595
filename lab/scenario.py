"""The demo scenario, and helpers that run and inspect applications in the lab.

In the scenario, which an end-to-end test also checks, Elbowroom learns a job from two small runs. A large run then
meets a noisy neighbour, and its executor is resized.
"""

import json
import re
import time
from typing import Any

import yaml

from elbowroom.spark.eventlog.discovery import find_log
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.run import Run
from lab.api import APPLICATIONS
from lab.cache import LabError, log_progress
from lab.cluster import MANIFESTS, NAMESPACE, Lab
from lab.images import SPARK_3_IMAGE
from lab.processes import wait_for
from lab.programs import SPARK_3_VERSION
from lab.spark_submit import container_name

SMALL_SIZES = {"orders-small": 100_000, "orders-medium": 250_000}
LARGE_NAME, LARGE_SIZE = "orders-large", 900_000
ORDERS_PER_TASK = 10_000
LARGE_WORK_SECONDS = 70  # With less, a remedy would not pay by the time that the neighbour is found.
TASKS_BEFORE_NEIGHBOUR = 10
SPARK_3 = {"image": SPARK_3_IMAGE, "sparkVersion": SPARK_3_VERSION}  # Fields of a SparkApplication's spec.
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
APPLICATION_LIST = f"{APPLICATIONS}/namespaces/{NAMESPACE}/sparkapplications"
ELBOWROOM_API = f"/apis/elbowroom.io/v1alpha1/namespaces/{NAMESPACE}"


def manifest(file_name: str) -> dict[str, Any]:
    return dict(yaml.safe_load((MANIFESTS / file_name).read_text()))


def orders_job(name: str, orders: int, request: str = "250m") -> dict[str, Any]:
    job = manifest("pseudonymise.yaml")
    job["metadata"]["name"] = name
    job["metadata"]["annotations"]["elbowroom.io/input-size"] = str(orders)
    job["spec"]["arguments"] = [str(orders)]
    job["spec"]["executor"]["coreRequest"] = request
    return job


def application_path(name: str) -> str:
    return f"{APPLICATION_LIST}/{name}"


def diagnoses_of(lab: Lab, name: str) -> list[dict[str, Any]]:
    return lab.api.items(f"{ELBOWROOM_API}/sparkdiagnoses?labelSelector=elbowroom.io/application={name}")


def wait_for_diagnosis(lab: Lab, name: str, seconds: float = 600) -> dict[str, Any]:
    """Waits until the controller has finished the application's SparkDiagnosis, and returns it."""

    def ended() -> dict[str, Any] | None:
        return next((diagnosis for diagnosis in diagnoses_of(lab, name) if "ended" in diagnosis["status"]), None)

    return wait_for(f"the diagnosis of {name}", ended, seconds, pause=1)


def wait_for_tasks(lab: Lab, name: str) -> None:
    wait_for("the first tasks", lambda: finished_tasks(lab, name) >= TASKS_BEFORE_NEIGHBOUR, 300, pause=2)


def learn_from_small_runs(lab: Lab) -> None:
    for name, orders in SMALL_SIZES.items():
        log_progress(f"running {name}, on {orders:,} orders")
        lab.apply(orders_job(name, orders))
        status = wait_for_diagnosis(lab, name)["status"]
        check_result(lab, name, orders)
        log_progress(f"{name} took {status['summary'].get('actual')}; predicted: {status['prediction']['message']}")


def run_beside_a_neighbour(
    lab: Lab, name: str = LARGE_NAME, request: str = "100m", neighbour_request: str = "150m"
) -> str:
    """Runs the large job, starts a neighbour beside its executor, and returns the name of that node."""
    orders = large_size("".join(driver_log(lab, small) for small in SMALL_SIZES))
    log_progress(f"applying {name}, on {orders:,} orders")
    lab.apply(orders_job(name, orders, request))
    wait_for_tasks(lab, name)
    node = str(running_pod(lab, name, "executor")["spec"]["nodeName"])
    neighbour = start_neighbour(lab, node, neighbour_request)
    _print_events(lab, name, time.monotonic())
    lab.api.call("DELETE", neighbour)
    wait_for("the neighbour to go", lambda: not lab.api.get(neighbour))
    check_result(lab, name, orders)
    return node


def start_neighbour(lab: Lab, node: str, request: str = "500m") -> str:
    """Starts a CPU-hungry pod on the node, and returns the pod's API path."""
    neighbour = manifest("neighbour.yaml")
    neighbour["spec"]["containers"][0]["resources"]["requests"]["cpu"] = request
    neighbour["spec"]["nodeName"] = node
    lab.apply(neighbour)
    log_progress(f"a CPU-hungry pod has arrived on {node}, beside the executor")
    return f"{PODS}/{neighbour['metadata']['name']}"


def large_size(small_runs_logs: str) -> int:
    """Returns the number of orders for the large run. A faster machine gets more, so that the run lasts long enough."""
    fastest = min(map(int, re.findall(r"Finished task \S+ in stage 0\.0 \(TID \d+\) in (\d+) ms", small_runs_logs)))
    return max(LARGE_SIZE, LARGE_WORK_SECONDS * 1000 // fastest * ORDERS_PER_TASK)


def check_result(lab: Lab, name: str, orders: int) -> None:
    expected = f"RESULT orders={orders} amount={orders * (orders - 1) // 2}"
    if expected not in (log := driver_log(lab, name)).splitlines():
        raise LabError(f"{name} did not print {expected}; its driver's log ends:\n{log[-2000:]}")


def _print_events(lab: Lab, name: str, since: float) -> None:
    """Prints Elbowroom's Events as they appear, until the attempt ends."""
    printed = set()

    def has_ended() -> bool:
        for event in lab.api.items(f"/api/v1/namespaces/{NAMESPACE}/events?fieldSelector=source=elbowroom"):
            if event["involvedObject"]["name"] == name and event["metadata"]["name"] not in printed:
                printed.add(event["metadata"]["name"])
                log_progress(f"after {time.monotonic() - since:.0f}s, {event['reason']}: {event['message']}")
        return any("ended" in diagnosis["status"] for diagnosis in diagnoses_of(lab, name))

    wait_for(f"the end of {name}", has_ended, 900, pause=1)


def driver_log(lab: Lab, name: str) -> str:
    pod = lab.api.get(f"{PODS}/{name}-driver")
    if not pod or pod["status"]["phase"] == "Pending":
        return ""
    return bytes(lab.api.get(f"{PODS}/{name}-driver/log?container={container_name('driver')}")).decode()


def run_of(lab: Lab, name: str) -> Run:
    """Reads the event log of an application that has ended."""
    spark_id = lab.api.get(application_path(name))["status"]["sparkApplicationId"]
    return read_run(str(find_log(str(lab.layout.event_logs), spark_id, None)))


def patch_policy(lab: Lab, **spec: object) -> None:
    lab.kubectl("patch", "sparkpolicy/lab", "--type=merge", "--patch", json.dumps({"spec": spec}))


def finished_tasks(lab: Lab, name: str) -> int:
    return len(re.findall("Finished task", driver_log(lab, name)))


def running_pod(lab: Lab, name: str, role: str) -> dict[str, Any]:
    selector = f"labelSelector=spark-role={role},sparkoperator.k8s.io/app-name={name}"
    pods = f"{PODS}?{selector}&fieldSelector=status.phase=Running"
    return wait_for(f"the {role} of {name}", lambda: lab.api.items(pods), 300, pause=1)[0]


def evict(lab: Lab, pod: dict[str, Any]) -> None:
    name = pod["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    lab.api.call("POST", f"{PODS}/{name}/eviction", eviction)


def state_of(lab: Lab, name: str) -> str:
    status = lab.api.get(application_path(name)).get("status", {})
    return str(status.get("applicationState", {}).get("state", ""))
