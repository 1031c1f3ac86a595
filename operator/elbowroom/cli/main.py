"""Registers the commands. Each imports what it needs when it runs, so that the others start quickly."""

import sys

import typer

from elbowroom.cli.advise import advise
from elbowroom.cli.backfill import backfill
from elbowroom.cli.bottlenecks import bottlenecks
from elbowroom.cli.compare import compare
from elbowroom.cli.diagnose import diagnose
from elbowroom.cli.doctor import doctor
from elbowroom.cli.explain import explain
from elbowroom.cli.export import export
from elbowroom.cli.history import history
from elbowroom.cli.pause import clean_up, pause, resume
from elbowroom.cli.predict import predict
from elbowroom.cli.report import report
from elbowroom.cli.serve import controller, webhook
from elbowroom.cli.simulate import simulate
from elbowroom.cli.top import top
from elbowroom.cli.train import train
from elbowroom.cli.tune import tune
from elbowroom.cli.whatif import whatif
from elbowroom.errors import InputError
from elbowroom.text import printable

app = typer.Typer(
    help="Predicts, places, moves and explains Spark jobs on Kubernetes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(diagnose)
app.command()(bottlenecks)
app.command()(whatif)
app.command()(compare)
app.command()(report)
app.command()(predict)
app.command()(tune)
app.command()(advise)
app.command()(train)
app.command()(export)
app.command()(simulate)
app.command()(explain)
app.command()(top)
app.command()(history)
app.command()(doctor)
app.command()(backfill)
app.command()(pause)
app.command()(resume)
app.command()(clean_up)
app.command()(webhook)
app.command()(controller)


def main() -> None:
    try:
        app()
    except InputError as error:
        print(f"elbowroom: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
