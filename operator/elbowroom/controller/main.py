"""Wires the controller together. The kopf handlers only register and delegate."""

import asyncio
import contextlib
import itertools
import logging
import os
import time
from typing import Any

import aiohttp
import kopf
from aiohttp import web
from prometheus_client import REGISTRY

from elbowroom.api import names
from elbowroom.api.policy import SparkPolicy
from elbowroom.controller.application_controller import Attempts
from elbowroom.controller.context import Context, ControllerOptions
from elbowroom.controller.diagnosis_controller import keep_catching_up
from elbowroom.controller.holds import HoldReleaser
from elbowroom.controller.metrics import add_gauges
from elbowroom.controller.policy_controller import Adviser, update_status
from elbowroom.controller.retention import expired_diagnoses, expired_profiles
from elbowroom.controller.webhook_controller import CertificateRotator, keep_secret_paths
from elbowroom.kube.client import TRANSIENT_ERRORS, KubeClient, connect, resource_path
from elbowroom.kube.kubelet import KubeletClient
from elbowroom.kube.leader_election import LeaderElection
from elbowroom.kube.serving import StateCollector, run_until_first_exits, run_until_signalled, serving, status_routes
from elbowroom.kube.state import ClusterState

HOUSEKEEPING_POLLS = 12

logger = logging.getLogger(__name__)


async def run_controller(settings: ControllerOptions) -> None:
    """Every replica keeps its caches, so that one that takes over starts at once."""
    drivers_connector = aiohttp.TCPConnector(limit=0)  # Drivers that hang must not use up the others' connections.
    async with (
        connect() as cluster,
        connect() as for_the_lease,
        contextlib.aclosing(KubeletClient(cluster, settings.access)) as kubelets,
        aiohttp.ClientSession(connector=drivers_connector, cookie_jar=aiohttp.DummyCookieJar()) as drivers,
    ):
        state = ClusterState(cluster, settings.namespace)
        leadership = LeaderElection(for_the_lease, settings.namespace, settings.identity, settings.lease_seconds)
        cluster.may_write = leadership.is_held
        context = Context(state, kubelets, drivers, settings)
        hooks, host = state.watch_webhook_configurations(), settings.webhook_host
        certifier = CertificateRotator(state, hooks, host, settings.certificate_seconds) if host else None

        async def lead() -> None:
            certifying = [certifier.run()] if certifier else []
            await run_until_first_exits(_operate(context), keep_secret_paths(cluster, hooks), *certifying)

        REGISTRY.register(StateCollector(state))
        add_gauges(context, leadership.is_held)
        status = web.Application()
        status.add_routes(status_routes(state))
        async with serving(status, settings.host, settings.port):
            await run_until_signalled(state.run(), leadership.lead(lead))


async def _operate(context: Context) -> None:
    await context.state.wait_until_synced()
    attempts = Attempts(context)
    attempts.start()
    await run_until_first_exits(
        _run_kopf(context),
        context.nodes.run(context.poll_seconds, context.pace),
        context.usage.run(),
        HoldReleaser(context.state).run(context.poll_seconds),
        Adviser(context).run(),
        keep_catching_up(context),
        _keep_house(context, attempts),
    )


async def _run_kopf(context: Context) -> None:
    """Applications come from our own caches, whose freshness the probes can see."""
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.ConnectionInfo:
        return await _connection_of(context.cluster)

    # Only `on.event`: kopf's other handlers write annotations and finalizers to what they handle.
    @kopf.on.event(names.SPARK_POLICY.api_version, names.SPARK_POLICY.plural, registry=registry)
    async def policy_changed(event: kopf.RawEvent, **_: Any) -> None:
        if event["type"] != "DELETED":
            await update_status(context, SparkPolicy.model_validate(event["object"]))

    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # It would need every CRD.
    settings.networking.error_backoffs = itertools.repeat(5)  # It would give up on an API server that is away.
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 330
    settings.watching.connect_timeout = 20
    os.environ.setdefault("POD_ID", "elbowroom")  # Else kopf looks up the user's name, and a container's has none.
    while True:
        try:  # kopf takes the signals, and one of its tasks then ends. `kopf.operator` would cancel ours too.
            tasks = await kopf.spawn_tasks(registry=registry, settings=settings, clusterwide=True, standalone=True)
            return await run_until_first_exits(*tasks)
        except Exception as error:  # It gives up on one refused look at the API's groups.
            logger.warning("watching policies: %r", error)
            await asyncio.sleep(context.poll_seconds)


async def _connection_of(cluster: KubeClient) -> kopf.ConnectionInfo:
    """kopf's own login would need DNS, and could choose another cluster than ours. It asks again after a 401."""
    scheme, _, token = (await cluster.authorization()).get("authorization", "").partition(" ")
    return kopf.ConnectionInfo(
        server=cluster.configuration.host,
        ca_path=cluster.configuration.ssl_ca_cert,
        certificate_path=cluster.configuration.cert_file,
        private_key_path=cluster.configuration.key_file,
        scheme=scheme or None,
        token=token or None,
    )


async def _keep_house(context: Context, attempts: Attempts) -> None:
    while True:
        state, now = context.state, time.time()
        policies = {policy.metadata.name: policy for policy in state.policies.values()}
        diagnoses = [one for one in context.diagnoses.values() if context.covers(one.metadata.namespace or "")]
        profiles = [one for one in state.profiles.values() if context.covers(one.namespace)]
        expired = [
            resource_path(one.KIND, one.metadata.namespace, one.metadata.name)
            for one in expired_diagnoses(diagnoses, policies, now)
        ]
        expired += [
            resource_path(names.SPARK_PROFILE, one.namespace, one.name) for one in expired_profiles(profiles, now)
        ]
        try:
            await attempts.resume_unfinished()
            for policy in policies.values():
                await update_status(context, policy)
            for path in expired:
                await context.cluster.delete(path)
        except (*TRANSIENT_ERRORS, ValueError) as error:
            logger.warning("housekeeping: %r", error)
        await asyncio.sleep(HOUSEKEEPING_POLLS * context.poll_seconds)
