import pytest
import yaml

from elbowroom.api.applications import kubeflow
from elbowroom.api.applications.adapters import KUBEFLOW
from tests.builders import GIB, application, manifest
from tests.paths import DATA


def test_annotations_are_parsed_and_a_bad_value_is_a_warning():
    parsed = application(
        annotations={"elbowroom.io/input-size": "2 GB", "elbowroom.io/deadline": "30"}
    ).user_annotations
    assert (parsed.input_size, parsed.deadline_seconds, parsed.ignore) == (2 * GIB, None, False)
    assert list(parsed.warnings) == ["elbowroom.io/deadline"]


@pytest.mark.parametrize(("text", "ignored"), [("true", True), ("Yes", True), ("", True), ("False", False)])
def test_ignore(text, ignored):
    assert application(annotations={"elbowroom.io/ignore": text}).user_annotations.ignore is ignored


@pytest.mark.parametrize("state", ["", "SUBMITTED", "SUCCEEDING", "FAILING", "PENDING_RERUN", "RESUMING", "NEW_STATE"])
def test_no_annotation_may_be_written_around_a_submission(state):
    body = manifest() | {"status": {"applicationState": {"state": state}}}
    assert not kubeflow.read_application(body).is_safe_to_annotate


def test_a_mistyped_ignore_value_is_a_warning_and_the_job_is_not_ignored():
    parsed = KUBEFLOW.read(yaml.safe_load((DATA / "cases/manifests/ignore-typo.yaml").read_text())).user_annotations
    assert not parsed.ignore
    assert list(parsed.warnings.values()) == ['elbowroom.io/ignore: "flase" is neither true nor false']


@pytest.mark.parametrize("name", ["elbowroom.io/ingore", "elbowroom.io/Ignore", "elbowroom/ignore"])
def test_a_mistyped_ignore_name_is_a_warning_too(name):
    parsed = application(annotations={name: "true"}).user_annotations
    assert not parsed.ignore
    assert parsed.warnings[name].endswith("did you mean elbowroom.io/ignore?")


def test_the_annotations_that_elbowroom_writes_get_no_warning():
    written = "predicted-runtime interference-risk diagnosis admission held-until added-settings defaulted tuned tuning"
    written += " expected-slowdown caused-slowdown contended-resources"
    assert (
        application(annotations={f"elbowroom.io/{name}": "" for name in written.split()}).user_annotations.warnings
        == {}
    )
