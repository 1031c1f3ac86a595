from elbowroom.api import names
from elbowroom.controller.webhook_controller import CertificateRotator, WebhookConfigReconciler
from tests.unit.controller.harness import Harness, in_event_loop


def with_configuration(harness):
    webhook = {"name": "applications", "clientConfig": {"url": "https://webhook.example"}}
    body = {"metadata": {"name": names.APPLICATION_WEBHOOK}, "webhooks": [webhook]}
    harness.cluster.add(names.MUTATING_WEBHOOK_CONFIGURATION, body)
    return harness.state.watch_webhook_configurations()


@in_event_loop
async def test_a_secret_path_is_set_once_even_from_a_lagging_cache():
    harness = Harness()
    configurations = with_configuration(harness)
    reconciler = WebhookConfigReconciler(harness.cluster, configurations, harness.clock)
    for _ in range(2):
        await harness.sync()
        await reconciler.reconcile(names.APPLICATION_WEBHOOK)
        await reconciler.reconcile(names.APPLICATION_WEBHOOK)
    assert len(harness.cluster.writes) == 1
    assert configurations[names.APPLICATION_WEBHOOK].get(names.APPLICATION_WEBHOOK).secret_paths


@in_event_loop
async def test_a_certificate_is_issued_and_then_its_bundle_is_injected():
    harness = Harness()
    rotator = CertificateRotator(harness.state, with_configuration(harness), "webhook.example", 3600, harness.clock)
    for _ in range(3):
        await harness.sync()
        await rotator.reconcile()
    (secret,), (configuration,) = map(harness.cluster.items, (names.SECRET, names.MUTATING_WEBHOOK_CONFIGURATION))
    assert configuration["webhooks"][0]["clientConfig"]["caBundle"] == secret["data"]["ca.crt"]
    assert len(harness.cluster.writes) == 2
