"""What is compared, and what is made of the model's probabilities.

A plain rule stands in for the model, which `test_detector.py` tests.
"""

import pytest
from msgspec.structs import replace

from elbowroom.analysis.finding import Reason, is_disturbed
from elbowroom.analysis.interference.columns import with_running_tasks
from elbowroom.analysis.interference.comparison import BASELINE_RUNS, update_baselines
from elbowroom.analysis.interference.findings import interference_findings
from elbowroom.analysis.interference.slowdowns import find_slowdowns
from elbowroom.analysis.interference.usage import WHOLE_NODE, UsageMetric
from elbowroom.analysis.tasks import task_table
from elbowroom.prediction.whatif import Scenario, WhatIf
from elbowroom.spark.run import RunningTask
from tests.builders import GIB, START, node_evidence, run, tasks, threshold_detector

HEALTHY = [0.9] * 40
SLOWED_MIDWAY = [0.9] * 20 + [0.3] * 20
SLOW_THROUGHOUT = [0.3] * 30
HOG = {"spark/hog": 0.7}
READING = {"input_bytes": 1000}
OWN = "spark/exec-1"


def from_20s(before, after):
    return lambda seconds: before if seconds < 20 else after


def slowed(a_run, nodes=None, detector=None, baselines=None):
    return find_slowdowns(a_run, detector or threshold_detector(), {"1": nodes} if nodes else {}, baselines or {})


def diagnosis(a_run, nodes=None, detector=None, baselines=None, **options):
    return interference_findings(a_run, slowed(a_run, nodes, detector, baselines), **options)


def findings(*arguments, **options):
    return diagnosis(*arguments, **options).findings


def test_the_node_and_the_neighbour_are_named():
    (finding,) = findings(run(tasks(SLOWED_MIDWAY)), node_evidence(0.28, HOG | {"spark/small": 0.02}))
    assert (finding.reason, finding.executors, finding.node) == ("CPUContention", ["1"], "a")
    assert (finding.confidence, finding.slowdown, finding.neighbour) == (0.95, 3, "spark/hog")
    assert finding.message == (
        "Executor 1 on a ran 3.0x slower than normal from 08:00:20 UTC, which cost about 40s. "
        "Likely neighbour: pod spark/hog (0.7 of the node's 1 core)."
    )


def test_the_neighbour_is_the_pod_that_rose_with_the_slowdown_not_the_largest():
    others = {"spark/steady": 6, "spark/newcomer": from_20s(0, 1.7)}
    (finding,) = findings(run(tasks(SLOWED_MIDWAY)), node_evidence(from_20s(0.9, 0.3), others, cores=8))
    assert finding.neighbour == "spark/newcomer"


@pytest.mark.parametrize(
    ("cause", "meters", "use"),
    [
        (Reason.DISK_CONTENTION, {("spark/hog", UsageMetric.DISK): 5e7}, "B/s of disk traffic"),
        (Reason.NETWORK_CONTENTION, {("spark/hog", UsageMetric.RECEIVED): 5e7}, "(receiving "),
        (
            Reason.MEMORY_CONTENTION,
            {(user, UsageMetric.MEMORY): size * GIB for user, size in (("spark/hog", 6), (OWN, 1), (WHOLE_NODE, 7.9))},
            "75% of the node's memory",
        ),
    ],
)
def test_each_resource_has_its_own_neighbour_and_needs_one(cause, meters, use):
    a_run, detector = run(tasks(SLOWED_MIDWAY)), threshold_detector(cause)
    (finding,) = findings(a_run, node_evidence(0.3, {"spark/busy": 0.5}, meters=meters), detector)
    assert (finding.reason, finding.neighbour) == (cause, "spark/hog")
    assert use in finding.message
    assert findings(a_run, node_evidence(0.3, {"spark/busy": 0.5}), detector) == []


def test_a_pod_in_another_namespace_is_named_only_where_allowed():
    a_run, nodes = run(tasks(SLOWED_MIDWAY)), node_evidence(0.3, {"payroll/secret": 0.7})
    (discreet,) = findings(a_run, nodes)
    assert "payroll" not in repr(discreet)
    assert "a pod in another namespace" in discreet.message
    assert findings(a_run, nodes, name_other_namespaces=True)[0].neighbour == "payroll/secret"


def test_a_process_outside_any_pod_is_not_blamed_on_a_small_pod():
    (finding,) = findings(run(tasks(SLOWED_MIDWAY)), node_evidence(0.3, {"spark/small": 0.05}, node=1))
    assert finding.neighbour is None
    assert finding.message.endswith("No single pod on the node stands out.")


def test_load_outside_the_kubelets_view_does_not_cancel_what_the_tasks_show():
    (finding,) = findings(run(tasks(SLOWED_MIDWAY)), node_evidence(from_20s(0.9, 0.3), {"spark/small": 0.1}))
    assert (finding.reason, finding.lost_seconds, finding.neighbour) == ("CPUContention", 40, None)
    assert "outside the cluster" in finding.message


@pytest.mark.parametrize("cores", [1, 32, 96])
def test_system_use_on_a_full_node_hides_nothing(cores):
    others = HOG | {"spark/steady": max(cores - 2, 0)}
    nodes = node_evidence(0.3, others | {"spark/hog": from_20s(0, 0.7)}, node=cores, cores=cores)
    assert [finding.neighbour for finding in findings(run(tasks(SLOWED_MIDWAY)), nodes)] == ["spark/hog"]


def test_one_slow_executor_among_peers_costs_its_share_of_the_run():
    (finding,) = findings(run(tasks([0.3] * 21) + tasks([0.9] * 63, executor="2")))
    assert (finding.executors, finding.lost_seconds) == (["1"], 21)


def test_a_hosts_executors_are_blamed_together_and_are_not_each_others_peers():
    slow = tasks([0.45] * 20) + tasks([0.45] * 20, executor="2")
    hosts = {"1": "a", "2": "a", "3": "b"}
    assert findings(run(slow, hosts=hosts)) == []
    (finding,) = findings(run(slow + tasks(HEALTHY, executor="3"), hosts=hosts))
    assert (finding.executors, finding.slowdown) == (["1", "2"], 2)


def test_a_slow_executor_holds_up_a_whole_stage_of_one_wave():
    wave = [tasks([0.45 if number == 1 else 0.9], str(number), cpu=54)[0] for number in range(1, 11)]
    a_run, table = run(wave), task_table(run(wave))
    replayed = diagnosis(a_run, table=table)
    assert [found.findings[0].lost_seconds for found in (replayed, diagnosis(a_run))] == [60, 60]
    assert WhatIf(table, replayed).outcome(Scenario(no_interference=True)).seconds == pytest.approx(60)


def test_the_same_work_taking_more_cpu_time_than_on_other_nodes_is_a_slow_node():
    a_run = run(tasks([0.9] * 25, cpu=1.44, input_records=100) + tasks(HEALTHY, executor="2", input_records=100))
    (finding,) = findings(a_run)
    assert (finding.reason, finding.executors) == ("SlowNode", ["1"])
    assert finding.slowdown == pytest.approx(1.5, abs=0.05)
    assert "The same work took more CPU time." in finding.message


def test_more_cpu_time_for_more_records_is_not():
    assert findings(run(tasks([0.9] * 30, cpu=1.2, input_records=135) + tasks(HEALTHY, "2", input_records=100))) == []


@pytest.mark.parametrize(("other_type", "found"), [("m5.xlarge", ["SlowNode"]), ("m7i.xlarge", [])])
def test_cpu_time_is_compared_only_within_an_instance_type(other_type, found):
    a_run = run(tasks([0.9] * 25, cpu=1.44) + tasks(HEALTHY, executor="2"))
    nodes = {
        "1": node_evidence(0.9, instance_type="m5.xlarge"),
        "2": replace(node_evidence(0.9, instance_type=other_type), node="b"),
    }
    assert [interval.reason for interval in find_slowdowns(a_run, threshold_detector(), nodes, {})] == found


@pytest.mark.parametrize(("neighbour", "found"), [(from_20s(0, 1), ["SlowNode"]), (1, [])])
def test_without_peers_more_cpu_time_needs_a_new_load_on_the_node(neighbour, found):
    a_run = run(tasks([0.9] * 20) + tasks([0.9] * 20, cpu=1.5, start=START + 20))
    nodes = node_evidence(0.9, {"spark/streamer": neighbour}, cores=4)
    assert [finding.reason for finding in findings(a_run, nodes)] == found


def on_four_nodes(make_tasks):
    nodes = {name: replace(node_evidence(0.9, cores=4, seconds=400), node=name) for name in "1234"}
    a_run = run([task for name in nodes for task in make_tasks(name)])
    return interference_findings(a_run, find_slowdowns(a_run, threshold_detector(chance=0.1), nodes, {})).findings


@pytest.mark.parametrize(("share", "cpu"), [(0.9, 1.8), (0.45, 0.9)], ids=["costlier rows", "a slower service"])
def test_a_change_on_every_node_at_once_is_blamed_on_none(share, cpu):
    def changing(name):
        return tasks([0.9] * 130, name, **READING) + tasks([share] * 30, name, start=START + 130, cpu=cpu, **READING)

    assert on_four_nodes(changing) == []


def test_one_long_task_is_skew_and_not_a_slow_node():
    assert on_four_nodes(lambda name: tasks([0.9], name, cpu=108 if name == "1" else 36)) == []


def test_wider_rows_are_not_a_slow_node():
    def reading(name):
        width = 3 if name == "1" else 1
        return tasks([0.9] * (60 // width), name, cpu=0.9 * width, input_records=100, input_bytes=1000 * width)

    assert on_four_nodes(reading) == []


def test_throttling_is_found_live_where_the_limit_equals_the_cores():
    meters = {(OWN, UsageMetric.PERIODS): 10, (OWN, UsageMetric.THROTTLED): 9, (OWN, UsageMetric.CPU_STALL): 0.3}
    live = replace(run(tasks([0.5] * 60)), stages=[])
    assert [finding.reason for finding in findings(live, node_evidence(1, meters=meters, cpu_limit=1))] == [
        "CPULimitThrottling"
    ]


def test_running_tasks_of_one_wave_cost_what_the_slowest_has_lost():
    nodes = {name: replace(node_evidence(0.3 if name == "1" else 0.9, HOG, seconds=100), node=name) for name in "1234"}
    running = [RunningTask(int(name), 0, name, START) for name in nodes]
    a_run = with_running_tasks(replace(run(tasks([1])), tasks=[], complete=False), running, nodes, START + 100)
    (finding,) = interference_findings(a_run, find_slowdowns(a_run, threshold_detector(), nodes, {})).findings
    assert finding.lost_seconds == pytest.approx(60, rel=0.05)


def test_an_executor_that_joins_late_is_not_compared_with_warm_ones():
    def warming_up(executor, start):
        return tasks([0.5] * 4, executor, start=start, cpu=1.25)

    first = warming_up("1", START) + tasks([0.9] * 90, start=START + 10)
    assert findings(run(first + warming_up("2", START + 90))) == []


def test_a_node_that_waits_longer_than_its_peers_for_no_known_cause_is_still_reported():
    a_run, unsure = run(tasks([0.45] * 20, **READING) + tasks(HEALTHY, "2", **READING)), threshold_detector(chance=0.1)
    (finding,) = findings(a_run, node_evidence(0.45), unsure)
    assert (finding.reason, finding.measured) == ("SlowNode", True)
    assert "for no known cause" in finding.message


def test_a_measured_stall_needs_nothing_to_compare_with():
    nodes = node_evidence(0.3, HOG, meters={(OWN, UsageMetric.CPU_STALL): 0.7})
    (finding,) = findings(run(tasks(SLOW_THROUGHOUT)), nodes)
    assert (finding.reason, finding.neighbour) == ("CPUContention", "spark/hog")
    assert finding.slowdown == 3


def test_a_slowdown_continues_into_a_stage_that_has_no_healthy_tasks():
    (interval,) = slowed(run(tasks(SLOWED_MIDWAY) + tasks(SLOW_THROUGHOUT, stage=1, start=START + 80)))
    assert (interval.stages, interval.is_open) == ([0, 1], True)
    assert interval.slowdown == pytest.approx(3)


def test_all_executors_slowed_at_once_are_one_finding():
    (finding,) = findings(run(tasks(SLOWED_MIDWAY) + tasks(SLOWED_MIDWAY, executor="2")))
    assert (finding.executors, finding.lost_seconds) == (["1", "2"], 40)
    assert [(period.executor, period.began - START) for period in finding.periods] == [("1", 20), ("2", 20)]


def test_the_jobs_history_says_how_slow_a_run_is_that_was_never_fast():
    baselines = update_baselines({}, run(tasks([0.6] * 30)))
    assert findings(run(tasks(SLOW_THROUGHOUT)), baselines=baselines)[0].slowdown == pytest.approx(2, abs=0.01)


def test_baselines_stay_bounded():
    baselines = {}
    for _ in range(3 * BASELINE_RUNS):
        baselines = update_baselines(baselines, run(tasks(HEALTHY)))
    assert baselines == {"compute": [[1.111, 0, 0, 0]] * BASELINE_RUNS}


def test_baselines_from_before_the_time_per_record_was_stored_still_count():
    assert findings(run(tasks(SLOW_THROUGHOUT)), baselines={"compute": [[1.111, 0, 0]]})[0].slowdown == 3


@pytest.mark.parametrize(("seconds", "slowdowns"), [(1, []), (2, [2])])
def test_tasks_that_only_wait_are_compared_with_earlier_runs_by_time_per_record(seconds, slowdowns):
    baselines = update_baselines({}, run(tasks([0.1] * 30, cpu=0.1, input_records=50)))
    a_run = run(tasks([0.0003 / seconds] * 30, cpu=0.0003, input_records=50))
    assert [finding.slowdown for finding in findings(a_run, baselines=baselines)] == slowdowns


@pytest.mark.parametrize(
    ("settings", "nodes"),
    [
        ({"spark.kubernetes.executor.limit.cores": "400m"}, None),
        (
            {},
            node_evidence(
                0.4, HOG, meters={(OWN, UsageMetric.PERIODS): 10, (OWN, UsageMetric.THROTTLED): 9}, cpu_limit=0.4
            ),
        ),
    ],
)
def test_the_pods_own_limit_is_not_a_neighbour(settings, nodes):
    (finding,) = findings(run(tasks([0.38] * 30), settings=settings), nodes)
    assert finding.reason == "CPULimitThrottling"
    assert "limit of 0.4 cores" in finding.message
    assert not is_disturbed([finding], 60)


NO_ALARM = {
    "a slow first task": (run(tasks([0.05, *HEALTHY])), None),
    "a short dip": (run(tasks([*HEALTHY, 0.3, 0.3, *HEALTHY])), None),
    "a wave that waited together": (
        run([*tasks(HEALTHY), *tasks([0.1], start=START + 40) * 8, *tasks(HEALTHY, start=START + 49)]),
        None,
    ),
    "a low share of CPU time with nothing to compare": (run(tasks(SLOW_THROUGHOUT)), node_evidence(0.3, HOG)),
    "garbage collection": (run(tasks(SLOW_THROUGHOUT, gc_seconds=2)), node_evidence(0.3, HOG)),
}


@pytest.mark.parametrize(("a_run", "nodes"), NO_ALARM.values(), ids=NO_ALARM)
def test_what_no_model_may_call_interference(a_run, nodes):
    assert findings(a_run, nodes) == []


def test_a_middling_chance_is_said_to_be_one():
    found = diagnosis(run(tasks(SLOWED_MIDWAY)), detector=threshold_detector(chance=0.4))
    assert found.findings == []
    assert found.inconclusive.startswith(
        "executor 1 ran 3.0x slower than normal from 08:00:20 UTC, but task metrics alone"
    )


def test_a_slowdown_bridges_a_short_lull_and_ends_at_a_long_one():
    def spells(lull):
        return [one.is_open for one in slowed(run(tasks([0.9] * 9 + [0.3] * 5 + [0.9] * lull + [0.3] * 5)))]

    assert (spells(2), spells(10)) == ([True], [False, True])


def test_a_small_loss_is_reported_only_while_it_is_growing():
    a_run = run(tasks([0.9] * 900 + [0.3] * 3))
    assert (len(findings(a_run)), len(findings(replace(a_run, complete=False)))) == (0, 1)


def test_a_task_that_has_not_ended_is_judged_by_what_its_pod_uses():
    nodes = node_evidence(from_20s(0.9, 0.3), {"spark/hog": from_20s(0, 0.7)}, seconds=70)
    nothing_ended = replace(run(tasks([1])), tasks=[], complete=False)
    (finding,) = findings(
        with_running_tasks(nothing_ended, [RunningTask(7, 0, "1", START)], {"1": nodes}, START + 70), nodes
    )
    assert (finding.neighbour, finding.slowdown, finding.lost_seconds) == ("spark/hog", 3, 26.7)


def test_an_executor_whose_tasks_keep_ending_is_judged_by_those():
    a_run = run(tasks([0.9] * 55))
    assert (
        with_running_tasks(
            a_run, [RunningTask(7, 0, "1", START)], {"1": node_evidence(0.3, HOG, seconds=70)}, START + 70
        )
        == a_run
    )


def test_a_task_is_not_taken_to_be_running_after_the_driver_last_said_so():
    nothing_ended, nodes = replace(run(tasks([1])), tasks=[]), {"1": node_evidence(0.3, HOG)}
    slices = with_running_tasks(nothing_ended, [RunningTask(7, 0, "1", START)], nodes, START + 25).tasks
    assert slices[-1].finished == START + 20


@pytest.mark.parametrize(("wait", "found"), [(0, []), (2, ["NetworkContention"])])
def test_a_log_alone_blames_the_network_only_for_waits_that_spark_measured(wait, found):
    a_run = run(tasks(SLOW_THROUGHOUT, fetch_wait_seconds=wait, **READING) + tasks([0.9] * 90, "2", **READING))
    expected = diagnosis(a_run, detector=threshold_detector(Reason.NETWORK_CONTENTION))
    assert ([finding.reason for finding in expected.findings], bool(expected.inconclusive)) == (found, not found)


def test_tasks_not_yet_measured_do_not_outvote_the_node_on_the_cause():
    detector = replace(threshold_detector(), with_nodes=threshold_detector(Reason.NETWORK_CONTENTION).with_nodes)
    nodes = node_evidence(0.3, seconds=50, meters={("spark/hog", UsageMetric.RECEIVED): 5e7})
    assert [one.reason for one in slowed(run(tasks(SLOWED_MIDWAY)), nodes, detector)] == ["NetworkContention"]


def test_python_tasks_that_take_no_longer_are_not_slowed_however_little_the_jvm_computes():
    warming = tasks([0.9] * 5, cpu=0.9)
    warm = tasks([0.1] * 30, cpu=0.1, start=warming[-1].finished)
    assert diagnosis(run(warming + warm, operators=("PythonRDD",))) == diagnosis(run(tasks(HEALTHY)))


def test_python_tasks_that_take_longer_are_slowed_by_as_much():
    (finding,) = findings(run(tasks(SLOWED_MIDWAY), operators=("PythonRDD",)))
    assert finding.lost_seconds == pytest.approx(40, rel=0.1)


def deserializing(stretch):
    return {"deserialize_seconds": 0.02 * stretch, "deserialize_cpu_seconds": 0.02}


@pytest.mark.parametrize("replacement", ["1", "2"])
def test_a_mild_wait_counts_once_the_stage_has_been_starved_for_certain(replacement):
    starved = tasks([0.25] * 12, **deserializing(5))
    mild = tasks([0.45] * 60, replacement, start=starved[-1].finished, **deserializing(2.2))
    assert findings(run(mild)) == []
    lost = sum(interval.lost_task_seconds for interval in slowed(run(starved + mild)))
    assert lost == pytest.approx(12 * 2.6 + 60 * 1, rel=0.1)


def test_a_neighbour_that_has_not_been_sampled_yet_is_not_taken_for_load_outside_the_cluster():
    (finding,) = findings(run(tasks([0.9] * 20 + [0.3] * 6)), node_evidence(from_20s(0.9, 0.3), seconds=40))
    assert (finding.measured, "outside" in finding.message) == (True, False)
