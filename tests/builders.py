"""Small builders for the objects that tests need."""

import msgspec

from elbowroom.api import kubeflow
from elbowroom.api.load import NodeLoad
from elbowroom.api.objects import Node, Pod
from elbowroom.diagnose.surroundings import NodeReading, PodReading, Surroundings
from elbowroom.spark.records import Executor, Run, Stage, Task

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


def node(name, labels=None, **spec):
    room = {"cpu": "8", "memory": "32Gi"}
    body = {"metadata": {"name": name, "labels": labels or {}}, "spec": spec, "status": {"allocatable": room}}
    return msgspec.convert(body, Node)


def load(short=False, cpu=8, memory=32 * GIB):
    return NodeLoad(short_of_cpu=short, free_cpu=cpu, free_memory=memory)


def pod(name="exec-1", on="a", phase="Running", cpu="1", **metadata):
    spec = {"nodeName": on, "containers": [{"resources": {"requests": {"cpu": cpu, "memory": "1Gi"}}}]}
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


def surroundings(used, own, others=None, capacity=1, seconds=200, **fields):
    """Executor pod spark/exec-1 on node a, read every 10 s. `others` maps `namespace/name` to cores."""
    use = {"spark/exec-1": own} | (others or {})
    readings = [
        NodeReading(
            time=START + time,
            cores=used,
            capacity=capacity,
            pods=tuple(PodReading(*name.split("/"), START + time, cores) for name, cores in use.items()),
        )
        for time in range(0, seconds, 10)
    ]
    return Surroundings(namespace="spark", pod="exec-1", node="a", readings=readings, **fields)
