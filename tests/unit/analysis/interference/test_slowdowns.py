"""What is made of the model's chances. A plain rule stands in for the model, which `test_detector.py` tests."""

import pytest
from msgspec.structs import replace

from elbowroom.analysis.finding import Reason, is_disturbed
from elbowroom.analysis.interference.baseline import BASELINE_RUNS, update_baselines
from elbowroom.analysis.interference.findings import interference_findings
from elbowroom.analysis.interference.slowdowns import find_slowdowns
from elbowroom.analysis.interference.usage import WHOLE_NODE, UsageMetric
from elbowroom.analysis.interference.windows import with_running_tasks
from elbowroom.spark.run import RunningTask
from tests.builders import GIB, START, node_evidence, run, tasks, threshold_detector

HEALTHY = [0.9] * 40
SLOWED_MIDWAY = [0.9] * 20 + [0.3] * 20
SLOW_THROUGHOUT = [0.3] * 30
HOG = {"spark/hog": 0.7}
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
            {("spark/hog", UsageMetric.MEMORY): 6 * GIB, (WHOLE_NODE, UsageMetric.MEMORY): 7.9 * GIB},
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


def test_one_slow_executor_among_peers_costs_its_share_of_the_run():
    (finding,) = findings(run(tasks([0.3] * 21) + tasks([0.9] * 63, executor="2")))
    assert (finding.executors, finding.lost_seconds) == (["1"], 20)  # Its first task may have been loading classes.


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
    assert baselines == {"compute": [[1.111, 0, 0]] * BASELINE_RUNS}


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
    "an idle node": (run(tasks(SLOWED_MIDWAY)), node_evidence(0.3)),
    "no pressure stall": (
        run(tasks(SLOWED_MIDWAY)),
        node_evidence(0.3, HOG, meters={(OWN, UsageMetric.CPU_STALL): 0.01}),
    ),
    "garbage collection": (run(tasks(SLOW_THROUGHOUT, gc_seconds=2)), node_evidence(0.3, HOG)),
}


@pytest.mark.parametrize(("a_run", "nodes"), NO_ALARM.values(), ids=NO_ALARM)
def test_what_no_model_may_call_interference(a_run, nodes):
    assert findings(a_run, nodes) == []


def test_pressure_stall_figures_that_are_always_zero_rule_nothing_out():
    assert findings(run(tasks(SLOWED_MIDWAY)), node_evidence(0.3, HOG, meters={(OWN, UsageMetric.CPU_STALL): 0}))


def test_a_middling_chance_is_said_to_be_one():
    found = diagnosis(run(tasks(SLOWED_MIDWAY)), detector=threshold_detector(chance=0.4))
    assert found.findings == []
    assert found.inconclusive.startswith(
        "executor 1 ran 3.0x slower than normal from 08:00:20 UTC, but task metrics alone"
    )


def test_a_slowdown_bridges_a_short_lull_and_ends_at_a_long_one():
    def spells(lull):
        return [one.is_open for one in slowed(run(tasks([0.3] * 5 + [0.9] * lull + [0.3] * 5)))]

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


def test_tasks_not_yet_measured_are_cleared_with_their_like_but_not_if_they_are_slower():
    idle_node = node_evidence(0.5, seconds=40)
    assert findings(run(tasks([0.5] * 50)), idle_node) == []
    assert [one.measured for one in findings(run(tasks([0.5] * 20 + [0.2] * 10)), idle_node)] == [False]


@pytest.mark.parametrize(("wait", "found"), [(0, []), (0.5, ["NetworkContention"])])
def test_a_log_alone_blames_the_network_only_for_waits_that_spark_measured(wait, found):
    a_run = run(tasks(SLOW_THROUGHOUT, fetch_wait_seconds=wait))
    expected = diagnosis(a_run, detector=threshold_detector(Reason.NETWORK_CONTENTION))
    assert ([finding.reason for finding in expected.findings], bool(expected.inconclusive)) == (found, not found)


def test_tasks_not_yet_measured_do_not_outvote_the_node_on_the_cause():
    detector = replace(threshold_detector(), with_nodes=threshold_detector(Reason.NETWORK_CONTENTION).with_nodes)
    nodes = node_evidence(0.3, seconds=30, meters={("spark/hog", UsageMetric.RECEIVED): 5e7})
    assert [one.reason for one in slowed(run(tasks(SLOW_THROUGHOUT)), nodes, detector)] == ["NetworkContention"]


def test_python_tasks_that_take_no_longer_are_not_slowed_however_little_the_jvm_computes():
    warming = tasks([0.9] * 5, cpu=0.9)
    warm = tasks([0.1] * 30, cpu=0.1, start=warming[-1].finished)
    assert diagnosis(run(warming + warm, operators=("PythonRDD",))) == diagnosis(run(tasks(HEALTHY)))


def test_python_tasks_that_take_longer_are_slowed_by_as_much():
    (finding,) = findings(run(tasks(SLOWED_MIDWAY), operators=("PythonRDD",)))
    assert finding.lost_seconds == pytest.approx(40, rel=0.1)
