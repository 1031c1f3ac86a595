"""`elbowroom pause`, `resume` and `clean-up`. They need neither the controller nor the webhook."""

from typing import Annotated

import typer

from elbowroom.cli.output import Format, OutputOption, print_json
from elbowroom.text import counted

Namespace = Annotated[str, typer.Option("--namespace", "-n", help="Where Elbowroom is installed.")]
Context = Annotated[str | None, typer.Option(help="The kubeconfig context.")]


def pause(namespace: Namespace = "elbowroom", context: Context = None, output: OutputOption = Format.TEXT) -> None:
    """Stop every mutation and move, and release every hold."""
    released = _switch(namespace, context, paused=True)
    if output is Format.JSON:
        print_json({"paused": True, "released": released})
    else:
        print(f"Paused, and released {counted(len(released), 'application')}. `elbowroom resume` undoes the pause.")


def resume(namespace: Namespace = "elbowroom", context: Context = None, output: OutputOption = Format.TEXT) -> None:
    """End a pause."""
    _switch(namespace, context, paused=False)
    if output is Format.JSON:
        print_json({"paused": False})
    else:
        print("Resumed.")


def clean_up(namespace: Namespace = "elbowroom", context: Context = None, output: OutputOption = Format.TEXT) -> None:
    """After an uninstall, release every hold and remove the node labels. The chart runs this."""
    import asyncio

    from elbowroom.cli.cluster.leftovers import remove_leftovers

    released, nodes = asyncio.run(remove_leftovers(namespace, context))
    if output is Format.JSON:
        print_json({"released": released, "nodes": nodes})
    else:
        print(f"Released {counted(len(released), 'application')}, and took labels off {counted(len(nodes), 'node')}.")


def _switch(namespace: str, context: str | None, *, paused: bool) -> list[str]:
    import asyncio
    import logging

    from elbowroom.cli.cluster.pause import set_paused

    logging.basicConfig(level=logging.ERROR)  # The Kubernetes client warns of what it goes on to raise.
    return asyncio.run(set_paused(namespace, context, paused=paused))
