import pytest

from tests.unit.cli.builders import answer, lines_of


def test_a_moved_runs_whole_time_is_accounted_for(elbowroom, logs):
    clean, moved = (answer(elbowroom, "bottlenecks", logs / f"{name}.zstd") for name in ("clean", "moved"))
    assert sum(moved["wallSeconds"].values()) == pytest.approx(moved["application"]["durationSeconds"], abs=0.01)
    assert moved["wallSeconds"]["waitingForExecutors"] > clean["wallSeconds"]["waitingForExecutors"]
    assert clean["stages"][0]["bottleneck"] == "cpu"
    assert clean["stragglers"][0]["cause"] == "warmUp"
    assert "dataSkew" not in [group["cause"] for group in clean["stragglers"] + moved["stragglers"]]


@pytest.mark.parametrize("command", ["bottlenecks", "whatif"])
def test_a_log_with_no_task_is_named(elbowroom, logs, tmp_path, command):
    (log := tmp_path / "early").write_text(
        "".join(line for line in lines_of(logs / "clean.zstd") if "TaskEnd" not in line)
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
