"""The gradual rollout of steering: which jobs are steered, and whether they do worse than the control group."""

import hashlib
import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median

from msgspec import Struct

from elbowroom.api.applications.application import Application
from elbowroom.api.diagnosis import Cohort, DiagnosisDigest, DiagnosisPhase
from elbowroom.api.policy import Mode, SparkPolicy
from elbowroom.api.reasons import PlacementReason
from elbowroom.scheduling import thresholds

_BATCH_SCHEDULERS = {"yunikorn": "YuniKorn", "volcano": "Volcano"}
_COHORTS = {PlacementReason.STEERED: Cohort.STEERED, PlacementReason.CONTROL: Cohort.CONTROL}


class RolloutDecision(Struct, frozen=True):
    """Whether an application's executors are steered, and why."""

    reason: PlacementReason
    message: str

    @property
    def is_steered(self) -> bool:
        return self.reason == PlacementReason.STEERED

    @property
    def cohort(self) -> Cohort | None:
        """The run's side of the comparison, or None if something other than the rollout keeps it unsteered."""
        return _COHORTS.get(self.reason)


def decide_rollout(
    application: Application, policy: SparkPolicy, is_paused: bool, scheduler: str = ""
) -> RolloutDecision:
    """Whether to steer an application. `scheduler` is a pod's `schedulerName`, which another webhook may have set."""
    placement = policy.spec.placement
    batch_scheduler = _BATCH_SCHEDULERS.get(scheduler.lower()) or _BATCH_SCHEDULERS.get(application.scheduler.lower())
    if is_paused:
        return RolloutDecision(PlacementReason.PAUSED, "Elbowroom is paused")
    if policy.spec.mode is Mode.OBSERVE:
        return RolloutDecision(PlacementReason.OBSERVE, "the policy's mode is Observe")
    if not placement.enabled:
        return RolloutDecision(PlacementReason.PLACEMENT_OFF, "the policy sets placement.enabled to false")
    if batch_scheduler and not placement.other_schedulers:
        message = f"{batch_scheduler} schedules its pods, and may ignore preferences or stop a gang that loses a pod"
        return RolloutDecision(PlacementReason.OTHER_SCHEDULER, message)
    if policy.is_steering_paused:
        return RolloutDecision(
            PlacementReason.WORSE_THAN_CONTROLS,
            "steering has stopped, because steered jobs ran slower than the control group",
        )
    if not is_in_rollout(application, placement.percent):
        message = f"it is in the control group: the policy steers {placement.percent}% of jobs"
        return RolloutDecision(PlacementReason.CONTROL, message)
    return RolloutDecision(PlacementReason.STEERED, "its executors are steered away from nodes under pressure")


def is_in_rollout(application: Application, percent: int) -> bool:
    """Whether a job is in this percentage of jobs. All its runs agree, and it stays in as the percentage grows."""
    digest = hashlib.sha256(f"{application.namespace}/{application.job}".encode(errors="replace")).digest()
    return int.from_bytes(digest[:4]) % 100 < percent


def steering_regression(policy: SparkPolicy, diagnoses: Iterable[DiagnosisDigest]) -> str | None:
    """A message if steered jobs have done significantly worse than the control group since the policy last changed.

    A job's score is the median ratio of its actual to its predicted runtime. A failed run ranks last.
    """
    ratios: dict[Cohort, dict[tuple[str | None, str], list[float]]] = {cohort: defaultdict(list) for cohort in Cohort}
    for diagnosis in diagnoses:
        status = diagnosis.status
        is_comparable = (status.policy, status.policy_generation) == (policy.metadata.name, policy.metadata.generation)
        if is_comparable and status.cohort and (ratio := _runtime_ratio(diagnosis)):
            ratios[status.cohort][diagnosis.metadata.namespace, diagnosis.spec.job].append(ratio)
    steered, controls = (list(map(median, ratios[cohort].values())) for cohort in (Cohort.STEERED, Cohort.CONTROL))
    if min(len(steered), len(controls)) < thresholds.MIN_JOBS_PER_COHORT:
        return None
    worse_share, z_score = mann_whitney(steered, controls)
    if z_score < thresholds.REGRESSION_Z_SCORE or median(steered) < thresholds.MIN_REGRESSION_RATIO * median(controls):
        return None
    return (
        f"steering has stopped, because {len(steered)} steered jobs ran slower, relative to their predicted runtimes, "
        f"than {len(controls)} control jobs in {worse_share:.0%} of pairs. Change the policy to resume"
    )


def mann_whitney(first: Sequence[float], second: Sequence[float]) -> tuple[float, float]:
    """The Mann-Whitney U test: the share of pairs in which `first` is larger, and its z-score without tie correction.

    SciPy has this test, but the controller's main process runs it and does not load SciPy.
    """
    second, pairs = sorted(second), len(first) * len(second)
    u = sum(bisect_left(second, value) + bisect_right(second, value) for value in first) / 2
    return u / pairs, (u - pairs / 2) / math.sqrt(pairs * (len(first) + len(second) + 1) / 12)


def _runtime_ratio(diagnosis: DiagnosisDigest) -> float | None:
    status = diagnosis.status
    if not (estimate := status.prediction.estimate):
        return None
    if status.phase is DiagnosisPhase.FAILED:
        return math.inf
    is_timed = status.phase is DiagnosisPhase.COMPLETED and estimate.seconds > 0
    return (status.actual_seconds or 0) / estimate.seconds if is_timed else None
