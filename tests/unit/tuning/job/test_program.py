"""Runs with another main class, file or arguments do not share their tuning."""

import json

from elbowroom.api.applications import kubeflow
from elbowroom.api.applications.identity import program_digest
from elbowroom.api.conf.edits import Edit
from elbowroom.api.tuning import RecommendationStep
from elbowroom.tuning.job.probe import trial_copy
from tests.builders import manifest
from tests.cluster.commands import command
from tests.unit.tuning.builders import HEAP, Job

SUBMIT = "org.apache.spark.deploy.SparkSubmit"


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
