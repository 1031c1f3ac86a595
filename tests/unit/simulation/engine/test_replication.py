"""What a replay gets wrong with nothing changed must not be shown as a policy's doing."""

import pytest
from msgspec.structs import replace

from elbowroom.api.conf.properties import ExecutorSizing
from elbowroom.errors import InputError
from elbowroom.simulation.experiment import Experiment
from elbowroom.simulation.input_model import build_input_model
from elbowroom.simulation.scenario import QueueDiscipline, SimulationScenario
from elbowroom.simulation.trace import DriverPlacement, TracedExecutor
from tests.unit.simulation.builders import GIB, NODE_CAPACITY, idle, replay, trace

EMPTY = {"a": [idle(requested=0)], "b": [idle(requested=0)]}
HALF_NODE = ExecutorSizing(executors=1, cores=1, cpu_request=0.5, memory_request=GIB)


def near(seconds):
    return pytest.approx(seconds, rel=0.02)


def with_tasks(run, *stages, ended, **fields):
    """Each stage is a list of an executor's place, a launch, seconds and success."""
    built = []
    for number, tasks in enumerate(stages):
        columns = dict(
            zip(("executors", "launched", "seconds", "succeeded"), map(list, zip(*tasks, strict=True)), strict=True)
        )
        completed, indices = max(task[1] + task[2] for task in tasks), list(range(len(tasks)))
        count = sum(columns["succeeded"])
        built.append(
            replace(run.stages[0], id=number, completed=completed, indices=indices, task_count=count, **columns)
        )
    return replace(run, stages=built, ended=ended, **fields)


def with_environment(run, **changes):
    return replace(run, environment=replace(run.environment, **changes))


def test_an_executor_that_spark_left_idle_gains_nothing_and_widens_the_interval():
    run = with_tasks(trace(on=("a", "b"), nodes=EMPTY), [(0, 20 + 5 * at, 5, True) for at in range(20)], ended=122)
    experiment = Experiment([run])
    overall = experiment.report(SimulationScenario()).overall
    assert (overall.mean_seconds.simulated, overall.core_hours.change) == (near(122), pytest.approx(0, abs=1e-4))
    assert overall.mean_seconds.low < 100
    assert "the replay of 1 run differs from the recorded time by over 5%." in " ".join(experiment.warnings)


def test_stages_that_took_turns_do_so_again():
    short, long = ([(0, 20 + 10 * at + turn, 5, True) for at in range(10)] for turn in (0, 5))
    run = with_tasks(trace(on=("a",), nodes=EMPTY), long, short[:2], [(0, 35, 0.01, True)], ended=200)
    run = replace(
        run,
        stages=[*run.stages[:2], replace(run.stages[2], submitted=130, launched=[130], completed=131, parents=(1,))],
    )
    assert replay([run])[0].seconds == near(200)


def test_the_idle_executor_is_the_one_that_is_let_go():
    executors = [TracedExecutor(id="1", added=20, removed=90), TracedExecutor(id="2", added=20)]
    tasks = [(1, 20, 400, True), (0, 20, 10, True)]
    (result,) = replay([with_tasks(trace(on=("a", "b"), nodes=EMPTY), tasks, ended=422, executors=executors)])
    assert result.core_seconds == near(85 + 417)


def test_a_moved_runs_own_failures_are_still_replayed():
    executors = [
        TracedExecutor(id="1", added=20, removed=25, was_moved=True),
        TracedExecutor(id="2", added=40, replaces="1"),
    ]
    tasks = [(0, 20, 5, False), (1, 40, 200, False), (1, 240, 10, True)]
    run = with_tasks(trace(on=("a", "b"), nodes=EMPTY), tasks, ended=252, executors=executors)
    assert replay([run])[0].task_span == near(210)


def test_a_recorded_hold_stays_unless_a_policy_or_queue_is_tried():
    held = [trace(on=("a",), nodes=EMPTY, held_seconds=600)]
    assert [
        replay(held, scenario)[0].held_seconds
        for scenario in (SimulationScenario(nodes=3), SimulationScenario(queue=QueueDiscipline.FIFO))
    ] == [600, 0]


def queued(number):
    """Its driver and executor fill the one node, so it waited for the runs before it."""
    wait, run = (
        70 * number,
        trace(f"etl-{number}", ("a",), {"a": EMPTY["a"]}, sizing=replace(HALF_NODE, cpu_request=0.4)),
    )
    (stage,), (pod,) = run.stages, run.environment.executors
    later = {"submitted": stage.submitted + wait, "completed": stage.completed + wait}
    stage = replace(stage, launched=[time + wait for time in stage.launched], **later)
    run = replace(run, stages=[stage], ended=run.ended + wait, executors=[TracedExecutor(id="1", added=20 + wait)])
    driver = DriverPlacement(node=0, cpu_request=0.6, waited=wait)
    return with_environment(run, driver=driver, executors=[replace(pod, created=5 + wait, scheduled=5 + wait)])


def test_a_drivers_wait_for_room_is_replayed_once_and_ends_on_more_nodes():
    runs = [queued(number) for number in range(3)]
    for scenario in (SimulationScenario(), SimulationScenario(queue=QueueDiscipline.FIFO)):
        assert [result.seconds for result in replay(runs, scenario)] == pytest.approx([62, 125, 188], abs=3)
    assert [result.seconds for result in replay(runs, SimulationScenario(nodes=6))] == [near(62)] * 3


def test_a_node_that_replaced_another_does_not_make_two():
    def day(name, at):
        whole = replace(HALF_NODE, cpu_request=1)
        return [
            trace(f"etl-{at + delay}", (name,), {name: EMPTY["a"]}, at=at, sizing=whole, until=300) for delay in (0, 1)
        ]

    runs = day("old", 0) + day("new", 86_400)
    assert build_input_model(runs).nodes == 1
    assert [result.seconds > 100 for result in replay(runs)] == [False, True, False, True]


def in_pool(pool, count, machine=NODE_CAPACITY):
    run = trace(pool, (f"{pool}0",), {f"{pool}{at}": EMPTY["a"] for at in range(count)}, pool=pool)
    return with_environment(run, nodes=[replace(node, machine=machine) for node in run.environment.nodes])


def test_every_pool_counts_and_keeps_a_node():
    runs = [in_pool("cpu", 4), in_pool("gpu", 1)]
    assert build_input_model(runs).nodes == 5
    assert [result.seconds for result in replay(runs, SimulationScenario(nodes=2))] == [near(62)] * 2


@pytest.mark.parametrize("is_elastic", [False, True])
def test_an_executor_whose_node_is_not_known_waits_for_none(is_elastic):
    whole = replace(HALF_NODE, executors=2, cpu_request=1)
    run = trace(on=("a", "b"), nodes=EMPTY, sizing=whole, profile=None, usable_nodes=1)
    known = replace(run.environment.nodes[0], machine=replace(NODE_CAPACITY, is_elastic=is_elastic))
    (result,) = replay([with_environment(run, nodes=[known], executors=run.environment.executors[:1])])
    assert (result.executors, result.seconds) == (2, near(42))


def test_an_autoscaled_cluster_can_be_grown_but_not_shrunk():
    runs = [in_pool("spot", 2, replace(NODE_CAPACITY, is_elastic=True))]
    assert [replay(runs, SimulationScenario(nodes=count))[0].seconds for count in (2, 4)] == [near(62)] * 2
    with pytest.raises(InputError, match="cannot shrink a cluster whose nodes are autoscaled"):
        replay(runs, SimulationScenario(nodes=1))
