"""`elbowroom webhook` and `elbowroom controller`: the two processes that the chart runs."""

import logging
import uuid
from pathlib import Path
from typing import Annotated, Literal

import typer

from elbowroom.cli.options import parse_option
from elbowroom.units import parse_duration

Namespace = Annotated[str, typer.Option(envvar="ELBOWROOM_NAMESPACE", help="Where Elbowroom is installed.")]
Host = Annotated[str | None, typer.Option(help="The address to listen on.", show_default="all")]
LogFormat = Annotated[Literal["text", "json"], typer.Option(help="Of the lines on standard error.")]


def webhook(
    namespace: Namespace,
    certificates: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Holds tls.crt and tls.key.", show_default="--secret"),
    ] = None,
    secret: Annotated[str, typer.Option(help="The Secret that holds them.")] = "elbowroom-webhook-tls",
    host: Host = None,
    port: Annotated[int, typer.Option(help="For reviews, over TLS.")] = 8443,
    status_port: Annotated[
        int | None, typer.Option(help="For probes and metrics, without TLS.", show_default="--port")
    ] = None,
    log_format: LogFormat = "text",
) -> None:
    """Serve admission reviews. The chart runs this."""
    import asyncio

    from elbowroom.webhook.server import run_webhook

    _log_to_standard_error(log_format)
    asyncio.run(run_webhook(namespace, host, port, certificates or secret, status_port))


def controller(
    namespace: Namespace,
    host: Host = None,
    port: Annotated[int, typer.Option(help="For probes and metrics.")] = 8080,
    kubelet_access: Annotated[
        Literal["direct", "direct-insecure", "proxy", "off"], typer.Option(help="How to read node statistics.")
    ] = "direct",
    poll_seconds: Annotated[float, typer.Option(min=0.1, help="Between polls of each driver and kubelet.")] = 5,
    exclude_namespace: Annotated[list[str] | None, typer.Option(help="Leave its applications alone.")] = None,
    watch_namespace: Annotated[list[str] | None, typer.Option(help="Follow only applications in these.")] = None,
    identity: Annotated[
        str | None, typer.Option(help="Its name in the election. No two that run may share one.", show_default="random")
    ] = None,
    lease_seconds: Annotated[int, typer.Option(min=2, help="Until a silent leader is replaced.")] = 30,
    certify: Annotated[str | None, typer.Option(help="Keep a certificate for the webhook, for this host.")] = None,
    certificate_life: Annotated[str, typer.Option(help="How long each is valid.")] = "365d",
    log_format: LogFormat = "text",
) -> None:
    """Follow, diagnose and steer applications. The chart runs this."""
    import asyncio

    from elbowroom.controller.context import ControllerOptions
    from elbowroom.controller.main import run_controller
    from elbowroom.kube.kubelet import KubeletAccess

    settings = ControllerOptions(
        namespace=namespace,
        host=host,
        port=port,
        access=KubeletAccess(kubelet_access),
        poll_seconds=poll_seconds,
        excluded=frozenset(exclude_namespace or ()),
        watched=frozenset(watch_namespace or ()),
        identity=identity or str(uuid.uuid4()),
        lease_seconds=lease_seconds,
        webhook_host=certify,
        certificate_seconds=max(parse_option("--certificate-life", parse_duration, certificate_life), 10),
    )
    _log_to_standard_error(log_format)
    asyncio.run(run_controller(settings))


def _log_to_standard_error(log_format: str) -> None:
    from pythonjsonlogger.json import JsonFormatter

    handler = logging.StreamHandler()
    if log_format == "json":
        fields = {"levelname": "level", "name": "logger"}
        handler.setFormatter(
            JsonFormatter("%(levelname)s %(name)s %(message)s", rename_fields=fields, timestamp="time")
        )
    logging.basicConfig(
        level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s", handlers=[handler]
    )
    logging.captureWarnings(True)
    logging.getLogger("elbowroom").setLevel(logging.INFO)
