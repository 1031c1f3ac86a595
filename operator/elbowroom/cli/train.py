"""`elbowroom train`: retrains the interference detector from recordings."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from elbowroom.analysis.interference.recordings import label_runs
from elbowroom.cli.files import write_atomically
from elbowroom.cli.options import error_prefix
from elbowroom.cli.training_data import read_recordings, read_schedule
from elbowroom.errors import InputError
from elbowroom.text import counted, printable

_DEFAULT_OUTPUT = Path("detector.json")


def train(
    folder: Annotated[
        Path | None, typer.Argument(metavar="FOLDER", help="A directory of recordings (*.json.zst).")
    ] = None,
    own_runs: Annotated[
        Path | None,
        typer.Option(metavar="SCHEDULE", help="A YAML list of your own event logs and the loads that ran beside them."),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The detector file to write.")
    ] = _DEFAULT_OUTPUT,
) -> None:
    """It needs at least two workloads, each run alone and beside a load that slowed it. To use the resulting file, set
    ELBOWROOM_DETECTOR to its path.

    Examples:
      elbowroom train my-recordings -o detector.json
      elbowroom train my-recordings --own-runs schedule.yaml
    """
    if not (folder or own_runs):
        raise InputError("there is nothing to train on; give a directory of recordings, --own-runs, or both")
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"{output}: --output must name a file in a directory that exists")
    runs = label_runs((read_recordings(folder) if folder else []) + (read_schedule(own_runs) if own_runs else []))
    from elbowroom.analysis.interference import training  # scikit-learn takes seconds to import.

    detector = training.train(training.training_set(runs))
    with error_prefix(str(output)):
        write_atomically(output, msgspec.json.encode(detector) + b"\n")
    print(f"Wrote {printable(str(output))}, trained on {counted(len(runs), 'run')}.")
