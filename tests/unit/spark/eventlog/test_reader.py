"""Logs that consist of several files or have several attempts."""

import gzip
import subprocess
import sys
from pathlib import Path

import pytest
import zstandard

from elbowroom.spark.eventlog import stores
from elbowroom.spark.eventlog.reader import read_run
from tests.unit.spark.builders import end, read_error, start, task_end, zipped


@pytest.fixture
def parts(text):
    lines = text.splitlines(keepends=True)
    return [b"".join(lines[index : index + 9]) for index in range(0, len(lines), 9)]


@pytest.fixture
def rolled(parts, write, tmp_path):
    assert len(parts) > 10  # So that name order is the wrong order.
    for number, part in enumerate(parts, start=1):
        write(f"eventlog_v2_app/events_{number}_app.zstd", zstandard.compress(part))
        write(f"eventlog_v2_app/.events_{number}_app.zstd.crc", b"crc")
    write("eventlog_v2_app/appstatus_app")
    return tmp_path / "eventlog_v2_app"


def test_rolled(rolled, clean):
    for location in (rolled, f"{rolled}/", f"file:{rolled}", f"file://{rolled}", rolled.parent):
        assert read_run(str(location)) == clean


def test_rolled_in_a_zip(rolled, clean, write):
    files = {f"{rolled.name}/{path.name}": path.read_bytes() for path in rolled.iterdir()}
    assert read_run(write("download.zip", zipped({f"{rolled.name}/": b""} | files))) == clean


@pytest.mark.parametrize("number", [1, 4])
def test_missing_part(rolled, number):
    (rolled / f"events_{number}_app.zstd").unlink()
    assert read_error(rolled) == f"{rolled}: part {number} of this rolled log is missing"


def test_cut_in_an_earlier_part_is_damage(rolled, parts):
    (rolled / "events_3_app.zstd").write_bytes(parts[2][:-10])
    assert read_error(rolled) == f"{rolled}/events_3_app.zstd: the log is damaged: line 9 is not valid JSON"


def test_earlier_part_that_is_cut_between_lines_is_damage(rolled):
    part = rolled / "events_3_app.zstd"
    part.write_bytes(part.read_bytes() + part.read_bytes()[:-10])
    assert read_error(rolled) == f"{part}: the file is truncated after 9 lines"
    part.write_bytes(b"")
    assert read_error(rolled) == f"{part}: the file is truncated after 0 lines"


def test_last_part_may_be_empty_so_far(rolled, parts):
    (rolled / f"events_{len(parts)}_app.zstd").write_bytes(b"")
    run = read_run(str(rolled))
    assert not run.complete and len(run.tasks) == b"".join(parts[:-1]).count(b"SparkListenerTaskEnd")


def test_later_part_alone(rolled):
    assert "pass its directory instead" in read_error(rolled / "events_3_app.zstd")


def test_parts_of_two_logs(rolled, write):
    write("eventlog_v2_app/events_1_other.zstd")
    assert "several rolled logs" in read_error(rolled)


def test_compacted_part_replaces_those_before_it(write, tmp_path):
    write("events_1_app.compact", [start(), task_end(0)])
    write("events_2_app", [task_end(1)])
    write("events_2_app.compact", [start(), task_end(2)])
    write("events_3_app", [task_end(3), end()])
    run = read_run(str(tmp_path))
    assert ([task.id for task in run.tasks], run.complete, run.compacted) == ([2, 3], True, True)
    assert "compacted" in run.partial_reason


def test_compaction_under_way_is_ignored(write, tmp_path):
    write("events_1_app", [start(), task_end(0), end()])
    write("events_1_app.compact.inprogress", [start()])
    assert len(read_run(str(tmp_path)).tasks) == 1


def test_databricks(parts, clean, write, tmp_path):
    write("eventlog", b"".join(parts[2:]))
    write("eventlog-2024-01-31--23-00.gz", gzip.compress(parts[0]))
    write("eventlog-2024-02-01--00-00.gz", gzip.compress(parts[1]))
    assert read_run(str(tmp_path)) == clean


def test_directory_of_spark_1_0(text, clean, write, tmp_path):
    write("EVENT_LOG_1", text)
    write("SPARK_VERSION_1.0.2")
    write("APPLICATION_COMPLETE")
    assert read_run(str(tmp_path)) == clean


def test_last_attempt_wins_even_if_unfinished(write, tmp_path):
    write("app_9", [start(App_Attempt_ID="9"), end()])
    write("eventlog_v2_app_10/events_1_app_10", [start(App_Attempt_ID="10")])
    run = read_run(str(tmp_path))
    assert (run.attempt, run.complete) == ("10", False)


def test_damaged_last_attempt_is_not_passed_over(write, tmp_path):
    write("app_1", [start(App_Attempt_ID="1"), end()])
    damaged = write("app_2", b'{"Event":"SparkListenerLogSt\n{}\n')
    assert read_error(tmp_path) == f"{damaged}: the log is damaged: line 1 is not valid JSON"


def test_several_applications(write, tmp_path):
    write("a", [start("a")])
    write("b", [start("b")])
    assert (
        read_error(tmp_path)
        == f"{tmp_path}: it has the logs of several applications; pass one of them, such as {tmp_path}/b"
    )


def test_empty_directory(tmp_path):
    assert read_error(tmp_path) == f"{tmp_path}: the directory has no Spark event log"


def test_directory_that_links_to_itself(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    assert "the directory has no Spark event log" in read_error(tmp_path)


def test_log_renamed_since_it_was_found(text, clean, write):
    assert read_run(write("app", text) + ".inprogress") == clean


def test_compaction_between_listing_and_opening(write, tmp_path, monkeypatch):
    first = Path(write("events_1_app", [start(), task_end(0)]))
    write("events_2_app", [task_end(1), end()])
    listed = stores.LocalPath.children

    def list_then_compact(node, prefix=""):
        children = listed(node, prefix)
        if first.exists():
            first.rename(f"{first}.compact")
        return children

    monkeypatch.setattr(stores.LocalPath, "children", list_then_compact)
    run = read_run(str(tmp_path))
    assert (len(run.tasks), run.compacted) == (2, True)


def test_local_file_loads_no_network_client(logs):
    script = (
        "import sys; from elbowroom.spark.eventlog.reader import read_run; read_run(sys.argv[1]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, logs / "clean.zstd"], text=True).split()
    assert "zstandard" in loaded and not {"fsspec", "aiohttp", "http.client", "pydantic"} & set(loaded)
