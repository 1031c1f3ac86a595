"""`elbowroom doctor`: checks an installation, and says what to do about each fault."""

from typing import Annotated

import msgspec
import typer

from elbowroom.cli.cluster import Target, ask, namespace_name
from elbowroom.cli.doctor.checks import CHECKS
from elbowroom.cli.doctor.installation import CheckStatus, inspect_installation
from elbowroom.cli.options import ContextOption, KubeconfigOption
from elbowroom.cli.output import OutputFormat, OutputOption, paragraph, print_json

_WORDS = {"failed": "FAILED", "unknown": "not known"}
_MARGIN = 28


def doctor(
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Where Elbowroom is installed.", show_default="found")
    ] = None,
    job_namespace: Annotated[
        str | None, typer.Option(help="Where to try the webhook with a dry run.", show_default="where a job last ran")
    ] = None,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Check an installation. It changes nothing, and exits with status 1 if a check fails."""

    own, jobs = (name and namespace_name(name) for name in (namespace, job_namespace))
    seen = ask(Target(context=context, kubeconfig=kubeconfig), lambda session: inspect_installation(session, own, jobs))
    results = {name: check(seen) for name, check in CHECKS.items()}
    has_failed = any(result.status is CheckStatus.FAILED for result in results.values())
    if output is OutputFormat.JSON:
        checks = [{"name": name, **msgspec.to_builtins(result)} for name, result in results.items()]
        print_json({"namespace": seen.namespace, "failed": has_failed, "checks": checks})
    else:
        for name, result in results.items():
            print(paragraph(f"{_WORDS.get(result.status, result.status):<11}{name:<17}{result.message}", 0, _MARGIN))
            if result.advice:
                print(paragraph(result.advice, _MARGIN, 0))
    if has_failed:
        raise typer.Exit(1)
