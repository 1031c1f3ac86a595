from collections import Counter

import jsonpatch
import pytest
from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.core import SchedulingConstraints
from elbowroom.api.node_load import Bottleneck
from elbowroom.api.policy import PlacementPolicy
from elbowroom.scheduling.contention import ResourceProfile
from elbowroom.scheduling.json_patch import value_at
from elbowroom.scheduling.placement.snapshot import NodeTable
from elbowroom.scheduling.placement.steering import (
    PREFERRED_AFFINITY_PATH,
    executor_patch,
    label_changes,
    steering_patch,
)
from tests.builders import application, node

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
IN_BATCH = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["batch"]}]}
NO_PRESSURE = {"matchExpressions": [{"key": "elbowroom.io/cpu-pressure", "operator": "DoesNotExist"}]}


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
        ({"nodeAffinity": {PREFERRED: [{"weight": 50, "preference": IN_BATCH}]}}, 10),
        ({"nodeAffinity": {PREFERRED: [{"weight": weight, "preference": IN_BATCH} for weight in (100, 10)]}}, 2),
    ],
)
def test_one_term_is_added_after_the_users_own_and_never_outweighs_them(affinity, weight):
    own = (affinity or {}).get("nodeAffinity", {})
    terms = [*own.get(PREFERRED, []), {"weight": weight, "preference": NO_PRESSURE}]
    assert steered(affinity=affinity)["spec"] == {
        "affinity": (affinity or {}) | {"nodeAffinity": own | {PREFERRED: terms}}
    }


def test_nothing_competes_with_a_preference_that_is_too_light_to_stay_ahead():
    affinity = {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": IN_BATCH}]}}
    assert steered(Bottleneck.CPU, affinity=affinity)["spec"] == {"affinity": affinity}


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


NODES = [node(name, label_changes(node(name), [], [], places_at_random=True)) for name in "abcd"]
LARGE = application(executor={"instances": 2000})


def lot_of(executor, percent=100, of=LARGE, nodes=NODES):
    """None if the pod is steered as usual."""

    def patch(pod):
        lookups = {"is_autoscaled": lambda: False, "feasible_nodes": lambda: nodes}
        return executor_patch(pod, of, ResourceProfile(), PlacementPolicy(random_percent=percent), **lookups)

    pod = {"metadata": {"labels": {names.SPARK_EXECUTOR_ID: str(executor)}}, "spec": {}}
    pod = jsonpatch.apply_patch(pod, patch(pod))
    assert patch(pod) == []
    ((test, *_),) = (term["preference"]["matchExpressions"] for term in value_at(pod, PREFERRED_AFFINITY_PATH))
    assert (test["key"] == names.LOT) == (names.PLACED_AT_RANDOM in pod["metadata"]["labels"])
    return test["values"][0] if test["key"] == names.LOT else None


def test_about_the_policys_share_is_drawn_and_every_node_is_as_likely():
    lots = Counter(lot_of(executor, 20) for executor in range(1, 2001))
    assert lots.pop(None) == pytest.approx(1600, abs=60)
    assert list(lots.values()) == pytest.approx([100] * 4, abs=30)


def test_none_is_drawn_unless_the_policy_opts_in():
    assert {lot_of(executor, 0) for executor in range(1, 300)} == {None}


def test_another_run_of_the_job_has_other_draws():
    assert len({lot_of(1, of=replace(LARGE, uid=str(run))) for run in range(30)}) == len(NODES)


@pytest.mark.parametrize(
    "how",
    [
        {"executor": 2001},
        {"executor": "9" * 5000},
        {"executor": "one"},
        {"executor": 1, "of": replace(LARGE, annotations={names.CONTENDED_RESOURCES: "cpu"})},
        {"executor": 1, "nodes": []},
        {"executor": 1, "nodes": [node("unlabelled")]},
    ],
    ids=["a replacement", "a huge id", "no id", "a slowed run", "no room", "no lots yet"],
)
def test_an_executor_that_cannot_be_placed_at_random_is_steered(how):
    assert lot_of(**how) is None


def test_a_node_loses_its_lot_when_no_policy_draws():
    assert label_changes(NODES[0], [], []) == {names.LOT: None}
