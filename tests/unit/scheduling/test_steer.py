import jsonpatch
import pytest

from elbowroom.api.core import SchedulingConstraints
from elbowroom.api.node_load import Bottleneck
from elbowroom.scheduling.placement.snapshot import NodeTable
from elbowroom.scheduling.placement.steering import steering_patch
from tests.builders import node

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
IN_BATCH = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["batch"]}]}
CALM = {"matchExpressions": [{"key": "elbowroom.io/cpu-pressure", "operator": "DoesNotExist"}]}


def steered(spread_by=None, **spec):
    before = {"metadata": {}, "spec": spec}
    after = jsonpatch.apply_patch(before, steering_patch(before, [Bottleneck.CPU], spread_by))
    assert steering_patch(after, [Bottleneck.CPU], spread_by) == []
    return after


@pytest.mark.parametrize(
    ("affinity", "weight"),
    [
        (None, 100),
        ({}, 100),
        ({"podAntiAffinity": {PREFERRED: []}}, 100),
        ({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [IN_BATCH]}}}, 100),
        ({"nodeAffinity": {PREFERRED: [{"weight": 50, "preference": IN_BATCH}]}}, 49),
        ({"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": IN_BATCH}]}}, 1),
    ],
)
def test_one_term_is_added_after_the_users_own_and_never_outweighs_them(affinity, weight):
    own = (affinity or {}).get("nodeAffinity", {})
    terms = [*own.get(PREFERRED, []), {"weight": weight, "preference": CALM}]
    assert steered(affinity=affinity)["spec"] == {
        "affinity": (affinity or {}) | {"nodeAffinity": own | {PREFERRED: terms}}
    }


def test_executors_spread_softly_among_those_with_the_same_bottleneck():
    pod = steered(Bottleneck.NETWORK)
    other, constraint = pod["spec"]["topologySpreadConstraints"]
    assert other == constraint | {"topologyKey": "elbowroom.io/cpu-room"}
    assert constraint["whenUnsatisfiable"] == "ScheduleAnyway"
    assert (
        constraint["labelSelector"]["matchLabels"]
        == pod["metadata"]["labels"]
        == {"elbowroom.io/bottleneck": "network"}
    )


@pytest.mark.parametrize(
    "spec", [{"topologySpreadConstraints": [{"topologyKey": "zone"}]}, {"affinity": {"podAffinity": {PREFERRED: []}}}]
)
def test_a_pod_that_says_how_to_spread_or_gather_is_not_spread(spec):
    assert steered(Bottleneck.CPU, **spec)["spec"].get("topologySpreadConstraints") == spec.get(
        "topologySpreadConstraints"
    )


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({}, False),
        ({"karpenter.sh/nodepool": "spot"}, True),
        ({"elbowroom.io/autoscaled": "true"}, True),
        ({"cloud.google.com/gke-nodepool": "fixed", "elbowroom.io/autoscaled": "False"}, False),
    ],
)
def test_which_pools_are_autoscaled(labels, expected):
    assert NodeTable([node("a", labels)]).is_autoscaled(SchedulingConstraints()) is expected
