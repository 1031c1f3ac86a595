"""The `elbowroom` command line: the table of commands, the top-level help, and the entry point.

A command's module is imported only when that command is used. The top-level help is therefore quick, and the controller
and the webhook never load pandas, scikit-learn or SciPy through another command.
"""

import errno
import importlib
import inspect
import itertools
import os
import sys
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand, TyperGroup

from elbowroom.errors import InputError
from elbowroom.text import printable


class Command(NamedTuple):
    """A row of the command table. The function has the command's name, and its docstring continues the summary."""

    group: str
    module: str
    summary: str


_LOGS = "Analyze event logs"
_PLAN = "Predict and tune"
_CLUSTER = "Inspect applications in a cluster"
_ADMIN = "Administer an installation"
_CHART = "Run by the Helm chart"

COMMANDS = {
    "diagnose": Command(_LOGS, "diagnose", "Explain why a run failed or was slow, and what to change."),
    "bottlenecks": Command(_LOGS, "bottlenecks", "Break down a run's time, and find each stage's bottleneck."),
    "whatif": Command(_LOGS, "whatif", "Estimate a run's duration with other resources."),
    "compare": Command(_LOGS, "compare", "Show what differs between two runs."),
    "report": Command(_LOGS, "report.command", "Write a self-contained HTML report about a run."),
    "predict": Command(_PLAN, "predict", "Predict a job's runtime from its earlier runs."),
    "tune": Command(_PLAN, "tune", "Recommend a job's settings, as a patch for its manifest."),
    "advise": Command(_PLAN, "advise", "Rank jobs by waste, and recommend defaults and quotas."),
    "export": Command(_PLAN, "export", "Export finished runs as traces for the simulator."),
    "simulate": Command(_PLAN, "simulate", "Replay traces under another policy or cluster size."),
    "explain": Command(_CLUSTER, "explain", "Show the diagnosis of an application's latest attempt."),
    "top": Command(_CLUSTER, "top", "List running applications and the jobs that lose most time."),
    "history": Command(_CLUSTER, "history", "List a job's runs, newest first."),
    "doctor": Command(_ADMIN, "doctor.command", "Check an installation, and say how to fix each problem."),
    "backfill": Command(_ADMIN, "backfill", "Build SparkProfiles from existing event logs."),
    "train": Command(_ADMIN, "train", "Train the interference detector on recorded runs."),
    "pause": Command(_ADMIN, "pause", "Stop all mutations, resizes and evictions, and release all holds."),
    "resume": Command(_ADMIN, "pause", "Resume after a pause."),
    "controller": Command(_CHART, "serve", "Run the controller."),
    "webhook": Command(_CHART, "serve", "Run the admission webhook."),
    "clean-up": Command(_CHART, "pause", "Remove holds, resizes and node labels after an uninstall."),
}


def main() -> None:
    """Runs the command line. Bad input prints one line and exits with status 2."""
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: PTH123, SIM115  It is None if it was closed.
    try:
        try:
            app()
        finally:
            sys.stdout.flush()
    except InputError as error:
        print(f"elbowroom: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or Python would report the error again as it exits.
        if error.errno != errno.EPIPE:
            print(f"elbowroom: the output cannot be written: {error.strerror}", file=sys.stderr)
        sys.exit(1)


def load_command(name: str) -> Any:
    """Imports a command's module, and returns the Click command with all its options."""
    command = COMMANDS[name]
    function = getattr(importlib.import_module(f"elbowroom.cli.{command.module}"), name.replace("-", "_"))
    # Click rewraps every paragraph that does not start with \b.
    details = (inspect.getdoc(function) or "").replace("Examples:", "\b\nExamples:")
    single = typer.Typer(add_completion=False, rich_markup_mode=None)
    single.command(name, cls=_Subcommand, help=f"{command.summary}\n\n{details}", short_help=command.summary)(function)
    return typer.main.get_command(single)


class _Subcommand(TyperCommand):
    """Lists each argument by its name alone, where Typer would add a Python type such as <list[str]>."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                name = record[0].partition(" <")[0] if parameter.param_type_name == "argument" else record[0]
                sections.setdefault(f"{parameter.param_type_name.title()}s", []).append((name, record[1]))
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)


class _LazyGroup(TyperGroup):
    """Holds a placeholder for each command, which is enough to list it, complete its name and suggest it for a typo."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        for name, command in COMMANDS.items():
            self.add_command(TyperCommand(name, short_help=command.summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, load_command(name) if name else None, rest

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for group, names in itertools.groupby(COMMANDS, key=lambda name: COMMANDS[name].group):
            with formatter.section(group):
                formatter.write_dl([(name.ljust(width), COMMANDS[name].summary) for name in names])


app = typer.Typer(
    cls=_LazyGroup,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Typer's rich help shows every flag as taking a <bool>.
    context_settings={"max_content_width": 110},
    epilog="Run `elbowroom COMMAND --help` for a command's options and examples.",
)


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version  # It is slow to import.

        print(f"elbowroom {version('elbowroom')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Elbowroom predicts, places, moves and explains Spark jobs on Kubernetes."""
