"""Runs whose findings can be worked out on paper."""

import pytest

from elbowroom.analysis import diagnose as ranking
from elbowroom.analysis.breakdown.replay import Replay
from elbowroom.analysis.diagnose import Evidence, diagnose
from elbowroom.analysis.finding import Diagnosis, Finding, Reason
from elbowroom.spark.run import Executor, Query
from tests.builders import COMPUTING, GIB, START
from tests.unit.analysis.breakdown.builders import MIB, NO_INTERFERENCE, run_of, step

SHUFFLED = ("ShuffledRowRDD", "Exchange", *COMPUTING)
JOINED = ("ZippedPartitionsRDD2", *SHUFFLED)


def reading(seconds, mib=None, **metrics):
    return step(seconds, shuffle_read_bytes=round((seconds if mib is None else mib) * MIB), **metrics)


def skewed(**metrics):
    """On four cores it takes 41 s. Spread evenly, it would take 12."""
    return [*[reading(1)] * 7, reading(40, **metrics), reading(1)]


def findings(run, *known):
    return diagnose(run, Evidence(interference=Diagnosis(list(known)))).findings


def costs(run, *known):
    return [(one.reason, round(one.lost_seconds)) for one in findings(run, *known)]


def finding(reason, seconds, stages=(0,), **fields):
    return Finding(
        reason=reason, executors=[], stages=list(stages), lost_seconds=seconds, message="", advice="", **fields
    )


def test_skew_costs_what_even_partitions_would_save_and_its_idle_cores_are_not_reported_again():
    assert costs(run_of(skewed(), cores=4)) == [("DataSkew", 29)]


def test_skew_is_found_where_most_partitions_are_empty():
    assert costs(run_of([*[reading(0.01, 0)] * 199, reading(20)], cores=2)) == [("DataSkew", 10)]


def test_skew_is_found_between_two_tasks():
    assert costs(run_of([reading(18), reading(2)], cores=2)) == [("DataSkew", 8)]


def test_skew_is_found_by_records_where_the_hot_key_compresses_to_nothing():
    tasks = [reading(seconds, 1, shuffle_read_records=seconds * 10_000) for seconds in (1, 1, 1, 17)]
    (found,) = findings(run_of(tasks, cores=2))
    assert "read 170,000 records and took 17s, against a median of 10,000 records and 1.0s" in found.message


def test_skew_is_found_where_a_join_multiplies_rows():
    tasks = [reading(seconds, 1, shuffle_write_records=seconds * 10_000) for seconds in (1, 1, 1, 17)]
    assert "multiply" in findings(run_of(tasks, cores=2))[0].advice


@pytest.mark.parametrize(
    ("tasks", "cores"),
    [
        pytest.param([reading(20, 1), *[reading(1)] * 7], 4, id="a slow first task"),
        pytest.param([reading(20, 2), *[reading(1)] * 7], 4, id="a slow first task that is a little larger"),
        pytest.param([*[reading(1)] * 7, reading(20, 1)], 4, id="a slow task of the usual size"),
        pytest.param([reading(5, 0.001), *[reading(0.01, 0)] * 7], 4, id="a few rows beside empty partitions"),
        pytest.param([reading(10), *[reading(1)] * 90], 4, id="a large task that ends before the rest"),
        pytest.param(skewed(), 1, id="skew on one core"),
        pytest.param([reading(0.02)] * 200, 2, id="the default number of partitions"),
        pytest.param([step(0.4)] * 2000, 2, id="short tasks that do real work"),
        pytest.param([reading(2.5)], 8, id="a short narrow stage"),
        pytest.param([reading(20)] * 3, 4, id="one idle core in four"),
        pytest.param([reading(5, gc_seconds=0.4)] * 8, 2, id="ordinary garbage collection"),
        pytest.param([reading(5, gc_seconds=0.55)] * 8, 2, id="a young heap that is still growing"),
        pytest.param([reading(30, disk_spill_bytes=MIB)] * 8, 2, id="a slight spill"),
        pytest.param([reading(30, 6000)] * 8, 2, id="large partitions that keep every core busy"),
    ],
)
def test_what_looks_like_a_problem_and_is_none(tasks, cores):
    assert findings(run_of(tasks, cores=cores)) == []


@pytest.mark.parametrize(
    ("operators", "version", "hot_mib", "advice"),
    [
        (JOINED, "3.1.2", 400, "Set spark.sql.adaptive.enabled=true in the job's Spark configuration."),
        (JOINED, "2.4.8", 400, "cannot split"),
        (JOINED, "3.2.0", 400, "cannot split"),
        (JOINED, "3.5.0", 400, "forceOptimizeSkewedJoin=true"),
        (JOINED, "4.0.0", 40, "Set spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes=5m"),
        (SHUFFLED, "4.0.0", 40, "add a salt"),
        (("ShuffledRDD", "PythonRDD"), "4.0.0", 40, "reduceByKey"),
    ],
)
def test_advice_on_skew_fits_the_stage(operators, version, hot_mib, advice):
    run = run_of(skewed(mib=hot_mib), cores=4, operators=operators)
    run.spark_version = version
    assert advice in findings(run)[0].advice


@pytest.mark.parametrize("operators", [JOINED, SHUFFLED, ("ShuffledRDD", "PythonRDD")])
def test_a_recommended_salt_is_deterministic(operators):
    run = run_of(skewed(mib=400), cores=4, operators=operators)
    run.spark_version = "2.4.8"
    advice = findings(run)[0].advice
    assert "Hash stable columns" in advice and "lose rows" in advice
    assert "rand" not in advice


def test_spill_and_garbage_within_the_skewed_task_are_the_skew():
    (found,) = findings(run_of(skewed(gc_seconds=20, disk_spill_bytes=GIB), cores=4))
    assert found.reason == "DataSkew"
    assert "That task spilled 1GiB" in found.message


def test_separate_problems_are_ranked_and_share_no_second():
    run = run_of([reading(20, gc_seconds=10)] * 16, skewed(), [reading(100.5)], cores=4)
    assert costs(run) == [("IdleCores", 75), ("GCPressure", 38), ("DataSkew", 29)]
    assert [one.stages for one in findings(run)] == [[2], [0], [1]]


def test_a_narrow_stage_is_harmless_while_another_fills_the_cores():
    run = run_of([reading(30)], [reading(30)], cores=2)
    assert costs(run) == [("IdleCores", 29)]
    run.tasks[1].launched, run.tasks[1].finished = START, START + 30
    run.stages[1].submitted, run.stages[1].completed, run.ended = START, START + 30, START + 30
    assert costs(run) == []


def test_a_stage_that_has_not_ended_is_not_judged_by_the_tasks_that_have():
    run = run_of([reading(30), reading(1)], cores=4)
    run.stages[0].completed, run.complete = None, False
    assert findings(run) == []


def test_a_neighbours_seconds_are_not_counted_again():
    run, reason = run_of(skewed(), cores=4), Reason.CPU_CONTENTION
    slowed = Diagnosis(
        [finding(reason, 31)], task_losses={reason: {task.id: 0.75 * task.run_seconds for task in run.tasks}}
    )
    found = diagnose(run, Evidence(interference=slowed)).findings
    assert [(one.reason, round(one.lost_seconds)) for one in found] == [("CPUContention", 31), ("DataSkew", 7)]


@pytest.mark.parametrize(
    ("cause", "tasks", "symptom"),
    [
        (Reason.SMALL_FILES, [step(0.02)] * 4000, "TinyTasks"),
        (Reason.CROSS_JOIN, [reading(40)], "IdleCores"),
        (Reason.LARGE_BROADCAST, [reading(10, gc_seconds=6)] * 8, "GCPressure"),
    ],
)
def test_a_symptom_is_reported_only_away_from_its_cause(monkeypatch, cause, tasks, symptom):
    run = run_of(tasks, cores=4)
    monkeypatch.setattr(ranking, "plan_findings", lambda case: [finding(cause, 3)])
    assert [one.reason for one in findings(run)] == [cause]
    monkeypatch.setattr(ranking, "plan_findings", lambda case: [finding(cause, 3, stages=[9])])
    assert [one.reason for one in findings(run)] == [symptom, cause]


def test_one_rule_says_what_is_worth_reporting(monkeypatch):
    monkeypatch.setattr(ranking, "plan_findings", lambda case: [finding(Reason.SMALL_FILES, 4.9)])
    monkeypatch.setattr(
        ranking, "recovered_failures", lambda *_: [finding(Reason.NODE_LOST, seconds) for seconds in (4.9, 5.1)]
    )
    assert costs(run_of([step(100)])) == [("NodeLost", 5)]


def test_the_drivers_pauses_cost_what_is_beyond_planning():
    assert costs(run_of([step(1)], [step(1)], [step(1)], gap=23)) == [("IdleCores", 40)]


def test_starting_up_and_waiting_for_executors_are_not_the_drivers_pauses():
    assert findings(run_of([step(1)], gap=25)) == []
    run = run_of([step(1)], gap=100)
    assert costs(run) == [("IdleCores", 70)]
    run.executors[0].added = START + 99
    assert "IdleCores" not in dict(costs(run))


@pytest.mark.parametrize(
    "waiting", [{"settings": {"spark.app.name": "PySparkShell"}}, {"operators": ("MicroBatchScan", *COMPUTING)}]
)
def test_a_shell_or_a_stream_may_pause(waiting):
    assert findings(run_of([step(1)], [step(1)], gap=60, **waiting)) == []


@pytest.mark.parametrize(
    ("memory", "peak_gib", "seconds", "notes"),
    [
        (
            "16G",
            2,
            100,
            [("UnusedMemory", "If this run was among the job's largest, lower spark.executor.memory to 8g.")],
        ),
        ("16384", 15.5, 100, [("MemoryNearlyFull", "Before the input grows, raise spark.executor.memory to 24g.")]),
        ("16g", 2, 30, []),
        ("16g", 10, 100, []),
        ("16g", 0, 100, []),
        ("1g", 0.2, 100, []),
        ("plenty", 2, 100, []),
    ],
)
def test_notes_on_the_heap(memory, peak_gib, seconds, notes):
    run = run_of([step(seconds)], settings={"spark.executor.memory": memory})
    run.executors = [Executor(id="1", added=START, peak_heap_bytes=round(peak_gib * GIB))]
    diagnosis = diagnose(run, NO_INTERFERENCE)
    assert (diagnosis.findings, [(note.reason, note.advice) for note in diagnosis.notes]) == ([], notes)


def test_a_nearly_full_pod_is_noted():
    settings = {"spark.executor.memory": "10g", "spark.kubernetes.resource.type": "python"}
    run = run_of([step(100)], settings=settings)
    run.executors = [Executor(id="1", added=START, peak_heap_bytes=6 * GIB, peak_resident_bytes=round(13.8 * GIB))]
    assert "of its pod's 14GiB" in diagnose(run, NO_INTERFERENCE).notes[0].message


def test_many_stages_make_one_short_finding_from_a_few_replays(monkeypatch):
    replays, span = [], Replay.span
    monkeypatch.setattr(Replay, "span", lambda *arguments: replays.append(1) or span(*arguments))
    (found,) = findings(run_of(*[skewed()] * 300, cores=4))
    assert (len(found.stages), round(found.lost_seconds), len(replays)) == (20, 300 * 29, 1)
    assert "Data skew in 300 stages" in found.message


def test_a_huge_partition_is_a_finding_if_it_leaves_cores_idle_and_otherwise_a_note():
    def reported(tasks):
        diagnosis = diagnose(run_of([reading(62, 6000)] * tasks, cores=4), NO_INTERFERENCE)
        return [[(one.reason, one.lost_seconds) for one in part] for part in (diagnosis.findings, diagnosis.notes)]

    assert reported(5) == [[("LargePartitions", 45)], []]
    assert reported(8) == [[], [("LargePartitions", 0)]]


@pytest.mark.parametrize(("spilled_mib", "reason"), [(2000, "Spill"), (300, "IdleCores")])
def test_one_task_that_spills_and_leaves_a_core_idle_is_one_problem(spilled_mib, reason):
    (found,) = findings(run_of([reading(100, disk_spill_bytes=spilled_mib * MIB)], cores=2))
    assert found.reason == reason
    assert "spilled" in found.message
    assert "idle" in found.message
    assert "spark.sql.shuffle.partitions=4" in found.advice


def test_a_spill_in_the_one_large_task_is_skew_even_where_no_core_was_idle():
    run = run_of([reading(40, disk_spill_bytes=500 * MIB), *[reading(1)] * 40], cores=2)
    assert costs(run) == [("DataSkew", 5)]


def test_skew_between_two_tasks_shows_through_their_warm_up():
    assert costs(run_of([reading(5, 10), reading(9, 40)], cores=2)) == [("DataSkew", 2)]


def test_advice_on_garbage_names_a_limit_that_more_memory_would_not_lift():
    run = run_of([step(10, gc_seconds=4)], settings={"spark.executor.extraJavaOptions": "-Dsecret=x -Xmn4m"})
    assert findings(run)[0].advice.startswith("Remove -Xmn4m from spark.executor.extraJavaOptions")


@pytest.mark.parametrize(("gc_seconds", "reason"), [(2, "Spill"), (7, "GCPressure")])
def test_spill_and_garbage_in_one_stage_are_one_problem(gc_seconds, reason):
    tasks = [reading(10, gc_seconds=gc_seconds, disk_spill_bytes=120 * MIB, memory_spill_bytes=900 * MIB)] * 8
    assert [one.reason for one in findings(run_of(tasks, cores=2))] == [reason]


def test_a_file_cut_into_a_full_split_and_a_rest_is_no_skew():
    def reported(mib):
        tasks = [step(16, input_bytes=mib * MIB), step(4, input_bytes=30 * MIB)]
        return costs(run_of(tasks, cores=2, operators=("FileScanRDD", *COMPUTING)))

    assert (reported(128), reported(300)) == ([], [("DataSkew", 6)])


@pytest.mark.parametrize(("written", "reported"), [(0, []), (MIB, ["IdleCores"])])
def test_one_task_may_read_a_schema_but_not_write_all_the_output(written, reported):
    run = run_of([step(9, output_bytes=written)], [step(3)] * 4, cores=2)
    run.stages[0].name = "parquet at job.py:3"
    assert [one.reason for one in findings(run)] == reported


def test_minutes_are_reported_however_long_the_run():
    assert costs(run_of([step(1500.5)] * 24, [step(1500.5)], cores=4)) == [("IdleCores", 1125)]
    run = run_of([step(1800)])
    run.ended += 603
    assert costs(run) == [("IdleCores", 600)]


def test_short_narrow_stages_add_up_once_they_are_warm():
    assert costs(run_of(*[[step(1.5)]] * 61, cores=16)) == [("IdleCores", 56)]


def test_tasks_that_read_next_to_nothing_are_tiny_though_they_launch_quickly():
    assert costs(run_of([reading(0.3, 0.01)] * 600, cores=2)) == [("TinyTasks", 45)]


def test_advice_knows_what_the_code_set():
    run = run_of(skewed(mib=400), cores=4, operators=JOINED)
    run.spark_version, run.stages[0].query = "4.0.0", 1
    run.queries = [Query(id=1, description="", started=START, settings={"spark.sql.adaptive.enabled": "false"})]
    assert "Set spark.sql.adaptive.enabled=true in the code" in findings(run)[0].advice


def test_advice_proposes_nothing_that_is_on_already():
    settings = {"spark.sql.adaptive.forceOptimizeSkewedJoin": "TRUE"}
    run = run_of(skewed(mib=400), cores=4, operators=JOINED, settings=settings)
    run.spark_version = "4.0.0"
    assert "spark.sql" not in findings(run)[0].advice


@pytest.mark.parametrize(
    ("tasks", "advice"), [(8, "advisoryPartitionSizeInBytes=25m"), (192, "shuffle.partitions=768")]
)
def test_adaptive_execution_is_not_asked_for_more_partitions_than_it_was_given(tasks, advice):
    run = run_of([reading(10, 100, disk_spill_bytes=GIB)] * tasks, cores=4, operators=("AQEShuffleRead", *SHUFFLED))
    assert advice in findings(run)[0].advice


def test_gross_skew_is_reported_in_a_short_run_on_two_cores():
    assert costs(run_of([reading(3.6), *[reading(0.2)] * 11], cores=2)) == [("DataSkew", 1)]
    assert costs(run_of([reading(1.8), reading(0.2)], cores=2)) == []
