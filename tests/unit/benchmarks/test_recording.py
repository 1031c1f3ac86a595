from contextlib import nullcontext

import pytest

from benchmarks.recording import read_records, record_missing
from lab.cache import LabError


def test_a_recording_that_was_cut_short_keeps_its_batches_and_resumes(tmp_path):
    def record(fails_at, batch):
        if batch == fails_at:
            raise LabError("the lab ended")
        return [fails_at, batch]

    batches = {"a": 1, "b": 2, "c": 3}
    with pytest.raises(SystemExit, match="record: the lab ended"):
        record_missing(tmp_path, batches, lambda: nullcontext(2), record)
    record_missing(tmp_path, batches, lambda: nullcontext(0), record, limit=1)
    assert read_records(tmp_path, list[int]) == [[2, 1], [0, 2]]
