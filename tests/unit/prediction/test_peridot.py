import pytest

from elbowroom.prediction.peridot import MetricSummary, fit_peridot, stage_table
from tests.unit.prediction.builders import StageSpec, run_of, scan


def test_variable_groups_scale_in_waves_and_the_rest_is_constant():
    runs = [run_of(scan(blocks, 5), StageSpec("save", [seconds])) for blocks, seconds in ((4, 2), (8, 4))]
    model = fit_peridot(runs, [1, 2])
    assert (model.constant_seconds, list(model.variable)) == (10 + 3, [0])
    assert model.seconds(10, cores=16) == 13 + 3 * 5  # 40 tasks take three waves.


def test_overlapping_stages_form_one_group():
    run = run_of(scan(1), StageSpec("load", [9.0], beside_last=True), StageSpec("join", [1.0]))
    assert [row.group for row in stage_table(run)] == [0, 0, 1]


def test_the_table_gives_mean_and_median_of_tasks_that_succeeded():
    run = run_of(StageSpec("map", [1.0, 2.0, 6.0, 50.0]))
    run.tasks[3].succeeded = False
    for task in run.tasks:
        task.run_seconds -= 0.5
        task.deserialize_seconds, task.cpu_seconds = 0.2, None
    metrics = stage_table(run)[0].metrics
    assert (metrics["run"], metrics["cpu"]) == (MetricSummary(mean=2.5, median=1.5), None)
    assert metrics["schedulerDelay"].mean == pytest.approx(0.3)
