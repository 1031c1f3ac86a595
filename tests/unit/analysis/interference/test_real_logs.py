"""The shipped detector on event logs that it was not trained on."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import zstandard
from msgspec.structs import replace

from elbowroom.analysis.comparison.usual import JobBaseline
from elbowroom.analysis.diagnose import Evidence, diagnose_interference
from elbowroom.spark.eventlog.reader import read_run

CASES = Path(__file__).parents[3] / "data/cases/logs"
NDS_Q72 = "data/event-logs/rapids-tools/spark-events-qualification/nds_q72_dataproc_2_2.zstd"


@pytest.mark.parametrize("log", ["waiting-tasks.log", "python-tasks-that-wait.zstd"])
@pytest.mark.parametrize("is_live", [False, True])
def test_tasks_that_only_wait_are_not_slowed(log, is_live):
    run = read_run(str(CASES / log))
    run = replace(run, stages=[], complete=False) if is_live else run
    computing = JobBaseline(stages={"compute": [[1.1, 0, 0]]}) if is_live else JobBaseline()
    found = diagnose_interference(run, Evidence(baseline=computing))
    assert (found.findings, found.inconclusive) == ([], None)


def test_a_machine_that_was_busy_outside_the_cluster_cost_about_seven_minutes():
    (finding,) = diagnose_interference(read_run(str(CASES / "demo-on-a-busy-machine.zstd"))).findings
    assert finding.reason == "CPUContention"
    assert finding.lost_seconds == pytest.approx(420, rel=0.15)


@pytest.mark.parametrize("log", ["databricks-256-cores.zstd", "emr-32-executors.zstd"])
def test_a_healthy_production_run_has_no_finding(shared, log):
    assert diagnose_interference(read_run(str(shared / "data/production-logs" / log))).findings == []


@pytest.mark.parametrize(("kind", "reason"), [("starved", "CPUContention"), ("slower", "SlowNode")])
def test_one_slowed_host_of_a_real_run_is_found_with_its_delay(shared, tmp_path, kind, reason):
    with zstandard.open(shared / NDS_Q72) as file:
        original = file.read()

    def slow_a_host(factor):
        command = [sys.executable, shared / "tools/slow-a-host", kind, factor, "1"]
        made = subprocess.run(command, input=original, capture_output=True, check=True)
        (tmp_path / factor).write_bytes(made.stdout)
        return json.loads(made.stderr), diagnose_interference(read_run(str(tmp_path / factor))).findings

    (healthy, alarms), (slowed, (finding,)) = slow_a_host("1"), slow_a_host("2")
    assert alarms == []
    assert (finding.reason, sorted(finding.executors)) == (reason, slowed["executors"])
    assert finding.lost_seconds == pytest.approx(slowed["seconds"] - healthy["seconds"], rel=0.25)
