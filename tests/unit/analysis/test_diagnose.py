import subprocess
import sys

import pytest
from msgspec.structs import replace

from elbowroom.analysis.breakdown.time import break_down
from elbowroom.analysis.diagnose import Evidence, diagnose
from elbowroom.analysis.failures.pods import AttemptOutcome, PodEvidence
from elbowroom.analysis.tasks import TaskTable, task_table
from elbowroom.prediction.whatif import Scenario, WhatIf
from elbowroom.spark.run import TaskFailure
from tests.builders import START
from tests.unit.analysis.breakdown.builders import MIB, run_of, step
from tests.unit.analysis.failures.builders import failing, losing_an_executor, planted, pod

OUT_OF_HEAP = TaskFailure("ExceptionFailure", "java.lang.OutOfMemoryError: Java heap space")


def test_a_failure_states_the_runs_duration_and_not_its_driver_pods():
    run = failing(run_of([step(10)] * 4), OUT_OF_HEAP)
    pods = PodEvidence(outcome=AttemptOutcome.FAILED, driver=pod(created=START - 15, left=START + 45))
    diagnosis = diagnose(run, Evidence(pods=pods))
    assert diagnosis.root_cause
    assert diagnosis.findings[0].message.endswith("The run failed in stage 0 after 40s.")
    cut_off = diagnose(replace(run, complete=False), Evidence(pods=pods))
    assert cut_off.findings[0].message.endswith("after 1m.")


def test_an_exit_code_alone_is_not_taken_for_an_exception():
    run = replace(run_of([step(10)]), failed=True, exit_code=3, failure="Whatever the log reader says of it")
    assert diagnose(run).findings[0].reason == "UnknownFailure"


@pytest.mark.parametrize("job", ["skew_join", "spill", "driver_gap", "small_files_read", "missed_broadcast"])
def test_a_finding_leads_with_its_estimated_cost_and_claims_no_verification(job):
    finding = diagnose(planted(job)).findings[0]
    verdict = finding.message.partition(". ")[0]
    assert verdict[0].isupper()
    assert " cost about " in verdict or " cost up to " in verdict
    assert "verified" not in f"{finding.message} {finding.advice}".lower()


@pytest.mark.parametrize("field", ["shuffle_read_bytes", "shuffle_write_bytes"])
def test_the_finding_the_stragglers_and_the_what_if_agree_on_skew(field):
    run = run_of([step(seconds, **{field: seconds * MIB}) for seconds in [1] * 39 + [41]], cores=4)
    table = task_table(run)
    (finding,) = diagnose(run).findings
    assert finding.reason == "DataSkew"
    assert [(group.cause, group.tasks) for group in break_down(table).stragglers] == [("dataSkew", 1)]
    saved = run.seconds - WhatIf(table).outcome(Scenario(no_skew=True)).seconds
    assert saved == pytest.approx(finding.lost_seconds, rel=0.05)


def test_a_diagnosis_builds_one_task_table(monkeypatch):
    built, build = [], TaskTable.__init__
    monkeypatch.setattr(TaskTable, "__init__", lambda table, run: built.append(run) or build(table, run))
    findings = diagnose(losing_an_executor("OOMKilled")).findings
    assert ([finding.reason for finding in findings], len(built)) == (["OutOfMemory"], 1)


def test_a_diagnosis_without_a_log_loads_no_heavy_library():
    script = (
        "import sys; from elbowroom.analysis.diagnose import diagnose; diagnose(None); "
        "print({'pandas', 'scipy', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
