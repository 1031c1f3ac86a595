"""The options of `elbowroom report`, and where it writes the page."""

import re
import sys
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from elbowroom.analysis.interference.detector import load_detector
from elbowroom.api.diagnosis import DiagnosisStatus, SparkDiagnosis
from elbowroom.cli.files import read_diagnoses, write_atomically
from elbowroom.cli.options import EarlierOption, LogArgument, error_prefix
from elbowroom.cli.output import OutputFormat, application_json, print_json, print_verdict, warn
from elbowroom.cli.report.model import build_report, verdict_of
from elbowroom.cli.report.page import render_page
from elbowroom.errors import InputError
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.run import Run
from elbowroom.text import printable

_STANDARD_OUTPUT = Path("-")
_FORMATS = {"text": OutputFormat.TEXT, "html": OutputFormat.TEXT, "json": OutputFormat.JSON}
_OUTPUT_HELP = "An .html file, a directory, or - for standard output. Add `-o json` to print the summary as JSON."


def report(
    log: LogArgument,
    diagnosis: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help="The run's SparkDiagnosis, as YAML or JSON from kubectl."),
    ] = None,
    earlier: EarlierOption = None,
    output: Annotated[list[str] | None, typer.Option("--output", "-o", metavar="WHERE", help=_OUTPUT_HELP)] = None,
) -> None:
    """The page has the verdict, a timeline of the tasks, the bottlenecks and the findings. It loads nothing from the
    network. A SparkDiagnosis adds the nodes, the neighbours and Elbowroom's moves.

    Examples:
      elbowroom report run.zstd -o report.html
      elbowroom report run.zstd --diagnosis diagnosis.yaml
    """
    destination, summary_format = _parse_outputs(output or [])
    with error_prefix(str(diagnosis)):
        diagnoses = read_diagnoses(diagnosis) if diagnosis else None
    run = read_run(log, on_skip=warn)
    with error_prefix(str(diagnosis)):
        status = status_for(run, diagnoses) if diagnoses else None
    run_report = build_report(run, load_detector(), map(read_run, earlier or []), status)
    page, verdict = render_page(run_report).encode(), verdict_of(run_report)
    if destination == _STANDARD_OUTPUT:
        sys.stdout.buffer.write(page)
        return
    path = destination / default_name(run) if destination.is_dir() else destination
    with error_prefix(str(path)):
        write_atomically(path, page)
    if summary_format is OutputFormat.JSON:
        application = application_json(run) | {"failed": run_report.run.failed}
        summary = msgspec.to_builtins({"verdict": verdict, "findings": run_report.findings})
        print_json({"application": application, "file": str(path), **summary})
    else:
        print_verdict(verdict.headline, run)
        print(f"Wrote {printable(str(path))}")


def status_for(run: Run, diagnoses: list[SparkDiagnosis]) -> DiagnosisStatus:
    """The status of the diagnosis that belongs to the run. Raises InputError if none does."""
    for diagnosis in diagnoses:
        if diagnosis.status.spark_application_id == run.id:
            return diagnosis.status
    run_id, other_id = printable(run.id, 100), diagnoses[0].status.spark_application_id
    if len(diagnoses) > 1:
        raise InputError(f"none of its {len(diagnoses)} diagnoses belongs to this log's run, {run_id}")
    other = printable(other_id, 100) if other_id else "one that never started"
    raise InputError(f"is the diagnosis of another run ({other}); the log is of {run_id}")


def default_name(run: Run) -> str:
    """The page's file name. The log's author controls the id, so only its plain characters are kept, after a prefix."""
    words = re.findall(r"[A-Za-z0-9_]+", f"{run.id} {run.attempt or ''}")
    return f"elbowroom-{'-'.join(words)[:100] or 'report'}.html"


def _parse_outputs(values: list[str]) -> tuple[Path, OutputFormat]:
    """Splits the -o values into the page's destination and the summary's format.

    A file name must end in .html, so that a mistyped command cannot overwrite an event log.
    """
    formats = [OutputFormat.TEXT, *(_FORMATS[word] for value in values if (word := value.strip().lower()) in _FORMATS)]
    paths = [Path(value).expanduser() for value in values if value.strip().lower() not in _FORMATS] or [Path()]
    if len(paths) > 1:
        raise InputError("-o names more than one place for the page")
    (path,) = paths
    if path == _STANDARD_OUTPUT:
        if formats[-1] is OutputFormat.JSON:
            raise InputError("-o: the page and JSON cannot both go to standard output")
    elif not _is_directory(path):
        if path.suffix.lower() not in (".html", ".htm"):
            raise InputError(f'-o: "{printable(str(path), 80)}" is not json, a directory or a name ending in .html')
        if not _is_directory(path.parent):
            raise InputError(f"{path}: cannot be written: there is no directory {path.parent}")
    return path, formats[-1]


def _is_directory(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
