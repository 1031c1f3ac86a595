"""Which jobs are steered, and whether they fare worse than the controls."""

import hashlib
import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from statistics import median

from msgspec import Struct

from elbowroom.api.applications.application import Application
from elbowroom.api.diagnosis import Cohort, DiagnosisDigest, DiagnosisPhase
from elbowroom.api.policy import Mode, SparkPolicy
from elbowroom.scheduling.thresholds import MIN_JOBS_PER_COHORT

_SURE = 2.58  # Standard deviations: by chance, once in 200.
_WORSE = 1.05
_BATCH_SCHEDULERS = {"yunikorn": "YuniKorn", "volcano": "Volcano"}


class RolloutDecision(Struct, frozen=True):
    """Whether an application's executors are steered."""

    reason: str
    message: str

    @property
    def is_steered(self) -> bool:
        return self.reason == Cohort.STEERED

    @property
    def cohort(self) -> Cohort | None:
        return next((cohort for cohort in Cohort if cohort == self.reason), None)


def decide_rollout(
    application: Application, policy: SparkPolicy, is_paused: bool, scheduler: str = ""
) -> RolloutDecision:
    """`scheduler` is a pod's own, which a webhook may have set."""
    placement = policy.spec.placement
    other = _BATCH_SCHEDULERS.get(scheduler.lower()) or _BATCH_SCHEDULERS.get(application.scheduler.lower())
    if is_paused:
        return RolloutDecision("Paused", "Elbowroom is paused")
    if policy.spec.mode is Mode.OBSERVE:
        return RolloutDecision("Observe", "the mode is Observe")
    if not placement.enabled:
        return RolloutDecision("PlacementOff", "the policy turns placement off")
    if other and not placement.other_schedulers:
        return RolloutDecision("OtherScheduler", f"{other} places its pods, and may ignore preferences or end its gang")
    if policy.is_steering_paused:
        return RolloutDecision("WorseThanControls", "steered jobs fared worse than the controls")
    if not is_in_rollout(application, placement.percent):
        return RolloutDecision(Cohort.CONTROL, f"it is a control: the policy steers {placement.percent}% of jobs")
    return RolloutDecision(Cohort.STEERED, "its executors are steered")


def is_in_rollout(application: Application, percent: int) -> bool:
    """All runs of a job are on one side, and a job that is covered stays so as the share grows."""
    digest = hashlib.sha256(f"{application.namespace}/{application.job}".encode(errors="replace")).digest()
    return int.from_bytes(digest[:4]) % 100 < percent


def steering_regression(policy: SparkPolicy, diagnoses: Iterable[DiagnosisDigest]) -> str | None:
    """A rank test on each job's runtime over its prediction, since the policy last changed. A failure ranks last."""
    ratios: dict[Cohort, dict[tuple[str | None, str], list[float]]] = {cohort: defaultdict(list) for cohort in Cohort}
    for one in diagnoses:
        status = one.status
        is_comparable = (status.policy, status.policy_generation) == (policy.metadata.name, policy.metadata.generation)
        if is_comparable and status.cohort and (ratio := _over_prediction(one)):
            ratios[status.cohort][one.metadata.namespace, one.spec.job].append(ratio)
    steered, controls = (sorted(map(median, ratios[cohort].values())) for cohort in (Cohort.STEERED, Cohort.CONTROL))
    if min(len(steered), len(controls)) < MIN_JOBS_PER_COHORT:
        return None
    pairs = len(steered) * len(controls)
    slower = sum(bisect_left(controls, one) + bisect_right(controls, one) for one in steered) / 2
    deviation = math.sqrt(pairs * (len(steered) + len(controls) + 1) / 12)
    if slower - pairs / 2 < _SURE * deviation or median(steered) < _WORSE * median(controls):
        return None
    return (
        f"against their predictions, {len(steered)} steered jobs fared worse than {len(controls)} controls in "
        f"{slower / pairs:.0%} of pairs; change the policy to resume"
    )


def _over_prediction(diagnosis: DiagnosisDigest) -> float | None:
    status = diagnosis.status
    if not (estimate := status.prediction.estimate):
        return None
    if status.phase is DiagnosisPhase.FAILED:
        return math.inf
    is_timed = status.phase is DiagnosisPhase.COMPLETED and estimate.seconds > 0
    return (status.actual_seconds or 0) / estimate.seconds if is_timed else None
