"""Real Spark jobs, each with one problem or none. `python -m tests.planted.record NAME` records one afresh."""

from functools import cache

import pytest

from elbowroom.analysis.interference.detector import load_detector
from elbowroom.analysis.tasks import task_table
from elbowroom.prediction.baseline import diagnose_logs
from elbowroom.spark.eventlog.reader import read_run
from tests.planted.record import JOBS, RECORDINGS

# The job, its problem, and what the advice must name.
PLANTED = [
    ("skew_join", "DataSkew", "spark.sql.adaptive.enabled=true"),
    ("skew_window", "DataSkew", "partitionBy"),
    ("skew_input", "DataSkew", "not gzip"),
    ("spill", "Spill", "spark.memory.fraction"),
    ("gc_pressure", "GCPressure", "spark.driver.memory"),
    ("tiny_tasks", "TinyTasks", "with 4 partitions"),
    ("one_partition", "IdleCores", "with 4 partitions"),
    ("driver_gap", "IdleCores", "driver's work"),
    ("large_partitions", "LargePartitions", "spark.sql.files.maxPartitionBytes=12"),
]
# The job, its fixed twin, and the factor by which the cost may be off.
TWINS = [
    ("skew_join", "healthy_join", 1.3),
    ("tiny_tasks", "healthy_sum", 1.3),
    ("one_partition", "healthy_hashes", 3),  # The second core was not free: the JVM's own threads used it.
    ("spill", "healthy_sort", 3),  # Spark does not time spills.
]


@cache
def run_of(job):
    return read_run(str(RECORDINGS / f"{job}.zstd"))


@cache
def diagnosis(job):
    return diagnose_logs(run_of(job), load_detector())


@pytest.mark.parametrize(("job", "reason", "advice"), PLANTED)
def test_the_planted_problem_is_the_only_finding(job, reason, advice):
    (finding,) = diagnosis(job).findings
    assert finding.reason == reason
    assert advice in finding.advice
    assert len(finding.message) < 450
    assert len(finding.advice) < 300


@pytest.mark.parametrize("job", sorted(script.stem for script in JOBS.glob("healthy_*.py")))
def test_a_healthy_job_has_no_findings(job):
    assert diagnosis(job).findings == []


@pytest.mark.parametrize(("job", "twin", "factor"), TWINS)
def test_the_cost_is_near_what_the_fixed_twin_saved(job, twin, factor):
    saved = task_table(run_of(job)).span - task_table(run_of(twin)).span
    assert saved / factor < diagnosis(job).findings[0].lost_seconds < saved * factor


@pytest.mark.parametrize(("job", "reason"), [("unused_memory", "UnusedMemory"), ("nearly_full", "MemoryNearlyFull")])
def test_memory_that_cost_no_time_is_a_note(job, reason):
    assert diagnosis(job).findings == []
    assert [note.reason for note in diagnosis(job).notes] == [reason]
