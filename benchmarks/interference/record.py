"""Records the batches that a folder lacks. Stop it at any time: each batch is saved as it ends."""

import argparse
from pathlib import Path

from benchmarks.interference.plan import batches
from benchmarks.interference.records import RECORDS
from benchmarks.interference.rig import running_rig
from benchmarks.interference.session import Session
from benchmarks.storage import record_path, write_record
from lab.cache import LabError, say


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=RECORDS)
    parser.add_argument("--batches", type=int, help="stop after this many")
    options = parser.parse_args()
    missing = [batch for batch in batches() if not record_path(options.folder, batch.name).exists()][: options.batches]
    if not missing:
        say(f"{options.folder} has every batch. Delete one to record it afresh.")
        return
    try:
        with running_rig() as rig:
            for number, batch in enumerate(missing, 1):
                say(f"Recording {batch.name}, batch {number} of {len(missing)}")
                write_record(options.folder, batch.name, Session(rig, batch).record())
    except LabError as error:
        raise SystemExit(f"record: {error}") from None


if __name__ == "__main__":
    main()
