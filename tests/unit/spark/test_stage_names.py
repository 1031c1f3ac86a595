import pytest

from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.run import Stage
from elbowroom.spark.stage_names import stage_description


@pytest.mark.parametrize(
    ("job", "description"),
    [
        ("small_files_write", "query 0: sort, write to job/orders"),
        ("missing_statistics", "query 3: scan of default.shops"),
        ("small_files_read", "listing files"),
    ],
)
def test_a_stage_is_named_by_its_query_operators_and_data(logs, job, description):
    run = read_run(str(logs.parent / "planted" / f"{job}.zstd"))
    assert description in [stage.work for stage in run.stages]


@pytest.mark.parametrize(
    ("name", "description"),
    [
        ("$anonfun$withThreadLocalCaptured$1 at FutureTask.java:264", ""),
        ("run at ThreadPoolExecutor.java:1136", "run"),
        ("load at NativeMethodAccessorImpl.java:0", "load"),
        ("collect at /opt/jobs/etl.py:22", "collect at etl.py:22"),
    ],
)
def test_only_a_call_site_in_the_jobs_own_code_is_shown(name, description):
    assert stage_description(Stage(id=0, name=name, task_count=1)) == description
