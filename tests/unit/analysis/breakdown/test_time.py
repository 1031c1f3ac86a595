import pytest
from msgspec.structs import astuple

from elbowroom.analysis.breakdown.time import break_down
from elbowroom.analysis.tasks import task_table
from tests.builders import START
from tests.unit.analysis.breakdown.builders import MIB, run_of, step, table_of, with_a_replacement


def test_wall_time_separates_tasks_from_pods_scheduling_and_the_driver():
    run = run_of([step(2)] * 3, [step(4)], gap=5)
    run.started, run.ended = START - 20, run.ended + 1
    run.stages[1].submitted -= 2
    assert astuple(break_down(task_table(run)).wall_seconds) == (10, 20, 2, 9)


def test_the_wait_for_a_replacement_is_a_wait_for_executors():
    assert astuple(break_down(with_a_replacement(30)).wall_seconds) == (8, 30, 0, 0)


@pytest.mark.parametrize(
    ("task", "options", "bottleneck", "ideal"),
    [
        (step(10), {}, "cpu", 20),
        (step(10, 0.9, fetch_wait_seconds=9), {}, "network", 18),
        (step(10, 2, shuffle_write_seconds=8), {}, "disk", 16),
        (step(10, 0.9, disk_spill_bytes=MIB), {}, "disk", 18),
        (step(10, 0.9, input_bytes=MIB), {}, "network", 18),
        (step(10, 0.9, output_bytes=MIB), {"settings": {"spark.master": "local[2]"}}, "disk", 18),
        (step(10, 0.9, input_bytes=MIB), {"operators": ("PythonRDD",)}, "cpu", 20),
    ],
)
def test_the_resource_with_the_longest_ideal_time_binds(task, options, bottleneck, ideal):
    (stage,) = break_down(table_of([task] * 4, cores=2, **options)).stages
    assert (stage.bottleneck, stage.ideal_seconds[bottleneck]) == (bottleneck, ideal)


@pytest.mark.parametrize(
    ("task", "expected"),
    [(step(10, 1), "waits for a CPU"), (step(10, input_bytes=MIB) | {"cpu_seconds": None}, "no CPU times")],
)
def test_time_that_nothing_explains_names_no_bottleneck(task, expected):
    breakdown = break_down(table_of([task] * 4))
    assert breakdown.stages[0].bottleneck is None
    assert [expected in note for note in breakdown.unmeasured] == [True]


def test_timers_that_overlap_still_add_up_to_the_task():
    parts = table_of([step(10, 9, gc_seconds=4, shuffle_write_seconds=5, fetch_wait_seconds=-1)]).parts
    assert {part: seconds[0] for part, seconds in parts.items() if seconds[0]} == {"gc": 4, "cpu": 6}


def test_a_wait_saves_only_what_it_adds_to_the_stage():
    tasks = [step(10, 9, gc_seconds=1), step(8, 2, fetch_wait_seconds=6)]
    saved = break_down(table_of(tasks, cores=2)).blocked_seconds
    assert (saved["gc"], saved["shuffleFetch"]) == (1, 0)


def test_the_shorter_of_two_stages_side_by_side_is_not_critical():
    run = run_of([step(10)], [step(3)], [step(1)], cores=2)
    run.tasks[1].launched, run.tasks[1].finished = run.stages[1].submitted, run.stages[1].completed = START, START + 3
    assert {stage.id: stage.is_critical for stage in break_down(task_table(run)).stages} == {0: True, 1: False, 2: True}


@pytest.mark.parametrize(
    ("position", "metrics", "cause"),
    [
        (4, {"input_bytes": 5 * MIB}, "dataSkew"),
        (0, {"input_bytes": 5 * MIB}, "dataSkew"),
        (0, {}, "warmUp"),
        (4, {"cpu": 1, "gc_seconds": 4}, "gc"),
        (4, {"cpu": 1, "fetch_wait_seconds": 4}, "network"),
        (4, {"cpu": 1, "shuffle_write_seconds": 4}, "disk"),
        (4, {"cpu": 1, "input_bytes": 0}, "waiting"),
        (4, {}, "unknown"),
    ],
)
def test_a_straggler_has_one_cause(position, metrics, cause):
    tasks = [step(1, input_bytes=MIB)] * 8
    tasks[position] = step(5, **{"input_bytes": MIB} | metrics)
    assert [astuple(one) for one in break_down(table_of(tasks)).stragglers] == [(cause, 1, 4, [0])]


def test_a_few_rows_beside_empty_partitions_are_not_skew():
    (straggler,) = break_down(table_of([step(3, shuffle_read_bytes=59), *[step(1)] * 7])).stragglers
    assert straggler.cause == "warmUp"
