import pytest
from msgspec.structs import replace

from elbowroom.api.node_load import ResourceUsage
from elbowroom.scheduling.remediation.context import gain_and_cost
from elbowroom.spark.run import Executor, RunningTask
from tests.builders import load, pod, run
from tests.unit.scheduling.remediation.builders import (
    DECOMMISSIONING,
    NOW,
    PEER,
    TASKS,
    context_for,
    stage,
)


def test_shuffle_output_is_a_cost_unless_a_peer_can_take_it():
    assert gain_and_cost(context_for(peers=[PEER], settings=DECOMMISSIONING)) == pytest.approx((25, 15))
    assert gain_and_cost(context_for(peers=[PEER])) == pytest.approx((25, 24.5))


@pytest.mark.parametrize(("grace", "cost"), [(30, 19.75), (60, 15)])
def test_only_what_can_be_handed_over_within_the_grace_period_is_saved(grace, cost):
    leaving = {"own": {"shuffle_write_bytes": 3 * 10**9}, "pod": pod(spec={"terminationGracePeriodSeconds": grace})}
    assert gain_and_cost(context_for(peers=[PEER], settings=DECOMMISSIONING, **leaving))[1] == pytest.approx(cost)


def test_a_destination_with_little_to_spare_gains_less():
    crowded = {"b": load(0.6, requested=1, cpu=ResourceUsage(1, 0.6))}
    assert gain_and_cost(context_for(loads=crowded, pod=pod(cpu="100m")))[0] == pytest.approx(65)


@pytest.mark.parametrize(("written", "cost"), [(len(TASKS), 49), (10**9, 1049)])
def test_shuffle_output_of_tasks_that_are_no_longer_kept_is_a_cost(written, cost):
    seconds = 1000 + sum(task.finished - task.launched for task in TASKS)
    own = Executor(id="1", task_seconds=seconds, shuffle_write_bytes=written)
    assert gain_and_cost(context_for(run=replace(run(TASKS), executors=[own])))[1] == pytest.approx(cost)


def test_cached_blocks_and_running_tasks_are_costs():
    assert gain_and_cost(context_for(own={"cached_blocks": 10}))[1] == pytest.approx(59)
    assert gain_and_cost(context_for(running=[RunningTask(99, 0, "1", NOW - 30)]))[1] == pytest.approx(59)


def test_a_remote_shuffle_service_keeps_the_shuffle_output():
    celeborn = {"spark.shuffle.manager": "org.apache.spark.shuffle.celeborn.SparkShuffleManager"}
    assert gain_and_cost(context_for(settings=celeborn))[1] == pytest.approx(30)


def test_in_the_last_wave_the_stage_waits_for_the_whole_of_the_longest_lost_task():
    peers = [Executor(id=str(number), cores=1) for number in range(2, 11)]
    running = [RunningTask(99, 0, "1", NOW - 300), RunningTask(100, 0, "1", NOW - 30)]

    def added_cost(stages):
        with_tasks, without = (context_for(peers=peers, stages=stages, running=tasks) for tasks in (running, []))
        return gain_and_cost(with_tasks)[1] - gain_and_cost(without)[1]

    assert added_cost([stage(100, num_active_tasks=2)]) == pytest.approx(11)
    assert added_cost([stage(2, num_active_tasks=2)]) == pytest.approx(100)
