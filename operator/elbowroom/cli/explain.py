"""`elbowroom explain`: the whole diagnosis of an application's latest attempt."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from elbowroom.cli.live import AllNamespacesOption, ContextOption, KubeconfigOption, NamespaceOption, Target, ask
from elbowroom.cli.options import parsed
from elbowroom.cli.output import Format, OutputOption, print_json
from elbowroom.errors import InputError
from elbowroom.units import format_duration, parse_duration

if TYPE_CHECKING:
    from elbowroom.cli.overview.wanted import Name

_PANEL = "An Airflow task, in place of APP"


def explain(
    name: Annotated[
        str | None, typer.Argument(metavar="APP", help="An application, even a deleted one; a diagnosis; or a job.")
    ] = None,
    dag_id: Annotated[str | None, typer.Option(help="The DAG.", rich_help_panel=_PANEL)] = None,
    task_id: Annotated[str | None, typer.Option(help="The task.", rich_help_panel=_PANEL)] = None,
    run_id: Annotated[str | None, typer.Option(help="As Airflow shows it.", rich_help_panel=_PANEL)] = None,
    try_number: Annotated[int | None, typer.Option(min=0, help="Else the latest.", rich_help_panel=_PANEL)] = None,
    map_index: Annotated[int | None, typer.Option(min=-1, help="Of a mapped task.", rich_help_panel=_PANEL)] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until the diagnosis is concluded.")] = False,
    timeout: Annotated[str | None, typer.Option(help="The longest to wait.", show_default="5m")] = None,
    namespace: NamespaceOption = None,
    all_namespaces: AllNamespacesOption = False,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = Format.TEXT,
) -> None:
    """Say why an application was slow or failed, and what to change."""
    from elbowroom.cli.cluster.lookup import find_diagnosis
    from elbowroom.cli.explain_text import explanation, verdict_of

    wanted = _wanted(name, dag_id, task_id, run_id, try_number, map_index)
    seconds = parsed("--timeout", parse_duration, timeout or "5m") if wait or timeout else 0
    target = Target(namespace, all_namespaces, context, kubeconfig)
    found = ask(target, lambda session: find_diagnosis(session, wanted, seconds))
    if output is Format.JSON:
        about = {"verdict": verdict_of(found.diagnosis.status), "concluded": found.is_concluded}
        print_json(about | {"caveat": found.caveat or None, "earlier": found.earlier} | found.diagnosis.manifest())
    else:
        print(explanation(found))
    if seconds and not found.is_concluded:
        print(f"elbowroom: the diagnosis was not concluded within {format_duration(seconds)}", file=sys.stderr)
        raise typer.Exit(1)


def _wanted(name: str | None, *task: str | int | None) -> "Name | dict[str, str]":
    from elbowroom.api.applications import airflow
    from elbowroom.cli.overview.wanted import parse_name

    given = {key: str(value) for key, value in zip(airflow.LABELS, task, strict=True) if value is not None}
    if blank := next((key for key, value in given.items() if not value.strip()), None):
        raise InputError(f"--{blank.replace('_', '-')} is empty")  # An unset variable must not match another run.
    if name is not None and given:
        raise InputError("name an application or an Airflow task, not both")
    if name is not None:
        return parse_name(name)
    if not given.keys() & {airflow.DAG, airflow.TASK, airflow.RUN}:
        raise InputError("name an application, or an Airflow task with --dag-id, --task-id and --run-id")
    return airflow.task_labels(given)
