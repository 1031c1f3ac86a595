import pytest
from msgspec.structs import replace

from elbowroom.api.conf.properties import ExecutorSizing
from elbowroom.simulation.engine import scheduler
from elbowroom.simulation.engine.replication import DeadlockError
from elbowroom.simulation.scenario import ScoringStrategy, SimulationScenario
from tests.unit.simulation.builders import GIB, busy, idle, replay, trace, under


def span(traces, scenario, seed=0):
    return replay(traces, scenario, seed)[0].task_span


def near(seconds):
    return pytest.approx(seconds, rel=0.01)


def test_the_recorded_policy_changes_nothing():
    (result,) = replay([trace(on=("hot", "calm"), seconds={"hot": 2, "calm": 1}, tasks=(30, 6))])
    assert (result.task_span, result.seconds, result.core_seconds, result.moves) == (near(24), near(46), near(82), 0)


def test_steering_takes_the_old_nodes_contention_out_of_the_tasks_and_the_start():
    (result,) = replay([trace()], under("Steer"))
    assert (result.task_span, result.seconds) == (near(20), near(5 + 7.5 + 20 + 2))


def test_without_steering_a_steered_run_would_have_met_the_hot_node():
    steered = trace(on=("calm",), seconds=1, is_steered=True)
    assert (span([steered], under("Observe")), span([steered], SimulationScenario())) == (near(40), near(20))


@pytest.mark.parametrize(
    "scenario",
    [under("Observe"), under(placement={"percent": 0}), under(selector={"matchLabels": {"team": "other"}})],
    ids=["observe", "control", "not selected"],
)
def test_a_policy_that_would_not_steer_the_run_changes_nothing(scenario):
    assert span([trace(labels={"team": "etl"})], scenario) == near(40)


def test_selectors_see_the_runs_labels_and_its_namespaces():
    selectors = {"selector": {"matchLabels": {"team": "etl"}}, "namespaceSelector": {"matchLabels": {"tier": "batch"}}}
    run = trace(labels={"team": "etl"}, fields={"namespace_labels": {"tier": "batch"}})
    assert span([run], under(**selectors)) == near(20)


@pytest.mark.parametrize("how", [{"is_ignored": True}, {"scheduler": "yunikorn"}])
def test_what_the_operator_leaves_alone_is_left_alone(how):
    assert span([trace(**how)], under("Steer")) == near(40)


def test_steering_is_decided_by_the_scheduling_package(monkeypatch):
    monkeypatch.setattr(scheduler, "executor_patch", lambda *_, **__: [])
    assert span([trace(can_resize=False)], under("Steer")) == near(40)


@pytest.mark.parametrize(
    ("strategy", "seconds"),
    [(ScoringStrategy.SPREAD, 40), (ScoringStrategy.BIN_PACKING, 20), (ScoringStrategy.LOAD_AWARE, 20)],
)
def test_each_scoring_strategy_chooses_its_node(strategy, seconds):
    assert span([trace()], SimulationScenario(scheduler=strategy)) == near(seconds)


def test_the_random_strategy_takes_either_node_and_a_seed_fixes_which():
    spans = [
        [round(span([trace()], SimulationScenario(scheduler=ScoringStrategy.RANDOM), seed)) for seed in range(12)]
        for _ in "ab"
    ]
    assert (set(spans[0]), spans[0]) == ({20, 40}, spans[1])


def test_a_policys_random_share_sends_some_executors_to_the_hot_node():
    scenario = under(placement={"randomPercent": 100}, resizes={"enabled": False}, moves={"enabled": False})
    assert {round(span([trace(f"etl-{number}")], scenario)) for number in range(12)} == {20, 40}


def test_under_the_recorded_policies_a_randomly_placed_executor_keeps_its_node():
    drawn = trace(is_steered=True, drawn=True)
    assert (span([drawn], SimulationScenario()), span([drawn], under("Steer"))) == (near(40), near(20))


def test_replayed_executors_slow_each_other():
    spread = trace(on=("a", "b"), nodes={"a": [idle(requested=10)], "b": [idle(requested=0)]}, seconds=1)
    assert span([spread], SimulationScenario(scheduler=ScoringStrategy.BIN_PACKING)) == near(20)


def test_an_executor_may_use_only_its_own_pool():
    def confined(run, usable, pool):
        nodes = [replace(node, is_usable=node.name == usable) for node in run.environment.nodes]
        return replace(run, environment=replace(run.environment, nodes=nodes, usable_nodes=1, pool=pool))

    runs = [
        confined(trace(can_resize=False), "hot", "gpu"),
        confined(trace("other", on=("calm",), at=500), "calm", "cpu"),
    ]
    assert span(runs, under("Steer")) == near(40)


def test_spark_pods_that_no_trace_has_stay_as_neighbours():
    theirs = replace(idle(requested=0), spark_cpu=100, spark_cpu_requests=50)  # Half of the requests are its own.
    assert span([trace(nodes={"hot": [theirs], "calm": [idle()]})], under("Steer")) == near(20)


def test_a_wait_that_the_nodes_do_not_explain_is_kept():
    run = trace(on=("calm",), seconds=1)
    late = [replace(pod, scheduled=15) for pod in run.environment.executors]
    shifted = replace(run, environment=replace(run.environment, executors=late))
    assert replay([shifted])[0].seconds == near(42)


WHOLE_NODE = ExecutorSizing(executors=1, cores=1, cpu_request=0.9, memory_request=GIB)
TWO_NODES = {"a": [idle(requested=0)], "b": [idle(requested=0)]}


def test_on_fewer_nodes_one_run_waits_for_the_other():
    runs = [trace(node, on=(node,), nodes=TWO_NODES, sizing=WHOLE_NODE) for node in TWO_NODES]
    assert [result.seconds for result in replay(runs, SimulationScenario(nodes=1))] == [
        near(62),
        pytest.approx(62 + 57, abs=1.5),
    ]


def test_added_nodes_are_empty_and_so_attract_executors():
    assert span([trace(nodes={"hot": [busy()], "calm": [idle(requested=10)]})], SimulationScenario(nodes=3)) == near(20)


def test_a_larger_cluster_gives_a_run_the_executors_that_it_never_got():
    wanting = trace(on=("a",), nodes={"a": [idle(requested=0)]}, sizing=replace(WHOLE_NODE, executors=2))
    assert (span([wanting], SimulationScenario()), span([wanting], SimulationScenario(nodes=2))) == (near(40), near(20))


def test_a_run_that_could_never_start_is_named():
    with pytest.raises(DeadlockError, match=r"1 run would never end, such as spark/etl, because no node has room"):
        replay([trace(sizing=replace(WHOLE_NODE, cpu_request=4))], under("Steer"))
