"""Records the batches that a folder lacks. Stop it at any time: each batch is saved as it ends."""

import argparse
from pathlib import Path

from benchmarks.interference.plan import batches
from benchmarks.interference.records import RECORDS, path_of, save
from benchmarks.interference.rig import running_rig
from benchmarks.interference.session import Session
from lab.cache import LabError, say


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=RECORDS)
    parser.add_argument("--batches", type=int, help="stop after this many")
    options = parser.parse_args()
    missing = [batch for batch in batches() if not path_of(batch.name, options.folder).exists()][: options.batches]
    if not missing:
        say(f"{options.folder} has every batch. Delete one to record it afresh.")
        return
    try:
        with running_rig() as rig:
            for number, batch in enumerate(missing, 1):
                say(f"Recording {batch.name}, batch {number} of {len(missing)}")
                save(Session(rig, batch).record(), options.folder)
    except LabError as error:
        raise SystemExit(f"record: {error}") from None


if __name__ == "__main__":
    main()
