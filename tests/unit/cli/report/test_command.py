"""`elbowroom report`: where the page goes, and which SparkDiagnosis it takes."""

import json
import resource

import pytest
import yaml

from elbowroom.cli.files import read_diagnoses
from elbowroom.cli.report.command import default_name, status_for
from elbowroom.errors import InputError
from elbowroom.spark.eventlog.reader import read_run
from tests.unit.cli.report.builders import STEERED_DIAGNOSIS, STEERED_LOG, Page, large_run


def test_by_default_the_page_is_named_after_the_run(elbowroom, logs, tmp_path):
    result = elbowroom("report", logs / "noisy.zstd", cwd=tmp_path)
    (page,) = tmp_path.iterdir()
    assert page.name == f"elbowroom-{read_run(str(logs / 'noisy.zstd')).id}.html"
    assert result.stdout.endswith(f"Wrote {page.name}\n")
    assert "CPU contention cost about" in result.stdout


@pytest.mark.parametrize("name", ["../../index", "/etc/passwd", "-rf", "\n\x1b[2J", "", "é" * 9, "a" * 999, "C:\\x"])
def test_a_hostile_id_cannot_steer_the_default_name(name):
    run = large_run(1)
    run.id = run.name = run.attempt = name
    prefix, _, rest = default_name(run).removesuffix(".html").partition("-")
    assert prefix == "elbowroom"
    assert 0 < len(rest) <= 100
    assert set(rest.lower()) <= set("abcdefghijklmnopqrstuvwxyz0123456789-")


def test_a_file_and_json_can_both_be_asked_for(elbowroom, logs, tmp_path):
    (page := tmp_path / "My Page.HTML").write_text("old")
    page.chmod(0o600)
    answer = json.loads(elbowroom("report", logs / "noisy.zstd", "-o", page, "-o", "JSON").stdout)
    assert (answer["file"], answer["application"]["tasks"]) == (str(page), 41)
    assert (answer["verdict"]["tone"], answer["findings"][0]["reason"]) == ("slowed", "CPUContention")
    assert Page(page.read_text()).sections["verdict"].startswith(answer["verdict"]["headline"])
    assert page.stat().st_mode & 0o777 == 0o600


def test_a_dash_prints_the_page_alone(elbowroom, logs, tmp_path):
    printed = elbowroom("report", logs / "clean.zstd", "-o", "-", cwd=tmp_path).stdout
    assert (printed[:15], printed[-7:], list(tmp_path.iterdir())) == ("<!DOCTYPE html>", "</html>", [])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["-o", "yaml"], "is not json, a directory or a name ending in .html"),
        (["-o", "absent/page.html"], "there is no directory absent"),
        (["-o", "a.html", "-o", "b.html"], "more than one place"),
        (["-o", "-", "-o", "json"], "cannot both"),
        (["--diagnosis", "absent.yaml"], "absent.yaml: cannot be read"),
        (["--diagnosis", STEERED_DIAGNOSIS], "steered.yaml: is the diagnosis of another run"),
        (["--earlier", "absent.zstd"], "absent.zstd"),
    ],
)
def test_bad_input_gets_one_line_and_no_file(elbowroom, logs, tmp_path, options, said):
    result = elbowroom("report", logs / "clean.zstd", *options, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert said in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_write_that_fails_halfway_leaves_the_old_page(elbowroom, logs, tmp_path):
    def allow_small_files_only():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    (page := tmp_path / "page.html").write_text("old")
    result = elbowroom("report", logs / "clean.zstd", "-o", page, preexec_fn=allow_small_files_only)
    assert (result.returncode, result.stderr) == (2, f"elbowroom: {page}: cannot be written: File too large\n")
    assert (list(tmp_path.iterdir()), page.read_text()) == ([page], "old")


def test_the_diagnosis_is_read_however_it_was_saved(tmp_path):
    listed, run = yaml.safe_load(STEERED_DIAGNOSIS.read_text()), read_run(str(STEERED_LOG))
    (own,) = listed["items"]
    other = own | {"status": {"sparkApplicationId": "spark-other"}}
    forms = [
        yaml.safe_dump(own).replace("\n", "\r\n").encode("utf-8-sig"),
        yaml.safe_dump_all([other, None, own]).encode(),
        json.dumps(own, indent="\t").encode(),
        json.dumps(listed | {"items": [other, {"kind": "Pod"}, own]}).encode("utf-8-sig"),
    ]
    for form in forms:
        (tmp_path / "saved").write_bytes(form)
        assert status_for(run, read_diagnoses(tmp_path / "saved")).findings[0].neighbour == "spark/encoder"


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "contains no SparkDiagnosis"),
        (b"kind: SparkApplication", "contains no SparkDiagnosis"),
        (b"NAME   APPLICATION   PHASE\na   b   Completed", "contains no SparkDiagnosis"),
        (b"kind: SparkDiagnosis\nmetadata: {name: a}", "spec: Field required"),
        (STEERED_LOG.read_bytes()[:99], "is not UTF-8 text"),
        (STEERED_DIAGNOSIS.read_text().encode("utf-16"), "is not UTF-8 text"),
        (b"[" * 2000, "neither YAML nor JSON"),
        (b" " * (2**20 + 1), "is over 1MiB"),
    ],
    ids=range(8),
)
def test_what_is_no_diagnosis_is_named(tmp_path, content, said):
    (tmp_path / "saved").write_bytes(content)
    with pytest.raises(InputError, match=said):
        read_diagnoses(tmp_path / "saved")
