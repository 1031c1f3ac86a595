"""`elbowroom compare`: what differs between two runs."""

from typing import Annotated

import msgspec
import typer

from elbowroom.cli.output import Format, OutputOption, application_of, print_json


def compare(
    first: Annotated[str, typer.Argument(metavar="A", help="The event log of the usual or earlier run.")],
    second: Annotated[str, typer.Argument(metavar="B", help="The event log of the run to explain.")],
    output: OutputOption = Format.TEXT,
) -> None:
    """Show what differs between two runs: time, data, stages, joins, settings and findings."""
    from elbowroom.analysis.comparison.runs import compare_runs
    from elbowroom.analysis.interference.detector import load_detector
    from elbowroom.cli.compare_text import print_comparison
    from elbowroom.prediction.baseline import diagnose_logs
    from elbowroom.spark.eventlog.reader import read_run

    before, after = read_run(first), read_run(second)
    comparison = compare_runs(before, after)
    findings = diagnose_logs(before, load_detector()).findings, diagnose_logs(after, load_detector(), [before]).findings
    if output is Format.TEXT:
        print_comparison((before, after), comparison, findings)
        return
    document = msgspec.to_builtins(comparison)
    for side, run, found in zip(("before", "after"), (before, after), findings, strict=True):
        document[side] = {"application": application_of(run), **document[side], "findings": msgspec.to_builtins(found)}
    print_json(document)
