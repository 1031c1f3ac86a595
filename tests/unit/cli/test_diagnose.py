import json
import re
import subprocess
import sys

import pytest
import zstandard


def diagnose(elbowroom, log):
    result = elbowroom("diagnose", log, "-o", "JSON")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def test_a_clean_run_has_no_findings(elbowroom, logs):
    report = diagnose(elbowroom, logs / "clean.zstd")
    assert report["findings"] == []
    assert (report["application"]["name"], report["application"]["complete"]) == ("clean", True)
    assert report["application"]["durationSeconds"] == pytest.approx(82.8, abs=0.1)
    assert report["application"]["tasks"] == 41


def test_a_run_beside_a_neighbour_lost_about_what_its_clean_twin_saved(elbowroom, logs):
    clean, noisy = (diagnose(elbowroom, logs / f"{name}.zstd") for name in ("clean", "noisy"))
    (finding,) = noisy["findings"]
    assert set(finding) >= {"reason", "executors", "stages", "lostSeconds", "message", "advice"}
    assert (finding["reason"], finding["executors"], finding["stages"][0]) == ("CPUContention", ["1"], 0)
    really_lost = noisy["application"]["durationSeconds"] - clean["application"]["durationSeconds"]
    assert finding["lostSeconds"] == pytest.approx(really_lost, rel=0.15)


def test_after_a_move_only_the_first_executor_is_blamed(elbowroom, logs):
    report = diagnose(elbowroom, logs / "moved.zstd")
    assert [(finding["reason"], finding["executors"]) for finding in report["findings"]] == [("CPUContention", ["1"])]
    assert report["application"]["tasks"] == 46


def test_a_name_stays_text_in_the_terminal(elbowroom, logs, tmp_path):
    with zstandard.open(logs / "clean.zstd", "rt") as log:
        (tmp_path / "log").write_text(log.read().replace('"App Name":"clean"', '"App Name":"\\u001b[2Jx"'))
    assert elbowroom("diagnose", tmp_path / "log").stdout.splitlines()[1].startswith("Run: \\x1b[2Jx (spark-")


@pytest.mark.parametrize("content", [None, "", "not a log\n"])
def test_bad_input_gets_one_line_that_names_the_file(elbowroom, tmp_path, content):
    if content is not None:
        (tmp_path / "log").write_text(content)
    result = elbowroom("diagnose", tmp_path / "log")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert str(tmp_path / "log") in result.stderr


def test_earlier_runs_are_compared_with_unless_they_were_disturbed_too(elbowroom, logs):
    def report(*earlier):
        options = (f"--earlier={logs / name}" for name in earlier)
        return json.loads(elbowroom("diagnose", logs / "noisy.zstd", *options, "-o", "json").stdout)

    assert report("noisy.zstd") == report() != report("clean.zstd")


def test_a_detector_that_is_none_is_refused_by_name(elbowroom, logs, tmp_path, monkeypatch):
    (tmp_path / "detector.json").write_text('{"version": 2}')
    monkeypatch.setenv("ELBOWROOM_DETECTOR", str(tmp_path / "detector.json"))
    result = elbowroom("diagnose", logs / "clean.zstd")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "detector.json: is not a detector" in result.stderr


def test_people_see_each_findings_cost_evidence_and_advice(elbowroom, logs):
    _, finding = elbowroom("diagnose", logs.parent / "planted" / "skew_join.zstd").stdout.split("\n\n")
    assert re.match(
        r"1\. DataSkew: (\d+)s lost, \d+% of the runtime\n   Evidence: Data skew cost about \1s\. One of", finding
    )
    assert re.search(r"\n   Advice:   .*spark\.sql\.adaptive\.enabled=true", finding, re.DOTALL)


def test_a_note_stands_beside_the_findings(elbowroom, logs):
    log = logs.parent / "planted" / "nearly_full.zstd"
    report = diagnose(elbowroom, log)
    assert (report["findings"], [note["reason"] for note in report["notes"]]) == ([], ["MemoryNearlyFull"])
    verdict, note = elbowroom("diagnose", log).stdout.split("\n\n")
    assert "No significant problems found." in verdict
    assert note.startswith("Note: MemoryNearlyFull")


def test_a_failures_cause_has_no_cost(elbowroom, logs):
    text = elbowroom("diagnose", logs.parent / "planted" / "failed_python_exception.zstd").stdout
    assert "\n1. UserException: caused the failure\n" in text


def shell(script, *arguments):
    command = script.replace("elbowroom", f"{sys.executable} -m elbowroom")
    return subprocess.run(["sh", "-c", command, "sh", *arguments], capture_output=True, text=True, check=False)


def test_a_tar_of_several_logs_is_diagnosed_from_standard_input(logs):
    result = shell('tar czf - -C "$1" clean.zstd noisy.zstd | elbowroom diagnose - -o json', logs)
    assert [len(report["findings"]) for report in json.loads(result.stdout)] == [0, 1]


@pytest.mark.parametrize(
    ("redirection", "error"),
    [
        ("> /dev/full", "elbowroom: the output cannot be written: No space left on device\n"),
        (">&-", ""),
        ("| true", ""),
    ],
)
def test_a_closed_or_full_output_gives_no_traceback(logs, redirection, error):
    assert shell(f'elbowroom diagnose "$1" {redirection}', logs / "noisy.zstd").stderr == error
