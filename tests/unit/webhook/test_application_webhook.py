import json

import msgspec
import pytest

from elbowroom.api import names
from elbowroom.scheduling.admission.assessor import Assessor
from elbowroom.webhook.application_webhook import review_application
from elbowroom.webhook.review import AdmissionRequest, AdmissionResponse, audit_lines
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
    assert (
        patch_of(harness, manifest())[f"/metadata/annotations/{names.DEFAULTED}"] == "spark.executor.cores: unset -> 3"
    )


@in_event_loop
async def test_a_copy_loses_the_annotations_of_the_run_that_it_was_copied_from():
    harness, copied = Harness(), (names.DIAGNOSIS, names.DIAGNOSIS_NAME, names.CONTENDED_RESOURCES, names.WAS_HELD)
    await harness.sync()
    patch = patch_of(harness, manifest(annotations=dict.fromkeys(copied, "old")))
    assert [patch[f"/metadata/annotations/{name}"] for name in copied] == [None] * 4


@in_event_loop
async def test_no_setting_is_written_to_the_spec():
    harness = Harness()
    harness.add_policy(mode="Enforce", defaults={"cores": 3}, moves={"decommission": True})
    await harness.sync()
    assert all(path.startswith("/metadata/annotations") for path in patch_of(harness, manifest()))


def test_an_audit_line_names_the_user_and_keeps_a_tenants_text_on_one_line():
    body = {"uid": "1", "namespace": "spark", "object": manifest("a\nb"), "userInfo": {"username": "airflow"}}
    (line,) = audit_lines(msgspec.convert(body, AdmissionRequest), AdmissionResponse(audit={"deny": "too long"}))
    subject = {"kind": "SparkApplication", "namespace": "spark", "name": "a\nb", "user": "airflow"}
    assert ("\n" in line, json.loads(line)) == (False, {"action": "deny", **subject, "detail": "too long"})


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
