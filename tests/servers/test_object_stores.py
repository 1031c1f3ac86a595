"""The same checks against SeaweedFS (S3), Azurite and an emulator of Google Cloud Storage."""

import json
import os
import time

import pytest
import zstandard

from benchmarks.large_log import repeat_jobs
from elbowroom.spark.eventlog.discovery import find_log, list_logs
from elbowroom.spark.eventlog.errors import LogNotFoundError
from elbowroom.spark.eventlog.reader import read_run
from tests.servers import stores
from tests.unit.spark.builders import read_error, zipped


@pytest.fixture(scope="module", params=["s3", "gcs", "azure"])
def store(request, tmp_path_factory):
    start = getattr(stores, request.param)
    with pytest.MonkeyPatch.context() as patch, start(tmp_path_factory.mktemp(request.param), patch) as started:
        yield started


@pytest.fixture(scope="module")
def compressed(logs):
    return (logs / "clean.zstd").read_bytes()


@pytest.fixture(scope="module")
def text(logs):
    with zstandard.open(logs / "clean.zstd") as file:
        return file.read()


@pytest.fixture(scope="module")
def clean(logs):
    return read_run(str(logs / "clean.zstd"))


def test_file_and_zip(store, compressed, clean):
    url, upload = store
    upload("one/app.zstd", compressed)
    upload("one/app.zip", zipped({"app.zstd": compressed}))
    assert read_run(f"{url}/one/app.zstd", [f"{url}/one"]) == clean
    assert read_run(f"{url}/one/app.zip") == clean


def test_file_of_several_blocks(store, text):
    url, upload = store
    upload("large/app", b"".join(repeat_jobs(text, 80)))
    run = read_run(f"{url}/large/app")
    assert (len(run.tasks), run.partial_reason) == (80 * 41, None)


def test_rolled_log_is_found_listed_and_read(store, text, clean):
    url, upload = store
    middle = text.index(b"\n", len(text) // 2) + 1
    upload("day=1/eventlog_v2_app/events_1_app.zstd", zstandard.compress(text[:middle]))
    upload("day=1/eventlog_v2_app/events_2_app.zstd", zstandard.compress(text[middle:]))
    upload("day=1/eventlog_v2_app/appstatus_app", b"\n")  # The emulator of GCS takes no empty object.
    upload("day=1/eventlog_v2_app-2/events_1_app-2", text)
    upload("day=1/eventlog_v2_app-2/appstatus_app-2.inprogress", b"\n")
    upload("day=1/other one.zstd", zstandard.compress(text))
    upload("day=10/app", text)
    assert find_log(f"{url}/day=1/", "app") == f"{url}/day=1/eventlog_v2_app"
    assert find_log(f"{url}/day=1", "ap") is None
    entries = list(list_logs(f"{url}/day=1"))
    assert [(entry.location.removeprefix(f"{url}/day=1/"), entry.in_progress) for entry in entries] == [
        ("eventlog_v2_app", False),
        ("eventlog_v2_app-2", True),
        ("other%20one.zstd", False),
    ]
    for entry in entries:
        assert read_run(entry.location) == clean
        assert entry.modified == pytest.approx(time.time(), abs=1500)  # Catches a unit or a time zone.


def test_log_that_appears_later_is_seen(store, compressed):
    url, upload = store
    assert find_log(url, "late") is None
    upload("late.zstd.inprogress", compressed)
    assert find_log(url, "late") == f"{url}/late.zstd.inprogress"
    upload("late.zstd", compressed)
    assert find_log(url, "late") == f"{url}/late.zstd"
    assert f"{url}/late.zstd" in [entry.location for entry in list_logs(url)]


def test_missing_log(store, compressed):
    url, upload = store
    upload("near/app-1", compressed)
    for name in ("app", "app-*"):
        with pytest.raises(LogNotFoundError, match="no such file or directory"):
            read_run(f"{url}/near/{name}")
    assert find_log(f"{url}/absent", "app") is None


def test_a_location_that_only_shares_a_prefix_is_refused(store, compressed):
    url, upload = store
    upload("team-ab/app", compressed)
    assert "outside the policy's eventLogs.allowedLocations" in read_error(f"{url}/team-ab/app", [f"{url}/team-a"])


def test_command(store, compressed, elbowroom):
    url, upload = store
    upload("command/app.zstd", compressed)
    result = elbowroom("diagnose", f"{url}/command/app.zstd", "-o", "json")
    assert (result.returncode, result.stderr) == (0, "")
    assert json.loads(result.stdout)["application"]["tasks"] == 41
    if not url.startswith("gs:"):  # That emulator checks no credentials.
        wrong = {"AWS_SECRET_ACCESS_KEY": "wrong"}
        if connection := os.environ.get("AZURE_STORAGE_CONNECTION_STRING"):
            wrong["AZURE_STORAGE_CONNECTION_STRING"] = connection.replace("AccountKey=", "AccountKey=AAAA")
        result = elbowroom("diagnose", f"{url}/command/app.zstd", env=os.environ | wrong)
        assert result.returncode == 2
        (line,) = result.stderr.splitlines()
        assert f"{url}/command/app.zstd: the location cannot be read" in line
