"""An incident is a failure's cause with the pods and stages that it affected. This module renders one as a finding."""

import math
from collections.abc import Sequence

from msgspec import Struct

from elbowroom.analysis.advice import manifest_fields
from elbowroom.analysis.failures.patterns import FailureCause
from elbowroom.analysis.failures.pods import PodEvidence, PodLifecycle
from elbowroom.analysis.failures.templates import TEMPLATES
from elbowroom.analysis.finding import MAX_LISTED, Finding, Reason
from elbowroom.api.conf.properties import MIN_OVERHEAD, SparkConf, memory_overhead, memory_setting
from elbowroom.api.conf.secrets import without_redacted
from elbowroom.errors import InputError
from elbowroom.spark.redaction.redact import redact_text
from elbowroom.spark.redaction.secrets import secrets_of_run
from elbowroom.spark.run import Run
from elbowroom.text import capitalised, printable
from elbowroom.units import MIB

UNKNOWN_EXECUTOR = ""  # PySpark does not say on which executor a worker raised an exception.

_MAX_EVIDENCE_LENGTH = 220
_MAX_MESSAGE_LENGTH = 450
_MAX_NAMED = 3


class Incident(Struct, frozen=True, kw_only=True):
    cause: FailureCause
    executors: Sequence[str] = ()  # Empty for the driver.
    pod: PodLifecycle | None = None  # The first pod that it affected.
    stages: Sequence[int] = ()


def to_finding(incident: Incident, outcome: str, lost_seconds: float, run: Run | None, pods: PodEvidence) -> Finding:
    """Renders an incident, with secrets masked. `outcome` is a sentence that says what came of it."""
    cause, pod, settings = incident.cause, incident.pod, pods.settings | without_redacted(run.settings if run else {})
    template, executors = TEMPLATES[cause.kind], [name for name in incident.executors if name != "driver"]
    role, limit = "executor" if executors else "driver", pod.memory_limit if pod else 0
    heap, overhead = pod_memory(settings, role, limit, (run and run.spark_version) or "")
    secrets = secrets_of_run(run, pods.settings)
    is_local = incident.executors and not executors  # Under a local master, the driver runs the tasks.
    fields = manifest_fields(run, pods.application_kind)
    values = {
        "was": "were" if len(executors) > 1 else "was",
        "job": fields,
        "pod": fields.of(role),
        "heap": format_memory(heap),
        "overhead": format_memory(overhead),
        "limit": format_memory(limit or heap + overhead),
        "more_heap": format_memory(2 * heap),
        "more_overhead": format_memory(max(2 * overhead, heap / 4, 1024 * MIB)),
        "more_results": format_memory(4 * memory_setting(settings, "spark.driver.maxResultSize", 1024**3)),
        "at": f" at {printable(secrets.masked(cause.place), 60)}" if cause.place else "",
    }
    evidence = printable(redact_text(cause.evidence, secrets), _MAX_EVIDENCE_LENGTH).removesuffix(".")
    node = f" on {printable(pod.node, 63)}" if pod and pod.node and len(executors) < 2 else ""
    subject = "the job" if is_local and template.reason is not Reason.OUT_OF_MEMORY else _name_pods(executors)
    happened = f"{subject}{node} {template.happened.format_map(values)}{f': {evidence}' if evidence else ''}."
    advice = template.advice if incident.executors else template.for_driver or template.advice
    # A driver that ends for no known reason is not a lost executor.
    reason = Reason.UNKNOWN_FAILURE if template.reason is Reason.EXECUTOR_LOST and not executors else template.reason
    return Finding(
        reason=reason,
        executors=list(filter(None, incident.executors[:MAX_LISTED])),
        stages=list(incident.stages),
        lost_seconds=round(lost_seconds, 1),
        message=printable(capitalised(f"{happened} {outcome}".strip()), _MAX_MESSAGE_LENGTH),
        advice=advice.format_map(values),
    )


def _name_pods(executors: Sequence[str]) -> str:
    names = [printable(name, 20) for name in executors[:_MAX_NAMED]]
    if len(executors) > _MAX_NAMED:
        names.append(f"{len(executors) - _MAX_NAMED} more")
    if len(names) > 1:
        return f"executors {', '.join(names[:-1])} and {names[-1]}"
    return "the driver" if not names else f"executor {names[0]}" if names[0] else "an executor"


def pod_memory(settings: SparkConf, role: str, pod_limit: float = 0, spark_version: str = "") -> tuple[float, float]:
    """Returns a pod's heap and overhead.

    The pod's limit is the better evidence of the overhead, whose default depends on the job's language.
    """
    heap = memory_setting(settings, f"spark.{role}.memory", 1024 * MIB)
    runs_on_jvm = settings.get("spark.kubernetes.resource.type", "java") == "java"
    try:
        implied = memory_overhead(settings, role, runs_on_jvm=runs_on_jvm, spark_version=spark_version)
    except InputError:
        implied = MIN_OVERHEAD
    stated = memory_setting(
        settings, f"spark.yarn.{role}.memoryOverhead", pod_limit - heap if pod_limit > heap else implied
    )
    return heap, memory_setting(settings, f"spark.{role}.memoryOverhead", stated)


def format_memory(size: float) -> str:
    mebibytes = math.ceil(size / MIB)
    return f"{math.ceil(mebibytes / 1024)}g" if mebibytes % 1024 == 0 or mebibytes > 8192 else f"{mebibytes}m"
