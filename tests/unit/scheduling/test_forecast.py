import jsonpatch
import pytest

from elbowroom.api import names
from elbowroom.api.policy import PolicySpec
from elbowroom.scheduling.admission.forecast import forecast_runtime
from elbowroom.scheduling.admission.mutation import annotation_patch
from tests.builders import application


@pytest.mark.parametrize(
    ("settings", "allowed", "ending"),
    [
        ({}, ["/logs"], "; set spark.eventLog.enabled so that Elbowroom can learn from its runs"),
        (
            {"spark.eventLog.enabled": "true"},
            [],
            "; its SparkPolicy has no eventLogs.allowedLocations, so its event logs cannot be read",
        ),
        ({"spark.eventLog.enabled": "true"}, ["/logs"], ""),
    ],
)
def test_with_no_history_the_forecast_says_so_and_what_stands_in_the_way(settings, allowed, ending):
    policy = PolicySpec.model_validate({"eventLogs": {"allowedLocations": allowed}})
    prediction = forecast_runtime(application(sparkConf=settings), None, policy)
    assert (prediction.message, prediction.estimate) == (f"not known: no earlier runs of job etl{ending}", None)


def test_annotations_are_wrapped_to_what_kubectl_describe_shows():
    resource = {"metadata": {}}
    patched = jsonpatch.apply_patch(
        resource, annotation_patch(resource, {names.DIAGNOSIS: "word " * 99, names.JOB: None})
    )
    (text,) = patched["metadata"]["annotations"].values()
    assert text.split() == ["word"] * 99
    assert max(map(len, text.splitlines())) <= 138
