from elbowroom.controller.policy_controller import PolicyReconciler
from tests.unit.controller.harness import Harness, in_event_loop, reasons


@in_event_loop
async def test_conditions_follow_the_log_volume_and_are_written_only_when_they_change(tmp_path):
    harness, volume = Harness(), tmp_path / "logs"
    path, seen = harness.add_policy(eventLogs={"allowedLocations": [str(volume)]}), []
    for change in (lambda: None, volume.mkdir, lambda: None):
        change()
        await harness.sync()
        await PolicyReconciler(harness.context).reconcile("default")
        seen.append(reasons(harness.cluster.objects[path]["status"]))
    assert seen == [{"Ready": "InForce", "LogVolumes": reason} for reason in ("Unreadable", "Readable", "Readable")]
    assert len(harness.cluster.writes) == 2


@in_event_loop
async def test_one_policys_failure_does_not_block_anothers_advice_and_only_it_is_retried():
    harness = Harness()
    rejected, accepted = harness.add_policy("rejected"), harness.add_policy("accepted")
    harness.cluster.failures["rejected"] = 500
    await harness.sync()
    reconciler = PolicyReconciler(harness.context)
    await reconciler.renew_advice()
    harness.cluster.failures.clear()
    await reconciler.renew_advice()
    assert harness.cluster.writes == [("patch", accepted), ("patch", rejected)]
