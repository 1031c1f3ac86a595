import pytest
from msgspec.structs import replace

from elbowroom.analysis.interference.findings import interference_findings
from elbowroom.analysis.interference.slowdowns import find_slowdowns
from elbowroom.controller.task_history import TaskHistory
from tests.builders import START, run, tasks, threshold_detector

KEPT_BY_THE_CLIENT = 60


def follow(all_tasks):
    """Yields the current slowdowns and the findings after every tenth task."""
    history = TaskHistory()
    for count in range(10, len(all_tasks) + 1, 10):
        recent = replace(run(all_tasks[:count][-KEPT_BY_THE_CLIENT:]), complete=False)
        restored = history.restore(recent)
        slowdowns = find_slowdowns(restored, threshold_detector(), {}, {})
        findings = interference_findings(restored, slowdowns, earlier_seconds=history.dropped_seconds).findings
        current = [slowdown for slowdown in slowdowns if slowdown.is_open]
        history.record(restored, slowdowns, current, findings)
        yield current, findings


def test_a_slowdown_that_outlasts_the_kept_tasks_stays_open_and_keeps_its_whole_cost():
    polls = list(follow(tasks([0.9] * 20 + [0.3] * 200) + tasks([0.3] * 100, stage=1, start=START + 620)))
    assert all(current for current, _ in polls[2:])
    (slowdown,), (finding,) = polls[-1]
    assert slowdown.began == pytest.approx(START + 20)
    assert finding.lost_seconds == pytest.approx(600, rel=0.02)


def test_it_still_ends_when_the_tasks_recover():
    polls = list(follow(tasks([0.9] * 20 + [0.3] * 200 + [0.9] * 20)))
    assert [bool(current) for current, _ in polls[-3:]] == [True, False, False]
