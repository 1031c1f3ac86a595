import json
import os
import time

import pytest
import yaml
import zstandard

from lab import scenario
from lab.cache import CHECKOUT
from lab.processes import wait_for

DAY = 86400


@pytest.fixture
def archive(world, logs):
    """Writes a real log as if its application had had this name, and had run this many days ago."""
    folder = world.lab.layout.event_logs / world.name
    folder.mkdir()
    with zstandard.open(logs / "orders-small.zstd", "rt") as file:
        text = file.read()
    spark_id = next(json.loads(line)["App ID"] for line in text.splitlines() if "ApplicationStart" in line)

    def write(name, days_ago=0, namespace="spark"):
        path = folder / f"spark-{name}"
        renamed = text.replace(spark_id, path.name).replace("orders-small", name)
        path.write_text(renamed.replace('kubernetes.namespace":"spark"', f'kubernetes.namespace":"{namespace}"'))
        os.utime(path, (time.time() - days_ago * DAY,) * 2)
        return path

    write.folder = folder
    return write


@pytest.fixture
def backfill(world, archive, elbowroom):
    """With the controller's rights, as the example Job has."""

    def run(*options, **variables):
        kubeconfig = str(world.lab.layout.keys / "elbowroom-controller.kubeconfig")
        environment = os.environ | {"KUBECONFIG": kubeconfig} | variables
        result = elbowroom("backfill", archive.folder, "--workers=1", "-o", "json", *options, env=environment)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout) | {"errors": result.stderr}

    return run


def test_a_backfilled_job_is_predicted_at_its_next_submission_and_no_run_counts_twice(world, archive, backfill):
    archive(f"{world.name}-2026-01-01", days_ago=40)
    archive(f"{world.name}-2026-02-01", days_ago=9)
    (archive.folder / "notes.txt").write_text("not a log\n")
    first = backfill("-n", "spark", "--since=30d")
    assert (first["addedByJob"], first["unreadable"]) == ({f"spark/{world.name}": 1}, 1)
    assert "notes.txt: the file is not a Spark event log" in first["errors"]
    second = backfill("-n", "spark")
    assert (second["added"], second["alreadyCounted"], world.profile()["runCount"]) == (1, 1, 2)
    tomorrow = world.manifest() | {"metadata": {"name": f"{world.name}-2026-03-01", "namespace": "spark"}}
    wait_for("a prediction", lambda: "from 2 earlier runs" in str(world.dry_run(tomorrow)))


def test_shards_share_the_logs_between_them(world, archive, backfill):
    for day in range(10, 22):
        archive(f"{world.name}-2026-01-{day}")
    shards = [backfill("-n", "spark", "--shards=2", JOB_COMPLETION_INDEX=str(index)) for index in range(2)]
    assert sum(shard["logs"] for shard in shards) == sum(shard["added"] for shard in shards) == 12
    assert world.profile()["runCount"] == 12


def test_a_log_cannot_claim_a_namespace_that_may_not_keep_logs_there(world, archive, backfill):
    only_spark = {"matchLabels": {"kubernetes.io/metadata.name": "spark"}}
    world.set_policy(selector={}, namespaceSelector=only_spark, eventLogs={"allowedLocations": [str(archive.folder)]})
    world.cleanups.append(lambda: world.lab.kubectl("delete", "sparkpolicy", world.name))
    archive(world.name)
    archive(f"{world.name}-forged", namespace="default")
    archive(f"{world.name}-lost", namespace="gone")
    outcome = backfill()
    assert outcome["addedByJob"] == {f"spark/{world.name}": 1}
    assert sorted(reason[:22] for reason in outcome["skippedByReason"]) == [
        "is where no SparkPolic",
        "ran in the namespace g",
    ]


def test_a_run_that_the_controller_counted_under_a_declared_job_is_not_counted_again(world, archive, backfill):
    world.set_policy()
    world.submit()
    spark_id = world.start()
    log = archive("under-another-name")
    log.write_text(log.read_text().replace(log.name, spark_id))
    (world.lab.layout.event_logs / spark_id).write_text(log.read_text())
    world.finish(spark_id, None)
    assert (backfill("-n", "spark")["alreadyCounted"], world.profile()["runCount"]) == (1, 1)
    assert not [
        one for one in world.api.items(f"{scenario.ELBOWROOM_API}/sparkprofiles") if "another" in one["spec"]["job"]
    ]


def test_the_example_job_is_valid_and_has_a_pod_for_each_shard(world):
    job = world.dry_run(yaml.safe_load((CHECKOUT / "examples/backfill-job.yaml").read_text()))["spec"]
    assert f"--shards={job['completions']}" in job["template"]["spec"]["containers"][0]["args"]


@pytest.mark.parametrize(
    ("options", "said"),
    [(["--since=lately"], '--since: "lately" is not an age'), (["--shard=1"], "--shard 1 needs"), ([], "no cluster")],
)
def test_bad_input_gets_one_line(elbowroom, tmp_path, options, said):
    result = elbowroom("backfill", tmp_path, *options, env={"KUBECONFIG": str(tmp_path / "none")})
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert said in result.stderr
