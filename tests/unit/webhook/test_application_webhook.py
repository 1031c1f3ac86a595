import pytest

from elbowroom.api import names
from elbowroom.scheduling.admission.assessor import Assessor
from elbowroom.webhook.application_webhook import review_application
from elbowroom.webhook.review import AdmissionRequest
from tests.builders import START, manifest
from tests.unit.controller.harness import Harness, in_event_loop


def patch_of(harness, new, old=None):
    """The value that the response gives each path. None stands for a removal."""
    request = AdmissionRequest(uid="1", namespace="spark", object=new, old_object=old)
    response = review_application(request, harness.state, Assessor(harness.state), START)
    return {operation["path"].replace("~1", "/"): operation.get("value") for operation in response.patch}


@in_event_loop
async def test_nothing_is_changed_until_the_caches_are_full():
    harness = Harness()
    harness.add_policy(mode="Enforce", defaults={"cores": 3})
    assert patch_of(harness, manifest()) == {}
    await harness.sync()
    assert patch_of(harness, manifest())["/spec/executor"]["cores"] == 3


@in_event_loop
async def test_a_copy_loses_the_annotations_of_the_run_that_it_was_copied_from():
    harness, copied = Harness(), (names.DIAGNOSIS, names.DIAGNOSIS_NAME, names.CONTENDED_RESOURCES, names.WAS_HELD)
    await harness.sync()
    patch = patch_of(harness, manifest(annotations=dict.fromkeys(copied, "old")))
    assert [patch[f"/metadata/annotations/{name}"] for name in copied] == [None] * 4


@in_event_loop
async def test_an_update_that_would_only_undo_a_default_gets_it_back():
    harness = Harness()
    harness.add_policy(mode="Enforce", defaults={"cores": 3})
    await harness.sync()
    created, prefix = patch_of(harness, manifest()), "/metadata/annotations/"
    annotations = {path.removeprefix(prefix): text for path, text in created.items() if path.startswith(prefix)}
    stored = manifest(annotations=annotations)
    stored["spec"] |= {
        path.removeprefix("/spec/"): value for path, value in created.items() if path.startswith("/spec/")
    }
    harness.add_policy(mode="Enforce", defaults={"cores": 5})
    await harness.sync()
    assert patch_of(harness, manifest(), stored)["/spec/executor"]["cores"] == 3


@pytest.mark.parametrize(
    ("summary", "detail"),
    [
        (names.INTERFERENCE_RISK, names.EXPECTED_SLOWDOWN),
        (names.INTERFERENCE_RISK, names.CAUSED_SLOWDOWN),
        (names.DIAGNOSIS, names.CONTENDED_RESOURCES),
    ],
)
@in_event_loop
async def test_a_detail_annotation_is_restored_only_together_with_its_summary(summary, detail):
    harness, stored = Harness(), manifest(annotations={summary: "old", detail: "2"})
    await harness.sync()
    assert patch_of(harness, manifest(annotations={summary: "new"}), stored) == {}
    assert patch_of(harness, manifest(), stored)[f"/metadata/annotations/{detail}"] == "2"
