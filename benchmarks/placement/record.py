"""Records the batches that a folder lacks. Stop it at any time: each batch is saved as it ends."""

import argparse
from pathlib import Path

from benchmarks.placement.plan import batches
from benchmarks.placement.records import RECORDS, Recording
from benchmarks.placement.rig import running_rig
from benchmarks.storage import record_path, write_record
from lab.cache import LabError, say


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=RECORDS)
    parser.add_argument("names", nargs="*", help="only these batches, such as mid-run-2")
    options = parser.parse_args()
    wanted = (batch for batch in batches() if not options.names or batch.file_stem in options.names)
    missing = [batch for batch in wanted if not record_path(options.folder, batch.file_stem).exists()]
    if not missing:
        say(f"{options.folder} lacks no such batch. Delete one to record it afresh.")
        return
    try:
        with running_rig() as rig:
            for number, batch in enumerate(missing, 1):
                say(f"Recording {batch.file_stem}, batch {number} of {len(missing)}")
                trials = [rig.run(scene, arm) for scene, arm in batch.trials]
                recording = Recording(name=batch.name, repeat=batch.repeat, trials=trials)
                write_record(options.folder, batch.file_stem, recording)
    except LabError as error:
        raise SystemExit(f"record: {error}") from None


if __name__ == "__main__":
    main()
