import pytest
import yaml

from elbowroom.api.crds import crd_files
from elbowroom.api.meta import with_condition
from elbowroom.api.names import profile_name
from elbowroom.api.policy import Mode, SparkPolicy, policy_for
from tests.paths import CHECKOUT


def policy(name, **spec):
    return SparkPolicy.model_validate({"metadata": {"name": name}, "spec": spec})


@pytest.mark.parametrize("directory", ["crds", "charts/elbowroom/crds"])
def test_the_crds_are_as_make_generate_leaves_them(directory):
    assert {path.name: path.read_text() for path in (CHECKOUT / directory).iterdir()} == crd_files()


def test_every_field_has_a_description_for_kubectl_explain():
    def undescribed(schema, path):
        for name, field in schema.get("properties", {}).items():
            if "description" not in field:
                yield f"{path}.{name}"
            yield from undescribed(field.get("items", field), f"{path}.{name}")

    for text in crd_files().values():
        schema = yaml.safe_load(text)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        assert set(undescribed(schema, "")) == {".apiVersion", ".kind", ".metadata"}


def test_the_highest_covering_policy_wins_and_a_tie_goes_by_name():
    production = {"matchExpressions": [{"key": "stage", "operator": "In", "values": ["production"]}]}
    policies = [
        policy("z-all"),
        policy("a-all"),
        policy("production", priority=1, namespaceSelector=production),
        policy("etl", priority=2, namespaceSelector=production, selector={"matchLabels": {"team": "etl"}}),
    ]
    assert policy_for(policies, {}, {"team": "etl"}).metadata.name == "a-all"
    assert policy_for(policies, {"stage": "production"}, {}).metadata.name == "production"
    assert policy_for(policies, {"stage": "production"}, {"team": "etl"}).metadata.name == "etl"


def test_what_no_policy_covers_is_observed_and_no_log_is_read():
    spec = policy_for([policy("etl", mode="Steer", selector={"matchLabels": {"team": "etl"}})], {}, {}).spec
    assert (spec.mode, spec.steers, spec.event_logs.allowed_for("spark")) == (Mode.OBSERVE, False, [])


def test_a_condition_moves_its_time_only_when_it_flips():
    first = with_condition([], "Ready", True, "A", "a", now=100)
    reworded = with_condition(first, "Ready", True, "B", "b", now=200)
    flipped = with_condition(reworded, "Ready", False, "C", "c", now=300)
    assert [one[0].last_transition_time.timestamp() for one in (first, reworded, flipped)] == [100, 100, 300]


def test_jobs_that_read_alike_get_different_valid_profile_names():
    names = {profile_name(job) for job in ("a/b", "a-b", "a.b", "日本", "x" * 200, "x" * 201)}
    assert len(names) == 6
    assert all(len(name) <= 63 and name.replace("-", "").isalnum() and name.isascii() for name in names)
