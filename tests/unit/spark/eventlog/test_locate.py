import os
import pickle
import subprocess
import sys

import pytest

from elbowroom.errors import InputError
from elbowroom.spark.eventlog.access import parse_location
from elbowroom.spark.eventlog.discovery import find_log, list_logs
from elbowroom.spark.eventlog.history_server import route_of
from elbowroom.spark.eventlog.reader import read_run
from tests.unit.spark.eventlog.builders import refusal, start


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
    for name, moment in files.items():
        os.utime(write(name), (moment, moment))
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


def test_list_logs_of_a_missing_folder(tmp_path):
    with pytest.raises(InputError, match="absent: no such file or directory") as caught:
        list(list_logs(str(tmp_path / "absent")))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_bare_path_is_literal_and_a_url_is_decoded(write, tmp_path):
    for name in ("a b", "a%20b", "[x]*::y"):
        assert read_run(write(name, [start(name)])).id == name
    assert read_run(f"file://{tmp_path}/a%20b").id == "a b"


def test_location_of_a_key_reads_back_as_that_key():
    child = parse_location("s3a://logs/day=1/").child("50% of a+b")
    assert str(child) == "s3a://logs/day=1/50%25%20of%20a+b"
    assert parse_location(str(child)) == child


@pytest.mark.parametrize(
    ("path", "download"),
    [
        ("history/app", "api/v1/applications/app/logs"),
        ("history/app/jobs/", "api/v1/applications/app/logs"),
        ("history/app/2/stages/", "api/v1/applications/app/2/logs"),
        ("history/app/stages/stage/?id=3&attempt=0#tasks", "api/v1/applications/app/logs"),
        ("history/history/app", "history/api/v1/applications/app/logs"),
        ("spark/api/v1/applications/app/1/logs", "spark/api/v1/applications/app/1/logs"),
    ],
)
def test_history_server_addresses(path, download):
    assert route_of(parse_location(f"http://shs:18080/{path}")).url("logs") == f"http://shs:18080/{download}"


def test_unsupported_store():
    assert refusal("hdfs://namenode/logs/app").startswith("hdfs://namenode/logs/app: this kind of location is not")


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    assert refusal("s3a://logs/app").endswith("pip install 'elbowroom[s3]'")


def test_azure_credentials_go_only_to_azure(monkeypatch):
    monkeypatch.setitem(sys.modules, "adlfs", None)
    assert refusal("abfss://logs@account.dfs.example/app").endswith("example is not an Azure Storage domain")


def test_local_file_loads_no_network_client(logs):
    script = (
        "import sys; from elbowroom.spark.eventlog.reader import read_run; read_run(sys.argv[1]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, logs / "clean.zstd"], text=True).split()
    assert "zstandard" in loaded and not {"fsspec", "aiohttp", "http.client", "pydantic"} & set(loaded)
