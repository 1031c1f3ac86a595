import pytest

from elbowroom.api import names
from elbowroom.api.node_load import Bottleneck
from elbowroom.scheduling.contention import (
    contended_resources,
    contention_annotations,
    resource_profile_of,
)
from tests.builders import application
from tests.unit.scheduling.builders import profile


@pytest.mark.parametrize(
    ("demand", "bottleneck", "needs"),
    [
        ({}, "cpu", {"cpu"}),
        ({"cpu": 0.3, "network": 3e7, "disk": 1e6}, "network", {"cpu", "network"}),
        ({"cpu": 0.1, "disk": 3e7}, "disk", {"disk", "memory"}),
        ({"cpu": 0.1}, None, set()),
    ],
)
def test_what_a_job_needs_comes_from_its_profile(demand, bottleneck, needs):
    assert (profile(**demand).bottleneck, profile(**demand).needs) == (bottleneck, needs)


def test_a_new_job_is_taken_to_need_everything():
    assert resource_profile_of(application(), None).needs == set(Bottleneck)


def test_contention_in_the_current_run_is_read_from_its_own_annotation():
    written = contention_annotations(["DiskContention", "DataSkew", "CPUContention"])
    assert written == {names.CONTENDED_RESOURCES: "cpu disk"}
    assert contended_resources(application(annotations=written)) == {Bottleneck.CPU, Bottleneck.DISK}
    assert contention_annotations(["DataSkew"]) == {names.CONTENDED_RESOURCES: None}
    assert not contended_resources(application(annotations={names.DIAGNOSIS: "CPUContention: executor 3"}))
