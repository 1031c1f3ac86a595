import pytest

from elbowroom.api.conf.parameters import Parameter
from tests.unit.tuning.builders import SimulatedJob, configuration, recommendation_from_log


@pytest.mark.parametrize(
    ("log", "reason"),
    [("small_files_read", "SmallFiles"), ("cross_join", "Query"), ("failed_python_exception", "Query")],
)
def test_it_says_where_tuning_cannot_help(logs, log, reason):
    (limit,) = recommendation_from_log(logs.parent / "planted" / f"{log}.zstd").limits
    assert (limit.reason, "Tuning cannot fix that" in limit.message) == (reason, True)


def test_a_job_that_never_got_its_executors_is_given_no_more():
    job = SimulatedJob(objective={"goal": "Fastest"}, tasks=200)
    recommendation = job.run(configuration(2, 4), settings={"spark.executor.instances": "4"})
    assert [limit.reason for limit in recommendation.limits] == ["Quota"]
    assert recommendation.setting[Parameter.EXECUTORS] * recommendation.setting[Parameter.CORES] <= 16
