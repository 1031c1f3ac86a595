"""Runs with another main class, file or arguments do not share their tuning."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from elbowroom.api.applications import kubeflow
from elbowroom.api.applications.identity import program_digest
from elbowroom.api.conf.edits import Edit
from elbowroom.api.tuning import RecommendationStep
from elbowroom.spark.identity import program_of_command
from elbowroom.tuning.job.probe import trial_copy
from tests.builders import manifest
from tests.cluster.commands import command
from tests.unit.tuning.builders import HEAP, Job

SUBMIT = "org.apache.spark.deploy.SparkSubmit"
UUID, OTHER_UUID = "0b8f7c1e-5a3d-4f6b-9c2e-1d4a7b8c9e0f", "7c1e0b8f-4f6b-5a3d-1d4a-7b8c9e0f9c2e"
FORMATS = (
    *("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%Y_%m_%d", "%d.%m.%Y", "%m/%d/%Y", "%Y-%m", "%Y%m%d%H", "%Y%m%d%H%M%S"),
    *("%Y-%m-%dT%H:%M:%S+00:00", "%Y-%m-%d %H:%M:%S.%f", "%Y%m%dT%H%M%SZ", "%Y/%m/%d/%H", "%Y-%m-%d_%H-%M"),
    *("year=%Y/month=%m/day=%d/hour=%H", "dt=%Y-%m-%d/hour=%H"),
)
moments = st.datetimes().map(lambda moment: moment.replace(day=min(moment.day, 28), year=2018 + moment.year % 15))


def digest(*arguments):
    return program_digest("com.example.Etl", "local:///etl.jar", arguments)


@given(moments, moments, st.sampled_from(FORMATS), st.sampled_from(["{}", "--at={}", "s3a://in/{}/part", "run_{}.csv"]))
def test_dates_and_times_do_not_count(first, second, form, argument):
    assert digest(argument.format(first.strftime(form))) == digest(argument.format(second.strftime(form)))


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("1798578080", "1798664480", True),
        ("1798578080001", "1798664480999", True),
        (f"--run-id {UUID}", f"--run-id {OTHER_UUID}", True),
        (f"--executionId={UUID}", f"--executionId={OTHER_UUID}", True),
        (f"--tenant-id {UUID}", f"--tenant-id {OTHER_UUID}", False),
        (f"s3a://in/{UUID}/", f"s3a://in/{OTHER_UUID}/", False),
        ("--table orders", "--table clicks", False),
        ("--rows 2000", "--rows 2048", False),
        ("--rows 1500000000", "--rows 2000000000", False),
        ("--days 1", "--days 30", False),
        ("2026-12-29 10", "2026-12-29 20", False),
        ("s3a://in/2026-12-29-01", "s3a://in/2026-12-29-02", False),
    ],
)
def test_other_numbers_and_words_count(first, second, is_same):
    assert (digest(*first.split()) == digest(*second.split())) == is_same


@pytest.mark.parametrize(
    "line",
    [
        f"{SUBMIT} --deploy-mode client --conf spark.driver.bindAddress=10.0.0.1 --class a.Etl etl.jar --table t",
        f"{SUBMIT} --name My job --conf spark.x=-Da -Db=c.jar --jars x.jar --class a.Etl --verbose etl.jar --table t",
        "org.apache.spark.deploy.yarn.ApplicationMaster --class a.Etl --jar etl.jar --arg --table --arg t "
        "--properties-file /yarn/container_01/conf",
    ],
)
def test_a_command_line_gives_the_digest_of_its_manifest(line):
    assert program_of_command(line) == program_digest("a.Etl", "etl.jar", ["--table", "t"])
    assert program_of_command(line.replace("a.Etl", "a.Other")) != program_of_command(line)


def test_a_scripts_runner_does_not_count_and_a_redacted_command_is_not_known():
    line = f"{SUBMIT} --class org.apache.spark.deploy.PythonRunner local:///job.py 40"
    assert program_of_command(line) == program_digest("", "local:///job.py", ["40"])
    assert (program_of_command("*********(redacted)"), program_of_command("")) == (None, None)


def test_another_program_starts_a_new_search_and_its_arguments_are_not_stored():
    job = Job()
    job.run(error=HEAP, command=f"{SUBMIT} etl.py 2026-12-29")
    assert job.run(error=HEAP, command=f"{SUBMIT} etl.py 2026-12-30").step is RecommendationStep.REPAIR
    assert len(job.tuning.trials) == 2
    assert job.run(job.written, command=f"{SUBMIT} etl.py hunter2").step is RecommendationStep.FIRST
    assert len(job.tuning.trials) == 1
    assert "hunter2" not in job.tuning.model_dump_json()


def test_a_trial_copy_is_the_same_program():
    source = manifest(mainClass="a.Etl", arguments=["orders"])
    original = kubeflow.read_application(source)
    copy = kubeflow.read_application(trial_copy(source, original, [Edit("spark.executor.memory", None, "2g")]))
    assert (
        copy.manifest_conf.program
        == original.manifest_conf.program
        == program_digest("a.Etl", "local:///job.jar", ["orders"])
    )


def test_tune_reads_only_the_logs_of_the_latest_program(logs, tmp_path):
    for name, table in (("spark-0", "clicks"), ("spark-1", "orders")):
        text = (logs.parent / "cases/logs/one-run-in-progress" / name).read_text()
        system = json.dumps({"sun.java.command": f"{SUBMIT} etl.py {table}"})
        (tmp_path / name).write_text(text.replace('"Spark Prop', f'"System Properties":{system},"Spark Prop'))
    printed = command("none", "tune", tmp_path, "-o", "json")
    assert "skipped 1 log with another main class, file or arguments" in printed.err
    assert len(json.loads(printed.out)["trials"]) == 1
