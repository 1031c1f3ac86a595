"""Small builders for the objects that tests need."""

import math
from itertools import accumulate

import msgspec

from elbowroom.analysis.finding import Reason
from elbowroom.analysis.interference.detector import Classifier, Detector, Forest, Tree
from elbowroom.analysis.interference.usage import WHOLE_NODE, NodeEvidence, NodeUsage, Series, UsageMetric
from elbowroom.api.applications import kubeflow
from elbowroom.api.core import Node, Pod
from elbowroom.api.node_load import Bottleneck, NodeLoad, ResourceUsage
from elbowroom.api.policy import SparkPolicy
from elbowroom.spark.run import Executor, Run, Stage, Task

START = 1_800_000_000.0
GIB = 1024**3
COMPUTING = ("MapPartitionsRDD", "WholeStageCodegen (1)", "ParallelCollectionRDD")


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


def policy(mode="Steer", **spec):
    return SparkPolicy.model_validate({"metadata": {"name": "p", "generation": 1}, "spec": {"mode": mode} | spec})


def node(name, labels=None, **spec):
    status = {key: {"cpu": "8", "memory": "32Gi"} for key in ("allocatable", "capacity")}
    body = {"metadata": {"name": name, "labels": labels or {}}, "spec": spec, "status": status}
    return msgspec.convert(body, Node)


def load(busy=0, requested=0, memory=32 * GIB, **supplies):
    """Of an eight-core node whose pods use `busy` cores, which is None without statistics."""
    measured = {} if busy is None else {"cpu": ResourceUsage(8, busy, is_under_pressure=busy > 7)} | supplies
    is_hungry = (busy or 0) > requested
    return NodeLoad(
        free_cpu=8 - requested,
        free_memory=memory,
        usage_by_resource={Bottleneck(name): supply for name, supply in measured.items()},
        bursting_cpu=busy if is_hungry else 0,
        bursting_requests=requested if is_hungry else 0,
    )


def pod(name="exec-1", on="a", phase="Running", cpu="1", spec=None, **metadata):
    containers = [{"resources": {"requests": {"cpu": cpu, "memory": "1Gi"}}}]
    spec = {"nodeName": on, "containers": containers} | (spec or {})
    body = {"metadata": {"name": name, "namespace": "spark"} | metadata, "spec": spec, "status": {"phase": phase}}
    return msgspec.convert(body, Pod)


def tasks(shares, executor="1", stage=0, start=START, cpu=0.9, **fields):
    """One after another, each needing the same CPU time and getting the given share of a CPU."""
    made = []
    for share in shares:
        seconds = cpu / share
        times = {"launched": start, "finished": start + seconds, "run_seconds": seconds, "cpu_seconds": cpu}
        made.append(Task(id=int(executor) * 10_000 + len(made), stage=stage, executor=executor, **times, **fields))
        start += seconds
    return made


def run(all_tasks, operators=COMPUTING, settings=None):
    return Run(
        id="app",
        name="etl",
        started=START,
        ended=max(task.finished for task in all_tasks),
        complete=True,
        settings=settings or {},
        stages=[Stage(id=0, task_count=len(all_tasks), operators=operators)],
        executors=[Executor(id=executor) for executor in sorted({task.executor for task in all_tasks})],
        tasks=all_tasks,
    )


def surroundings(own, others=None, node=None, cores=1, seconds=200, meters=None, **fields):
    """Executor pod spark/exec-1 on node a, read every 10 s.

    `others` maps `namespace/name` to cores, and `meters` maps a user and a meter to a rate. A rate may be a function of
    the seconds since the start.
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
    return NodeEvidence(namespace="spark", pod="exec-1", node="a", usage=NodeUsage(cores, 8 * GIB, users), **fields)


def plain_detector(cause=Reason.CPU_CONTENTION, chance=0.95):
    """Blames a neighbour when tasks are on a CPU for under 60% of their time, for testing what surrounds the model."""
    tree = Tree(0, [0, -1, -1], [0.6, math.log(chance / (1 - chance)), -9], [1, 0, 0], [2, 0, 0], [0, 0, 0])
    judge = Classifier(Forest(["share"], [0], [tree]), Forest(["share"], [0], []), [cause])
    return Detector(from_tasks=judge, with_nodes=judge)
