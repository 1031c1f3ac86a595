import jsonpatch

from elbowroom.api import names
from elbowroom.scheduling.admission.mutation import annotation_patch, settings_to_add, settings_to_keep
from tests.builders import manifest, policy


def test_decommissioning_is_added_only_in_enforce_and_where_the_job_is_silent():
    enforcing, steering = (policy(mode, moves={"decommission": True}).spec for mode in ("Enforce", "Steer"))
    assert settings_to_add(manifest(), enforcing)["spark.decommission.enabled"] == "true"
    assert settings_to_add(manifest(), steering) == {}
    assert settings_to_add(manifest(sparkConf={"spark.decommission.enabled": "false"}), enforcing) == {}


def test_an_update_keeps_our_settings_but_may_drop_or_change_any_other():
    old = manifest(annotations={"elbowroom.io/added-settings": "a b"}, sparkConf={"a": "1", "b": "1", "c": "1"})
    assert settings_to_keep(old, manifest(sparkConf={"b": "2"})) == {"a": "1"}


def test_annotations_are_wrapped_to_what_kubectl_describe_shows():
    resource = {"metadata": {}}
    patched = jsonpatch.apply_patch(
        resource, annotation_patch(resource, {names.DIAGNOSIS: "word " * 99, names.JOB: None})
    )
    (text,) = patched["metadata"]["annotations"].values()
    assert text.split() == ["word"] * 99
    assert max(map(len, text.splitlines())) <= 138
