import asyncio
import time

import pytest

from elbowroom.controller.polling import GRACE_POLLS, MAX_PAUSE_POLLS, DriverThrottle, PollBudget, PollQueue
from tests.unit.controller.harness import in_event_loop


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


def test_a_driver_is_not_blamed_for_the_controllers_own_lag():
    throttle = DriverThrottle(poll_seconds=5)
    for started in (0, 10, 20):
        throttle.record(started, started + 6, failed=False, is_timed=False)
        assert (throttle.is_slow, throttle.next_call) == (False, started + 6)
    for started in (30, 40):
        throttle.record(started, started + 6, failed=False)
    throttle.record(80, 81, failed=False, is_timed=False)
    assert throttle.is_slow


@in_event_loop
async def test_polls_that_are_due_together_start_in_order_and_a_few_in_each_step_of_the_event_loop():
    queue, started = PollQueue(), []

    async def poll(number):
        await queue.wait_for_turn()
        started.append(number)

    polls = asyncio.gather(*map(poll, range(100)))
    for step in range(1, 21):
        await asyncio.sleep(0)
        assert len(started) <= 4 * step
    await polls
    assert started == list(range(100))


@pytest.mark.parametrize("name", ["load_limiter", "detector_limiter"])
@in_event_loop
async def test_no_routine_poll_starts_behind_a_backlog_of_loads_or_detections(name):
    limiter = getattr(queue := PollQueue(), name)
    while not limiter.locked():
        await limiter.acquire()
    turn = asyncio.create_task(queue.wait_for_turn())
    assert not (await asyncio.wait([turn], timeout=0.05))[0]
    limiter.release()
    await turn


@in_event_loop
async def test_the_queue_notices_that_the_event_loop_lags():
    queue = PollQueue()
    assert not queue.is_lagging
    for _ in range(3):
        asyncio.get_running_loop().call_soon(time.sleep, 0.2)
        await queue.wait_for_turn()
    assert queue.is_lagging
