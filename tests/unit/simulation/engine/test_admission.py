import pytest

from elbowroom.api.conf.properties import ExecutorSizing
from elbowroom.simulation.engine import admission as simulated_admission
from elbowroom.simulation.scenario import QueueDiscipline, SimulationScenario
from tests.unit.simulation.builders import GIB, busy, idle, replay, trace, under

FOR_A_WHILE = {"hot": [busy(), idle(200, requested=0)]}
PREDICTED = {"predicted": (30, 40, 50)}


def holding(mode="Enforce", **admission):
    return under(mode, admission={"rules": [{"action": "Hold", "risk": "High"}]} | admission)


def test_a_run_is_held_until_its_node_is_seen_to_be_idle():
    (result,) = replay([trace(nodes=FOR_A_WHILE)], holding())
    assert 200 <= result.held_seconds <= 225
    assert (result.task_span, result.seconds - result.held_seconds) == pytest.approx((20, 34.5), rel=0.01)


@pytest.mark.parametrize(
    ("run", "scenario", "held"),
    [
        (trace(nodes=FOR_A_WHILE), holding(maxHold="1m"), 60),
        (trace(nodes=FOR_A_WHILE, deadline_seconds=140, fields=PREDICTED), holding(), 100),
        (trace(nodes=FOR_A_WHILE), holding("Steer"), 0),
        (trace(nodes=FOR_A_WHILE, hold_obstacle="Kueue decides when it starts"), holding(), 0),
        (trace(), holding(), 0),
    ],
    ids=["limit", "deadline", "not enforced", "cannot be held", "a calm node"],
)
def test_a_hold_lasts_as_the_operators_would(run, scenario, held):
    assert replay([run], scenario)[0].held_seconds == pytest.approx(held, abs=simulated_admission.POLL_SECONDS)


def test_a_recorded_hold_is_lifted_under_a_policy_with_none():
    (result,) = replay([trace(held_seconds=300)], under("Observe"))
    assert (result.held_seconds, result.seconds) == (0, pytest.approx(62, rel=0.01))


@pytest.mark.parametrize("rule", [{"runtimeOver": "30s"}, {"coreHoursOver": 0.001}, {"missesDeadline": True}])
def test_rules_on_runtime_deny_by_the_recorded_prediction(rule):
    runs = [trace("known", deadline_seconds=30, fields=PREDICTED), trace("new", deadline_seconds=30, at=1)]
    denied = [
        result.is_denied for result in replay(runs, under("Enforce", admission={"rules": [{"action": "Deny"} | rule]}))
    ]
    assert denied == [True, False]


def test_holds_are_decided_by_the_scheduling_package(monkeypatch):
    monkeypatch.setattr(simulated_admission, "match_rules", lambda *_: None)
    assert replay([trace(nodes=FOR_A_WHILE)], holding())[0].held_seconds == 0


@pytest.mark.parametrize(
    ("queue", "order"),
    [(QueueDiscipline.FIFO, "abcd"), (QueueDiscipline.FAIR, "adbc"), (QueueDiscipline.SHORTEST_FIRST, "acdb")],
)
def test_each_queue_starts_runs_in_its_own_order_as_room_comes(queue, order):
    nodes = {"x": [idle(requested=0)], "y": [idle(requested=0)]}
    whole = ExecutorSizing(executors=1, cores=1, cpu_request=1, memory_request=GIB)

    def run(name, at, namespace, predicted, tasks=20, on="y"):
        fields = {"predicted": (predicted,) * 3}
        return trace(name, (on,), nodes, (tasks,), at=at, namespace=namespace, sizing=whole, fields=fields)

    runs = [run("long", 0, "etl", 1, 500, "x"), run("a", 1, "etl", 1)]
    runs += [run("b", 2, "etl", 90), run("c", 3, "etl", 10), run("d", 4, "ml", 50)]
    starts = dict(
        zip("abcd", (result.first_task for result in replay(runs, SimulationScenario(queue=queue))[1:]), strict=True)
    )
    assert "".join(sorted(starts, key=starts.get)) == order
