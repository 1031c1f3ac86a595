"""Records the batches that are missing. Stop it at any time: each batch is saved as it ends."""

from benchmarks.placement.record import record
from benchmarks.placement.testbed import running_testbed
from benchmarks.recording import record_missing
from benchmarks.simulate.dataset import RECORDS, batches

if __name__ == "__main__":
    record_missing(RECORDS, {batch.file_stem: batch for batch in batches()}, running_testbed, record)
