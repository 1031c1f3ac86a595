"""The options and output of `elbowroom doctor`."""

from typing import Annotated

import msgspec
import typer

from elbowroom.cli.cluster import KubectlOptions, parse_namespace, with_session
from elbowroom.cli.doctor.checks import CheckResult, CheckStatus, run_checks
from elbowroom.cli.doctor.installation import inspect_installation
from elbowroom.cli.options import ContextOption, KubeconfigOption
from elbowroom.cli.output import OutputFormat, OutputOption, paragraph, print_json
from elbowroom.text import counted

_STATUS_WIDTH, _NAME_WIDTH = 9, 17


def doctor(
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NAME",
            help="Namespace that Elbowroom is installed in.",
            show_default="detected",
        ),
    ] = None,
    job_namespace: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Namespace for the webhook's dry run.", show_default="where a job last ran"),
    ] = None,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """It changes nothing in the cluster, and exits with status 1 if a check fails. A check that your RBAC permissions
    do not allow is reported as unknown.

    Examples:
      elbowroom doctor
      elbowroom doctor --job-namespace spark -o json
    """
    own, jobs = (name and parse_namespace(name) for name in (namespace, job_namespace))
    options = KubectlOptions(context=context, kubeconfig=kubeconfig)
    installation = with_session(options, lambda session: inspect_installation(session, own, jobs))
    results = run_checks(installation)
    has_failed = any(result.status is CheckStatus.FAILED for result in results.values())
    if output is OutputFormat.JSON:
        checks = [{"name": name, **msgspec.to_builtins(result)} for name, result in results.items()]
        print_json({"namespace": installation.namespace, "failed": has_failed, "checks": checks})
    else:
        _print_results(results)
    if has_failed:
        raise typer.Exit(1)


def _print_results(results: dict[str, CheckResult]) -> None:
    statuses, margin = [result.status for result in results.values()], _STATUS_WIDTH + _NAME_WIDTH
    failed, warnings = statuses.count(CheckStatus.FAILED), counted(statuses.count(CheckStatus.WARNING), "warning")
    verdict = f"{counted(failed, 'check')} failed" if failed else "No check failed"
    print(
        f"{verdict}: {statuses.count(CheckStatus.OK)} ok, {warnings}, {statuses.count(CheckStatus.UNKNOWN)} unknown.\n"
    )
    for name, result in results.items():
        status = "FAILED" if result.status is CheckStatus.FAILED else result.status
        print(paragraph(f"{status:<{_STATUS_WIDTH}}{name:<{_NAME_WIDTH}}{result.message}", 0, margin))
        if result.advice:
            print(paragraph(result.advice, margin, 0))
