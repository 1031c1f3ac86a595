"""What one run teaches the tuner."""

import hashlib
import math
from collections.abc import Sequence

from msgspec import Struct

from elbowroom.analysis.breakdown.work import Work, work_if_any
from elbowroom.analysis.failures.last_error import has_failed
from elbowroom.analysis.failures.pods import Outcome, PodStory
from elbowroom.analysis.failures.root_cause import fatal_incident
from elbowroom.analysis.failures.telling import Incident
from elbowroom.analysis.failures.words import WORDS
from elbowroom.analysis.finding import INTERFERENCE, Finding, Reason
from elbowroom.analysis.summary.summary import summarize
from elbowroom.api.conf.parameters import MEMORY_METRICS_CONF, Configuration, ManifestConf, Parameter, pinned_parameters
from elbowroom.api.conf.properties import cores_per_task
from elbowroom.api.cost_model import CostModel
from elbowroom.api.tuning import InputSize, Limitation, Trial, TrialResult
from elbowroom.spark.run import Run
from elbowroom.tuning.job.in_effect import asked_in, setting_in
from elbowroom.tuning.job.limits import limits_of
from elbowroom.tuning.job.shortage import shortage_of
from elbowroom.tuning.job.sketching import sketch_of
from elbowroom.units import MIB

_FROM_OUTSIDE = (Reason.EVICTED, Reason.SPOT_INTERRUPTION, Reason.NODE_CONSOLIDATION, Reason.NODE_LOST)
_LEAST_SAMPLED_SECONDS = 60  # Unless told otherwise, Spark samples memory every ten seconds.
_KNOWN_LOSS_DOUBT = 0.4


class Observation(Struct, frozen=True, kw_only=True):
    trial: Trial
    manifest_conf: ManifestConf
    overruled: frozenset[Parameter]  # The run did not have what the manifest said, or would not have.
    sketch: CostModel | None
    limits: list[Limitation]
    given_up_after: float | None = None  # Seconds, where someone stopped it.
    is_running: bool = False  # Its log has no end, and shows neither a failure nor a lack of memory.


def observe(
    run: Run | None,
    findings: Sequence[Finding],
    *,
    work: Work | None = None,  # The run's, where the caller has it already.
    pods: PodStory | None = None,
    asked: ManifestConf | None = None,
    input_size: float | None = None,
    identity: str = "",
) -> Observation:
    """Without a run, it needs `asked` and an `identity`. Raises InputError for a setting that cannot be read."""
    pods, work = pods or PodStory(), work or work_if_any(run)
    asked = asked or asked_in(_required(run), work)
    setting = setting_in(run, asked) if run else asked.configuration
    incident, is_stopped = fatal_incident(run, pods), pods.outcome is Outcome.STOPPED
    has_succeeded = not (is_stopped or has_failed(run, pods)) and (pods.outcome or _required(run).complete)
    whole = work if has_succeeded and work and work.run.complete and not work.run.compacted else None
    sketch = sketch_of(whole, setting) if whole else None
    started = run.started if run else pods.driver.created if pods.driver else pods.until
    trial = Trial(
        id=hashlib.sha256((identity or f"{_required(run).id}/{started}").encode(errors="replace")).hexdigest()[:10],
        started=round(started, 3),
        setting=setting,
        result=TrialResult.SUCCEEDED if has_succeeded else _blame(incident),
        shortage=shortage_of(incident, run, pods, setting),
        volume=InputSize(declared=input_size or None, records=_records(whole)),
        barrier_cores=_barrier_cores(run, setting, is_whole=bool(whole)) if run else None,
    )
    measured = _timing(whole.run, findings) if whole else {}
    if work and (whole or not has_succeeded):  # A run that failed still needed what it had used by then.
        measured |= _peaks(work, setting)
    overruled = frozenset(knob for knob, value in asked.configuration.items() if setting[knob] != value)
    return Observation(
        trial=trial.model_copy(update=measured),
        manifest_conf=asked,
        overruled=overruled | pinned_parameters(run.settings) if run else overruled,
        sketch=sketch,
        limits=limits_of(findings, incident, work, is_rationed=bool(sketch and _was_rationed(sketch))),
        given_up_after=(run.seconds if run else pods.ended - started) if is_stopped and not incident else None,
        is_running=not (pods.outcome or _required(run).complete or incident or trial.shortage),
    )


def _required(run: Run | None) -> Run:
    assert run
    return run


def _blame(incident: Incident | None) -> TrialResult:
    return (
        TrialResult.FAILED
        if incident and WORDS[incident.mishap.kind].reason not in _FROM_OUTSIDE
        else TrialResult.EXCUSED
    )


def _barrier_cores(run: Run, setting: Configuration, *, is_whole: bool) -> int | None:
    """The cores that give every task of a barrier stage a slot. Only a whole log shows that there is no such stage."""
    tasks = max((stage.task_count for stage in run.stages if stage.is_barrier), default=0)
    if tasks <= 0:
        return 0 if is_whole else None
    slots_each = max(setting[Parameter.CORES] // cores_per_task(run.settings), 1)
    return math.ceil(tasks * setting[Parameter.CORES] / slots_each)


def _records(work: Work | None) -> int | None:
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


def _peaks(work: Work, setting: Configuration) -> dict[str, object]:
    run = work.run
    workers = [one for one in run.executors if one.id != "driver" and one.peak_heap_bytes]
    if not workers or not (work.span >= _LEAST_SAMPLED_SECONDS or MEMORY_METRICS_CONF.items() <= run.settings.items()):
        return {}
    beyond = max(one.peak_resident_bytes - one.peak_heap_bytes for one in workers)
    return {
        "peak_heap": min(math.ceil(max(one.peak_heap_bytes for one in workers) / MIB), setting[Parameter.MEMORY]),
        "peak_overhead": math.ceil(beyond / MIB) if beyond > 0 else None,
    }
