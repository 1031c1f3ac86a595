"""Tests whether steered jobs do worse than the control group, in which case steering stops."""

import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import median

from msgspec import Struct

from elbowroom.api.diagnosis import Cohort, DiagnosisDigest, DiagnosisPhase
from elbowroom.api.policy import SparkPolicy
from elbowroom.scheduling import thresholds


class CohortScores(Struct, frozen=True):
    """One score per job: the median ratio of its actual to its predicted runtime. A failed run ranks last."""

    steered: list[float]
    controls: list[float]


def suspected_regression(policy: SparkPolicy, diagnoses: Iterable[DiagnosisDigest]) -> CohortScores | None:
    """The scores since the policy last changed, if there are enough and the steered median is clearly worse."""
    ratios: dict[Cohort, dict[tuple[str | None, str], list[float]]] = {cohort: defaultdict(list) for cohort in Cohort}
    for diagnosis in diagnoses:
        status = diagnosis.status
        is_comparable = (status.policy, status.policy_generation) == (policy.metadata.name, policy.metadata.generation)
        if is_comparable and status.cohort and (ratio := _runtime_ratio(diagnosis)):
            ratios[status.cohort][diagnosis.metadata.namespace, diagnosis.spec.job].append(ratio)
    steered, controls = (list(map(median, ratios[cohort].values())) for cohort in (Cohort.STEERED, Cohort.CONTROL))
    if min(len(steered), len(controls)) < thresholds.MIN_JOBS_PER_COHORT:
        return None
    is_worse = median(steered) >= thresholds.MIN_REGRESSION_RATIO * median(controls)
    return CohortScores(steered, controls) if is_worse else None


def confirm_regression(scores: CohortScores) -> str | None:
    """Why steering stops, or None if the Mann-Whitney U test finds the difference insignificant."""
    from scipy.stats import mannwhitneyu  # Only the worker process calls this, so only it loads SciPy.

    steered, controls = scores.steered, scores.controls
    test = mannwhitneyu(steered, controls, alternative="greater")
    if test.pvalue > thresholds.REGRESSION_P_VALUE:
        return None
    worse_share = test.statistic / (len(steered) * len(controls))
    return (
        f"steering has stopped, because {len(steered)} steered jobs ran slower, relative to their predicted runtimes, "
        f"than {len(controls)} control jobs in {worse_share:.0%} of pairs. Change the policy to resume"
    )


def _runtime_ratio(diagnosis: DiagnosisDigest) -> float | None:
    status = diagnosis.status
    if not (estimate := status.prediction.estimate):
        return None
    if status.phase is DiagnosisPhase.FAILED:
        return math.inf
    is_timed = status.phase is DiagnosisPhase.COMPLETED and estimate.seconds > 0
    return (status.actual_seconds or 0) / estimate.seconds if is_timed else None
