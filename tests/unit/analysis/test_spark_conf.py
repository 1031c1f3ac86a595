"""Which runs are shells or servers, whose pauses and runtimes are not their own."""

import pytest

from elbowroom.analysis.diagnose import diagnose
from elbowroom.analysis.spark_conf import is_interactive_or_streaming
from elbowroom.spark.eventlog.reader import read_run
from tests.unit.analysis.breakdown.builders import NO_INTERFERENCE, run_of, step

JARS = {"spark.repl.local.jars": "local:///opt/spark/extra/postgresql.jar"}


@pytest.mark.parametrize(
    ("settings", "is_shell"),
    [
        (JARS, False),
        ({"spark.app.name": "spark-connector-export"}, False),
        (JARS | {"spark.repl.class.uri": "spark://driver:7078/classes"}, True),
        (JARS | {"spark.app.name": "PySparkShell"}, True),
        ({"spark.app.name": "Spark Connect server"}, True),
    ],
)
def test_jars_do_not_make_a_job_a_shell(settings, is_shell):
    assert is_interactive_or_streaming(run_of([step(1)], settings=settings)) == is_shell


@pytest.mark.parametrize(
    ("log", "is_shell"),
    [
        ("production-logs/emr-32-executors.zstd", False),
        ("event-logs/rapids-tools/spark-events-qualification/java_udf_eventlog", False),
        ("event-logs/rapids-tools/spark-events-qualification/jdbc_eventlog.zstd", True),
        ("event-logs/rapids-tools/spark-events-qualification/pandas_execs_eventlog.zstd", True),
        ("event-logs/rapids-tools/spark-events-qualification/xgboost_eventlog.zstd", True),
        ("event-logs/sparklint/event_log_0", True),
    ],
)
def test_real_shells_and_notebooks_are_recognised(shared, log, is_shell):
    assert is_interactive_or_streaming(read_run(str(shared / "data" / log))) == is_shell


def test_the_pauses_of_a_job_with_jars_are_reported():
    run = run_of([step(1)], [step(1)], gap=60, settings=JARS)
    assert [finding.reason for finding in diagnose(run, NO_INTERFERENCE).findings] == ["IdleCores"]
