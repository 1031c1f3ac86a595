import pytest

from tests.unit.cli.builders import answer


def test_without_its_neighbour_a_run_takes_as_long_as_its_clean_twin(elbowroom, logs):
    (outcome,) = answer(elbowroom, "whatif", logs / "noisy.zstd", "--no-interference")["outcomes"]
    clean = answer(elbowroom, "whatif", logs / "clean.zstd")["application"]
    assert outcome["taskSpanSeconds"] == pytest.approx(clean["taskSpanSeconds"], rel=0.15)


def test_changes_combine_however_they_are_typed(elbowroom, logs):
    plain = answer(elbowroom, "whatif", logs / "clean.zstd", "--cores", "2,4", "--cpu", "2")["outcomes"]
    typed = answer(elbowroom, "whatif", logs / "clean.zstd", "--executors", " 2, 4.0,", "--cpu", "2.0X ")["outcomes"]
    assert typed == plain
    assert [outcome["change"] for outcome in plain] == [{"cores": cores, "speeds": {"cpu": 2}} for cores in (2, 4)]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--cpu", "0"], "--cpu: "),
        (["--disk", "nan"], "--disk: "),
        (["--network", "50%"], "write 2 for twice as fast"),
        (["--cores", "0"], "--cores: "),
        (["--cores", "2", "--executors", "2"], "not both"),
        (["--executors", "1," * 101], "at most 100"),
    ],
)
def test_a_bad_option_gets_one_line(elbowroom, logs, options, said):
    result = elbowroom("whatif", logs / "clean.zstd", *options)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert said in result.stderr


def test_a_failed_runs_what_ifs_say_that_it_failed(elbowroom, logs):
    shown = answer(elbowroom, "whatif", logs.with_name("planted") / "failed_executor_heap.zstd", "--cores", "2")
    assert shown["unmeasured"][0].startswith("The run's last job failed")
