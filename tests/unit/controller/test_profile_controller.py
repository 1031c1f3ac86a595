import pytest

from elbowroom.api import names
from elbowroom.controller.profile_controller import ProfileReconciler
from tests.builders import START
from tests.unit.controller.harness import DAY, Harness, in_event_loop, timestamp


@pytest.mark.parametrize(
    ("namespace", "days", "is_kept"), [("spark", 399, True), ("spark", 401, False), ("excluded", 401, True)]
)
@in_event_loop
async def test_a_profile_expires_400_days_after_its_last_run(namespace, days, is_kept):
    harness = Harness()
    profile = {"metadata": {"name": "etl", "namespace": namespace}, "spec": {"job": "etl"}}
    path = harness.cluster.add(names.SPARK_PROFILE, profile | {"status": {"updated": timestamp(START - days * DAY)}})
    await harness.sync()
    await ProfileReconciler(harness.context).reconcile((namespace, "etl"))
    assert (path in harness.cluster.objects) == is_kept
