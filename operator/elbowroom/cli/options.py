"""Reads the values of options, as people type them."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated, TypeVar

import typer

from elbowroom.errors import InputError
from elbowroom.text import printable
from elbowroom.units import parse_duration

T = TypeVar("T")

LogArgument = Annotated[
    str, typer.Argument(metavar="LOG", help="An event log: a file, a rolled folder, a zip or a URL.")
]
SinceOption = Annotated[str | None, typer.Option(help="Only runs that began since: an age like 7d, or a date.")]
WorkersOption = Annotated[int, typer.Option(min=1, max=256, help="Logs read at once.")]
DEFAULT_WORKERS = min(os.cpu_count() or 1, 4)


def split_values(option: str, values: list[str] | None) -> list[str]:
    text = ",".join(values or [])
    parts = [part.strip() for part in text.split(",") if part.strip()]
    if values and not parts:
        raise InputError(f"{option} is empty")
    if re.search(r"\d,0\d\d", text):
        raise InputError(f'{option}: commas separate values, so write "{printable(text, 40)}" without them')
    return parts


def parse_option(where: str, parse: Callable[[str], T], text: str) -> T:
    with error_prefix(where):
        return parse(text)


@contextmanager
def error_prefix(where: str) -> Iterator[None]:
    """Puts the option or file before the message of any bad input."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def parse_count(text: str) -> int:
    if not (match := re.fullmatch(r"\+?0*([1-9]\d{0,5})(?:\.0*)?", text.strip(), re.ASCII)):
        raise InputError(f'"{printable(text, 40)}" is not a whole number from 1 to 999999')
    return int(match[1])


def parse_speed(text: str) -> float:
    match = re.fullmatch(r"\+?(\d{1,4}(?:\.\d{0,9})?|\.\d{1,9}) *x?", text.strip().lower(), re.ASCII)
    if not (match and 0.001 <= float(match[1]) <= 1000):
        raise InputError(f'"{printable(text, 40)}" is not a speed from 0.001 to 1000; write 2 for twice as fast')
    return float(match[1])


def parse_since(text: str, now: float) -> float:
    try:
        return now - parse_duration(text)
    except InputError:
        pass
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise InputError(f'--since: "{printable(text, 40)}" is not an age like 30d or a date like 2026-01-31') from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


NamespaceOption = Annotated[
    str | None, typer.Option("--namespace", "-n", help="The namespace.", show_default="the context's")
]
OnlyNamespaceOption = Annotated[
    str | None, typer.Option("--namespace", "-n", help="Only this one.", show_default="all")
]
AllNamespacesOption = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")]
ContextOption = Annotated[str | None, typer.Option("--context", help="The kubeconfig context.")]
KubeconfigOption = Annotated[
    str | None, typer.Option("--kubeconfig", metavar="FILE", help="The kubeconfig.", show_default="as for kubectl")
]
