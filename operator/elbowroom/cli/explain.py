"""`elbowroom explain`: prints the SparkDiagnosis of an application's latest attempt."""

from collections.abc import Sequence
from typing import Annotated

import typer

from elbowroom.analysis.breakdown.time import WallTime, label_wall_time
from elbowroom.api.applications import airflow
from elbowroom.api.core import Labels
from elbowroom.api.diagnosis import (
    DiagnosisPhase,
    DiagnosisStatus,
    FindingRecord,
    FindingState,
    Move,
    Resize,
    SparkDiagnosis,
)
from elbowroom.api.reasons import DiagnosisCondition, MoveReason
from elbowroom.api.run_source import RunSource
from elbowroom.cli.cluster import KubectlOptions, with_session
from elbowroom.cli.lookup import DiagnosisMatch, ResourceName, find_diagnosis, parse_name
from elbowroom.cli.options import AllNamespacesOption, ContextOption, KubeconfigOption, NamespaceOption, parse_option
from elbowroom.cli.output import (
    MIN_SHOWN_SECONDS,
    OutputFormat,
    OutputOption,
    abbreviate,
    format_timestamp,
    paragraph,
    print_json,
    warn,
)
from elbowroom.errors import InputError
from elbowroom.text import counted
from elbowroom.units import format_duration, parse_duration

_TASK_METRIC_SOURCES = (DiagnosisCondition.LIVE_METRICS, DiagnosisCondition.EVENT_LOG)
_EVIDENCE_SOURCES = (*_TASK_METRIC_SOURCES, DiagnosisCondition.NODE_STATISTICS, DiagnosisCondition.DRIVER_LOG)
_MAX_EARLIER = 3


def explain(
    name: Annotated[
        str | None,
        typer.Argument(metavar="APP", help="Name of an application (even a deleted one), a SparkDiagnosis or a job."),
    ] = None,
    dag_id: Annotated[str | None, typer.Option(metavar="ID", help="Airflow DAG id.")] = None,
    task_id: Annotated[str | None, typer.Option(metavar="ID", help="Airflow task id.")] = None,
    run_id: Annotated[str | None, typer.Option(metavar="ID", help="Airflow run id, as Airflow shows it.")] = None,
    try_number: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Airflow try number.", show_default="the latest")
    ] = None,
    map_index: Annotated[int | None, typer.Option(min=-1, metavar="N", help="Index of a mapped Airflow task.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until the diagnosis is concluded.")] = False,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Maximum time to wait. Implies --wait.", show_default="5m")
    ] = None,
    namespace: NamespaceOption = None,
    all_namespaces: AllNamespacesOption = False,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """The diagnosis says why the application was slow or failed, and what to change. Give either APP or the ids of an
    Airflow task. With --wait, the exit status is 1 if the diagnosis is not concluded in time.

    Examples:
      elbowroom explain nightly-etl -n spark
      elbowroom explain --dag-id sales --task-id load --run-id manual__2026-01-31 --wait
    """
    query = _query(name, dag_id, task_id, run_id, try_number, map_index)
    seconds = parse_option("--timeout", parse_duration, timeout or "5m") if wait or timeout else 0
    options = KubectlOptions(namespace, all_namespaces, context, kubeconfig)
    match = with_session(options, lambda session: find_diagnosis(session, query, seconds))
    if output is OutputFormat.JSON:
        summary = {"verdict": _verdict(match.diagnosis.status), "concluded": match.is_concluded}
        print_json(summary | {"caveat": match.caveat or None, "earlier": match.earlier} | match.diagnosis.manifest())
    else:
        print(explanation(match))
    if seconds and not match.is_concluded:
        warn(f"the diagnosis was not concluded within {format_duration(seconds)}")
        raise typer.Exit(1)


def _query(name: str | None, *task_ids: str | int | None) -> ResourceName | Labels:
    ids = {key: str(value) for key, value in zip(airflow.LABELS, task_ids, strict=True) if value is not None}
    if blank := next((key for key, value in ids.items() if not value.strip()), None):
        raise InputError(f"--{blank.replace('_', '-')} is empty")  # An unset variable must not match another run.
    if name is not None and ids:
        raise InputError("name an application or an Airflow task, not both")
    if name is not None:
        return parse_name(name)
    if not ids.keys() & {airflow.DAG, airflow.TASK, airflow.RUN}:
        raise InputError("name an application, or an Airflow task with --dag-id, --task-id and --run-id")
    return airflow.task_labels(ids)


def explanation(match: DiagnosisMatch) -> str:
    """Renders a diagnosis as text: the verdict, and then each section that has content."""
    diagnosis, status = match.diagnosis, match.diagnosis.status
    heading = f"{diagnosis.metadata.namespace}/{diagnosis.spec.application}: {_verdict(status)}"
    findings = [_finding(rank, finding, status.phase) for rank, finding in enumerate(status.current_findings, 1)]
    blocks = [
        "\n".join(map(paragraph, filter(None, [heading, match.caveat]))),
        "\n".join(["Findings", *findings]) if findings else "",
        _section("Notes", status.notes),
        _section("Time breakdown (share of the runtime)", _time_breakdown(status)),
        _section("Tuning", _tuning(status)),
        _section("Prediction", _prediction(status)),
        _section("Placement and remedies", _moves(status)),
        _section("Missing evidence", _missing_evidence(status)),
        _section("This attempt", _attempt(diagnosis, match.earlier)),
    ]
    return "\n\n".join(filter(None, blocks))


def _section(title: str, lines: Sequence[str]) -> str:
    return "\n".join([title, *(paragraph(line, 2) for line in lines)]) if lines else ""


def _verdict(status: DiagnosisStatus) -> str:
    runtime = "" if status.actual_seconds is None else format_duration(status.actual_seconds)
    outcome = {
        DiagnosisPhase.PENDING: "Starting",
        DiagnosisPhase.RUNNING: "Running",
        DiagnosisPhase.COMPLETED: "Completed" + (runtime and f" in {runtime}"),
        DiagnosisPhase.FAILED: "Failed" + (runtime and f" after {runtime}"),
        DiagnosisPhase.STOPPED: "Deleted, suspended or changed before it finished",
    }[status.phase]
    return f"{outcome}. {_main_cause(status)}"


def _main_cause(status: DiagnosisStatus) -> str:
    so_far = "" if status.phase.is_final else " so far"
    if findings := status.current_findings:
        first, more = findings[0], len(findings) - 1
        cause = f"The cause is {first.reason}" if first.fatal else f"{first.reason} {_cost(first, status.phase)}"
        if status.phase is DiagnosisPhase.FAILED and not first.fatal:
            cause = f"The cause is not known. {cause}"
        return cause + (f", with {counted(more, 'more finding')} below." if more else ".")
    if status.phase is DiagnosisPhase.FAILED:
        return "The cause is not known."
    available = {condition.type for condition in status.conditions if condition.status == "True"}
    if available.isdisjoint(_TASK_METRIC_SOURCES):
        return f"No task metrics are available to diagnose it{so_far}."
    caveat = ", but some evidence is missing" if _missing_evidence(status) else ""
    return f"No significant problems found{so_far}{caveat}."


def _cost(finding: FindingRecord, phase: DiagnosisPhase) -> str:
    """Describes a finding's cost. Some costs are known only from the event log, after the run."""
    if finding.lost_seconds <= MIN_SHOWN_SECONDS:
        return "occurred, at no known cost" if phase.is_final else "occurred, and its cost is not known yet"
    return f"cost about {format_duration(finding.lost_seconds)}" + ("" if phase.is_final else " so far")


def _finding(rank: int, finding: FindingRecord, phase: DiagnosisPhase) -> str:
    impact = "caused the failure" if finding.fatal else _cost(finding, phase)
    ongoing = " (ongoing)" if finding.state is FindingState.ONGOING else ""
    details = [f"Evidence: {finding.message}", finding.advice and f"Advice:   {finding.advice}"]
    title = paragraph(f"{rank}. {finding.reason} {impact}{ongoing}", 2)
    return "\n".join([title, *(paragraph(detail, 5, 10) for detail in details if detail)])


def _time_breakdown(status: DiagnosisStatus) -> list[str]:
    if not (time := status.time):
        return []
    parts = label_wall_time(WallTime(**time.model_dump(include=set(WallTime.__struct_fields__), by_alias=False)))
    if time.source is RunSource.PODS:
        parts = {label.replace("running tasks", "with executors"): seconds for label, seconds in parts.items()}
    total = sum(parts.values())
    lines = [
        f"{format_duration(seconds):>6} {seconds / total:>4.0%}  {label}"
        for label, seconds in parts.items()
        if seconds > MIN_SHOWN_SECONDS
    ]
    if time.core_utilization is not None:
        lines.append(f"Core utilisation: {time.core_utilization:.0%}")
    for stage in time.stages:
        bound = f", {stage.bottleneck.replace('cpu', 'CPU')}-bound" if stage.bottleneck else ""
        if stage.seconds > MIN_SHOWN_SECONDS:
            lines.append(f"Stage {stage.id} took {format_duration(stage.seconds)}{bound}: {stage.name}")
    return lines


def _tuning(status: DiagnosisStatus) -> list[str]:
    recommendation = status.recommendation
    return [recommendation.message, *(limit.message for limit in recommendation.limits)] if recommendation else []


def _prediction(status: DiagnosisStatus) -> list[str]:
    lines = []
    if status.prediction:
        lines.append(f"Predicted runtime: {status.prediction.message}")
        estimate, actual = status.prediction.estimate, status.actual_seconds
        if estimate and estimate.seconds > 0 and actual is not None and status.phase is DiagnosisPhase.COMPLETED:
            side = "inside" if estimate.low <= actual <= estimate.high else "outside"
            error = actual / estimate.seconds - 1
            difference = f"{abs(error):.0%} {'longer' if error > 0 else 'shorter'} than predicted"
            lines.append(f"Actual runtime: {format_duration(actual)}, {difference} and {side} the prediction interval")
    if status.risk:
        lines.append(f"Interference risk at admission: {status.risk.level}: {status.risk.message}")
    return lines


def _moves(status: DiagnosisStatus) -> list[str]:
    events = [(move.time, _move(move)) for move in status.moves]
    events += [(resize.time, _move(resize)) for resize in status.resizes]
    events += [
        (resize.restored, f"Restored: executor {resize.executor}") for resize in status.resizes if resize.restored
    ]
    events += [(skipped.time, skipped.message) for skipped in status.stays]
    # The Move condition repeats the latest event, so it is shown only when there are no events.
    shown = (DiagnosisCondition.PLACEMENT,) if events else (DiagnosisCondition.PLACEMENT, DiagnosisCondition.MOVE)
    conditions = [
        f"{condition.type}: {condition.message}"
        for condition in status.conditions
        if condition.type in (*shown, DiagnosisCondition.RIGHT_SIZING)
        or condition.reason == MoveReason.FAILED_AFTER_MOVE
        or (condition.type, condition.status) == (DiagnosisCondition.RESIZE, "False")
    ]
    return conditions + [f"{time:%H:%M:%S} UTC  {text}" for time, text in sorted(events)]


def _move(move: Move | Resize) -> str:
    return f"{move.phase}: {move.message.rstrip('.')}. {move.effect}".rstrip(". ")


def _missing_evidence(status: DiagnosisStatus) -> list[str]:
    missing = {(DiagnosisCondition.INTERFERENCE, "Unknown"), *((source, "False") for source in _EVIDENCE_SOURCES)}
    conditions = (condition for condition in status.conditions if (condition.type, condition.status) in missing)
    return [f"{condition.type}: {condition.message}" for condition in conditions]


def _attempt(diagnosis: SparkDiagnosis, earlier: Sequence[str]) -> list[str]:
    metadata, status = diagnosis.metadata, diagnosis.status
    times = {"Created": metadata.creation_timestamp, "Concluded": status.ended}
    fields = {
        "SparkDiagnosis": metadata.name,
        **{label: f"{format_timestamp(time.timestamp())} UTC" for label, time in times.items() if time},
        "Job": diagnosis.spec.job,
        "Airflow": " ".join(f"{key}={metadata.labels[key]}" for key in airflow.LABELS if key in metadata.labels),
        "Spark application id": status.spark_application_id,
        "Event log directory": diagnosis.spec.event_log_directory,
        "Earlier attempts": abbreviate(earlier, _MAX_EARLIER),
    }
    return [f"{label}: {value}" for label, value in fields.items() if value]
