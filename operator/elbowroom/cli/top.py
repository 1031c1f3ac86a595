"""`elbowroom top`: what is running now, and which jobs lose the most time."""

import time
from collections.abc import Sequence
from typing import Annotated

import msgspec
import typer

from elbowroom.cli.live import AllNamespacesOption, ContextOption, KubeconfigOption, NamespaceOption, Target, ask
from elbowroom.cli.output import Format, OutputOption, duration_cell, print_json, print_table
from elbowroom.text import counted, printable
from elbowroom.units import format_duration


def top(
    since: Annotated[
        str | None, typer.Option(help="Only attempts that ended since: an age like 24h, or a date.")
    ] = None,
    limit: Annotated[int, typer.Option(min=0, help="The most rows in each table, or 0 for all.")] = 20,
    namespace: NamespaceOption = None,
    all_namespaces: AllNamespacesOption = False,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = Format.TEXT,
) -> None:
    """List what is running, and the jobs that lose the most time, worst first."""
    from elbowroom.api.summaries import DiagnosisSummary
    from elbowroom.cli.backfilling.choices import parse_since
    from elbowroom.cli.cluster.session import Session
    from elbowroom.cli.overview.top import losses, underway

    async def read(session: Session) -> tuple[list[DiagnosisSummary], str]:
        return await session.briefs(), session.where

    earliest = parse_since(since, time.time()) if since else 0
    briefs, where = ask(Target(namespace, all_namespaces, context, kubeconfig), read)
    running, jobs, most = underway(briefs, time.time()), losses(briefs, earliest), limit or None
    if output is Format.JSON:
        totals = {"diagnoses": len(briefs), "running": len(running), "jobs": len(jobs)}
        print_json(msgspec.to_builtins({"running": running[:most], "jobs": jobs[:most], "totals": totals}))
        return
    if not briefs:
        print(f"There are no diagnoses {where}.")
        return
    now_rows = [
        [
            *(one.namespace, one.application, one.phase, format_duration(one.elapsed_seconds)),
            *(duration_cell(one.predicted_seconds), one.risk, one.cause, duration_cell(one.lost_seconds)),
        ]
        for one in running
    ]
    job_rows = [
        [one.namespace, one.job, str(one.runs), str(one.failed), duration_cell(one.lost_seconds), one.cause, one.worst]
        for one in jobs
    ]
    now_headings = ["NAMESPACE", "RUNNING", "PHASE", "ELAPSED", "PREDICTED", "RISK", "CAUSE", "LOST"]
    _print_some(now_headings, now_rows, most, all_namespaces, f"Nothing is running {where}.")
    print()
    job_headings = ["NAMESPACE", "JOB", "RUNS", "FAILED", "LOST", "MAIN CAUSE", "WORST RUN"]
    _print_some(job_headings, job_rows, most, all_namespaces, "No attempt that has ended failed or lost time.")


def _print_some(
    headings: list[str], rows: Sequence[Sequence[str | None]], most: int | None, with_namespace: bool, if_none: str
) -> None:
    if not rows:
        print(if_none)
        return
    first = 0 if with_namespace else 1
    print_table(headings[first:], [[printable(cell or "-", 253) for cell in row[first:]] for row in rows[:most]])
    if rest := len(rows) - len(rows[:most]):
        print(f"And {counted(rest, 'more row')}, which --limit 0 lists.")
