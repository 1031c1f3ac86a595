import asyncio

import pytest

from elbowroom.api import names
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.policy import SparkPolicy
from elbowroom.controller.application_controller import ApplicationReconciler
from elbowroom.controller.diagnosis_controller import (
    DiagnosisLifecycle,
    DiagnosisReconciler,
    diagnosis_lifecycle,
    expired_diagnoses,
)
from tests.builders import START, digest_of
from tests.unit.controller.harness import DAY, Harness, in_event_loop, reasons, timestamp
from tests.unit.kube.fakes import settle, suppressed_errors


def ended(name, days_ago, policy=None):
    status = {"policy": policy} | ({} if days_ago is None else {"ended": kubernetes_time(START - days_ago * DAY)})
    return digest_of({"metadata": {"name": name}, "spec": {"application": "a"}, "status": status})


def test_diagnoses_expire_by_their_policy_and_beyond_the_cap_but_never_while_running():
    brief = SparkPolicy.model_validate({"metadata": {"name": "brief"}, "spec": {"diagnoses": {"retention": "12h"}}})
    diagnoses = [ended("new", 1), ended("old", 8), ended("brief", 2, "brief"), ended("running", None), ended("mid", 6)]

    def expired(**options):
        return {one.metadata.name for one in expired_diagnoses(diagnoses, {"brief": brief}, START, **options)}

    assert expired() == {"old", "brief"}
    assert expired(limit=2) == {"old", "brief", "mid"}
    assert expired(limit=0) == {"old", "brief", "mid", "new"}


@pytest.mark.parametrize(("move_phase", "expired"), [("Moved", 1), ("Refused", 2)])
def test_one_diagnosis_of_a_failure_after_a_move_outlives_its_retention(move_phase, expired):
    time = kubernetes_time(START - 30 * DAY)
    move = {"phase": move_phase, "time": time, "executor": "1", "newestExecutor": 1, "node": "a", "message": ""}
    failed = {"spec": {"application": "a", "job": "a"}, "status": {"phase": "Failed", "ended": time, "moves": [move]}}
    diagnoses = [digest_of({"metadata": {"name": name}} | failed) for name in ("second", "first")]

    assert len(expired_diagnoses(diagnoses, {}, START)) == expired


def reconciler_of(harness):
    return DiagnosisReconciler(harness.context, ApplicationReconciler(harness.context))


def event_log(reason):
    return [
        {"type": "EventLog", "status": "False", "reason": reason, "message": "", "lastTransitionTime": timestamp(START)}
    ]


@in_event_loop
async def test_a_diagnosis_that_cannot_be_deleted_does_not_keep_the_others():
    harness, before = Harness(), suppressed_errors("diagnosis")
    paths = [harness.add_diagnosis(name, days_ago=9) for name in ("protected", "old")]
    kept = [paths[0], harness.add_diagnosis("recent", 1), harness.add_diagnosis("foreign", 9, "excluded")]
    harness.cluster.failures["protected"] = 403
    harness.clock.sleep = lambda _: asyncio.Future()  # There is one resync, and no retry.
    await harness.sync()
    running = asyncio.create_task(reconciler_of(harness).run())
    await settle()
    assert (list(harness.cluster.objects), suppressed_errors("diagnosis") - before, running.done()) == (kept, 1, False)


@in_event_loop
async def test_an_unfinished_diagnosis_whose_application_is_gone_is_completed():
    harness = Harness()
    harness.add_diagnosis("orphan")
    await harness.sync()
    await reconciler_of(harness).reconcile(("spark", "orphan"))
    await settle()
    assert harness.statuses()[0]["phase"] == "Stopped"


@pytest.mark.parametrize(
    ("reason", "days_ago", "is_retried"),
    [("Unreadable", 0.5, True), ("NotLearned", 0.5, True), ("Unreadable", 1.5, False), ("TooLarge", 0.5, False)],
)
@in_event_loop
async def test_only_a_recoverable_event_log_is_retried_and_only_for_a_day(reason, days_ago, is_retried):
    harness = Harness()
    harness.add_diagnosis("etl", days_ago, conditions=event_log(reason))
    await harness.sync()
    lifecycle = diagnosis_lifecycle(harness.context.diagnoses.get("etl", "spark"), START, is_expired=False)
    assert lifecycle is (DiagnosisLifecycle.AWAITING_LOG if is_retried else DiagnosisLifecycle.RETAINED)


@in_event_loop
async def test_a_retried_event_log_amends_the_diagnosis_and_the_profile(logs):
    harness = Harness()
    harness.add_policy(eventLogs={"allowedLocations": [str(logs)]})
    status = {"policy": "default", "sparkApplicationId": "clean", "conditions": event_log("Unreadable")}
    harness.add_diagnosis("etl", 0.1, spec={"eventLogDirectory": str(logs)}, **status)
    await harness.sync()
    await reconciler_of(harness).retry_log(("spark", "etl"))
    assert reasons(harness.statuses()[0])["EventLog"] == "Read"
    assert harness.cluster.items(names.SPARK_PROFILE)[0]["status"]["runCount"] == 1
