"""`elbowroom report`: one HTML page about a run, from its event log."""

import re
import sys
from pathlib import Path
from typing import Annotated

import msgspec
import pydantic
import typer

from elbowroom.analysis.interference.detector import load_detector
from elbowroom.api.diagnosis import DiagnosisStatus, SparkDiagnosis
from elbowroom.cli.files import first_validation_error, read_objects, write_atomically
from elbowroom.cli.options import LogArgument, error_prefix
from elbowroom.cli.output import OutputFormat, application_json, print_json, run_heading
from elbowroom.cli.report.model import build_report, verdict_of
from elbowroom.cli.report.page import render_page
from elbowroom.errors import InputError
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.run import Run
from elbowroom.text import printable

# MERGED: Reads the SparkDiagnosis that goes with a log, and names the page.

_HOW = "save one with: kubectl get sparkdiagnosis NAME -o yaml"


def read_diagnoses(path: Path) -> list[SparkDiagnosis]:
    try:
        return [SparkDiagnosis.model_validate(one) for one in read_objects(path, SparkDiagnosis.KIND.kind, _HOW)]
    except pydantic.ValidationError as error:
        raise first_validation_error(error) from None


def status_for(run: Run, diagnoses: list[SparkDiagnosis]) -> DiagnosisStatus:
    if own := next((one for one in diagnoses if one.status.spark_application_id == run.id), None):
        return own.status
    ours, theirs = printable(run.id, 100), diagnoses[0].status.spark_application_id
    if len(diagnoses) > 1:
        raise InputError(f"none of its {len(diagnoses)} diagnoses is of this log's run, {ours}")
    other = printable(theirs, 100) if theirs else "one that never started"
    raise InputError(f"is the diagnosis of another run: {other}, where the log is of {ours}")


def default_name(run: Run) -> str:
    """The log's author chooses the id, so only plain characters of it are kept, behind a prefix."""
    words = re.findall(r"[A-Za-z0-9_]+", f"{run.id} {run.attempt or ''}")
    return f"elbowroom-{'-'.join(words)[:100] or 'report'}.html"


_STANDARD_OUTPUT = Path("-")
_OUTPUT_HELP = "A file ending in .html, a folder, or - for standard output. Or json, to print JSON. May be repeated."


def report(
    log: LogArgument,
    diagnosis: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help="The run's SparkDiagnosis, as YAML or JSON from kubectl."),
    ] = None,
    earlier: Annotated[
        list[str] | None,
        typer.Option(metavar="LOG", help="An earlier run of the same job, to compare with. May be repeated."),
    ] = None,
    output: Annotated[list[str] | None, typer.Option("--output", "-o", metavar="WHERE", help=_OUTPUT_HELP)] = None,
) -> None:
    """Write one self-contained HTML page about a run."""

    destination, printed = _outputs(output or [])
    with error_prefix(str(diagnosis)):
        recorded = read_diagnoses(diagnosis) if diagnosis else None
    run = read_run(log)
    with error_prefix(str(diagnosis)):
        status = status_for(run, recorded) if recorded else None
    story = build_report(run, load_detector(), map(read_run, earlier or []), status)
    page, verdict = render_page(story), verdict_of(story)
    if destination == _STANDARD_OUTPUT:
        sys.stdout.buffer.write(page.encode())
        return
    path = destination / default_name(run) if destination.is_dir() else destination
    with error_prefix(str(path)):
        write_atomically(path, page.encode())
    if printed is OutputFormat.JSON:
        told = msgspec.to_builtins({"verdict": verdict, "findings": story.findings})
        print_json({"application": application_json(run) | {"failed": story.run.failed}, "file": str(path), **told})
    else:
        print(run_heading(run), printable(verdict.headline), f"Wrote {printable(str(path))}", sep="\n")


def _outputs(values: list[str]) -> tuple[Path, OutputFormat]:
    """Where the page goes, and what is printed. Only a name ending in .html is written, so a slip cannot cost a log."""
    formats = {"text": OutputFormat.TEXT, "html": OutputFormat.TEXT, "json": OutputFormat.JSON}
    printed = [OutputFormat.TEXT, *(formats[word] for value in values if (word := value.strip().lower()) in formats)][
        -1
    ]
    places = [Path(value).expanduser() for value in values if value.strip().lower() not in formats] or [Path()]
    if len(places) > 1:
        raise InputError("-o names more than one place for the page")
    (place,) = places
    if place == _STANDARD_OUTPUT:
        if printed is OutputFormat.JSON:
            raise InputError("-o: the page and JSON cannot both go to standard output")
    elif not _is_folder(place):
        if place.suffix.lower() not in (".html", ".htm"):
            raise InputError(f'-o: "{printable(str(place), 80)}" is not json, a folder or a name ending in .html')
        if not _is_folder(place.parent):
            raise InputError(f"{place}: cannot be written: there is no folder {place.parent}")
    return place, printed


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
