import pytest
from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.diagnosis import InterferenceRisk
from elbowroom.api.node_load import Bottleneck, ResourceUsage
from elbowroom.scheduling.admission.risk import format_risk, risk_annotations, risk_from_annotations, risk_on_nodes
from elbowroom.scheduling.contention import (
    ResourceProfile,
)
from elbowroom.scheduling.placement.snapshot import Workload
from tests.builders import GIB, application, load, node
from tests.unit.scheduling.builders import profile

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
NODES = [node("a", {"pool": "batch"}), node("b"), node("c", taints=[{"key": "gpu", "effect": "NoSchedule"}])]
IN_BATCH = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "pool", "operator": "In", "values": ["batch"]}]}]}
A_HAS_PRESSURE = {"a": load(8, requested=4), "b": load(), "c": load()}
ON_A = {"nodeSelector": {"pool": "batch"}, "coreRequest": "250m"}
# It gets 8 * 0.25 / 4.25 of a core, and is on a CPU for 90% of its time. That is 2.0x before calibration.
STARVED = (
    "High: expected to run 1.9x slower than on idle nodes, because it would compete for CPU; "
    "its only eligible node has CPU pressure"
)


def workload(executor=None, profile=None, **fields):
    job = application(executor=executor or {})
    return Workload(sizing=job.sizing, constraints=job.constraints, profile=profile or ResourceProfile(), **fields)


@pytest.mark.parametrize(
    ("executor", "loads", "expected"),
    [
        (
            {},
            {"a": load(), "b": load(), "c": load(8)},
            "Low: no slowdown is expected, and none of its 2 eligible nodes has pressure on a resource that it needs",
        ),
        ({}, A_HAS_PRESSURE, "Low: no slowdown is expected, but 1 of its 2 eligible nodes has CPU pressure"),
        (
            {"tolerations": [{"operator": "Exists"}]},
            A_HAS_PRESSURE,
            "Low: no slowdown is expected, but 1 of its 3 eligible nodes has CPU pressure",
        ),
        (ON_A, A_HAS_PRESSURE, STARVED),
        ({"affinity": {"nodeAffinity": {REQUIRED: IN_BATCH}}, "coreRequest": "250m"}, A_HAS_PRESSURE, STARVED),
        (
            ON_A | {"coreRequest": "1"},
            A_HAS_PRESSURE,
            "Medium: no slowdown is expected, but its only eligible node has CPU pressure",
        ),
        (
            ON_A | {"coreRequest": "4", "cores": 4},
            A_HAS_PRESSURE,
            "Medium: no slowdown is expected, but its only eligible node has CPU pressure; "
            "it would make other pods 1.8x slower than they are now",
        ),
        (
            {},
            {"a": load(8, memory=GIB), "b": load()},
            "Low: no slowdown is expected, and its only eligible node has no pressure on a resource that it needs",
        ),
        ({"cores": 16}, A_HAS_PRESSURE, "Unknown: no eligible node has room for an executor now"),
        (
            {"nodeSelector": {"pool": "new"}},
            A_HAS_PRESSURE,
            "Unknown: no node matches its executors' selectors, affinity and tolerations yet",
        ),
        ({}, {"a": load(None), "b": load(None)}, "Unknown: statistics are missing for 2 of 2 eligible nodes"),
        ({}, None, "Unknown: the controller has published no recent node load"),
    ],
)
def test_risk_comes_from_the_nodes_that_the_executors_could_use(executor, loads, expected):
    risk = risk_on_nodes(workload(executor), NODES, loads)
    assert format_risk(risk) == expected
    assert risk_from_annotations({name: text for name, text in risk_annotations(risk).items() if text}) == risk


def test_a_steered_job_will_avoid_a_node_that_is_about_to_be_labelled():
    loads = {"a": load(8, requested=4, cpu=ResourceUsage(8, 8)), "b": load(requested=6)}
    risk = risk_on_nodes(workload({"coreRequest": "250m"}, is_steered=True), NODES, loads)
    assert format_risk(risk) == "Low: no slowdown is expected, but 1 of its 2 eligible nodes has CPU pressure"


def test_the_runtime_is_given_with_the_slowdown():
    risk = risk_on_nodes(workload(ON_A), NODES, A_HAS_PRESSURE, seconds=100)
    assert "1.9x slower than on idle nodes, about 3m6s in all" in risk.message
    assert risk.slowdown == 1.9


def test_steering_lowers_the_risk():
    executor, loads = {"coreRequest": "100m"}, {"a": load(8, requested=4), "b": load(requested=6)}
    assert [risk_on_nodes(workload(executor, is_steered=on), NODES, loads).level for on in (False, True)] == [
        "High",
        "Low",
    ]


def test_a_node_without_statistics_does_not_count_as_idle():
    loads = {"a": load(8, requested=4), "b": load(None)}
    assert risk_on_nodes(workload({"coreRequest": "100m"}), NODES, loads).level == "Unknown"
    on_both = workload({"coreRequest": "100m", "instances": 2})
    assert risk_on_nodes(on_both, NODES, loads | {"b": load(None, requested=4)}).slowdown == (
        risk_on_nodes(workload({"coreRequest": "100m"}), NODES, {"a": loads["a"]}).slowdown
    )


def test_what_was_just_admitted_counts():
    job, idle = workload(ON_A | {"cores": 8}), {"a": load()}
    assert risk_on_nodes(job, NODES, idle).level == "Low"
    risk = risk_on_nodes(job, NODES, idle, arriving=[job])
    assert risk.level == "High"
    assert "because it would compete for CPU; its only eligible node has no pressure" in risk.message
    assert "1 other application will start on the same nodes" in risk.message


def test_executors_that_will_get_new_nodes_are_not_slowed():
    job, loads = workload({"instances": 40, "coreRequest": "250m"}), {"a": load(8, requested=7.5)}
    assert risk_on_nodes(job, [node("a")], loads).level == "High"
    assert risk_on_nodes(job, [node("a", {"karpenter.sh/nodepool": "spot"})], loads).level == "Low"


def test_a_full_link_matters_only_to_a_job_that_uses_it():
    loads = {"a": load(network=ResourceUsage(25e6, 25e6, is_under_pressure=True))}
    assert risk_on_nodes(workload(profile=profile()), NODES, loads).level == "Low"
    assert (
        "compete for network" in risk_on_nodes(workload(profile=profile(cpu=0.3, network=15e6)), NODES, loads).message
    )
    assert risk_on_nodes(workload(profile=profile(["NetworkContention"])), NODES, loads).level == "High"


@pytest.mark.parametrize(("pressured", "level"), [(1, "Low"), (19, "Low"), (20, "Medium")])
def test_pressure_counts_by_the_share_of_the_executors_that_would_meet_it(pressured, level):
    nodes = [node(f"n{number}") for number in range(200)]
    loads = {f"n{number}": load(8 if number < pressured else 0, requested=1) for number in range(200)}
    assert risk_on_nodes(workload({"instances": 200}), nodes, loads).level == level


@pytest.mark.parametrize(
    ("stalls", "demand", "level"),
    [
        ({Bottleneck.CPU: 0.5}, {}, "High"),
        ({Bottleneck.CPU: 0.5}, {"cpu": 0.1}, "Low"),
        ({Bottleneck.CPU: 0}, {}, "Medium"),
        ({Bottleneck.NETWORK: 0.5}, {}, "Low"),
        ({Bottleneck.NETWORK: 0.5}, {"cpu": 0.5, "network": 15e6}, "High"),
    ],
)
def test_an_idle_node_that_stalls_pods_is_a_risk_to_the_jobs_that_need_the_resource(stalls, demand, level):
    loads = {"a": replace(load(2), stalls=stalls)}
    assert risk_on_nodes(workload(profile=profile(**demand)), NODES, loads).level == level


def test_a_forged_risk_is_no_risk():
    assert risk_from_annotations({names.INTERFERENCE_RISK: "None at all: trust me"}) is None


@pytest.mark.parametrize("figure", ["", "nan", "inf", "-2", "0", "1e400", "9" * 400, "fast"])
def test_a_slowdown_comes_only_from_a_valid_annotation_of_its_own(figure):
    annotations = {names.INTERFERENCE_RISK: "High: expect it 2.0x slower", names.EXPECTED_SLOWDOWN: figure}
    assert risk_from_annotations(annotations) == InterferenceRisk(level="High", message="expect it 2.0x slower")
