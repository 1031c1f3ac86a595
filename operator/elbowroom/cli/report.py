"""`elbowroom report`: one HTML page about a run, from its event log."""

import sys
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from elbowroom.cli.options import LogArgument, naming
from elbowroom.cli.output import Format, application_of, heading_of, print_json
from elbowroom.errors import InputError
from elbowroom.text import printable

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
    from elbowroom.analysis.interference.detector import load_detector
    from elbowroom.cli.files import write_whole
    from elbowroom.cli.html import files
    from elbowroom.cli.html.page import page_of
    from elbowroom.cli.html.story import examine
    from elbowroom.cli.html.verdict import verdict_of
    from elbowroom.spark.eventlog.reader import read_run

    destination, printed = _outputs(output or [])
    with naming(str(diagnosis)):
        recorded = files.read_diagnoses(diagnosis) if diagnosis else None
    run = read_run(log)
    with naming(str(diagnosis)):
        status = files.status_for(run, recorded) if recorded else None
    story = examine(run, load_detector(), map(read_run, earlier or []), status)
    page, verdict = page_of(story), verdict_of(story)
    if destination == _STANDARD_OUTPUT:
        sys.stdout.buffer.write(page.encode())
        return
    path = destination / files.default_name(run) if destination.is_dir() else destination
    with naming(str(path)):
        write_whole(path, page.encode())
    if printed is Format.JSON:
        told = msgspec.to_builtins({"verdict": verdict, "findings": story.findings})
        print_json({"application": application_of(run) | {"failed": story.run.failed}, "file": str(path), **told})
    else:
        print(heading_of(run), printable(verdict.headline), f"Wrote {printable(str(path))}", sep="\n")


def _outputs(values: list[str]) -> tuple[Path, Format]:
    """Where the page goes, and what is printed. Only a name ending in .html is written, so a slip cannot cost a log."""
    formats = {"text": Format.TEXT, "html": Format.TEXT, "json": Format.JSON}
    printed = [Format.TEXT, *(formats[word] for value in values if (word := value.strip().lower()) in formats)][-1]
    places = [Path(value).expanduser() for value in values if value.strip().lower() not in formats] or [Path()]
    if len(places) > 1:
        raise InputError("-o names more than one place for the page")
    (place,) = places
    if place == _STANDARD_OUTPUT:
        if printed is Format.JSON:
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
