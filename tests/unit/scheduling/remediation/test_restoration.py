import pytest

from elbowroom.api.resizes import ActiveResize, ContainerResize, CpuResources
from elbowroom.scheduling.remediation.restoration import (
    RecentUse,
    lender_resources,
    restored_resources,
    why_restore,
    with_changes,
)


def change(pod, before, after):
    before, after = (CpuResources(*each) if isinstance(each, tuple) else CpuResources(each) for each in (before, after))
    return ContainerResize(namespace="spark", pod=pod, uid=pod, container="main", before=before, after=after)


def entry(*changes):
    return ActiveResize(namespace="spark", pod="exec", node="a", node_cores=8, time=0, changes=list(changes))


RAISE, LIMIT, CAP = change("exec", 1, 4), change("exec", (1, 1.5), (1, 4)), change("hog", 1, (1, 1))


def test_two_executors_borrow_from_one_pod_and_each_returns_its_own_loan():
    loans = change("reserve", 2, 1.5), change("reserve", 1.5, 0.5)
    active = with_changes(with_changes({}, "first", entry(loans[0])), "second", entry(loans[1]))
    assert lender_resources(active, loans[1]) == CpuResources(0.5)
    (first,), (second,) = (each.changes for each in active.values())
    assert restored_resources({"second": active["second"]}, first, CpuResources(0.5), 8) == CpuResources(1)
    assert restored_resources({}, second, CpuResources(1), 8) == CpuResources(2)


def test_a_second_resize_keeps_what_the_pod_goes_back_to():
    assert with_changes({"exec": entry(change("exec", 1, 2))}, "exec", entry(change("exec", 2, 4))) == {
        "exec": entry(RAISE)
    }


@pytest.mark.parametrize(
    ("made", "current", "restored"),
    [
        (RAISE, (4,), (1, None)),
        (RAISE, (1,), (1, None)),
        (RAISE, (6,), (6, None)),
        (LIMIT, (1, 4), (1, 1.5)),
        (CAP, (1, 1), (1, 8)),
        (CAP, (1, 3), (1, 3)),
        (CAP, (1,), (1, None)),
        (change("hog", (1, 5), (1, 1)), (1, 1), (1, 5)),
    ],
)
def test_restoring_can_be_repeated_and_keeps_someone_elses_change(made, current, restored):
    assert restored_resources({}, made, CpuResources(*current), 8) == CpuResources(*restored)


@pytest.mark.parametrize(
    ("changes", "peaks", "is_contested", "now", "is_restored"),
    [
        ([RAISE], {"exec": 3.5}, True, 600, False),
        ([RAISE], {"exec": 3.5}, False, 600, True),
        ([RAISE], {"exec": 3.5}, False, 60, False),
        ([RAISE], {"exec": 0.5}, True, 600, True),
        ([RAISE], {}, False, 600, False),
        ([RAISE, change("lender", 2, 1)], {"exec": 3.5, "lender": 1.1}, True, 20, True),
        ([LIMIT], {"exec": 3}, False, 600, False),
        ([LIMIT], {"exec": 0.5}, False, 600, True),
        ([CAP], {"exec": 1, "hog": 1}, False, 600, False),
        ([CAP], {"exec": 1, "hog": 0.2}, False, 600, True),
        ([CAP], {"exec": 0.01, "hog": 1}, False, 600, True),
    ],
)
def test_cpu_is_given_back_once_it_is_not_needed(changes, peaks, is_contested, now, is_restored):
    use = RecentUse(peaks=peaks, requests={"lender": 1}, is_contested=is_contested)
    assert bool(why_restore("exec", entry(*changes), use, now)) is is_restored
