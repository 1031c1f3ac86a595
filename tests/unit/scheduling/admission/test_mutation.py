import jsonpatch

from elbowroom.api import names
from elbowroom.scheduling.admission.mutation import annotation_patch, annotations_to_keep


def test_annotations_are_wrapped_to_what_kubectl_describe_shows():
    resource = {"metadata": {}}
    patched = jsonpatch.apply_patch(
        resource, annotation_patch(resource, {names.DIAGNOSIS: "word " * 99, names.JOB: None})
    )
    (text,) = patched["metadata"]["annotations"].values()
    assert text.split() == ["word"] * 99
    assert max(map(len, text.splitlines())) <= 138


def test_a_replacement_keeps_the_settings_annotation_but_the_controller_can_remove_it():
    old = {names.PREDICTED_RUNTIME: "1m", names.TUNED: "spark.executor.cores: 1 -> 2"}
    assert (annotations_to_keep(old, {}), annotations_to_keep(old, {names.PREDICTED_RUNTIME: "1m"})) == (old, {})
