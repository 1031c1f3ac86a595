"""What every command's output shares: the `-o` option, JSON and tables."""

import json
import textwrap
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, TypeVar

import typer

from elbowroom.spark.run import Run
from elbowroom.text import counted, printable
from elbowroom.units import format_duration

T = TypeVar("T")


class OutputFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


OutputOption = Annotated[
    OutputFormat, typer.Option("--output", "-o", case_sensitive=False, help="Text for people, or JSON.")
]


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    for row in (headings, *rows):
        print("   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_section(headings: list[str], rows: list[list[str]], most: int | None = None) -> None:
    if rows:
        print()
        print_table(headings, rows[:most])
    if most and len(rows) > most:
        print(f"And {len(rows) - most} more, which -o json lists.")


def with_progress(logs: Iterable[T], total: int) -> list[T]:
    """Shows a bar on a terminal while they are read."""
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return list(track(logs, "Reading logs", total, console=console, transient=True, disable=not console.is_terminal))


def paragraph(text: str, indent: int = 0, hanging: int = 2) -> str:
    """Safe for a terminal, and wrapped between words only, so that names and commands can be copied."""
    return textwrap.fill(
        printable(text),
        100,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hanging),
        break_long_words=False,
        break_on_hyphens=False,
    )


def format_timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"


def duration_cell(seconds: float | None) -> str:
    return format_duration(seconds) if seconds else "-"


def run_heading(run: Run) -> str:
    size = f"{format_duration(run.seconds)}, {counted(len(run.tasks), 'task')}"
    return f"{printable(run.name, 100)} ({printable(run.id, 100)}): {size}"


def application_json(run: Run) -> dict[str, Any]:
    from elbowroom.analysis.failures.last_error import has_failed
    from elbowroom.analysis.failures.pods import PodEvidence

    return {
        "id": run.id,
        "name": run.name,
        "complete": run.complete,
        "durationSeconds": round(run.seconds, 3),
        "tasks": len(run.tasks),
        "failed": has_failed(run, PodEvidence()),
        "partialReason": run.partial_reason,
    }
