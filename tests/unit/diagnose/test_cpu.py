import pytest
from msgspec.structs import replace

from elbowroom.diagnose.causes import find_slowed
from elbowroom.diagnose.explain import explain
from tests.builders import run, surroundings, tasks

HEALTHY = [0.9] * 40
SLOWED_MIDWAY = [0.9] * 11 + [0.3] * 20
SLOW_THROUGHOUT = [0.3] * 30
HOG = {"spark/hog": 0.7}


def findings(a_run, around=None, **options):
    return explain(a_run, find_slowed(a_run, {"1": around} if around else {}), **options)


def test_the_node_and_the_neighbour_are_named():
    (finding,) = findings(run(tasks([0.9] * 9 + [0.3] * 20)), surroundings(1, 0.28, HOG | {"spark/small": 0.02}))
    assert (finding.reason, finding.executors, finding.node, finding.neighbour) == (
        "CPUContention",
        ["1"],
        "a",
        "spark/hog",
    )
    assert finding.message == (
        "executor 1 on a ran 3.0x slower from 08:00:09 UTC and cost about 40s. "
        "Likely neighbour: pod spark/hog (0.7 of the node's 1 core)."
    )


def test_a_pod_in_another_namespace_is_named_only_where_allowed():
    a_run, around = run(tasks(SLOWED_MIDWAY)), surroundings(1, 0.3, {"payroll/secret": 0.7})
    (discreet,) = findings(a_run, around)
    assert "payroll" not in repr(discreet)
    assert "a pod in another namespace" in discreet.message
    assert findings(a_run, around, name_other_namespaces=True)[0].neighbour == "payroll/secret"


def test_a_process_outside_any_pod_is_not_blamed_on_a_small_pod():
    (finding,) = findings(run(tasks(SLOWED_MIDWAY)), surroundings(1, 0.3, {"spark/small": 0.05}))
    assert finding.neighbour is None
    assert "no one pod stands out" in finding.message


def test_one_slow_executor_among_peers_costs_its_share_of_the_run():
    (finding,) = findings(run(tasks([0.3] * 21) + tasks([0.9] * 63, executor="2")))
    assert (finding.executors, finding.lost_seconds) == (["1"], 20)


@pytest.mark.parametrize(
    ("a_run", "around"),
    [
        (run(tasks([0.4] * 30), settings={"spark.kubernetes.executor.limit.cores": "400m"}), None),
        (run(tasks([0.38] * 30)), surroundings(1, 0.4, {"spark/hog": 0.6}, cpu_limit=0.4)),
    ],
)
def test_the_pods_own_limit_is_not_a_neighbour(a_run, around):
    assert [finding.reason for finding in findings(a_run, around)] == ["CPULimitThrottling"]


LOOK_ALIKES = {
    "healthy on a full node": (run(tasks(HEALTHY)), surroundings(1, 0.9, {"spark/hog": 0.1})),
    "a slow first task": (run(tasks([0.03, *HEALTHY])), None),
    "a short dip": (run(tasks([*HEALTHY, 0.3, 0.3, *HEALTHY])), None),
    "slow on an idle node": (run(tasks(SLOWED_MIDWAY)), surroundings(0.35, 0.3)),
    "Python in a log": (run(tasks(SLOW_THROUGHOUT), operators=("PythonRDD",)), None),
    "a pandas UDF in a log": (run(tasks(SLOWED_MIDWAY), operators=("ArrowEvalPython",)), None),
    "Python seen live": (run(tasks(SLOW_THROUGHOUT), operators=()), surroundings(8, 1, {"spark/hog": 7}, capacity=8)),
    "waiting for a service": (run(tasks([0.02] * 5)), None),
    "a JDBC read": (run(tasks(SLOW_THROUGHOUT), operators=("MapPartitionsRDD", "JDBCRDD")), None),
    "slow input in a log": (run(tasks(SLOWED_MIDWAY, input_bytes=1)), None),
    "input-bound on a full node": (run(tasks(SLOW_THROUGHOUT, input_bytes=1)), surroundings(1, 0.3, HOG)),
    "garbage collection": (run(tasks(SLOW_THROUGHOUT, gc_seconds=2)), surroundings(1, 0.3, HOG)),
    "fetching shuffle blocks": (run(tasks(SLOW_THROUGHOUT, fetch_wait_seconds=2)), None),
    "no reading since it began": (run(tasks(SLOWED_MIDWAY)), surroundings(1, 0.3, HOG, seconds=10)),
}


@pytest.mark.parametrize(("a_run", "around"), LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_look_alikes_raise_no_alarm(a_run, around):
    assert findings(a_run, around) == []


def test_node_statistics_settle_what_a_log_cannot():
    (finding,) = findings(run(tasks(SLOWED_MIDWAY, input_bytes=1)), surroundings(1, 0.3, HOG))
    assert finding.neighbour == "spark/hog"


def test_a_spell_older_than_the_kept_readings_is_judged_from_the_log():
    around = surroundings(0.2, 0.1, seconds=2000)
    (finding,) = findings(run(tasks(SLOWED_MIDWAY)), replace(around, readings=around.readings[100:]))
    assert (finding.reason, finding.node, finding.neighbour) == ("CPUContention", "a", None)


def test_a_spell_is_over_once_a_later_stage_runs_well():
    slow = tasks(SLOWED_MIDWAY)
    assert [one.spell.ongoing for one in find_slowed(run(slow), {})] == [True]
    later = tasks([0.9] * 8, stage=1, start=slow[-1].finished)
    assert [one.spell.ongoing for one in find_slowed(run(slow + later), {})] == [False]


def test_a_stage_of_unknown_operators_needs_node_statistics():
    assert findings(replace(run(tasks(SLOWED_MIDWAY)), stages=[])) == []


def test_a_neighbour_is_not_charged_for_the_pods_own_limit():
    (finding,) = findings(run(tasks([0.2] * 30)), surroundings(1, 0.2, {"spark/hog": 0.8}, cpu_limit=0.5))
    assert "ran 2.5x slower" in finding.message
