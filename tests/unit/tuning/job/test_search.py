import pytest

from elbowroom.analysis.finding import Finding, Reason
from elbowroom.api.conf.parameters import Parameter, total_cores
from elbowroom.api.tuning import MAX_STORED_TRIALS, Objective, RecommendationEvidence, RecommendationStep
from elbowroom.tuning.job.observation import observe
from elbowroom.tuning.job.trials import learn
from tests.unit.tuning.builders import Job, ran, setting


def test_one_run_gives_an_estimate_that_drops_idle_cores_and_unused_heap():
    first = Job().run()
    assert (first.step, first.evidence, total_cores(first.setting)) == (
        RecommendationStep.FIRST,
        RecommendationEvidence.ESTIMATED,
        4,
    )
    assert first.setting[Parameter.MEMORY] == 4096
    assert first.seconds == pytest.approx(110, rel=0.1)
    assert first.cost_change_percent < -60


@pytest.mark.parametrize(
    ("aim", "tasks", "cores"),
    [
        ({"goal": "CheapestWithinDeadline"}, 4, [4]),
        ({"goal": "Fastest"}, 32, range(32, 41)),
        ({"goal": "Fastest", "bounds": {"maxTotalCores": 20}}, 60, [20]),
        ({"deadlineSeconds": 150}, 32, range(32, 41)),
    ],
)
def test_it_settles_on_what_the_goal_asks_for_within_a_few_runs(aim, tasks, cores):
    job = Job(aim=aim, tasks=tasks)
    settled = job.settle()
    assert total_cores(settled.setting) in cores
    assert settled.evidence is RecommendationEvidence.VERIFIED
    assert len({tuple(had.values()) for had, _ in job.runs}) <= 8
    assert [job.run().setting for _ in range(4)] == [settled.setting] * 4


def test_no_trial_leaves_the_bounds_or_outgrows_the_nodes():
    bounds = {"executors": {"min": 2, "max": 6}, "memory": {"min": "2Gi"}}
    job = Job(aim={"goal": "Fastest", "bounds": bounds, "nodeCores": 5}, tasks=200)
    job.settle()
    assert len(job.runs) > 1
    assert all(
        2 <= had[Parameter.EXECUTORS] <= 6 and had[Parameter.CORES] <= 5 and had[Parameter.MEMORY] >= 2048
        for had, _ in job.runs
    )


def test_the_policy_limits_the_trials():
    job = Job(aim={"goal": "Fastest", "maxTrials": 2}, tasks=2000, seconds=1)
    assert "the most allowed" in job.settle().message
    assert len(job.runs) == 2


def test_a_deadline_that_cannot_be_met_is_said():
    assert "misses its deadline of 1m" in Job(aim={"deadlineSeconds": 60}).settle().message


@pytest.mark.parametrize("mishap", [{"seconds": 900}, {"error": "java.lang.IllegalStateException: no"}])
def test_after_a_regression_or_a_failure_it_goes_back_and_never_tries_that_again(mishap):
    job = Job()
    tried = job.run().setting
    back = job.run(**mishap)
    assert (back.step, back.setting, back.evidence, back.changes) == (
        RecommendationStep.REVERT,
        job.written,
        RecommendationEvidence.VERIFIED,
        {},
    )
    job.settle()
    assert [had for had, _ in job.runs].count(tried) == 1


def test_time_lost_to_a_neighbour_is_not_blamed_on_the_setting():
    told = {"executors": ["0"], "stages": [0], "message": "", "advice": ""}
    neighbour = Finding(reason=Reason.CPU_CONTENTION, lost_seconds=200, measured=True, **told)
    alone, disturbed = Job(), Job()
    for job in (alone, disturbed):
        job.run()
    assert alone.run(seconds=300).step is RecommendationStep.REVERT
    assert disturbed.run(seconds=300, findings=[neighbour]).step is not RecommendationStep.REVERT
    assert [one.reason for one in disturbed.advised.limits] == ["BadNode"]


def test_a_run_that_is_slower_for_its_larger_input_is_no_regression():
    job = Job()
    job.run(input_size=100)
    assert job.run(seconds=300, input_size=300).step is not RecommendationStep.REVERT
    assert job.tuning.best != job.written


def test_bounds_that_contradict_each_other_change_nothing():
    advised = Job(aim={"bounds": {"memory": {"min": "4Gi", "max": "2g"}}}).run()
    assert (advised.step, advised.changes) == (RecommendationStep.NONE, {})
    assert "memory.min (4g) is over memory.max (2g)" in advised.message


def test_executors_are_left_to_dynamic_allocation():
    advised = Job(settings={"spark.dynamicAllocation.enabled": "true"}).run()
    assert advised.changes.keys() == {"spark.executor.memory", "spark.executor.memoryOverhead"}


def test_a_run_is_learned_once():
    seen = observe(ran(setting()), [])
    tuning = learn(None, seen, Objective())
    assert learn(tuning, seen, Objective()) is tuning


def test_a_long_history_stays_within_its_part_of_a_profile():
    job = Job(setting(1000, 8, 100_000), aim={"goal": "Fastest"})
    for day in range(40):
        job.run(setting(900 + day, 8, 100_000 + day), input_size=123_456_789_012 + day, seconds=100.123456, tasks=20)
    assert len(job.tuning.trials) == MAX_STORED_TRIALS
    assert len(job.tuning.model_dump_json(exclude_none=True)) < 8 * 1024  # Stages and limits may add two more.


def test_a_best_setting_that_fails_is_left():
    job = Job()
    best = job.settle().setting
    assert job.run(error="java.lang.IllegalStateException: no").setting != best


def test_two_trials_that_fail_in_a_row_are_both_held_against_their_settings_and_a_retry_counts_once():
    job, error = Job(), "java.lang.IllegalStateException: no"
    tried = job.run().setting
    job.run(error=error)
    job.run(tried, error=error)
    assert "two trials failed" not in job.run(job.written).message
    job.run(tried, error=error)
    job.run(setting(3, 1), error=error)
    assert [one.result for one in job.tuning.trials[-2:]] == ["Failed", "Failed"]
