"""`elbowroom webhook` and `elbowroom controller`: the two processes that the chart runs."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

Namespace = Annotated[str, typer.Option(envvar="ELBOWROOM_NAMESPACE", help="Where Elbowroom is installed.")]
Host = Annotated[str | None, typer.Option(help="The address to listen on.", show_default="all")]


def webhook(
    namespace: Namespace,
    certificates: Annotated[Path, typer.Option(exists=True, file_okay=False, help="Holds tls.crt and tls.key.")],
    host: Host = None,
    port: Annotated[int, typer.Option(help="For reviews and probes.")] = 8443,
) -> None:
    """Serve admission reviews. The chart runs this."""
    import asyncio

    from elbowroom.webhook.server import run_webhook

    _log_to_standard_error()
    asyncio.run(run_webhook(namespace, host, port, certificates))


def controller(
    namespace: Namespace,
    host: Host = None,
    port: Annotated[int, typer.Option(help="For probes and metrics.")] = 8080,
    kubelet_access: Annotated[
        Literal["direct", "direct-insecure", "proxy", "off"], typer.Option(help="How to read node statistics.")
    ] = "direct",
    poll_seconds: Annotated[float, typer.Option(min=0.1, help="Between polls of each driver and kubelet.")] = 5,
    exclude_namespace: Annotated[list[str] | None, typer.Option(help="Leave its applications alone.")] = None,
) -> None:
    """Follow, diagnose and steer applications. The chart runs this."""
    import asyncio

    from elbowroom.controller.main import run_controller
    from elbowroom.kube.kubelets import Access

    _log_to_standard_error()
    asyncio.run(run_controller(namespace, host, port, Access(kubelet_access), poll_seconds, exclude_namespace or []))


def _log_to_standard_error() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("elbowroom").setLevel(logging.INFO)
