import pytest

from elbowroom.api.conf.parameters import Parameter
from elbowroom.api.tuning import RecommendationStep
from tests.unit.tuning.builders import HEAP, SimulatedJob, configuration, recommendation_from_log


@pytest.mark.parametrize(
    ("log", "name", "value"),
    [
        ("failures/executor-heap", "spark.executor.memory", "1g"),
        ("failures/python-oom-kill", "spark.executor.memoryOverhead", "1g"),
        ("failures/executor-oom-kill", "spark.executor.memoryOverhead", "1g"),
    ],
)
def test_a_real_lack_of_memory_gets_the_fix_for_its_kind(logs, log, name, value):
    recommendation = recommendation_from_log(logs.parent / f"{log}.zstd")
    assert (recommendation.step, recommendation.changes[name]) == (RecommendationStep.REPAIR, value)
    assert ("spark.executor.memory" in recommendation.changes) == (name == "spark.executor.memory")


def test_a_failure_that_is_not_of_memory_changes_nothing(logs):
    assert recommendation_from_log(logs.parent / "planted/failed_cast.zstd").changes == {}


def test_a_repair_that_was_too_little_is_followed_by_a_larger_one_and_then_trimmed():
    job = SimulatedJob(configuration(1, 4, 1024))
    assert job.run(error=HEAP).setting[Parameter.MEMORY] == 2048
    assert job.run(error=HEAP).setting[Parameter.MEMORY] == 8192
    trimmed = job.run(peak=3600)
    assert (trimmed.step, trimmed.setting[Parameter.MEMORY]) == (RecommendationStep.TRIM, 4608)
    assert job.tuning.fallback[Parameter.MEMORY] == 8192


def test_a_trim_that_fails_goes_back_and_is_not_made_again():
    job = SimulatedJob(configuration(1, 4, 8192))
    less = job.run().setting[Parameter.MEMORY]
    assert job.run(error=HEAP).setting == job.written
    job.settle()
    assert all(config[Parameter.MEMORY] / config[Parameter.CORES] > less / 4 for config, _ in job.runs[2:])


def test_at_the_bound_on_memory_fewer_tasks_share_it_and_then_it_says_so():
    job = SimulatedJob(configuration(1, 2, 1024), objective={"bounds": {"memory": {"max": "1g"}}})
    assert job.run(error=HEAP).changes == {"spark.executor.instances": "2", "spark.executor.cores": "1"}
    last = job.run(error=HEAP)
    assert (last.step, "allow no more" in last.message) == (RecommendationStep.NONE, True)


def test_retries_do_not_hide_that_a_repair_was_too_little():
    job = SimulatedJob(configuration(1, 4, 1024))
    twice = job.run(error=HEAP).setting
    assert [job.run(twice, error=HEAP).setting[Parameter.MEMORY] for _ in range(3)] == [8192] * 3


def test_the_manifest_is_no_fallback_once_more_than_it_asks_for_has_run_out():
    job = SimulatedJob(configuration(1, 2, 4096))
    job.run(configuration(1, 1, 4096), error=HEAP)
    job.run()
    assert job.tuning.fallback[Parameter.MEMORY] == 8192


def test_going_back_to_a_repair_clears_the_peaks_of_later_runs():
    job = SimulatedJob(configuration(5, 1, 512), {"goal": "Fastest"}, tasks=1)
    repair = job.run(error=HEAP, peak=500).setting
    job.run(repair, peak=500)
    back = job.run(configuration(1, 2, 1536), error="java.lang.IllegalStateException", peak=1000)
    assert (back.step, back.setting) == (RecommendationStep.REVERT, repair | {Parameter.MEMORY: 1200})
