from elbowroom.api.policy import Mode, SparkPolicy, policy_for


def policy(name, **spec):
    return SparkPolicy.model_validate({"metadata": {"name": name}, "spec": spec})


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
