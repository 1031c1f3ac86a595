"""`elbowroom bottlenecks` and `elbowroom whatif`, on real logs."""

import json

import pytest
import zstandard


def answer(elbowroom, *arguments):
    result = elbowroom(*arguments, "-o", "json")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def lines_of(log):
    with zstandard.open(log, "rt") as text:
        return text.readlines()


def test_a_moved_runs_whole_time_is_accounted_for(elbowroom, logs):
    clean, moved = (answer(elbowroom, "bottlenecks", logs / f"{name}.zstd") for name in ("clean", "moved"))
    assert sum(moved["wallSeconds"].values()) == pytest.approx(moved["application"]["durationSeconds"], abs=0.01)
    assert moved["wallSeconds"]["waitingForExecutors"] > clean["wallSeconds"]["waitingForExecutors"]
    assert clean["stages"][0]["bottleneck"] == "cpu"
    assert clean["stragglers"][0]["cause"] == "warmUp"
    assert "dataSkew" not in [one["cause"] for one in clean["stragglers"] + moved["stragglers"]]


def test_without_its_neighbour_a_run_takes_as_long_as_its_clean_twin(elbowroom, logs):
    (outcome,) = answer(elbowroom, "whatif", logs / "noisy.zstd", "--no-interference")["outcomes"]
    clean = answer(elbowroom, "whatif", logs / "clean.zstd")["application"]
    assert outcome["taskSpanSeconds"] == pytest.approx(clean["taskSpanSeconds"], rel=0.15)


def test_changes_combine_however_they_are_typed(elbowroom, logs):
    plain = answer(elbowroom, "whatif", logs / "clean.zstd", "--cores", "2,4", "--cpu", "2")["outcomes"]
    typed = answer(elbowroom, "whatif", logs / "clean.zstd", "--executors", " 2, 4.0,", "--cpu", "2.0X ")["outcomes"]
    assert typed == plain
    assert [one["change"] for one in plain] == [{"cores": cores, "speeds": {"cpu": 2}} for cores in (2, 4)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--cpu", "0"], "--cpu: "),
        (["--disk", "nan"], "--disk: "),
        (["--network", "50%"], "write 2 for twice as fast"),
        (["--cores", "0"], "--cores: "),
        (["--cores", "2", "--executors", "2"], "not both"),
        (["--executors", "1," * 101], "at most 100"),
    ],
)
def test_a_bad_option_gets_one_line(elbowroom, logs, options, expected):
    result = elbowroom("whatif", logs / "clean.zstd", *options)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert expected in result.stderr


@pytest.mark.parametrize("command", ["bottlenecks", "whatif"])
def test_a_log_with_no_task_is_named(elbowroom, logs, tmp_path, command):
    (log := tmp_path / "early").write_text(
        "".join(one for one in lines_of(logs / "clean.zstd") if "TaskEnd" not in one)
    )
    result = elbowroom(command, log)
    assert result.returncode == 2
    assert result.stderr.startswith(f"elbowroom: {log}: has no task that ended")


def test_a_stages_name_stays_text(elbowroom, logs, tmp_path):
    (log := tmp_path / "log").write_text(
        "".join(lines_of(logs / "clean.zstd")).replace("collect at", r"collect \u001b at")
    )
    shown = elbowroom("bottlenecks", log).stdout
    assert r"collect \x1b at" in shown
    assert "\x1b" not in shown


def test_a_secret_in_a_name_is_masked(elbowroom, logs, tmp_path):
    text = "".join(lines_of(logs / "clean.zstd")).replace(
        '"spark.master"', '"spark.db.password":"hunter22","spark.master"'
    )
    (log := tmp_path / "log").write_text(
        text.replace("collect at", "hunter22 at").replace('"App Name":"', '"App Name":"hunter22 ')
    )
    shown = answer(elbowroom, "bottlenecks", log)
    assert shown["application"]["name"].startswith("*** ")
    assert shown["stages"][0]["name"].startswith("*** at")


def test_a_failed_runs_what_ifs_say_that_it_failed(elbowroom, logs):
    shown = answer(elbowroom, "whatif", logs.with_name("planted") / "failed_executor_heap.zstd", "--cores", "2")
    assert shown["unmeasured"][0].startswith("The run's last job failed")
