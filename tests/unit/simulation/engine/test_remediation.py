import pytest
from msgspec.structs import replace

from elbowroom.api.conf.properties import Resilience
from elbowroom.scheduling.remediation.decision import MoveDecision
from elbowroom.simulation.engine import remediation
from elbowroom.simulation.scenario import ScoringStrategy
from elbowroom.simulation.trace import RequestChange
from tests.unit.simulation.builders import busy, idle, replay, trace, under

ARRIVES = 60
NODES = {"a": [idle(requested=0), busy(ARRIVES)], "b": [idle()]}


def disturbed(tasks=(200,), name="etl", nodes=NODES, **environment_fields):
    """Recorded on b, where a task takes a second. Left to itself, the scheduler would choose a."""
    return trace(name, on=("b",), nodes=nodes, tasks=tasks, seconds=1, scheduler="other", **environment_fields)


def spread(mode="Steer", resizes=False, **spec):
    return replace(under(mode, resizes={"enabled": resizes}, **spec), scheduler=ScoringStrategy.SPREAD)


def test_a_neighbour_slows_the_tasks_from_its_arrival():
    (result,) = replay([disturbed()], spread("Observe"))
    assert (result.task_span, result.moves) == (pytest.approx(40 + 2 * 160, rel=0.01), 0)


def test_a_move_costs_the_time_to_find_the_neighbour_and_to_restart():
    (result,) = replay([disturbed()], spread())
    found, restart = 22.5, 3 + 15
    assert (result.task_span, result.moves) == (pytest.approx(200 + found / 2 + restart, abs=3), 1)


def test_lost_shuffle_files_are_written_again():
    without, with_shuffle = (replay([disturbed(tasks)], spread())[0].task_span for tasks in [(400,), (399, 1)])
    assert with_shuffle - without == pytest.approx(40 + 11, abs=3)


@pytest.mark.parametrize(
    ("run", "scenario"),
    [
        (disturbed((60,)), spread()),
        (disturbed(), spread(moves={"maxPerAttempt": 0})),
        (disturbed(), spread(moves={"enabled": False})),
        (disturbed(asks_not_to_be_disrupted=True), spread()),
        (disturbed(is_tied=True), spread()),
        (disturbed(resilience=Resilience(is_streaming=True)), spread()),
        (disturbed(resilience=Resilience(max_executor_failures=1)), spread()),
        (disturbed(nodes=NODES | {"b": [idle(), idle(ARRIVES, requested=90)]}), spread()),
    ],
    ids=["nearly done", "no budget", "off", "do not disrupt", "tied", "streaming", "near failure", "no room"],
)
def test_an_executor_stays_where_the_operator_would_leave_it(run, scenario):
    assert replay([run], scenario)[0].moves == 0


def test_the_clusters_budget_is_shared_among_runs():
    runs = [
        disturbed(name=name, nodes={f"{name}/a": NODES["a"], "b": NODES["b"]}, pool=name, at=at)
        for name, at in (("first", 0), ("second", 300))
    ]
    counts = [[result.moves for result in replay(runs, spread(moves={"maxPerCluster": most}))] for most in (1, 2)]
    assert counts == [[1, 0], [1, 1]]


def test_moves_are_decided_by_the_scheduling_package(monkeypatch):
    monkeypatch.setattr(remediation, "decide_move", lambda _: MoveDecision(False, "NotWorthIt", ""))
    assert replay([disturbed()], spread())[0].moves == 0


def test_a_resize_comes_first_and_gives_the_executor_its_larger_share_of_the_node():
    (result,) = replay([disturbed()], spread(resizes=True, moves={"enabled": False}))
    found = 22.5
    assert (result.task_span, result.resizes) == (pytest.approx(40 + found + (160 - found / 2) / 0.75, abs=3), 1)


def test_an_executor_that_cannot_be_resized_is_moved():
    (result,) = replay([disturbed(can_resize=False)], spread(resizes=True))
    assert (result.resizes, result.moves) == (0, 1)


def test_what_a_recorded_resize_gained_is_taken_out_of_the_tasks():
    resized = trace(nodes={"hot": [busy()]}, tasks=(30,), seconds=4 / 3, resizes=[RequestChange("1", 10, 0.75)])
    assert replay([resized], spread("Observe"))[0].task_span == pytest.approx(2 * 30, rel=0.02)
