"""Compressed logs, and logs that were saved again, truncated or damaged."""

import codecs
import gzip
import json
import os
import random
import threading
import zipfile

import pytest
import zstandard

from elbowroom.errors import InputError
from elbowroom.spark.eventlog.codecs import decompress, split_lines
from elbowroom.spark.eventlog.reader import read_run
from tests.unit.spark.builders import at, end, read_error, start, task_end, zipped

SPARK_CODECS = ("zstd", "lz4", "snappy", "lzf")


@pytest.fixture(params=SPARK_CODECS)
def sample(request, logs):
    return logs.parent / "codecs" / f"spark.{request.param}"


def test_what_real_spark_compressed(sample, write):
    run = read_run(write("no-extension", sample.read_bytes()))
    assert (run.name, run.complete) == (f"codec-{sample.suffix[1:]}", True)
    assert [stage.task_count for stage in run.stages] == [4, 2]
    assert sum(task.input_records for task in run.tasks) == 1000
    assert sum(task.shuffle_write_records for task in run.tasks) == 12
    assert sum(task.shuffle_read_records for task in run.tasks) == 12


def test_truncated_stream_gives_a_partial_run(sample, write):
    whole = read_run(str(sample))
    run = read_run(write("cut", sample.read_bytes()[:-60]))
    assert (run.id, run.complete) == (whole.id, False)
    assert run.tasks and run.tasks == whole.tasks[: len(run.tasks)]


def test_concatenated_streams_are_one(sample, write):
    with sample.open("rb") as once, open(write("twice", sample.read_bytes() * 2), "rb") as twice:  # noqa: PTH123
        assert b"".join(decompress(twice)) == b"".join(decompress(once)) * 2


def test_flipped_bytes_never_crash(sample, write):
    chance = random.Random(1)
    refused = 0
    for _ in range(40):
        content = bytearray(sample.read_bytes())
        content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
        try:
            read_run(write("flipped", bytes(content)))
        except InputError as error:
            assert "flipped: " in str(error)
            refused += 1
    assert refused


def test_lz4_checksum_is_verified(logs, write):
    content = (logs.parent / "codecs" / "spark.lz4").read_bytes().replace(b"4.3.0", b"4.4.0", 1)
    assert "the lz4 stream is damaged: a block does not match its checksum" in read_error(write("log", content))


def reserialised(text):
    return "".join(json.dumps(json.loads(line), sort_keys=True) + "\n" for line in text.splitlines()).encode()


SAVED_AGAIN = {
    "plain": lambda text: text,
    "bom": lambda text: codecs.BOM_UTF8 + text,
    "bom-and-blank-line": lambda text: codecs.BOM_UTF8 + b"\r\n" + text,
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "no-last-newline": bytes.rstrip,
    "blank-lines": lambda text: b"\n" + text.replace(b"\n", b"\n \n"),
    "sorted-keys-and-spaces": reserialised,
    "gzip": gzip.compress,
    "gzip-in-two-members": lambda text: gzip.compress(text[:999]) + gzip.compress(text[999:]),
    "bom-in-zstd": lambda text: zstandard.compress(codecs.BOM_UTF8 + text),
    "zip": lambda text: zipped({"app": text}),
    "zip-of-zstd": lambda text: zipped({"app.zstd": zstandard.compress(text)}),
    "zip-from-a-mac": lambda text: zipped({"logs/": b"", "logs/app": text, "__MACOSX/logs/._app": b"\0\5"}),
    "zip-with-a-utf-16-note": lambda text: zipped({"README.txt": "slow".encode("utf-16"), "app": text}),
    "zip-with-a-note": lambda text: zipped({"README.txt": b"the slow run", "app": text}),
}


@pytest.mark.parametrize("form", SAVED_AGAIN)
def test_same_run_however_it_was_saved(form, text, clean, write):
    assert read_run(write("log", SAVED_AGAIN[form](text))) == clean


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_is_refused_with_the_remedy(text, write, encoding):
    content = f"\ufeff{text.decode()}".replace("\n", "\r\n").encode(encoding)
    assert read_error(write("log", content)).endswith("the file is in UTF-16; convert it to UTF-8, which Spark writes")


def test_pipe(text, clean, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=(gzip.compress(text),), daemon=True).start()
    assert read_run(str(pipe)) == clean


@pytest.mark.parametrize(
    ("written", "name"),
    [("café".encode(), "café"), (b"caf\xe9", "caf\ufffd"), (rb"\uD83D\uDE00", "😀"), (rb"cut\uD83D", "cut?")],
)
def test_text_in_any_state(text, write, written, name):
    assert read_run(write("log", text.replace(b'"App Name":"clean"', b'"App Name":"' + written + b'"'))).name == name


@pytest.mark.parametrize("after", [b"", b"\n", b"\r\n\r\n", b"\0" * 4096])
def test_truncated_last_line(text, clean, write, after):
    run = read_run(write("log", text[: text.rindex(b'"Task Metrics"')] + after))
    assert (run.complete, run.partial_reason, run.tasks) == (False, "the log is truncated", clean.tasks[:40])


def test_truncated_gzip_keeps_what_came_before(text, clean, write):
    run = read_run(write("log", gzip.compress(text)[:-30]))
    assert (run.complete, run.tasks) == (False, clean.tasks)


def test_cut_after_the_applications_end_loses_nothing_but_is_noted(text, clean, write):
    run = read_run(write("log", text + b'{"Event":"SparkListenerBlockMan'))
    assert (run.complete, run.ended, run.partial_reason) == (True, clean.ended, "the log is truncated")


@pytest.mark.parametrize("kept", [20, 300, -10])
@pytest.mark.parametrize("newline", [b"\n", b""])
@pytest.mark.parametrize("kind", [b"TaskEnd", b"TaskStart"])
def test_damage_in_the_middle_is_refused(text, write, kept, newline, kind):
    lines = text.splitlines(keepends=True)
    index = next(index for index, line in enumerate(lines) if kind in line)
    lines.insert(index + 1, next(line for line in lines if b"TaskEnd" in line))
    lines[index] = lines[index][:kept] + newline
    location = write("log", b"".join(lines))
    assert read_error(location).startswith(f"{location}: the log is damaged: line {index + 1} is not valid JSON")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "has no events"),
        (b"\n \n", "has no events"),
        (codecs.BOM_UTF8, "has no events"),
        (b"26/01/01 INFO SparkContext: Running Spark\n", "is not a Spark event log: line 1 is not an event"),
        (b'{"kind": "Pod"}\n', "is not a Spark event log: line 1 is not an event"),
        (b"[" * 100_000, "is not a Spark event log"),
        (b'{"Event":"x","a":' + b"[" * 100_000 + b"\n{}\n", "the log is damaged: line 1"),
        (bytes(range(256)), "is not a Spark event log"),
        ([task_end(), end()], "has no SparkListenerApplicationStart event"),
        ([start(), end() | {"Timestamp": "noon"}], "line 2 is not a valid SparkListenerApplicationEnd"),
        ([start() | {"Timestamp": at(0) * 10**6}], "line 1 is not a valid SparkListenerApplicationStart"),
        ([start(), task_end(Task_Metrics={"Result Size": 10**400})], "line 2 is not a valid SparkListenerTaskEnd"),
        (b"\x28\xb5\x2f\xfd" + b"\xff" * 50, "the zstd stream is damaged"),
        (b"\x1f\x8b" + b"\xff" * 50, "the gzip stream is damaged"),
        (b"\x82SNAPPY\0" + b"\0\0\0\1" * 2 + b"\0\0\0\5\xff\xff\xff\xff\x0f", "a block claims 4,294,967,295 bytes"),
        (b"ZV\1\0\2\0\3\x20\x05", "a block refers to data before its start"),
        (zipped({"app": b"x" * 100})[:-30], "the zip archive is truncated or damaged"),
        (zipped({"app": b"x"}, zipfile.ZIP_BZIP2), "unzip it first"),
        (zipped({"inner.zip": zipped({"app": b"x"})}), "is not a Spark event log"),
        (zipped({}), "the directory has no Spark event log"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_error_names_the_file_and_the_cause(write, content, cause):
    location = write("log", content)
    message = read_error(location)
    assert message.startswith(location) and cause in message


def test_zip_checksum_is_verified(text, write):
    content = zipped({"app": text}, zipfile.ZIP_STORED).replace(b"4.3.0", b"4.4.0", 1)
    assert "log!/app: the archive's entry is damaged" in read_error(write("log", content))


def test_missing_file_with_a_hostile_name(tmp_path):
    assert read_error(tmp_path / "a\n\x1b[2J") == f"{tmp_path}/a\\n\\x1b[2J: no such file or directory"


@pytest.mark.parametrize("size", range(1, 12))
def test_lines_do_not_depend_on_where_chunks_end(size):
    content = b"one\n\nthree\r\nfour"
    chunks = (content[index : index + size] for index in range(0, len(content), size))
    assert [line for batch in split_lines(chunks, 7) for line in batch] == [b"one\n", b"\n", b"three\r\n", b"four"]
