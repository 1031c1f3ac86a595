import asyncio

import pytest
from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.diagnosis import diagnosis_name
from elbowroom.controller import application_controller
from elbowroom.controller.application_controller import ApplicationReconciler
from tests.unit.controller.harness import DAY, Harness, in_event_loop
from tests.unit.kube.fakes import suppressed_errors

CURRENT = diagnosis_name("etl", "uid-etl", "first")
# Release 9ad592b wrote this and the diagnosis's name, and no annotation for the name alone.
RELEASED_TEXT = "No findings.\nDetails: kubectl describe sparkdiagnosis -n spark "


@pytest.fixture
def calls(monkeypatch):
    """Replaces AttemptReconciler, and gives the list of calls that each instance has received."""
    received = []

    class RecordingAttempt:
        def __init__(self, context, namespace, name):
            if name.startswith("broken"):
                raise ZeroDivisionError
            received.append(own := [])
            self.on_update = lambda application: own.append(application.state.name)
            self.on_supersede, self.on_delete = lambda: own.append("superseded"), lambda **_: own.append("deleted")
            self.has_seen = lambda application: False
            self.run = asyncio.Event().wait

    monkeypatch.setattr(application_controller, "AttemptReconciler", RecordingAttempt)
    return received


@in_event_loop
async def test_states_that_arrive_before_one_reconcile_all_reach_their_attempts(calls):
    harness = Harness()
    (reconciler := ApplicationReconciler(harness.context)).start()
    for state, submission in [("FAILING", "first"), ("PENDING_RERUN", "first"), ("RUNNING", "second")]:
        await harness.set_application(state, submission=submission)
    harness.cluster.objects.clear()
    await harness.sync()
    assert calls == []  # The listener only enqueues.
    await reconciler.reconcile(("spark", "etl"))
    assert calls == [["FAILING", "superseded"], ["RUNNING", "RUNNING", "deleted"]]


@pytest.mark.parametrize(
    ("state", "fields", "days_later"),
    [
        ("", {}, 0),
        ("RUNNING", {"namespace": "excluded"}, 0),
        ("RUNNING", {"annotations": {names.IGNORE: "true"}}, 0),
        ("COMPLETED", {}, 8),
        ("COMPLETED", {"annotations": {names.DIAGNOSIS: "Expired.", names.DIAGNOSIS_NAME: CURRENT}}, 0),
        ("COMPLETED", {"annotations": {names.DIAGNOSIS: RELEASED_TEXT + CURRENT}}, 0),
    ],
)
@in_event_loop
async def test_no_attempt_is_started_where_there_is_nothing_to_do(calls, state, fields, days_later):
    harness = Harness()
    await harness.set_application(state, **fields)
    harness.clock.time += days_later * DAY
    ApplicationReconciler(harness.context).start()
    assert calls == []


@pytest.mark.parametrize(
    "annotations",
    [{names.DIAGNOSIS: "Old.", names.DIAGNOSIS_NAME: "etl-old"}, {names.DIAGNOSIS: RELEASED_TEXT + "etl-old"}],
)
@in_event_loop
async def test_a_finished_run_that_shows_an_earlier_attempts_diagnosis_is_diagnosed(calls, annotations):
    harness = Harness()
    await harness.set_application("COMPLETED", annotations=annotations)
    ApplicationReconciler(harness.context).start()
    assert calls == [["COMPLETED"]]


@pytest.mark.parametrize(("shown", "started"), [("No problems found so far.", [["FAILED"]]), ("OutOfMemory: ...", [])])
@in_event_loop
async def test_a_failure_that_was_diagnosed_before_a_restart_replaces_the_live_annotation(calls, shown, started):
    harness = Harness()
    harness.add_diagnosis(CURRENT, days_ago=0, phase="Failed", summary={"cause": "OutOfMemory"})
    await harness.set_application("FAILED", annotations={names.DIAGNOSIS: shown, names.DIAGNOSIS_NAME: CURRENT})
    ApplicationReconciler(harness.context).start()
    assert calls == started


@in_event_loop
async def test_one_failing_application_is_counted_and_does_not_block_the_next(calls):
    harness, before = Harness(), suppressed_errors("application")
    for name in ("broken", "sound"):
        await harness.set_application("RUNNING", name)
    ApplicationReconciler(harness.context).start()
    assert (calls, suppressed_errors("application") - before) == ([["RUNNING"]], 1)


@pytest.mark.parametrize(("is_watched", "phase"), [(True, "Stopped"), (False, "Completed")])
@in_event_loop
async def test_the_event_log_decides_how_a_run_ended_if_the_watch_missed_its_deletion(logs, is_watched, phase):
    harness = Harness()
    harness.add_policy(eventLogs={"allowedLocations": [str(logs)]})
    conf = {"spark.eventLog.enabled": "true", "spark.eventLog.dir": str(logs)}
    running = await harness.set_application("RUNNING", sparkConf=conf)
    (reconciler := ApplicationReconciler(harness.context)).start()
    reconciler.enqueue(replace(running, resource_version="later") if is_watched else running, is_deleted=True)
    await reconciler.reconcile(("spark", "etl"))
    ((_, task),) = reconciler._attempts.values()
    await task
    assert harness.statuses()[0]["phase"] == phase
