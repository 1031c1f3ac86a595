"""`elbowroom history`: a recurring job's runs."""

from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from elbowroom.cli.live import AllNamespacesOption, ContextOption, KubeconfigOption, NamespaceOption, Target, ask
from elbowroom.cli.output import Format, OutputOption, duration_cell, format_moment, paragraph, print_json, print_table
from elbowroom.text import counted, printable
from elbowroom.units import format_size

if TYPE_CHECKING:
    from elbowroom.cli.overview.history import JobRuns, PastRun

_HEADINGS = ["STARTED (UTC)", "OUTCOME", "TOOK", "PREDICTED", "CORES", "INPUT", "CAUSE", "LOST", "DIAGNOSIS"]


def history(
    name: Annotated[str, typer.Argument(metavar="JOB", help="A job, such as DAG/TASK, or one of its applications.")],
    limit: Annotated[int, typer.Option(min=0, help="The most runs, or 0 for all.")] = 30,
    namespace: NamespaceOption = None,
    all_namespaces: AllNamespacesOption = False,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = Format.TEXT,
) -> None:
    """List a job's runs, latest first."""
    from elbowroom.cli.cluster.past_runs import past_runs
    from elbowroom.cli.overview.wanted import parse_name

    wanted = parse_name(name)
    jobs = ask(Target(namespace, all_namespaces, context, kubeconfig), lambda session: past_runs(session, wanted))
    jobs = [msgspec.structs.replace(job, runs=job.runs[: limit or None]) for job in jobs]
    if output is Format.JSON:
        print_json({"jobs": msgspec.to_builtins(jobs, enc_hook=lambda accuracy: accuracy.model_dump())})
        return
    for number, job in enumerate(jobs):
        print("\n" * bool(number) + paragraph(_heading(job)))
        if job.runs:
            print()
            print_table(_HEADINGS, [_row(run) for run in job.runs])


def _heading(job: "JobRuns") -> str:
    shown = f", of which {len(job.runs)} are listed" if len(job.runs) < job.run_count else ""
    heading, accuracy = f"{job.job} in {job.namespace}: {counted(job.run_count, 'run')}{shown}.", job.accuracy
    if not accuracy.runs:
        return heading
    return (
        f"{heading} Predictions of {counted(accuracy.runs, 'clean run')} were off by "
        f"{accuracy.mean_error_percent:.0f}% on average, and {accuracy.inside} ended inside the 90% interval."
    )


def _row(run: "PastRun") -> list[str]:
    return [
        format_moment(run.started),
        run.outcome,
        duration_cell(run.seconds),
        duration_cell(run.predicted_seconds),
        str(run.cores or "-"),
        _input(run),
        printable(run.cause or ("contention" if run.contended else "-"), 40),
        duration_cell(run.lost_seconds),
        run.diagnosis or "-",
    ]


def _input(run: "PastRun") -> str:
    """A declared size is in the user's own unit: 900000 is a count, and 120Gi is bytes."""
    if run.declared_size and run.declared_size.is_integer() and run.declared_size % 1024**2:
        return f"{run.declared_size:.0f}"
    size = run.declared_size or run.input_bytes
    return format_size(size) if size else "-"
