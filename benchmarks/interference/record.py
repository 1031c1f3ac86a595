"""Records the batches that a folder lacks. Stop it at any time: each batch is saved as it ends."""

import argparse
from pathlib import Path

from benchmarks.interference.plan import Batch, batches
from benchmarks.interference.records import RECORDS
from benchmarks.interference.rig import Rig, running_rig
from benchmarks.interference.session import Session
from benchmarks.recording import record_missing
from elbowroom.analysis.interference.recordings import Recording


def record(rig: Rig, batch: Batch) -> Recording:
    return Session(rig, batch).record()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=RECORDS)
    parser.add_argument("--batches", type=int, help="stop after this many")
    options = parser.parse_args()
    planned = {batch.name: batch for batch in batches()}
    record_missing(options.folder, planned, running_rig, record, options.batches)


if __name__ == "__main__":
    main()
