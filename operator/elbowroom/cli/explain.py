"""`elbowroom explain`: the whole diagnosis of an application's latest attempt."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from elbowroom.analysis.breakdown.time import WallTime, label_wall_time
from elbowroom.api.applications import airflow
from elbowroom.api.diagnosis import DiagnosisPhase, DiagnosisStatus, FindingRecord, FindingState, Move, SparkDiagnosis
from elbowroom.api.reasons import DiagnosisCondition
from elbowroom.cli.cluster import Target, ask
from elbowroom.cli.lookup import DiagnosisMatch, ResourceName, find_diagnosis, parse_name
from elbowroom.cli.options import AllNamespacesOption, ContextOption, KubeconfigOption, NamespaceOption, parse_option
from elbowroom.cli.output import OutputFormat, OutputOption, format_timestamp, paragraph, print_json
from elbowroom.errors import InputError
from elbowroom.scheduling.remediation.outcomes import FAILED_AFTER_MOVE
from elbowroom.text import counted
from elbowroom.units import format_duration, parse_duration

# MERGED: Writes a SparkDiagnosis out for people.

_MOST_EARLIER = 3
_LEAST_SECONDS = 0.5  # Less is shown as 0s.


def explanation(found: DiagnosisMatch) -> str:
    diagnosis, status = found.diagnosis, found.diagnosis.status
    heading = f"{diagnosis.metadata.namespace}/{diagnosis.spec.application}: {verdict_of(status)}"
    findings = [
        line for rank, one in enumerate(status.current_findings, 1) for line in _finding(rank, one, status.phase)
    ]
    blocks = [
        "\n".join(map(paragraph, filter(None, [heading, found.caveat]))),
        "\n".join(["Findings", *findings]) if findings else "",
        _section("Notes", status.notes),
        _section("Where the time went", _time(status)),
        _section("Tuning", _tuning(status)),
        _section("Prediction", _prediction(status)),
        _section("Placement and moves", _moves(status)),
        _section("Missing evidence", _missing(status)),
        _section("This attempt", _attempt(diagnosis, found.earlier)),
    ]
    return "\n\n".join(filter(None, blocks))


def verdict_of(status: DiagnosisStatus) -> str:
    took = "" if status.actual_seconds is None else format_duration(status.actual_seconds)
    outcome = {
        DiagnosisPhase.PENDING: "Starting",
        DiagnosisPhase.RUNNING: "Running",
        DiagnosisPhase.COMPLETED: "Completed" + (took and f" in {took}"),
        DiagnosisPhase.FAILED: "Failed" + (took and f" after {took}"),
        DiagnosisPhase.STOPPED: "Deleted, suspended or changed before it ended",
    }[status.phase]
    return f"{outcome}. {_cause(status)}"


def _cause(status: DiagnosisStatus) -> str:
    so_far = "" if status.phase.is_final else " so far"
    if findings := status.current_findings:
        first, more = findings[0], len(findings) - 1
        said = f"The cause is {first.reason}" if first.fatal else f"{first.reason} {_cost(first, status.phase)}"
        if status.phase is DiagnosisPhase.FAILED and not first.fatal:
            said = f"The cause is not known. {said}"
        return said + (f", with {counted(more, 'more finding')} below." if more else ".")
    if status.phase is DiagnosisPhase.FAILED:
        return "The cause is not known."
    if not any(
        one.type in (DiagnosisCondition.LIVE_METRICS, DiagnosisCondition.EVENT_LOG) and one.status == "True"
        for one in status.conditions
    ):
        return f"There is no evidence to judge it by{so_far}."
    return f"No findings{so_far}" + (", but some evidence is missing." if _missing(status) else ".")


def _cost(finding: FindingRecord, phase: DiagnosisPhase) -> str:
    """Some findings are priced only from the event log, at the end."""
    if finding.lost_seconds <= _LEAST_SECONDS:
        return "happened, at no known cost" if phase.is_final else "has happened, at a cost not known yet"
    return f"cost about {format_duration(finding.lost_seconds)}" + ("" if phase.is_final else " so far")


def _finding(rank: int, finding: FindingRecord, phase: DiagnosisPhase) -> list[str]:
    weight = "ended the run" if finding.fatal else _cost(finding, phase)
    going_on = ", and goes on" if finding.state is FindingState.ONGOING else ""
    lines = [paragraph(f"{rank}. {finding.reason} {weight}{going_on}", 2), paragraph(finding.message, 5, 0)]
    return lines + ([paragraph(f"Change: {finding.advice}", 5, 0)] if finding.advice else [])


def _time(status: DiagnosisStatus) -> list[str]:
    if not (time := status.time):
        return []
    parts = label_wall_time(WallTime(**time.model_dump(exclude={"stages"}, by_alias=False)))
    whole = sum(parts.values())
    lines = [
        f"{format_duration(seconds):>6} {seconds / whole:>4.0%}  {name}"
        for name, seconds in parts.items()
        if seconds > _LEAST_SECONDS
    ]
    for stage in time.stages:
        bound = f", bound by {stage.bottleneck.replace('cpu', 'CPU')}" if stage.bottleneck else ""
        if stage.seconds > _LEAST_SECONDS:
            lines.append(f"Stage {stage.id} took {format_duration(stage.seconds)}{bound}: {stage.name}")
    return lines


def _tuning(status: DiagnosisStatus) -> list[str]:
    advised = status.recommendation
    return [advised.message, *(one.message for one in advised.limits)] if advised else []


def _prediction(status: DiagnosisStatus) -> list[str]:
    lines = []
    if status.prediction:
        lines.append(f"Runtime: {status.prediction.message}")
        estimate, actual = status.prediction.estimate, status.actual_seconds
        if estimate and estimate.seconds > 0 and actual is not None and status.phase is DiagnosisPhase.COMPLETED:
            side = "inside" if estimate.low <= actual <= estimate.high else "outside"
            error = f"{actual / estimate.seconds - 1:+.0%}"
            lines.append(f"Actual: {format_duration(actual)} ({error}), {side} that interval")
    if status.risk:
        lines.append(f"Interference risk at admission: {status.risk.level}: {status.risk.message}")
    return lines


def _moves(status: DiagnosisStatus) -> list[str]:
    events = [(one.time, _move(one)) for one in status.moves]
    events += [(one.time, f"Not moved: {one.message}") for one in status.stays]
    shown = (
        (DiagnosisCondition.PLACEMENT,) if events else (DiagnosisCondition.PLACEMENT, DiagnosisCondition.MOVE)
    )  # The Move condition repeats the latest event.
    conditions = (one for one in status.conditions if one.type in shown or one.reason == FAILED_AFTER_MOVE)
    standing = [f"{condition.type}: {condition.message}" for condition in conditions]
    return standing + [f"{time:%H:%M:%S} UTC  {text}" for time, text in sorted(events)]


def _move(move: Move) -> str:
    return f"{move.phase}: {move.message.rstrip('.')}. {move.effect}".rstrip(". ")


def _missing(status: DiagnosisStatus) -> list[str]:
    lacking = {
        (DiagnosisCondition.INTERFERENCE, "Unknown"),
        *(
            (one, "False")
            for one in (
                DiagnosisCondition.EVENT_LOG,
                DiagnosisCondition.LIVE_METRICS,
                DiagnosisCondition.NODE_STATISTICS,
                DiagnosisCondition.DRIVER_LOG,
            )
        ),
    }
    return [f"{one.type}: {one.message}" for one in status.conditions if (one.type, one.status) in lacking]


def _attempt(diagnosis: SparkDiagnosis, earlier: Sequence[str]) -> list[str]:
    metadata, status = diagnosis.metadata, diagnosis.status
    moments = {"began": metadata.creation_timestamp, "concluded": status.ended}
    more = len(earlier) - _MOST_EARLIER
    facts = {
        "Diagnosis": metadata.name,
        "When": ", ".join(f"{name} {format_timestamp(time.timestamp())} UTC" for name, time in moments.items() if time),
        "Job": diagnosis.spec.job,
        "Airflow": " ".join(f"{key}={metadata.labels[key]}" for key in airflow.LABELS if key in metadata.labels),
        "Spark id": status.spark_application_id,
        "Event logs": diagnosis.spec.event_log_directory,
        "Earlier": ", ".join(earlier[:_MOST_EARLIER]) + (f" and {more} more" if more > 0 else ""),
    }
    return [f"{name}: {value}" for name, value in facts.items() if value]


def _section(title: str, lines: Sequence[str]) -> str:
    return "\n".join([title, *(paragraph(line, 2) for line in lines)]) if lines else ""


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
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Say why an application was slow or failed, and what to change."""

    wanted = _wanted(name, dag_id, task_id, run_id, try_number, map_index)
    seconds = parse_option("--timeout", parse_duration, timeout or "5m") if wait or timeout else 0
    target = Target(namespace, all_namespaces, context, kubeconfig)
    found = ask(target, lambda session: find_diagnosis(session, wanted, seconds))
    if output is OutputFormat.JSON:
        about = {"verdict": verdict_of(found.diagnosis.status), "concluded": found.is_concluded}
        print_json(about | {"caveat": found.caveat or None, "earlier": found.earlier} | found.diagnosis.manifest())
    else:
        print(explanation(found))
    if seconds and not found.is_concluded:
        print(f"elbowroom: the diagnosis was not concluded within {format_duration(seconds)}", file=sys.stderr)
        raise typer.Exit(1)


def _wanted(name: str | None, *task: str | int | None) -> "ResourceName | dict[str, str]":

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
