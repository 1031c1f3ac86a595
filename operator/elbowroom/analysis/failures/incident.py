"""An incident is a failure's cause with the pods and stages that it affected. This module renders one as a finding."""

import math
from collections.abc import Sequence

from msgspec import Struct

from elbowroom.analysis.advice import manifest_fields
from elbowroom.analysis.failures.catalogue import FailureCause, FailureKind, catalogue
from elbowroom.analysis.failures.pods import PodEvidence, PodLifecycle
from elbowroom.analysis.finding import MAX_LISTED, Finding, Owner, Reason
from elbowroom.api.conf.properties import MIN_OVERHEAD, SparkConf, memory_overhead, memory_setting, off_heap_size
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
_DECOMMISSION = "set spark.decommission.enabled and spark.storage.decommission.enabled to true"
_OWNERS = {Owner.PLATFORM: "This is for the platform team.", Owner.SERVICE: "The cause is in an outside service."}


class Incident(Struct, frozen=True, kw_only=True):
    cause: FailureCause
    executors: Sequence[str] = ()  # Empty for the driver.
    pod: PodLifecycle | None = None  # The first pod that it affected.
    stages: Sequence[int] = ()
    in_submission: bool = False  # The Spark operator's spark-submit failed, so there is no driver.


def to_finding(incident: Incident, outcome: str, lost_seconds: float, run: Run | None, pods: PodEvidence) -> Finding:
    """Renders an incident, with secrets masked. `outcome` is a sentence that says what came of it."""
    cause, pod, settings = incident.cause, incident.pod, pods.settings | without_redacted(run.settings if run else {})
    entry, executors = cause.entry, [name for name in incident.executors if name != "driver"]
    role, limit = "executor" if executors else "driver", pod.memory_limit if pod else 0
    heap, overhead = pod_memory(settings, role, limit, (run and run.spark_version) or "")
    secrets = secrets_of_run(run, pods.settings)
    is_local = incident.executors and not executors  # Under a local master, the driver runs the tasks.
    fields = manifest_fields(run, pods.application_kind)
    off_heap, more_overhead = off_heap_size(settings), format_memory(max(2 * overhead, heap / 4, 1024 * MIB))
    values = {
        "was": "were" if len(executors) > 1 else "was",
        "job": fields,
        "pod": fields.of(role),
        "heap": format_memory(heap),
        "limit": format_memory(limit or heap + overhead + _beside_overhead(settings, role), is_exact=True),
        "off_heap": format_memory(off_heap),
        "more_heap": format_memory(2 * heap),
        "more_overhead": more_overhead,
        "more_off_heap": format_memory(max(2 * off_heap, 1024 * MIB)),
        "raise_overhead": f"Raise {fields.of(role).memory_overhead} from {format_memory(overhead)} to {more_overhead}.",
        "decommission": _DECOMMISSION,
        "image": "the Spark operator's image" if incident.in_submission else f"the job's image ({fields.image})",
        "more_results": format_memory(4 * memory_setting(settings, "spark.driver.maxResultSize", 1024**3)),
        "at": f" at {printable(secrets.masked(cause.place), 60)}" if cause.place else "",
    }
    evidence = printable(redact_text(cause.evidence, secrets), _MAX_EVIDENCE_LENGTH).removesuffix(".")
    node = f" on {printable(pod.node, 63)}" if pod and pod.node and len(executors) < 2 else ""
    shown = catalogue()[FailureKind.REJECTED] if incident.in_submission else entry
    subject = "the job" if is_local and entry.reason is not Reason.OUT_OF_MEMORY else _name_pods(executors)
    happened = f"{subject}{node} {shown.cause.format_map(values)}{f': {evidence}' if evidence else ''}."
    fix = (entry.fix if incident.executors else entry.driver_fix or entry.fix).format_map(values)
    # A driver that ends for no known reason is not a lost executor.
    reason = Reason.UNKNOWN_FAILURE if shown.reason is Reason.EXECUTOR_LOST and not executors else shown.reason
    return Finding(
        reason=reason,
        executors=list(filter(None, incident.executors[:MAX_LISTED])),
        stages=list(incident.stages),
        lost_seconds=round(lost_seconds, 1),
        message=printable(capitalised(f"{happened} {outcome}".strip()), _MAX_MESSAGE_LENGTH),
        advice=f"{fix} {_OWNERS.get(entry.owner, '')}".strip(),
        owner=entry.owner,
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
    rest = pod_limit - heap - _beside_overhead(settings, role)
    stated = memory_setting(settings, f"spark.yarn.{role}.memoryOverhead", rest if rest > 0 else implied)
    return heap, memory_setting(settings, f"spark.{role}.memoryOverhead", stated)


def _beside_overhead(settings: SparkConf, role: str) -> float:
    """What Spark adds to a pod's memory apart from the heap and the overhead."""
    if role != "executor":
        return 0
    return off_heap_size(settings) + memory_setting(settings, "spark.executor.pyspark.memory", 0)


def format_memory(size: float, *, is_exact: bool = False) -> str:
    mebibytes = math.ceil(size / MIB)
    return (
        f"{math.ceil(mebibytes / 1024)}g"
        if mebibytes % 1024 == 0 or (mebibytes > 8192 and not is_exact)
        else f"{mebibytes}m"
    )
