"""`elbowroom diagnose`: why a run failed or what slowed it, from its event log."""

from typing import Annotated

import msgspec
import typer

from elbowroom.analysis.failures.last_error import has_failed
from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.analysis.finding import Diagnosis, Finding
from elbowroom.analysis.interference.detector import load_detector
from elbowroom.cli.options import LogArgument
from elbowroom.cli.output import OutputFormat, OutputOption, application_json, paragraph, print_json, run_heading
from elbowroom.prediction.baseline import diagnose_logs
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.run import Run
from elbowroom.units import format_duration


def diagnose(
    log: LogArgument,
    earlier: Annotated[
        list[str] | None,
        typer.Option(metavar="LOG", help="An earlier run of the same job, to compare with. May be repeated."),
    ] = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Say why a run failed or what slowed it, and what to change."""

    run = read_run(log)
    diagnosis = diagnose_logs(run, load_detector(), map(read_run, earlier or []))
    run = msgspec.structs.replace(run, failed=has_failed(run, PodEvidence()))
    if output is OutputFormat.TEXT:
        print(_for_people(run, diagnosis))
        return
    report = {"findings": diagnosis.findings, "inconclusive": diagnosis.inconclusive, "notes": diagnosis.notes}
    print_json({"application": application_json(run), **msgspec.to_builtins(report)})


def _for_people(run: Run, diagnosis: Diagnosis) -> str:
    paragraphs = [paragraph(run_heading(run))]
    if run.partial_reason:
        paragraphs.append(paragraph(f"This is a partial result: {run.partial_reason}."))
    for place, finding in enumerate(diagnosis.findings, start=1):
        is_fatal = run.failed and place == 1
        cost = "why the run failed" if is_fatal else _cost(run, finding.lost_seconds)
        paragraphs.append(_told(f"{place}. {finding.reason}: {cost}", finding))
    if diagnosis.inconclusive:
        paragraphs.append(paragraph(f"Cannot tell whether neighbours slowed it: {diagnosis.inconclusive}."))
    elif not diagnosis.findings:
        paragraphs.append("No findings.")
    paragraphs += [_told(f"Note: {note.reason}, which cost no time", note) for note in diagnosis.notes]
    return "\n\n".join(paragraphs)


def _cost(run: Run, seconds: float) -> str:
    share = f", {seconds / run.seconds:.0%} of the run" if 0 < seconds <= run.seconds else ""
    return f"{format_duration(seconds)} lost{share}"


def _told(title: str, finding: Finding) -> str:
    parts = f"Evidence: {finding.message}", f"Advice:   {finding.advice}"
    return "\n".join([title, *(paragraph(part, indent=3, hanging=10) for part in parts)])
