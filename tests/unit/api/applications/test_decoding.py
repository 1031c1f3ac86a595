"""Manifests that the API server accepts must be read, or admission rules would not apply to them."""

import copy
import json

import pytest
import yaml

from elbowroom.api.applications.adapters import APACHE, KUBEFLOW
from tests.builders import application, manifest
from tests.paths import DATA

MANIFESTS = DATA / "cases/manifests"
TERM = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}
REQUIRED = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [TERM]}}
CONTAINER = {"name": "spark", "env": [{"name": "A", "value": "b"}], "args": ["x"], "resources": {"limits": {"cpu": 1}}}
TEMPLATE = {
    "metadata": {"labels": {"team": "sales"}, "annotations": {"a": "b"}},
    "spec": {
        "nodeSelector": {"pool": "batch"},
        "tolerations": [{"key": "spot", "operator": "Equal", "value": "true"}],
        "affinity": {"nodeAffinity": REQUIRED, "podAntiAffinity": {}},
        "schedulerName": "default-scheduler",
        "containers": [CONTAINER],
        "initContainers": [CONTAINER],
    },
}
SETTINGS = {"spark.executor.instances": "3", "spark.executor.memory": "4g"}


def with_template(adapter, template):
    if adapter is KUBEFLOW:
        return manifest(sparkConf=SETTINGS, driver={"template": template}, executor={"template": template})
    roles = dict.fromkeys(("driverSpec", "executorSpec"), {"podTemplateSpec": template})  # noqa: RUF024
    return {"metadata": {"name": "etl", "namespace": "spark"}, "spec": {"sparkConf": SETTINGS} | roles}


def with_each_part_replaced(value, replacement):
    yield replacement
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for changed in with_each_part_replaced(value[key], replacement):
            whole = copy.copy(value)
            whole[key] = changed
            yield whole


def read_both_ways(adapter, body):
    read = adapter.read(body)
    assert adapter.decode(json.dumps(body).encode()) == read
    return read


def test_a_template_with_empty_keys_is_read_like_any_other():
    read = read_both_ways(KUBEFLOW, yaml.safe_load((MANIFESTS / "null-in-template.yaml").read_text()))
    assert (read.job, read.labels, read.sizing.executors) == ("orders", {"team": "sales"}, 2)


@pytest.mark.parametrize("adapter", [KUBEFLOW, APACHE], ids=["kubeflow", "apache"])
@pytest.mark.parametrize("replacement", [None, 7, 1.5, True, "", [], {}, [None], {"x": None}], ids=repr)
def test_nothing_in_a_pod_template_hides_the_application(adapter, replacement):
    for template in with_each_part_replaced(TEMPLATE, replacement):
        read = read_both_ways(adapter, with_template(adapter, template))
        assert (read.job, read.sizing.executors) == ("etl", 3)


@pytest.mark.parametrize("adapter", [KUBEFLOW, APACHE], ids=["kubeflow", "apache"])
def test_a_null_anywhere_in_the_spec_is_an_unset_field(adapter):
    whole = with_template(adapter, TEMPLATE)
    whole["metadata"] |= {"labels": None, "annotations": {"a": None}, "creationTimestamp": None}
    for spec in list(with_each_part_replaced(whole["spec"], None))[1:]:
        assert read_both_ways(adapter, whole | {"spec": spec, "status": None}).job == "etl"


@pytest.mark.parametrize("adapter", [KUBEFLOW, APACHE], ids=["kubeflow", "apache"])
def test_the_rest_of_an_unusual_template_still_counts(adapter):
    spec = {"nodeSelector": {"gpu": True, "rack": 7, "zone": None}, "tolerations": [None, {"key": "a", "value": 1}]}
    constraints = read_both_ways(adapter, with_template(adapter, {"spec": spec | {"affinity": None}})).constraints
    assert constraints.node_selector == {"gpu": "true", "rack": "7"}
    assert [(toleration.key, toleration.value) for toleration in constraints.tolerations] == [("a", "1")]


def test_a_wrong_type_outside_a_template_is_still_refused():
    with pytest.raises(ValueError, match=r"spec\.executor\.instances"):
        application(executor={"instances": "many"})
