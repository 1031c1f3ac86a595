"""Records the batches that are missing from a folder. Stop it at any time: each batch is saved as it ends."""

import argparse
from pathlib import Path

from benchmarks.placement.dataset import RECORDS, Batch, Recording, batches
from benchmarks.placement.testbed import Testbed, running_testbed
from benchmarks.recording import record_missing


def record(testbed: Testbed, batch: Batch) -> Recording:
    return Recording(
        name=batch.name, repeat=batch.repeat, trials=[testbed.run(experiment, arm) for experiment, arm in batch.trials]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=RECORDS)
    parser.add_argument("names", nargs="*", help="only these batches, such as mid-run-2")
    options = parser.parse_args()
    wanted = {batch.file_stem: batch for batch in batches() if not options.names or batch.file_stem in options.names}
    record_missing(options.folder, wanted, running_testbed, record)


if __name__ == "__main__":
    main()
