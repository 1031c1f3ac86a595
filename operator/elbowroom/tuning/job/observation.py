"""What one run teaches the tuner."""

import hashlib
import math
import re
from collections.abc import Sequence

from msgspec import Struct

from elbowroom.analysis.breakdown.time import wall_time
from elbowroom.analysis.failures.incident import Incident
from elbowroom.analysis.failures.last_error import has_failed
from elbowroom.analysis.failures.losses import executor_losses
from elbowroom.analysis.failures.patterns import FailureKind
from elbowroom.analysis.failures.pods import AttemptOutcome, PodEvidence
from elbowroom.analysis.failures.root_cause import fatal_incident
from elbowroom.analysis.failures.templates import TEMPLATES
from elbowroom.analysis.finding import INTERFERENCE, Finding, Reason
from elbowroom.analysis.interference.features import runs_other_process
from elbowroom.analysis.spark_conf import is_interactive_or_streaming, sql_conf
from elbowroom.analysis.stages import has_operator
from elbowroom.analysis.tasks import TaskTable, task_table_if_any
from elbowroom.api.conf.parameters import (
    MEMORY_METRICS_CONF,
    PROPERTY_NAMES,
    TUNING_PROPERTIES,
    Configuration,
    ManifestConf,
    Parameter,
    initial_heap_in,
    pinned_parameters,
)
from elbowroom.api.conf.properties import cores_per_task, is_enabled
from elbowroom.api.cost_model import CostModel
from elbowroom.api.tuning import (
    MAX_LIMITATIONS,
    InputSize,
    Limitation,
    LimitationReason,
    MemoryShortage,
    Trial,
    TrialResult,
)
from elbowroom.prediction.summary import summarize
from elbowroom.spark.identity import program_of_command
from elbowroom.spark.run import Run
from elbowroom.tuning.job.cost_model import COALESCED_SIZE
from elbowroom.tuning.job.cost_model_fit import fit_cost_model
from elbowroom.units import MIB, format_duration

# MERGED: The setting that a run really had, by its log.

_OF_EXECUTORS = frozenset({Parameter.EXECUTORS, Parameter.CORES, Parameter.MEMORY, Parameter.OVERHEAD})


def manifest_conf_from_log(run: Run, work: TaskTable | None) -> ManifestConf:
    """For a run with no manifest. What its log does not state is taken from its executors."""
    settings = {name: value for name, value in run.settings.items() if name in TUNING_PROPERTIES}
    unset = frozenset(knob for knob, name in PROPERTY_NAMES.items() if name not in settings)
    cores = max([1, *(one.cores for one in run.executors)])
    if is_local := _is_local(run):
        settings[PROPERTY_NAMES[Parameter.MEMORY]] = settings.get(PROPERTY_NAMES[Parameter.DRIVER_MEMORY], "1g")
        settings |= {PROPERTY_NAMES[Parameter.EXECUTORS]: "1", PROPERTY_NAMES[Parameter.CORES]: str(cores)}
    settings.setdefault(PROPERTY_NAMES[Parameter.CORES], str(cores))
    if work and not is_enabled(run.settings, "spark.dynamicAllocation.enabled"):
        executors = max(work.max_slots * cores_per_task(run.settings) // cores, 1)
        settings.setdefault(PROPERTY_NAMES[Parameter.EXECUTORS], str(executors))
    has_workers = any(runs_other_process(one.operators) for one in run.stages)
    kind = run.settings.get("spark.kubernetes.resource.type")
    if not kind:  # Only Kubernetes gives other languages more.
        settings.setdefault("spark.kubernetes.memoryOverheadFactor", "0.1")
    pinned = _OF_EXECUTORS if is_local else pinned_parameters(run.settings)
    runs_on_jvm = kind == "java" if kind else not has_workers
    return ManifestConf(
        settings=settings,
        untuned=settings,
        authored=settings,
        unset=unset,
        pinned=pinned,
        runs_on_jvm=runs_on_jvm,
        program=program_of_command(run.command),
        initial_heap=initial_heap_in(run.settings),
    )


def effective_configuration(run: Run, manifest_conf: ManifestConf) -> Configuration:
    """Code and a Spark's own defaults file may overrule the manifest. Raises InputError."""
    stated = {} if _is_local(run) else {name: run.settings[name] for name in TUNING_PROPERTIES & run.settings.keys()}
    for query in run.queries:
        stated |= {name: query.settings[name] for name in TUNING_PROPERTIES & query.settings.keys()}
    return manifest_conf.configuration_of(manifest_conf.settings | stated)


def _is_local(run: Run) -> bool:
    return bool(re.fullmatch(r"local(\[.*)?", run.settings.get("spark.master", "")))


# MERGED: Which memory a run lacked.

_OUTSIDE_THE_HEAP = (
    FailureKind.OOM_KILL,
    FailureKind.DIRECT_MEMORY,
    FailureKind.PYTHON_MEMORY,
    FailureKind.PYTHON_CRASH,
)
_TELLING_SHARE = 0.02  # Of a task's heap. Shuffle data is compressed, and takes many times as much as objects.


def _memory_shortage(
    incident: Incident | None, run: Run | None, pods: PodEvidence, setting: Configuration
) -> MemoryShortage | None:
    """`incident` is what ended the run. Without one, it may have survived executors that ran out."""
    if not incident:
        kinds = {loss.mishap.kind for loss in executor_losses(run, pods)}
        return (
            MemoryShortage.HEAP
            if FailureKind.HEAP in kinds
            else MemoryShortage.OVERHEAD
            if FailureKind.OOM_KILL in kinds
            else None
        )
    kind, on_executor = incident.mishap.kind, any(name != "driver" for name in incident.executors)
    if kind is FailureKind.PYTHON_MEMORY and on_executor and run and "spark.executor.pyspark.memory" in run.settings:
        return None  # The worker reached that limit, which no overhead lifts.
    if kind in _OUTSIDE_THE_HEAP:
        return MemoryShortage.OVERHEAD if on_executor else MemoryShortage.DRIVER_OVERHEAD
    if kind is FailureKind.BROADCAST and setting[Parameter.BROADCAST]:
        return MemoryShortage.BROADCAST
    if kind is FailureKind.HEAP and on_executor:
        is_coarse = run and any(_has_large_partitions(run, stage, setting) for stage in incident.stages[:1])
        return MemoryShortage.PARTITIONS if is_coarse else MemoryShortage.HEAP
    return (
        MemoryShortage.DRIVER_HEAP
        if kind in (FailureKind.HEAP, FailureKind.BROADCAST, FailureKind.RESULT_LOST)
        else None
    )


def _has_large_partitions(run: Run, number: int, setting: Configuration) -> bool:
    """Where most tasks succeeded, the rest have a large key, which more partitions do not split."""
    stage = next((one for one in run.stages if one.id == number), None)
    if not (stage and has_operator(stage, "ShuffledRowRDD") and stage.task_count == setting[Parameter.PARTITIONS]):
        return False
    if 2 * len({task.index for task in run.tasks if task.stage == number and task.succeeded}) >= stage.task_count:
        return False
    # A stage's parents have new ids where adaptive execution ran them as jobs of their own.
    feeding = {one.id for one in run.stages if one.query == stage.query and one.id < number}
    written = {(task.stage, task.index): task.shuffle_write_bytes for task in run.tasks if task.stage in feeding}
    each = sum(written.values()) / MIB / stage.task_count
    would_coalesce = sql_conf(run, stage).is_adaptive and each < 2 * COALESCED_SIZE
    return not would_coalesce and each > _TELLING_SHARE * setting[Parameter.MEMORY] / setting[Parameter.CORES]


# MERGED: What holds a job back that no setting mends.

_MIN_LIMITATION_SHARE = 0.1
_DRIVERS_SHARE = 0.5
_LEAST_DRIVER_SECONDS = 30
_REASONS = {
    LimitationReason.SMALL_FILES: (Reason.SMALL_FILES,),
    LimitationReason.QUERY: (Reason.CROSS_JOIN, Reason.DATA_SKEW, Reason.MISSING_STATISTICS, Reason.USER_EXCEPTION),
    LimitationReason.BAD_NODE: (*INTERFERENCE, Reason.NODE_LOST),
    LimitationReason.QUOTA: (Reason.WAITING_FOR_CAPACITY, Reason.UNSCHEDULABLE),
}
_REMEDIES = {
    LimitationReason.SMALL_FILES: "the files need compacting",
    LimitationReason.QUERY: "the query or its data must change",
    LimitationReason.BAD_NODE: "that is its node's doing, and the run is discounted",
    LimitationReason.QUOTA: "a quota or a full cluster withholds executors, so it is given no more cores",
}


def _limitations(
    findings: Sequence[Finding], incident: Incident | None, work: TaskTable | None, *, is_rationed: bool
) -> list[Limitation]:
    """`findings` are in their order of rank, and `incident` is what ended the run."""
    if work and is_interactive_or_streaming(work.run):
        return [
            Limitation(
                reason=LimitationReason.STREAMING, message="A stream, shell or server has no runtime to shorten."
            )
        ]
    told: dict[LimitationReason, str] = {}
    if is_rationed or (incident and incident.mishap.kind is FailureKind.QUOTA):
        told[LimitationReason.QUOTA] = "It did not get all its executors"
    least = _MIN_LIMITATION_SHARE * work.run.seconds if work else 0
    for finding in findings:
        obstacle = next((one for one, reasons in _REASONS.items() if finding.reason in reasons), None)
        if obstacle and incident and finding is findings[0]:
            told.setdefault(obstacle, f"{finding.reason} ended the run")
        elif obstacle and finding.lost_seconds >= least:
            told.setdefault(obstacle, f"{finding.reason} cost {format_duration(finding.lost_seconds)}")
    if work and (alone := wall_time(work).driver_only) > max(_DRIVERS_SHARE * work.run.seconds, _LEAST_DRIVER_SECONDS):
        told.setdefault(LimitationReason.QUERY, f"The driver worked alone for {format_duration(alone)}")
    limits = [
        Limitation(reason=one, message=f"{text}, which tuning cannot help: {_REMEDIES[one]}.")
        for one, text in told.items()
    ]
    return limits[:MAX_LIMITATIONS]


_FROM_OUTSIDE = (Reason.EVICTED, Reason.SPOT_INTERRUPTION, Reason.NODE_CONSOLIDATION, Reason.NODE_LOST)
_LEAST_SAMPLED_SECONDS = 60  # Unless told otherwise, Spark samples memory every ten seconds.
_KNOWN_LOSS_DOUBT = 0.4


class RunObservation(Struct, frozen=True, kw_only=True):
    trial: Trial
    manifest_conf: ManifestConf
    overridden: frozenset[Parameter]  # The run did not have what the manifest said, or would not have.
    cost_model: CostModel | None
    limitations: list[Limitation]
    stopped_after: float | None = None  # Seconds, where someone stopped it.
    is_running: bool = False  # Its log has no end, and shows neither a failure nor a lack of memory.


def observe(
    run: Run | None,
    findings: Sequence[Finding],
    *,
    work: TaskTable | None = None,  # The run's, where the caller has it already.
    pods: PodEvidence | None = None,
    manifest_conf: ManifestConf | None = None,
    input_size: float | None = None,
    identity: str = "",
) -> RunObservation:
    """Without a run, it needs `asked` and an `identity`. Raises InputError for a setting that cannot be read."""
    pods, work = pods or PodEvidence(), work or task_table_if_any(run)
    manifest_conf = manifest_conf or manifest_conf_from_log(_required(run), work)
    setting = effective_configuration(run, manifest_conf) if run else manifest_conf.configuration
    incident, is_stopped = fatal_incident(run, pods), pods.outcome is AttemptOutcome.STOPPED
    has_succeeded = not (is_stopped or has_failed(run, pods)) and (pods.outcome or _required(run).complete)
    whole = work if has_succeeded and work and work.run.complete and not work.run.compacted else None
    sketch = fit_cost_model(whole, setting) if whole else None
    started = run.started if run else pods.driver.created if pods.driver else pods.until
    trial = Trial(
        id=hashlib.sha256((identity or f"{_required(run).id}/{started}").encode(errors="replace")).hexdigest()[:10],
        started=round(started, 3),
        setting=setting,
        result=TrialResult.SUCCEEDED if has_succeeded else _blame(incident),
        shortage=_memory_shortage(incident, run, pods, setting),
        volume=InputSize(declared=input_size or None, records=_records(whole)),
        barrier_cores=_barrier_cores(run, setting, is_whole=bool(whole)) if run else None,
    )
    measured = _timing(whole.run, findings) if whole else {}
    if work and (whole or not has_succeeded):  # A run that failed still needed what it had used by then.
        measured |= _peaks(work, setting)
    overruled = frozenset(knob for knob, value in manifest_conf.configuration.items() if setting[knob] != value)
    return RunObservation(
        trial=trial.model_copy(update=measured),
        manifest_conf=manifest_conf,
        overridden=overruled | pinned_parameters(run.settings) if run else overruled,
        cost_model=sketch,
        limitations=_limitations(findings, incident, work, is_rationed=bool(sketch and _was_rationed(sketch))),
        stopped_after=(run.seconds if run else pods.ended - started) if is_stopped and not incident else None,
        is_running=not (pods.outcome or _required(run).complete or incident or trial.shortage),
    )


def _required(run: Run | None) -> Run:
    assert run
    return run


def _blame(incident: Incident | None) -> TrialResult:
    return (
        TrialResult.FAILED
        if incident and TEMPLATES[incident.mishap.kind].reason not in _FROM_OUTSIDE
        else TrialResult.EXCUSED
    )


def _barrier_cores(run: Run, setting: Configuration, *, is_whole: bool) -> int | None:
    """The cores that give every task of a barrier stage a slot. Only a whole log shows that there is no such stage."""
    tasks = max((stage.task_count for stage in run.stages if stage.is_barrier), default=0)
    if tasks <= 0:
        return 0 if is_whole else None
    slots_each = max(setting[Parameter.CORES] // cores_per_task(run.settings), 1)
    return math.ceil(tasks * setting[Parameter.CORES] / slots_each)


def _records(work: TaskTable | None) -> int | None:
    """Bytes would vary with the size of a split."""
    return (summarize(work.run, input_size=None, contended=True).input_records or None) if work else None


def _was_rationed(sketch: CostModel) -> bool:
    """A short run may end before its executors have all come."""
    return sketch.is_rationed and sketch.seconds > _LEAST_SAMPLED_SECONDS


def _timing(run: Run, findings: Sequence[Finding]) -> dict[str, object]:
    """On one machine, the neighbours that slow an executor may be the job's own, and so its setting's doing."""
    known = sum(one.lost_seconds for one in findings if one.measured or one.reason in _FROM_OUTSIDE)
    suspected = sum(one.lost_seconds for one in findings if one.reason in INTERFERENCE and not one.measured)
    suspected *= not run.settings.get("spark.master", "").startswith("local")
    seconds = max(run.seconds - known - suspected / 2, run.seconds / 5, 0.001)
    return {"seconds": round(seconds, 3), "doubt": round((_KNOWN_LOSS_DOUBT * known + suspected / 2) / seconds, 3)}


def _peaks(work: TaskTable, setting: Configuration) -> dict[str, object]:
    run = work.run
    workers = [one for one in run.executors if one.id != "driver" and one.peak_heap_bytes]
    if not workers or not (work.span >= _LEAST_SAMPLED_SECONDS or MEMORY_METRICS_CONF.items() <= run.settings.items()):
        return {}
    beyond = max(one.peak_resident_bytes - one.peak_heap_bytes for one in workers)
    return {
        "peak_heap": min(math.ceil(max(one.peak_heap_bytes for one in workers) / MIB), setting[Parameter.MEMORY]),
        "peak_overhead": math.ceil(beyond / MIB) if beyond > 0 else None,
    }
