from elbowroom.controller.polling import GRACE_POLLS, MAX_PAUSE_POLLS, DriverThrottle, PollBudget


def test_a_broken_driver_is_called_ever_less_often_up_to_a_limit_and_at_once_when_it_recovers():
    throttle, calls = DriverThrottle(poll_seconds=1), []
    for now in range(100, 200):
        if now >= throttle.next_call:
            throttle.record(now, now, failed=True)
            calls.append(now - 100)
            assert throttle.is_failing == (now - 100 >= GRACE_POLLS)
    assert calls[:GRACE_POLLS] == list(range(GRACE_POLLS))
    assert calls[-1] - calls[-2] == MAX_PAUSE_POLLS
    throttle.record(200, 200, failed=False)
    assert (throttle.next_call, throttle.is_failing) == (200, False)


def test_a_driver_is_slow_only_from_its_second_slow_answer():
    throttle = DriverThrottle(poll_seconds=5)
    throttle.record(0, 6, failed=False)
    assert (throttle.is_slow, throttle.next_call) == (False, 6)
    throttle.record(10, 15, failed=False)
    assert (throttle.is_slow, throttle.next_call) == (True, 35)


def test_polling_slows_only_on_a_large_cluster():
    small, large = PollBudget(running=25, attempts=80), PollBudget(running=500, attempts=2000)
    assert [(budget.polls_per_attempt(is_running=True), budget.tasks_per_driver) for budget in (small, large)] == [
        (1, 3000),
        (2, 150),
    ]
