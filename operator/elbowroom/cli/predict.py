"""`elbowroom predict`: how long a job will take, from the event logs of its earlier runs."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from elbowroom.cli.output import Format, OutputOption, print_json
from elbowroom.errors import InputError
from elbowroom.text import printable
from elbowroom.units import parse_duration, parse_size

T = TypeVar("T")


def predict(
    logs: Annotated[
        list[str],
        typer.Argument(
            metavar="LOG[=SIZE]...",
            help="Event logs of earlier runs. SIZE replaces the bytes read, in any unit that all sizes share.",
        ),
    ],
    input_size: Annotated[
        list[str] | None,
        typer.Option(metavar="SIZE[,SIZE...]", help="Input sizes.", show_default="the trend of the runs"),
    ] = None,
    cores: Annotated[
        list[str] | None,
        typer.Option(metavar="N[,N...]", help="Executor cores in all.", show_default="those of the latest run"),
    ] = None,
    deadline: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Also find the fewest executors that finish within this.")
    ] = None,
    executor_cores: Annotated[
        str | None,
        typer.Option(metavar="N", help="Cores of one executor, for --deadline.", show_default="as in the latest run"),
    ] = None,
    stages: Annotated[bool, typer.Option("--stages", help="Also show each stage's task metrics.")] = False,
    output: OutputOption = Format.TEXT,
) -> None:
    """Predict a job's runtime from the event logs of its earlier runs."""
    from elbowroom.cli.predict_report import Question, report
    from elbowroom.cli.predict_text import print_report

    question = Question(
        sizes=[_parsed("--input-size", _size, part) for part in _listed("--input-size", input_size)],
        cores=[_parsed("--cores", _count, part) for part in _listed("--cores", cores)],
        deadline=None if deadline is None else _parsed("--deadline", parse_duration, deadline),
        executor_cores=None if executor_cores is None else _parsed("--executor-cores", _count, executor_cores),
        stages=stages,
    )
    answer = report([_location_and_size(log) for log in logs], question)
    if output is Format.JSON:
        print_json(answer.model_dump(mode="json"))
    else:
        print_report(answer)


def _listed(option: str, values: list[str] | None) -> list[str]:
    text = ",".join(values or [])
    parts = [part.strip() for part in text.split(",") if part.strip()]
    if values and not parts:
        raise InputError(f"{option} is empty")
    if re.search(r"\d,0\d\d", text):
        raise InputError(f'{option}: commas separate values, so write "{printable(text, 40)}" without them')
    return parts


def _parsed(where: str, parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _size(text: str) -> float:
    if not (size := parse_size(text)):
        raise InputError("a size must be above zero")
    return size


def _count(text: str) -> int:
    if not (match := re.fullmatch(r"\+?0*([1-9]\d{0,5})(?:\.0*)?", text.strip(), re.ASCII)):
        raise InputError(f'"{printable(text, 40)}" is not a whole number from 1 to 999999')
    return int(match[1])


def _location_and_size(argument: str) -> tuple[str, float | None]:
    """Locations hold "=" too, as in `day=2026-01-31/`, so only what can be nothing else is taken for a size."""
    location, _, size = argument.rpartition("=")
    if not location or "/" in size or _exists(argument):
        return argument, None
    try:
        return location, _parsed(location, _size, size)
    except InputError:
        if _exists(location):
            raise
        return argument, None


def _exists(path: str) -> bool:
    try:
        return Path(path).exists()
    except OSError:
        return False
