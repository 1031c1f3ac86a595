import numpy as np

from elbowroom.analysis.tasks import task_table
from elbowroom.cli.report.timeline import BarKind, bars_of
from elbowroom.spark.run import TaskFailure
from tests.unit.analysis.breakdown.builders import MIB, run_of, step
from tests.unit.cli.report.builders import large_run


def test_each_core_gets_a_track_though_a_tasks_end_is_noted_late():
    run = run_of([step(1)] * 9, cores=3)
    for task in run.tasks:
        task.finished += 0.02
    assert bars_of(task_table(run), {"1": 0}, 64).track.tolist() == [0] * 3 + [1] * 3 + [2] * 3


def test_a_bar_shows_what_its_task_spent_most_on_or_how_it_ended():
    steps = {
        BarKind.CPU: step(1),
        BarKind.DISK: step(1, cpu=0.1, disk_spill_bytes=MIB),
        BarKind.NETWORK: step(1, cpu=0.1, fetch_wait_seconds=0.8),
        BarKind.UNEXPLAINED: step(1, cpu=0.1),
        BarKind.WASTED: step(1, succeeded=False, failure=TaskFailure("TaskKilled")),
        BarKind.FAILED: step(1, succeeded=False, failure=TaskFailure("ExceptionFailure")),
    }
    assert bars_of(task_table(run_of(list(steps.values()))), {"1": 0}, 64).kind.tolist() == list(steps)


def test_merging_keeps_the_count_a_failure_and_a_straggler():
    steps = [step(0.1)] * 500 + [step(30)] + [step(0.1)] * 250 + [step(0.05, succeeded=False)] + [step(0.1)] * 250
    table = task_table(run_of(steps))
    bars = bars_of(table, {"1": 0}, 64, max_bars=50)
    assert 25 < len(bars.row) <= 50
    assert bars.count.sum() == len(steps)
    assert bars.count[bars.row == 500].tolist() == [1]
    assert bars.row[bars.kind == BarKind.FAILED].tolist() == [751]
    assert np.allclose(bars.began[1:] - bars.ended[:-1], 0, atol=1e-4)


def test_merging_never_crosses_tracks_and_leaves_out_hidden_executors():
    bars = bars_of(task_table(large_run(400, executors=4, cores=2)), {"1": 0, "3": 1}, 64, max_bars=1)
    assert (bars.lane.tolist(), bars.track.tolist(), bars.count.sum()) == ([0, 0, 1, 1], [0, 1, 0, 1], 200)
