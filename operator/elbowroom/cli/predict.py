"""`elbowroom predict`: how long a job will take, from the event logs of its earlier runs."""

from typing import Annotated

import typer

from elbowroom.cli.output import Format, OutputOption, print_json
from elbowroom.errors import InputError
from elbowroom.units import format_duration, format_size, parse_size


def predict(
    logs: Annotated[list[str], typer.Argument(metavar="LOG[=SIZE]...", help="Event logs of earlier runs.")],
    input_size: Annotated[str, typer.Option(metavar="SIZE[,SIZE...]", help="Input sizes to predict for.")],
    cores: Annotated[str, typer.Option(metavar="N[,N...]", help="Executor cores in all.")],
    output: OutputOption = Format.TEXT,
) -> None:
    """Predict a job's runtime from the event logs of its earlier runs."""
    from elbowroom.logs.read import read_run
    from elbowroom.predict.history import JobHistory, remember
    from elbowroom.predict.model import estimate

    history = JobHistory()
    for log in logs:
        location, _, size = log.rpartition("=") if "=" in log else (log, "", "")
        history = remember(history, read_run(location), input_size=parse_size(size) if size else None, contended=False)
    if history.model is None:
        raise InputError("none of these logs is of a run that succeeded")
    rows = [
        (size, count, estimate(history.model, size, count))
        for size in map(parse_size, input_size.split(","))
        for count in (int(parse_size(part)) for part in cores.split(","))
    ]
    if output is Format.JSON:
        print_json({"predictions": [{"inputSize": round(s), "cores": c, **e.model_dump()} for s, c, e in rows]})
        return
    print(f"{'INPUT':<10}{'CORES':<7}{'RUNTIME':<9}90% BETWEEN")
    for amount, count, row in rows:
        interval = f"{format_duration(row.low)} and {format_duration(row.high)}"
        print(f"{format_size(amount):<10}{count:<7}{format_duration(row.seconds):<9}{interval}")
