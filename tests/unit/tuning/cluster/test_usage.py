import pytest
import zstandard

from elbowroom.analysis.interference.detector import load_detector
from elbowroom.spark.run import Executor
from elbowroom.tuning.cluster.from_logs import digest_of
from tests.builders import START
from tests.unit.analysis.breakdown.builders import run_of, step


def usage(run):
    return digest_of(run, load_detector()).record.usage


def test_an_executor_that_never_registered_held_no_cores():
    run = run_of([step(10)] * 4)
    granted = usage(run).core_seconds
    run.executors.append(Executor(id="2", cores=0, removed=START + 30))
    assert usage(run).core_seconds == granted


def test_each_host_is_compared_with_the_median_of_the_others():
    seconds = {"a": 1, "b": 2, "c": 4, "d": 32}
    run = run_of([step(each) for each in seconds.values() for _ in range(4)])
    run.executors = [Executor(id=host, host=host, added=START) for host in seconds]
    for task in run.tasks:
        task.executor = "abcd"[task.id // 4]
    assert usage(run).paces == pytest.approx({"a": 0.25, "b": 0.5, "c": 2, "d": 16})


def test_advise_skips_a_log_that_has_no_end_whatever_its_name(elbowroom, logs, tmp_path):
    with zstandard.open(logs / "noisy.zstd") as log:
        (tmp_path / "died").write_bytes(log.read().rpartition(b'{"Event":"SparkListenerApplicationEnd"')[0])
    result = elbowroom("advise", tmp_path, logs / "clean.zstd", "--workers", "1")
    assert "skipped 1 log still being written" in result.stderr
    assert "covers 1 run of" in result.stdout
