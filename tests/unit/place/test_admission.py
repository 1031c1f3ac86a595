import jsonpatch
import pytest

from elbowroom.api import names
from elbowroom.api.policy import PolicySpec
from elbowroom.place.annotations import annotation_patch
from elbowroom.place.forecast import forecast
from elbowroom.place.pressure import NodeReading, is_short_of_cpu, node_loads
from elbowroom.place.risk import claimed_risk, rate_risk, risk_text
from elbowroom.place.steer import AVOID_PRESSURE, steering_patch
from tests.builders import GIB, START, application, load, node, pod

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
NODES = [node("a", {"pool": "batch"}), node("b"), node("c", taints=[{"key": "gpu", "effect": "NoSchedule"}])]
IN_BATCH = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "pool", "operator": "In", "values": ["batch"]}]}]}
A_IS_SHORT = {"a": load(True), "b": load(), "c": load()}


@pytest.mark.parametrize(
    ("executor", "loads", "expected"),
    [
        ({}, {"a": load(), "b": load(), "c": load(True)}, "Low: none of the 2 nodes that fit is short of CPU"),
        ({}, A_IS_SHORT, "Medium: 1 of the 2 nodes that fit is short of CPU"),
        ({"tolerations": [{"operator": "Exists"}]}, A_IS_SHORT, "Medium: 1 of the 3 nodes that fit is short of CPU"),
        ({"nodeSelector": {"pool": "batch"}}, A_IS_SHORT, "High: the one node that fits is short of CPU"),
        (
            {"affinity": {"nodeAffinity": {REQUIRED: IN_BATCH}}},
            A_IS_SHORT,
            "High: the one node that fits is short of CPU",
        ),
        (
            {"instances": 5, "cores": 4},
            A_IS_SHORT,
            "High: 1 of the 2 nodes that fit is short of CPU, and the rest hold only 2 of its 5 executors",
        ),
        ({}, {"a": load(True, memory=GIB), "b": load()}, "Low: the one node that fits is not short of CPU"),
        ({"cores": 16}, A_IS_SHORT, "Unknown: no node has room for an executor at present"),
        ({}, {"a": load(None), "b": load(None)}, "Unknown: no statistics from 2 of the 2 nodes with room"),
        ({}, None, "Unknown: the controller has published no recent node load"),
    ],
)
def test_risk_comes_from_the_nodes_that_the_executors_could_use(executor, loads, expected):
    risk = rate_risk(application(executor=executor), NODES, loads)
    assert risk_text(risk) == expected
    assert claimed_risk(expected) == risk


def test_a_forged_risk_is_no_risk():
    assert claimed_risk("None at all: trust me") is None


@pytest.mark.parametrize(
    ("settings", "allowed", "ending"),
    [
        ({}, ["/logs"], "; set spark.eventLog.enabled so that it is learned"),
        ({"spark.eventLog.enabled": "true"}, [], "; no SparkPolicy allows reading its event logs"),
        ({"spark.eventLog.enabled": "true"}, ["/logs"], ""),
    ],
)
def test_with_no_history_the_forecast_says_so_and_what_stands_in_the_way(settings, allowed, ending):
    policy = PolicySpec.model_validate({"eventLogs": {"allowedLocations": allowed}})
    prediction = forecast(application(sparkConf=settings), None, policy)
    assert (prediction.message, prediction.estimate) == (f"not known: no earlier runs of job etl{ending}", None)


@pytest.mark.parametrize(
    "affinity",
    [
        None,
        {},
        {"podAntiAffinity": {PREFERRED: []}},
        {"nodeAffinity": {REQUIRED: IN_BATCH}},
        {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": IN_BATCH["nodeSelectorTerms"][0]}]}},
    ],
)
def test_steering_adds_one_term_keeps_the_users_own_and_is_idempotent(affinity):
    before = {"spec": {"containers": []} | ({} if affinity is None else {"affinity": affinity})}
    after = jsonpatch.apply_patch(before, steering_patch(before))
    own = (affinity or {}).get("nodeAffinity", {})
    assert after["spec"]["affinity"] == (affinity or {}) | {
        "nodeAffinity": own | {PREFERRED: [*own.get(PREFERRED, []), AVOID_PRESSURE]}
    }
    assert steering_patch(after) == []


def test_annotations_are_wrapped_to_what_kubectl_describe_shows():
    resource = {"metadata": {}}
    patched = jsonpatch.apply_patch(
        resource, annotation_patch(resource, {names.DIAGNOSIS: "word " * 99, names.JOB: None})
    )
    (text,) = patched["metadata"]["annotations"].values()
    assert text.split() == ["word"] * 99
    assert max(map(len, text.splitlines())) <= 138


@pytest.mark.parametrize(
    ("busy", "was_short", "is_short"),
    [
        ([0.2, 0.99], False, False),
        ([0.9, 0.99], False, True),
        ([0.8, 0.8], False, False),
        ([0.8, 0.8], True, True),
        ([0.99, 0.1], True, True),
        ([0.5, 0.1], True, False),
    ],
)
def test_pressure_flips_only_on_two_readings_past_its_threshold(busy, was_short, is_short):
    readings = [NodeReading(START + 10 * number, share) for number, share in enumerate(busy)]
    assert is_short_of_cpu(readings, was_short, START + 20) is is_short


def test_old_readings_say_nothing():
    assert is_short_of_cpu([NodeReading(START, 1), NodeReading(START + 10, 1)], True, START + 200) is None


def test_free_room_is_what_live_pods_have_not_requested():
    pods = [pod(on="a", cpu="1500m"), pod(on="a", phase="Succeeded"), pod(on="")]
    assert node_loads(NODES[:2], pods, {"a": True}) == {"a": load(True, 6.5, 31 * GIB), "b": load(None)}
