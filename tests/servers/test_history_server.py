"""Against the History Server that pyspark ships, over logs that real Spark wrote."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

import pytest
import zstandard

from elbowroom.spark.eventlog.access import ReadLimits
from elbowroom.spark.eventlog.discovery import find_log, list_logs
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.rest import decode_executors
from lab.programs import java_home, spark_home
from tests.servers.processes import free_ports, running_server
from tests.unit.spark.builders import read_error
from tests.unit.spark.eventlog.totals import executor_totals, only, stage_totals

CODECS = ("zstd", "lz4", "snappy", "lzf")


class Server(NamedTuple):
    url: str
    folder: Path

    def get(self, route=""):
        with urlopen(f"{self.url}/api/v1/applications{route}", timeout=60) as reply:
            return json.load(reply)


@pytest.fixture(scope="module")
def environment():
    homes = {"JAVA_HOME": str(java_home()), "SPARK_HOME": str(spark_home())}
    return os.environ | homes | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}


@pytest.fixture(scope="module")
def rolled(environment, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rolled")
    settings = ["enabled=true", f"dir={folder}", "rolling.enabled=true", "rolling.maxFileSize=10m"]
    command = [spark_home() / "bin" / "spark-submit", "--master=local[2]", "--conf=spark.ui.enabled=false"]
    command += [f"--conf=spark.eventLog.{setting}" for setting in settings]
    command += [Path(__file__).with_name("rolling_job.py")]
    job = subprocess.run(command, env=environment, cwd=tmp_path_factory.mktemp("job"), capture_output=True, check=False)
    assert job.returncode == 0, job.stderr.decode()[-3000:]
    (log,) = folder.iterdir()
    return log


@pytest.fixture(scope="module")
def server(environment, rolled, logs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    for log in (logs / "noisy.zstd", *(logs.parent / "codecs" / f"spark.{codec}" for codec in CODECS)):
        shutil.copy(log, folder / f"{read_run(str(log)).id}{log.suffix}")
    with zstandard.open(logs / "clean.zstd") as file:
        lines = file.read().replace(read_run(str(logs / "clean.zstd")).id.encode(), b"retried").splitlines(True)
    for attempt, name, kept in ((1, "retried_1", lines), (2, "retried_2.inprogress", lines[:30])):
        text = b"".join(kept).replace(b'"App ID"', b'"App Attempt ID":"%d","App ID"' % attempt)
        (folder / name).write_bytes(text.replace(b'"Timestamp":17', b'"Timestamp":1%d' % (5 + attempt)))
    shutil.copytree(rolled, folder / rolled.name)

    (port,) = free_ports(1)
    settings = [f"fs.logDirectory={folder}", f"ui.port={port}", "fs.eventLog.rolling.maxFilesToRetain=1"]
    settings += ["fs.eventLog.rolling.compaction.score.threshold=0"]
    options = {"SPARK_HISTORY_OPTS": " ".join(f"-Dspark.history.{setting}" for setting in settings)}
    command = [spark_home() / "bin" / "spark-class", "org.apache.spark.deploy.history.HistoryServer"]
    server = Server(f"http://127.0.0.1:{port}", folder)

    def ready():
        is_compacted = list((folder / rolled.name).glob("*.compact")) and not list(folder.glob("*/events_1_*"))
        return is_compacted and sum(len(application["attempts"]) for application in server.get()) == 8

    with running_server(command, tmp_path_factory.mktemp("history"), ready, environment | options):
        yield server


def test_rolled_by_spark(rolled):
    assert len(list(rolled.glob("events_*"))) > 2
    run = read_run(str(rolled))
    assert (len(run.stages), len(run.tasks), run.complete, run.partial_reason) == (10, 20, True, None)
    assert find_log(f"file:{rolled.parent}", run.id) == str(rolled)


def test_compacted_by_the_server(server, rolled):
    whole, compacted = read_run(str(rolled)), read_run(str(server.folder / rolled.name))
    assert (compacted.compacted, compacted.complete, compacted.seconds) == (True, True, whole.seconds)
    assert len(compacted.tasks) < 20 and all(task in whole.tasks for task in compacted.tasks)
    assert read_run(f"{server.url}/history/{whole.id}") == compacted


def test_download_equals_the_file(server):
    files = {
        (run.id, run.attempt): run for run in (read_run(entry.location) for entry in list_logs(str(server.folder)))
    }
    downloads = [read_run(entry.location, [server.url]) for entry in list_logs(server.url)]
    assert len(downloads) == 8
    assert {(run.id, run.attempt): run for run in downloads} == files


def test_totals_equal_the_servers(server, logs):
    for log in (logs / "noisy.zstd", logs.parent / "codecs" / "spark.lzf"):
        run = read_run(str(log))
        stages = server.get(f"/{run.id}/stages?status=complete")
        assert len(stages) == len(run.stages) == 2
        for expected in stages:
            totals = stage_totals(run, expected["stageId"], expected["attemptId"])
            assert totals == only(totals, expected)
        for expected in server.get(f"/{run.id}/allexecutors"):
            totals = executor_totals(run, expected["id"])
            assert totals == only(totals, expected)


def test_an_executors_live_totals_are_those_of_its_tasks(server, logs):
    run = read_run(str(logs / "noisy.zstd"))
    executors = decode_executors(json.dumps(server.get(f"/{run.id}/allexecutors")).encode())
    assert (
        sum(executor.shuffle_write_bytes for executor in executors)
        == sum(task.shuffle_write_bytes for task in run.tasks)
        > 0
    )
    seconds = sum(task.finished - task.launched for task in run.tasks)
    assert sum(executor.task_seconds for executor in executors) == pytest.approx(seconds, abs=0.01)


def test_attempts(server):
    assert read_run(f"{server.url}/history/retried/1/jobs/").attempt == "1"
    last = read_run(f"{server.url}/api/v1/applications/retried")
    assert (last.attempt, last.complete) == ("2", False)
    assert find_log(server.url, "retried") == f"{server.url}/api/v1/applications/retried/2"
    assert [entry.in_progress for entry in list_logs(f"{server.url}/history/retried")] == [True, False]


def test_refusals(server):
    assert "answered 404 Not Found" in read_error(f"{server.url}/history/absent")
    assert "names no application" in read_error(server.url)
    assert "limit of 1KiB" in read_error(f"{server.url}/history/retried", limits=ReadLimits(total_bytes=1024))
    assert "outside the policy's eventLogs.allowedLocations" in read_error(
        f"{server.url}/history/retried", [f"{server.url}/history"]
    )
    assert find_log(server.url, "absent") is None
    assert find_log(server.url, "retried/1") is None
