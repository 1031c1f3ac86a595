import asyncio

import pytest

from elbowroom.api import names
from elbowroom.api.diagnosis import diagnosis_name
from elbowroom.controller.attempt import AttemptPhase, AttemptReconciler
from elbowroom.controller.diagnosis_status import ANALYSIS_FAILED_NOTE
from elbowroom.controller.events import MAX_PUBLISH_FAILURES
from elbowroom.controller.worker import WorkerKilledError
from tests.builders import START
from tests.unit.controller.harness import Harness, in_event_loop, reasons
from tests.unit.kube.fakes import suppressed_errors


async def attempt_in(harness, state, **fields):
    application = await harness.set_application(state, **fields)
    name = diagnosis_name(application.name, application.uid, application.submission)
    attempt = AttemptReconciler(harness.context, application.namespace, name)
    attempt.on_update(application)
    return attempt


def logging_to(harness, directory):
    harness.add_policy(eventLogs={"allowedLocations": [str(directory)]})
    return {"sparkConf": {"spark.eventLog.enabled": "true", "spark.eventLog.dir": str(directory)}}


@in_event_loop
async def test_an_attempt_goes_from_starting_to_done_and_is_recorded_in_its_profile(logs):
    harness = Harness()
    spec = logging_to(harness, logs)
    attempt = await attempt_in(harness, "SUBMITTED", **spec)
    assert (await attempt.reconcile(), harness.annotations()) == (AttemptPhase.STARTING, {})

    attempt.on_update(await harness.set_application("RUNNING", **spec))
    assert (await attempt.reconcile(), harness.statuses()[0]["phase"]) == (AttemptPhase.RUNNING, "Running")

    attempt.on_update(await harness.set_application("COMPLETED", **spec))
    assert await attempt.reconcile() is AttemptPhase.DONE
    (status,), (profile,) = harness.statuses(), harness.cluster.items(names.SPARK_PROFILE)
    assert (status["phase"], reasons(status)["EventLog"], profile["status"]["runCount"]) == ("Completed", "Read", 1)
    assert harness.annotations()[names.DIAGNOSIS_NAME] in harness.annotations()[names.DIAGNOSIS]
    assert "sparkdiagnoses" in harness.cluster.writes[-1][1]  # It is marked as ended last.


@in_event_loop
async def test_a_pass_that_changes_nothing_writes_nothing():
    harness = Harness()
    attempt = await attempt_in(harness, "RUNNING")
    await attempt.reconcile()
    attempt.on_update(await harness.set_application("RUNNING"))
    harness.cluster.writes.clear()
    await attempt.reconcile()
    assert harness.cluster.writes == []


@in_event_loop
async def test_a_driver_is_reported_unavailable_only_after_its_grace_period():
    harness = Harness()
    attempt = await attempt_in(harness, "RUNNING")
    await attempt.reconcile()
    assert "LiveMetrics" not in reasons(harness.statuses()[0])
    harness.clock.time += 61
    await attempt.reconcile()
    assert reasons(harness.statuses()[0])["LiveMetrics"] == "DriverUnavailable"


@pytest.mark.parametrize(
    ("state", "phase"), [("RUNNING", "Stopped"), ("FAILING", "Failed"), ("SUCCEEDING", "Completed")]
)
@pytest.mark.parametrize("detach", [AttemptReconciler.on_delete, AttemptReconciler.on_supersede])
@in_event_loop
async def test_an_attempt_that_loses_its_application_ends_as_last_reported_and_annotates_nothing(state, phase, detach):
    harness = Harness()
    attempt = await attempt_in(harness, state)
    detach(attempt)
    assert await attempt.reconcile() is AttemptPhase.DONE
    assert (harness.statuses()[0]["phase"], harness.annotations()) == (phase, {})


@in_event_loop
async def test_a_missing_event_log_is_retried_with_backoff_before_it_is_reported(tmp_path):
    harness = Harness()
    attempt = await attempt_in(harness, "COMPLETED", **logging_to(harness, tmp_path))
    await attempt.reconcile()
    assert reasons(harness.statuses()[0])["EventLog"] == "NotFound"
    assert harness.clock.time - START == (1 + 2 + 4 + 8) * harness.context.poll_seconds


@in_event_loop
async def test_an_attempt_ends_though_its_annotation_is_rejected_and_gives_up_publishing():
    harness = Harness()
    harness.cluster.failures["sparkapplications"] = 403
    attempt, before, phases = await attempt_in(harness, "COMPLETED"), suppressed_errors("publisher"), []
    for _ in range(MAX_PUBLISH_FAILURES):
        phases.append(await attempt.reconcile())
        harness.clock.time += 3600
    assert phases == [AttemptPhase.PUBLISHING] * (MAX_PUBLISH_FAILURES - 1) + [AttemptPhase.DONE]
    assert "ended" in harness.statuses()[0]
    assert suppressed_errors("publisher") - before == MAX_PUBLISH_FAILURES


@in_event_loop
async def test_an_attempt_ends_though_the_worker_is_killed_and_its_small_log_stays_retryable(logs):
    async def die(*_):
        raise WorkerKilledError("killed")

    harness = Harness()
    harness.context.worker.call = die
    attempt = await attempt_in(harness, "COMPLETED", **logging_to(harness, logs))
    assert await attempt.reconcile() is AttemptPhase.DONE
    (status,) = harness.statuses()
    assert (reasons(status)["EventLog"], status["notes"]) == ("Unreadable", [ANALYSIS_FAILED_NOTE])


@in_event_loop
async def test_a_failure_is_still_diagnosed_if_the_worker_is_killed_once():
    async def die_once(*_):
        del worker.call
        raise WorkerKilledError("killed")

    undisturbed, disturbed = Harness(), Harness()
    worker = disturbed.context.worker
    worker.call = die_once
    for harness in (undisturbed, disturbed):
        await (await attempt_in(harness, "FAILED")).reconcile()
    assert disturbed.statuses() == undisturbed.statuses()
    assert disturbed.statuses()[0]["findings"]


@pytest.mark.parametrize("kills", [1, 2])
@in_event_loop
async def test_a_run_without_a_log_is_recorded_though_the_worker_is_killed_as_it_adds_it(kills):
    harness, tries = Harness(), []
    call = harness.context.worker.call

    async def die_while_adding(task, *arguments):
        tries.append(task)
        if task == "add_to_profile" and tries.count(task) <= kills:
            raise WorkerKilledError("killed")
        return await call(task, *arguments)

    harness.context.worker.call = die_while_adding
    assert await (await attempt_in(harness, "COMPLETED")).reconcile() is AttemptPhase.DONE
    assert tries == ["analyze_without_log", *["add_to_profile"] * (kills + 1)]


@in_event_loop
async def test_attempts_that_retry_against_a_hung_api_server_do_not_hold_up_routine_polls():
    harness, failed, hung = Harness(), set(), asyncio.Event()
    attempts = [await attempt_in(harness, "SUBMITTED", name=f"etl-{number}") for number in range(20)]

    async def fail_and_then_hang(path):
        if path in failed:
            hung.set()
            await asyncio.Future()
        failed.add(path)
        raise TimeoutError

    harness.cluster.find, harness.context.poll_seconds = fail_and_then_hang, 0.001
    running = [asyncio.create_task(attempt.run()) for attempt in attempts]
    async with asyncio.timeout(10):
        await hung.wait()
        await asyncio.sleep(0.1)
        await harness.context.poll_queue.wait_for_turn()
    for task in running:
        task.cancel()
