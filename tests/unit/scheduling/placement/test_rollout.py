from random import Random

import pytest

from elbowroom.api.meta import kubernetes_time
from elbowroom.api.policy import PolicyStatus
from elbowroom.scheduling.placement.regression import confirm_regression, scores_to_test
from elbowroom.scheduling.placement.rollout import decide_rollout, is_in_rollout
from tests.builders import application, digest_of, policy


@pytest.mark.parametrize(
    ("spec", "rules", "reason"),
    [
        ({}, {}, "Steered"),
        ({}, {"mode": "Observe"}, "Observe"),
        ({}, {"placement": {"enabled": False}}, "PlacementOff"),
        ({}, {"placement": {"percent": 0}}, "Control"),
        ({"batchScheduler": "yunikorn"}, {}, "OtherScheduler"),
        ({"sparkConf": {"spark.kubernetes.scheduler.name": "Volcano"}}, {}, "OtherScheduler"),
        ({"batchScheduler": "yunikorn"}, {"placement": {"otherSchedulers": True}}, "Steered"),
    ],
)
def test_whether_a_job_is_steered(spec, rules, reason):
    assert decide_rollout(application(**spec), policy(**rules), is_paused=False).reason == reason


def test_a_rollout_only_grows_and_keeps_a_jobs_runs_together():
    jobs = [application(annotations={"elbowroom.io/job": f"job-{number}"}) for number in range(1000)]
    tenth, half = ({job.job for job in jobs if is_in_rollout(job, percent)} for percent in (10, 50))
    assert tenth < half
    assert (len(tenth), len(half)) == pytest.approx((100, 500), abs=40)
    assert len({is_in_rollout(application(name=f"etl-2027-01-{day}"), 50) for day in range(10, 30)}) == 1


def steering_regression(policy, diagnoses):
    scores = scores_to_test(policy, diagnoses)
    return scores and scores.are_suspect and confirm_regression(scores)


def runs(cohort, ratios, job=None, **status):
    predicted = {"prediction": {"estimate": {"seconds": 100, "low": 90, "high": 110}}}
    usual = {"phase": "Completed", "policy": "p", "policyGeneration": 1, "cohort": cohort, "ended": kubernetes_time(0)}
    status = usual | predicted | status
    return [
        digest_of(
            {
                "metadata": {"name": "run"},
                "spec": {"application": "a", "job": job or f"{cohort}{number}"},
                "status": status | {"actualSeconds": 100 * ratio},
            }
        )
        for number, ratio in enumerate(ratios)
    ]


@pytest.mark.parametrize(
    ("steered", "pauses"),
    [
        (runs("Steered", [1.4] * 10), True),
        (runs("Steered", [0.1] * 10, phase="Failed"), True),
        (runs("Steered", [0.7] * 10), False),
        (runs("Steered", [1.02] * 10), False),
        (runs("Steered", [1.4] * 5), False),
        (runs("Steered", [1.4] * 50, job="one bad job"), False),
        (runs("Steered", [1.4] * 10, policyGeneration=0), False),
    ],
)
def test_steering_pauses_when_enough_jobs_do_clearly_worse(steered, pauses):
    assert bool(steering_regression(policy(), steered + runs("Control", [1] * 10))) is pauses


def test_noise_alone_seldom_pauses_steering():
    chance = Random(1)

    def pauses():
        sides = (runs(side, [chance.lognormvariate(0, 0.3) for _ in range(12)]) for side in ("Steered", "Control"))
        return bool(steering_regression(policy(), [run for side in sides for run in side]))

    assert sum(pauses() for _ in range(200)) <= 3


def stopped_share(harm, rollouts):
    """Follows rollouts to 60 jobs in each cohort, and offers the guard a test after every pair of runs."""
    random, stopped = Random(0), 0
    for _ in range(rollouts):
        tested, diagnoses = policy(), []
        for number in range(60):
            for cohort, factor in (("Steered", harm), ("Control", 1)):
                ratio = factor * random.lognormvariate(0, 0.4)
                diagnoses += runs(cohort, [ratio], job=f"{cohort}-{number}", ended=kubernetes_time(number))
            if scores := scores_to_test(tested, diagnoses):
                tested = tested.model_copy(update={"status": PolicyStatus(rollout_test=scores.test)})
                if scores.are_suspect and confirm_regression(scores):
                    stopped += 1
                    break
    return stopped / rollouts


def test_repeated_testing_rarely_stops_a_harmless_rollout_and_still_stops_a_harmful_one():
    assert stopped_share(1, 500) <= 0.01
    assert stopped_share(1.6, 20) >= 0.9
