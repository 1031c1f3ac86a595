"""`elbowroom backfill`: profiles from the event logs that a team already has."""

import sys
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from elbowroom.cli.options import USUAL_WORKERS, WorkersOption
from elbowroom.cli.output import Format, OutputOption, print_json
from elbowroom.errors import InputError
from elbowroom.text import counted, printable

if TYPE_CHECKING:
    from elbowroom.cli.backfilling.fill import Fate
    from elbowroom.spark.eventlog.stores import EventLogInfo


def backfill(
    location: Annotated[str, typer.Argument(metavar="LOCATION", help="A folder, a bucket or a History Server.")],
    since: Annotated[str | None, typer.Option(help="Only logs written since: an age like 30d, or a date.")] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Only this namespace's logs, and those that name none.")
    ] = None,
    job: Annotated[str | None, typer.Option(help="Count every log as a run of this elbowroom.io/job.")] = None,
    context: Annotated[str | None, typer.Option(help="The kubeconfig context.")] = None,
    workers: WorkersOption = USUAL_WORKERS,
    shards: Annotated[int, typer.Option(min=1, help="How many backfills share the work.")] = 1,
    shard: Annotated[int, typer.Option(min=0, envvar="JOB_COMPLETION_INDEX", help="Which this is, from 0.")] = 0,
    output: OutputOption = Format.TEXT,
) -> None:
    """Build SparkProfiles from existing event logs. Safe to interrupt and to repeat."""
    import asyncio
    import logging

    from elbowroom.cli.backfilling.choices import parse_since, share_of
    from elbowroom.spark.eventlog.discovery import list_logs

    logging.basicConfig(level=logging.ERROR)  # The Kubernetes client warns of what it goes on to raise.
    if shard >= shards:
        raise InputError(f"--shard {shard} needs --shards of more than {shard}")
    earliest = parse_since(since, time.time()) if since else 0
    # Policies allow absolute paths.
    where = location if ":/" in location else str(Path(location).absolute())
    entries = share_of(list_logs(where), earliest, shard, shards)
    _summarize(asyncio.run(_fill(entries, context, namespace, job, workers)), output)


async def _fill(
    entries: "list[EventLogInfo]", context: str | None, namespace: str | None, job: str | None, workers: int
) -> "list[Fate]":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from elbowroom.cli.backfilling.fill import Result, fill, gather_facts
    from elbowroom.kube.client import TRANSIENT_ERRORS, connect

    fates: list[Fate] = []
    console = Console(stderr=True)
    progress = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, transient=True)
    progress.disable = not console.is_terminal
    bar = progress.add_task("Reading logs", total=len(entries))

    def report(fate: "Fate") -> None:
        fates.append(fate)
        progress.advance(bar)
        if fate.result is Result.UNREADABLE:
            print(f"elbowroom: {printable(fate.detail)}", file=sys.stderr)
        if progress.disable and len(fates) % 100 == 0:
            print(f"{len(fates)} of {len(entries)} logs", file=sys.stderr)

    try:
        async with connect(context) as cluster:
            facts = await gather_facts(cluster, namespace, job)
            with progress:
                await fill(cluster, entries, facts, workers, report)
    except TRANSIENT_ERRORS as error:
        raise InputError(f"stopped after {counted(len(fates), 'log')}: {error or 'the API server timed out'}") from None
    return fates


def _summarize(fates: "list[Fate]", output: Format) -> None:
    from elbowroom.cli.backfilling.fill import Result

    counts = {result: sum(fate.result is result for fate in fates) for result in Result}
    profiles = Counter(fate.detail for fate in fates if fate.result is Result.ADDED)
    reasons = Counter(fate.detail for fate in fates if fate.result is Result.SKIPPED)
    if output is Format.JSON:
        print_json({"logs": len(fates), **counts, "addedByJob": dict(profiles), "skippedByReason": dict(reasons)})
        return
    print(
        f"Of {counted(len(fates), 'log')}: {counts[Result.ADDED]} added to {counted(len(profiles), 'profile')}, "
        f"{counts[Result.KNOWN]} already counted, {counts[Result.SKIPPED]} skipped, "
        f"{counts[Result.UNREADABLE]} unreadable."
    )
    for reason, count in reasons.most_common():
        print(f"  Skipped {count}: the log {printable(reason)}")
