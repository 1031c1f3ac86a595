import pytest
import zstandard

from elbowroom.spark.eventlog.access import ReadLimits
from elbowroom.spark.eventlog.codecs import split_lines
from elbowroom.spark.eventlog.reader import read_run
from tests.unit.spark.eventlog.builders import event, refusal, start, zipped


def bomb(piece, gibibytes):
    """A frame of 16 MiB, many times over."""
    return zstandard.compress(piece * (2**24 // len(piece))) * (64 * gibibytes)


def test_endless_line(write):
    assert "line 1 is longer than 64MiB, the limit for one line" in refusal(write("log", bomb(b"x", 100)))


def test_small_file_that_unpacks_to_a_huge_one(write):
    line = b'{"Event":"x","pad":"' + b"x" * 2**20 + b'"}\n'
    assert "limit of decompressing to 2000 times its size" in refusal(
        write("log.zip", zipped({"log": bomb(line, 100)}))
    )


def test_endless_empty_lines(write):
    assert "lines that are too short to be Spark's events" in refusal(write("log", bomb(b"\n", 100)))


def test_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "log").open("wb") as file:
        file.truncate(17 * 2**30)
    assert "exceeds the limit of 16GiB of events" in refusal(tmp_path / "log")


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
        assert cause in refusal(location, limits=ReadLimits(**{name: needed - 1}))


def test_zip_with_too_many_files(write):
    content = zipped({f"{number:0200}": b"" for number in range(5000)})
    assert refusal(write("log", content)).endswith("the zip archive has too many files")


def test_stage_with_endless_lists_counts_as_many(write):
    stage = {"Stage ID": 0, "Number of Tasks": 1, "Parent IDs": list(range(5000))}
    location = write("log", [start(), event("StageSubmitted", Stage_Info=stage)])
    assert "exceeds the limit of 100 tasks, stages" in refusal(location, limits=ReadLimits(records=100))


def test_parts_share_one_budget(text, write, tmp_path):
    for number in (1, 2):
        write(f"events_{number}_app", zstandard.compress(text))
    assert "events_2_app: the log exceeds the limit" in refusal(tmp_path, limits=ReadLimits(total_bytes=len(text) + 10))


@pytest.mark.parametrize("size", range(1, 12))
def test_lines_do_not_depend_on_where_chunks_end(size):
    content = b"one\n\nthree\r\nfour"
    chunks = (content[index : index + size] for index in range(0, len(content), size))
    assert [line for batch in split_lines(chunks, 7) for line in batch] == [b"one\n", b"\n", b"three\r\n", b"four"]
