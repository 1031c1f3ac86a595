import os

import pytest
import zstandard

from elbowroom.spark.eventlog import stores
from elbowroom.spark.eventlog.access import ReadLimits, is_allowed, parse_location
from elbowroom.spark.eventlog.reader import read_run
from tests.unit.spark.builders import end, event, read_error, start, zipped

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
        assert read_error(location, []) == f"{location}: {OUTSIDE}"


def test_secrets_in_a_location_are_not_repeated():
    for location in ("s3a://key:hunter2@logs/app", "s3a://key:hun/ter2@logs/app", "s3a://logs/app?sig=hunter2"):
        assert "ter2" not in read_error(location, [])


@pytest.fixture
def ours(write, tmp_path):
    write("theirs/events_1_app", [start("secret"), end()])
    write("ours/log", [start("ours"), end()])
    return tmp_path / "ours"


def test_links_count_as_where_they_lead(ours, tmp_path):
    (ours / "out").symlink_to(tmp_path / "theirs")
    (ours / "in").symlink_to("log")
    (tmp_path / "mount").symlink_to(ours)
    assert OUTSIDE in read_error(ours / "out", [str(ours)])
    assert read_run(str(ours / "in"), [str(tmp_path / "mount")]).id == "ours"


def test_linked_part_of_a_rolled_log(ours, tmp_path):
    (ours / "events_1_app").symlink_to(tmp_path / "theirs" / "events_1_app")
    assert read_run(str(ours)).id == "secret"
    assert read_error(ours, [str(ours)]) == f"{ours}/events_1_app: {OUTSIDE}"


def test_linked_directory_within_a_directory(ours, tmp_path):
    (ours / "log").unlink()
    (ours / "only").symlink_to(tmp_path / "theirs")
    assert read_error(ours, [str(ours)]) == f"{ours}/only: {OUTSIDE}"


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
    read_error(ours / "app", [str(ours)])


def test_named_pipe_does_not_hang_the_reader(ours):
    os.mkfifo(ours / "pipe")
    assert "the path is not a regular file" in read_error(ours / "pipe", [str(ours)])


def test_finished_name_is_checked_too(ours):
    assert OUTSIDE in read_error(ours / "log.inprogress", [str(ours / "log.inprogress")])


def bomb(piece, gibibytes):
    """A frame of 16 MiB, many times over."""
    return zstandard.compress(piece * (2**24 // len(piece))) * (64 * gibibytes)


def test_endless_line(write):
    assert "line 1 is longer than 64MiB, the limit for one line" in read_error(write("log", bomb(b"x", 100)))


def test_small_file_that_unpacks_to_a_huge_one(write):
    line = b'{"Event":"x","pad":"' + b"x" * 2**20 + b'"}\n'
    assert "limit of decompressing to 2000 times its size" in read_error(
        write("log.zip", zipped({"log": bomb(line, 100)}))
    )


def test_endless_empty_lines(write):
    assert "lines that are too short to be Spark's events" in read_error(write("log", bomb(b"\n", 100)))


def test_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "log").open("wb") as file:
        file.truncate(17 * 2**30)
    assert "exceeds the limit of 16GiB of events" in read_error(tmp_path / "log")


def test_each_limit_is_exact(text, clean, logs):
    lines = text.splitlines(keepends=True)
    location = str(logs / "clean.zstd")
    for name, needed, cause in [
        ("line_bytes", max(map(len, lines)), "line 4 is longer than"),
        ("total_bytes", len(text), "B of events"),
        ("lines", len(lines), f"exceeds the limit of {len(lines) - 1} lines"),
        ("records", 41 + 2 + 1, "exceeds the limit of 43 tasks, stages and executors"),
    ]:
        assert read_run(location, limits=ReadLimits(**{name: needed})) == clean
        assert cause in read_error(location, limits=ReadLimits(**{name: needed - 1}))


def test_zip_with_too_many_files(write):
    content = zipped({f"{number:0200}": b"" for number in range(5000)})
    assert read_error(write("log", content)).endswith("the archive has too many files")


def test_stage_with_endless_lists_counts_as_many(write):
    stage = {"Stage ID": 0, "Number of Tasks": 1, "Parent IDs": list(range(5000))}
    location = write("log", [start(), event("StageSubmitted", Stage_Info=stage)])
    assert "exceeds the limit of 100 tasks, stages" in read_error(location, limits=ReadLimits(records=100))


def test_parts_share_one_budget(text, write, tmp_path):
    for number in (1, 2):
        write(f"events_{number}_app", zstandard.compress(text))
    assert "events_2_app: the log exceeds the limit" in read_error(
        tmp_path, limits=ReadLimits(total_bytes=len(text) + 10)
    )


def test_bare_path_is_literal_and_a_url_is_decoded(write, tmp_path):
    for name in ("a b", "a%20b", "[x]*::y"):
        assert read_run(write(name, [start(name)])).id == name
    assert read_run(f"file://{tmp_path}/a%20b").id == "a b"


def test_location_of_a_key_reads_back_as_that_key():
    child = parse_location("s3a://logs/day=1/").child("50% of a+b")
    assert str(child) == "s3a://logs/day=1/50%25%20of%20a+b"
    assert parse_location(str(child)) == child


def test_unsupported_store():
    assert read_error("hdfs://namenode/logs/app").startswith("hdfs://namenode/logs/app: this kind of location is not")
