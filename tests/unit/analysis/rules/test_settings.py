"""Advice fits what decided a stage's partitions, and two findings do not contradict each other."""

from elbowroom.analysis.advice import NO_MANIFEST
from elbowroom.analysis.diagnose import diagnose
from elbowroom.analysis.finding import Finding, Reason
from elbowroom.analysis.rules.context import RuleContext
from elbowroom.analysis.rules.settings import with_settings
from tests.unit.analysis.breakdown.builders import MIB, NO_INTERFERENCE, run_of, step, table_of

PARTITIONS = "spark.sql.shuffle.partitions"


def finding(reason, seconds, partitions=None):
    settings = {PARTITIONS: partitions} if partitions else {}
    return Finding(
        reason=reason, executors=[], stages=[], lost_seconds=seconds, message="", advice="", settings=settings
    )


def advice(findings, others=()):
    return [each.advice for each in with_settings(RuleContext(table_of([step(1)]), NO_MANIFEST), findings, others)]


def test_the_costlier_finding_gets_the_setting_and_the_other_sets_it_for_its_query():
    assert advice([finding(Reason.IDLE_CORES, 10, "64"), finding(Reason.SPILL, 20, "800")]) == [
        f"Set {PARTITIONS}=800 in the job's Spark configuration.",
        f"Set {PARTITIONS}=64 in the code, for that query alone.",
    ]


def test_a_job_that_ran_out_of_memory_is_not_told_to_merge_all_its_partitions():
    (text,) = advice([finding(Reason.TINY_TASKS, 10, "16")], [finding(Reason.OUT_OF_MEMORY, 99)])
    assert text.endswith("for that query alone.")


def test_narrow_stages_of_two_kinds_get_a_finding_each():
    run = run_of([step(600, shuffle_read_bytes=MIB)], [step(400)], cores=8, operators=("ShuffledRowRDD",))
    run.stages[1].operators = ("JDBCRDD",)
    shuffle, table = diagnose(run, NO_INTERFERENCE).findings
    assert (shuffle.stages, shuffle.settings) == ([0], {PARTITIONS: "16"})
    assert (table.stages, "numPartitions=16" in table.advice) == ([1], True)
