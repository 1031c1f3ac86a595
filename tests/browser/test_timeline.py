"""What the timeline paints, and how it answers the pointer and the keys."""

import json
import re

import pytest

from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.run import TaskFailure
from tests.unit.analysis.breakdown.builders import run_of, step
from tests.unit.cli.report.builders import STEERED_DIAGNOSIS, STEERED_LOG, html_of, large_run


def ruler(tab, run):
    """From a moment to its column, going by where the first stage begins and the last ends."""
    xs = tab.painted("critical").xs
    began, ended = run.stages[0].submitted, max(task.finished for task in run.tasks)
    return lambda moment: xs[0] + (moment - began) / (ended - began) * (xs[-1] - xs[0])


def middle(values):
    return (values[0] + values[-1]) / 2


def test_tasks_and_contention_are_painted_where_they_happened(opened, report, elbowroom, logs):
    run, tab = read_run(str(logs / "noisy.zstd")), opened(report(logs / "noisy.zstd"))
    (period,) = json.loads(elbowroom("diagnose", logs / "noisy.zstd", "-o", "json").stdout)["findings"][0]["periods"]
    x, band = ruler(tab, run), tab.painted("contention")
    assert (band.xs[0], band.xs[-1]) == pytest.approx((x(period["began"]), x(period["ended"])), abs=3)
    y = round(middle(tab.painted("good").ys))
    columns = {column for colour in ("cpu", "unexplained") for column in tab.painted(colour, y).xs}
    assert all(round(x((task.launched + task.finished) / 2)) in columns for task in run.tasks)
    task = run.tasks[20]
    details = tab.point_at(x((task.launched + task.finished) / 2), y)
    assert details.startswith(f"Task {task.id} of stage 0 {task.finished - task.launched:.1f}s on executor 1")
    assert f"CPU contention {period['slowdown']:.1f}x slower" in details


def test_a_healthy_run_has_no_warning_painted(opened, report, logs):
    tab = opened(report(logs / "clean.zstd"))
    assert len(tab.painted("cpu").xs) > 500
    assert tab.painted("contention").xs == tab.painted("failed").xs == []


def test_a_move_leads_from_the_contended_lane_to_the_replacements(opened, report):
    run, tab = read_run(str(STEERED_LOG)), opened(report(STEERED_LOG, "--diagnosis", STEERED_DIAGNOSIS))
    x, arrivals, band = ruler(tab, run), tab.painted("good"), tab.painted("contention")
    left, came = run.executors[0].removed, run.executors[1].added
    assert arrivals.xs[-1] == pytest.approx(x(came), abs=4)
    assert "Likely neighbour: spark/encoder" in tab.point_at(middle(band.xs), band.ys[0] + 2)
    assert "Moved: executor 1 By Elbowroom." in tab.point_at(x((left + came) / 2), arrivals.ys[-1])
    assert re.match(r"Executor 2 1 core on node-\d Added at", tab.point_at(20, arrivals.ys[-1]))


def test_one_failed_task_among_100_000_is_seen_and_can_be_zoomed_in_on(opened):
    run = large_run(100_000, executors=1_000, stages=10)
    task = run.tasks[54_321]
    task.succeeded, task.failure = False, TaskFailure("ExceptionFailure", "no such customer")
    tab = opened(html_of(run))
    assert len(tab.painted("cpu").ys) > 200
    assert tab.page.locator("*").count() < 1_500
    cross = tab.painted("failed")
    x, y = middle(cross.xs), middle(cross.ys)
    assert x == pytest.approx(ruler(tab, run)(task.finished), abs=3)
    tab.drag((x - 40, y - 5), (x + 40, y + 5))
    assert tab.shown().startswith("23 executors")
    bar = tab.painted("failed")
    details = tab.point_at(middle(bar.xs), middle(bar.ys))
    assert details.startswith("Task 54321 of stage 5 failed")
    assert details.endswith("ExceptionFailure: no such customer")


def test_buttons_and_keys_zoom_and_go_from_task_to_task(opened):
    tab = opened(html_of(run_of([step(1)] * 80, cores=2)))
    whole = tab.shown()
    assert whole == "1 executor, from 0ms to 40.0s"
    for name in ("Zoom in", "Later"):
        tab.page.get_by_role("button", name=name).click()
    assert tab.shown() == "1 executor, from 20.0s to 40.0s"
    assert tab.press("0", "ArrowRight").startswith("Task 0 of stage 0")
    assert tab.shown() == whole
    assert tab.press("ArrowRight", "ArrowDown").startswith("Task 3 of stage 0")
    assert tab.press(*"+++", *["ArrowRight"] * 9).startswith("Task 21 of stage 0")
    began, ended = map(float, re.findall(r"([\d.]+)s", tab.shown()))
    assert (ended - began, began < 10.5 < ended) == (pytest.approx(5, abs=0.11), True)


def test_pointing_at_a_stage_dims_the_others_tasks(opened):
    tab = opened(html_of(run_of([step(1)] * 10, [step(1)] * 10)))
    every, stages = tab.painted("cpu").xs, tab.painted("critical")
    assert tab.point_at(stages.xs[-20], stages.ys[2]) == "Stage 1 10 tasks in 10.0s On the critical path"
    assert tab.painted("cpu").xs[0] == pytest.approx(middle(every), abs=2)
