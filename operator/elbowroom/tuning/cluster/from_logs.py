"""A workload from event logs alone."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.failures.last_error import has_failed
from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.analysis.interference.detector import Detector
from elbowroom.analysis.tasks import task_table_if_any
from elbowroom.api.applications.identity import generated_jobs
from elbowroom.api.tuning import Objective, TuningState
from elbowroom.prediction.baseline import diagnose_logs
from elbowroom.spark.identity import job_of_run
from elbowroom.spark.run import Run
from elbowroom.text import printable
from elbowroom.tuning.cluster.history import ClusterHistory, FindingCost, JobKey, UsageRecord
from elbowroom.tuning.cluster.usage import usage_of
from elbowroom.tuning.job.observation import RunObservation, observe
from elbowroom.tuning.job.trials import add_trial


class LogDigest(Struct, frozen=True):
    """All that advice needs of one log."""

    record: UsageRecord
    observation: RunObservation


def digest_of(run: Run, detector: Detector) -> LogDigest:
    """Raises InputError for a setting that cannot be read."""
    findings, is_fatal = diagnose_logs(run, detector).findings, has_failed(run, PodEvidence())
    work = task_table_if_any(run)
    seen = observe(run, findings, work=work)
    usage = usage_of(run, work, seen, findings, PodEvidence())
    assert usage
    job = JobKey(
        printable(run.settings.get("spark.kubernetes.namespace", "").strip(), 63), printable(job_of_run(run), 253)
    )
    losses = [
        FindingCost(one.reason, one.lost_seconds, one.subject, is_fatal and one is findings[0]) for one in findings
    ]
    return LogDigest(UsageRecord(job, usage, losses), seen)


def history_from_digests(digests: Iterable[LogDigest], aim: Objective) -> ClusterHistory:
    """A run whose log is there twice counts once."""
    distinct = sorted(
        {one.observation.trial.id: one for one in digests}.values(), key=lambda one: one.record.usage.started
    )
    distinct = _with_generated_names_joined(distinct)
    tunings: dict[JobKey, TuningState] = {}
    for one in distinct:
        tunings[one.record.job] = add_trial(tunings.get(one.record.job), one.observation, aim)
    return ClusterHistory([one.record for one in distinct], tunings)


def _with_generated_names_joined(digests: list[LogDigest]) -> list[LogDigest]:
    """A log does not record `metadata.generateName`, but many logs together show it."""
    names: dict[str, list[str]] = defaultdict(list)
    for digest in digests:
        names[digest.record.job.namespace].append(digest.record.job.name)
    real = {
        JobKey(namespace, name): JobKey(namespace, job)
        for namespace, own in names.items()
        for name, job in generated_jobs(own).items()
    }
    return [
        replace(digest, record=replace(digest.record, job=real.get(digest.record.job, digest.record.job)))
        for digest in digests
    ]
