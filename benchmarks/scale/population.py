"""Fills the cluster. Pods, profiles and diagnoses are cloned in etcd, because creating each would take half an hour."""

import base64
import itertools
import re
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

from benchmarks.scale import objects, plan
from benchmarks.scale.testbed import Testbed, concurrently
from elbowroom.api import names
from lab import scenario
from lab.api import KubeApi
from lab.cache import log_progress

_PUTS_PER_TRANSACTION = 40  # etcd takes 1.5 MiB in one request.


async def add_half(testbed: Testbed, which: int) -> None:
    log_progress(f"creating half {which + 1} of the cluster")
    nodes, applications = plan.half(plan.NODES, which), plan.half(plan.APPLICATIONS, which)

    async def add_node(number: int) -> None:
        await testbed.call("POST", "/api/v1/nodes", objects.node(number, testbed.kubelet_ports[number]))
        await testbed.call("PATCH", f"/api/v1/nodes/{plan.node_name(number)}", {"spec": {"taints": None}})

    await concurrently(add_node, nodes)
    await concurrently(testbed.add_application, applications)
    etcd = _Etcd(testbed)
    for number in range(plan.OTHER_PODS):
        pod = await testbed.add_pod(objects.other_pod(nodes[0], number), nodes[0])
        etcd.clone(
            "pods", pod, ({f"{nodes[0]:05}-{number}": f"{node:05}-{number}"} | _moved(pod, node) for node in nodes[1:])
        )
    await _add_spark_pods(testbed, etcd, applications)
    await _add_history(testbed, etcd, which)


async def _add_spark_pods(testbed: Testbed, etcd: "_Etcd", applications: range) -> None:
    first, *others = applications
    driver, *executors = await testbed.add_spark_pods(first)
    driver_uids = {number: str(uuid.uuid4()) for number in others}
    for executor, pod in enumerate([driver, *executors]):
        changes = (
            {plan.application_name(first): plan.application_name(number), driver["metadata"]["uid"]: uid}
            | _moved(pod, plan.node_of(number, executor))
            for number, uid in driver_uids.items()
        )
        etcd.clone("pods", pod, changes)


async def _add_history(testbed: Testbed, etcd: "_Etcd", which: int) -> None:
    job, *other_jobs = map(plan.job_name, plan.half(plan.PROFILES, which))
    profile = await testbed.call("POST", f"{scenario.ELBOWROOM_API}/sparkprofiles", objects.profile(job))
    renamed = ({names.profile_name(job): names.profile_name(other), job: other} for other in other_jobs)
    etcd.clone("elbowroom.io/sparkprofiles", profile, renamed)

    first, *others = plan.half(plan.ENDED_RUNS, which)
    body = objects.ended_diagnosis(name := f"ended-{first:05}", job)
    diagnosis = await testbed.call("POST", f"{scenario.ELBOWROOM_API}/sparkdiagnoses", body)
    renamed = ({name: f"ended-{number:05}", job: plan.job_name(number)} for number in others)
    etcd.clone("elbowroom.io/sparkdiagnoses", diagnosis, renamed)


def _moved(pod: objects.Body, node: int) -> dict[str, str]:
    return {pod["spec"]["nodeName"]: plan.node_name(node)}


class _Etcd:
    def __init__(self, testbed: Testbed) -> None:
        command = Path(f"/proc/{testbed.lab.pid_of('etcd')}/cmdline").read_text()
        (url,) = re.findall(r"--listen-client-urls=([^\0]+)", command)
        self._api = KubeApi(testbed.lab.layout, url)

    def clone(self, prefix: str, original: objects.Body, changes: Iterable[Mapping[str, str]]) -> None:
        """Stores a copy for each set of replacements, with a new uid. They must keep the length, for protobuf."""
        metadata = original["metadata"]
        key = f"/registry/{prefix}/{metadata['namespace']}/{metadata['name']}".encode()
        (stored,) = self._api.call("POST", "/v3/kv/range", {"key": base64.b64encode(key).decode()})["kvs"]
        value = base64.b64decode(stored["value"])

        def put(replacements: Mapping[str, str]) -> objects.Body:
            copied = {"key": key, "value": value}
            for old, new in ({metadata["uid"]: str(uuid.uuid4())} | dict(replacements)).items():
                copied = {part: data.replace(old.encode(), new.encode()) for part, data in copied.items()}
            return {"request_put": {part: base64.b64encode(data).decode() for part, data in copied.items()}}

        puts = map(put, changes)
        while batch := list(itertools.islice(puts, _PUTS_PER_TRANSACTION)):
            self._api.call("POST", "/v3/kv/txn", {"success": batch})
