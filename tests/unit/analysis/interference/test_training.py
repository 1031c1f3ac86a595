import dataclasses

import msgspec
import pytest

from benchmarks.interference.dataset import load_recordings
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.interference.detector import SHIPPED_DETECTOR
from elbowroom.analysis.interference.recordings import label_runs
from elbowroom.analysis.interference.training import train, training_set
from elbowroom.cli.train import read_schedule
from elbowroom.errors import InputError
from elbowroom.spark.eventlog.reader import read_run


@pytest.fixture(scope="module")
def runs():
    return label_runs(load_recordings())


def test_the_shipped_detector_is_what_its_recordings_give(runs):
    """Scores are stored to five decimals. The tolerance allows another CPU to round the last one differently."""
    trained = msgspec.to_builtins(train(training_set(runs)))
    shipped = msgspec.json.decode(SHIPPED_DETECTOR.read_bytes())
    assert flatten(trained) == pytest.approx(flatten(shipped), abs=2e-5), "run `make train`, and commit the result"


def flatten(value, path=""):
    if not isinstance(value, dict | list | tuple):
        return {path: value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, child in children for key, leaf in flatten(child, f"{path}/{name}").items()}


def small_runs(runs, *workloads):
    return [run for run in runs if run.workload in workloads and run.is_small]


def test_one_workload_is_too_few(runs):
    with pytest.raises(InputError, match="at least two workloads"):
        train(training_set(small_runs(runs, "pricing")))


def test_clean_runs_alone_are_refused(runs):
    clean = [run for run in small_runs(runs, "pricing", "sort") if not run.injection]
    with pytest.raises(InputError, match="beside a load that slowed it"):
        train(training_set(clean))


def test_runs_under_a_cpu_limit_are_not_trained_on(runs):
    with pytest.raises(InputError, match="no run can be used"):
        training_set([run for run in runs if run.recording.cpu_limit])


def test_a_load_beside_only_one_workload_is_refused(runs):
    """Calibration holds that workload out, and would be left with no slowed window to learn from."""
    clean = [run for run in small_runs(runs, "sort") if not run.injection]
    with pytest.raises(InputError, match="at least two workloads"):
        train(training_set(small_runs(runs, "pricing") + clean))


def test_a_model_that_is_wrong_on_held_out_workloads_is_refused(runs):
    examples = training_set(small_runs(runs, "pricing", "hashing"))
    swapped = [
        dataclasses.replace(example, cause=None if example.cause else Reason.CPU_CONTENTION) for example in examples
    ]
    with pytest.raises(InputError, match="no better than chance"):
        train(swapped)


def test_training_twice_gives_the_same_file(runs):
    examples = training_set([run for run in runs if run.workload in ("hashing", "pricing") and run.is_small])
    assert msgspec.json.encode(train(examples)) == msgspec.json.encode(train(examples))


def test_a_users_own_logs_become_labeled_runs(logs, tmp_path):
    schedule, loaded = (
        tmp_path / "schedule.yaml",
        "{resource: cpu, began: 2000-01-01T00:00:00Z, ended: 2100-01-01T00:00:00Z}",
    )
    beside = f"- {{log: {logs}/noisy.zstd, workload: etl, load: {loaded}}}\n"
    schedule.write_text(f"- {{log: {logs}/clean.zstd, workload: etl}}\n{beside}")
    own = label_runs(read_schedule(schedule))
    assert [run.label for run in own] == [None, "CPUContention"]
    assert len(own[1].run.tasks) == len(read_run(str(logs / "noisy.zstd")).tasks)
    assert {example.cause for example in training_set(own)} == {None, "CPUContention"}
    schedule.write_text(beside)
    with pytest.raises(InputError, match="etl has no run without a load"):
        read_schedule(schedule)
