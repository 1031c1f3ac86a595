import gzip
import io
import json
import tarfile

import pytest
import zstandard

from elbowroom.spark.eventlog.access import ReadLimits
from elbowroom.spark.eventlog.discovery import list_logs
from elbowroom.spark.eventlog.reader import read_run, read_runs
from tests.unit.spark.builders import end, read_error, start, zipped


def log(id, **fields):
    return "".join(f"{json.dumps(event)}\n" for event in (start(id, **fields), end())).encode()


def tarred(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


PACKERS = {
    "zip": zipped,
    "tar": tarred,
    "tar.gz": lambda files: gzip.compress(tarred(files)),
    "tar.zst": lambda files: zstandard.compress(tarred(files)),
}
SEVERAL = {
    "./logs/a": log("a"),
    "./logs/notes.txt": b"Look at b.",
    "./logs/2026/day=1/b.zstd": zstandard.compress(log("b")),
}


@pytest.mark.parametrize("kind", PACKERS)
def test_a_rolled_log_is_read_in_order_whatever_the_archives_order_and_name(write, kind):
    first, last = log("a").splitlines(keepends=True)
    files = {"eventlog_v2_a/events_2_a": last, "eventlog_v2_a/events_1_a": first, "eventlog_v2_a/appstatus_a": b""}
    skipped = []
    run = read_run(write("download", PACKERS[kind](files)), on_skip=skipped.append)
    assert (run.id, run.complete, skipped) == ("a", True, [])


@pytest.mark.parametrize("kind", PACKERS)
def test_each_of_several_logs_is_read_and_what_is_skipped_is_named(write, kind):
    archive, skipped = write(f"logs.{kind}", PACKERS[kind](SEVERAL)), []
    assert [run.id for run in read_runs(archive, skipped.append)] == ["a", "b"]
    assert skipped == [f"skipped {archive}!/logs/notes.txt: it is not a Spark event log"]


@pytest.mark.parametrize("kind", PACKERS)
def test_one_of_several_logs_is_read_by_the_location_that_the_error_and_the_list_give(write, kind):
    archive = write(f"logs.{kind}", PACKERS[kind](SEVERAL))
    assert read_run(read_error(archive).rpartition("such as ")[2]).id == "b"
    assert [read_run(entry.location).id for entry in list_logs(archive) if "notes" not in entry.location] == ["b", "a"]
    assert read_error(f"{archive}!/logs/c").endswith("the archive has no such entry")


def test_an_earlier_attempt_and_a_damaged_log_are_named(write):
    files = {
        "a_1": log("a", App_Attempt_ID="1"),
        "a_2": log("a", App_Attempt_ID="2"),
        "b": log("b") + b"{\n" + log("b"),
    }
    archive, skipped = write("logs.zip", zipped(files | {"c": b'{"Event":"Spark\n{}\n'})), []
    assert [run.attempt for run in read_runs(archive, skipped.append)] == ["2"]
    assert sorted(line.partition("!/")[2][:3] for line in skipped) == ["a_1", "b: ", "c: "]


@pytest.mark.parametrize(
    "content", [tarred({"a": log("a") * 100})[:900], gzip.compress(tarred({"a": log("a") * 100}))[:-30]]
)
def test_a_truncated_tar_is_refused(write, content):
    assert "truncated" in read_error(write("logs", content))


def test_the_controller_cannot_be_sent_into_an_archive(write, tmp_path):
    assert "no such file" in read_error(f"{write('logs.zip', zipped(SEVERAL))}!/logs/a", [str(tmp_path)])


def test_the_controller_unpacks_no_tar(write, tmp_path):
    assert "is not a Spark event log" in read_error(write("log", tarred({"a": log("a")})), [str(tmp_path)])


@pytest.mark.parametrize("folder", ["./b", "/".join("abcdefghijklmnop")])
def test_a_rolled_log_is_found_at_any_depth_and_beside_other_folders(write, folder):
    first, last = log("a").splitlines(keepends=True)
    files = {"eventlog_v2_a/events_1_a": first, "eventlog_v2_a/events_2_a": last, "driver/stdout": b""}
    assert read_run(write("logs", tarred({f"{folder}/{name}": text for name, text in files.items()}))).complete


def test_estimated_tasks_count_towards_the_limit(logs):
    dropped = logs.parent / "cases" / "logs" / "dropped-events.zstd"
    assert "exceeds the limit of 150 tasks" in read_error(dropped, limits=ReadLimits(records=150))
