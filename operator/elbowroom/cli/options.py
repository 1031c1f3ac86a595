"""The options that several commands share, and parsers for option values."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated, TypeVar

import typer

from elbowroom.errors import InputError
from elbowroom.text import printable
from elbowroom.units import parse_duration

T = TypeVar("T")

DEFAULT_WORKERS = min(os.cpu_count() or 1, 4)

LogArgument = Annotated[
    str,
    typer.Argument(metavar="LOG", help="Spark event log: a file, a rolling log directory, a zip or tar, a URL, or -."),
]
EarlierOption = Annotated[
    list[str] | None,
    typer.Option(metavar="LOG", help="Event log of an earlier run of the same job, as a baseline. Repeatable."),
]
SinceOption = Annotated[
    str | None, typer.Option(metavar="TIME", help="Only runs that started since this age (7d) or date (2026-01-31).")
]
WorkersOption = Annotated[
    int,
    typer.Option(
        min=1, max=256, metavar="N", help="Number of logs to read in parallel.", show_default="one per CPU, up to 4"
    ),
]

# The options of kubectl.
NamespaceOption = Annotated[
    str | None,
    typer.Option("--namespace", "-n", metavar="NAME", help="Namespace to look in.", show_default="from the context"),
]
OnlyNamespaceOption = Annotated[
    str | None,
    typer.Option("--namespace", "-n", metavar="NAME", help="Only this namespace.", show_default="all namespaces"),
]
AllNamespacesOption = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in all namespaces.")]
ContextOption = Annotated[str | None, typer.Option("--context", metavar="NAME", help="Kubeconfig context to use.")]
KubeconfigOption = Annotated[
    str | None,
    typer.Option("--kubeconfig", metavar="FILE", help="Kubeconfig file to use.", show_default="the same as kubectl"),
]


@contextmanager
def error_prefix(source: str) -> Iterator[None]:
    """Prefixes the message of an InputError with the option or file that caused it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def parse_option(option: str, parse: Callable[[str], T], text: str) -> T:
    with error_prefix(option):
        return parse(text)


def split_values(option: str, values: list[str] | None) -> list[str]:
    """Flattens an option that is both repeatable and comma-separated."""
    text = ",".join(values or [])
    parts = [part.strip() for part in text.split(",") if part.strip()]
    if values and not parts:
        raise InputError(f"{option} is empty")
    if re.search(r"\d,0\d\d", text):  # A thousands separator.
        raise InputError(f'{option}: commas separate values, so write "{printable(text, 40)}" without them')
    return parts


def parse_count(text: str) -> int:
    if not (match := re.fullmatch(r"\+?0*([1-9]\d{0,5})(?:\.0*)?", text.strip(), re.ASCII)):
        raise InputError(f'"{printable(text, 40)}" is not a whole number from 1 to 999999')
    return int(match[1])


def parse_speed(text: str) -> float:
    match = re.fullmatch(r"\+?(\d{1,4}(?:\.\d{0,9})?|\.\d{1,9}) *x?", text.strip().lower(), re.ASCII)
    if not (match and 0.001 <= float(match[1]) <= 1000):
        raise InputError(f'"{printable(text, 40)}" is not a speed from 0.001 to 1000; write 2 for twice as fast')
    return float(match[1])


def parse_since(text: str | None) -> float:
    """The Unix time that --since names, or 0 if it is absent. A date without a time zone is in UTC."""
    if not text:
        return 0
    try:
        return time.time() - parse_duration(text)
    except InputError:
        pass
    try:
        date = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise InputError(f'--since: "{printable(text, 40)}" is not an age like 30d or a date like 2026-01-31') from None
    return (date if date.tzinfo else date.replace(tzinfo=UTC)).timestamp()
