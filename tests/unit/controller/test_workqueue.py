import asyncio

from elbowroom.controller.workqueue import WorkQueue, run_periodically
from tests.builders import START
from tests.unit.controller.harness import in_event_loop
from tests.unit.kube.fakes import FakeClock, settle, suppressed_errors


@in_event_loop
async def test_a_failing_key_is_counted_and_retried_with_backoff_after_the_others():
    clock, seen, before = FakeClock(), [], suppressed_errors("test")

    async def reconcile(key):
        seen.append(key)
        if key == "bad" and seen.count(key) <= 3:
            raise ZeroDivisionError

    queue = WorkQueue("test", reconcile, clock, workers=1)
    for key in ("bad", "good", "good"):
        queue.add(key)
    running = asyncio.create_task(queue.run())
    await settle()
    assert (seen, clock.time - START) == (["bad", "good", "bad", "bad", "bad"], 1 + 2 + 4)
    assert (suppressed_errors("test") - before, running.done()) == (3, False)


@in_event_loop
async def test_a_key_that_is_added_while_it_is_reconciled_waits_for_that_and_blocks_no_other():
    release, started = asyncio.Event(), []

    async def reconcile(key):
        started.append(key)
        await release.wait()

    queue = WorkQueue("test", reconcile, FakeClock())
    running = asyncio.create_task(queue.run())
    for key in ("a", "a", "a", "b"):
        queue.add(key)
        await settle()
    assert started == ["a", "b"]
    release.set()
    await settle()
    assert (started, running.done()) == (["a", "b", "a"], False)


@in_event_loop
async def test_a_periodic_step_goes_on_after_an_exception():
    async def step():
        raise ZeroDivisionError

    before = suppressed_errors("test")
    running = asyncio.create_task(run_periodically("test", step, FakeClock(), lambda: 5))
    await settle()
    assert (suppressed_errors("test") - before > 1, running.done()) == (True, False)
