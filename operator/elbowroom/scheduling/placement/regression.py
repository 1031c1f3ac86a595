"""Tests whether steered jobs do worse than the control group, in which case steering stops.

The test is repeated as runs end. Each repeat spends a smaller part of one error rate, so that the chance of ever
stopping a harmless rollout stays within it. When a test is due does not depend on the runtimes.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import median

from msgspec import Struct

from elbowroom.api.diagnosis import Cohort, DiagnosisPhase
from elbowroom.api.diagnosis_digest import DiagnosisDigest
from elbowroom.api.policy import RolloutTest, SparkPolicy
from elbowroom.scheduling import thresholds


class CohortScores(Struct, frozen=True):
    """One score per job: the median ratio of its actual to its predicted runtime. A failed run ranks last."""

    steered: list[float]
    controls: list[float]
    test: RolloutTest

    @property
    def are_suspect(self) -> bool:
        """Whether the steered median is worse by enough to matter."""
        return median(self.steered) >= thresholds.MIN_REGRESSION_RATIO * median(self.controls)


def scores_to_test(policy: SparkPolicy, diagnoses: Iterable[DiagnosisDigest]) -> CohortScores | None:
    """The scores since the policy last changed, if a test of them is due."""
    ratios: dict[Cohort, dict[tuple[str | None, str], list[float]]] = {cohort: defaultdict(list) for cohort in Cohort}
    generation, ends = policy.metadata.generation, []
    for diagnosis in diagnoses:
        status = diagnosis.status
        is_comparable = (status.policy, status.policy_generation) == (policy.metadata.name, generation)
        if is_comparable and status.cohort and status.ended and (ratio := _runtime_ratio(diagnosis)):
            ratios[status.cohort][diagnosis.metadata.namespace, diagnosis.spec.job].append(ratio)
            ends.append(status.ended)
    steered, controls = (list(map(median, ratios[cohort].values())) for cohort in (Cohort.STEERED, Cohort.CONTROL))
    if min(len(steered), len(controls)) < thresholds.MIN_JOBS_PER_COHORT:
        return None
    last = policy.status.rollout_test if policy.status else None
    last = last if last and last.generation == generation else None
    if last and sum(end > last.time for end in ends) < last.runs / 2:
        return None
    test = RolloutTest(generation=generation, number=last.number + 1 if last else 1, runs=len(ends), time=max(ends))
    return CohortScores(steered, controls, test)


def confirm_regression(scores: CohortScores) -> str | None:
    """Why steering stops, or None if the Mann-Whitney U test finds the difference insignificant."""
    from scipy.stats import mannwhitneyu  # Only the worker process calls this, so only it loads SciPy.

    steered, controls, number = scores.steered, scores.controls, scores.test.number
    test = mannwhitneyu(steered, controls, alternative="greater")
    if test.pvalue > thresholds.FALSE_STOP_RATE / (number * (number + 1)):  # Over all tests, these add up to the rate.
        return None
    worse_share = test.statistic / (len(steered) * len(controls))
    return (
        f"steering has stopped, because {len(steered)} steered jobs ran slower, relative to their predicted runtimes, "
        f"than {len(controls)} control jobs in {worse_share:.0%} of pairs. Change the policy to resume"
    )


def _runtime_ratio(diagnosis: DiagnosisDigest) -> float | None:
    status = diagnosis.status
    if not (status.prediction and (estimate := status.prediction.estimate)):
        return None
    if status.phase is DiagnosisPhase.FAILED:
        return math.inf
    is_timed = status.phase is DiagnosisPhase.COMPLETED and estimate.seconds > 0
    return status.actual_seconds / estimate.seconds if is_timed and status.actual_seconds else None
