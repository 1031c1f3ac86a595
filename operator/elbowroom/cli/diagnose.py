"""`elbowroom diagnose`: what slowed a run, from its event log."""

import textwrap
from typing import Annotated

import msgspec
import typer

from elbowroom.cli.output import Format, OutputOption, print_json
from elbowroom.diagnose.causes import find_slowed
from elbowroom.diagnose.explain import explain
from elbowroom.diagnose.findings import Finding
from elbowroom.spark.records import Run
from elbowroom.text import counted, printable
from elbowroom.units import format_duration


def diagnose(
    log: Annotated[str, typer.Argument(metavar="LOG", help="An event log: a file, a rolled folder, a zip or a URL.")],
    output: OutputOption = Format.TEXT,
) -> None:
    """Say what slowed a run, from its event log."""
    from elbowroom.logs.read import read_run

    run = read_run(log)
    findings = explain(run, find_slowed(run, {}))
    if output is Format.TEXT:
        print(_for_people(run, findings))
        return
    application = {
        "id": run.id,
        "name": run.name,
        "complete": run.complete,
        "durationSeconds": round(run.seconds, 3),
        "tasks": len(run.tasks),
        "failed": run.failed,
        "partialReason": run.partial_reason,
    }
    print_json({"application": application, "findings": msgspec.to_builtins(findings)})


def _for_people(run: Run, findings: list[Finding]) -> str:
    size = f"{format_duration(run.seconds)}, {counted(len(run.tasks), 'task')}"
    paragraphs = [f"{printable(run.name, 100)} ({printable(run.id, 100)}): {size}"]
    if run.partial_reason:
        paragraphs.append(f"This is a partial result: {run.partial_reason}.")
    if run.failed:
        paragraphs.append(f"The run failed: {run.failure or 'the log does not say why'}")
    for finding in findings:
        paragraphs.append(f"{finding.reason}: {finding.message} {finding.advice}")
    if run.tasks and all(task.cpu_seconds is None for task in run.tasks):
        paragraphs.append("CPU contention is not known: this log has no CPU times, which Spark records from 2.1.")
    elif not findings:
        paragraphs.append("No findings.")
    return "\n\n".join(textwrap.fill(printable(text), 100, subsequent_indent="  ") for text in paragraphs)
