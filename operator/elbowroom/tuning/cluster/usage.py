"""Measures a run's usage, from its event log or else its pods."""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from elbowroom.analysis.arrays import StepFunction
from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.analysis.finding import INTERFERENCE, Finding
from elbowroom.analysis.tasks import TaskTable
from elbowroom.api.conf.parameters import Parameter, to_spark_conf
from elbowroom.api.conf.properties import cores_per_task, sizing_of
from elbowroom.api.diagnosis import MAX_USAGE_NODES, RunUsage
from elbowroom.errors import InputError
from elbowroom.spark.run import Run
from elbowroom.text import printable
from elbowroom.tuning.job.observation import RunObservation
from elbowroom.units import GIB, parse_quantity

_LONGEST_NAME = 63
_LEAST_TASKS = 3
_HEADROOM = 1.2
_MIB_PER_GIB = 1024


def usage_of(
    run: Run | None, work: TaskTable | None, seen: RunObservation, findings: Sequence[Finding], pods: PodEvidence
) -> RunUsage | None:
    """None for an attempt whose driver never started."""
    if not (span := (run.started, run.ended) if run else _driver_span(pods)):
        return None
    setting = seen.trial.setting
    stated = seen.manifest_conf.settings | to_spark_conf(setting)
    sizing, lives = sizing_of(stated, runs_on_jvm=seen.manifest_conf.runs_on_jvm), _executor_lives(run, pods, span)
    is_alone = bool(run and not lives and run.tasks)  # In local mode, the driver is the executor.
    seconds, lives = max(span[1] - span[0], 0), [span] if is_alone else lives
    held = sum(ended - began for began, ended in lives)
    most = int(StepFunction.of(*np.array(lives, float).T).counts.max()) if lives else 0
    driver_cores = 0 if is_alone else _driver_cores(stated)
    driver_memory = (
        0 if is_alone else (setting[Parameter.DRIVER_MEMORY] + setting[Parameter.DRIVER_OVERHEAD]) / _MIB_PER_GIB
    )
    memory, peak = sizing.memory_request / GIB, seen.trial.peak_heap
    unused_heap = max(setting[Parameter.MEMORY] - _HEADROOM * peak, 0) if peak and seen.trial.seconds else 0
    busy = float(work.seconds.sum()) * cores_per_task(work.run.settings) / sizing.cores if work else 0
    knows_tasks = bool(run and not run.compacted)
    figures = {
        "seconds": seconds,
        "cores": driver_cores + most * sizing.cpu_request,
        "memory": driver_memory + most * memory,
        "core_seconds": driver_cores * seconds + held * sizing.cpu_request,
        "memory_seconds": driver_memory * seconds + held * memory,
        "idle_core_seconds": max(held - busy, 0) * sizing.cpu_request * knows_tasks,
        "unused_memory_seconds": held * unused_heap / _MIB_PER_GIB,
    }
    heap = stated["spark.executor.memory"]
    return RunUsage(
        started=round(span[0], 3),
        pods=most + (not is_alone),
        peak_heap=peak,
        peak_overhead=seen.trial.peak_overhead,
        sizing=f"{most} x {sizing.cores} cores and {heap}",
        paces=_sampled(_paces(work, pods, findings), seen.trial.id),
        **{name: round(value, 2) for name, value in figures.items()},
    )


def _driver_span(pods: PodEvidence) -> tuple[float, float] | None:
    return (pods.driver.started, pods.ended) if pods.driver and pods.driver.started else None


def _executor_lives(run: Run | None, pods: PodEvidence, span: tuple[float, float]) -> list[tuple[float, float]]:
    """A pod holds its request from when it is scheduled. A log knows of an executor only once it has started."""
    lives = {
        one.id: (one.added or span[0], one.removed) for one in (run.executors if run else ()) if one.id != "driver"
    }
    lives |= {one.executor or "": (one.scheduled, one.left) for one in pods.executors if one.scheduled}
    return [(began, max(min(ended or span[1], span[1]), began)) for began, ended in lives.values()]


def _driver_cores(settings: Mapping[str, str]) -> float:
    for name in ("spark.kubernetes.driver.request.cores", "spark.driver.cores"):
        with suppress(InputError):
            return parse_quantity(settings.get(name, ""))
    return 1


def _paces(work: TaskTable | None, pods: PodEvidence, findings: Sequence[Finding]) -> dict[str, float]:
    paces = _against_peers(work, _nodes_of(work.run, pods)) if work else {}
    for one in findings:
        if one.reason in INTERFERENCE and one.measured and one.node and one.slowdown:
            paces[one.node] = max(paces.get(one.node, 0), one.slowdown)
    return paces


def _nodes_of(run: Run, pods: PodEvidence) -> dict[str, str]:
    """By executor. On Kubernetes a log names only each pod's address."""
    if run.settings.get("spark.master", "").startswith("k8s") or pods.executors:
        return {one.executor: one.node for one in pods.executors if one.executor and one.node}
    return {one.id: one.host for one in run.executors if one.host}


def _against_peers(work: TaskTable, nodes: Mapping[str, str]) -> dict[str, float]:
    """By each stage's median task, which skew does not move. A new executor's first tasks are always slow."""
    names = sorted(set(nodes.values()))
    numbers = {name: number for number, name in enumerate(names)}
    node = np.array([numbers.get(nodes.get(task.executor, ""), -1) for task in work.tasks])
    counts = (node >= 0) & ~work.is_executors_first & np.array([task.succeeded for task in work.tasks])
    logs, found = np.log(np.maximum(work.seconds, 0.001)), defaultdict(list)
    for rows in (rows[counts[rows]] for rows in work.rows):
        own = {number: logs[rows[node[rows] == number]] for number in np.unique(node[rows])}
        medians = {number: float(np.median(its)) for number, its in own.items() if len(its) >= _LEAST_TASKS}
        for number, median in medians.items() if len(medians) > 1 else ():
            peers = np.median([other for name, other in medians.items() if name != number])
            found[names[number]].append((median - peers, np.exp(own[number]).sum()))
    return {
        name: float(np.exp(np.average(np.array(its)[:, 0], weights=np.array(its)[:, 1]))) for name, its in found.items()
    }


def _sampled(paces: dict[str, float], salt: str) -> dict[str, float]:
    """Keeping the slowest would make every node of a large cluster look slow."""
    kept = sorted(paces, key=lambda node: zlib.crc32(f"{salt}{node}".encode(errors="replace")))[:MAX_USAGE_NODES]
    return {printable(node, _LONGEST_NAME): round(paces[node], 2) for node in sorted(kept)}
