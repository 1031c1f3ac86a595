"""Wires the controller together. The kopf handlers only register and delegate."""

import asyncio
import contextlib
import logging
import os
import time
from typing import Any

import aiohttp
import kopf
from aiohttp import web

from elbowroom.api import kubeflow, names
from elbowroom.api.policy import SparkPolicy
from elbowroom.api.resource import Resource
from elbowroom.controller.attempts import Attempts
from elbowroom.controller.context import Context
from elbowroom.controller.holds import HoldKeeper
from elbowroom.controller.metrics import serve_metrics
from elbowroom.controller.policies import update_status
from elbowroom.controller.retention import expired_diagnoses, expired_profiles
from elbowroom.kube.client import TROUBLE, Cluster, connect, path_of
from elbowroom.kube.kubelets import Access, Kubelets
from elbowroom.kube.serving import probes, run_until_signalled, serving
from elbowroom.kube.state import ClusterState

HOUSEKEEPING_POLLS = 12

logger = logging.getLogger(__name__)


async def run_controller(
    namespace: str, host: str | None, port: int, access: Access, poll_seconds: float, excluded: list[str]
) -> None:
    async with (
        connect() as cluster,
        contextlib.aclosing(Kubelets(cluster, access)) as kubelets,
        aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as drivers,
    ):
        state = ClusterState(cluster, namespace)
        health = web.Application()
        health.add_routes([*probes(state), web.get("/metrics", serve_metrics)])
        context = Context(state, kubelets, drivers, poll_seconds, excluded)
        async with serving(health, host, port):
            await run_until_signalled(state.run(), _operate(context))


async def _operate(context: Context) -> None:
    await context.state.wait_until_synced()
    attempts = Attempts(context)
    await asyncio.gather(
        _run_kopf(context, attempts),
        context.nodes.run(context.poll_seconds),
        context.usage.run(),
        HoldKeeper(context.state).run(context.poll_seconds),
        _keep_house(context, attempts),
    )


async def _run_kopf(context: Context, attempts: Attempts) -> None:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.ConnectionInfo:
        return await _connection_of(context.cluster)

    # Only `on.event`: kopf's other handlers write annotations and finalizers to what they handle.
    @kopf.on.event(names.KUBEFLOW_APPLICATION.api_version, names.KUBEFLOW_APPLICATION.plural, registry=registry)
    async def application_changed(event: kopf.RawEvent, **_: Any) -> None:
        attempts.observe(kubeflow.read_application(event["object"]), deleted=event["type"] == "DELETED")

    @kopf.on.event(names.POLICY.api_version, names.POLICY.plural, registry=registry)
    async def policy_changed(event: kopf.RawEvent, **_: Any) -> None:
        if event["type"] != "DELETED":
            await update_status(context, SparkPolicy.model_validate(event["object"]))

    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 330
    settings.watching.connect_timeout = 20
    os.environ.setdefault("POD_ID", "elbowroom")  # Else kopf looks up the user's name, and a container's has none.
    await kopf.operator(registry=registry, settings=settings, clusterwide=True, standalone=True)
    raise SystemExit(0)  # kopf has taken a signal, which is for the whole process.


async def _connection_of(cluster: Cluster) -> kopf.ConnectionInfo:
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
        expired: list[Resource] = [*expired_diagnoses(context.diagnoses.values(), policies, now)]
        expired += expired_profiles(state.profiles.values(), now)
        try:
            await attempts.resume_unfinished()
            for policy in policies.values():
                await update_status(context, policy)
            for one in expired:
                await context.cluster.delete(path_of(one.KIND, one.metadata.namespace, one.metadata.name))
        except (*TROUBLE, ValueError) as error:
            logger.warning("housekeeping: %r", error)
        await asyncio.sleep(HOUSEKEEPING_POLLS * context.poll_seconds)
