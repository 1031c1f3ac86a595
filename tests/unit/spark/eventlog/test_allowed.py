import os

import pytest

from elbowroom.spark.eventlog import stores
from elbowroom.spark.eventlog.access import is_allowed
from elbowroom.spark.eventlog.reader import read_run
from tests.unit.spark.eventlog.builders import end, refusal, start

ALLOWED = [
    "s3a://logs/team-a",
    "gs://logs/team a/",
    "abfss://logs@account.dfs.core.windows.net/team-a",
    "https://history.example/team-a",
    "file:///mnt/logs/team-a",
]
OUTSIDE = "the location is outside the policy's eventLogs.allowedLocations"


@pytest.mark.parametrize(
    "location",
    [
        "s3a://logs/team-a",
        "s3://logs/team-a/",
        "S3N://logs//team-a/day=1/app..1",
        "s3a://logs/team%2Da/app",
        "gs://logs/team%20a/app",
        "abfs://logs@account.dfs.core.windows.net/team-a/app",
        "wasbs://logs@account.blob.core.windows.net/team-a/app",
        "https://HISTORY.example:443/team-a/history/app",
        "/mnt/logs/team-a/app",
        "/mnt//logs/./team-a",
        "file:/mnt/logs/team-a/app",
        "FILE://localhost/mnt/logs/team-a/app",
    ],
)
def test_inside(location):
    assert is_allowed(location, ALLOWED)


@pytest.mark.parametrize(
    "location",
    [
        "",
        "s3a://logs",
        "s3a://logs/team-ab",
        "s3a://logs/Team-A",
        "s3a://logs-2/team-a",
        "gs://logs/team-a",
        "s3a://logs/team-a/../team-b",
        "s3a://logs/team-a/%2e%2E/team-b",
        "s3a://logs/team-a/..%2Fteam-b",
        "s3a://logs/team-a/%252e%252e/team-b",
        "s3a://logs/team-a/..\\team-b",
        "s3a://logs/team-a/.\t./team-b",
        "s3a://logs/team-a/app?versionId=1",
        "s3a://logs/team-a/app#1",
        "s3a://logs/team-a/*",
        "s3a://logs/team-a/{x,y}",
        "s3a://logs/team-a/[x]",
        "s3a://logs/team-a/x::s3://logs/team-b/app",
        "zip://app::s3a://logs/team-a/x.zip",
        "simplecache::s3://logs/team-a/app",
        "s3a://key:secret@logs/team-a",
        " s3a://logs/team-a",
        "abfss://logs@other.dfs.core.windows.net/team-a",
        "abfss://other@account.dfs.core.windows.net/team-a",
        "abfss://logs@account.dfs.core.windows.net.example/team-a",
        "http://history.example/team-a",
        "https://history.example:8443/team-a",
        "https://history.example.example/team-a",
        "https://history.example@other.example/team-a",
        "https://history.example/team-a/..;/team-b",
        "/mnt/logs/team-ab",
        "/mnt/logs/team-a/../team-b",
        "/mnt/logs/team%2Da",
        "/mnt/logs/team-a/\0",
        "/mnt/logs/team-a/\ud800",
        "file:///mnt/logs/team-a/%2e%2e/team-b",
        "file://mnt/logs/team-a",
        "file:mnt/logs/team-a",
        "mnt/logs/team-a",
        "hdfs:///mnt/logs/team-a",
    ],
    ids=ascii,
)
def test_outside(location):
    assert not is_allowed(location, ALLOWED)


@pytest.mark.parametrize("allowed", [[], [""], ["s3://"], ["."], ["file://"], "/mnt/logs"])
def test_empty_or_mistyped_prefixes_allow_nothing(allowed):
    assert not any(is_allowed(location, allowed) for location in ("/etc/hosts", "s3://logs/app", "app"))


def test_nothing_is_revealed_about_what_is_outside(write, tmp_path):
    for location in (write("there", [start()]), tmp_path / "not-there"):
        assert refusal(location, []) == f"{location}: {OUTSIDE}"


def test_secrets_in_a_location_are_not_repeated():
    for location in ("s3a://key:hunter2@logs/app", "s3a://key:hun/ter2@logs/app", "s3a://logs/app?sig=hunter2"):
        assert "ter2" not in refusal(location, [])


@pytest.fixture
def ours(write, tmp_path):
    write("theirs/events_1_app", [start("secret"), end()])
    write("ours/log", [start("ours"), end()])
    return tmp_path / "ours"


def test_links_count_as_where_they_lead(ours, tmp_path):
    (ours / "out").symlink_to(tmp_path / "theirs")
    (ours / "in").symlink_to("log")
    (tmp_path / "mount").symlink_to(ours)
    assert OUTSIDE in refusal(ours / "out", [str(ours)])
    assert read_run(str(ours / "in"), [str(tmp_path / "mount")]).id == "ours"


def test_linked_part_of_a_rolled_log(ours, tmp_path):
    (ours / "events_1_app").symlink_to(tmp_path / "theirs" / "events_1_app")
    assert read_run(str(ours)).id == "secret"
    assert refusal(ours, [str(ours)]) == f"{ours}/events_1_app: {OUTSIDE}"


def test_linked_folder_within_a_folder(ours, tmp_path):
    (ours / "log").unlink()
    (ours / "only").symlink_to(tmp_path / "theirs")
    assert refusal(ours, [str(ours)]) == f"{ours}/only: {OUTSIDE}"


@pytest.mark.parametrize("swapped", ["app", "app/events_1_app"])
def test_link_swapped_in_after_the_check(ours, write, tmp_path, monkeypatch, swapped):
    write("ours/app/events_1_app", [start("ours")])
    check = stores.resolve_allowed

    def check_then_swap(path, allowed):
        resolved = check(path, allowed)
        (ours / swapped).rename(ours / "aside")
        (ours / swapped).symlink_to(tmp_path / swapped.replace("app", "theirs", 1))
        return resolved

    monkeypatch.setattr(stores, "resolve_allowed", check_then_swap)
    refusal(ours / "app", [str(ours)])


def test_named_pipe_does_not_hang_the_reader(ours):
    os.mkfifo(ours / "pipe")
    assert "the path is not a regular file" in refusal(ours / "pipe", [str(ours)])


def test_finished_name_is_checked_too(ours):
    assert OUTSIDE in refusal(ours / "log.inprogress", [str(ours / "log.inprogress")])
