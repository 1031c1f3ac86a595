import pytest

from elbowroom.analysis.interference.detector import load_detector
from elbowroom.api.conf.parameters import Parameter
from elbowroom.api.tuning import Objective, RecommendationStep
from elbowroom.prediction.baseline import diagnose_logs
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.tuning.job.observation import observe
from elbowroom.tuning.job.trials import learn
from tests.unit.tuning.builders import HEAP, Job, setting


def advised_after(log):
    run = read_run(str(log))
    return learn(None, observe(run, diagnose_logs(run, load_detector()).findings), Objective()).recommendation


@pytest.mark.parametrize(
    ("log", "name", "value"),
    [
        ("failures/executor-heap", "spark.executor.memory", "1g"),
        ("failures/python-oom-kill", "spark.executor.memoryOverhead", "1g"),
        ("failures/executor-oom-kill", "spark.executor.memoryOverhead", "1g"),
    ],
)
def test_a_real_lack_of_memory_gets_the_fix_for_its_kind(logs, log, name, value):
    advised = advised_after(logs.parent / f"{log}.zstd")
    assert (advised.step, advised.changes[name]) == (RecommendationStep.REPAIR, value)
    assert ("spark.executor.memory" in advised.changes) == (name == "spark.executor.memory")


@pytest.mark.parametrize(
    ("log", "reason"),
    [("small_files_read", "SmallFiles"), ("cross_join", "Query"), ("failed_python_exception", "Query")],
)
def test_it_says_where_tuning_cannot_help(logs, log, reason):
    (limit,) = advised_after(logs.parent / "planted" / f"{log}.zstd").limits
    assert (limit.reason, "Tuning cannot fix that" in limit.message) == (reason, True)


def test_a_failure_that_is_not_of_memory_changes_nothing(logs):
    assert advised_after(logs.parent / "planted/failed_cast.zstd").changes == {}


def test_a_repair_that_was_too_little_is_followed_by_a_bolder_one_and_then_trimmed():
    job = Job(setting(1, 4, 1024))
    assert job.run(error=HEAP).setting[Parameter.MEMORY] == 2048
    assert job.run(error=HEAP).setting[Parameter.MEMORY] == 8192
    trimmed = job.run(peak=3600)
    assert (trimmed.step, trimmed.setting[Parameter.MEMORY]) == (RecommendationStep.TRIM, 4608)
    assert job.tuning.fallback[Parameter.MEMORY] == 8192


def test_a_trim_that_fails_goes_back_and_is_not_made_again():
    job = Job(setting(1, 4, 8192))
    less = job.run().setting[Parameter.MEMORY]
    assert job.run(error=HEAP).setting == job.written
    job.settle()
    assert all(had[Parameter.MEMORY] / had[Parameter.CORES] > less / 4 for had, _ in job.runs[2:])


def test_at_the_bound_on_memory_fewer_tasks_share_it_and_then_it_says_so():
    job = Job(setting(1, 2, 1024), aim={"bounds": {"memory": {"max": "1g"}}})
    assert job.run(error=HEAP).changes == {"spark.executor.instances": "2", "spark.executor.cores": "1"}
    last = job.run(error=HEAP)
    assert (last.step, "allow no more" in last.message) == (RecommendationStep.NONE, True)


def test_a_job_that_never_got_its_executors_is_given_no_more():
    job = Job(aim={"goal": "Fastest"}, tasks=200)
    advised = job.run(setting(2, 4), settings={"spark.executor.instances": "4"})
    assert [one.reason for one in advised.limits] == ["Quota"]
    assert advised.setting[Parameter.EXECUTORS] * advised.setting[Parameter.CORES] <= 16


def test_retries_do_not_hide_that_a_repair_was_too_little():
    job = Job(setting(1, 4, 1024))
    twice = job.run(error=HEAP).setting
    assert [job.run(twice, error=HEAP).setting[Parameter.MEMORY] for _ in range(3)] == [8192] * 3


def test_the_manifest_is_no_fallback_once_more_than_it_asks_for_has_run_out():
    job = Job(setting(1, 2, 4096))
    job.run(setting(1, 1, 4096), error=HEAP)
    job.run()
    assert job.tuning.fallback[Parameter.MEMORY] == 8192


def test_going_back_to_a_repair_clears_the_peaks_of_later_runs():
    job = Job(setting(5, 1, 512), {"goal": "Fastest"}, tasks=1)
    repair = job.run(error=HEAP, peak=500).setting
    job.run(repair, peak=500)
    back = job.run(setting(1, 2, 1536), error="java.lang.IllegalStateException", peak=1000)
    assert (back.step, back.setting) == (RecommendationStep.REVERT, repair | {Parameter.MEMORY: 1200})
