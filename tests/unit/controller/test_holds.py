from elbowroom.api import names
from elbowroom.controller.holds import HoldReleaser
from tests.builders import START
from tests.unit.controller.harness import Harness, in_event_loop, timestamp


async def hold(harness, name):
    await harness.set_application("", name, suspend=True, annotations={names.HELD_UNTIL: timestamp(START + 3600)})


@in_event_loop
async def test_holds_are_released_one_at_a_time_and_a_failing_release_blocks_no_other():
    harness = Harness()
    for name in ("rejected", "second", "third"):
        await hold(harness, name)
    harness.cluster.failures["sparkapplications/rejected"] = 403
    harness.clock.time += 600
    await HoldReleaser(harness.context).reconcile()
    assert [names.WAS_HELD in harness.annotations(name) for name in ("rejected", "second", "third")] == [
        False,
        True,
        False,
    ]
    assert harness.event_reasons() == ["Held"] * 3 + ["Released"]


@in_event_loop
async def test_pausing_releases_every_hold():
    harness = Harness()
    harness.cluster.add(names.CONFIG_MAP, {"metadata": {"name": names.PAUSE_CONFIG_MAP, "namespace": "elbowroom"}})
    for name in "ab":
        await hold(harness, name)
    await HoldReleaser(harness.context).reconcile()
    await harness.sync()
    assert [application.suspension.is_suspended for application in harness.state.applications.values()] == [False] * 2
