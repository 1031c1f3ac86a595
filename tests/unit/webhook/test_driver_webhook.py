import jsonpatch
import pytest

from elbowroom.api import names
from elbowroom.scheduling.admission.assessor import Assessor
from elbowroom.webhook.driver_webhook import review_driver
from elbowroom.webhook.review import AdmissionRequest
from tests.builders import START, conf_options, driver_pod
from tests.unit.controller.harness import Harness, in_event_loop

OWNED = {"sparkoperator.k8s.io/app-name": "etl", "sparkoperator.k8s.io/submission-id": "first"}
TUNE = {names.TUNE: "true"}


async def enforcing(**spec):
    harness = Harness()
    harness.add_policy(mode="Enforce", **spec)
    await harness.set_application("SUBMITTED")
    return harness


def admitted(harness, pod):
    request = AdmissionRequest(uid="1", namespace="spark", object=pod)
    response = review_driver(request, harness.state, Assessor(harness.state), START)
    assert not response.denial
    return jsonpatch.apply_patch(pod, response.patch)


@in_event_loop
async def test_settings_go_before_the_application_file_and_only_once():
    harness = await enforcing(defaults={"cores": 3}, moves={"decommission": True})
    pod = admitted(harness, driver_pod(labels=OWNED))
    assert conf_options(pod) == {
        "spark.executor.cores": "3",
        "spark.decommission.enabled": "true",
        "spark.storage.decommission.enabled": "true",
    }
    args = pod["spec"]["containers"][0]["args"]
    assert (args[0], args[-1], admitted(harness, pod)) == ("driver", "local:///job.jar", pod)


@in_event_loop
async def test_the_pod_grows_with_the_drivers_own_memory():
    harness = await enforcing(defaults={"driverMemory": "8g"})
    resources = admitted(harness, driver_pod(labels=OWNED))["spec"]["containers"][0]["resources"]
    assert resources["requests"] == resources["limits"] == {"memory": f"{8192 + 819}Mi"}


@in_event_loop
async def test_the_attempt_is_known_by_its_drivers_settings_and_the_next_one_starts_from_the_spec():
    harness = await enforcing(defaults={"cores": 3})
    harness.cluster.add(names.POD, admitted(harness, driver_pod(labels=OWNED)))
    harness.add_policy(mode="Enforce", defaults={"cores": 5})
    await harness.sync()
    application = harness.state.applications.get("etl", "spark")
    assert (application.sizing.cores, "spark.executor.cores" in application.manifest_conf.authored) == (3, False)
    assert conf_options(admitted(harness, driver_pod(labels=OWNED))) == {"spark.executor.cores": "5"}


@in_event_loop
async def test_an_annotation_that_the_command_line_does_not_bear_out_counts_for_nothing():
    harness, forged = await enforcing(), {names.TUNED: "spark.executor.cores: unset -> 9"}
    harness.cluster.add(names.POD, pod := driver_pod(labels=OWNED, annotations=forged))
    await harness.sync()
    assert harness.state.applications.get("etl", "spark").sizing.cores == 1
    assert admitted(harness, pod)["metadata"]["annotations"] == {}


@pytest.mark.parametrize(
    ("is_included", "annotations", "submitted", "options"),
    [
        (True, TUNE, {"spark.executor.memory": "2g"}, {"spark.executor.cores": "3"}),
        (True, TUNE, {"spark.executor.cores": "2"}, {}),
        (True, TUNE, None, {}),
        (True, TUNE, {"spark.driver.memory": "8g"}, {}),  # The pod shows that its options have changed.
        (True, {}, {"spark.executor.memory": "2g"}, {}),
        (False, TUNE, {"spark.executor.memory": "2g"}, {}),
    ],
)
@in_event_loop
async def test_a_plain_pod_gets_settings_only_if_included_opted_in_and_seen_before(
    is_included, annotations, submitted, options
):
    harness = await enforcing(defaults={"cores": 3}, includePlainPods=is_included)
    metadata = {"name": names.profile_name("etl"), "namespace": "spark"}
    profile = {"metadata": metadata, "spec": {"job": "etl"}, "status": {"submittedConf": submitted}}
    harness.cluster.add(names.SPARK_PROFILE, profile)
    await harness.sync()
    pod = admitted(harness, driver_pod(annotations=annotations))
    assert (conf_options(pod), names.PREDICTED_RUNTIME in pod["metadata"]["annotations"]) == (options, True)


@pytest.mark.parametrize(("most", "options"), [("16Gi", {"spark.driver.memory": "8g"}), ("4Gi", {})])
@in_event_loop
async def test_no_setting_makes_a_limit_range_refuse_a_pod(most, options):
    harness = await enforcing(defaults={"driverMemory": "8g"})
    limits = {"limits": [{"type": "Container", "max": {"memory": most}}]}
    harness.cluster.add(names.LIMIT_RANGE, {"metadata": {"name": "sizes", "namespace": "spark"}, "spec": limits})
    await harness.sync()
    assert conf_options(admitted(harness, driver_pod(labels=OWNED))) == options
