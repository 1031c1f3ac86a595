"""Output that all commands share: the `-o` option, JSON, tables, paragraphs and progress.

Names and messages come from other people's jobs, so they may hold terminal escape sequences. `print_table`, `paragraph`
and `warn` escape whatever they are given. Text that is printed directly must pass through `printable` first.
"""

import json
import sys
import textwrap
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, TypeVar

import typer
from rich.console import Console
from rich.progress import track

from elbowroom.analysis.cores import core_utilization
from elbowroom.analysis.failures.last_error import has_failed
from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.spark.run import Run
from elbowroom.text import counted, printable
from elbowroom.units import format_duration

T = TypeVar("T")

MIN_SHOWN_SECONDS = 0.5  # A shorter duration would be printed as 0s.
_WIDTH = 100


class OutputFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


OutputOption = Annotated[OutputFormat, typer.Option("--output", "-o", case_sensitive=False, help="Output format.")]


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [[printable(cell) for cell in row] for row in (headers, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("   ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def print_section(
    headers: Sequence[str], rows: Sequence[Sequence[str]], limit: int | None = None, see_all: str = "-o json"
) -> None:
    """Prints a blank line and a table of at most `limit` rows, or nothing if there are no rows."""
    if rows:
        print()
        print_table(headers, rows[:limit])
    if limit and len(rows) > limit:
        print(f"{counted(len(rows) - limit, 'more row')} not shown. Use {see_all} to see all.")


def print_verdict(verdict: str, run: Run) -> None:
    """Prints the first lines about a run: the verdict, which run it is, and whether its log is incomplete."""
    print(paragraph(verdict), f"Run: {run_heading(run)}", sep="\n")
    if run.partial_reason:
        print(paragraph(f"This is a partial result: {run.partial_reason}."))


def print_notes(notes: Iterable[str]) -> None:
    """Prints a blank line and a paragraph for each note, or nothing if there are none."""
    if paragraphs := [paragraph(note) for note in notes]:
        print("", *paragraphs, sep="\n")


def warn(message: str) -> None:
    print(f"elbowroom: {printable(message)}", file=sys.stderr)


def paragraph(text: str, indent: int = 0, hanging: int = 2) -> str:
    """Wraps text at spaces only, so that names and commands can be copied."""
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hanging),
        break_long_words=False,
        break_on_hyphens=False,
    )


def with_progress(logs: Iterable[T], total: int) -> list[T]:
    """Consumes an iterator that reads logs, with a progress bar if standard error is a terminal."""
    console = Console(stderr=True)
    return list(track(logs, "Reading logs", total, console=console, transient=True, disable=not console.is_terminal))


def format_timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"


def duration_cell(seconds: float | None) -> str:
    return format_duration(seconds) if seconds else "-"


def duration_change(before: float, after: float) -> str:
    """The signed difference of two durations. It is taken after rounding, so that it agrees with them as printed."""
    change = round(after) - round(before)
    return f"{'-' if change < 0 else '+'}{format_duration(abs(change))}" if change else "none"


def stage_label(stage_id: int, attempt: int) -> str:
    return f"{stage_id}.{attempt}" if attempt else str(stage_id)


def abbreviate(items: Sequence[object], limit: int = 5) -> str:
    """Joins the first few items with commas, and counts the rest."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + rest


def run_heading(run: Run) -> str:
    """A line that identifies a run. It leaves out the duration, which each command states once in its verdict."""
    busy = "" if (share := core_utilization(run)) is None else f", {share:.0%} core utilisation"
    return f"{printable(run.name, 100)} ({printable(run.id, 100)}), {counted(len(run.tasks), 'task')}{busy}"


def application_json(run: Run) -> dict[str, Any]:
    """The `application` object in the JSON of every command that reads an event log."""
    return {
        "id": run.id,
        "name": run.name,
        "complete": run.complete,
        "durationSeconds": round(run.seconds, 3),
        "tasks": len(run.tasks),
        "coreUtilization": core_utilization(run),
        "failed": has_failed(run, PodEvidence()),
        "partialReason": run.partial_reason,
    }
