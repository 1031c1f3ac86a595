from elbowroom.api.policy import AdmissionPolicy
from elbowroom.scheduling.admission.hold_queue import HeldApplication, due_for_release, held_application, release_order
from tests.builders import application


def held(name, namespace="a", since=0, until=900):
    return HeldApplication(application(name=name, namespace=namespace), since, until, interval=15)


def names(queue):
    return [entry.application.name for entry in queue]


def test_releases_are_round_robin_across_namespaces_and_oldest_first():
    queue = [held("late", since=5), held("early", since=1), held("other", "b", since=9)]
    assert names(release_order(queue, {}, 100)) == ["early", "late", "other"]
    assert names(release_order(queue, {"a": 50}, 100)) == ["other", "early", "late"]


def test_nothing_is_released_too_soon_after_the_last_release():
    assert release_order([held("next")], {"b": 90}, 100) == []


def test_a_crowd_with_one_limit_leaves_one_by_one_and_in_time():
    queue, times = [held(f"job{number}") for number in range(10)], [0]
    for now in range(901):
        for entry in due_for_release(queue, times[-1], now):
            queue.remove(entry)
            times.append(now)
    assert times[1:] == list(range(765, 901, 15))


def test_a_forged_limit_does_not_outlast_the_policys():
    for mark in ("2999-01-01T00:00:00Z", "never"):
        job = application(annotations={"elbowroom.io/held-until": mark}, suspend=True)
        assert held_application(job, AdmissionPolicy(max_hold="1m")).until == 60
