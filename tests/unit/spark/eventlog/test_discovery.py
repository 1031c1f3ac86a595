import os
import pickle
import tempfile
from pathlib import Path

import pytest

from elbowroom.errors import InputError
from elbowroom.spark.eventlog.discovery import find_log, list_logs, local_directory_of, readability_error


@pytest.mark.parametrize(
    ("names", "application", "found"),
    [
        (["app-1", "app-10", "app-1x.zstd"], "app-1", "app-1"),
        (["app-10", "app-1.txt", ".app-1.crc"], "app-1", None),
        (["app-1.lz4", "app-1.lz4.inprogress"], "app-1", "app-1.lz4"),
        (["app-1.zstd.inprogress"], "app-1", "app-1.zstd.inprogress"),
        (["eventlog_v2_app-1/appstatus_app-1", "app-1.inprogress"], "app-1", "eventlog_v2_app-1"),
        (["app-1", "eventlog_v2_app-1/appstatus_app-1.inprogress"], "app-1", "app-1"),
        (["app_9", "app_10.inprogress"], "app", "app_10.inprogress"),
        (["etl", "etl_2"], "etl", "etl"),
        (["application_17_0006"], "application_17", None),
        (["my-job_v2-0"], "My Job.v2:0", "my-job_v2-0"),
    ],
)
def test_find_log(write, tmp_path, names, application, found):
    for name in names:
        write(name)
    assert find_log(f"file:{tmp_path}/", application) == (found and str(tmp_path / found))


@pytest.mark.parametrize("application", ["", ".", "..", "../other/app", "*", "ap?", "[a]pp", "app\0", "a" * 5000])
def test_application_id_is_only_ever_a_name(write, tmp_path, application):
    write("other/app")
    write("logs/app")
    assert find_log(str(tmp_path / "logs"), application) is None


def test_find_log_where_spark_has_written_nothing_yet(tmp_path):
    assert find_log(str(tmp_path / "absent"), "app") is None


def test_find_log_keeps_to_the_allowed_prefixes(write, tmp_path):
    write("app")
    with pytest.raises(InputError, match="outside the policy's"):
        find_log(str(tmp_path), "app", [str(tmp_path / "ours")])


def test_list_logs(write, tmp_path):
    files = {
        "2026/a.zstd": 100,
        "2026/.a.zstd.crc": 100,
        "2026/_SUCCESS": 100,
        "b.inprogress": 200,
        "cluster/eventlog": 300,
        "eventlog_v2_c/events_1_c": 400,
        "eventlog_v2_c/events_2_c": 500,
        "eventlog_v2_c/appstatus_c.inprogress": 400,
    }
    for name, time in files.items():
        os.utime(write(name), (time, time))
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [(entry.location, entry.modified, entry.in_progress) for entry in list_logs(str(tmp_path))] == [
        (f"{tmp_path}/2026/a.zstd", 100, False),
        (f"{tmp_path}/b.inprogress", 200, True),
        (f"{tmp_path}/cluster", 300, False),
        (f"{tmp_path}/eventlog_v2_c", 500, True),
    ]


def test_one_log_named_like_a_part_does_not_hide_its_neighbours(write, tmp_path):
    locations = [write(name) for name in ("app-1", "app-2", "eventlog")]
    assert [entry.location for entry in list_logs(str(tmp_path))] == locations


def test_list_logs_of_a_missing_directory(tmp_path):
    with pytest.raises(InputError, match="absent: no such file or directory") as caught:
        list(list_logs(str(tmp_path / "absent")))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


NOBODY = 65534


@pytest.mark.parametrize(
    ("allowed", "folder"),
    [
        ("file:///logs", "/logs"),
        ("/logs/team-{namespace}/spark", "/logs/"),
        ("file:/logs/{namespace}", "/logs/"),
        ("s3a://logs/{namespace}", None),
        ("s3a://{namespace}", None),
        ("hdfs:///logs", None),
    ],
)
def test_only_volumes_are_tried(allowed, folder):
    assert local_directory_of(allowed) == folder


@pytest.fixture
def folder():
    """As a user whom file modes bind."""
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        with tempfile.TemporaryDirectory() as name:
            yield Path(name)
    finally:
        os.seteuid(user)


def test_a_volume_is_unreadable_only_if_none_of_its_logs_can_be_read(folder):
    assert readability_error(str(folder)) is None
    (folder / "spark-1").touch(0o200)
    assert readability_error(str(folder)) == f"{folder}: permission to read its logs is denied"
    (folder / "spark-2").touch(0o600)
    assert readability_error(str(folder)) is None
