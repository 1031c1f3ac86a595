"""The controller process: starts the watches, and runs the reconcilers while it is the leader."""

import asyncio
import contextlib
from functools import partial

import aiohttp
from aiohttp import web

from elbowroom.api import names
from elbowroom.api.features import Feature
from elbowroom.controller import metrics
from elbowroom.controller.application_controller import ApplicationReconciler
from elbowroom.controller.client_mode import ClientModeReconciler
from elbowroom.controller.context import Context, ControllerOptions
from elbowroom.controller.diagnosis_controller import DiagnosisReconciler
from elbowroom.controller.holds import HoldReleaser
from elbowroom.controller.policy_controller import PolicyReconciler
from elbowroom.controller.profile_controller import ProfileReconciler
from elbowroom.controller.watches import KopfInformer
from elbowroom.controller.webhook_controller import (
    CertificateRotator,
    MatchConditionReconciler,
    WebhookConfigReconciler,
)
from elbowroom.kube.client import KubeClient, connect
from elbowroom.kube.clock import Clock
from elbowroom.kube.features import disabling
from elbowroom.kube.informer import decoder_for
from elbowroom.kube.kubelet import CaBundle, KubeletClient, ServiceAccountToken
from elbowroom.kube.leader_election import LeaderElection
from elbowroom.kube.serving import (
    STATE_COLLECTOR,
    collect_garbage,
    run_until_first_exits,
    serving,
    status_routes,
    stop_on_signal,
)
from elbowroom.kube.state import ClusterState


async def run_controller(options: ControllerOptions) -> None:
    """Runs until a signal arrives or the lease is lost. A standby fills its caches too, to take over at once."""
    stop_on_signal(shutdown := asyncio.Event())
    driver_connector = aiohttp.TCPConnector(limit=0)  # Drivers that hang must not use up the others' connections.
    async with (
        connect() as cluster,
        connect() as lease_client,
        contextlib.aclosing(_kubelet_client(cluster, options)) as kubelets,
        aiohttp.ClientSession(connector=driver_connector, cookie_jar=aiohttp.DummyCookieJar()) as driver_session,
    ):
        clock = Clock()
        state = ClusterState(
            cluster, options.namespace, disabling(options.disabled, partial(KopfInformer, shutdown=shutdown))
        )
        election = LeaderElection(lease_client, options.namespace, options.identity, options.lease_seconds)
        cluster.may_write = election.is_held
        context = Context(state, kubelets, driver_session, options, clock)
        state.nodes.add_listener(kubelets.on_node)
        if options.kubelet_ca:
            namespace, name = options.kubelet_ca
            state.watch_named(names.CONFIG_MAP, decoder_for(CaBundle), name, namespace).add_listener(
                kubelets.on_ca_bundle
            )
        configurations = state.watch_webhook_configurations()
        webhook_loops = [
            WebhookConfigReconciler(cluster, configurations, clock).run,
            MatchConditionReconciler(state, configurations, context.label_probe, clock).run,
        ]
        if host := options.webhook_host:
            webhook_loops.append(
                CertificateRotator(state, configurations, host, options.certificate_seconds, clock).run
            )

        async def lead() -> None:
            await run_until_first_exits(_run_reconcilers(context), *(run() for run in webhook_loops))

        STATE_COLLECTOR.state = state
        metrics.bind_gauges(context, election.is_held)
        status = web.Application()
        status.add_routes(status_routes(state))
        async with serving(status, options.host, options.port), contextlib.aclosing(context.worker):
            await run_until_first_exits(state.run(), collect_garbage(state), election.lead(lead), shutdown.wait())


def _kubelet_client(cluster: KubeClient, options: ControllerOptions) -> KubeletClient:
    account = options.kubelet_account
    token = ServiceAccountToken(cluster, options.namespace, account, Clock()) if account else None
    return KubeletClient(cluster, options.access, token)


async def _run_reconcilers(context: Context) -> None:
    await context.worker.start()
    await context.state.wait_until_synced()
    if Feature.RESIZES not in context.disabled:
        await context.resizes.load(context.poll_seconds)
    await (client_mode := ClientModeReconciler(context)).reconcile()
    applications = ApplicationReconciler(context)
    applications.start()  # First, so that the diagnosis reconciler resumes only attempts whose application is gone.
    await run_until_first_exits(
        applications.run(),
        client_mode.run(),
        DiagnosisReconciler(context, applications).run(),
        PolicyReconciler(context).run(),
        ProfileReconciler(context).run(),
        HoldReleaser(context).run(),
        context.nodes.run(),
        context.usage.run(),
        context.resizes.run(context.poll_seconds),
    )
