"""Small builders for the objects that tests need."""

import math
from itertools import accumulate, count, pairwise

import msgspec

from elbowroom.analysis.finding import Reason
from elbowroom.analysis.interference.detector import Classifier, Detector, Forest, Tree
from elbowroom.analysis.interference.usage import WHOLE_NODE, NodeEvidence, NodeUsage, Series, UsageMetric
from elbowroom.api.applications import kubeflow
from elbowroom.api.core import Node, Pod
from elbowroom.api.diagnosis_digest import decode_digest
from elbowroom.api.node_load import Bottleneck, NodeLoad, ResourceUsage
from elbowroom.api.policy import SparkPolicy
from elbowroom.spark.run import Executor, Run, Stage, Task

START = 1_800_000_000.0
GIB = 1024**3
COMPUTING = ("MapPartitionsRDD", "WholeStageCodegen (1)", "ParallelCollectionRDD")
_TASK_IDS = count()


def manifest(name="etl", namespace="spark", annotations=None, labels=None, **spec):
    return {
        "apiVersion": "sparkoperator.k8s.io/v1beta2",
        "kind": "SparkApplication",
        "metadata": {"name": name, "namespace": namespace}
        | ({"annotations": annotations} if annotations else {})
        | ({"labels": labels} if labels else {}),
        "spec": {
            "type": "Scala",
            "sparkVersion": "4.3.0",
            "mainApplicationFile": "local:///job.jar",
            "driver": {},
            "executor": {},
        }
        | spec,
    }


def application(**fields):
    return kubeflow.read_application(manifest(**fields))


def driver_pod(name="etl-driver", labels=None, annotations=None, spark_id="spark-1", file="local:///job.jar", **fields):
    """A driver as spark-submit creates it. `fields` replace those of its container."""
    container = {
        "name": "spark-kubernetes-driver",
        "image": "none",
        "args": ["driver", "--properties-file", "/opt/spark/conf/spark.properties", "--class", "", file],
        "env": [{"name": "SPARK_APPLICATION_ID", "value": spark_id}],
        "resources": {"requests": {"memory": "1408Mi"}, "limits": {"memory": "1408Mi"}},
    }
    labels = {"spark-role": "driver", "spark-app-selector": spark_id, "spark-app-name": "etl"} | (labels or {})
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "spark", "labels": labels, "annotations": annotations or {}},
        "spec": {"restartPolicy": "Never", "containers": [container | fields]},
    }


def conf_options(pod):
    """The properties on a driver pod's command line."""
    args = pod["spec"]["containers"][0]["args"]
    return dict(value.split("=") for option, value in pairwise(args) if option == "--conf")


def policy(mode="Steer", **spec):
    return SparkPolicy.model_validate({"metadata": {"name": "p", "generation": 1}, "spec": {"mode": mode} | spec})


def node(name, labels=None, **spec):
    status = {key: {"cpu": "8", "memory": "32Gi"} for key in ("allocatable", "capacity")}
    body = {"metadata": {"name": name, "labels": labels or {}}, "spec": spec, "status": status}
    return msgspec.convert(body, Node)


def load(busy=0, requested=0, memory=32 * GIB, **usages):
    """The load of an eight-core node whose pods use `busy` cores. With `busy=None` the node has no statistics."""
    measured = {} if busy is None else {"cpu": ResourceUsage(8, busy, is_under_pressure=busy > 7)} | usages
    is_bursting = (busy or 0) > requested
    return NodeLoad(
        free_cpu=8 - requested,
        free_memory=memory,
        usage_by_resource={Bottleneck(name): usage for name, usage in measured.items()},
        bursting_cpu=busy if is_bursting else 0,
        bursting_requests=requested if is_bursting else 0,
    )


def pod(name="exec-1", on="a", phase="Running", cpu="1", spec=None, **metadata):
    containers = [{"resources": {"requests": {"cpu": cpu, "memory": "1Gi"}}}]
    spec = {"nodeName": on, "containers": containers} | (spec or {})
    body = {"metadata": {"name": name, "namespace": "spark"} | metadata, "spec": spec, "status": {"phase": phase}}
    return msgspec.convert(body, Pod)


def tasks(shares, executor="1", stage=0, start=START, cpu=0.9, **fields):
    """Consecutive tasks that each need the same CPU time, and get the given share of a CPU."""
    built = []
    for share in shares:
        seconds = cpu / share
        times = {"launched": start, "finished": start + seconds, "run_seconds": seconds, "cpu_seconds": cpu}
        built.append(Task(id=next(_TASK_IDS), stage=stage, executor=executor, **times, **fields))
        start += seconds
    return built


def run(all_tasks, operators=COMPUTING, settings=None, hosts=None):
    return Run(
        id="app",
        name="etl",
        started=START,
        ended=max(task.finished for task in all_tasks),
        complete=True,
        settings=settings or {},
        stages=[Stage(id=0, task_count=len(all_tasks), operators=operators)],
        executors=[
            Executor(id=name, host=(hosts or {}).get(name, ""))
            for name in sorted({task.executor for task in all_tasks})
        ],
        tasks=all_tasks,
    )


def node_evidence(own, others=None, node=None, cores=1, seconds=200, meters=None, **fields):
    """The executor pod spark/exec-1 on node a, with statistics every 10 s.

    `own` is its CPU usage in cores, and `others` maps `namespace/name` to theirs. `meters` maps a pod and a metric to a
    rate. Any rate may be a function of the seconds since the start.
    """
    cpu = {"spark/exec-1": own} | (others or {})
    rates = {(user, UsageMetric.CPU): rate for user, rate in cpu.items()} | (meters or {})
    times, users = range(0, seconds, 10), {}

    def at(rate, time):
        return rate(time) if callable(rate) else rate

    rates[WHOLE_NODE, UsageMetric.CPU] = node or (lambda time: sum(at(rate, time) for rate in cpu.values()))
    for (user, meter), rate in rates.items():
        totals = accumulate((10 * at(rate, time) for time in times[:-1]), initial=0)
        values = [at(rate, time) for time in times] if meter is UsageMetric.MEMORY else list(totals)
        users.setdefault(user, {})[meter] = Series([START + time for time in times], values)
    placed = {"namespace": "spark", "pod": "exec-1", "node": "a"} | fields
    return NodeEvidence(usage=NodeUsage(cores, 8 * GIB, users), **placed)


def threshold_detector(cause=Reason.CPU_CONTENTION, chance=0.95):
    """A detector that blames contention when slow tasks are on a CPU for under 70% of their time.

    It lets tests of the code around the model avoid depending on the trained one.
    """
    tree = Tree(0, [0, -1, -1], [0.7, math.log(chance / (1 - chance)), -9], [1, 0, 0], [2, 0, 0], [0, 0, 0])
    classifier = Classifier(Forest(["share"], [0], [tree]), Forest(["share"], [0], []), [cause])
    return Detector(from_tasks=classifier, with_nodes=classifier)


def digest_of(diagnosis):
    return decode_digest(msgspec.json.encode(diagnosis))
