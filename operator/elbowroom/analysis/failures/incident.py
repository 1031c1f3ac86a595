"""Turns a mishap into a finding."""

import math
from collections.abc import Sequence

from msgspec import Struct

from elbowroom.analysis.failures.patterns import FailureCause
from elbowroom.analysis.failures.pods import PodEvidence, PodLifecycle
from elbowroom.analysis.failures.templates import TEMPLATES
from elbowroom.analysis.finding import Finding, Reason
from elbowroom.api.conf.properties import MIN_OVERHEAD, SparkConf, memory_overhead, memory_setting
from elbowroom.api.conf.secrets import without_redacted
from elbowroom.errors import InputError
from elbowroom.spark.redaction.redact import redact_text
from elbowroom.spark.redaction.secrets import secrets_of_run
from elbowroom.spark.run import Run
from elbowroom.text import printable
from elbowroom.units import MIB

# MERGED: The memory that a driver or an executor had, and what to ask for instead.


class PodMemory(Struct, frozen=True):
    heap: float
    overhead: float

    @property
    def more_heap(self) -> str:
        return format_memory(2 * self.heap)

    @property
    def more_overhead(self) -> str:
        return format_memory(max(2 * self.overhead, self.heap / 4, 1024 * MIB))


def pod_memory(settings: SparkConf, role: str, pod_limit: float = 0, spark_version: str = "") -> PodMemory:
    """A pod's limit is the better evidence of the overhead, whose default depends on the job's language."""
    heap = memory_setting(settings, f"spark.{role}.memory", 1024 * MIB)
    runs_on_jvm = settings.get("spark.kubernetes.resource.type", "java") == "java"
    try:
        implied = memory_overhead(settings, role, runs_on_jvm=runs_on_jvm, spark_version=spark_version)
    except InputError:
        implied = MIN_OVERHEAD
    stated = memory_setting(
        settings, f"spark.yarn.{role}.memoryOverhead", pod_limit - heap if pod_limit > heap else implied
    )
    return PodMemory(heap, memory_setting(settings, f"spark.{role}.memoryOverhead", stated))


def format_memory(size: float) -> str:
    mebibytes = math.ceil(size / MIB)
    return f"{math.ceil(mebibytes / 1024)}g" if mebibytes % 1024 == 0 or mebibytes > 8192 else f"{mebibytes}m"


UNKNOWN_EXECUTOR = ""  # PySpark does not say on which executor a worker raised an exception.

_LONGEST_EVIDENCE = 220
_LONGEST_MESSAGE = 450
_MOST_NAMED = 3
_MOST_LISTED = 20


class Incident(Struct, frozen=True, kw_only=True):
    mishap: FailureCause
    executors: Sequence[str] = ()  # None of them means the driver.
    pod: PodLifecycle | None = None  # The first that it befell.
    stages: Sequence[int] = ()


def to_finding(incident: Incident, outcome: str, lost_seconds: float, run: Run | None, pods: PodEvidence) -> Finding:
    """`outcome` is a sentence on what came of it."""
    mishap, pod, settings = incident.mishap, incident.pod, pods.settings | without_redacted(run.settings if run else {})
    words, executors = TEMPLATES[mishap.kind], [one for one in incident.executors if one != "driver"]
    role, limit = "executor" if executors else "driver", pod.memory_limit if pod else 0
    memory = pod_memory(settings, role, limit, (run and run.spark_version) or "")
    secrets = secrets_of_run(run, pods.settings)
    values = {
        "role": role,
        "heap": format_memory(memory.heap),
        "overhead": format_memory(memory.overhead),
        "limit": format_memory(limit or memory.heap + memory.overhead),
        "more_heap": memory.more_heap,
        "more_overhead": memory.more_overhead,
        "more_results": format_memory(4 * memory_setting(settings, "spark.driver.maxResultSize", 1024**3)),
        "at": f" at {printable(secrets.masked(mishap.place), 60)}" if mishap.place else "",
    }
    evidence = printable(redact_text(mishap.evidence, secrets), _LONGEST_EVIDENCE).removesuffix(".")
    node = f" on {printable(pod.node, 63)}" if pod and pod.node and len(executors) < 2 else ""
    is_local = incident.executors and not executors  # Under a local master, the driver runs the tasks.
    who = "the job" if is_local and words.reason is not Reason.OUT_OF_MEMORY else _named(executors)
    happened = f"{who}{node} {words.happened.format_map(values)}{f': {evidence}' if evidence else ''}."
    advice = words.advice if executors else words.for_driver or words.advice
    if is_local:
        advice = words.advice.replace("spec.executor.memory", "spec.driver.memory")
    # What ends a driver for no known reason is no lost executor.
    reason = Reason.UNKNOWN_FAILURE if words.reason is Reason.EXECUTOR_LOST and not executors else words.reason
    return Finding(
        reason=reason,
        executors=list(filter(None, incident.executors[:_MOST_LISTED])),
        stages=list(incident.stages),
        lost_seconds=round(lost_seconds, 1),
        message=printable(f"{happened} {outcome}".strip(), _LONGEST_MESSAGE),
        advice=advice.format_map(values),
    )


def _named(executors: Sequence[str]) -> str:
    names = [printable(one, 20) for one in executors[:_MOST_NAMED]]
    if len(executors) > _MOST_NAMED:
        names.append(f"{len(executors) - _MOST_NAMED} more")
    if len(names) > 1:
        return f"executors {', '.join(names[:-1])} and {names[-1]}"
    return "the driver" if not names else f"executor {names[0]}" if names[0] else "an executor"
