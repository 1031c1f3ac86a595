"""Runs `elbowroom train`, by default on the committed recordings and onto the detector that ships."""

import argparse
from pathlib import Path

from benchmarks.interference.dataset import RECORDS
from elbowroom.analysis.interference.detector import SHIPPED_DETECTOR
from elbowroom.cli.train import train
from elbowroom.errors import InputError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=RECORDS, help="a directory of recordings")
    parser.add_argument("--own-runs", type=Path, metavar="SCHEDULE", help="also train on the event logs in this list")
    parser.add_argument("--output", type=Path, default=SHIPPED_DETECTOR)
    options = parser.parse_args()
    try:
        train(options.folder, options.own_runs, options.output)
    except InputError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
