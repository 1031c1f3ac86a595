import json
import os
import shutil

import pytest
import zstandard

from benchmarks.interference.dataset import RECORDS
from elbowroom.cli.train import train
from elbowroom.errors import InputError
from tests.stored import stored_bytes

LOAD = "{resource: cpu, began: 2027-01-05T10:02:00Z, ended: 2027-01-05T10:09:00Z}"


def test_a_retrained_detector_finds_contention(elbowroom, logs, tmp_path):
    shutil.copy(RECORDS / "pricing.json.zst", tmp_path)
    trained = elbowroom("train", ".", cwd=tmp_path)
    assert (trained.returncode, trained.stderr) == (0, "")
    assert trained.stdout.startswith("Wrote detector.json, trained on ")
    environment = os.environ | {"ELBOWROOM_DETECTOR": str(tmp_path / "detector.json")}
    diagnosis = json.loads(elbowroom("diagnose", logs / "noisy.zstd", "-o", "json", env=environment).stdout)
    assert "CPUContention" in [finding["reason"] for finding in diagnosis["findings"]]


def refusal(tmp_path, **inputs):
    """The error, once it is checked that an earlier detector file was left as it was."""
    (output := tmp_path / "detector.json").write_text("earlier")
    with pytest.raises(InputError) as error:
        train(output=output, **inputs)
    assert output.read_text() == "earlier"
    return str(error.value)


def test_an_input_is_required(tmp_path):
    assert "there is nothing to train on" in refusal(tmp_path)


def test_the_folder_must_hold_recordings(tmp_path):
    assert "absent: is not a directory" in refusal(tmp_path, folder=tmp_path / "absent")
    assert "holds no recordings" in refusal(tmp_path, folder=tmp_path)


@pytest.mark.parametrize(
    "content",
    [b"", b"not zstd", zstandard.compress(b"[]"), zstandard.compress(b'{"version": 2}'), zstandard.compress(b"{")[:-1]],
)
def test_a_file_that_is_not_a_recording_is_named(tmp_path, content):
    (tmp_path / "batch.json.zst").write_bytes(content)
    assert "batch.json.zst: is not a recording" in refusal(tmp_path, folder=tmp_path)


@pytest.mark.parametrize(
    ("usage", "cause"),
    [({"cores": 0}, "has no cores"), ({"users": {"": {"cpu": [[1, 2], [1]]}}}, "lacks a value for each time")],
)
def test_impossible_node_statistics_are_refused(tmp_path, usage, cause):
    recording = json.loads(stored_bytes(RECORDS / "spill.json.zst"))
    recording["usage"]["node-1"] |= usage
    (tmp_path / "batch.json.zst").write_bytes(zstandard.compress(json.dumps(recording).encode()))
    assert cause in refusal(tmp_path, folder=tmp_path)


@pytest.mark.parametrize(
    ("schedule", "cause"),
    [
        ("{", "is not a schedule"),
        ("[]", "lists no event logs"),
        ("- {log: a, workload: etl, lod: {}}", "unknown field `lod`"),
        (f"- {{log: a, workload: etl, load: {LOAD.replace('10:09', '10:01')}}}", "must end after it began"),
        (f"- {{log: a, workload: etl, load: {LOAD}}}", "etl has no run without a load"),
        ("- {log: absent.zstd, workload: etl}", "absent.zstd"),
    ],
)
def test_a_bad_schedule_is_explained(tmp_path, schedule, cause):
    (path := tmp_path / "schedule.yaml").write_text(schedule)
    assert cause in refusal(tmp_path, own_runs=path)


@pytest.mark.parametrize("name", [".", "absent/detector.json"])
def test_the_output_is_checked_before_training(tmp_path, name):
    with pytest.raises(InputError, match="--output must name a file"):
        train(RECORDS, output=tmp_path / name)
