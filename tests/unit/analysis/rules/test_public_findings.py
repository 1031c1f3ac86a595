"""Other people's logs: old, unfinished, failed, streaming and from production."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import cache

import pytest

from elbowroom.analysis.cores import core_utilization
from elbowroom.analysis.diagnose import diagnose, diagnose_interference
from elbowroom.analysis.finding import INTERFERENCE, Reason
from elbowroom.analysis.tasks import task_table
from elbowroom.errors import InputError
from elbowroom.prediction.whatif import Scenario, WhatIf
from elbowroom.spark.eventlog.discovery import list_logs
from elbowroom.spark.eventlog.reader import read_run

pytestmark = pytest.mark.filterwarnings("error")

FOLDERS = ("data/event-logs", "data/production-logs", "data/lab-runs", "cases/logs")
IN_STAGES = {
    *(Reason.DATA_SKEW, Reason.SPILL, Reason.GC_PRESSURE, Reason.TINY_TASKS, Reason.LARGE_PARTITIONS),
    *(Reason.SHUFFLE_FETCH_WAIT, Reason.EXPLODING_JOIN, Reason.REPEATED_SCAN, Reason.CROSS_JOIN),
}


@cache
def diagnosed(shared):
    runs = {}
    for entry in (entry for folder in FOLDERS for entry in list_logs(str(shared / folder))):
        with suppress(InputError):
            runs[entry.location] = read_run(entry.location)
    assert len(runs) > 80
    return [(location, run, diagnose(run)) for location, run in runs.items()]


def named(shared, name):
    run, diagnosis = next((run, diagnosis) for location, run, diagnosis in diagnosed(shared) if name in location)
    return run, [f"{finding.reason}: {finding.message} {finding.advice}" for finding in diagnosis.findings]


def test_findings_are_short_ranked_and_cost_no_more_than_the_run(shared):
    for log, run, diagnosis in diagnosed(shared):
        costs = [finding.lost_seconds for finding in diagnosis.findings[diagnosis.root_cause :]]
        assert costs == sorted(costs, reverse=True), log
        assert all(0 < cost <= run.seconds for cost in costs), log
        assert all(len(each.message) < 500 and 0 < len(each.advice) < 350 for each in diagnosis.findings), log


def test_a_finding_costs_no_more_than_the_stages_that_it_names(shared):
    checked = 0
    for log, run, diagnosis in diagnosed(shared):
        for finding in diagnosis.findings:
            if (finding.reason in IN_STAGES or "Too few" in finding.message) and len(finding.stages) < 20:
                stages = [stage for stage in run.stages if stage.id in finding.stages]
                assert finding.lost_seconds <= sum((each.completed or run.ended) - each.submitted for each in stages), (
                    log
                )
                checked += 1
    assert checked > 15


def test_a_finding_costs_what_its_what_if_saves(shared):
    scenarios = {Reason.DATA_SKEW: Scenario(no_skew=True)} | dict.fromkeys(INTERFERENCE, Scenario(no_interference=True))
    checked = set()
    for log, run, diagnosis in diagnosed(shared):
        costs = defaultdict(float)
        for finding in diagnosis.findings:
            costs[finding.reason if finding.reason not in INTERFERENCE else INTERFERENCE[0]] += finding.lost_seconds
        for reason in costs.keys() & scenarios.keys():
            outcome = WhatIf(task_table(run), diagnose_interference(run)).outcome(scenarios[reason])
            assert costs[reason] == pytest.approx(run.seconds - outcome.seconds, rel=0.01, abs=0.2), log
            checked.add(reason)
    assert len(checked) == 2


def test_no_two_pieces_of_advice_pull_one_setting_in_two_ways(shared):
    for log, _, diagnosis in diagnosed(shared):
        advice = [each.advice for each in (*diagnosis.findings, *diagnosis.notes) if "query alone" not in each.advice]
        values = defaultdict(set)
        for name, value in re.findall(r"((?:spark|spec)\.[\w.]+)(?:=| from \S+ to | to )(\d\w*)", " ".join(advice)):
            values[name].add(value)
        assert all(len(each) == 1 for each in values.values()), log


def test_most_small_public_runs_are_healthy_and_get_no_finding(shared):
    healthy = [diagnosis for log, run, diagnosis in diagnosed(shared) if "apache-spark" in log and not run.failed]
    assert sum(bool(diagnosis.findings) for diagnosis in healthy) == 1 < len(healthy) / 10


def test_a_long_commit_and_one_task_writes_are_told_apart_in_a_notebook(shared):
    run, (commit, writes) = named(shared, "databricks-256-cores")
    assert re.match(r"SlowCommit: .* 53m\. .* query 5, .* 1,872 files .* table default\.dec_tbl_a", commit)
    assert re.match(r"IdleCores: .* 13 stages cost about 36m.* write to run_results/table_c.* repartition\(1\)", writes)
    assert core_utilization(run) == pytest.approx(0.06, abs=0.01)


def test_three_scans_of_one_csv_are_found_without_a_plan(shared):
    (scans,) = named(shared, "emr-32-executors")[1]
    assert re.match(r"RepeatedScan: .* Stages 2, 3 and 5 .* 149GiB of CSV from s3://.* schema.* persist", scans)


def test_a_join_that_a_later_one_cuts_down_is_found(shared):
    (join,) = named(shared, "nds_q72")[1]
    assert re.match("ExplodingJoin: .* into 5,241,443,564, and a later join kept only 30,070,266", join)


def test_an_explicit_repartition_gets_no_setting(shared):
    partitions = named(shared, "spark-cc4d115f")[1][0]
    assert re.match(r"LargePartitions: .* write to taxi-trip/output.* Change repartition\(2\) to", partitions)
    assert "spark.sql" not in partitions
