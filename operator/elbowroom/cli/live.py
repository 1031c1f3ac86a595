"""What the commands on live objects share: kubectl's options, and a connection by them."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, NamedTuple, TypeVar

import typer

if TYPE_CHECKING:
    from elbowroom.cli.cluster.session import Session

T = TypeVar("T")

NamespaceOption = Annotated[
    str | None, typer.Option("--namespace", "-n", help="The namespace.", show_default="the context's")
]
OnlyNamespaceOption = Annotated[
    str | None, typer.Option("--namespace", "-n", help="Only this one.", show_default="all")
]
AllNamespacesOption = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")]
ContextOption = Annotated[str | None, typer.Option("--context", help="The kubeconfig context.")]
KubeconfigOption = Annotated[
    str | None, typer.Option("--kubeconfig", metavar="FILE", help="The kubeconfig.", show_default="as for kubectl")
]


class Target(NamedTuple):
    namespace: str | None = None
    all_namespaces: bool = False
    context: str | None = None
    kubeconfig: str | None = None


def ask(target: Target, question: Callable[["Session"], Awaitable[T]]) -> T:
    """Raises InputError for whatever keeps the cluster from answering."""
    import asyncio

    from elbowroom.cli.cluster.session import open_session

    async def connected() -> T:
        async with open_session(*target) as session:
            return await question(session)

    return asyncio.run(connected())
