"""Measures the resources that a run requested and used, from its tasks and its pods."""

import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from elbowroom.analysis.arrays import StepFunction, group_median_of_others
from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.analysis.finding import INTERFERENCE, Finding
from elbowroom.analysis.tasks import TaskTable
from elbowroom.api.conf.parameters import Parameter, to_spark_conf
from elbowroom.api.conf.properties import cores_per_task, sizing_of
from elbowroom.api.diagnosis import MAX_USAGE_NODES, RunUsage
from elbowroom.api.run_source import RunSource
from elbowroom.errors import InputError
from elbowroom.spark.run import Run
from elbowroom.text import printable
from elbowroom.tuning.job.observation import RunObservation
from elbowroom.tuning.job.thresholds import MEMORY_HEADROOM
from elbowroom.units import GIB, parse_quantity

_MAX_NODE_NAME_LENGTH = 63
_MIN_TASKS_PER_NODE = 3  # With fewer, one skewed task moves a node's median.
_MIB_PER_GIB = 1024


def usage_of(
    run: Run | None,
    table: TaskTable | None,
    observation: RunObservation,
    findings: Sequence[Finding],
    pods: PodEvidence,
) -> RunUsage | None:
    """Returns the run's usage, or None for an attempt whose driver never started."""
    if not (span := (run.started, run.ended) if run else _driver_span(pods)):
        return None
    config = observation.trial.setting
    conf = observation.manifest_conf.settings | to_spark_conf(config)
    sizing = sizing_of(conf, runs_on_jvm=observation.manifest_conf.runs_on_jvm)
    lifetimes = _executor_lifetimes(run, pods, span)
    is_local = bool(run and not lifetimes and run.tasks)  # In local mode, the driver is the executor.
    seconds, lifetimes = max(span[1] - span[0], 0), [span] if is_local else lifetimes
    executor_seconds = sum(end - start for start, end in lifetimes)
    max_executors = int(StepFunction.of(*np.array(lifetimes, float).T).counts.max()) if lifetimes else 0
    driver_cores = 0 if is_local else _driver_cores(conf)
    driver_memory = (
        0 if is_local else (config[Parameter.DRIVER_MEMORY] + config[Parameter.DRIVER_OVERHEAD]) / _MIB_PER_GIB
    )
    memory, peak = sizing.memory_request / GIB, observation.trial.peak_heap
    unused_heap = max(config[Parameter.MEMORY] - MEMORY_HEADROOM * peak, 0) if peak and observation.trial.seconds else 0
    busy_seconds = float(table.seconds.sum()) * cores_per_task(table.run.settings) / sizing.cores if table else 0
    has_all_tasks = bool(run and not run.compacted and run.source is not RunSource.PODS)
    figures = {
        "seconds": seconds,
        "cores": driver_cores + max_executors * sizing.cpu_request,
        "memory": driver_memory + max_executors * memory,
        "core_seconds": driver_cores * seconds + executor_seconds * sizing.cpu_request,
        "memory_seconds": driver_memory * seconds + executor_seconds * memory,
        "idle_core_seconds": max(executor_seconds - busy_seconds, 0) * sizing.cpu_request * has_all_tasks,
        "unused_memory_seconds": executor_seconds * unused_heap / _MIB_PER_GIB,
    }
    heap = conf["spark.executor.memory"]
    return RunUsage(
        started=round(span[0], 3),
        pods=max_executors + (not is_local),
        peak_heap=peak,
        peak_overhead=observation.trial.peak_overhead,
        sizing=f"{max_executors} x {sizing.cores} cores and {heap}",
        paces=_sample_nodes(_node_slowdowns(table, pods, findings), observation.trial.id),
        **{name: round(value, 2) for name, value in figures.items()},
    )


def _driver_span(pods: PodEvidence) -> tuple[float, float] | None:
    return (pods.driver.started, pods.ended) if pods.driver and pods.driver.started else None


def _executor_lifetimes(run: Run | None, pods: PodEvidence, span: tuple[float, float]) -> list[tuple[float, float]]:
    """Prefers the pods' times: a pod holds its request once scheduled, and a log sees only a started executor."""
    lifetimes = {
        executor.id: (executor.added or span[0], executor.removed)
        for executor in (run.executors if run else ())
        if executor.id != "driver" and executor.cores  # One that never registered has none.
    }
    lifetimes |= {pod.executor or "": (pod.scheduled, pod.left) for pod in pods.executors if pod.scheduled}
    return [(start, max(min(end or span[1], span[1]), start)) for start, end in lifetimes.values()]


def _driver_cores(settings: Mapping[str, str]) -> float:
    for name in ("spark.kubernetes.driver.request.cores", "spark.driver.cores"):
        with suppress(InputError):
            return parse_quantity(settings.get(name, ""))
    return 1


def _node_slowdowns(table: TaskTable | None, pods: PodEvidence, findings: Sequence[Finding]) -> dict[str, float]:
    slowdowns = {}
    if table and table.run.source is RunSource.EVENT_LOG:  # Imputed tasks are alike on every node.
        slowdowns = _slowdowns_against_peers(table, _executor_nodes(table.run, pods))
    for finding in findings:
        if finding.reason in INTERFERENCE and finding.measured and finding.node and finding.slowdown:
            slowdowns[finding.node] = max(slowdowns.get(finding.node, 0), finding.slowdown)
    return slowdowns


def _executor_nodes(run: Run, pods: PodEvidence) -> dict[str, str]:
    """Returns each executor's node. On Kubernetes the log has only the pod's address, so the pods are needed."""
    if run.settings.get("spark.master", "").startswith("k8s") or pods.executors:
        return {pod.executor: pod.node for pod in pods.executors if pod.executor and pod.node}
    return {executor.id: executor.host for executor in run.executors if executor.host}


def _slowdowns_against_peers(table: TaskTable, nodes: Mapping[str, str]) -> dict[str, float]:
    """Compares each node's median task in a stage with the other nodes', because skew does not move a median.

    An executor's first tasks are always slow, and are left out.
    """
    node = np.array([nodes.get(executor, "") for executor in table.executor_ids], object)[table.executor]
    seconds = np.maximum(table.seconds, 0.001)
    tasks = table.frame[[]].assign(stage=table.stage, node=node, seconds=seconds, log=np.log(seconds))
    tasks = tasks[(node != "") & ~table.is_executors_first & table.succeeded]
    by_node = tasks.groupby(["stage", "node"]).agg(
        median=("log", "median"), tasks=("log", "size"), seconds=("seconds", "sum")
    )
    by_node = by_node[by_node["tasks"] >= _MIN_TASKS_PER_NODE].reset_index()
    peers = group_median_of_others(by_node["stage"].to_numpy(), by_node["median"].to_numpy())
    totals = by_node.assign(excess=(by_node["median"] - peers) * by_node["seconds"]).dropna().groupby("node").sum()
    return {str(name): float(ratio) for name, ratio in np.exp(totals["excess"] / totals["seconds"]).items()}


def _sample_nodes(slowdowns: dict[str, float], salt: str) -> dict[str, float]:
    """Keeps a random sample, because keeping the slowest would make every node of a large cluster look slow."""
    kept = sorted(slowdowns, key=lambda node: zlib.crc32(f"{salt}{node}".encode(errors="replace")))[:MAX_USAGE_NODES]
    return {printable(node, _MAX_NODE_NAME_LENGTH): round(slowdowns[node], 2) for node in sorted(kept)}
